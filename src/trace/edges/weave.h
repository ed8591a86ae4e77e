// Merging the strands by time, and matching what they give and need.
//
// A call is visited twice: at its start, where it gives, and at its end, where it looks for what it
// needed. Whatever it waited for has been given by then, so nothing waits for a partner, and one
// that is absent had no record. Each family of marks has a file, with one function for each visit.
#pragma once

#include "trace/edges/book.h"
#include "trace/edges/marks.h"

// A lock's order may change with the program's speed. So in a replay it holds up only those who did
// wait, and for not much longer than they did.
#define LOCK_WAIT_GROWTH 2

struct point { // a moment that another thread may have waited for
    uint64_t time;
    uint32_t thread; // 0 until it is given
    uint32_t slot;   // or 0
};

struct pin {
    struct book_entry head;
    struct point point;
    uint64_t value;
};

struct peer {          // a rank
    uint64_t job, key; // the keys of a job's ranks are consecutive
    uint32_t number;
    uint32_t caller;   // the thread that last called its runtime
    uint32_t in_calls; // how many threads are inside it
    bool is_thinned, is_late;
    VECTOR(uint32_t) watchers;           // threads that may be waiting for it to get there
    struct letter *first_due, *last_due; // sent to it and not received, in the order of sending
};

struct household { // a process
    uint32_t first_thread, live_threads, forker;
    bool is_thinned, hides_teams;
    uint32_t open_teams;
    uint64_t teams_since, team_ticks;
    struct point task_done, child_ended;
};

struct claim { // a remote lock that was asked for
    uint64_t id, since;
    uint32_t window, target;
    bool is_shared, is_granted;
};

enum stage {
    STAGE_BETWEEN,
    STAGE_CALL_READ, // and not begun
    STAGE_IN_CALL,
    STAGE_OVER,
};

enum patience { // from where on a call has to wait for all other threads to have come as far
    WAITS_NEVER,
    WAITS_TO_END,
    WAITS_TO_BEGIN,
};

struct runner { // a thread
    uint32_t thread;
    struct household *household;
    struct peer *rank; // or NULL
    struct tape_reader strand;
    uint64_t clock, end; // of the step that it is in, or comes to next
    enum stage stage;
    enum patience patience;
    bool is_started, communicates;

    uint32_t activity, place;
    VECTOR(struct mark) marks;
    bool is_setup;
    uint32_t setups[2]; // how often it has started and ended a runtime

    uint64_t barrier; // the latest that it arrived at
    uint64_t idle_team_ticks;
    struct peer *watched, *last_target;
    struct point progress;
    VECTOR(struct claim) claims;
};

struct verdict { // on the call that ends
    struct point source;
    enum wait_kind kind;
    enum wait_detail detail;
    uint64_t part, since, limit; // as in their acts; 0 if there is none
    bool has_part, is_awaited, is_stall, has_needs;
    uint32_t object;
    uint64_t sent, posted; // the latest of its messages and of their receives

    enum wait_kind missing; // what it would have waited for, if some other end has no record
    uint32_t suspect;

    enum wait_kind lag;
    uint64_t lag_ticks;
    uint64_t met; // 1 + when it was level with the others of `group`
    uint32_t group;
    bool starts_phase;
};

struct weave {
    struct course *course;
    const struct defs *defs;
    struct runner *runners;       // by thread
    struct household *households; // by process
    struct map peers;             // job and number -> struct peer
    uint32_t current;             // the thread of the latest act
    uint32_t last_ended;          // the last thread of the latest process to end
    uint64_t brief_ticks, long_ticks;

    VECTOR(uint32_t) free_slots;
    struct verdict verdict;
    VECTOR(uint32_t) awaited; // its slots

    struct book letters, meetings, teams, tasks, targets;
    struct book objects, threads, dependences, fibers, signals; // of pins
    struct map rounds;  // a barrier -> the key of its open meeting
    struct map members; // a communicator -> struct membership
};

static inline void weave_act(struct weave *weave, const struct runner *runner, enum act_kind kind,
                             uint32_t id, uint64_t ticks)
{
    if (weave->current != runner->thread) {
        act_put(&weave->course->acts, ACT_THREAD, runner->thread, weave->current);
        weave->current = runner->thread;
    }
    act_put(&weave->course->acts, kind, id, ticks);
}

// Whether the runner's call is cut off by the end of the course.
static inline bool weave_is_unended(const struct weave *weave, const struct runner *runner)
{
    const struct last_call *call = &weave->course->threads[runner->thread].unended;
    return call->place && runner->clock >= call->since;
}

enum giving {
    GIVE_MOMENT, // no slot: only for an edge that counts if it made somebody wait
    GIVE_ANEW,
    GIVE_LATEST,  // of several threads
    GIVE_ARRIVAL, // of several that now wait for each other
    GIVE_RETURN,  // to such a wait
};

// The point becomes the runner's clock.
void weave_give(struct weave *weave, const struct runner *runner, struct point *point,
                enum giving giving);
void weave_drop(struct weave *weave, struct point *point);

enum need {
    NEED_ALWAYS,    // the call cannot end before the point
    NEED_IF_WAITED, // it could have been served otherwise
    NEED_IF_LIKELY, // and it may be chance, unless the call was mostly over by then
};

// Returns whether the point is now what ended the runner's wait.
bool weave_need(struct weave *weave, const struct runner *runner, const struct point *point,
                enum wait_kind kind, enum need need);
// `suspect` is the thread whose record is lacking, or 0.
void weave_miss(struct weave *weave, enum wait_kind kind, uint32_t suspect);
void weave_place(struct weave *weave, const struct runner *runner, enum wait_kind kind,
                 enum wait_detail detail, bool is_estimate);

uint32_t weave_own_group(const struct weave *weave, const struct runner *runner);
struct peer *weave_peer(const struct weave *weave, const struct runner *runner, uint64_t number);
struct book weave_book(struct weave *weave, size_t entry_bytes, void (*release)(void *, void *));

typedef void mark_visitor(struct weave *weave, struct runner *runner, struct mark *mark);

// letters.c
mark_visitor letters_give, letters_need;
void letters_init(struct weave *weave);
void letters_send_off(struct weave *weave, const struct mark *mark); // all that a quick send needs
void letters_check_order(struct weave *weave, const struct runner *runner);

// meetings.c
mark_visitor meetings_give, meetings_need;
void meetings_init(struct weave *weave);
void meetings_fini(struct weave *weave);
// The world ranks in a communicator; none if they are not known.
const struct id_list *meetings_members(struct weave *weave, uint64_t communicator);

// locks.c
mark_visitor locks_give, locks_need, fibers_give, fibers_need;
void fibers_finish(struct weave *weave, const struct runner *runner);

// teams.c
mark_visitor teams_give, teams_need;
void teams_init(struct weave *weave);
const struct id_list *teams_members(struct weave *weave, uint64_t key); // NULL if it is over

// remote.c
mark_visitor remote_give, remote_need;
void remote_init(struct weave *weave);
void remote_arrive(struct weave *weave, struct runner *runner); // in a call that communicates
// `epoch` is 0 for the first member to leave, who sets it for the others.
void remote_fence(struct weave *weave, struct runner *runner, const struct mark *mark, bool waited,
                  uint64_t *epoch);
void remote_conclude(struct weave *weave, struct runner *runner); // after all its needs
void remote_release(struct weave *weave, struct runner *runner);  // once its clock is at its end
