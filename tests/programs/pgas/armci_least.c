// Takes only a few members of ARMCI's archive, and gives ARMCI only ranks 2 and 1 of three.
#include <armci.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int me;
    MPI_Comm part;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_split(MPI_COMM_WORLD, me > 0, -me, &part);
    if (me > 0) {
        void *bases[2];
        ARMCI_Init_thread_comm(MPI_THREAD_SINGLE, part);
        ARMCI_Malloc(bases, 64);
        if (me == 2)
            ARMCI_Put("to rank 1", bases[1], 10, 1);
        ARMCI_Barrier();
        if (me == 1)
            puts(bases[1]);
        ARMCI_Free(bases[2 - me]);
        ARMCI_Finalize();
    }
    MPI_Finalize();
}
