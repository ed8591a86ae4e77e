// What each kind of measurement costs on this machine. All are nanoseconds of a thread's time,
// unless said.
#pragma once

#include "format/vocabulary.h"

#include <stdbool.h>

struct prices {
    bool calibrated;               // false while they are only guessed from the speed of the clock
    bool samples_calibrated;       // likewise for `sample_ns` and `switch_ns`, which come later
    double inside_ns;              // a traced call: the part between its two events
    double outside_ns;             // and the part before and after them
    double counted_ns;             // a call through a counting cell
    double bypassed_ns;            // a call that only jumps out to its moved instructions and back
    double scattered_ns;           // what either adds when a thousand functions share the caches
    double hooked_ns[GROUP_LIMIT]; // a call into a runtime that is only counted
    double timed_ns;               // what timing such a call adds, as for every brief wait or I/O
    double event_ns;               // one event of an adapter's
    double sample_ns;
    double switch_ns;  // what a sampled thread's context switch costs more
    double monitor_ns; // the monitor's CPU time for one event
};

struct pricing;

// Takes the prices from the cache, or else guesses them and starts to calibrate in the background.
// A process has one pricing at a time.
struct pricing *pricing_start(const char *agent_path);
// The same, whatever the cache holds.
struct pricing *pricing_start_afresh(const char *agent_path);
// The best prices so far. Quick, and never waits.
const struct prices *pricing_current(struct pricing *pricing);
// Lets a calibration come to its end, and caches it. Without `patient`, it leaves out the steps
// that would hold the user up for more than a moment.
const struct prices *pricing_finish(struct pricing *pricing, bool patient);
void pricing_free(struct pricing *pricing);
