// ARMCI that goes on until a file "stop" appears, with two old allocations and a new one each step.
#include <armci.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#define MOST_RANKS 8

int main(int argc, char **argv)
{
    int rank, ranks, stop = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    ARMCI_Init();
    int next = (rank + 1) % ranks;
    long *small[MOST_RANKS], *large[MOST_RANKS], *fresh[MOST_RANKS], values[2] = {0};
    ARMCI_Malloc((void **)small, 4 * sizeof(long));
    ARMCI_Malloc((void **)large, 64 * sizeof(long));
    ARMCI_Create_mutexes(1);
    for (long step = 0; !stop; step++) {
        ARMCI_Malloc((void **)fresh, 8 * sizeof(long));
        ARMCI_Put(values, small[next] + 1, sizeof(long), next);
        ARMCI_Get(large[next] + 40, values, sizeof values, next);
        ARMCI_Lock(0, 0);
        ARMCI_Put(values, fresh[next] + 7, sizeof(long), next);
        ARMCI_Unlock(0, 0);
        if (rank == 1)
            usleep(2000);
        ARMCI_Barrier();
        ARMCI_Free(fresh[rank]);
        stop = !access("stop", F_OK);
        MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        if (step == 2 && rank == 0) {
            puts("running");
            fflush(stdout);
        }
    }
    ARMCI_Destroy_mutexes();
    ARMCI_Free(large[rank]);
    ARMCI_Free(small[rank]);
    ARMCI_Finalize();
    MPI_Finalize();
    return 0;
}
