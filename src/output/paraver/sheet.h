// What the files of the Paraver exporter share.
//
// A .prv is sorted by time, but a state's line has its end, a message's has its receive, and some
// events tell at a call's start what Weft records at its return. So one replay fills the lanes of a
// braid, each about in order, and the file is written as they are merged.
//
//   regions.c      the events and the state that stand for each region
//   threads.c      a thread's events and states, and the messages
//   records.c      Extrae's events for its records
//   tasks.c        the rows of user-level threads
//   layout.c       rows into applications, tasks and nodes; the header and the .row
//   body.c         the lines of the .prv
//   labels.c       the .pcf
//   definitions.c  what Weft needs in the .pcf to read the trace back
#pragma once

#include "base/braid.h"
#include "format/counters.h"
#include "import/paraver/numbers.h"
#include "output/export.h"
#include "output/paraver/digits.h"
#include "output/tracks/steps.h"
#include "trace/match/match.h"

#include <stdio.h>

enum sheet_lane {
    OUT_STATES,   // a struct state_item
    OUT_EVENTS,   // the number of a phrase, as a uint32_t, and more text
    OUT_DETAILS,  // the same, for events that are known only later
    OUT_METRICS,  // a struct metric_item
    OUT_MESSAGES, // a struct message_item
    OUT_LANES
};

struct __attribute__((packed, may_alias)) state_item {
    uint64_t end;
    uint8_t state;
};

struct __attribute__((packed, may_alias)) metric_item {
    uint32_t name;
    double value;
};

struct __attribute__((packed, may_alias)) message_item {
    uint64_t sent, asked, received, bytes;
    uint32_t receiver, tag;
};

struct phrase { // text that many lines have, in the sheet's pool
    uint32_t offset, size;
};

struct look {              // of a region
    uint32_t enter, leave; // phrases; 0 until it is first met
    uint32_t type;         // of a function's or a call's event
    uint8_t state, role;
    bool is_closing_barrier;
};

struct open_region {
    uint64_t began;
    uint32_t region;
    uint8_t state;
    bool has_forked, is_member, names_task, has_released;
    uint32_t closes; // a type that a record has opened, or 0
};

struct row { // a thread, or a track of tasks
    VECTOR(struct open_region) open;
    uint64_t events, first, last;
    uint64_t state_since;
    uint8_t state;
    bool is_off;

    uint32_t groups_out, sample_depth;
    uint64_t cost, cost_since;
    uint64_t task, task_since;
    uint32_t task_entry;
    struct map sums_seen;

    uint32_t cpu; // in its node, from 1
    uint8_t place_size;
    char place[48]; // ":CPU:APPLICATION:TASK:THREAD:"
};

struct call_label {
    uint32_t type, value;
    const char *name;
};

struct metric {
    bool is_used, is_used_by_tasks, has_fraction;
    double largest, scale;
    int decimals;
};

struct group {             // one of Paraver's tasks
    uint32_t first, count; // in the sheet's order
    uint32_t task, application, node;
};

struct sheet {
    struct export_job *job;
    struct weft_error *err;
    const struct defs *defs;
    struct tracks tracks;
    struct braid braid;
    struct matcher *matcher;
    double ns_per_tick;
    uint64_t begin, end; // ticks; times are written from the begin
    bool is_cut_in_time;

    struct row *rows; // by track
    struct look *looks;
    struct buffer pool;
    VECTOR(struct phrase) phrases;
    bool has_lines;
    uint64_t field_types[EVENT_KIND_LIMIT][RECORD_MAX_FIELDS]; // from digits_spread()
    uint32_t counter_types[COUNTERS_MAX];

    // What the .pcf has to name.
    bool *used_regions, *used_sites, *used_objects, *used_entries, *used_communicators;
    bool used_records[EVENT_KIND_LIMIT];
    uint32_t sample_depth;
    VECTOR(struct call_label) calls;
    struct map call_values;
    struct metric *metrics; // by text

