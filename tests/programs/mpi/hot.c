// hot ROUNDS PEER: far more messages than any budget can trace, to the other rank or to itself. A
// message's size follows from its number, and half of the receives are wildcards that end late.
#include "truth.h"

#include <mpi.h>

enum {
    BATCH = 250,
    SIZES = 61,
    TAG = 1,
};

int main(int argc, char **argv)
{
    static char out[SIZES], in[BATCH][SIZES];
    CALL(Init, &argc, &argv);
    truth_open();
    CHECK(argc == 3);
    long rounds = strtol(argv[1], NULL, 10), sent = 0, bytes = 0;
    int peer = strcmp(argv[2], "self") == 0 ? rank : 1 - rank;
    for (long round = 0; round < rounds; round++) {
        MPI_Request receives[BATCH], sends[BATCH];
        for (int i = 0; i < BATCH; i++) {
            int size = (int)(++sent % SIZES);
            MPI_Irecv(in[i], SIZES, MPI_BYTE, i % 2 ? peer : MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD,
                      &receives[i]);
            MPI_Isend(out, size, MPI_BYTE, peer, TAG, MPI_COMM_WORLD, &sends[i]);
            bytes += size;
        }
        for (int i = 0; i < BATCH; i++)
            MPI_Wait(&receives[i ^ 1], MPI_STATUS_IGNORE);
        MPI_Waitall(BATCH, sends, MPI_STATUSES_IGNORE);
    }
    SAY("calls MPI_Irecv %ld\ncalls MPI_Isend %ld\ncalls MPI_Wait %ld", sent, sent, sent);
    SAY("calls MPI_Waitall %ld\ntotal %ld %ld", rounds, sent, bytes);
    CALL(Finalize, );
    return truth_close();
}
