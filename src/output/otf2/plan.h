// What the files that plan records share.
#pragma once

#include "output/otf2/archive.h"

struct call {
    uint64_t spot; // of its entry
    uint32_t region;
    bool has_collective;
    bool is_claimed; // by a team or a barrier

    // The innermost team. This very region forked it, or not.
    uint64_t team;
    uint32_t team_index, team_size, requested;
    bool forks;
};

struct planner { // one thread
    struct archive *archive;
    uint32_t thread, process;
    uint64_t spot, time;               // of the event at hand
    struct record_TRACK_ORIGIN origin; // of the next record that the matcher numbers
    VECTOR(struct call) calls;         // never empty: the first stands for the thread

    uint64_t open_requests, open_request_bits; // how many, and their exclusive or
    uint64_t poll_spot;                        // a loop that polled for the only open request
    uint32_t poll_region;

    uint32_t generation; // of its latest task
    struct map holds;    // by object: an index into `held`, plus 1
    VECTOR(struct fact) held;
};

// The call that the event at hand lies in, or NULL.
static inline struct call *planner_call(const struct planner *planner)
{
    struct call *call = vector_last(&planner->calls);
    bool is_call = planner->archive->defs->regions.items[call->region].role == ROLE_CALL;
    return is_call ? call : NULL;
}

// Where a record belongs that starts something.
static inline uint64_t planner_start(const struct planner *planner)
{
    const struct call *call = planner_call(planner);
    return call ? call->spot : planner->spot;
}

static inline void planner_learn_role(const struct planner *planner, OTF2_RegionRole role)
{
    const struct call *call = planner_call(planner);
    if (call)
        region_learn_role(planner->archive, call->region, role);
}

// A fact about the event at hand.
static inline struct fact planner_fact(const struct planner *planner, const struct event *event)
{
    return (struct fact){.start = planner_start(planner),
                         .end = planner->spot,
                         .time = planner->time,
                         .event = event->kind,
                         .record.order = planner->spot};
}

// Takes all facts whose keys agree with the next one's in so many words. Past MAX_LOCATIONS of
// them, the rest are dropped.
struct facts {
    struct fact *items;
    size_t count, capacity;
};
void facts_take_group(struct sorter *sorter, size_t words, struct facts *out);

// Each of the plan_* functions ignores the events that are not its own. Each of the *_join
// functions takes the facts of the subject that comes next.

// messages.c
void plan_message(struct planner *planner, const struct event_batch *batch,
                  const struct event *event);
void collective_add_member(struct archive *archive, struct fact *member); // of a non-blocking one
void collective_join(struct archive *archive, struct facts *scratch);

// requests.c. The fact is NULL for a request that is not to be written.
void request_start(struct planner *planner, uint64_t request, struct fact *fact);
void request_end(struct planner *planner, uint64_t request, struct fact *fact);
void requests_join(struct archive *archive);

// accesses.c
void plan_access(struct planner *planner, const struct event_batch *batch,
                 const struct event *event);
// Adds an access or a completion. With `own`, adds that instead, as a completion of this access
// alone.
void access_add_fact(struct archive *archive, const struct fact *fact, const struct fact *own);
void accesses_join(struct archive *archive);

// threads.c
void plan_threading(struct planner *planner, const struct event_batch *batch,
                    const struct event *event);
void planner_drop_holds(struct planner *planner);
void lock_join(struct archive *archive);
void team_join(struct archive *archive, struct facts *scratch);
void barrier_join(struct archive *archive, struct facts *scratch);
void task_join(struct archive *archive, struct facts *scratch);
