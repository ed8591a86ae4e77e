// Sends have no outcome. They are steps for an exploration, and events only where threads may
// send at once.
#include "agent/adapters/mpi/order/requests.h"

#define SEND_PARAMS(COUNT) \
    const void *buffer, COUNT count, MPI_Datatype type, int rank, int tag, MPI_Comm comm
#define SEND_ARGS buffer, count, type, rank, tag, comm

static bool send_begin(struct order_call *call)
{
    if (!mpi_order_has_rivals(call)) {
        order_approach(call);
        return false;
    }
    remote_arrive(call);
    mpi_order_lock(call);
    return true;
}

static int send_end(struct order_call *call, bool is_event, int result, int rank,
                    const MPI_Request *handle)
{
    if (result == MPI_SUCCESS)
        posting_forget(*handle);
    if (is_event) {
        mpi_order_unlock(call, true);
        order_check(call, 0, "destination", mpi_order_number(rank));
        order_end(call);
    }
    return result;
}

// A send that blocks cannot hold its place among the other threads', so it is split in two.
#define MODE(name, immediate, COUNT)                                                              \
    MPI_ORDERED(immediate, (SEND_PARAMS(COUNT), MPI_Request * handle))                            \
    {                                                                                             \
        struct order_call call;                                                                   \
        if (!MPI_ORDERS(&call, immediate, SEND))                                                  \
            return real_PMPI_##immediate(SEND_ARGS, handle);                                      \
        bool is_event = send_begin(&call);                                                        \
        return send_end(&call, is_event, real_PMPI_##immediate(SEND_ARGS, handle), rank, handle); \
    }                                                                                             \
    MPI_ORDERED(name, (SEND_PARAMS(COUNT)))                                                       \
    {                                                                                             \
        struct order_call call;                                                                   \
        if (!MPI_ORDERS(&call, name, SEND) || !real_PMPI_##immediate)                             \
            return real_PMPI_##name(SEND_ARGS);                                                   \
        if (!send_begin(&call))                                                                   \
            return BLOCKING(&call, real_PMPI_##name(SEND_ARGS));                                  \
        MPI_Request handle;                                                                       \
        int result =                                                                              \
            send_end(&call, true, real_PMPI_##immediate(SEND_ARGS, &handle), rank, &handle);      \
        return result ? result : BLOCKING(&call, real_PMPI_Wait(&handle, MPI_STATUS_IGNORE));     \
    }

#define MODES(suffix, COUNT)                   \
    MODE(Send##suffix, Isend##suffix, COUNT)   \
    MODE(Bsend##suffix, Ibsend##suffix, COUNT) \
    MODE(Ssend##suffix, Issend##suffix, COUNT) \
    MODE(Rsend##suffix, Irsend##suffix, COUNT)
EACH_WIDTH(MODES)

// With a receive in the same call.

static int swap_in_parts(struct order_call *call, SEND_PARAMS(MPI_Count), struct receive receive,
                         MPI_Status *status)
{
    MPI_Request in, out;
    int result = mpi_order_post(call, receive, &in);
    if (result != MPI_SUCCESS)
        return result;
    mpi_order_next(call, POINT_SEND);
    send_begin(call);
    result = send_end(call, true, WIDE(Isend, count, SEND_ARGS, &out), rank, &out);
    if (result != MPI_SUCCESS)
        return result;
    int sent = BLOCKING(call, real_PMPI_Wait(&out, MPI_STATUS_IGNORE));
    result = mpi_order_wait(call, &in, status);
    return result ? result : sent;
}

// The event comes first, as others may need the send even if the receive never ends.
static uint64_t swap_begin(struct order_call *call, int *source, int tag, MPI_Comm comm)
{
    if (*source != MPI_ANY_SOURCE) {
        order_approach(call);
        return 0;
    }
    remote_arrive(call);
    order_value(call, FATE_OPEN);
    order_check(call, 1, "tag", mpi_order_number(tag));
    *source = order_replays() && call->values[0] >= FATE_MATCHED
                  ? (int)(call->values[0] - FATE_MATCHED)
                  : mpi_order_choose_source(call, *source, tag, comm);
    return order_end(call);
}

static int swap_end(struct order_call *call, uint64_t stamp, int result, MPI_Comm comm,
                    const MPI_Status *status)
{
    if (order_replays() || !mpi_took_effect(result) || status->MPI_SOURCE < 0)
        return result;
    postings_settle(comm, status, UINT64_MAX);
    if (stamp)
        order_amend(call->thread, stamp, &(uint64_t){FATE_MATCHED + status->MPI_SOURCE}, 1);
    return result;
}

#define SWAP(name, params, args, splits)                                                           \
    MPI_ORDERED(name, (ALL params, int source, int source_tag, MPI_Comm comm, MPI_Status *status)) \
    {                                                                                              \
        struct order_call call;                                                                    \
        if (!MPI_ORDERS(&call, name, POST_RECEIVE))                                                \
            return real_PMPI_##name(ALL args, source, source_tag, comm, status);                   \
        splits;                                                                                    \
        MPI_Status spare;                                                                          \
        status = status == MPI_STATUS_IGNORE ? &spare : status;                                    \
        uint64_t stamp = swap_begin(&call, &source, source_tag, comm);                             \
        int result =                                                                               \
            BLOCKING(&call, real_PMPI_##name(ALL args, source, source_tag, comm, status));         \
        return swap_end(&call, stamp, result, comm, status);                                       \
    }

#define SWAPS(suffix, COUNT)                                                                      \
    SWAP(Sendrecv##suffix,                                                                        \
         (const void *buffer, COUNT count, MPI_Datatype type, int rank, int tag, void *in,        \
          COUNT in_count, MPI_Datatype in_type),                                                  \
         (buffer, count, type, rank, tag, in, in_count, in_type),                                 \
         if (mpi_order_has_rivals(&call)) return swap_in_parts(                                   \
             &call, SEND_ARGS, (struct receive){in, in_count, in_type, source, source_tag, comm}, \
             status))                                                                             \
    SWAP(Sendrecv_replace##suffix,                                                                \
         (void *buffer, COUNT count, MPI_Datatype type, int rank, int tag),                       \
         (buffer, count, type, rank, tag), )
EACH_WIDTH(SWAPS)
