// Makes one recording out of several parts.
#pragma once

#include "base/map.h"
#include "trace/reader.h"

// Fills the merged tables and each part's `ids`. Times are left to merge_times().
void merge_defs(struct trace *trace);

// These two follow the clocks, and are called again when those have moved.
void merge_times(struct trace *trace);
void merge_run(struct trace *trace); // the run's row, its costs and its prices

void merge_notes(struct trace *trace);
// The losses that the part has noted since the last call.
void merge_losses(struct trace *trace, struct part *part);

// Gives decoded events the merged ids and times. Returns how many are left.
size_t merge_events(const struct part *part, struct event *events, size_t count, uint64_t *fields);
