// Two ranks send to each other in every way. No two messages have the same size, so a wrong pairing
// shows. Lines that start with "saw" must be the same with and without Weft.
#include "truth.h"

#include <mpi.h>
#include <setjmp.h>

enum {
    ROOM = 4096,
    MANY = 40,
    TAG = 1,
    OTHER_TAG = 2,
    TAG_FREED = 80,     // the receive is freed, so it has no record
    TAG_TRUNCATED = 90, // fewer bytes come than were sent
    TAG_LOST = 100,     // a freed wildcard may have taken any of them
};

static char out[ROOM], in[MANY][ROOM];
static MPI_Comm comm;
static int peer, handled;

static int next_size(int tag)
{
    static int sent;
    int size = 2 * ++sent + rank;
    CHECK(size < ROOM);
    SAY("sent %d %d %d", 1 - rank, tag, size);
    return size;
}

#define OUT(tag) out, next_size(tag), MPI_BYTE, peer, tag, comm
#define IN(slot, source, tag) in[slot], ROOM, MPI_BYTE, source, tag, comm

// With no error, MPI_ERROR must stay as the program left it.
static void saw(const MPI_Status *status)
{
    int count;
    CALL(Get_count, status, MPI_BYTE, &count);
    SAY("saw %d %d %d %d", status->MPI_SOURCE, status->MPI_TAG, count, status->MPI_ERROR);
}

static void send_modes(void)
{
    static char space[4 * (ROOM + MPI_BSEND_OVERHEAD)];
    MPI_Request requests[12];
    for (int i = 0; i < 8; i++)
        CALL(Irecv, IN(i, peer, TAG), &requests[i]);
    CALL(Buffer_attach, space, sizeof space);
    CALL(Barrier, comm);
    CALL(Send, OUT(TAG));
    CALL(Ssend, OUT(TAG));
    CALL(Bsend, OUT(TAG));
    CALL(Rsend, OUT(TAG));
    CALL(Isend, OUT(TAG), &requests[8]);
    CALL(Issend, OUT(TAG), &requests[9]);
    CALL(Ibsend, OUT(TAG), &requests[10]);
    CALL(Irsend, OUT(TAG), &requests[11]);
    for (int i = 12; i--;)
        CALL(Wait, &requests[i], MPI_STATUS_IGNORE);
    void *detached;
    int size;
    CALL(Buffer_detach, &detached, &size);

    MPI_Status status = {.MPI_ERROR = 77};
    CALL(Sendrecv, out, next_size(TAG), MPI_BYTE, peer, TAG, IN(0, MPI_ANY_SOURCE, MPI_ANY_TAG),
         &status);
    saw(&status);
    SAY("sent %d %d %d", 1 - rank, TAG, ROOM);
    CALL(Sendrecv_replace, in[0], ROOM, MPI_BYTE, peer, TAG, peer, TAG, comm, MPI_STATUS_IGNORE);
}

// The receives end in the reverse of the order that gave them their messages.
static void wildcards(void)
{
    const int tags[] = {OTHER_TAG, TAG, TAG, TAG, OTHER_TAG, TAG, TAG};
    MPI_Request requests[6];
    CALL(Irecv, IN(0, MPI_ANY_SOURCE, TAG), &requests[0]);
    CALL(Irecv, IN(1, peer, MPI_ANY_TAG), &requests[1]);
    CALL(Irecv, IN(2, peer, TAG), &requests[2]);
    CALL(Irecv, IN(3, MPI_ANY_SOURCE, MPI_ANY_TAG), &requests[3]);
    CALL(Irecv, IN(4, peer, OTHER_TAG), &requests[4]);
    MPI_Request sends[7];
    for (int i = 0; i < 7; i++)
        CALL(Isend, OUT(tags[i]), &sends[i]);
    MPI_Status status = {.MPI_ERROR = 77};
    CALL(Recv, IN(5, peer, TAG), &status);
    saw(&status);
    CALL(Recv, IN(6, MPI_ANY_SOURCE, TAG), MPI_STATUS_IGNORE);
    for (int i = 5; i--;) {
        CALL(Wait, &requests[i], &status);
        saw(&status);
    }
    CALL(Waitall, 7, sends, MPI_STATUSES_IGNORE);
}

