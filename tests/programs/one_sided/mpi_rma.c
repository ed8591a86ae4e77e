// MPI's one-sided calls with known counts, bytes, targets and offsets, on two ranks.
//     mpi_rma          each kind of window, access and synchronisation
//     mpi_rma odd      buffers that are not filled, by the calls for large counts if there are any
//     mpi_rma N        N puts and gets
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                 \
    if (!(condition)) {                                                  \
        fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition); \
        MPI_Abort(MPI_COMM_WORLD, 9);                                    \
    }

static int me, other, given[8] = {1, 2, 3, 4, 5, 6, 7, 8}, taken[8];
static int grid[100];

// In this window's communicator the ranks are the other way round. Only rank 0 is an origin.
static void with_fences(void)
{
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -me, &reversed);
    MPI_Win window;
    MPI_Win_create(grid, sizeof grid, sizeof *grid, MPI_INFO_NULL, reversed, &window);
    MPI_Comm_free(&reversed);
    MPI_Datatype spaced;
    MPI_Type_create_indexed_block(3, 1, (int[]){2, 5, 9}, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Win_fence(0, window);
    if (me == 0) {
        MPI_Put(given, 4, MPI_INT, 0, 10, 4, MPI_INT, window);
        MPI_Put(given, 6, MPI_INT, 0, 40, 2, spaced, window);
        MPI_Put(given, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window);
        MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
        CHECK(MPI_Put(given, 1, MPI_INT, 5, 0, 1, MPI_INT, window) != MPI_SUCCESS);
    }
    MPI_Win_fence(0, window);
    CHECK(me == 0 || (grid[13] == 4 && grid[42] == 1 && grid[57] == 6));
    MPI_Type_free(&spaced);
    MPI_Win_free(&window);
}

static void with_groups(MPI_Win window, const long *cells)
{
    MPI_Group world, peer;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &other, &peer);
    for (long round = 1; round <= 2; round++) {
        MPI_Win_post(peer, 0, window);
        MPI_Win_start(peer, 0, window);
        MPI_Put(&round, 1, MPI_LONG, other, 3, 1, MPI_LONG, window);
        MPI_Win_complete(window);
        int done = 0;
        while (round == 2 && !done)
            MPI_Win_test(window, &done);
        if (round == 1)
            MPI_Win_wait(window);
        CHECK(cells[3] == round);
    }
    MPI_Group_free(&peer);
    MPI_Group_free(&world);
}

static void with_locks(MPI_Win window)
{
    long five = 5, seven = 7, old = 0, pair[2] = {0};
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, window);
    MPI_Accumulate(&five, 1, MPI_LONG, other, 8, 1, MPI_LONG, MPI_REPLACE, window);
    MPI_Win_flush(other, window);
    MPI_Fetch_and_op(&five, &old, MPI_LONG, other, 8, MPI_SUM, window);
    MPI_Win_flush_local(other, window);
    CHECK(old == 5);
    MPI_Compare_and_swap(&seven, &five, &old, MPI_LONG, other, 9, window);
    MPI_Get_accumulate(NULL, 0, MPI_LONG, pair, 2, MPI_LONG, other, 7, 2, MPI_LONG, MPI_NO_OP,
                       window);
    MPI_Win_unlock(other, window);
    CHECK(pair[1] == 10);
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Request requests[4];
    MPI_Win_lock_all(0, window);
    MPI_Rput(&five, 1, MPI_LONG, other, 16, 1, MPI_LONG, window, &requests[0]);
    MPI_Rget(pair, 2, MPI_LONG, other, 7, 2, MPI_LONG, window, &requests[1]);
    MPI_Raccumulate(&five, 1, MPI_LONG, other, 17, 1, MPI_LONG, MPI_SUM, window, &requests[2]);
    MPI_Rget_accumulate(&five, 1, MPI_LONG, &old, 1, MPI_LONG, other, 18, 1, MPI_LONG, MPI_SUM,
                        window, &requests[3]);
    MPI_Status statuses[4];
    MPI_Waitall(4, requests, statuses);
    MPI_Win_flush_local_all(window);
    MPI_Win_flush_all(window);
    MPI_Win_sync(window);
    MPI_Win_unlock_all(window);
}

