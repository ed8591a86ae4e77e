// Receives and probes.
#include "agent/adapters/mpi/order/requests.h"

MPI_IMPORT(int, Comm_test_inter, (MPI_Comm, int *));
MPI_IMPORT(int, Comm_group, (MPI_Comm, MPI_Group *));
MPI_IMPORT(int, Comm_remote_size, (MPI_Comm, int *));
MPI_IMPORT(int, Group_size, (MPI_Group, int *));
MPI_IMPORT(int, Group_free, (MPI_Group *));
MPI_IMPORT(int, Type_contiguous, (int, MPI_Datatype, MPI_Datatype *));
MPI_IMPORT(int, Type_commit, (MPI_Datatype *));
MPI_ORIGINAL(Improbe);

// MPI_Comm_size would count as the program's.
static int count_senders(MPI_Comm comm)
{
    int is_inter = 0, count = 0;
    MPI_Group group;
    real_PMPI_Comm_test_inter(comm, &is_inter);
    if (is_inter) {
        real_PMPI_Comm_remote_size(comm, &count);
    } else if (real_PMPI_Comm_group(comm, &group) == MPI_SUCCESS) {
        real_PMPI_Group_size(group, &count);
        real_PMPI_Group_free(&group);
    }
    return count;
}

// The wildcard could have taken any sender's first message that fits. With rivals, the message
// might be gone before the receive is posted.
int mpi_order_choose_source(struct order_call *call, int source, int tag, MPI_Comm comm)
{
    int found = 0;
    if (!call->thread->explorer || source != MPI_ANY_SOURCE || mpi_order_has_rivals(call))
        return source;
    mpi_order_progress(NULL);
    if (real_PMPI_Iprobe(source, tag, comm, &found, MPI_STATUS_IGNORE) != MPI_SUCCESS || !found)
        return source;
    for (int sender = 0, senders = count_senders(comm), ready = 0; sender < senders; sender++)
        if (real_PMPI_Iprobe(sender, tag, comm, &found, MPI_STATUS_IGNORE) == MPI_SUCCESS &&
            found && !explore_choose(call->thread, (uint32_t)++ready))
            source = sender;
    return source;
}

// Receives that do not block.

static uint64_t post_begin(struct order_call *call, int tag)
{
    remote_arrive(call);
    order_value(call, FATE_OPEN);
    order_check(call, 1, "tag", mpi_order_number(tag));
    mpi_order_lock(call);
    return call->values[0];
}

static void post_end(struct order_call *call, struct posting *posting)
{
    mpi_order_unlock(call, true);
    if (posting)
        posting->fate = call->values[0];
    uint64_t stamp = order_end(call);
    if (posting)
        posting_begin(posting, stamp);
}

int mpi_order_post(struct order_call *call, struct receive receive, MPI_Request *handle)
{
    uint64_t fate = post_begin(call, receive.tag);
    struct receive chosen = receive;
    chosen.source = mpi_order_choose_source(call, receive.source, receive.tag, receive.comm);
    int result = posting_post(chosen, fate, handle);
    bool is_posted = result == MPI_SUCCESS && receive.source != MPI_PROC_NULL;
    post_end(call, is_posted ? posting_new(*handle, receive) : NULL);
    return result;
}

// The program may free its datatype before it starts the request.
static int prepared(int result, struct receive receive, const MPI_Request *handle)
{
    if (result != MPI_SUCCESS || receive.source == MPI_PROC_NULL)
        return result;
    struct posting *posting = posting_new(*handle, receive);
    if (!posting)
        return result;
    posting->is_persistent = true;
    posting->owns_type = order_replays() && receive.count &&
                         !real_PMPI_Type_contiguous(1, receive.type, &posting->receive.type) &&
                         !real_PMPI_Type_commit(&posting->receive.type);
    return result;
}

MPI_ORIGINAL(Start);

static int start(struct order_call *call, MPI_Request *handle)
{
    struct posting *posting = posting_find(*handle);
    posting = posting && posting->is_persistent ? posting : NULL;
    if (!posting && !mpi_order_has_rivals(call)) {
        order_approach(call);
        return real_PMPI_Start(handle);
    }
    call->point = posting ? POINT_POST_RECEIVE : POINT_START;
    uint64_t fate = post_begin(call, posting ? posting->receive.tag : 0);
    bool stands_in = posting && fate != FATE_OPEN;
    int result = stands_in ? posting_post(posting->receive, fate, &posting->stand_in)
                           : real_PMPI_Start(handle);
    if (posting)
        posting_set_stand_in(posting, stands_in && result == MPI_SUCCESS);
    post_end(call, result == MPI_SUCCESS ? posting : NULL);
    return result;
}

