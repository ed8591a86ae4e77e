// What the passes of a diagnosis share. Private to this folder.
//
// The passes read the course (trace/edges/course.h). `tally`, `blame` and `critical` need nothing
// else, and run while it is being woven. What they find decides which changes `replay` tries.
#pragma once

#include "analysis/diagnosis/diagnosis.h"
#include "analysis/pass.h"
#include "trace/edges/course.h"

#define LANES 8 // scenarios in one replay

// A name in the tables: a function of the program, a call into a runtime, or a word in brackets.
struct owner {
    const char *name;
    struct location at;
    size_t first_load, loads;
};

enum { // the first owners have the numbers of the activities that they stand for
    OWNER_UNNAMED,
    OWNER_WEFT = ACTIVITY_WEFT,
};

struct activity_facts {
    // The first activity that is the same but for its caller and context. Blame goes to topics.
    uint32_t topic;
    uint32_t owner; // the program's function
    uint32_t actor; // the same, or the runtime's call that it is in
};

struct load {
    uint32_t thread, activity, owner;
    uint64_t ticks;
};

struct instance {
    uint32_t thread;
    uint64_t begin, end;
};

struct spot {                              // waits of one kind, in one call at one site
    uint32_t call, site, function, caller; // the caller is that of the first of them
    uint8_t kind, detail;
    uint64_t ticks;
    struct instance longest;
};

struct cell { // those of one thread on one call path
    uint32_t spot, place, thread;
    uint64_t count, ticks, estimated, longest;
    uint64_t uncharged;             // to any cause so far
    uint32_t last_key, last_origin; // of the main cause, when one was last looked for
};

struct charge { // a topic's part in a spot's waits
    uint32_t spot, topic;
    double ticks, direct, estimated;
};

struct debit { // the waits that a topic caused from a thread, and to it
    uint32_t thread, topic;
    double caused, suffered;
};

struct contention {
    uint32_t object, spot; // the spot is that of the longest wait
    uint64_t count, ticks;
    struct instance longest;
};

#define TOPIC_UNKNOWN (UINT32_MAX >> 1)

struct thread_facts {
    bool is_helper;   // a runtime's, and idle
    bool is_selected; // by the user, and no idle helper
    bool is_member;   // one of those whose efficiency is worked out
    bool closes;      // its end is its process's
    uint32_t host;
    uint64_t clock_error;
    uint64_t computed; // over the whole course
    // Inside the phase: by whether it was in a team, with each wait under its call's effort.
    uint64_t spent[2][EFFORT_LIMIT];
};

struct inquiry {
    struct report *report;
    const struct defs *defs;
    const struct scope *scope;
    const struct diagnosis_options *options;
    double tick_s;
    struct roster roster;
    struct course course;
    struct thread_facts *threads; // by id
    struct activity_facts *activities;
    VECTOR(struct owner) owners;
    struct map callers;  // the names of a function and of one above it -> 1
    uint64_t begin, end; // of the course
    bool is_cut;         // the run went on after its events
    uint32_t last_thread;
    uint64_t unseen_ticks; // in calls that can wait, with no record at one end or both
    bool hides_waits;      // on some thread
    size_t members;

    // tally.c
    VECTOR(struct load) loads; // by owner
    uint32_t *most_threads;    // by process: how many were alive at once
    // From when the first rank had started up until the last began to shut down. Each is 0
    // where the phase has the bound of the course.
    uint64_t phase_begin, phase_end;

    // blame.c
    VECTOR(struct spot) spots;
    VECTOR(struct cell) cells;
    VECTOR(struct charge) charges;
    VECTOR(struct debit) debits;
    VECTOR(struct contention) contentions;
    struct instance *worst; // by topic: the longest wait that it was the main cause of

    // critical.c, by activity
    uint64_t *on_path, *stalled_on_path;
};

static inline const struct activity *activity_of(const struct inquiry *inquiry, uint32_t id)
{
    return &inquiry->course.activities.items[id];
}

// Whether it is the program's own doing, and no runtime's.
static inline bool effort_is_useful(enum effort effort)
{
    return effort == EFFORT_COMPUTE || effort == EFFORT_SLEEP || effort == EFFORT_IO;
}

static inline bool activity_leads_to_call(const struct inquiry *inquiry,
                                          const struct activity *activity)
{
    return activity->effort == EFFORT_COMPUTE &&
           inquiry->defs->regions.items[activity->leaf].state != STATE_RUNNING;
}

static inline struct tape_reader inquiry_read(const struct inquiry *inquiry, double progress_share)
{
    struct tape_reader reader = tape_read(&inquiry->course.acts);
    reader.progress = inquiry->options->progress;
    reader.progress_share = progress_share;
    return reader;
}

