// Puts the parts of a recording on one time axis. docs/clocks.md describes how.
#pragma once

#include "trace/reader.h"

// From the definitions alone: finds the parts that share a clock, and gives each clock its base
// time and the merged defs their tick.
void clocks_place(struct trace *trace);

// From the events: gives each clock its warp.
bool clocks_align(struct trace *trace, struct weft_error *err);
