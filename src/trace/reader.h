// The inside of a trace, shared by the files of the reader.
#pragma once

#include "format/folder.h"
#include "format/summary.h"
#include "trace/clocks/clock.h"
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

// The two files of one monitor. Its ids and times are its own.
struct part {
    struct part_files files;
    uint64_t pair;
    struct defs defs;
    struct source events;
    uint64_t size_bytes;

    struct link link;
    struct buffer totals;
    bool has_link, has_totals;
    bool is_live; // its monitor is still at work

    // The chunks of events in file order, which is each thread's own order. They come from the
    // index or from a scan, and only when needed.
    bool listed, saw_index;
    VECTOR(struct listed_chunk) chunks;
    VECTOR(struct mark) marks;
    VECTOR(struct damage) damage; // in each file by offset

    size_t losses;          // how many were noted in detail or counted
    uint32_t overflow_note; // counts those past the detailed ones
    uint32_t number;

    // The rest is for a recording of several parts.
    uint32_t *ids[DEFS_TABLE_LIMIT]; // its id -> the merged one
    struct host_clock *clock;
    uint64_t start;           // in that clock's ticks
    size_t notes_taken;       // those before this id have been merged
    uint32_t overflow_copy;   // the merged note for `overflow_note`
    bool lossy, losses_shown; // in the merged notes, and not only counted
    bool other_counters;      // than the merged ones, so that its readings are left out
};

struct trace {
    VECTOR(struct part *) parts; // those that can be read
    struct defs *defs;           // the merged ones, or those of the only part

    struct defs merged;
    int folder_fd;
    VECTOR(struct host_clock) clocks; // the first is the reference
    bool aligned, skips_events, renumbered;
    struct renumbering *renumbering; // NULL if there is none
    size_t lossy_parts;
    uint32_t lossy_note; // counts those whose losses are not shown
};

static inline bool trace_is_merged(const struct trace *trace)
{
    return trace->defs == &trace->merged;
}

// A part's time on the recording's axis.
static inline uint64_t part_time(const struct part *part, uint64_t ticks)
{
    return part->clock ? warp_at(&part->clock->warp, clock_base(part->clock, part->start, ticks))
                       : ticks;
}

// part.c

bool part_open(int folder_fd, uint32_t number, bool skips_events, struct part **out,
               struct weft_error *err);
void part_free(struct part *part);

// replay.c

// trace_replay() with the clocks as they stand.
bool replay_parts(struct trace *trace, const struct trace_window *window, trace_consumer *consume,
                  void *state, struct weft_error *err);
bool replay_parts_shared(struct trace *trace, const struct trace_window *window,
                         trace_consumer *consume, void *const *states, size_t count,
                         struct weft_error *err);

// listing.c

// Lists the intact chunks that start in [begin, end), and the damage between them. A loader, if
// given, gets the definitions. `piece` keeps the place between calls.
bool listing_scan(struct part *part, struct loader *loader, struct piece *piece, uint64_t end,
                  struct weft_error *err);
// Finds each thread's gaps and last chunk, once all are listed and the definitions are whole.
void listing_finish(struct part *part);
// Lists the chunks if nothing has yet, from the index where it can.
bool listing_require(struct part *part, struct weft_error *err);

// losses.c

void losses_add_damage(struct part *part, const char *file, uint64_t offset, uint64_t end);
void losses_note_damage(struct part *part); // of all that was added, and then forgets it
// `end` is UINT64_MAX for all the rest. `offset` is the first byte that can have held the events.
void losses_note_events(struct part *part, uint32_t thread, uint64_t begin, uint64_t end,
                        uint64_t offset);
double losses_seconds(const struct part *part, uint64_t ticks);
// Always false.
bool losses_fail_too_new(const char *file, uint64_t offset, struct weft_error *err);