    struct id_list order; // the rows that have events
    VECTOR(struct group) groups;
    VECTOR(const char *) hosts;
    struct id_list cpus; // by node
    uint32_t applications;

    uint64_t end_ns, lines;
    uint64_t lone_ends, summed_calls, cut_sums, unwritten_values;
};

static inline uint64_t sheet_duration(const struct sheet *sheet, uint64_t ticks)
{
    return export_nanoseconds(sheet->ns_per_tick, ticks);
}

static inline uint64_t sheet_time(const struct sheet *sheet, uint64_t ticks)
{
    return sheet_duration(sheet, ticks > sheet->begin ? ticks - sheet->begin : 0);
}

// Quicker than memcpy() for short texts. Both places have BRAID_SLACK_BYTES after them.
static inline char *text_copy(char *to, const void *from, size_t size)
{
    size_t done = 0;
    do
        memcpy(to + done, (const char *)from + done, BRAID_SLACK_BYTES);
    while ((done += BRAID_SLACK_BYTES) < size);
    return to + size;
}

// The events of one line. No record needs more than these hold.
struct pairs {
    char *end;
    char text[(2 * RECORD_MAX_FIELDS + 8) * PAIR_MAX_BYTES + BRAID_SLACK_BYTES];
};

static inline void pairs_clear(struct pairs *pairs)
{
    pairs->end = pairs->text;
}

static inline __attribute__((always_inline)) void pairs_add(struct pairs *pairs, uint32_t type,
                                                            uint64_t value)
{
    pairs->end = pair_put(pairs->end, type, value);
}

// The values that stand for a site, an entry and an object. 0 would close the event.
static inline uint64_t mark_value(bool *used, uint64_t id)
{
    used[id] = true;
    return id + 1;
}

// Adds a site's function under that type, and its file and line under the line's type.
static inline void pairs_add_site(struct pairs *pairs, struct sheet *sheet, uint32_t type,
                                  uint64_t site)
{
    pairs_add(pairs, type, mark_value(sheet->used_sites, site));
    pairs_add(pairs, type + PRV_LINE_AFTER_FUNCTION, site + 1);
}

static inline void pairs_end_site(struct pairs *pairs, uint32_t type)
{
    pairs_add(pairs, type, 0);
    pairs_add(pairs, type + PRV_LINE_AFTER_FUNCTION, 0);
}

// regions.c
void sheet_prepare_regions(struct sheet *sheet);
void sheet_describe_region(struct sheet *sheet, uint32_t id);

// threads.c. Times are those of the file.
void sheet_put(struct sheet *sheet, uint32_t id, enum sheet_lane lane, uint64_t time,
               const struct pairs *pairs);
// At an earlier time, after the events that the row has there.
void sheet_put_earlier(struct sheet *sheet, uint32_t id, uint64_t time, uint64_t now,
                       const struct pairs *pairs);
void sheet_change_state(struct sheet *sheet, uint32_t id, uint64_t time, enum prv_state state);
void sheet_add_threads(struct sheet *sheet);

// records.c: adds to `pairs`, and may put more at earlier times.
void sheet_translate_record(struct sheet *sheet, const struct event_batch *batch,
                            const struct event *event, uint64_t now, struct pairs *pairs);
// False if Paraver cannot show it.
bool sheet_put_value(struct sheet *sheet, uint32_t id, uint64_t time,
                     const struct record_VALUE *record);
void sheet_add_switches(struct sheet *sheet);
uint32_t sheet_counter_type(const struct defs *defs, size_t id);

// tasks.c
void sheet_add_tasks(struct sheet *sheet);

// layout.c
bool sheet_lay_out(struct sheet *sheet);
void sheet_write_header(const struct sheet *sheet, FILE *out);
void sheet_write_names(const struct sheet *sheet, FILE *out);

// body.c
void sheet_scale_metrics(struct sheet *sheet);
void sheet_write_body(struct sheet *sheet, int fd);

// labels.c
void sheet_write_labels(const struct sheet *sheet, FILE *out);

// definitions.c
void sheet_write_definitions(const struct sheet *sheet, FILE *out);
