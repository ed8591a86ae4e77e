#include "agent/adapters/mpi/order/requests.h"

MPI_IMPORT(int, Grequest_complete, (MPI_Request));
MPI_IMPORT(int, Type_free, (MPI_Datatype *));

struct handles mpi_postings;
static struct posting *first_watched, *last_watched;

static void unwatch(struct posting *posting)
{
    if (!atomic_exchange(&posting->is_watched, false) || mpi_order.is_threaded)
        return;
    *(posting->earlier ? &posting->earlier->later : &first_watched) = posting->later;
    *(posting->later ? &posting->later->earlier : &last_watched) = posting->earlier;
    mpi_order.marked--;
}

void posting_watch(struct posting *posting)
{
    if (atomic_exchange(&posting->is_watched, true) || mpi_order.is_threaded)
        return;
    posting->earlier = last_watched;
    posting->later = NULL;
    *(last_watched ? &last_watched->later : &first_watched) = posting;
    last_watched = posting;
    mpi_order.marked++;
}

void posting_set_stand_in(struct posting *posting, bool has_one)
{
    if (!mpi_order.is_threaded)
        mpi_order.marked += has_one - posting->has_stand_in;
    posting->has_stand_in = has_one;
}

static void clear(struct posting *posting)
{
    atomic_store_explicit(&posting->stamp, 0, memory_order_relaxed);
    if (posting->is_watched)
        unwatch(posting);
    posting_set_stand_in(posting, false);
    if (posting->owns_type)
        real_PMPI_Type_free(&posting->receive.type);
    posting->is_persistent = posting->owns_type = false;
    posting->fate = FATE_OPEN;
}

void posting_forget(MPI_Request handle)
{
    struct posting *posting = posting_find(handle);
    if (posting)
        clear(posting);
}

struct posting *posting_new(MPI_Request handle, struct receive receive)
{
    struct posting *posting = posting_find(handle);
    if (!posting && (posting = heap_take(sizeof *posting)))
        handles_put(&mpi_postings, MPI_KEY(handle), posting);
    if (!posting) {
        agent_note(true, "there was no memory to keep the order of a receive");
        return NULL;
    }
    clear(posting);
    posting->receive = receive;
    posting->handle = handle;
    return posting;
}

void posting_begin(struct posting *posting, uint64_t stamp)
{
    if (order_replays())
        return;
    static uint64_t serial;
    posting->serial = mpi_order.is_threaded ? 0 : ++serial;
    atomic_store_explicit(&posting->is_cancelling, false, memory_order_relaxed);
    atomic_store_explicit(&posting->stamp, stamp, memory_order_release);
    if (posting->receive.source == MPI_ANY_SOURCE)
        posting_watch(posting);
}

struct posting_claim posting_claim(MPI_Request handle)
{
    struct posting *posting = posting_find(handle);
    if (!posting || !(posting->stamp || posting->has_stand_in))
        return (struct posting_claim){0};
    return (struct posting_claim){posting, posting->stamp,
                                  posting->receive.source == MPI_ANY_SOURCE};
}

void posting_end(const struct posting_claim *claim, const MPI_Status *status)
{
    struct posting *posting = claim->posting;
    bool is_same = atomic_compare_exchange_strong(&posting->stamp, &(uint64_t){claim->stamp}, 0);
    bool is_cancelled =
        status && (posting->is_cancelling || !is_same) && mpi_status_is_cancelled(status);
    bool is_wanted = claim->is_wildcard || !is_same || posting->is_cancelling;
    if (is_same && !mpi_order.is_threaded) // or else it may be another's by now
        unwatch(posting);
    if (!status || !is_wanted || (!is_cancelled && status->MPI_SOURCE < 0))
        return;
    uint64_t fate = is_cancelled ? FATE_CANCELLED : FATE_MATCHED + (uint64_t)status->MPI_SOURCE;
    order_amend(order_self, claim->stamp, &fate, 1);
}

static void ask(struct posting_claim claim)
{
    MPI_Status status;
    int has_ended = 0;
    if (claim.stamp &&
        mpi_took_effect(real_PMPI_Request_get_status(claim.posting->handle, &has_ended, &status)) &&
        has_ended)
        posting_end(&claim, &status);
}

void posting_ask(MPI_Request handle)
{
    ask(posting_claim(handle));
}

void postings_settle(MPI_Comm comm, const MPI_Status *status, uint64_t serial)
{
    for (struct posting *posting = first_watched, *later; posting && posting->serial < serial;
         posting = later) {
        const struct receive *wanted = &posting->receive;
        later = posting->later;
        if (wanted->comm == comm && wanted->source == MPI_ANY_SOURCE &&
            (wanted->tag == MPI_ANY_TAG || wanted->tag == status->MPI_TAG))
            posting_ask(posting->handle);
    }
}

// The program's own may get the handle of a receive, and may be cancelled too.
MPI_ORDERED(Grequest_start,
            (MPI_Grequest_query_function * describe, MPI_Grequest_free_function *release,
             MPI_Grequest_cancel_function *cancel, void *state, MPI_Request *handle))
{
    struct order_call call;
    bool is_ordered = MPI_ORDERS(&call, Grequest_start, RANKS);
    int result = real_PMPI_Grequest_start(describe, release, cancel, state, handle);
    if (is_ordered && result == MPI_SUCCESS)
        posting_forget(*handle);
    return result;
}

// A receive that is to be cancelled must not match first, so a generalised request stands for it.

static int describe_doomed(void *unused, MPI_Status *status)
{
    (void)unused;
    *status = (MPI_Status){.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG};
#ifdef OPEN_MPI
    status->_cancelled = 1;
#else
    status->count_hi_and_cancelled = 1;
#endif
    return MPI_SUCCESS;
}

static int free_doomed(void *unused)
{
    (void)unused;
    return MPI_SUCCESS;
}

static int cancel_doomed(void *unused, int is_complete)
{
    (void)unused, (void)is_complete;
    return MPI_SUCCESS;
}

int posting_cancel(struct posting *posting)
{
    bool is_doomed = posting->fate == FATE_CANCELLED;
    posting->fate = FATE_MATCHED; // a second cancel does nothing
    return is_doomed ? real_PMPI_Grequest_complete(posting->has_stand_in ? posting->stand_in
                                                                         : posting->handle)
                     : MPI_SUCCESS;
}

int posting_post(struct receive receive, uint64_t fate, MPI_Request *handle)
{
    if (fate == FATE_CANCELLED)
        return real_PMPI_Grequest_start(describe_doomed, free_doomed, cancel_doomed, NULL, handle);
    if (fate >= FATE_MATCHED)
        receive.source = (int)(fate - FATE_MATCHED);
    return WIDE(Irecv, receive.count, receive.buffer, receive.count, receive.type, receive.source,
                receive.tag, receive.comm, handle);
}
