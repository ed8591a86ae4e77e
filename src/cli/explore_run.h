// One run of `weft explore`. A child is its monitor, while this process watches for a hang, and
// afterwards ends whatever the run has left behind.
#pragma once

#include "cli/explore_streams.h"
#include "monitor/monitor.h"

#include <signal.h>

struct supervisor {
    struct monitor_options monitor;
    struct streams streams;
    struct run_news *news; // shared with the child
    int signals;           // a signalfd
    int interruption;      // the signal that has asked Weft to end, or 0
    // As Weft was started, and so as the command must be.
    sigset_t mask;
    struct sigaction on_child;
};

enum run_end {
    RUN_EXITED,
    RUN_DEADLOCKED,
    RUN_OVERRAN,
    RUN_INTERRUPTED,
};

struct run_result {
    enum run_end end;
    int status; // as a shell gives it
    double seconds;
    uint64_t steps;
    uint32_t threads; // the most that were alive at one time
    char *deadlock;   // in words; to be freed
};

// From here on, signals that would end Weft only set `interruption`.
bool supervisor_start(struct supervisor *supervisor, struct weft_error *err);
// Ends Weft by that signal, if one came.
void supervisor_obey(const struct supervisor *supervisor);

// Records the command into `monitor.folder`, which holds no recording.
bool supervisor_run(struct supervisor *supervisor, struct explore_plan plan, double limit_s,
                    struct run_result *result, struct weft_error *err);
