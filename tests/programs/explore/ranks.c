// Ordering bugs among three ranks.
#include "planted.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD

static int rank;

static void send_rank(void)
{
    if (rank == 2)
        start_late();
    MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD);
}

static int receive(int source)
{
    int value;
    MPI_Recv(&value, 1, MPI_INT, source, 0, WORLD, MPI_STATUS_IGNORE);
    return value;
}

// Results are filed in the order of their arrival.
static void arrival(void)
{
    if (rank) {
        send_rank();
        return;
    }
    int results[3] = {0};
    for (int i = 1; i < 3; i++) {
        MPI_Request request;
        MPI_Status status;
        int value;
        MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
        MPI_Wait(&request, &status);
        results[is_fixed ? status.MPI_SOURCE : i] = value;
    }
    expect(results[1] == 1 && results[2] == 2, "results are misfiled");
}

// A wildcard takes the message that the next receive needs: a deadlock.
static void stolen(void)
{
    if (rank)
        send_rank();
    else
        receive(receive(MPI_ANY_SOURCE) == 2 && is_fixed ? 1 : 2);
}

static long *open_counter(MPI_Win *window)
{
    long *counter;
    MPI_Win_allocate(sizeof *counter, 1, MPI_INFO_NULL, WORLD, &counter, window);
    *counter = 0;
    MPI_Barrier(WORLD);
    if (rank == 2)
        start_late();
    return counter;
}

// The last to store is taken for the highest.
static void last_store(void)
{
    MPI_Win window;
    long *counter = open_counter(&window), value = rank;
    if (rank) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        MPI_Accumulate(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, is_fixed ? MPI_MAX : MPI_REPLACE,
                       window);
        MPI_Win_unlock(0, window);
    }
    MPI_Barrier(WORLD);
    expect(rank || *counter == 2, "the highest was overwritten");
    MPI_Win_free(&window);
}

// Two ranks each add one to a counter, with a fetch and a store.
static void lost_update(void)
{
    MPI_Win window;
    long *counter = open_counter(&window), value, one = 1;
    if (rank) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        MPI_Fetch_and_op(&one, &value, MPI_LONG, 0, 0, is_fixed ? MPI_SUM : MPI_NO_OP, window);
        MPI_Win_flush(0, window);
        value++;
        if (!is_fixed)
            MPI_Accumulate(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_REPLACE, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Barrier(WORLD);
    expect(rank || *counter == 2, "an update was lost");
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    static const struct bug bugs[] = {{"arrival", arrival},
                                      {"stolen", stolen},
                                      {"last_store", last_store},
                                      {"lost_update", lost_update},
                                      {0}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Barrier(WORLD);
    run_bug(bugs, argc, argv);
    return MPI_Finalize();
}
