// On three ranks: faults of messages, requests and collectives that MPI lets pass, or the same
// calls made rightly. A remark that begins "planted" names the fault that its line is in.
//   messages faulty|sound [ROUNDS]     messages ring|crossed
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank, faulty, data[8], more[8];

static void exchange(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        if (rank == 0)
            MPI_Send(data, 1, MPI_INT, 1, 1, WORLD);
        if (rank == 1)
            MPI_Recv(data, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Send(data, 2, MPI_INT, 2, 7, WORLD); // planted: unread
    if (rank == 2 && !faulty)
        MPI_Recv(data, 2, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
}

static void start_requests(void)
{
    MPI_Request request, spare, persistent;
    if (rank == 1)
        MPI_Irecv(more, 1, MPI_INT, 2, 99, WORLD, &request); // planted: leak
    if (rank == 1 && !faulty) {
        MPI_Cancel(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (rank == 2)
        MPI_Issend(more, 1, MPI_INT, 0, 3, WORLD, &request); // planted: send
    if (rank == 2 && !faulty)
        for (int done = 0; !done;)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (rank == 0)
        MPI_Recv(more, 1, MPI_INT, 2, 3, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv_init(data, 1, MPI_INT, (rank + 2) % 3, 4, WORLD, &persistent);
    MPI_Start(&persistent);
    MPI_Isend(more + 1, 1, MPI_INT, (rank + 1) % 3, 4, WORLD, &spare);
    MPI_Request_free(&spare);
    MPI_Wait(&persistent, MPI_STATUS_IGNORE);
    MPI_Request_free(&persistent);
}

// Each fault has a communicator of its own, and only small sends, which nobody need receive.
static void meet(long rounds)
{
    MPI_Comm pairs[4];
    for (int i = 0; i < 4; i++)
        MPI_Comm_split(WORLD, rank == 2 ? MPI_UNDEFINED : 0, 0, &pairs[i]);
    for (long i = 0; i < rounds; i++)
        MPI_Allreduce(MPI_IN_PLACE, data, 2, MPI_INT, MPI_MAX, WORLD);
    MPI_Gather(rank ? data : MPI_IN_PLACE, 1, MPI_INT, more, 1, MPI_INT, 0, WORLD);
    MPI_Scatterv(more, (int[]){1, 2, 3}, (int[]){0, 1, 3}, MPI_INT, data, rank + 1, MPI_INT, 1,
                 WORLD);
    MPI_Alltoall(data, 1, MPI_INT, more, 1, MPI_INT, WORLD);
    if (rank == 2)
        return;
    MPI_Bcast(data, faulty && rank ? 2 : 1, MPI_INT, 0, pairs[0]); // planted: size
    MPI_Bcast(data, 1, MPI_INT, faulty ? rank : 0, pairs[1]);      // planted: root
    if (faulty && rank)
        MPI_Gather(data, 1, MPI_INT, more, 1, MPI_INT, 0, pairs[2]); // planted: call
    else
        MPI_Bcast(data, 1, MPI_INT, 0, pairs[2]); // planted: call
    if (!faulty || !rank)
        MPI_Bcast(more, 1, MPI_INT, 0, pairs[3]); // planted: skipped
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    faulty = !strcmp(argv[1], "faulty");
    if (!faulty && strcmp(argv[1], "sound") != 0) {
        MPI_Barrier(WORLD);
        alarm(1);
        if (!strcmp(argv[1], "ring"))
            MPI_Ssend(data, 1, MPI_INT, (rank + 1) % 3, 0, WORLD); // planted: ring
        else if (rank)
            MPI_Barrier(WORLD); // planted: crossed
        else
            MPI_Allreduce(data, more, 1, MPI_INT, MPI_SUM, WORLD); // planted: crossed
        abort();
    }
    long rounds = argc > 2 ? strtol(argv[2], NULL, 10) : 10;
    exchange(rounds);
    start_requests();
    meet(rounds);
    return MPI_Finalize();
}
