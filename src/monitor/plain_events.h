// Nearly every event is a plain call or return on the thread's own stack, or belongs to a call into
// a communication runtime. These two loops read those, up to a full batch. Each stops at the first
// event that needs more, or is from `now_cycles` on, and returns how many slots it took.
#pragma once

#include "monitor/stream.h"

#define PLAIN_PREFETCH_SLOTS 48 // another core wrote them

size_t plain_read_calls(const struct monitor *monitor, struct stream *stream,
                        const union raw_slot *slots, size_t count, uint64_t now_cycles);
size_t plain_read_exchanges(struct monitor *monitor, struct stream *stream,
                            const union raw_slot *slots, size_t count, uint64_t now_cycles);

// The same for the short steps of tasks, for as long as it is the thread's turn.
size_t plain_read_steps(struct monitor *monitor, struct stream *stream, const union raw_slot *slots,
                        size_t count, struct stream_bounds bounds);