static void with_one_get(MPI_Win window, MPI_Aint displacement, int expected)
{
    MPI_Win_fence(0, window);
    if (me == 1)
        MPI_Get(taken, 1, MPI_INT, 0, displacement, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK(me == 0 || taken[0] == expected);
}

// Rank 0 counts in ints and rank 1 in bytes.
static void with_unequal_units(void)
{
    int *memory, unit = me ? 1 : sizeof *memory;
    MPI_Win window;
    MPI_Win_allocate_shared(64, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    MPI_Win_set_name(window, "shared");
    MPI_Aint bytes;
    MPI_Win_shared_query(window, me, &bytes, &(int){0}, &memory);
    memory[6] = 66;
    with_one_get(window, 6, 66);
    MPI_Win_free(&window);

    MPI_Win_allocate(64, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    MPI_Win_set_name(window, "unequal");
    memory[5] = 55;
    with_one_get(window, 5, 55);
    MPI_Win_free(&window);
}

static void with_attached_memory(void)
{
    MPI_Win window;
    MPI_Aint address;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_name(window, "dynamic");
    MPI_Win_attach(window, given, sizeof given);
    MPI_Get_address(&given[2], &address);
    MPI_Bcast(&address, 1, MPI_AINT, 0, MPI_COMM_WORLD);
    with_one_get(window, address, 3);
    if (me == 0)
        fprintf(stderr, "attached at %ld\n", (long)address);
    MPI_Win_detach(window, given);
    MPI_Win_free(&window);
}

#if MPI_VERSION >= 4
#define LARGE(name) MPI_##name##_c
#else
#define LARGE(name) MPI_##name
#endif

static void with_odd_counts(void)
{
    int *memory;
    MPI_Win window;
    LARGE(Win_allocate)(256, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window); // odd
    memset(memory, 0, 256);
    MPI_Win_fence(0, window);
    if (me == 0) {
        LARGE(Put)(given, 0, MPI_INT, 1, 0, 0, MPI_INT, window);
        LARGE(Put)(given, 2, MPI_INT, 1, 8, 10, MPI_INT, window);
        LARGE(Put)(given, 0, MPI_INT, 1, 60, 0, MPI_INT, window);
        LARGE(Get)(taken, 3, MPI_INT, 1, 20, 3, MPI_INT, window);
        LARGE(Accumulate)(given, 4, MPI_INT, 1, 30, 4, MPI_INT, MPI_SUM, window);
        LARGE(Get_accumulate)
        (given, 1, MPI_INT, taken + 4, 1, MPI_INT, 1, 40, 1, MPI_INT, MPI_SUM, window);
    }
    MPI_Win_fence(0, window);
    CHECK(me == 0 || (memory[9] == 2 && memory[10] == 0 && memory[33] == 4));
    MPI_Win_free(&window);
}

// Most go to the rank itself, since the others may wait for their target to get a CPU.
static void run_hot(long rounds)
{
    long pair[2] = {0}, one, *memory;
    MPI_Win window;
    MPI_Win_allocate_shared(256, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window); // hot
    MPI_Win_lock_all(0, window);
    for (long i = 0; i < rounds; i++) {
        MPI_Put(pair, 2, MPI_LONG, me, 4 + i % 10, 2, MPI_LONG, window);
        if (i % 1000 == 0)
            MPI_Get(&one, 1, MPI_LONG, other, 20, 1, MPI_LONG, window);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    other = 1 - me;
    long *cells;
    MPI_Win window;
    MPI_Win_allocate(256, sizeof *cells, MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &window); // cells
    if (argc == 2 && strcmp(argv[1], "odd") == 0) {
        with_odd_counts();
    } else if (argc == 2) {
        run_hot(atol(argv[1]));
    } else {
        with_fences();
        with_groups(window, cells);
        MPI_Barrier(MPI_COMM_WORLD);
        with_locks(window);
        with_unequal_units();
        with_attached_memory();
    }
    MPI_Win_free(&window);
    if (me == 0)
        puts("all arrived");
    MPI_Finalize();
    return 0;
}
