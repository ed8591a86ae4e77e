// One window: opens some gates, counts what comes through, and works out the rate at which those
// calls would have come without being counted.
#pragma once

#include "base/vector.h"
#include "monitor/ruler.h"

#include <stdbool.h>
#include <stdint.h>

struct monitor;
struct process;

// What a function's first call after a swing costs more, with nothing of it in the caches.
#define WINDOW_COLD_CALL_NS 250

// A ruler's window comes just before those that it measures (monitor/ruler.h).
enum window_kind {
    WINDOW_GROUP_RULER,    // the groups' hooks are only counted
    WINDOW_GROUPS,         // they are counted, and their wrappers run
    WINDOW_FUNCTION_RULER, // no gate is open, and the functions that are always counted are watched
    WINDOW_FUNCTIONS,
};

struct open_window {
    bool is_open;
    enum window_kind kind;
    VECTOR(uint32_t) probes, accounts;
    uint64_t opened_at;                // once the gates were open
    double calls_before, ruler_before; // the counts at that moment

    bool has_ruler;
    double ruler_rate;            // in its window
    struct ruler_reading reading; // since then

    double cost_ticks,
        working_ns; // the threads', and the monitor's CPU time; the caller resets them
};

void window_open(struct monitor *monitor, struct process *process, enum window_kind kind,
                 const uint32_t *probes, size_t count);
void window_close(struct monitor *monitor, struct process *process, bool ends_round);
