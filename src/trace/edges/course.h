// The course of a run: what every thread did, and every edge by which one depended on another, as
// one sequence of acts in which causes come before their effects. It knows no runtime.
//
// It is made in two steps, each in memory that grows only with what is open at one time. First each
// thread's events are boiled down to stretches of work and calls, many threads at once
// (strand.c). Those are then merged by time and matched (weave.c). Both results go on tapes.
#pragma once

#include "base/progress.h"
#include "base/tape.h"
#include "trace/trace.h"

// What kind of time an activity's is.
enum effort {
    EFFORT_COMPUTE,
    EFFORT_SLEEP,
    EFFORT_IO,
    EFFORT_RUNTIME, // in a runtime of threads or tasks, or waiting there for no known thread
    EFFORT_COMMUNICATION,
    EFFORT_SETUP, // starting or ending a communication runtime
    EFFORT_WEFT,
    EFFORT_UNMEASURED,
    EFFORT_LIMIT
};

// An activity's context has a bit for each property that a region around it gave it.
#define CONTEXT_OWN_BITS 6 // the low ones are the caller's to define
#define CONTEXT_IN_TEAM 0x40u
#define CONTEXT_SELECTED 0x80u

// One that computes, with a call for its leaf, is the unnamed code before that call.
struct activity {
    uint32_t function; // the innermost of the program's, or 0
    uint32_t leaf;     // the innermost region, which may be that function, or 0
    uint32_t caller;   // the function outside that function, or 0
    uint8_t context, effort;
};

#define ACTIVITY_WEFT 1
#define ACTIVITY_UNMEASURED 2
#define ACTIVITY_STARTING 3 // a thread, from its creation on

struct place { // a call path. A last step with no region only adds the call's site.
    uint32_t parent, region, site;
};

enum wait_kind {
    WAIT_NONE,
    WAIT_LATE_SENDER,
    WAIT_LATE_RECEIVER,
    WAIT_BARRIER,
    WAIT_ALL_TO_ALL,
    WAIT_LATE_BROADCAST,
    WAIT_EARLY_REDUCE,
    WAIT_EARLY_SCAN,
    WAIT_INIT,
    WAIT_FINALIZE,
    WAIT_CREATE,
    WAIT_FREE,
    WAIT_FENCE,
    WAIT_LATE_POST,
    WAIT_EARLY_WAIT,
    WAIT_PAIRWISE,
    WAIT_NOTIFICATION,
    WAIT_CHANGE,
    WAIT_PROGRESS,
    // The kinds above are waits for a peer that took longer. In those below, the other thread was
    // doing something else in the meantime.
    WAIT_LOCK,
    WAIT_CONDITION,
    WAIT_SEMAPHORE,
    WAIT_FUTEX,
    WAIT_JOIN,
    WAIT_TASK_WAIT,
    WAIT_DEPENDENCE,
    WAIT_NO_TASK,
    WAIT_IDLE,
    WAIT_NOT_PAIRED, // a call for a message whose other end is not certain, after a late start
    WAIT_UNKNOWN,
    // These are part of a call's rest, and have no other thread.
    WAIT_BARRIER_COMPLETION,
    WAIT_ALL_TO_ALL_COMPLETION,
    // These are a user-level thread's, whose kernel thread went on.
    WAIT_TASK_BLOCKED,
    WAIT_TASK_READY,
    WAIT_KIND_LIMIT
};

static inline bool wait_is_for_peer(enum wait_kind kind)
{
    return kind < WAIT_LOCK;
}

enum wait_detail {
    DETAIL_NONE,
    DETAIL_WRONG_ORDER_SAME_SOURCE,
    DETAIL_WRONG_ORDER_OTHER_SOURCE,
    DETAIL_EXPLICIT,
    DETAIL_IMPLICIT,
    DETAIL_EARLY_FENCE,
    DETAIL_EARLY_TRANSFER,
    DETAIL_LATE_COMPLETE,
    DETAIL_LIMITED_PARALLELISM,
    DETAIL_LIMIT
};

// Each thread has a clock, which the acts that take time move on by their `ticks`.
enum act_kind {
    ACT_END,
    ACT_HIGH,   // only on the tape
    ACT_THREAD, // later acts are those of the thread `id`; earlier ones were of the thread `ticks`
    ACT_START,  // its clock starts at `ticks`. `id` is the thread that started it then, or 0.
    ACT_STOP,

    // These take time.
    ACT_WORK,  // in the activity `id`
    ACT_WAIT,  // for the thread `id`, which ended the wait at that moment
    ACT_STALL, // a wait that nobody is known to have ended. `id` is the thread to blame, or 0.
    ACT_REST,  // what a call took beyond its wait, in the activity `id`. It ends the call.

    // These say more about the wait that follows. Only the first is always there.
    ACT_PLACE,  // `id`; `ticks` is a union wait_word
    ACT_OBJECT, // `id` is the lock or other object, up to the end of the call
    ACT_PART,   // only `ticks` of the wait are of its detail
    ACT_SINCE,  // the other thread is to blame only for its last `ticks`
    ACT_WAKER,  // the task `ticks` is to blame, and last ran on the thread `id`

    // Waits that take none of the thread's time. They are `ticks` long.
    ACT_LAG,     // the end of the coming rest, in the activity `id`
    ACT_BLOCKED, // the task's, until as long ago as the ACT_SINCE before it says
    ACT_READY,   // the task's, until now