// The shares of the progress bar.
#define STRANDS_SHARE 0.35
#define WEAVE_SHARE 0.43
#define BLAME_SHARE 0.02
#define TALLY_SHARE 0.04
#define CRITICAL_SHARE 0.04
#define REPLAY_SHARE 0.12

// owners.c
void owners_find(struct inquiry *inquiry);
// Whether it names the body of an OpenMP construct, as GCC and Clang do.
bool is_outlined(const char *name);
const char *wait_word(enum wait_kind kind);
const char *wait_detail_word(enum wait_detail detail);
struct spot spot_of_place(const struct inquiry *inquiry, uint32_t place); // with no kind
struct waiting waiting_at(struct inquiry *inquiry, const struct spot *spot);
// Where to look for a topic: its construct or call if it has one, or else its function.
struct location topic_location(struct inquiry *inquiry, uint32_t topic);

static inline struct thread_name inquiry_thread_name(const struct inquiry *inquiry, uint32_t thread)
{
    return thread_name_in(inquiry->defs, &inquiry->roster, thread);
}

void tally_run(struct inquiry *inquiry);
void blame_run(struct inquiry *inquiry);
void critical_run(struct inquiry *inquiry);

// sharing.c: how the threads share some of the useful work.
struct sharing {
    double *ticks;         // by thread
    bool *is_peer;         // by thread: it does some of that work, or its equals do
    size_t peers, workers; // the workers are the peers that do some
    size_t at_once;        // the peers that live while the busiest does
    double total, mean;
    uint32_t busiest, idlest;
};

// `activities` picks among the loads, or is NULL for all.
struct sharing sharing_of(const struct inquiry *inquiry, const struct load *loads, size_t count,
                          const bool *activities);
struct sharing sharing_of_owner(const struct inquiry *inquiry, uint32_t owner);
// No way of sharing lets the peers do all their work in less time.
double sharing_floor(const struct inquiry *inquiry, const struct sharing *sharing);
void sharing_fini(struct sharing *sharing);

// replay.c. Every scenario leaves out Weft's own time; one of all zeroes does no more.
struct scenario {
    bool *activities; // by id: those whose time it changes, or NULL
    double *factors;  // by thread: what that time is multiplied by
    bool pools;       // threads that meet at a barrier also share that time evenly
    bool ideal_network;
    struct map free_locks; // object -> 1
    double floor;          // the least that the span can become
    // The results, in ticks.
    double end;  // of the run
    double span; // of the phase, or the most time that a member was in the selected regions
};

void scenario_scale(const struct inquiry *inquiry, struct scenario *scenario, double factor);
void scenario_balance(const struct inquiry *inquiry, struct scenario *scenario,
                      const struct sharing *sharing);
void scenario_fini(struct scenario *scenario);
void replay_run(const struct inquiry *inquiry, struct scenario *scenarios, size_t count,
                double progress_share);

struct baseline {
    double run_s;  // how long the run, or the selected time, would have taken without Weft
    double tick_s; // and what a tick of a scenario's gain would then be worth
};

struct baseline baseline_of(const struct inquiry *inquiry, const struct scenario *as_is);

// The first two lanes of the replay that the findings rest on.
enum {
    LANE_AS_IS,
    LANE_IDEAL,
    LANE_FIRST_FREE,
};

// efficiency.c
void efficiency_choose_members(struct inquiry *inquiry);
// The useful time of a thread in the phase, and its time outside communication.
double efficiency_useful(const struct inquiry *inquiry, uint32_t thread);
double efficiency_uncommunicative(const struct inquiry *inquiry, uint32_t thread);
// The span on an ideal network, where the calls that have no events take no time either.
double efficiency_ideal(const struct inquiry *inquiry, const struct scenario *scenarios);
void efficiency_fill(struct inquiry *inquiry, const struct scenario *scenarios);
void efficiency_from_totals(struct report *report);

// predictions.c: the changes that the user asked about, in the lanes after LANE_AS_IS.
bool predictions_mark_regions(const struct inquiry *inquiry, uint8_t *contexts,
                              struct weft_error *err);
bool predictions_plan(struct inquiry *inquiry, struct scenario *scenarios, struct weft_error *err);
void predictions_fill(struct inquiry *inquiry, const struct scenario *scenarios);

// tables.c
void tables_of_waits(struct inquiry *inquiry);
void tables_of_critical_path(struct inquiry *inquiry);
void tables_summarise(struct inquiry *inquiry);
