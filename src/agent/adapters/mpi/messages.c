// Sends and receives that block, and the start of those that do not.
#include "agent/adapters/mpi/late.h"
#include "agent/adapters/mpi/notes.h"

// Any other negative rank or tag is an error, for which the real call will be withdrawn.
static inline int source_of(int rank)
{
    return rank == MPI_ANY_SOURCE ? MAILBOX_ANY : rank;
}

_Static_assert((uint32_t)MPI_ANY_TAG == TAG_ANY, "a wildcard tag is passed on as it is");

// All but its bytes. The books are open.
static inline void number_send(struct message *message, struct mailbox *box, int rank, int tag)
{
    message->communicator = box->communicator->key;
    message->peer = communicator_peer(box->communicator, rank);
    message->tag = (uint32_t)tag;
    message->sequence = mailbox_send(box, rank, tag);
    message->request = 0;
}

// The handle has not been checked yet, so the library is not asked about it.
static struct mailbox *known_mailbox(const struct envelope *envelope)
{
    return envelope->rank == MPI_PROC_NULL ? NULL
                                           : handles_get(&mpi_mailboxes, MPI_KEY(envelope->comm));
}

void mpi_send_place(struct envelope *to)
{
    struct mailbox *box = known_mailbox(to);
    if (!box)
        return;
    books_open();
    number_send(&to->message, box, to->rank, to->tag);
    books_close();
    to->has_place = true;
}

void mpi_sent(struct exchange *x, int result, struct envelope *to, MPI_Count count,
              MPI_Datatype type)
{
    if (UNLIKELY(!mpi_took_effect(result) || to->rank == MPI_PROC_NULL)) {
        struct mailbox *box = to->has_place ? known_mailbox(to) : NULL;
        if (box) {
            books_open();
            mailbox_unsend(box, to->rank, to->tag, to->message.sequence);
            books_close();
        }
        return;
    }
    if (!to->has_place) {
        struct mailbox *box = mpi_mailbox(to->comm);
        if (!box)
            return;
        books_open();
        number_send(&to->message, box, to->rank, to->tag);
        books_close();
    }
    to->message.bytes = mpi_bytes(count, type);
    exchange_send(x, &to->message);
}

void mpi_receive_place(struct envelope *from)
{
    struct mailbox *box = known_mailbox(from);
    if (!box)
        return;
    books_open();
    from->posted = request_new(WORK_RECEIVE, box);
    from->has_place = from->posted;
    if (from->posted)
        mailbox_post(box, &from->posted->receipt, source_of(from->rank), from->tag);
    books_close();
}

void mpi_received(struct exchange *x, int result, struct envelope *from, const MPI_Status *status)
{
    bool has_come = mpi_took_effect(result) && from->rank != MPI_PROC_NULL;
    struct pending *posted = from->has_place ? from->posted : NULL;
    struct mailbox *box = posted ? posted->box : has_come ? mpi_mailbox(from->comm) : NULL;
    if (!box)
        return;
    struct message message;
    books_open();
    if (has_come) {
        int source = status->MPI_SOURCE, tag = status->MPI_TAG;
        message.communicator = box->communicator->key;
        message.peer = communicator_peer(box->communicator, source);
        message.tag = (uint32_t)tag;
        message.bytes = ending_of(result) == ENDED ? mpi_status_bytes(status) : 0;
        message.request = 0;
        message.sequence =
            posted ? mailbox_complete(box, &posted->receipt, source, tag, x, &message.request)
                   : mailbox_receive(box, source, tag, x, &message.request);
    } else {
        mailbox_withdraw(box, &posted->receipt, x);
    }
    if (posted)
        request_free(posted);
    books_close();
    if (has_come)
        exchange_receive(x, &message);
}

void mpi_send_started(struct exchange *x, MPI_Comm comm, int rank, int tag, MPI_Count count,
                      MPI_Datatype type, MPI_Request handle)
{
    struct mailbox *box = rank == MPI_PROC_NULL ? NULL : mpi_mailbox(comm);
    if (!box)
        return;
    struct message message;
    message.bytes = mpi_bytes(count, type);
    books_open();
    number_send(&message, box, rank, tag);
    struct pending *request =
        mpi_request_is_done(handle) ? NULL : request_add(MPI_KEY(handle), WORK_SEND, box);
    if (request) {
        request->id = message.request = exchange_new_request();
        request->rank = rank;
        request->tag = tag;
        request->send.sequence = message.sequence;
        request->send.is_traced = exchange_is_traced(x);
    }
    books_close();
    exchange_send(x, &message);
}

