// The memory monitor's totals: all but the histograms, which are read from the events.
#pragma once

#include "format/event.h"
#include "totals/tables.h"

// Readers leave out any other.
bool data_count_is_sound(const struct record_MEMORY_COUNT *count);

// Takes a record from MEMORY_COUNT to MEMORY_PAGE.
void data_add_record(struct tables *tables, const struct event_batch *batch,
                     const struct event *event);