static void probes(void)
{
    MPI_Request sends[4], request;
    MPI_Message first, second;
    MPI_Status status = {.MPI_ERROR = 77};
    int found = 0;
    for (int i = 0; i < 4; i++)
        CALL(Isend, OUT(TAG), &sends[i]);
    while (!found)
        CALL(Iprobe, peer, TAG, comm, &found, MPI_STATUS_IGNORE);
    CALL(Probe, MPI_ANY_SOURCE, TAG, comm, &status);
    CALL(Mprobe, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &first, MPI_STATUS_IGNORE);
    for (found = 0; !found;)
        CALL(Improbe, peer, TAG, comm, &found, &second, MPI_STATUS_IGNORE);
    CALL(Recv, IN(0, peer, TAG), MPI_STATUS_IGNORE);
    CALL(Imrecv, in[1], ROOM, MPI_BYTE, &second, &request);
    CALL(Mrecv, in[2], ROOM, MPI_BYTE, &first, &status);
    saw(&status);
    CALL(Wait, &request, MPI_STATUS_IGNORE);
    CALL(Recv, IN(0, peer, TAG), MPI_STATUS_IGNORE);
    CALL(Waitall, 4, sends, MPI_STATUSES_IGNORE);
}

enum way {
    WAIT_ALL,
    WAIT_ANY,
    WAIT_SOME,
    TEST_ONE,
    TEST_ALL,
    TEST_ANY,
    TEST_SOME,
    GET_STATUS,
    WAYS
};

// False once all have ended.
static int advance(enum way way, int count, MPI_Request *requests, MPI_Status *statuses)
{
    MPI_Status *status = statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses;
    int flag = 0, index = 0, indices[3 * MANY];
    switch (way) {
    case WAIT_ALL:
        return CALL(Waitall, count, requests, statuses);
    case WAIT_ANY:
        CALL(Waitany, count, requests, &index, status);
        return index != MPI_UNDEFINED;
    case WAIT_SOME:
        CALL(Waitsome, count, requests, &index, indices, statuses);
        return index != MPI_UNDEFINED;
    case TEST_ALL:
        CALL(Testall, count, requests, &flag, statuses);
        return !flag;
    case TEST_ANY:
        CALL(Testany, count, requests, &index, &flag, status);
        return !flag || index != MPI_UNDEFINED;
    case TEST_SOME:
        CALL(Testsome, count, requests, &index, indices, statuses);
        return index != MPI_UNDEFINED;
    default:
        for (int i = count; i--;) {
            for (flag = 0; !flag;)
                way == TEST_ONE ? CALL(Test, &requests[i], &flag, status)
                                : CALL(Request_get_status, requests[i], &flag, status);
            if (requests[i] != MPI_REQUEST_NULL)
                i % 2 ? CALL(Request_free, &requests[i]) : CALL(Wait, &requests[i], status);
        }
        return 0;
    }
}

static void completion(enum way way, int messages, MPI_Status *statuses)
{
    MPI_Request requests[3 * MANY];
    for (int i = 0; i < messages; i++) {
        CALL(Irecv, IN(i, i % 2 ? peer : MPI_ANY_SOURCE, TAG), &requests[3 * (messages - i) - 1]);
        CALL(Isend, OUT(TAG), &requests[3 * i]);
        requests[3 * i + 1] = MPI_REQUEST_NULL;
    }
    while (advance(way, 3 * messages, requests, statuses))
        continue;
}