    // Dependences, whether or not anybody had to wait. A slot holds a moment.
    ACT_KEEP,   // sets the slot `id` to now. `ticks` has the bits of enum keeping.
    ACT_AWAIT,  // not before the slot `id`, but no more than `ticks` later, unless that is 0
    ACT_FOLLOW, // likewise, not before the thread `id` has come to this moment

    ACT_MET,   // `ticks` ago it was level with all of the group `id`
    ACT_TASK,  // it now runs the user-level thread `ticks`, or none
    ACT_PHASE, // its rank's runtime has started up, or if `id` is 1 begins to shut down
};

enum keeping {
    KEEP_IF_LATER = 1,
    KEEP_MEETING = 2, // where it waits for all the others, with the next ACT_AWAIT of that slot
    KEEP_AGAIN = 4,   // it had arrived there before
};

// A group is a communicator, or this plus a process for that one's threads.
#define GROUP_OF_THREADS (1u << 24)
#define OBJECT_OF_WINDOW (1u << 24) // plus a window: its remote locks

union wait_word {
    struct {
        uint8_t kind, detail;
        bool is_estimate; // the other end had no record
        bool is_selected;
    };
    uint32_t bits;
};

struct act {
    uint32_t kind, id;
    uint64_t ticks;
};

#define ACT_ID_LIMIT (1u << 26)
#define ACT_HAS_HIGH (1u << 5)

static inline uint64_t act_word(uint32_t kind, uint32_t id, uint64_t ticks) // its first
{
    return ticks << 32 | id << 6 | (ticks >> 32 ? ACT_HAS_HIGH : 0) | kind;
}

static inline void act_put(struct tape *tape, uint32_t kind, uint32_t id, uint64_t ticks)
{
    tape_put(tape, act_word(kind, id, ticks));
    if (ticks >> 32)
        tape_put(tape, ticks >> 32 << 32 | ACT_HIGH);
}

static inline struct act act_of_word(uint64_t word)
{
    return (struct act){word & (ACT_HAS_HIGH - 1), (uint32_t)word >> 6, word >> 32};
}

static inline struct act act_next(struct tape_reader *reader)
{
    uint64_t word = tape_next(reader);
    struct act act = act_of_word(word);
    if (__builtin_expect(word & ACT_HAS_HIGH, 0))
        act.ticks |= tape_next(reader) >> 32 << 32;
    return act;
}

static inline struct act act_previous(struct tape_reader *reader)
{
    struct act act = act_of_word(tape_previous(reader));
    if (__builtin_expect(act.kind != ACT_HIGH, 1))
        return act;
    uint64_t high = act.ticks << 32;
    act = act_of_word(tape_previous(reader));
    act.ticks |= high;
    return act;
}

enum useful_count {
    USEFUL_INSTRUCTIONS,
    USEFUL_CYCLES,
    USEFUL_COUNT_LIMIT
};

struct last_call {   // one that can wait, and that the end of the course cut off
    uint32_t place;  // 0 if there is none
    uint32_t holder; // of its lock, or 0
    uint64_t since;
};

struct course_thread {
    bool is_present;
    bool in_team;       // it was ever a member of one
    bool communicates;  // it called a communication runtime
    bool is_thinned;    // some of its calls into runtimes have no records
    bool hides_teams;   // parallel regions are among them
    bool took_turns;    // and the time of some is unknown too
    bool hides_waits;   // which may have been long, and pass for work
    bool is_sampled;    // some of its work was shared out by samples
    uint32_t condition; // the last that it waited on, or 0
    struct last_call unended;
    uint64_t begin, end;
    uint64_t last_work;                // when it last computed
    uint64_t summed_ticks;             // of calls that were only added up, which its work includes
    double counts[USEFUL_COUNT_LIMIT]; // while it computed
};

struct course {
    const struct defs *defs;
    struct course_thread *threads; // by id
    VECTOR(struct activity) activities;
    VECTOR(struct place) places;
    uint64_t events;
    struct shelf *shelf;
    struct strands *strands;
    // These and the figures after them are course_weave()'s.
    struct tape acts;
    uint32_t slots;

    // The time of the calls that could wait, by whether their other ends had records.
    uint64_t matched_ticks, unmatched_ticks;
    uint64_t early_messages; // they arrived before they were sent, by the clocks
    uint64_t pairwise_syncs, unneeded_syncs;
};

struct course_plan {
    uint64_t begin, end;
    const uint32_t *same_as; // by region: the function that stands for it and its clones
    const uint8_t *contexts; // by region: the bits that it gives to all inside it
    uint8_t outer_context;   // those that every activity has
    size_t memory_bytes;     // for the tapes, before they go to a file
    struct progress *progress;
    double progress_share; // of that job, for the first step
};

// The first step. On failure too, the course is to be given to course_fini(). The trace outlives
// it.
bool course_begin(struct trace *trace, const struct course_plan *plan, struct course *out,
                  struct weft_error *err);
// The second. Other threads may read the acts meanwhile. shelf_is_sound() tells if all went well.
void course_weave(struct course *course, struct progress *progress, double progress_share);
void course_fini(struct course *course);
uint64_t course_ticks(const struct course *course, double seconds);
