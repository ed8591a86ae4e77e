// What the checks share. Private to this folder.
//
// One replay follows each thread's calls, notes what the recording lacks, feeds the matcher, and
// boils the rest down to steps. Those are then merged by time, for the checks that need to know
// what came first.
#pragma once

#include "analysis/check/check.h"
#include "analysis/lapses.h"
#include "base/braid.h"
#include "base/key.h"
#include "trace/match/match.h"

#include <inttypes.h>

struct scene { // when and where a thread did something
    uint64_t time;
    uint32_t thread;
    uint32_t region; // the innermost, or 0
    uint32_t site;   // 0 stands for the region's
    uint32_t path;   // of the calls that were open
};

enum phase {
    PHASE_BEGIN, // of the call that a record lies in
    PHASE_END,
};

#define STEP_RULE EVENT_KIND_LIMIT // its fields are a struct hit

struct step {
    struct scene at;
    uint32_t kind; // a record's
    uint8_t phase;
    uint8_t field_count;
    uint64_t fields[RECORD_MAX_FIELDS];
};

#define STEP_FIELDS(step, name) ((const struct record_##name *)(step)->fields)

struct open_call {
    uint64_t began;
    uint32_t region;
    uint32_t path;   // 0 until it is asked for
    uint32_t models; // a bit for each that communicates, of this call and those around it
    bool resumed;
};

struct walker { // one thread, during the replay
    uint32_t thread;
    VECTOR(struct open_call) calls;
};

struct path {
    uint32_t parent, region;
};

// What the recording lacks. A text says why, and is NULL if nothing of its sort is missing.
struct omissions {
    const char *holes;  // events of any kind, at the start or in the middle
    const char *ending; // the events after some moment
    uint32_t groups;    // a bit for each group of hooks that had calls with no events
    uint32_t groups_out;
    bool *regions; // by id: likewise
    bool *entered; // by id: it has events, and is not only known from samples
    bool *returns; // by id: its calls are there, but not all of its returns
};

struct inspection {
    struct analysis analysis; // only its defs, report, tick and roster
    struct report *report;
    const struct defs *defs;
    struct checks *checks;
    struct omissions lacks;
    VECTOR(struct path) paths; // the first is blank
    struct map path_ids, fault_ids;
    bool *system_sites; // by id: it is in a header of the system's or the compiler's
    struct braid braid;
    struct lock_order *locks;
    struct requests *requests;
    struct agreement *collectives;
    struct races *races;
    struct judge *judge;
    bool pairs_messages;
    uint64_t unreceived_listed, unpaired;
};

// inspection.c
#define inspection_printf(inspection, ...) report_printf((inspection)->report, __VA_ARGS__)
static inline struct check_row *inspection_row(const struct inspection *inspection, size_t check)
{
    return &inspection->checks->rows.items[check];
}
static inline uint64_t inspection_process(const struct inspection *inspection, uint32_t thread)
{
    return inspection->defs->threads.items[thread].process;
}
// NULL if the thread is no rank's.
const struct rank *inspection_rank(const struct inspection *inspection, uint32_t thread);
const char *inspection_who(struct inspection *inspection, uint32_t thread);
const char *inspection_call(const struct inspection *inspection, const struct scene *at);
const char *inspection_object(struct inspection *inspection, uint64_t object);
const char *inspection_window(struct inspection *inspection, uint64_t window);
// The same for all scenes at one place in the code.
uint64_t inspection_place(const struct inspection *inspection, const struct scene *at);
struct scene inspection_scene(const struct match_call *call);

// Counts a fault. Returns it to be described if it is the first with that key, and else NULL. It
// lasts until the next call.
struct fault_row *inspection_fault(struct inspection *inspection, size_t check, const char *kind,
                                   uint64_t key, const char *doubt);
// The first step of a fault is the one that is blamed, unless its `at` is set afterwards.
struct step_row *inspection_step(struct inspection *inspection, struct fault_row *fault,
                                 const struct scene *at, const char *text);
void inspection_stance(struct fault_row *fault, const struct stance_row *stance, const char *text);
// Keeps the check from passing, unless `why` is NULL. The first reason stays.
void inspection_doubt(struct inspection *inspection, size_t check, const char *why);
// Says what a check that passes looked at.
void inspection_count(struct inspection *inspection, size_t check, uint64_t count, const char *one,
                      const char *many);

// omissions.c
#define GROUP_BIT(name) (1u << GROUP_##name)
#define GROUPS_OF_LOCKS                                                                      \
    (GROUP_BIT(MUTEX) | GROUP_BIT(MUTEX_WAIT) | GROUP_BIT(MUTEX_TIMED) | GROUP_BIT(RWLOCK) | \
     GROUP_BIT(SPINLOCK) | GROUP_BIT(OMP_LOCK))
#define GROUPS_OF_EXCHANGES (GROUP_BIT(MESSAGE) | GROUP_BIT(COLLECTIVE) | GROUP_BIT(RMA))
void omissions_init(struct inspection *inspection);
void omissions_take(struct inspection *inspection, const struct event_batch *batch,
                    const struct event *event);
void omissions_fini(struct omissions *lacks);
// Why a call of these groups may be missing from the part of the run that is stored; or NULL.
const char *omissions_within(struct inspection *inspection, uint32_t groups, const char *calls);
// The same, from the whole run.
const char *omissions_of(struct inspection *inspection, uint32_t groups, const char *calls);
// Why the process did not run to its own end in the recording; or NULL.
const char *omissions_of_end(struct inspection *inspection, uint64_t process);

// walk.c
bool walk_replay(struct inspection *inspection, struct weft_error *err);
struct scene walk_scene(struct inspection *inspection, struct walker *walker, uint64_t time);
void walk_put(struct inspection *inspection, const struct step *step);

// Each check has a step function, for the merged steps, and a conclusion, which also frees it.

void deadlocks_conclude(struct inspection *inspection);

struct lock_order *lock_order_new(const struct inspection *inspection);
void lock_order_step(struct inspection *inspection, const struct step *step);
// The objects that a thread holds as of the latest step, one by one; 0 after the last.
uint32_t lock_order_held(const struct lock_order *locks, uint32_t thread, size_t index);
void lock_order_conclude(struct inspection *inspection);

void messages_take(void *state, const struct match_message *message);
void messages_conclude(struct inspection *inspection);

struct requests *requests_new(void);
void requests_step(struct inspection *inspection, const struct step *step);
void requests_conclude(struct inspection *inspection);

struct agreement *agreement_new(void);
void agreement_take(void *state, const struct match_collective *collective);
void agreement_take_sum(struct inspection *inspection, uint32_t thread,
                        const struct record_TRAFFIC *sum);
void agreement_conclude(struct inspection *inspection);

// NULL if no access could conflict with another.
struct races *races_new(struct inspection *inspection);
void races_begin(struct inspection *inspection); // between the replay and the steps
void races_step(struct inspection *inspection, const struct step *step);
void races_conclude(struct inspection *inspection);

struct judge *judge_new(const struct rules *rules);
void judge_begin(struct inspection *inspection); // between the replay and the steps
// During the replay. For a return, the call is still open.
void judge_see(struct inspection *inspection, struct walker *walker,
               const struct event_batch *batch, const struct event *event);
void judge_step(struct inspection *inspection, const struct step *step);
void judge_conclude(struct inspection *inspection);
