// What MPI's blocking calls are about to wait for. Their handles have not been checked yet, so the
// library is not asked about them.
#pragma once

#include "agent/adapters/mpi/abi.h"
#include "agent/intent.h"

// `own` of the open requests are the call's.
static inline struct intents *mpi_intents(const struct exchange *x, size_t own, uint32_t flags)
{
    return intents_begin(x, flags | (books.listed > own ? STANCE_HAS_REQUESTS : 0));
}

// A negative rank is a wildcard.
static inline struct intent mpi_intent_of(enum tie_kind kind, const struct mailbox *box, int rank,
                                          int tag)
{
    if (UNLIKELY(!box))
        return (struct intent){0, PEER_NONE, (uint32_t)tag, kind, 0, false};
    uint32_t peer = rank < 0 ? PEER_ALL : communicator_peer(box->communicator, rank);
    return (struct intent){box->communicator->key, peer, (uint32_t)tag, kind, 0, false};
}

static inline void mpi_intend_message(struct intents *intents, enum tie_kind kind, MPI_Comm comm,
                                      int rank, int tag)
{
    if (rank != MPI_PROC_NULL)
        intents_add(intents,
                    mpi_intent_of(kind, handles_get(&mpi_mailboxes, MPI_KEY(comm)), rank, tag));
}

static inline void mpi_intend_meeting(const struct exchange *x, MPI_Comm comm,
                                      enum collective_operation operation, int root)
{
    struct intents *intents = mpi_intents(x, 0, 0);
    const struct mailbox *box = handles_get(&mpi_mailboxes, MPI_KEY(comm));
    if (box)
        intents_add(intents, intent_to_meet(box->communicator->key, operation,
                                            communicator_peer(box->communicator, root)));
}

static inline void mpi_intend_request(struct intents *intents, const struct pending *request)
{
    if (!request || !request->id)
        return;
    if (request->work == WORK_COLLECTIVE) {
        struct intent meeting =
            intent_to_meet(request->collective.communicator, request->collective.operation,
                           request->collective.root);
        meeting.flags = TIE_STARTED;
        intents_add(intents, meeting);
    } else if (request->work <= WORK_SWAP) {
        intents_add(intents, mpi_intent_of(request->work == WORK_SEND ? TIE_SEND : TIE_RECEIVE,
                                           request->box, request->rank, request->tag));
    } else { // an access or a transfer, which waits for nobody that is known
        intents_add(intents, (struct intent){0});
    }
}

static inline void mpi_intend_requests(const struct exchange *x, int count,
                                       const MPI_Request *handles, uint32_t flags)
{
    if (!intents_are_wanted(x))
        return;
    count = handles && count > 0 ? count : 0;
    struct intents *intents = mpi_intents(x, (size_t)count, flags);
    books_open();
    for (int i = 0; intents && i < count && intents->count <= INTENT_WAITS; i++)
        mpi_intend_request(intents, request_find(MPI_KEY(handles[i]), books_stamp()));
    books_close();
}
