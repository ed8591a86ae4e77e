// The requests that the program has yet to complete or free, and the messages that it has matched
// and yet to receive, by their handles. A handle may stand for several: libraries share one among
// the operations that finish at once.
#pragma once

#include "agent/adapters/mpi/books/mailbox.h"

enum request_work {
    WORK_SEND,
    WORK_RECEIVE,
    WORK_SWAP, // both in one, with a status that tells of neither
    WORK_COLLECTIVE,
    WORK_ACCESS,
    WORK_FILE,
};

struct pending {
    struct pending *next;
    uint64_t handle, serial;
    uint64_t id;         // in the records; 0 while it is not active
    struct mailbox *box; // held; may be NULL
    enum request_work work;
    bool is_persistent, is_cancelling;
    int rank, tag; // a message's, as they were asked for
    union {
        struct {
            uint64_t bytes, sequence;
            bool is_traced;
        } send;
        struct receipt receipt;
        struct collective collective;
        struct {
            uint64_t window;
            uint32_t target;
        } access;
        struct {
            uint64_t descriptor;
            enum io_operation operation;
        } file;
    };
};

// One that has no handle yet and is not active. NULL if there is no memory.
struct pending *request_new(enum request_work work, struct mailbox *box);
// Likewise, with a handle. It is NULL too if its end might go unseen.
struct pending *request_add(uint64_t handle, enum request_work work, struct mailbox *box);
// It outlives the gaps in which the wrappers are out.
struct pending *request_add_persistent(uint64_t handle, enum request_work work,
                                       struct mailbox *box);
// The newest with this handle that was there at the books_stamp(), or NULL.
struct pending *request_find(uint64_t handle, uint64_t stamp);
void request_rename(struct pending *request, uint64_t handle);
void request_free(struct pending *request);