static void persistent(void)
{
    MPI_Request requests[4];
    int first = next_size(TAG), second = next_size(TAG);
    CALL(Recv_init, IN(0, MPI_ANY_SOURCE, TAG), &requests[0]);
    CALL(Recv_init, IN(1, peer, TAG), &requests[1]);
    CALL(Send_init, out, first, MPI_BYTE, peer, TAG, comm, &requests[2]);
    CALL(Ssend_init, out, second, MPI_BYTE, peer, TAG, comm, &requests[3]);
    CALL(Waitall, 4, requests, MPI_STATUSES_IGNORE); // none is active
    CALL(Startall, 4, requests);
    CALL(Waitall, 4, requests, MPI_STATUSES_IGNORE);
    SAY("sent %d %d %d", 1 - rank, TAG, second);
    SAY("sent %d %d %d", 1 - rank, TAG, first);
    for (int i = 4; i--;)
        CALL(Start, &requests[i]);
    for (int i = 0; i < 4; i++) {
        CALL(Wait, &requests[i], MPI_STATUS_IGNORE);
        CALL(Wait, &requests[i], MPI_STATUS_IGNORE);
        CALL(Request_free, &requests[i]);
    }
}

static void cancelling(void)
{
    MPI_Request requests[4];
    MPI_Status status;
    int cancelled;
    CALL(Irecv, IN(0, peer, TAG), &requests[0]);
    CALL(Irecv, IN(1, MPI_ANY_SOURCE, TAG), &requests[1]);
    CALL(Irecv, IN(2, peer, TAG), &requests[2]);
    CALL(Irecv, IN(3, peer, TAG), &requests[3]);
    CALL(Cancel, &requests[0]);
    CALL(Cancel, &requests[1]);
    CALL(Barrier, comm);
    CALL(Send, OUT(TAG));
    CALL(Send, OUT(TAG));
    CALL(Wait, &requests[3], MPI_STATUS_IGNORE);
    CALL(Cancel, &requests[2]); // too late
    for (int i = 0; i < 3; i++) {
        CALL(Wait, &requests[i], &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled == (i < 2));
        SAY("cancelled %d", cancelled);
    }
}

static void freeing(void)
{
    MPI_Request request;
    CALL(Irecv, IN(MANY - 1, peer, TAG_FREED), &request);
    CALL(Request_free, &request);
    CALL(Issend, OUT(TAG_FREED), &request);
    CALL(Request_free, &request);
    CALL(Sendrecv, out, next_size(TAG_FREED + 1), MPI_BYTE, peer, TAG_FREED + 1,
         IN(0, peer, TAG_FREED + 1), MPI_STATUS_IGNORE);
    CALL(Sendrecv, out, next_size(TAG_FREED), MPI_BYTE, peer, TAG_FREED, IN(0, peer, TAG_FREED),
         MPI_STATUS_IGNORE);
    SAY("abandoned %d", 1);
}

static void nobody(void)
{
    MPI_Request requests[3];
    MPI_Message message;
    MPI_Status status = {.MPI_ERROR = 77};
    CALL(Send, out, 1, MPI_BYTE, MPI_PROC_NULL, TAG, comm);
    CALL(Recv, IN(0, MPI_PROC_NULL, TAG), &status);
    saw(&status);
    CALL(Isend, out, 1, MPI_BYTE, MPI_PROC_NULL, TAG, comm, &requests[0]);
    CALL(Irecv, IN(0, MPI_PROC_NULL, TAG), &requests[1]);
    CALL(Mprobe, MPI_PROC_NULL, TAG, comm, &message, MPI_STATUS_IGNORE);
    CALL(Imrecv, in[0], ROOM, MPI_BYTE, &message, &requests[2]);
    CALL(Waitall, 3, requests, MPI_STATUSES_IGNORE);
    CALL(Sendrecv, out, rank ? next_size(TAG) : 1, MPI_BYTE, rank ? peer : MPI_PROC_NULL, TAG,
         IN(0, rank ? MPI_PROC_NULL : peer, TAG), MPI_STATUS_IGNORE);
}

static void count_error(MPI_Comm *where, int *code, ...)
{
    (void)where;
    (void)code;
    handled++;
}

static void saw_error(int code)
{
    int class;
    MPI_Error_class(code, &class);
    CHECK(class != MPI_SUCCESS);
    SAY("saw error %d after %d handled", class, handled);
}

