// A replay that decodes in a thread of its own, a little ahead of its consumer.
#pragma once

#include "trace/trace.h"

// As trace_replay(). The consumer runs on the caller's thread, and must leave the defs' notes
// alone.
bool relay_replay(struct trace *trace, const struct trace_window *window, trace_consumer *consume,
                  void *state, struct weft_error *err);
