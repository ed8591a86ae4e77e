// What the rest of the monitor tells the memory monitor. Without --memory, each does nothing.
#pragma once

#include "format/event.h"
#include "protocol/raw.h"
#include "protocol/touches.h"

struct monitor;
struct stream;

void memory_start(struct monitor *monitor);

// A RAW_TOUCH event.
void memory_take_stripe(struct monitor *monitor, struct stream *stream, uint32_t id,
                        uint64_t offset, const union raw_slot *following);
// Each batch of the thread's events, for the triggers of watches.
void memory_see_events(struct monitor *monitor, struct stream *stream,
                       const struct event_batch *batch);

// After a drain up to `now`.
void memory_tend_thread(struct monitor *monitor, struct stream *stream, uint64_t now);
// Before the thread or its measuring ends.
void memory_spill_all(struct monitor *monitor, struct stream *stream);
void memory_end_thread(struct monitor *monitor, struct stream *stream);
