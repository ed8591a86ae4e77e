// Receives that have been posted and have not ended. What a wildcard took, and whether a cancel
// came in time, is learnt only at the end, and is then written into the event of the post: its
// fate. So a replay knows it when it posts.
#pragma once

#include "agent/adapters/mpi/order/order.h"

enum {
    FATE_OPEN, // it is posted as the program gave it
    FATE_CANCELLED,
    FATE_MATCHED, // plus the source
};

// There is one for each handle that a receive has had, and it is used again with the handle.
struct posting {
    struct receive receive;
    MPI_Request handle;
    bool is_persistent;
    // In a recording.
    _Atomic uint64_t stamp;  // of the post; 0 once it has ended
    _Atomic bool is_watched; // its fate is wanted
    _Atomic bool is_cancelling;
    uint64_t serial;                 // in the order of posting, where there are no threads
    struct posting *earlier, *later; // watched ones, where there are no threads
    // In a replay.
    uint64_t fate;
    // A persistent request cannot be given another source, so this one is posted in its stead.
    MPI_Request stand_in;
    bool has_stand_in, owns_type;
};

extern struct handles mpi_postings PER_ABI(postings);

static inline struct posting *posting_find(MPI_Request handle)
{
    return handles_get(&mpi_postings, MPI_KEY(handle));
}

// For a request that has just been made. NULL if there is no memory.
struct posting *posting_new(MPI_Request handle, struct receive receive) PER_ABI(posting_new);
// The handle now stands for something else, or for nothing.
void posting_forget(MPI_Request handle) PER_ABI(posting_forget);
// After its event, which has this stamp.
void posting_begin(struct posting *posting, uint64_t stamp) PER_ABI(posting_begin);
void posting_watch(struct posting *posting) PER_ABI(posting_watch);

// A posting as it was before a call that may end it, after which another thread may reuse it.
struct posting_claim {
    struct posting *posting; // or NULL
    uint64_t stamp;
    bool is_wildcard;
};

struct posting_claim posting_claim(MPI_Request handle) PER_ABI(posting_claim);
// `status` is NULL if it has failed.
void posting_end(const struct posting_claim *claim, const MPI_Status *status) PER_ABI(posting_end);
// Ends it if the library has.
void posting_ask(MPI_Request handle) PER_ABI(posting_ask);
// A receive has taken this message, so the wildcards before its serial that fit have matched too.
// They are asked now, since the program may die before it waits for them.
void postings_settle(MPI_Comm comm, const MPI_Status *status, uint64_t serial)
    PER_ABI(postings_settle);

// Posts a receive that is to meet this fate.
int posting_post(struct receive receive, uint64_t fate, MPI_Request *handle) PER_ABI(posting_post);
void posting_set_stand_in(struct posting *posting, bool has_one) PER_ABI(posting_set_stand_in);
// MPI_Cancel, for one whose fate is known.
int posting_cancel(struct posting *posting) PER_ABI(posting_cancel);
