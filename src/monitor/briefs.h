// The sums of brief waits that a thread keeps in its ring, as LOCK_BRIEF records.
#pragma once

#include "monitor/state.h"

// For a RAW_BRIEF event.
void briefs_apply(struct monitor *monitor, struct stream *stream, uint32_t index, bool last,
                  const union raw_slot *following);
// Reports what the thread has added up and not written yet.
void briefs_collect(struct monitor *monitor, struct stream *stream);