// Open MPI's MPI_Waitall reports this error only if the statuses are ignored.
static void truncate_persistent(int is_threaded)
{
    MPI_Request request;
    CALL(Recv_init, in[0], 1, MPI_BYTE, peer, TAG_TRUNCATED, comm, &request);
    CALL(Probe, peer, TAG_TRUNCATED, comm, MPI_STATUS_IGNORE);
    CALL(Start, &request);
    int ended, index;
    saw_error(is_threaded ? CALL(Waitsome, 1, &request, &ended, &index, MPI_STATUSES_IGNORE)
                          : CALL(Waitall, 1, &request, MPI_STATUSES_IGNORE));
    SAY("saw null %d", request == MPI_REQUEST_NULL);
    if (request != MPI_REQUEST_NULL)
        CALL(Request_free, &request);
}

// With threads, Open MPI 4.1's MPI_Waitall never returns from a request that has failed already.
static void errors(int is_threaded)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Request requests[2], sends[9];
    MPI_Comm world = MPI_COMM_WORLD;
    saw_error(CALL(Send, out, -1, MPI_BYTE, peer, TAG_TRUNCATED, comm));
    saw_error(CALL(Send, out, 1, MPI_DATATYPE_NULL, peer, TAG_TRUNCATED, comm));
    saw_error(CALL(Send, out, 1, MPI_BYTE, 5, TAG, comm));
    saw_error(CALL(Send, out, 1, MPI_BYTE, peer, TAG, MPI_COMM_NULL));
    saw_error(CALL(Recv, in[0], -1, MPI_BYTE, peer, TAG_TRUNCATED, comm, MPI_STATUS_IGNORE));
    saw_error(CALL(Irecv, in[0], 1, MPI_BYTE, peer, -5, comm, &requests[0]));
    saw_error(CALL(Wait, NULL, MPI_STATUS_IGNORE));
    saw_error(CALL(Waitall, 2, NULL, MPI_STATUSES_IGNORE));
    saw_error(CALL(Bcast, out, 1, MPI_BYTE, 5, comm));
    saw_error(CALL(Comm_free, &world));

    for (int i = 0; i < 9; i++)
        CALL(Isend, OUT(TAG_TRUNCATED), &sends[i]);
    CALL(Barrier, comm);
    saw_error(CALL(Recv, in[0], 1, MPI_BYTE, peer, TAG_TRUNCATED, comm, MPI_STATUS_IGNORE));
    CALL(Irecv, in[0], 1, MPI_BYTE, MPI_ANY_SOURCE, TAG_TRUNCATED, comm, &requests[0]);
    saw_error(CALL(Wait, &requests[0], MPI_STATUS_IGNORE));
    CALL(Irecv, in[0], 1, MPI_BYTE, MPI_ANY_SOURCE, TAG_TRUNCATED, comm, &requests[0]);
    int index;
    saw_error(CALL(Waitany, 1, requests, &index, MPI_STATUS_IGNORE));
    for (int ignores = 0; ignores < 2; ignores++) {
        MPI_Status statuses[2];
        CALL(Irecv, in[0], 1, MPI_BYTE, MPI_ANY_SOURCE, TAG_TRUNCATED, comm, &requests[0]);
        CALL(Irecv, IN(1, peer, TAG_TRUNCATED), &requests[1]);
        MPI_Status *given = ignores ? MPI_STATUSES_IGNORE : statuses;
        int ended, indices[2];
        saw_error(is_threaded ? CALL(Waitsome, 1, requests, &ended, indices, given)
                              : CALL(Waitall, 2, requests, given));
        SAY("saw null %d", requests[0] == MPI_REQUEST_NULL);
        CALL(Wait, &requests[1], MPI_STATUS_IGNORE);
    }
    truncate_persistent(is_threaded);
    CALL(Recv, IN(0, peer, TAG_TRUNCATED), MPI_STATUS_IGNORE);
    CALL(Waitall, 9, sends, MPI_STATUSES_IGNORE);
    MPI_Errhandler_free(&handler);
}

static jmp_buf landing;

static void jump_out(MPI_Comm *where, int *code, ...)
{
    (void)where;
    (void)code;
    longjmp(landing, 1);
}

static __attribute__((noinline)) void swap_from_deep_stack(void)
{
    char deep[ROOM];
    CALL(Sendrecv, out, next_size(TAG), MPI_BYTE, peer, TAG, deep, ROOM, MPI_BYTE, peer, TAG, comm,
         MPI_STATUS_IGNORE);
}

