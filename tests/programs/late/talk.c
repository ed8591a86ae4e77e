// Two or more ranks that have made everything before Weft attaches, and go on until a file "stop"
// appears. The size of each message and broadcast tells its number, so a wrong pair shows.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define PERIOD 997
#define BACKLOG 3
#define DELAY_NS 2000000
#define PERSISTENT_ELEMENTS 5 // of three doubles each

enum {
    TAG_LATE = 1,
    TAG_BACKLOG,
    TAG_POSTED,
    TAG_TWINS,
    TAG_PERSISTENT,
    TAG_BRIDGE,
    TAG_FRESH
};

static char out[PERIOD + 8], in[PERIOD + 8], posted[PERIOD + 8];
static long table[4];
static int rank, next, previous;

static int size_of(long number)
{
    return (int)(number % PERIOD) + 1;
}

static void check(const MPI_Status *status, long number)
{
    int bytes;
    MPI_Get_count(status, MPI_BYTE, &bytes);
    if (bytes != size_of(number))
        MPI_Abort(MPI_COMM_WORLD, 3);
}

static void send(long number, int to, int tag, MPI_Comm comm)
{
    MPI_Send(out, size_of(number), MPI_BYTE, to, tag, comm);
}

static void receive(long number, int from, int tag, MPI_Comm comm)
{
    MPI_Status status;
    MPI_Recv(in, sizeof in, MPI_BYTE, from, tag, comm, &status);
    check(&status, number);
}

__attribute__((noinline)) static void dawdle(void)
{
    nanosleep(&(struct timespec){0, DELAY_NS}, NULL);
}

static MPI_Comm copy_named(const char *name)
{
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_set_name(copy, name);
    return copy;
}

int main(int argc, char **argv)
{
    int ranks, stop = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm world = MPI_COMM_WORLD, alone, half, bridge;
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &ranks);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    // Rank 0's handles differ from the others'.
    MPI_Comm_split(world, rank ? MPI_UNDEFINED : 0, 0, &alone);
    MPI_Comm twins[2] = {copy_named("first twin"), copy_named("second twin")};
    MPI_Comm steps = copy_named("steps"), kept = copy_named("persistent");
    MPI_Comm_split(world, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, world, !(rank % 2), 99, &bridge);

    MPI_Datatype triple;
    MPI_Type_contiguous(3, MPI_DOUBLE, &triple);
    MPI_Type_commit(&triple);
    static double ours[3 * PERSISTENT_ELEMENTS], theirs[3 * PERSISTENT_ELEMENTS];
    MPI_Request persistent[2], waiting;
    MPI_Send_init(ours, PERSISTENT_ELEMENTS, triple, next, TAG_PERSISTENT, kept, &persistent[0]);
    MPI_Recv_init(theirs, PERSISTENT_ELEMENTS, triple, previous, TAG_PERSISTENT, kept,
                  &persistent[1]);
    MPI_Type_free(&triple);

    MPI_Win fenced, locked;
    long *counter, one = 1, old;
    MPI_Win_create(table, sizeof table, sizeof *table, MPI_INFO_NULL, world, &fenced);
    MPI_Win_allocate(sizeof one, sizeof one, MPI_INFO_NULL, world, &counter, &locked);
    MPI_Win_set_name(locked, "counter");
    MPI_Win_lock_all(0, locked);
    MPI_Win_fence(0, fenced);
    MPI_File file;
    MPI_File_open(world, "results.bin", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);

    for (long i = 0; i < BACKLOG; i++)
        send(i, next, TAG_BACKLOG, world);
    MPI_Irecv(posted, sizeof posted, MPI_BYTE, previous, TAG_POSTED, world, &waiting);
    long step = 0;
    for (; !stop; step++) {
        if (rank == 1) {
            dawdle();
            send(step, 0, TAG_LATE, world);
        } else if (rank == 0) {
            receive(step, 1, TAG_LATE, world);
        }
        send(step + BACKLOG, next, TAG_BACKLOG, world);
        receive(step, previous, TAG_BACKLOG, world);

        MPI_Status status;
        send(step, next, TAG_POSTED, world);
        MPI_Wait(&waiting, &status);
        check(&status, step);
        MPI_Irecv(posted, sizeof posted, MPI_BYTE, previous, TAG_POSTED, world, &waiting);

        for (int i = 0; i < 2; i++)
            send(step + 500 * ((i + rank) % 2), next, TAG_TWINS, twins[(i + rank) % 2]);
        for (int i = 0; i < 2; i++)
            receive(step + 500 * i, MPI_ANY_SOURCE, TAG_TWINS, twins[i]);
        send(step, next, (int)(step % 30000), steps);
        receive(step, previous, (int)(step % 30000), steps);
        if (rank == 0)
            send(step, 0, TAG_BRIDGE, bridge);
        else if (rank == 1)
            receive(step, 0, TAG_BRIDGE, bridge);
        MPI_Startall(2, persistent);
        MPI_Waitall(2, persistent, (MPI_Status[2]){0});

        if (step % 4 == 0) {
            MPI_Comm fresh;
            MPI_Comm_dup(world, &fresh);
            send(step, next, TAG_FRESH, fresh);
            receive(step, previous, TAG_FRESH, fresh);
            MPI_Comm_free(&fresh);
        }
        MPI_Put(&step, 1, MPI_LONG, next, 2, 1, MPI_LONG, fenced);
        MPI_Win_fence(0, fenced);
        MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, 0, MPI_SUM, locked);
        MPI_Win_flush(0, locked);
        MPI_File_write_at(file, rank * 8L, &step, 1, MPI_LONG, &status);

        MPI_Bcast(in, size_of(step), MPI_BYTE, 0, world);
        stop = access("stop", F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_MAX, world);
        if (step == 2 && rank == 0) {
            puts("running");
            fflush(stdout);
        }
    }
    for (long i = 0; i < BACKLOG; i++)
        receive(step + i, previous, TAG_BACKLOG, world);
    send(step, next, TAG_POSTED, world);
    MPI_Wait(&waiting, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Win_unlock_all(locked);
    MPI_Win_free(&locked);
    MPI_Win_free(&fenced);
    MPI_Finalize();
    return 0;
}
