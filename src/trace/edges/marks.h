// A strand is one thread's tape, which strand.c writes and weave.c reads. Its steps tile the
// thread's time. A call's step has marks: what it gave to other threads at its start, and what it
// needed from them by its end. A call may take no time.
#pragma once

#include "format/traffic.h"
#include "trace/edges/course.h"

enum step_kind { // these are stored as acts are
    STEP_END,
    STEP_WORK = ACT_HIGH + 1, // `id` is the activity
    STEP_CALL,                // likewise. Its place and number of marks follow, then the marks.
};

enum mark_kind {
    MARK_NOTHING,

    // `key` names the message, `peer` is the other rank, and `flag` is set if it is large.
    MARK_SEND,      // `op` is 1 if the call also finishes it
    MARK_SEND_DONE, // a later call does
    MARK_POST,
    MARK_RECEIVE, // `op` is 1 if it was posted earlier
    MARK_PROBE,   // the call waited for it without taking it; `op` is 1 if it never returned

    // The rest have a `value` too.
    // `key` names a collective, `op` is its operation, `peer` its root, `scope` its communicator
    // and `value` its window. `flag` is set if it has no sequence.
    MARK_MEETING,
    MARK_MEETING_START,
    MARK_MEETING_DONE,
    // `key` names a barrier of threads, and `value` their team or 0. `op` is an enum wait_detail.
    // `flag` is set if the thread does not leave it yet.
    MARK_BARRIER,

    // `scope` is an object.
    MARK_RELEASE,  // after a hold of `value` ticks
    MARK_LOCK,     // `peer` is the holder. `flag` is set if it gave up.
    MARK_RELOCK,   // at the end of a wait for a condition
    MARK_NOTIFY,   //
    MARK_NOTIFIED, // `flag` is set if it timed out, or never returned

    MARK_CREATE, // `key` names the creation of a thread
    MARK_JOIN,   // `key` is the thread, or 0 for any child process. `flag` is set if it never
                 // returned, and then `op` if it may have been any other call of threads.

    MARK_FORK, // `key` names the team
    MARK_MEMBER,
    MARK_TEAM_JOIN,
    MARK_IDLE, // until that team's fork; 0 if none came

    MARK_TASK_MADE,   // `key` names an OpenMP task, and `value` its parent
    MARK_TASK_DEPEND, // `value` is the address, and `flag` is set unless it only reads
    MARK_TASK_BEGIN,
    MARK_TASK_DONE,
    MARK_TASK_WAIT, // `key` names the parent

    MARK_ABSENCE,  // `key` is the waker or 0, `value` the blocked ticks, `flag` set if it is known
    MARK_FIBER_IN, // `key` is the task, `value` its ready ticks; `flag` is set if that is unsure
    MARK_FIBER_OUT,

    // `scope` is a window, and `peer` a rank.
    MARK_ACCESS,     // `key` is the offset, and `value` the extent
    MARK_COMPLETE,   //
    MARK_GROUP_SYNC, // `op` is an enum rma_group_step, and `key` the group
    MARK_RMA_LOCK,   // `op` is an enum rma_lock_step, `key` its id, and `flag` is set if shared
    MARK_SIGNAL,     // `key` is the id; `flag` is set if it takes one
    MARK_WATCH,      // `key` is the offset

    MARK_PAUSED, // Weft took `value` ticks of the call
    MARK_SETUP,  // `flag` is set if it ends the runtime
    MARK_KIND_LIMIT
};

#define MARK_PEER_ALL RANK_LIMIT
#define MARK_PEER_NONE (RANK_LIMIT + 1)

struct mark {
    union {
        struct {
            uint64_t kind : 6, op : 5, flag : 1, peer : 25, scope : 27;
        };
        uint64_t head;
    };
    uint64_t key, value;
};

static inline bool mark_has_value(uint64_t kind)
{
    return kind == MARK_NOTHING || kind > MARK_PROBE;
}

static inline uint64_t mark_peer(uint64_t peer)
{
    return peer < RANK_LIMIT ? peer : peer == PEER_ALL ? MARK_PEER_ALL : MARK_PEER_NONE;
}

// Two keys in use at one time are as good as never equal, and nothing unsafe follows if they are.
static inline uint64_t key_with(uint64_t key, uint64_t part)
{
    key = (key ^ key >> 31) * 0xbf58476d1ce4e5b9u + part;
    return (key ^ key >> 29) * 0x94d049bb133111ebu + 1;
}

struct strands {
    struct tape *tapes;  // by thread
    uint64_t *creations; // by thread: the key of its MARK_CREATE, or 0
};

// strand.c: also fills in the course's threads, activities and places.
bool strands_write(struct trace *trace, const struct course_plan *plan, struct course *course,
                   struct strands *strands, struct weft_error *err);
