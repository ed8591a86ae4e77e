// Waits in MPI's messages and collectives, on three ranks.
#include "stage.h"

#include <mpi.h>
#include <signal.h>

#define WORLD MPI_COMM_WORLD
#define LARGE (1 << 17)

static char large[LARGE];
static int word, words[3], others[3];
static MPI_Comm row, spare;

INLINE void send_to(int peer, int tag)
{
    MPI_Send(&word, 1, MPI_INT, peer, tag, WORLD);
}

#define RECEIVE(peer, tag) MPI_Recv(&word, 1, MPI_INT, peer, tag, WORLD, MPI_STATUS_IGNORE)

// Rank 0 is late with a message, for which rank 1 runs the statements.
#define LATE_MESSAGE(name, ...) \
    PATTERN(name)               \
    {                           \
        if (rank == 0) {        \
            slow_##name();      \
            send_to(1, 0);      \
        } else if (rank == 1) { \
            __VA_ARGS__;        \
        }                       \
    }

static MPI_Request request;
static MPI_Status status;
static int done;

INLINE void post(void)
{
    MPI_Irecv(&word, 1, MPI_INT, 0, 0, WORLD, &request);
}

INLINE void start_send(void)
{
    MPI_Isend(large, LARGE, MPI_CHAR, 1, 0, WORLD, &request);
}

INLINE void doze(void)
{
    if (!done)
        usleep(300);
}

#define POLL(...)          \
    for (done = 0; !done;) \
    __VA_ARGS__

// The checker cannot follow requests through these macros.
LATE_MESSAGE(late_sender, WAITS(RECEIVE(0, 0)))
LATE_MESSAGE(any_source, WAITS(RECEIVE(MPI_ANY_SOURCE, MPI_ANY_TAG)))
LATE_MESSAGE(in_wait, post(); WAITS(MPI_Wait(&request, MPI_STATUS_IGNORE)))
LATE_MESSAGE(in_probe, WAITS(MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE)); RECEIVE(0, 0))
LATE_MESSAGE(test_loop, post(); WAITS(POLL(MPI_Test(&request, &done, MPI_STATUS_IGNORE))))
LATE_MESSAGE(probe_loop, WAITS(POLL(MPI_Iprobe(0, 0, WORLD, &done, MPI_STATUS_IGNORE)));
             RECEIVE(0, 0))
LATE_MESSAGE(sleepy_loop, post(); WAITS(POLL(MPI_Test(&request, &done, &status), doze())))

PATTERN(matched_probe)
{
    MPI_Message message;
    if (rank == 0) {
        slow_matched_probe();
        send_to(1, 0);
    } else if (rank == 1) {
        WAITS(MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE));
        MPI_Mrecv(&word, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    }
}

PATTERN(persistent)
{
    if (rank == 0) {
        MPI_Send_init(&word, 1, MPI_INT, 1, 0, WORLD, &request);
        slow_persistent();
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
    } else if (rank == 1) {
        MPI_Recv_init(&word, 1, MPI_INT, 0, 0, WORLD, &request);
        MPI_Start(&request);
        WAITS(MPI_Wait(&request, MPI_STATUS_IGNORE));
        MPI_Request_free(&request);
    }
}

PATTERN(in_waitall)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (rank == 2)
        slow_in_waitall();
    if (rank != 1) {
        send_to(1, 0);
        return;
    }
    MPI_Irecv(&words[0], 1, MPI_INT, 2, 0, WORLD, &requests[0]);
    MPI_Irecv(&words[1], 1, MPI_INT, 0, 0, WORLD, &requests[1]);
    WAITS(MPI_Waitall(2, requests, statuses));
}

#define SWAP(peer) \
    MPI_Sendrecv(words, 1, MPI_INT, peer, 0, others, 1, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE)
LATE_MEMBER(in_sendrecv, 0, rank == 1, SWAP(rank < 2 ? 1 - rank : MPI_PROC_NULL))

PATTERN(wrong_order)
{
    if (rank == 0) {
        send_to(1, 1);
        slow_wrong_order();
        send_to(1, 2);
    } else if (rank == 1) {
        WAITS(RECEIVE(0, 2));
        RECEIVE(0, 1);
    }
}

PATTERN(wrong_source)
{
    if (rank == 0)
        slow_wrong_source();
    if (rank != 1) {
        send_to(1, 0);
        return;
    }
    WAITS(RECEIVE(0, 0));
    RECEIVE(2, 0);
}

// Rank 1 is late to take what rank 0 sends with the statements.
#define LATE_RECEIVER(name, bytes, ...)                                       \
    PATTERN(name)                                                             \
    {                                                                         \
        if (rank == 0) {                                                      \
            __VA_ARGS__;                                                      \
        } else if (rank == 1) {                                               \
            slow_##name();                                                    \
            MPI_Recv(large, bytes, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE); \
        }                                                                     \
    }

LATE_RECEIVER(large_send, LARGE, WAITS(MPI_Send(large, LARGE, MPI_CHAR, 1, 0, WORLD)))
LATE_RECEIVER(synchronous_send, 1, WAITS(MPI_Ssend(large, 1, MPI_CHAR, 1, 0, WORLD)))
LATE_RECEIVER(send_in_wait, LARGE, start_send(); WAITS(MPI_Wait(&request, MPI_STATUS_IGNORE)))