// The later call must not pass for a part of the one that never returned.
static void leave_by_jump(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(jump_out, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    if (!setjmp(landing))
        CALL(Send, out, -1, MPI_BYTE, peer, TAG, comm);
    swap_from_deep_stack();
}

static void send_type(MPI_Datatype type, int bytes)
{
    MPI_Type_commit(&type);
    SAY("sent %d %d %d", 1 - rank, TAG, bytes);
    CALL(Sendrecv, out, 2, type, peer, TAG, IN(0, peer, TAG), MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
}

// Each type is given the handle of the one before.
static void types(void)
{
    for (int blocks = 1; blocks < 4; blocks++) {
        MPI_Datatype type;
        MPI_Type_vector(blocks, 3, 7, MPI_INT, &type);
        send_type(type, 2 * blocks * 3 * (int)sizeof(int));
    }
}

#if MPI_VERSION >= 4
static void large_counts(void)
{
    MPI_Request requests[2];
    CALL(Irecv_c, IN(0, peer, TAG), &requests[0]);
    CALL(Isend_c, OUT(TAG), &requests[1]);
    CALL(Send_c, OUT(TAG));
    CALL(Recv_c, IN(1, peer, TAG), MPI_STATUS_IGNORE);
    CALL(Waitall, 2, requests, MPI_STATUSES_IGNORE);
    CALL(Isendrecv, out, next_size(TAG_FREED), MPI_BYTE, peer, TAG_FREED, IN(0, peer, TAG_FREED),
         &requests[0]);
    CALL(Wait, &requests[0], MPI_STATUS_IGNORE);
    SAY("abandoned %d", 1);
    CALL(Sendrecv_c, out, next_size(TAG_FREED), MPI_BYTE, peer, TAG_FREED, IN(0, peer, TAG_FREED),
         MPI_STATUS_IGNORE);
}
#endif

static void lose_wildcard(void)
{
    MPI_Request request;
    CALL(Irecv, IN(MANY - 1, MPI_ANY_SOURCE, TAG_LOST), &request);
    CALL(Request_free, &request);
    CALL(Send, OUT(TAG_LOST));
    CALL(Send, OUT(TAG_LOST));
    CALL(Recv, IN(0, peer, TAG_LOST), MPI_STATUS_IGNORE);
}

// The communicator goes while a receive on it is open.
static void outlive(void)
{
    MPI_Request requests[2];
    CALL(Irecv, IN(0, MPI_ANY_SOURCE, TAG), &requests[0]);
    CALL(Isend, OUT(TAG), &requests[1]);
    CALL(Comm_free, &comm);
    CALL(Waitall, 2, requests, MPI_STATUSES_IGNORE);
}

// With an argument, it asks for MPI_THREAD_MULTIPLE.
int main(int argc, char **argv)
{
    int provided;
    argc > 1 ? CALL(Init_thread, &argc, &argv, MPI_THREAD_MULTIPLE, &provided)
             : CALL(Init, &argc, &argv);
    truth_open();
    CALL(Comm_split, MPI_COMM_WORLD, 0, -rank, &comm);
    peer = rank;
    send_modes();
    wildcards();
    probes();
    MPI_Status statuses[3 * MANY];
    for (enum way way = 0; way < WAYS; way++) {
        completion(way, 3, MPI_STATUSES_IGNORE);
        completion(way, way % 2 ? MANY : 2, way % 4 == 1 ? MPI_STATUSES_IGNORE : statuses);
    }
    persistent();
    cancelling();
    nobody();
    types();
#if MPI_VERSION >= 4
    large_counts();
#endif
    freeing();
    lose_wildcard();
    outlive();

    CALL(Intercomm_create, MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - rank, TAG, &comm);
    peer = 0;
    wildcards();
    outlive();

    CALL(Comm_dup, MPI_COMM_WORLD, &comm);
    peer = 1 - rank;
    errors(argc > 1);
    if (argc == 1) // with threads, the library would keep its lock
        leave_by_jump();
    outlive();
    CALL(Finalize, );
    return truth_close();
}
