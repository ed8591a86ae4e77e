// Waits in Global Arrays and in the ARMCI under it, on two ranks. Rank 0 is the late one.
#include "stage.h"

#include <armci.h>
#include <ga.h>
#include <macdecls.h>
#include <mpi.h>

static void *blocks[2];
static double value;
static int array;

LATE_MEMBER(at_barrier, 0, true, ARMCI_Barrier())
LATE_MEMBER(at_malloc, 0, true, ARMCI_Malloc(blocks, 64))
LATE_MEMBER(at_sync, 0, true, GA_Sync())
LATE_MEMBER(at_sum, 0, true, GA_Dgop(&value, 1, "+"))
LATE_MEMBER(at_broadcast, 0, true, GA_Brdcst(&value, sizeof value, 0))
LATE_MEMBER(at_dot, 0, true, value = GA_Ddot(array, array))

PATTERN(held_mutex)
{
    ARMCI_Create_mutexes(1);
    if (rank == 0)
        ARMCI_Lock(0, 1);
    ARMCI_Barrier();
    if (rank == 0)
        slow_held_mutex();
    else
        WAITS(ARMCI_Lock(0, 1));
    ARMCI_Unlock(0, 1);
    ARMCI_Barrier();
    ARMCI_Destroy_mutexes();
}

static void line_up(void)
{
    GA_Sync();
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    GA_Initialize();
    rank = GA_Nodeid();
    array = NGA_Create(C_DBL, 1, (int[]){64}, "array", NULL);
    GA_Zero(array);
    stage_play(argv, line_up);
    GA_Terminate();
    MPI_Finalize();
    return stage_write();
}
