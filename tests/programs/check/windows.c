// On three ranks: MPI's one-sided accesses in each kind of epoch, with and without what orders
// them. A remark that begins "planted" names the fault that its line is in.
//   windows faulty|sound
#include <mpi.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CELLS 64
#define PUT(cell) MPI_Put(&one, 1, MPI_LONG, 0, cell, 1, MPI_LONG, window)
#define GET(cell) MPI_Get(got, 1, MPI_LONG, 0, cell, 1, MPI_LONG, window)
#define ADD(cell) MPI_Accumulate(&one, 1, MPI_LONG, 0, cell, 1, MPI_LONG, MPI_SUM, window)
#define FETCH(cell) MPI_Fetch_and_op(NULL, got + 1, MPI_LONG, 0, cell, MPI_NO_OP, window)

static int rank, faulty;
static MPI_Win window;
static long one = 1, got[CELLS];

static void between_fences(void)
{
    MPI_Win_fence(0, window);
    if (rank)
        PUT(faulty ? 0 : rank); // planted: puts
    ADD(3);
    GET(4);
    FETCH(4);
    if (rank == 1)
        ADD(5); // planted: mixed
    if (!faulty)
        MPI_Win_fence(0, window);
    if (rank == 2)
        GET(5); // planted: mixed
    MPI_Win_fence(0, window);
}

static void in_columns(void)
{
    MPI_Datatype column;
    MPI_Type_vector(4, 1, 4, MPI_LONG, &column);
    MPI_Type_commit(&column);
    int top = 16 + (faulty && rank == 2 ? 5 : rank);
    MPI_Put(got, 4, MPI_LONG, 0, top, 1, column, window); // planted: columns
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Type_free(&column);
}

static void under_locks(void)
{
    MPI_Win_lock(faulty ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, window);
    PUT(6); // planted: shared
    MPI_Win_unlock(0, window);
    MPI_Barrier(WORLD);

    MPI_Win_lock_all(0, window);
    if (rank == 1) {
        PUT(7); // planted: unflushed
        (faulty ? MPI_Win_flush_local : MPI_Win_flush)(0, window);
        MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD);
    } else if (rank == 2) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        GET(7); // planted: unflushed
        PUT(8); // planted: own
        if (!faulty)
            MPI_Win_flush(0, window);
        GET(8); // planted: own
    }
    MPI_Win_flush_all(window);
    MPI_Barrier(WORLD);
}

static void by_flag_and_broadcast(void)
{
    if (rank == 1) {
        PUT(9);
        MPI_Win_flush(0, window);
        ADD(10);
        MPI_Win_flush(0, window);
    }
    for (got[1] = 0; rank == 2 && !got[1]; MPI_Win_flush(0, window))
        FETCH(10);
    if (rank == 2)
        GET(9);
    // A broadcast orders the root before the others, and nobody else.
    if (rank == 1)
        PUT(11); // planted: broadcast
    MPI_Win_flush(0, window);
    MPI_Bcast(got + 2, 1, MPI_LONG, !faulty, WORLD);
    if (rank == 2)
        GET(11); // planted: broadcast
    MPI_Win_unlock_all(window);
    MPI_Barrier(WORLD);
}

static void in_posted_epochs(void)
{
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    if (rank) {
        MPI_Group_incl(world, 1, (int[]){0}, &group);
        MPI_Win_start(group, 0, window);
        PUT(12); // planted: posted
        MPI_Win_complete(window);
    }
    for (int first = 1; !rank && first < 3; first += 1 + faulty) {
        MPI_Group_incl(world, 1 + faulty, (int[]){first, 2}, &group);
        MPI_Win_post(group, 0, window);
        MPI_Win_wait(window);
    }
}

int main(int argc, char **argv)
{
    long *cells;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    faulty = !strcmp(argv[1], "faulty");
    MPI_Win_allocate(CELLS * sizeof *cells, sizeof *cells, MPI_INFO_NULL, WORLD, &cells, &window);
    MPI_Win_set_name(window, "cells");
    memset(cells, 0, CELLS * sizeof *cells);
    between_fences();
    in_columns();
    under_locks();
    by_flag_and_broadcast();
    in_posted_epochs();
    MPI_Win_free(&window);
    return MPI_Finalize();
}
