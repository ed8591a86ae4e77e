#pragma once

#include "monitor/state.h"

// Unwinds a sample, and records it at the stream's present time.
void sample_put_events(struct monitor *monitor, struct stream *stream,
                       const struct timer_sample *sample, uint64_t time);
