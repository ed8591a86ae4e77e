// The totals of a whole recording.
#pragma once

#include "analysis/pass.h"

// From each part's stored totals, or from its events where it has none that can be used. `stored`
// says that no events were needed. The caller frees `out`, on failure too.
bool whole_load(struct report *report, struct tables *out, bool *stored, struct weft_error *err);
