// What measuring costs: each thread's account by source, and the delay that it all adds to the run.
//
// A cost is a count times its price, or a pause that was timed. Over a short interval, the run is
// taken to be delayed by the threads' costs over the number of CPUs that were busy, and at least by
// the cost of its most burdened thread. All figures are ticks.
#pragma once

#include "format/vocabulary.h"

struct monitor;
struct process;
struct stream;

// For storing a figure that rests on counts which the program could have overwritten.
static inline uint64_t whole_number(double value)
{
    return value > 0 ? (uint64_t)(value < 0x1p62 ? value + 0.5 : 0x1p62) : 0;
}

struct costs { // of some threads
    double sum, most;
};

static inline void costs_add(struct costs *costs, double thread_cost)
{
    costs->sum += thread_cost;
    costs->most = thread_cost > costs->most ? thread_cost : costs->most;
}

static inline double costs_delay(struct costs costs, double busy_cpus)
{
    double shared = busy_cpus > 1 ? costs.sum / busy_cpus : costs.sum;
    return shared > costs.most ? shared : costs.most;
}

struct ledger_thread {
    double fresh[COST_SOURCE_LIMIT]; // since the books were last closed
    double unreported[COST_SOURCE_LIMIT], unreported_predicted;
    uint64_t chores_seen;
    double wait_left;    // for a CPU, beyond the time that the monitor had booked by then
    uint64_t running_at; // it made a counted call at or after this time
};

struct ledger_process {
    double busy_cpus; // lately
    double spread;    // its threads' costs over the delay from them, lately
    double forecast;  // the governor's, for priced costs: over all threads, for each tick
    double ended[COST_SOURCE_LIMIT], ended_most; // fresh costs of threads that have ended
    uint64_t cpu_ns;
};

struct ledger {
    double ticks[COST_SOURCE_LIMIT], delay[COST_SOURCE_LIMIT];
    double predicted_delay, base_ticks;
    double fresh[COST_SOURCE_LIMIT], fresh_predicted; // of the interval that is being closed
    struct costs fresh_costs;
    double busy_ticks; // the CPU time in it
    uint64_t closed_at, reported_at;

    // The monitor's CPU time: before the command started, so far, and lately in answering requests.
    uint64_t start_cpu_ns;
    bool is_aside; // nobody waits for it to start or finish, since it has attached
    double monitor_cpu, serving_ticks;
    // The rest of its recent time, and the parts of that which threads have and have not waited
    // for.
    double monitor_used, monitor_paid, monitor_unpaid;
    double competition; // the share of the monitor's time that threads have lately waited for
    uint32_t rows[COST_SOURCE_LIMIT];
};

static inline void ledger_charge(struct ledger_thread *thread, enum cost_source source,
                                 double ticks)
{
    thread->fresh[source] += ticks;
}

void ledger_start(struct monitor *monitor);
// The part of that start which delayed the program, in ticks.
double ledger_start_delay(const struct monitor *monitor);
// For a process that was running before the recording began.
void ledger_begin_late(struct process *process);
// The thread has waited this long for a CPU; some of that may be the monitor's doing.
void ledger_charge_wait(struct monitor *monitor, struct stream *stream, double ticks);
// Books the monitor's time up to now, for a wait that cannot stay until the books are closed.
void ledger_book_monitor(struct monitor *monitor);

// Closes the books on the interval up to `now`.
void ledger_close(struct monitor *monitor, uint64_t now);
void ledger_end_thread(struct stream *stream);
void ledger_end_process(struct monitor *monitor, struct process *process);

double ledger_delay(const struct ledger *ledger);
// Puts the cost of the run up to `end` into its definitions.
void ledger_report(struct monitor *monitor, uint64_t end);
