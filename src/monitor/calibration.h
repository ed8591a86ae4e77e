// Measures prices by running the real thing on the calling thread. Each is the median of short
// rounds, so that an interruption or two does not show. Failure may leave some of them changed.
#pragma once

#include "monitor/prices.h"

#include <stddef.h>

// Everything but samples. It loads the agent into this process, and needs a new thread each time.
bool calibrate_probes(const char *agent_path, struct prices *prices);
// `sample_ns` and `switch_ns`.
bool calibrate_samples(struct prices *prices);

// The steps of calibrate_probes().
struct trial_agent;
struct trial_code;
bool calibrate_wrappers(const struct trial_agent *agent, struct trial_code *code,
                        double ns_per_cycle, struct prices *prices);
double calibrate_monitor_cycles(void);

#define CALIBRATION_ROUNDS 7

// Sorts the values.
double calibration_median(double *values, size_t count);
