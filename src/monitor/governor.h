// Holds the cost of measuring within the budget (docs/budget.md).
//
// Each process earns credit as it runs and spends it on its probes. When it runs out, the hottest
// are counted instead of traced, or take turns; with room to spare they come back. Samples, turns
// and the adapters' tracing each keep to a pace that is set here. While the run as a whole is in
// debt, as after a long start-up, every pace is cut.
#pragma once

#include "format/event.h"
#include "monitor/prices.h"

struct monitor;
struct process;
struct stream;

#define SAMPLE_SHARE 0.15 // of the budget

struct governor { // in ticks, unless said
    struct pricing *pricing;
    struct prices prices;
    double ticks_per_ns;
    double reading_ticks; // of the user's counters

    // The monitor's time for an event, and the recent work that it comes from.
    double monitor_ticks, drain_ticks, drained_events;

    double reserve_used;
    double forgone;  // budget that went unspent too long ago to be spent now
    double throttle; // on every pace
    bool halves_samples;
    double search_cost;  // the slowdown that the search's experiments are predicted to cause
    double sample_boost; // the further samples that they have bought, as a share of the usual

    double work_ticks; // that a regular look at all processes takes
    double gap_ns;     // between two of them
    uint64_t due;
};

struct governor_process {
    double cpus;             // what a cost over all its threads is divided by to give its delay
    double pace, turns_pace; // what its probes, and its turns, may cost for each tick
    double allowance_cycles;

    // What a function's call costs as things stand. A traced one's includes the monitor's part.
    double traced_ticks, counted_ticks, window_call_ticks;
    double event_ticks_each; // one of its two events, to the thread alone
    double gated_ticks;      // a call in a window, were it the only function
    double hook_call_ticks;  // what a cell adds to a hook, in a window
    double window_factor;    // on the prices in the window that is open, by its ruler

    // What samples have found in its cells lately, and what the prices said of the same threads.
    double cells_sampled, cells_priced;
    double cell_reach;  // a cell's whole cost over the part in which a sample can find it
    double cell_factor; // on the price of a call that is always counted

    double credit, credit_before;
    double exchange_spent;     // of what calls into communication runtimes may save up
    double spent[PROBE_TURNS]; // since the last review, by state
    double event_ticks;        // the adapters' events, since the last regular look
    unsigned
        pressure[PROBE_TURNS]; // how often too many probes in that state were too small to change
    double recent_ticks;       // the program's own time that the probes' recent calls took
    uint64_t reviewed_at, promoted_at;

    double planned_cost, next_forecast; // for each tick: of its probes as they stand, and of all
};

void governor_start(struct monitor *monitor);
void governor_begin_process(struct monitor *monitor, struct process *process, uint64_t time);

// What the run has saved or overspent so far is forgotten.
void governor_set_budget(struct monitor *monitor, uint32_t budget_ppm);

// Follows up the orders that the agent has taken.
void governor_take_answers(struct monitor *monitor, struct process *process);
// After the process's rings have been read. Reacts at once if its credit has run out.
void governor_tend(struct monitor *monitor, struct process *process);
// Whether a window's edge is all that is due.
bool governor_is_between_looks(const struct monitor *monitor);
// Ends the windows whose time is up.
void governor_close_windows(struct monitor *monitor);
// Does the work that is due, and returns how many nanoseconds may pass before there is more.
uint64_t governor_run(struct monitor *monitor);

// Puts the costs, prices and estimates up to `end` into the definitions.
void governor_report(struct monitor *monitor, uint64_t end, bool finally);
