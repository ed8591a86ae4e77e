// The logic of the search (docs/search.md): which experiments to run, and what they show. It is
// given each slice's evidence and prices, and knows nothing of processes or probes.
#pragma once

#include "monitor/search/evidence.h"
#include "monitor/search/trend.h"

#define CONSULTANT_MOST_RUNNING 100
#define CONSULTANT_MOST_HOLD 64 // slices

struct hint { // a place where an experiment's time has lately been
    enum axis axis;
    uint32_t place;
    double amount, total; // the second is a process's or a thread's own time
};

struct hints {
    VECTOR(struct hint) all;
    struct map by_place;
    struct reading sum;
    double rest; // of its time, which no child accounts for
    unsigned slices;
};

// One process's calls of a function, in the latest slice.
struct call_count {
    uint32_t process; // 0 while there is no count
    double rate;      // for each tick
    double waiting;   // the share of its busy threads' time in which they wait for a CPU
};

struct experiment {
    uint32_t id, parent;        // from 1
    enum hypothesis hypothesis; // whose time it measures; see experiment_claim()
    enum axis axis;
    uint32_t focus[AXIS_LIMIT]; // 0 for everywhere
    double threshold;
    bool is_lead; // a process or thread at which a hypothesis holds that does not in general

    enum trial_state state;
    bool is_running;    // it is paid for, and takes readings
    bool has_given_way; // it was stopped for room, and may yet be refined or decided
    bool is_withdrawn;  // it came of a change of phase that had not been noticed yet
    unsigned retrials;
    uint32_t proposed_in, started_in, stopped_in; // slices
    uint64_t proposed, decided;                   // ticks
    uint64_t found, refuted; // when it was first true, and first false in its latest trial
    double cost;             // as predicted when it was last considered

    struct trend shares;
    double unread_ticks; // of slices with no evidence, which comes with a later one
    struct measure measure;
    struct hints hints;
    // On AXIS_CALLS. Its share is the limit on a small call's length over their mean length.
    struct trend calls;
    struct measure smallness;
    struct call_count count; // the caller fills it in; it is kept for a slice with evidence
    double counts, waiting;  // the second is their mean
    double unmatched_calls;  // as a reading's amount, from slices with no sample in the function
    uint32_t busiest;        // the process that is worth counting in
};

static inline enum hypothesis experiment_claim(const struct experiment *experiment)
{
    return experiment->axis == AXIS_CALLS ? HYPOTHESIS_SMALL : experiment->hypothesis;
}

// The instruments that experiments share, and their own. All are slowdowns.
struct tariff {
    double room;     // for all of them
    bool is_in_debt; // they have cost more than that, so none is to start
    double reading;  // of each experiment
    double stacks;   // looking at the stacks of threads that wait
    double samples;  // taking more timer samples, which is done only with room to spare
};

struct phase {
    unsigned number;
    uint32_t first_slice;
    uint64_t begin, end; // the end is 0 while it lasts
};

struct consultant {
    // Set by the caller.
    const struct paths *paths;
    void *context;
    uint32_t (*line_of)(void *context, uint32_t site); // 0 if it has none
    double (*price_count)(void *context, const struct experiment *experiment);
    void (*end_phase)(void *context); // its experiments are about to be forgotten
    double small_call_ticks;
    size_t hold; // the slices for which a change must last to begin a phase

    VECTOR(struct experiment *) experiments; // the first are the roots, by hypothesis
    struct map children;
    struct phase phase;
    bool is_wary; // phases have been brief, so each must now last for `hold` too
    uint32_t slice;
    uint64_t slice_begins[4 * CONSULTANT_MOST_HOLD], now;

    double cost; // of the experiments that are running
    bool wants_stacks, wants_samples;
};

void consultant_start(struct consultant *consultant, uint64_t now);
// Takes the slice that ends at `now`.
void consultant_step(struct consultant *consultant, const struct observations *evidence,
                     const struct tariff *tariff, uint64_t now);
// Stops an experiment for a reason of the caller's.
void consultant_defer(struct consultant *consultant, struct experiment *experiment,
                      enum trial_state reason);
// Ends the last phase, and frees everything.
void consultant_finish(struct consultant *consultant, uint64_t now);

// For the parts of the consultant.

// The experiment that refines `parent` by that place, or NULL.
struct experiment *consultant_child(const struct consultant *consultant,
                                    const struct experiment *parent, enum axis axis,
                                    uint32_t place);
struct experiment *consultant_propose(struct consultant *consultant,
                                      const struct experiment *parent, enum axis axis,
                                      uint32_t place, double threshold);
void consultant_set_state(struct consultant *consultant, struct experiment *experiment,
                          enum trial_state state);

// refine.c: notes where an experiment's time is, and proposes the places that look worth a test.
void refine_note(struct consultant *consultant, struct experiment *experiment,
                 const struct observation *seen, bool matches);
void refine_propose(struct consultant *consultant, struct experiment *experiment,
                    const struct reading *latest);
void hints_fini(struct hints *hints);

// admission.c: starts and stops experiments so that their cost fits.
void admission_review(struct consultant *consultant, const struct tariff *tariff);
void admission_stop(struct consultant *consultant, struct experiment *experiment);