PATTERN(posted_late)
{
    if (rank == 0) {
        WAITS(MPI_Send(large, LARGE, MPI_CHAR, 1, 0, WORLD));
    } else if (rank == 1) {
        slow_posted_late();
        MPI_Irecv(large, LARGE, MPI_CHAR, 0, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

// The receive is there in time, but only a call can answer the sender.
PATTERN(no_progress)
{
    if (rank == 1)
        MPI_Irecv(large, LARGE, MPI_CHAR, 0, 0, WORLD, &request);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        usleep((useconds_t)(stage.delay_s * 1e6 / 4)); // for the receiver to leave the barrier
        WAITS(MPI_Send(large, LARGE, MPI_CHAR, 1, 0, WORLD));
    } else if (rank == 1) {
        slow_no_progress();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

PATTERN(halo)
{
    static char incoming[LARGE];
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (rank == 2)
        return;
    if (rank == 0)
        slow_halo();
    MPI_Isend(large, LARGE, MPI_CHAR, 1 - rank, 0, WORLD, &requests[0]);
    MPI_Irecv(incoming, LARGE, MPI_CHAR, 1 - rank, 0, WORLD, &requests[1]);
    if (rank == 0)
        MPI_Waitall(2, requests, statuses);
    else
        WAITS(MPI_Waitall(2, requests, statuses));
}

LATE_MEMBER(at_barrier, 2, true, MPI_Barrier(WORLD))
LATE_MEMBER(at_allreduce, 1, true, MPI_Allreduce(words, others, 1, MPI_INT, MPI_SUM, WORLD))
LATE_MEMBER(at_alltoall, 0, true, MPI_Alltoall(words, 1, MPI_INT, others, 1, MPI_INT, WORLD))
LATE_MEMBER(at_broadcast, 1, true, MPI_Bcast(&word, 1, MPI_INT, 1, WORLD))
LATE_MEMBER(at_scatter, 0, true, MPI_Scatter(words, 1, MPI_INT, &word, 1, MPI_INT, 0, WORLD))
LATE_MEMBER(at_reduce, 2, rank == 0, MPI_Reduce(words, others, 1, MPI_INT, MPI_SUM, 0, WORLD))
LATE_MEMBER(at_gather, 0, rank == 1, MPI_Gather(&word, 1, MPI_INT, words, 1, MPI_INT, 1, WORLD))
LATE_MEMBER(at_scan, 0, true, MPI_Scan(words, others, 1, MPI_INT, MPI_SUM, WORLD))
LATE_MEMBER(at_split, 1, true, MPI_Comm_split(WORLD, 0, rank, &spare))
// In a row of three, only the middle one is the neighbour of an end.
LATE_MEMBER(neighbours, 2, rank == 1,
            MPI_Neighbor_allgather(&word, 1, MPI_INT, others, 1, MPI_INT, row))

PATTERN(started_allreduce)
{
    if (rank == 1)
        slow_started_allreduce();
    MPI_Iallreduce(words, others, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 1)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    else
        WAITS(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

PATTERN(started_broadcast)
{
    if (rank == 0)
        slow_started_broadcast();
    MPI_Ibcast(&word, 1, MPI_INT, 0, WORLD, &request);
    if (rank == 0)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    else
        WAITS(POLL(MPI_Test(&request, &done, MPI_STATUS_IGNORE)));
}

PATTERN(chain)
{
    if (rank == 0) {
        slow_chain();
        send_to(1, 0);
    } else if (rank == 1) {
        WAITS(RECEIVE(0, 0));
        FREES();
        send_to(2, 0);
    } else {
        WAITS(RECEIVE(1, 0));
    }
}

// These two end in a jump to MPI, which leaves only their first lines to go by.
APART static void jumps_to_barrier(void)
{
    WAITS_AT(-2);
    MPI_Barrier(WORLD);
}

APART static void slow_then_jumps(void)
{
    pass_time(stage.delay_s);
    FREES();
    MPI_Barrier(WORLD);
}

PATTERN(tail_calls)
{
    if (rank == 0)
        slow_then_jumps();
    else
        jumps_to_barrier();
}

static void hold_up(int number)
{
    (void)number;
    pass_time(stage.delay_s);
}

// Rank 1 has done its part when a signal holds it up, so rank 0 leaves long before it.
#define SLOW_TO_LEAVE(name, ...)                                              \
    PATTERN(name)                                                             \
    {                                                                         \
        MPI_Comm_split(WORLD, rank / 2, rank, &spare);                        \
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = hold_up}, NULL); \
        if (rank == 0)                                                        \
            pass_time(stage.delay_s / 2);                                     \
        if (rank == 1)                                                        \
            ualarm((useconds_t)(stage.delay_s * 1e6 / 4), 0);                 \
        if (rank < 2)                                                         \
            WAITS(__VA_ARGS__);                                               \
    }

SLOW_TO_LEAVE(leaves_barrier, MPI_Barrier(spare))
SLOW_TO_LEAVE(leaves_allreduce, MPI_Allreduce(words, others, 1, MPI_INT, MPI_SUM, spare))

static void line_up(void)
{
    MPI_Barrier(WORLD);
}

APART static void slow_at_finalize(void)
{
    pass_time(stage.delay_s);
    FREES();
}

APART static void at_finalize(void)
{
    if (rank == 1) {
        slow_at_finalize();
        MPI_Finalize();
    } else {
        WAITS(MPI_Finalize());
    }
    word++; // no tail call
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){0}, 0, &row);
    stage_play(argv, line_up);
    if (stage_begins(argv, "at_finalize"))
        at_finalize();
    else
        MPI_Finalize();
    return stage_write();
}
