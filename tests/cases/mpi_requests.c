// what: persistent requests, Testsome that must not block, Waitsome with null entries and ignored
//   statuses, a cancelled receive, and communicators freed and recreated with reversed ranks
// build: mpicc.openmpi -O2 -g {src} -o {exe}
// ranks: 2
// calls: exchange=12 consume=60
// exit: 0
#include "case.h"

#include <mpi.h>

static int bad;

FN void consume(int got, int want)
{
    bad += got != want;
}

FN void exchange(MPI_Comm comm)
{
    int me, in, out, n, index[3];
    MPI_Request r[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Comm_rank(comm, &me);
    MPI_Recv_init(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &r[0]);
    MPI_Send_init(&out, 1, MPI_INT, !me, 5, comm, &r[2]);
    for (int i = 0; i < 5; i++) {
        out = 100 * me + i;
        MPI_Start(&r[0]);
        MPI_Testsome(3, r, &n, index, MPI_STATUSES_IGNORE);
        bad += n != 0;
        MPI_Barrier(comm);
        MPI_Startall(1, &r[2]);
        do
            MPI_Waitsome(3, r, &n, index, MPI_STATUSES_IGNORE);
        while (n != MPI_UNDEFINED);
        consume(in, 100 * !me + i);
    }
    MPI_Request_free(&r[0]);
    MPI_Request_free(&r[2]);
}

int main(int argc, char **argv)
{
    int rank, unused, cancelled;
    MPI_Request r;
    MPI_Status st;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < 6; i++) {
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, 0, i % 2 ? -rank : rank, &comm);
        exchange(comm);
        MPI_Comm_free(&comm);
    }
    MPI_Irecv(&unused, 1, MPI_INT, !rank, 9, MPI_COMM_WORLD, &r);
    MPI_Cancel(&r);
    MPI_Wait(&r, &st);
    MPI_Test_cancelled(&st, &cancelled);
    bad += !cancelled;
    MPI_Send(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &bad, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (!rank)
        printf("bad=%d\n", bad);
    MPI_Finalize();
    return bad != 0;
}
