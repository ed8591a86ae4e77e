// Ranks that were joined in mid-run number their messages and collectives from then on, so the
// numbers of two ends differ by an amount that nobody recorded. The records bound that amount from
// both sides. Where the bounds meet, replays get numbers that agree; elsewhere they get none.
#pragma once

#include "trace/trace.h"

struct renumbering;

// NULL in `*out` if no rank was joined in mid-run. It reads the events twice.
bool renumbering_find(struct trace *trace, struct renumbering **out, struct weft_error *err);
void renumbering_free(struct renumbering *all); // takes NULL too

// `fields` are the batch's own. Any number of threads may call it at once.
void renumbering_apply(const struct renumbering *all, const struct event_batch *batch,
                       uint64_t *fields);
struct trace_pairing renumbering_outcome(const struct renumbering *all);
