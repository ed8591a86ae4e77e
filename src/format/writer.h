// Writes one part of a recording: an append-only file of definitions and events, and a small
// file of definitions and totals that is replaced whole. See docs/format.md.
//
// Nothing here stops a run. At the size cap, or when a write fails, the writer stops storing
// events, sets the run's `events_until`, adds a note to the defs, and goes on storing totals.
#pragma once

#include "base/bytes.h"
#include "format/defs.h"
#include "format/event.h"

struct writer;

// `folder` exists. `max_bytes` caps the part's size. The defs outlive the writer. If their run is
// `totals_only`, no events are stored. If the part is there already, this fails with EEXIST.
bool writer_open_part(const char *folder, uint32_t part, uint64_t max_bytes, struct defs *defs,
                      struct writer **out, struct weft_error *err);
// Part 0.
bool writer_open(const char *folder, uint64_t max_bytes, struct defs *defs, struct writer **out,
                 struct weft_error *err);

// A cap below the part's size costs it the end of its events.
void writer_set_cap(struct writer *writer, uint64_t max_bytes);

// Buffers by thread. A thread's buffer is written and freed at its EVENT_THREAD_END.
void writer_add_events(struct writer *writer, const struct event_batch *batch);

// Puts every buffered event and changed definition in the file.
void writer_flush(struct writer *writer);

// Replaces the totals file with all definitions and these bytes. On a full disk it gives up the
// end of the events to make room.
bool writer_store_totals(struct writer *writer, const struct buffer *totals,
                         struct weft_error *err);

// Flushes, writes the index and frees the writer. `totals` is stored last, as above.
bool writer_close(struct writer *writer, const struct buffer *totals, struct weft_error *err);

// Whether the folder holds a recording, whole or damaged.
bool recording_exists(const char *folder);
// Deletes the files of all its parts, and nothing else that the folder holds.
bool recording_remove(const char *folder, struct weft_error *err);
