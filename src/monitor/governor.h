// Keeps the function probes within the budget, and estimates what measuring has cost.
//
// Each thread earns credit as time passes and spends it on calls. When one runs out, the functions
// that its process has lately called most lose their probes, until the rest fit. The adapters keep
// to their share of the budget by themselves (agent/allowance.h).
#pragma once

#include "base/vector.h"
#include "format/event.h"

#include <stdbool.h>

struct module_file;
struct monitor;
struct process;
struct stream;

// How the budget is shared out. The adapters take a quarter, and fixed costs need the rest.
#define FUNCTION_SHARE 0.4
#define SAMPLE_SHARE 0.15
#define SAMPLE_COST_NS 9000.0 // in a virtual machine; less on bare metal

struct governor {
    double event_ticks;    // what one event costs the thread
    double call_ticks;     // what one call costs in all, with the monitor's work
    uint64_t paused_ticks; // over all threads
    double reserve_ticks;  // shared credit, so that a short run is traced in full
    uint64_t cost_ticks, critical_ticks, process_ticks; // sums over the processes that have ended
};

struct governor_thread {
    double credit_ticks;
    double debt_ticks; // for pauses, such as start-up
    uint64_t credited_until, window;
    uint64_t cost_ticks;
};

struct function_use {
    uint32_t calls; // in this window
    bool dropped;
};

struct governor_process {
    VECTOR(struct function_use) functions; // by region
    VECTOR(uint32_t) called;               // the regions with calls in this window
    uint64_t window, window_begin;
    unsigned window_threads;
    uint64_t cost_ticks, worst_thread_ticks; // over the threads that have ended
};

void governor_init(struct governor *governor);
void governor_begin_thread(struct governor_thread *thread, uint64_t time);
void governor_charge(struct monitor *monitor, struct stream *stream,
                     const struct event_batch *batch);
void governor_charge_tallied(struct monitor *monitor, struct stream *stream, uint64_t calls);
void governor_charge_pause(struct governor *governor, struct governor_thread *thread,
                           uint64_t ticks);
// What timing a call adds to counting it.
void governor_charge_timed(struct monitor *monitor, struct stream *stream, uint64_t calls);
void governor_end_thread(struct stream *stream);

// A forked child starts with its parent's probes, so it lacks the same ones.
void governor_inherit(struct monitor *monitor, struct process *child, const struct process *parent,
                      uint64_t time);
void governor_end_process(struct monitor *monitor, struct process *process, uint64_t lifetime);

// Updates the cost in the run's definition.
void governor_report(struct monitor *monitor, uint64_t now);

// A library that is loaded again gets all its probes again, so it is judged afresh.
void governor_forget_file(const struct monitor *monitor, struct process *process,
                          const struct module_file *file);
