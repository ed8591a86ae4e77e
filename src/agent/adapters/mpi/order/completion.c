// The wait and test families, and cancels. A replay finds nothing where the recording did, and
// otherwise waits for just the requests that ended then.
#include "agent/adapters/mpi/order/batch.h"

// An event of MPI_Waitsome has the count of requests, how many ended, and up to so many of those.
#define FIRST_INDEX 2
#define EVENT_INDICES (ORDER_MAX_VALUES - FIRST_INDEX)

int mpi_order_wait(struct order_call *call, MPI_Request *handle, MPI_Status *status)
{
    struct batch batch;
    batch_open(&batch, 1, handle, status);
    return batch_close(&batch, BLOCKING(call, real_PMPI_Wait(handle, batch.statuses)), 1, NULL);
}

MPI_ORDERED(Wait, (MPI_Request * handle, MPI_Status *status))
{
    struct order_call call;
    return MPI_ORDERS(&call, Wait, RANKS) ? mpi_order_wait(&call, handle, status)
                                          : real_PMPI_Wait(handle, status);
}

MPI_ORDERED(Waitall, (int count, MPI_Request *handles, MPI_Status *statuses))
{
    struct order_call call;
    if (!MPI_ORDERS(&call, Waitall, RANKS))
        return real_PMPI_Waitall(count, handles, statuses);
    struct batch batch;
    batch_open(&batch, count, handles, statuses);
    int result = BLOCKING(&call, real_PMPI_Waitall(count, handles, batch.statuses));
    return batch_close(&batch, result, count, NULL);
}

// A test whose only outcome is its flag.
#define TEST(name, params, args, count, handles)                          \
    MPI_ORDERED(name, (ALL params, int *flag, MPI_Status *statuses))      \
    {                                                                     \
        struct order_call call;                                           \
        if (!MPI_ORDERS(&call, name, TEST) || !flag)                      \
            return real_PMPI_##name(ALL args, flag, statuses);            \
        *flag = 0;                                                        \
        if (remote_poll_misses(&call))                                    \
            return MPI_SUCCESS;                                           \
        struct batch batch;                                               \
        batch_open(&batch, count, handles, statuses);                     \
        int result;                                                       \
        do                                                                \
            result = real_PMPI_##name(ALL args, flag, batch.statuses);    \
        while (remote_poll_insists(&call, result || *flag));              \
        batch_close(&batch, result, result || *flag ? (count) : 0, NULL); \
        remote_poll_end(&call, result || *flag);                          \
        return result;                                                    \
    }
TEST(Test, (MPI_Request * handle), (handle), 1, handle)
TEST(Testall, (int count, MPI_Request *handles), (count, handles), count, handles)
TEST(Request_get_status, (MPI_Request handle), (handle), 1, &handle)

// Any one.

MPI_ORIGINAL(Waitany);

// The index that the event has at this place: one of `count`, or MPI_UNDEFINED if all were idle.
static int recorded_index(struct order_call *call, unsigned place, int count)
{
    uint64_t index = place < call->value_count ? call->values[place] : (uint64_t)count;
    if (index >= (uint64_t)count && index != mpi_order_number(MPI_UNDEFINED))
        order_diverge(call, "number of requests", index + 1, (uint64_t)count);
    return (int)index;
}

static int end_only(struct order_call *call, const struct batch *batch, int count, int *index)
{
    int only = recorded_index(call, 1, count);
    bool has_one = only != MPI_UNDEFINED;
    int result =
        BLOCKING(call, real_PMPI_Waitany(has_one ? 1 : count, batch->handles + (has_one ? only : 0),
                                         index, batch->statuses));
    if (has_one && *index == 0)
        *index = only;
    return result;
}

// Any request that has ended may be the one. MPI_Waitany would take the first, so it is given the
// list from some place on, if a request there has ended.
static int choose_first(struct order_call *call, int count, MPI_Request *handles)
{
    int first = 0;
    if (!call->thread->explorer)
        return first;
    for (int i = 0, ready = 0, has_ended; i < count; i++) {
        MPI_Status status;
        // An idle request has an empty status.
        if (real_PMPI_Request_get_status(handles[i], &has_ended, &status) == MPI_SUCCESS &&
            has_ended && status.MPI_SOURCE >= 0 && posting_claim(handles[i]).stamp &&
            !explore_choose(call->thread, (uint32_t)++ready))
            first = i;
    }
    return first;
}

static void note_any(struct order_call *call, int count, int index)
{
    order_check(call, 0, "number of requests", (uint64_t)count);
    order_check(call, 1, "index", mpi_order_number(index));
}

MPI_ORDERED(Waitany, (int count, MPI_Request *handles, int *index, MPI_Status *status))
{
    struct order_call call;
    if (!MPI_ORDERS(&call, Waitany, ANY) || !index || !handles || count <= 0)
        return real_PMPI_Waitany(count, handles, index, status);
    bool is_over = order_is_over(&call);
    if (!is_over)
        remote_arrive(&call);
    struct batch batch;
    batch_open(&batch, count, handles, status);
    int result, first = choose_first(&call, count, handles);
    *index = MPI_UNDEFINED;
    if (order_replays() && !is_over)
        result = end_only(&call, &batch, count, index);
    else
        result = BLOCKING(&call,
                          real_PMPI_Waitany(count - first, handles + first, index, batch.statuses));
    if (is_over)
        order_hold(&call);
    *index += *index >= 0 ? first : 0;
    batch_close(&batch, result, 1, index);
    note_any(&call, count, *index);
    order_end(&call);
    return result;
}

