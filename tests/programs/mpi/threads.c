// The threads of an OpenMP team send, receive and make communicators at once, so the library hands
// one thread's freed handles to another. Then one message goes past 2 GiB, and one thread frees the
// type that another is sending.
#include "truth.h"

#include <mpi.h>
#include <omp.h>

enum {
    THREADS = 3,
    ROUNDS = 4,
    BATCH = 50,
    ROOM = 4096,
    BLOCK = 1 << 16,
    BLOCKS = (1 << 15) + 1,
};

static void converse(MPI_Comm parent, int tag)
{
    static _Thread_local char out[ROOM], in[BATCH][ROOM];
    int peer = 1 - rank, size = tag;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm comm = MPI_COMM_WORLD;
        if (round % 2)
            CALL(Comm_dup, parent, &comm);
        MPI_Request requests[2 * BATCH];
        for (int i = 0; i < BATCH; i++) {
            size += THREADS;
            SAY("sent %d %d %d", peer, tag, size);
            CALL(Isend, out, size, MPI_BYTE, peer, tag, comm, &requests[BATCH + i]);
            requests[i] = MPI_REQUEST_NULL;
            if (i < BATCH - 1)
                CALL(Irecv, in[i], ROOM, MPI_BYTE, i % 3 ? peer : MPI_ANY_SOURCE, tag, comm,
                     &requests[i]);
        }
        CALL(Recv, in[BATCH - 1], ROOM, MPI_BYTE, peer, tag, comm, MPI_STATUS_IGNORE);
        for (int i = 2 * BATCH; i--;)
            CALL(Wait, &requests[i], MPI_STATUS_IGNORE);
        if (round % 2)
            CALL(Comm_free, &comm);
    }
}

// Every block of the type is the same memory.
static void send_huge(void)
{
    static char block[BLOCK];
    MPI_Datatype type;
    MPI_Type_create_hvector(BLOCKS, BLOCK, 0, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    SAY("sent %d %d %ld", rank, THREADS, (long)BLOCKS * BLOCK);
    CALL(Sendrecv, block, 1, type, 0, THREADS, block, 1, type, 0, THREADS, MPI_COMM_SELF,
         MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
}

static void free_type_in_use(int blocks)
{
    static int out[ROOM], in[ROOM];
    MPI_Datatype made, type;
    MPI_Type_vector(blocks, 1, 2, MPI_INT, &made);
    MPI_Type_commit(&made);
    type = made;
    if (blocks % 2) {
        MPI_Type_dup(made, &type);
        MPI_Type_free(&made);
    }
    SAY("sent %d %d %zu", rank, THREADS, blocks * sizeof(int));
#pragma omp parallel num_threads(2) firstprivate(type)
    if (omp_get_thread_num()) {
        CALL(Ssend, out, 1, type, 0, THREADS, MPI_COMM_SELF);
    } else {
        CALL(Probe, 0, THREADS, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        MPI_Type_free(&type);
        CALL(Recv, in, ROOM, MPI_INT, 0, THREADS, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv)
{
    int provided;
    CALL(Init_thread, &argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    CHECK(provided == MPI_THREAD_MULTIPLE);
    truth_open();
    MPI_Comm parents[THREADS];
    for (int i = 0; i < THREADS; i++)
        CALL(Comm_dup, MPI_COMM_WORLD, &parents[i]);
#pragma omp parallel num_threads(THREADS)
    converse(parents[omp_get_thread_num()], omp_get_thread_num());
    if (!rank)
        send_huge();
    for (int blocks = 2; rank && blocks < 5; blocks++)
        free_type_in_use(blocks);
    CALL(Finalize, );
    return truth_close();
}
