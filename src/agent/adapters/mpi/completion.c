// The calls that end requests. They clear the handles, so those are copied first, and a status that
// the program ignores is asked for in its stead.
#include "agent/adapters/mpi/notes.h"

#define FEW_REQUESTS 16

uint64_t mpi_request_of_access(MPI_Request handle, uint64_t window, uint32_t target)
{
    books_open();
    struct pending *request = request_add(MPI_KEY(handle), WORK_ACCESS, NULL);
    uint64_t id = request ? exchange_new_request() : 0;
    if (request) {
        request->id = id;
        request->access.window = window;
        request->access.target = target;
    }
    books_close();
    return id;
}

void mpi_message_started(struct claim message, MPI_Request handle)
{
    books_open();
    struct pending *request = request_find(message.handle, message.stamp);
    if (request && request->work == WORK_RECEIVE && !request->is_persistent)
        request_rename(request, MPI_KEY(handle));
    books_close();
}

static inline void end_receive(struct exchange *x, struct pending *request, enum ending ending,
                               const MPI_Status *status)
{
    struct mailbox *box = request->box;
    int source = status->MPI_SOURCE, tag = status->MPI_TAG;
    struct message message;
    message.communicator = box->communicator->key;
    message.peer = communicator_peer(box->communicator, source);
    message.tag = (uint32_t)tag;
    message.bytes = ending == ENDED_CUT ? 0 : mpi_status_bytes(status);
    message.request = request->id;
    message.sequence = mailbox_complete(box, &request->receipt, source, tag, x, &message.request);
    exchange_receive(x, &message);
}

// The totals need this end, so it is written even if the call is not traced.
static COLD void end_for_totals(struct exchange *x, const struct pending *request,
                                enum request_outcome outcome)
{
    exchange_record(x, EVENT_REQUEST_END, (const uint64_t[]){request->id, outcome}, 2);
}

static COLD void cancel_send(struct exchange *x, const struct pending *request)
{
    mailbox_unsend(request->box, request->rank, request->tag, request->send.sequence);
    if (request->send.is_traced)
        end_for_totals(x, request, REQUEST_CANCELLED);
    else
        agent_note(true, "sends were cancelled after the budget had added them up, so they count "
                         "as messages that were never received; --budget off tells them apart");
}

// `status` is NULL if it ended unseen.
static inline __attribute__((always_inline)) void
end_work(struct exchange *x, struct pending *request, enum ending ending, const MPI_Status *status)
{
    bool is_cancelled = status && request->is_cancelling && mpi_status_is_cancelled(status);
    switch (request->work) {
    case WORK_SEND:
        if (is_cancelled) {
            cancel_send(x, request);
            return;
        }
        break;
    case WORK_SWAP:
        status = NULL;
        // fall through
    case WORK_RECEIVE:
        if (is_cancelled) {
            mailbox_withdraw(request->box, &request->receipt, x);
        } else if (!status) {
            mailbox_abandon(request->box, &request->receipt);
            end_for_totals(x, request, REQUEST_ABANDONED);
            return;
        } else {
            end_receive(x, request, ending, status);
            return;
        }
        break;
    case WORK_ACCESS:
        if (!status)
            break;
        EXCHANGE_RECORD(x, RMA_COMPLETE, request->access.window, request->access.target,
                        RMA_DONE_LOCALLY, request->id, 0);
        return;
    case WORK_FILE:
        books.open_transfers--;
        if (status && !is_cancelled)
            EXCHANGE_RECORD(x, IO, request->file.operation, request->file.descriptor,
                            mpi_status_bytes(status));
        return;
    case WORK_COLLECTIVE:
        break;
    }
    RECORD_QUICKLY(x, REQUEST_END, request->id,
                   is_cancelled ? REQUEST_CANCELLED
                   : status     ? REQUEST_DONE
                                : REQUEST_ABANDONED);
}

#ifdef OPEN_MPI
MPI_IMPORT(MPI_Request, Request_f2c, (MPI_Fint));
#define NO_REQUEST (real_PMPI_Request_f2c ? real_PMPI_Request_f2c(0) : NULL)
#else
#define NO_REQUEST MPI_REQUEST_NULL
#endif

// Without a record, the call would pass for a probe of the next message.
static COLD void end_unknown(struct exchange *x, MPI_Request handle)
{
    if (!books.missed_calls && !mpi_request_is_done(handle) && handle != NO_REQUEST)
        EXCHANGE_RECORD(x, REQUEST_EARLIER, 1);
}