MPI_ORDERED(Start, (MPI_Request * handle))
{
    struct order_call call;
    return MPI_ORDERS(&call, Start, START) && handle ? start(&call, handle)
                                                     : real_PMPI_Start(handle);
}

MPI_ORDERED(Startall, (int count, MPI_Request *handles))
{
    struct order_call call;
    if (!MPI_ORDERS(&call, Startall, START) || !handles || count <= 0 || !real_PMPI_Start)
        return real_PMPI_Startall(count, handles);
    int result = MPI_SUCCESS;
    for (int i = 0; i < count && result == MPI_SUCCESS; i++) {
        mpi_order_next(&call, POINT_START);
        result = start(&call, &handles[i]);
    }
    return result;
}

// Calls that wait for a message, or look for one.

struct search {
    int source, tag;
    MPI_Comm comm;
    MPI_Status *status, spare;
    bool is_over; // the log has ended
};

static void search_for(struct search *search, int source, int tag, MPI_Comm comm,
                       MPI_Status *status)
{
    search->source = source;
    search->tag = tag;
    search->comm = comm;
    search->status = status == MPI_STATUS_IGNORE ? &search->spare : status;
    search->is_over = false;
}

// In a replay, once the event has been fetched.
static void narrow(struct order_call *call, struct search *search)
{
    if (!order_replays())
        search->source = mpi_order_choose_source(call, search->source, search->tag, search->comm);
    else if (search->source == MPI_ANY_SOURCE)
        search->source = (int)call->values[0];
}

static void begin_waiting(struct order_call *call, struct search *search)
{
    search->is_over = order_is_over(call);
    if (search->is_over)
        return;
    remote_arrive(call);
    narrow(call, search);
}

static void note_found(struct order_call *call, const struct search *search, int result)
{
    if (search->is_over)
        order_hold(call);
    bool has_found = mpi_took_effect(result);
    order_check(call, 0, "source",
                mpi_order_number(has_found ? search->status->MPI_SOURCE : search->source));
    order_check(call, 1, "tag",
                mpi_order_number(has_found ? search->status->MPI_TAG : search->tag));
    if (has_found && mpi_order.marked && !order_replays())
        postings_settle(search->comm, search->status, UINT64_MAX);
}

#define RECEIVE_PARAMS(COUNT) \
    void *buffer, COUNT count, MPI_Datatype type, int source, int tag, MPI_Comm comm
#define RECEIVE_ARGS buffer, count, type, source, tag, comm

MPI_ORIGINALS(Recv);

static int receive(struct order_call *call, RECEIVE_PARAMS(MPI_Count), MPI_Status *status)
{
    if (mpi_order_has_rivals(call)) {
        MPI_Request handle;
        call->point = POINT_POST_RECEIVE;
        int result = mpi_order_post(call, (struct receive){RECEIVE_ARGS}, &handle);
        return result ? result : mpi_order_wait(call, &handle, status);
    }
    struct search search;
    search_for(&search, source, tag, comm, status);
    bool is_event = source == MPI_ANY_SOURCE;
    if (is_event)
        begin_waiting(call, &search);
    else
        call->point = POINT_RANKS;
    int result = BLOCKING(
        call, WIDE(Recv, count, buffer, count, type, search.source, tag, comm, search.status));
    if (is_event) {
        note_found(call, &search, result);
        order_end(call);
    } else if (mpi_order.marked && !order_replays() && mpi_took_effect(result)) {
        postings_settle(comm, search.status, UINT64_MAX);
    }
    return result;
}

