// Waits that cross from OpenMP to MPI and back, on two ranks of two threads.
#include "stage.h"

#include <mpi.h>
#include <omp.h>

#define HOT_ROUNDS 4000 // more calls than a thread may trace at once

static int word;

// The loop's body is the delay itself, so that only the loop can be blamed.
APART static void uneven_loop(void)
{
#pragma omp parallel for schedule(static) num_threads(2) // the loop
    for (int i = 0; i < 2; i++)
        pass_time(rank == 0 && i == 1 ? stage.delay_s : 0);
}

PATTERN(loop_delays_receive)
{
    uneven_loop();
    if (rank == 0) {
        FREES();
        MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else {
        WAITS(MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    }
}

PATTERN(sender_delays_team)
{
    if (rank == 0) {
        slow_sender_delays_team();
        MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        return;
    }
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0) {
        MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        FREES();
    } else {
        WAITS_AT(-5);
    }
}

APART static void exchange(int from, int to)
{
    static MPI_Request request;
    MPI_Irecv(&word, 1, MPI_INT, from, 0, MPI_COMM_WORLD, &request);
    MPI_Send(&rank, 1, MPI_INT, to, 0, MPI_COMM_WORLD);
    if (from == 0 && rank == 1)
        WAITS(MPI_Wait(&request, MPI_STATUS_IGNORE));
    else
        MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// It comes last, since it uses up the budget.
PATTERN(hot_sites)
{
    for (int round = 0; round < HOT_ROUNDS; round++)
        exchange(rank, rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        slow_hot_sites();
    exchange(rank == 1 ? 0 : MPI_PROC_NULL, rank == 0 ? 1 : MPI_PROC_NULL);
}

static void line_up(void)
{
#pragma omp parallel num_threads(2)
    __atomic_fetch_add(&word, 1, __ATOMIC_RELAXED);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    stage_play(argv, line_up);
    MPI_Finalize();
    return stage_write();
}