// The books are open.
static inline __attribute__((always_inline)) void
end_request(struct exchange *x, struct claim claim, enum ending ending, const MPI_Status *status)
{
    struct pending *request = request_find(claim.handle, claim.stamp);
    if (UNLIKELY(!request)) {
        if (agent_started_late() && ending != ENDED_UNSEEN)
            end_unknown(x, (MPI_Request)claim.handle);
        return;
    }
    if (request->id)
        end_work(x, request, ending, ending == ENDED_UNSEEN ? NULL : status);
    request->id = 0;
    if (ending == ENDED_UNSEEN || (ending != ENDED_KEPT && !request->is_persistent))
        request_free(request);
}

__attribute__((noinline)) void mpi_request_ended(struct exchange *x, struct claim claim,
                                                 enum ending ending, const MPI_Status *status)
{
    books_open();
    end_request(x, claim, ending, status);
    books_close();
}

// Before exchange_return(), for a request that has ended.
static COLD void trace_if_transfer(struct exchange *x, struct claim claim)
{
    books_open();
    const struct pending *request = request_find(claim.handle, claim.stamp);
    bool is_transfer = request && request->id && request->work == WORK_FILE;
    books_close();
    if (is_transfer)
        exchange_trace_anyway(x);
}

// After a call that failed, or that found a request complete.
static inline int end_one(struct exchange *x, int result, struct claim claim,
                          const MPI_Request *handle, const MPI_Status *status)
{
    if (UNLIKELY(books.open_transfers))
        trace_if_transfer(x, claim);
    exchange_return(x);
    if (mpi_took_effect(result))
        mpi_request_ended(x, claim, ending_of(result), status);
    else if (handle && MPI_KEY(*handle) != claim.handle)
        mpi_request_ended(x, claim, ENDED_UNSEEN, NULL);
    exchange_leave(x);
    return result;
}

MPI_CALL(Wait, SYNC, MESSAGE, (MPI_Request * handle, MPI_Status *status))
{
    struct exchange x;
    if (!MPI_ENTER(&x, Wait))
        return real_PMPI_Wait(handle, status);
    struct claim claim = CLAIM(handle);
    MPI_Status spare;
    status = status_or(status, &spare);
    mpi_intend_requests(&x, 1, handle, 0);
    return end_one(&x, real_PMPI_Wait(handle, status), claim, handle, status);
}

MPI_CALL(Test, SYNC, MESSAGE, (MPI_Request * handle, int *flag, MPI_Status *status))
{
    struct exchange x;
    if (!MPI_ENTER_POLL(&x, Test))
        return real_PMPI_Test(handle, flag, status);
    struct claim claim = CLAIM(handle);
    MPI_Status spare;
    status = status_or(status, &spare);
    mpi_intend_requests(&x, 1, handle, 0);
    int result = real_PMPI_Test(handle, flag, status);
    if (result != MPI_SUCCESS || *flag)
        return end_one(&x, result, claim, handle, status);
    exchange_missed(&x);
    return result;
}

MPI_CALL(Request_get_status, SYNC, MESSAGE, (MPI_Request handle, int *flag, MPI_Status *status))
{
    struct exchange x;
    if (!MPI_ENTER_POLL(&x, Request_get_status))
        return real_PMPI_Request_get_status(handle, flag, status);
    struct claim claim = {MPI_KEY(handle), books_stamp()};
    MPI_Status spare;
    status = status_or(status, &spare);
    int result = real_PMPI_Request_get_status(handle, flag, status);
    if (result == MPI_SUCCESS && !*flag) {
        exchange_missed(&x);
        return result;
    }
    if (UNLIKELY(books.open_transfers))
        trace_if_transfer(&x, claim);
    exchange_return(&x);
    if (result == MPI_SUCCESS)
        mpi_request_ended(&x, claim, ENDED_KEPT, status);
    exchange_leave(&x);
    return result;
}

MPI_CALL(Request_free, OVERHEAD, MESSAGE, (MPI_Request * handle))
{
    struct exchange x;
    if (!MPI_ENTER(&x, Request_free))
        return real_PMPI_Request_free(handle);
    struct claim claim = CLAIM(handle);
    int result = real_PMPI_Request_free(handle);
    exchange_return(&x);
    if (result == MPI_SUCCESS)
        mpi_request_ended(&x, claim, ENDED_UNSEEN, NULL);
    exchange_leave(&x);
    return result;
}

// A thread that waits for the request may see it cancelled before this call returns.
MPI_CALL(Cancel, OVERHEAD, MESSAGE, (MPI_Request * handle))
{
    struct exchange x;
    if (!MPI_ENTER(&x, Cancel))
        return real_PMPI_Cancel(handle);
    struct claim claim = CLAIM(handle);
    books_open();
    struct pending *request = request_find(claim.handle, claim.stamp);
    if (request && request->id) {
        request->is_cancelling = true;
        if (request->work == WORK_RECEIVE)
            mailbox_doubt(request->box, &request->receipt);
    }
    books_close();
    int result = real_PMPI_Cancel(handle);
    exchange_return(&x);
    exchange_leave(&x);
    return result;
}

