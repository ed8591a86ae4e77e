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
    double monitor_ticks, drained_events,
        drain_ticks; // the monitor's time for an event, and lately
    double reserve_used;
    double forgone;    // budget that went unspent too long ago to be spent now
    double work_ticks; // that a regular look at all processes takes
    double throttle;   // on every pace
    uint64_t due, drain_due;
};

struct governor_process {
    double cpus;             // what a cost over all its threads is divided by to give its delay
    double pace, turns_pace; // what its probes, and its turns, may cost for each tick
    double gated_ticks;      // what counting adds in a window, to a lone function
    double hook_call_ticks;  // what a cell adds to a hook, in a window
    double window_factor;    // on the prices in the window that is open, by its ruler
    double credit, credit_before;
    double planned_cost, next_forecast; // for each tick: of its probes as they stand, and of all
    double event_ticks_each;            // what a function's event costs the thread
    double traced_ticks, counted_ticks, window_call_ticks; // the price of a call, as things stand
    double spent[PROBE_TURNS];                             // since the last review, by state
    unsigned pressure[PROBE_TURNS]; // how many times running that has used the credit up
    double event_ticks;             // the adapters', since the last review
    double allowance_cycles;
    double recent_ticks; // the program's own time that the probes' recent calls took
    uint64_t reviewed_at, promoted_at;
};

void governor_start(struct monitor *monitor);
void governor_begin_process(struct monitor *monitor, struct process *process, uint64_t time);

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

void governor_charge_batch(struct monitor *monitor, struct stream *stream,
                           const struct event_batch *batch);
void governor_charge_tallied(struct monitor *monitor, struct stream *stream, uint32_t region,
                             uint64_t calls);
// What timing such calls adds to counting them.
void governor_charge_timed(struct monitor *monitor, struct stream *stream, uint32_t region,
                           uint64_t calls);
// For calls that were seen in a window, at their price.
void governor_charge_window(struct stream *stream, enum cost_source source, double ticks);
// For a cost that is known only for the process as a whole.
void governor_charge_spread(struct process *process, enum cost_source source, double ticks);
// Takes the cost of probes in this state out of the process's credit.
void governor_spend(struct monitor *monitor, struct process *process, enum probe_state state,
                    double ticks);

// Puts the costs, prices and estimates up to `end` into the definitions.
void governor_report(struct monitor *monitor, uint64_t end, bool finally);
