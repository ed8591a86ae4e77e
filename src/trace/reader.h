// The inside of a trace, shared by the files of the reader.
#pragma once

#include "format/summary.h"
#include "trace/loader.h"
#include "trace/source.h"
#include "trace/trace.h"

struct listed_chunk {
    struct index_entry entry;
    uint64_t quiet_until; // of a thread's last chunk: no event is missing up to this time
    bool is_last;         // of its thread
    bool gap_follows;     // the thread's next chunk is missing, but not all later ones
    bool damaged;         // found out, and noted, by a replay
};

struct damage {
    const char *file;
    uint64_t offset, end;
};

struct mark {
    uint64_t offset, time;
};

struct trace {
    struct defs defs;
    struct source events;
    uint64_t size_bytes;

    bool has_link, has_totals;
    struct link link;
    struct buffer totals;

    // The chunks of events in file order, which is each thread's own order. They come from the
    // index or from a scan, and only when needed.
    bool listed;
    VECTOR(struct listed_chunk) chunks;
    VECTOR(struct mark) marks;
    VECTOR(struct damage) damage; // in each file by offset
    bool saw_index;

    size_t losses;          // how many were noted in detail or counted
    uint32_t overflow_note; // counts those past the detailed ones
};

// listing.c

// Lists the intact chunks that start in [begin, end), and the damage between them. A loader, if
// given, gets the definitions. `piece` keeps the place between calls.
bool listing_scan(struct trace *trace, struct loader *loader, struct piece *piece, uint64_t end,
                  struct weft_error *err);
// Finds each thread's gaps and last chunk, once all are listed and the definitions are whole.
void listing_finish(struct trace *trace);
// Lists the chunks if nothing has yet, from the index where it can.
bool listing_require(struct trace *trace, struct weft_error *err);

// losses.c

void losses_add_damage(struct trace *trace, const char *file, uint64_t offset, uint64_t end);
void losses_note_damage(struct trace *trace); // of all that was added, and then forgets it
// `end` is UINT64_MAX for all the rest. `offset` is the first byte that can have held the events.
void losses_note_events(struct trace *trace, uint32_t thread, uint64_t begin, uint64_t end,
                        uint64_t offset);
double losses_seconds(const struct trace *trace, uint64_t ticks);
// Always false.
bool losses_fail_too_new(const char *file, uint64_t offset, struct weft_error *err);