struct scratch {
    size_t capacity; // in requests
    MPI_Status statuses[];
};

// The last one used, so that a loop over many requests does not map memory for each call.
static struct scratch *_Atomic spare_scratch;

struct batch {
    int count; // 0 if the handles could not be copied
    const MPI_Request *handles;
    MPI_Request *before;
    MPI_Status *statuses; // to give the real call
    uint64_t stamp;
    struct scratch *scratch;
    MPI_Request few_before[FEW_REQUESTS];
    MPI_Status few_statuses[FEW_REQUESTS];
};

static __attribute__((noinline)) struct scratch *scratch_take(size_t count)
{
    struct scratch *scratch = atomic_exchange(&spare_scratch, NULL);
    if (scratch && scratch->capacity >= count)
        return scratch;
    heap_give(scratch);
    scratch = heap_take(sizeof *scratch + 2 * count * (sizeof(MPI_Status) + sizeof(MPI_Request)));
    if (scratch)
        scratch->capacity = 2 * count;
    return scratch;
}

static inline void batch_begin(struct batch *batch, int count, const MPI_Request *handles,
                               MPI_Status *statuses)
{
    MPI_Status *spares = batch->few_statuses;
    count = handles && count > 0 ? count : 0;
    batch->before = batch->few_before;
    batch->scratch = count > FEW_REQUESTS ? scratch_take((size_t)count) : NULL;
    if (batch->scratch) {
        spares = batch->scratch->statuses;
        batch->before = (MPI_Request *)(spares + batch->scratch->capacity);
    } else if (count > FEW_REQUESTS) {
        count = 0;
    }
    batch->count = count;
    batch->handles = handles;
    batch->statuses = count && statuses == MPI_STATUSES_IGNORE ? spares : statuses;
    batch->stamp = books_stamp();
    for (int i = 0; i < count; i++) // volatile, or it becomes a memcpy, which is slow to start
        batch->before[i] = ((const volatile MPI_Request *)handles)[i];
}

static inline int batch_drop(struct batch *batch, int result)
{
    if (batch->scratch)
        heap_give(atomic_exchange(&spare_scratch, batch->scratch));
    return result;
}

static inline int batch_missed(struct batch *batch, struct exchange *x)
{
    exchange_missed(x);
    return batch_drop(batch, MPI_SUCCESS);
}

static inline struct claim batch_claim(const struct batch *batch, int index)
{
    return (struct claim){MPI_KEY(batch->before[index]), batch->stamp};
}

static inline bool has_statuses(int result)
{
    return result == MPI_SUCCESS || mpi_error_class(result) == MPI_ERR_IN_STATUS;
}

// The first `ended` statuses are those of the requests at `indices`, or if that is NULL, of all.
static int batch_end(struct batch *batch, struct exchange *x, int result, int ended,
                     const int *indices)
{
    for (int i = 0; UNLIKELY(books.open_transfers) && i < ended && i < batch->count; i++) {
        int index = indices ? indices[i] : i;
        if ((unsigned)index < (unsigned)batch->count)
            trace_if_transfer(x, batch_claim(batch, index));
    }
    exchange_return(x);
    bool each_has_code = result != MPI_SUCCESS && has_statuses(result);
    books_open();
    for (int i = 0; i < ended && i < batch->count; i++) {
        int index = indices ? indices[i] : i;
        const MPI_Status *status = &batch->statuses[i];
        int code = each_has_code ? status->MPI_ERROR : result;
        if ((unsigned)index < (unsigned)batch->count && mpi_took_effect(code))
            end_request(x, batch_claim(batch, index), ending_of(code), status);
    }
    books_close();
    for (int i = 0; result != MPI_SUCCESS && i < batch->count; i++)
        if (batch->handles[i] != batch->before[i])
            mpi_request_ended(x, batch_claim(batch, i), ENDED_UNSEEN, NULL);
    exchange_leave(x);
    return batch_drop(batch, result);
}

#ifdef OPEN_MPI
MPI_IMPORT(int, Comm_call_errhandler, (MPI_Comm, int));

// Its MPI_Waitall reports a persistent request's error only if the statuses are ignored. So if Weft
// has asked for them, it does as the library would have: frees the requests that failed, and raises
// the first one's error.
static COLD int raise_overlooked(const struct batch *batch, MPI_Request *handles)
{
    MPI_Comm comm = NULL;
    int code = MPI_SUCCESS;
    for (int i = 0; i < batch->count; i++) {
        books_open();
        const struct pending *request = request_find(MPI_KEY(batch->before[i]), batch->stamp);
        bool failed = request && request->is_persistent && request->id && request->box &&
                      batch->statuses[i].MPI_ERROR != MPI_SUCCESS;
        if (failed && !comm) {
            comm = (MPI_Comm)request->box->handle;
            code = batch->statuses[i].MPI_ERROR;
        }
        books_close();
        if (failed)
            real_PMPI_Request_free(&handles[i]);
    }
    if (!comm)
        return MPI_SUCCESS;
    if (real_PMPI_Comm_call_errhandler)
        real_PMPI_Comm_call_errhandler(comm, code);
    return MPI_ERR_IN_STATUS;
}
#endif

