// Two ranks whose waits form a cycle, unless the library puts a lock off as pt2pt does.
#include "chance.h"

#include <mpi.h>

static MPI_Win window;
static long *cell;
static int rank;

static void add_one(void)
{
    static const long one = 1;
    MPI_Accumulate(&one, 1, MPI_LONG, 2, 0, 1, MPI_LONG, MPI_SUM, window);
}

static void both_lock(void)
{
    usleep(rank ? 0 : 20000); // rank 0 then waits in both scenes, the second time less long
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, window);
    MPI_Sendrecv_replace(cell, 0, MPI_LONG, !rank, 0, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_unlock(2, window);
}

// Right with any library. Rank 1 gets its lock only within its atomic.
static void lock_all(void)
{
    if (rank) {
        MPI_Recv(cell, 0, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_lock_all(0, window);
        add_one();
        MPI_Win_unlock_all(window);
        return;
    }
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, window);
    add_one();
    MPI_Win_flush(2, window);
    MPI_Send(cell, 0, MPI_LONG, 1, 0, MPI_COMM_WORLD);
    usleep(100000);
    add_one();
    MPI_Win_unlock(2, window);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &window);
    *cell = 0;
    for (int scene = 0; scene < 2; scene++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank < 2)
            (scene ? lock_all : both_lock)();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    REQUIRE(rank < 2 || *cell == 3);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
