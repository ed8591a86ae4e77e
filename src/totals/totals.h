// Running totals of an event stream: call paths, thread states, locks and regions. The monitor
// keeps them live and stores them; a report on part of a run feeds stored events to the same code.
// Their size is bounded however long the run is.
#pragma once

#include "base/bytes.h"
#include "format/defs.h"
#include "format/event.h"
#include "totals/tables.h"

struct totals;

// The defs outlive the totals, and may grow between calls.
struct totals *totals_new(const struct defs *defs);
void totals_free(struct totals *totals);

void totals_add_events(struct totals *totals, const struct event_batch *batch);

// The heap's accounts, which totals_add_events() leaves alone. They are stored with the rest.
struct heap_books *totals_heap(struct totals *totals);

// Appends the totals as they would be if every live thread ended at `now`.
void totals_encode(const struct totals *totals, uint64_t now, struct buffer *out);

// The same, as tables for the caller to free.
void totals_snapshot(const struct totals *totals, uint64_t now, struct tables *out);

// For a selection: where a thread ends or its measuring stops, its sums may have no record yet.
void totals_expect_cuts(struct totals *totals);

// For a selection that begins in the middle of things: the records that began the waits, holds
// and teams still going on. Their time counts from here, but they add to no count.
void totals_add_carried(struct totals *totals, const struct event_batch *batch);
