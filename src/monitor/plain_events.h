// Nearly every event is a plain call or return on the thread's own stack, or belongs to a call into
// a communication runtime. These two loops read those, up to a full batch. Each stops at the first
// event that needs more, or is from `now_cycles` on, and returns how many slots it took.
#pragma once

#include "protocol/raw.h"

#include <stddef.h>

#define PLAIN_PREFETCH_SLOTS 48 // another core wrote them

struct monitor;
struct stream;

size_t plain_read_calls(const struct monitor *monitor, struct stream *stream,
                        const union raw_slot *slots, size_t count, uint64_t now_cycles);
size_t plain_read_exchanges(struct monitor *monitor, struct stream *stream,
                            const union raw_slot *slots, size_t count, uint64_t now_cycles);