static inline void post(struct exchange *x, struct pending *request)
{
    const struct communicator *communicator = request->box->communicator;
    request->id = exchange_new_request();
    mailbox_post(request->box, &request->receipt, request->rank, request->tag);
    RECORD_QUICKLY(x, RECEIVE_POST, communicator->key,
                   request->rank == MAILBOX_ANY ? PEER_ALL
                                                : communicator_peer(communicator, request->rank),
                   (uint32_t)request->tag, request->id);
}

void mpi_receive_started(struct exchange *x, enum request_work work, MPI_Comm comm, int rank,
                         int tag, uint64_t handle)
{
    struct mailbox *box = rank == MPI_PROC_NULL ? NULL : mpi_mailbox(comm);
    if (!box)
        return;
    books_open();
    struct pending *request = request_add(handle, work, box);
    if (request) {
        request->rank = source_of(rank);
        request->tag = tag;
        post(x, request);
    } else { // its message will never be counted
        books.missed_calls = true;
    }
    books_close();
}

static void prepare(MPI_Request handle, enum request_work work, struct mailbox *box, int rank,
                    int tag, uint64_t bytes)
{
    books_open();
    // Even one that does nothing, so that it takes the place of any that was freed unseen.
    struct pending *request = request_add_persistent(MPI_KEY(handle), work, box);
    if (request) {
        request->rank = source_of(rank);
        request->tag = tag;
        request->send.bytes = bytes;
    } else if (box) {
        books.missed_calls = true;
    }
    books_close();
}

void mpi_message_prepared(enum request_work work, MPI_Comm comm, int rank, int tag, MPI_Count count,
                          MPI_Datatype type, MPI_Request handle)
{
    struct mailbox *box = rank == MPI_PROC_NULL ? NULL : mpi_mailbox(comm);
    prepare(handle, work, box, rank, tag, box && work == WORK_SEND ? mpi_bytes(count, type) : 0);
}

// For a persistent request that may have been made before the recording.
static COLD void adopt_if_unknown(MPI_Request handle)
{
    books_open();
    bool is_known = request_find(MPI_KEY(handle), books_stamp());
    books_close();
    struct persistent made = {.work = WORK_COLLECTIVE};
    if (is_known)
        return;
    if (!mpi_describe_persistent(handle, &made)) {
        made.work = WORK_COLLECTIVE;
        books.missed_calls = true;
        agent_note(true, "this MPI library does not show what the persistent requests from before "
                         "the recording are for, so their messages are missing, and no message of "
                         "their ranks is paired");
    }
    struct mailbox *box = NULL;
    if (made.work != WORK_COLLECTIVE && made.rank != MPI_PROC_NULL) {
        box = handles_get(&mpi_mailboxes, MPI_KEY(made.comm));
        if (!box && (box = mpi_mailbox(made.comm)))
            box->is_borrowed = box->communicator->kind != COMMUNICATOR_WORLD;
    }
    prepare(handle, made.work, box, made.rank, made.tag, made.bytes);
}

static void start(struct exchange *x, struct pending *request)
{
    request->is_cancelling = false;
    if (request->work == WORK_RECEIVE) {
        if (request->id) // an error ended it
            mailbox_abandon(request->box, &request->receipt);
        post(x, request);
        return;
    }
    request->id = exchange_new_request();
    if (request->work == WORK_COLLECTIVE) {
        request->collective.request = request->id;
        exchange_collective(x, &request->collective);
        return;
    }
    struct message message;
    number_send(&message, request->box, request->rank, request->tag);
    message.bytes = request->send.bytes;
    message.request = request->id;
    request->send.sequence = message.sequence;
    request->send.is_traced = exchange_is_traced(x);
    exchange_send(x, &message);
}

void mpi_persistent_started(struct exchange *x, int count, const MPI_Request *handles)
{
    for (int i = 0; UNLIKELY(agent_started_late()) && i < count; i++)
        adopt_if_unknown(handles[i]);
    books_open();
    for (int i = 0; i < count && books.turn % 2 == 0; i++) {
        struct pending *request = request_find(MPI_KEY(handles[i]), books_stamp());
        if (request && request->is_persistent && request->box)
            start(x, request);
    }
    books_close();
}