#define RECEIVES(suffix, COUNT)                                                                \
    MPI_ORDERED(Recv##suffix, (RECEIVE_PARAMS(COUNT), MPI_Status * status))                    \
    {                                                                                          \
        struct order_call call;                                                                \
        return MPI_ORDERS(&call, Recv##suffix, RECEIVE)                                        \
                   ? receive(&call, RECEIVE_ARGS, status)                                      \
                   : real_PMPI_Recv##suffix(RECEIVE_ARGS, status);                             \
    }                                                                                          \
    MPI_ORDERED(Irecv##suffix, (RECEIVE_PARAMS(COUNT), MPI_Request * handle))                  \
    {                                                                                          \
        struct order_call call;                                                                \
        return MPI_ORDERS(&call, Irecv##suffix, POST_RECEIVE)                                  \
                   ? mpi_order_post(&call, (struct receive){RECEIVE_ARGS}, handle)             \
                   : real_PMPI_Irecv##suffix(RECEIVE_ARGS, handle);                            \
    }                                                                                          \
    MPI_ORDERED(Recv_init##suffix, (RECEIVE_PARAMS(COUNT), MPI_Request * handle))              \
    {                                                                                          \
        struct order_call call;                                                                \
        bool is_ordered = MPI_ORDERS(&call, Recv_init##suffix, POST_RECEIVE);                  \
        int result = real_PMPI_Recv_init##suffix(RECEIVE_ARGS, handle);                        \
        return is_ordered ? prepared(result, (struct receive){RECEIVE_ARGS}, handle) : result; \
    }
EACH_WIDTH(RECEIVES)

// `message` is NULL for a probe that leaves the message where it is.
static int look(struct order_call *call, struct search *search, int *flag, MPI_Message *message)
{
    mpi_order_lock(call);
    int result =
        message ? real_PMPI_Improbe(search->source, search->tag, search->comm, flag, message,
                                    search->status)
                : real_PMPI_Iprobe(search->source, search->tag, search->comm, flag, search->status);
    mpi_order_unlock(call, result || *flag);
    return result;
}

MPI_ORIGINAL(Probe);
MPI_ORIGINAL(Mprobe);

static int probe(struct order_call *call, int source, int tag, MPI_Comm comm, MPI_Message *message,
                 MPI_Status *status)
{
    struct search search;
    search_for(&search, source, tag, comm, status);
    bool has_rivals = mpi_order_has_rivals(call), is_event = has_rivals || source == MPI_ANY_SOURCE;
    if (is_event)
        begin_waiting(call, &search);
    int result = MPI_SUCCESS;
    remote_block(call);
    for (int flag = 0; has_rivals && !flag && result == MPI_SUCCESS;)
        if ((result = look(call, &search, &flag, message)) == MPI_SUCCESS && !flag)
            SYSCALL(sched_yield); // or the lock might never be free
    if (!has_rivals)
        result = message ? real_PMPI_Mprobe(search.source, tag, comm, message, search.status)
                         : real_PMPI_Probe(search.source, tag, comm, search.status);
    order_resume(call);
    if (is_event) {
        note_found(call, &search, result);
        order_end(call);
    }
    return result;
}

static int poll(struct order_call *call, int source, int tag, MPI_Comm comm, int *flag,
                MPI_Message *message, MPI_Status *status)
{
    *flag = 0;
    if (remote_poll_misses(call))
        return MPI_SUCCESS;
    struct search search;
    search_for(&search, source, tag, comm, status);
    narrow(call, &search);
    int result;
    do
        result = look(call, &search, flag, message);
    while (remote_poll_insists(call, result || *flag));
    if (result || *flag)
        note_found(call, &search, result);
    remote_poll_end(call, result || *flag);
    return result;
}

#define PROBE_PARAMS int source, int tag, MPI_Comm comm
#define PROBE_ARGS source, tag, comm

MPI_ORDERED(Probe, (PROBE_PARAMS, MPI_Status *status))
{
    struct order_call call;
    return MPI_ORDERS(&call, Probe, PROBE) ? probe(&call, PROBE_ARGS, NULL, status)
                                           : real_PMPI_Probe(PROBE_ARGS, status);
}

MPI_ORDERED(Mprobe, (PROBE_PARAMS, MPI_Message *message, MPI_Status *status))
{
    struct order_call call;
    return MPI_ORDERS(&call, Mprobe, PROBE) && message && real_PMPI_Improbe
               ? probe(&call, PROBE_ARGS, message, status)
               : real_PMPI_Mprobe(PROBE_ARGS, message, status);
}

MPI_ORDERED(Iprobe, (PROBE_PARAMS, int *flag, MPI_Status *status))
{
    struct order_call call;
    return MPI_ORDERS(&call, Iprobe, PROBE) && flag ? poll(&call, PROBE_ARGS, flag, NULL, status)
                                                    : real_PMPI_Iprobe(PROBE_ARGS, flag, status);
}

MPI_ORDERED(Improbe, (PROBE_PARAMS, int *flag, MPI_Message *message, MPI_Status *status))
{
    struct order_call call;
    return MPI_ORDERS(&call, Improbe, PROBE) && flag && message
               ? poll(&call, PROBE_ARGS, flag, message, status)
               : real_PMPI_Improbe(PROBE_ARGS, flag, message, status);
}
