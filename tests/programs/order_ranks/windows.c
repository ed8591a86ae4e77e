// Ranks race for locks and atomics on rank 0's window.
#include "scenes.h"

#include <mpi.h>

#define ROUNDS 12

static MPI_Win window;
static long *cells;

static void open_window(void)
{
    MPI_Win_allocate(4 * sizeof *cells, sizeof *cells, MPI_INFO_NULL, MPI_COMM_WORLD, &cells,
                     &window);
    memset(cells, 0, 4 * sizeof *cells);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void close_window(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    see(*cells);
    MPI_Win_unlock(rank, window);
    MPI_Win_free(&window);
}

// Plain gets and puts, which only the lock orders.
static void locks(void)
{
    open_window();
    for (int i = 0; i < ROUNDS; i++) {
        long value;
        dawdle();
        if (i % 4 == 3)
            MPI_Win_lock_all(0, window);
        else
            MPI_Win_lock(i % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Get(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
        MPI_Win_flush(0, window);
        see(value);
        value = value % 1000003 * 7 + rank + 1;
        if (i % 2 == 0)
            MPI_Put(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
        if (i % 4 == 3)
            MPI_Win_unlock_all(window);
        else
            MPI_Win_unlock(0, window);
    }
    close_window();
}

static void tickets(void)
{
    open_window();
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    for (long i = 0, ticket, one = 1; i < ROUNDS; i++) {
        dawdle();
        MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, 0, MPI_SUM, window);
        MPI_Win_flush(0, window);
        see(ticket);
    }
    MPI_Win_unlock_all(window);
    MPI_Barrier(MPI_COMM_WORLD);
    REQUIRE(rank || *cells == ROUNDS * ranks);
    close_window();
}

// A spin lock, whose failed tries are counted.
static void swaps(void)
{
    open_window();
    MPI_Win_lock_all(0, window);
    long old;
    for (long i = 0, mine = rank + 1, none = 0; i < ROUNDS / 3; i++) {
        do {
            dawdle();
            MPI_Compare_and_swap(&mine, &none, &old, MPI_LONG, 0, 0, window);
            MPI_Win_flush(0, window);
            see(old);
        } while (old);
        dawdle();
        MPI_Accumulate(&none, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_REPLACE, window);
        MPI_Win_flush(0, window);
    }
    MPI_Win_unlock_all(window);
    close_window();
}

// Nothing completes them before the unlock.
static void accumulates(void)
{
    long given[ROUNDS], old[ROUNDS] = {0};
    MPI_Request requests[ROUNDS];
    int count = 0;
    open_window();
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    for (int i = 0; i < ROUNDS; i++) {
        given[i] = 100 * rank + i;
        dawdle();
#define GIVEN &given[i], 1, MPI_LONG
#define OLD &old[i], 1, MPI_LONG
#define TARGET 0, 0, 1, MPI_LONG, MPI_REPLACE, window
        if (i % 4 == 0)
            MPI_Accumulate(GIVEN, TARGET);
        else if (i % 4 == 1)
            MPI_Get_accumulate(GIVEN, OLD, TARGET);
        else if (i % 4 == 2)
            MPI_Raccumulate(GIVEN, TARGET, &requests[count++]);
        else
            MPI_Rget_accumulate(GIVEN, OLD, TARGET, &requests[count++]);
    }
    MPI_Status statuses[ROUNDS];
    MPI_Waitall(count, requests, statuses);
    MPI_Win_unlock(0, window);
    for (int i = 0; i < ROUNDS; i++)
        see(old[i]);
    close_window();
}

static void exposure(void)
{
    MPI_Group world, peer;
    open_window();
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &(int){!rank}, &peer);
    for (long i = 0; i < 3 && rank < 2; i++) {
        if (rank) {
            MPI_Win_start(peer, 0, window);
            dawdle();
            MPI_Put(&i, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
            MPI_Win_complete(window);
            continue;
        }
        MPI_Win_post(peer, 0, window);
        for (int flag = 0; !flag; see(flag))
            MPI_Win_test(window, &flag);
        REQUIRE(*cells == i);
    }
    MPI_Group_free(&peer);
    MPI_Group_free(&world);
    close_window();
}

static void fences(void)
{
    long old[ROUNDS], one = 1;
    open_window();
    MPI_Win_fence(0, window);
    for (int i = 0; i < ROUNDS; i++) {
        dawdle();
        MPI_Fetch_and_op(&one, &old[i], MPI_LONG, 0, 0, MPI_SUM, window);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (int i = 0; i < ROUNDS; i++)
        see(old[i]);
    close_window();
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"locks", locks},
                                          {"tickets", tickets},
                                          {"swaps", swaps},
                                          {"accumulates", accumulates},
                                          {"exposure", exposure},
                                          {"fences", fences},
                                          {0}};
    MPI_Init(&argc, &argv);
    return play(scenes, argc, argv);
}
