// The monitor's part in --counters. The threads read their own counters (agent/counters.h).
#pragma once

#include "monitor/state.h"

// Defines the counters in the recording, and asks the agents for them.
void counters_start(struct monitor *monitor);

// What one reading costs the thread, as measured here; 0 without --counters. A traced call takes
// two, and each EVENT_COUNTERS stands for one.
double counters_read_ns(const struct monitor *monitor);