MPI_ORDERED(Testany, (int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status))
{
    struct order_call call;
    if (!MPI_ORDERS(&call, Testany, ANY) || !index || !flag || !handles || count <= 0 ||
        !real_PMPI_Waitany)
        return real_PMPI_Testany(count, handles, index, flag, status);
    *index = MPI_UNDEFINED;
    *flag = !remote_poll_misses(&call);
    if (!*flag)
        return MPI_SUCCESS;
    struct batch batch;
    batch_open(&batch, count, handles, status);
    int first = choose_first(&call, count, handles);
    int result = order_replays() ? end_only(&call, &batch, count, index)
                                 : real_PMPI_Testany(count - first, handles + first, index, flag,
                                                     batch.statuses);
    *index += *index >= 0 ? first : 0;
    batch_close(&batch, result, 1, index);
    if (result || *flag)
        note_any(&call, count, *index);
    remote_poll_end(&call, result || *flag);
    return result;
}

// Some.

MPI_ORIGINAL(Waitsome);

static void note_some(struct order_call *call, int count, int ended, const int *indices)
{
    for (int done = 0;; mpi_order_next(call, POINT_SOME)) {
        order_value(call, (uint64_t)count);
        order_value(call, mpi_order_number(ended));
        for (int i = 0; i < EVENT_INDICES && done < ended; i++)
            order_value(call, (uint64_t)indices[done++]);
        order_end(call);
        if (done >= ended)
            return;
    }
}

// One at a time, since the list must keep its order and hold no others.
static int replay_some(struct order_call *call, const struct batch *batch, int count, int *ended,
                       int *indices)
{
    int result = MPI_SUCCESS, found;
    order_check(call, 0, "number of requests", (uint64_t)count);
    *ended = recorded_index(call, 1, count + 1);
    for (int i = 0; i < *ended; i++) {
        if (i && i % EVENT_INDICES == 0) {
            order_end(call);
            mpi_order_next(call, POINT_SOME);
            order_fetch(call);
        }
        int index = recorded_index(call, FIRST_INDEX + i % EVENT_INDICES, count);
        MPI_Status *status = batch->statuses + (batch->statuses == MPI_STATUSES_IGNORE ? 0 : i);
        int code = index < 0 ? MPI_SUCCESS
                             : BLOCKING(call, real_PMPI_Waitsome(1, batch->handles + index, &found,
                                                                 &indices[i], status));
        if (index < 0 || found != 1)
            order_diverge(call, "number of requests that end", (uint64_t)*ended, (uint64_t)i);
        indices[i] = index;
        if (status != MPI_STATUSES_IGNORE && code == MPI_SUCCESS)
            status->MPI_ERROR = MPI_SUCCESS; // for the case that another fails
        result = result ? result : code;
    }
    order_end(call);
    return result;
}

static int some(struct order_call *call,
                int (*real)(int, MPI_Request *, int *, int *, MPI_Status *), int count,
                MPI_Request *handles, int *ended, int *indices, MPI_Status *statuses)
{
    bool blocks = real == real_PMPI_Waitsome, is_over = blocks && order_is_over(call);
    *ended = 0;
    if (blocks && !is_over)
        remote_arrive(call);
    else if (!blocks && remote_poll_misses(call))
        return MPI_SUCCESS;
    struct batch batch;
    batch_open(&batch, count, handles, statuses);
    if (order_replays() && !is_over)
        return batch_close(&batch, replay_some(call, &batch, count, ended, indices), 0, NULL);
    int result = blocks ? BLOCKING(call, real(count, handles, ended, indices, batch.statuses))
                        : real(count, handles, ended, indices, batch.statuses);
    if (is_over)
        order_hold(call);
    batch_close(&batch, result, *ended, indices);
    if (result || *ended)
        note_some(call, count, *ended, indices);
    else
        remote_poll_end(call, false);
    return result;
}

#define SOME(name)                                                                                 \
    MPI_ORDERED(name,                                                                              \
                (int count, MPI_Request *handles, int *ended, int *indices, MPI_Status *statuses)) \
    {                                                                                              \
        struct order_call call;                                                                    \
        if (!MPI_ORDERS(&call, name, SOME) || count <= 0 || !handles || !ended || !indices ||      \
            !real_PMPI_Waitsome)                                                                   \
            return real_PMPI_##name(count, handles, ended, indices, statuses);                     \
        return some(&call, real_PMPI_##name, count, handles, ended, indices, statuses);            \
    }
SOME(Waitsome)
SOME(Testsome)

// A cancel is no event: the fate of its receive says whether it came in time.
MPI_ORDERED(Cancel, (MPI_Request * handle))
{
    struct order_call call;
    struct posting *posting =
        MPI_ORDERS(&call, Cancel, RANKS) && handle ? posting_find(*handle) : NULL;
    if (posting && posting->fate != FATE_OPEN)
        return posting_cancel(posting);
    if (posting && posting->stamp) {
        order_approach(&call);
        posting->is_cancelling = true;
        posting_watch(posting);
    }
    return real_PMPI_Cancel(handle);
}

MPI_ORDERED(Request_free, (MPI_Request * handle))
{
    struct order_call call;
    struct posting *posting =
        MPI_ORDERS(&call, Request_free, RANKS) && handle ? posting_find(*handle) : NULL;
    if (posting) {
        if (posting->is_watched)
            posting_ask(*handle);
        if (posting->has_stand_in)
            real_PMPI_Request_free(&posting->stand_in);
        posting_forget(*handle);
    }
    return real_PMPI_Request_free(handle);
}