MPI_CALL(Waitall, SYNC, MESSAGE, (int count, MPI_Request *handles, MPI_Status *statuses))
{
    struct exchange x;
    if (!MPI_ENTER(&x, Waitall))
        return real_PMPI_Waitall(count, handles, statuses);
    struct batch batch;
    batch_begin(&batch, count, handles, statuses);
    mpi_intend_requests(&x, count, handles, 0);
    int result = real_PMPI_Waitall(count, handles, batch.statuses);
#ifdef OPEN_MPI
    for (int i = 0; result == MPI_SUCCESS && batch.statuses != statuses && i < count; i++)
        if (UNLIKELY(batch.statuses[i].MPI_ERROR != MPI_SUCCESS)) {
            result = raise_overlooked(&batch, handles);
            break;
        }
#endif
    return batch_end(&batch, &x, result, has_statuses(result) ? count : 0, NULL);
}

MPI_CALL(Testall, SYNC, MESSAGE, (int count, MPI_Request *handles, int *flag, MPI_Status *statuses))
{
    struct exchange x;
    if (!MPI_ENTER_POLL(&x, Testall))
        return real_PMPI_Testall(count, handles, flag, statuses);
    struct batch batch;
    batch_begin(&batch, count, handles, statuses);
    mpi_intend_requests(&x, count, handles, 0);
    int result = real_PMPI_Testall(count, handles, flag, batch.statuses);
    if (result == MPI_SUCCESS && !*flag)
        return batch_missed(&batch, &x);
    return batch_end(&batch, &x, result, has_statuses(result) ? count : 0, NULL);
}

_Static_assert(MPI_UNDEFINED < 0, "it is no index, and no count");

MPI_CALL(Waitany, SYNC, MESSAGE, (int count, MPI_Request *handles, int *index, MPI_Status *status))
{
    struct exchange x;
    if (!MPI_ENTER(&x, Waitany))
        return real_PMPI_Waitany(count, handles, index, status);
    struct batch batch;
    batch_begin(&batch, count, handles, status);
    mpi_intend_requests(&x, count, handles, STANCE_ANY);
    int result = real_PMPI_Waitany(count, handles, index, batch.statuses);
    return batch_end(&batch, &x, result, mpi_took_effect(result), index);
}

MPI_CALL(Testany, SYNC, MESSAGE,
         (int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status))
{
    struct exchange x;
    if (!MPI_ENTER_POLL(&x, Testany))
        return real_PMPI_Testany(count, handles, index, flag, status);
    struct batch batch;
    batch_begin(&batch, count, handles, status);
    mpi_intend_requests(&x, count, handles, STANCE_ANY);
    int result = real_PMPI_Testany(count, handles, index, flag, batch.statuses);
    if (result == MPI_SUCCESS && !*flag)
        return batch_missed(&batch, &x);
    return batch_end(&batch, &x, result, mpi_took_effect(result), index);
}

MPI_CALL(Waitsome, SYNC, MESSAGE,
         (int count, MPI_Request *handles, int *ended, int *indices, MPI_Status *statuses))
{
    struct exchange x;
    if (!MPI_ENTER(&x, Waitsome))
        return real_PMPI_Waitsome(count, handles, ended, indices, statuses);
    struct batch batch;
    batch_begin(&batch, count, handles, statuses);
    mpi_intend_requests(&x, count, handles, STANCE_ANY);
    int result = real_PMPI_Waitsome(count, handles, ended, indices, batch.statuses);
    return batch_end(&batch, &x, result, batch.count && has_statuses(result) ? *ended : 0, indices);
}

MPI_CALL(Testsome, SYNC, MESSAGE,
         (int count, MPI_Request *handles, int *ended, int *indices, MPI_Status *statuses))
{
    struct exchange x;
    if (!MPI_ENTER_POLL(&x, Testsome))
        return real_PMPI_Testsome(count, handles, ended, indices, statuses);
    struct batch batch;
    batch_begin(&batch, count, handles, statuses);
    mpi_intend_requests(&x, count, handles, STANCE_ANY);
    int result = real_PMPI_Testsome(count, handles, ended, indices, batch.statuses);
    if (result == MPI_SUCCESS && batch.count && !*ended)
        return batch_missed(&batch, &x);
    return batch_end(&batch, &x, result, batch.count && has_statuses(result) ? *ended : 0, indices);
}
