// Opens the parts of a recording, and merges them if there are several.
#include "trace/clocks/align.h"
#include "trace/late/late.h"
#include "trace/merge/merge.h"

#include <errno.h>
#include <fcntl.h>

#define DETAILED_REFUSALS 8

void trace_free(struct trace *trace)
{
    if (!trace)
        return;
    VECTOR_EACH (part, &trace->parts)
        part_free(*part);
    VECTOR_EACH (clock, &trace->clocks)
        vector_fini(&clock->warp);
    vector_fini(&trace->parts);
    vector_fini(&trace->clocks);
    defs_fini(&trace->merged);
    renumbering_free(trace->renumbering);
    descriptor_drop(&trace->folder_fd);
    free(trace);
}

void trace_drop(struct trace **trace)
{
    trace_free(*trace);
}

struct defs *trace_defs(struct trace *trace)
{
    return trace->defs;
}

uint64_t trace_size_bytes(const struct trace *trace)
{
    uint64_t bytes = 0;
    VECTOR_EACH (part, &trace->parts)
        bytes += (*part)->size_bytes;
    return bytes;
}

size_t trace_live_parts(const struct trace *trace)
{
    size_t count = 0;
    VECTOR_EACH (part, &trace->parts)
        count += (*part)->is_live;
    return count;
}

bool trace_totals(const struct trace *trace, struct cursor *out)
{
    const struct part *part = trace->parts.items[0];
    bool stored = part->has_totals && !trace_is_merged(trace);
    *out = cursor_over(part->totals.items, stored ? part->totals.count : 0);
    return stored;
}

size_t trace_part_count(const struct trace *trace)
{
    return trace_is_merged(trace) ? trace->parts.count : 0;
}

struct trace_part trace_part(const struct trace *trace, size_t index)
{
    const struct part *part = trace->parts.items[index];
    return (struct trace_part){
        .number = part->number,
        .defs = &part->defs,
        .ids = part->ids,
        .tick_scale = part->clock->rate,
        .other_counters = part->other_counters,
        .has_totals = part->has_totals,
        .is_live = part->is_live,
        .totals = cursor_over(part->totals.items, part->has_totals ? part->totals.count : 0),
    };
}

uint64_t trace_part_time(const struct trace *trace, size_t index, uint64_t ticks)
{
    return part_time(trace->parts.items[index], ticks);
}

size_t trace_clock_count(const struct trace *trace)
{
    return trace->clocks.count;
}

struct trace_clock trace_clock(const struct trace *trace, size_t index)
{
    return trace->clocks.items[index].told;
}

bool trace_renumber(struct trace *trace, struct weft_error *err)
{
    trace->renumbered = trace->renumbered || renumbering_find(trace, &trace->renumbering, err);
    return trace->renumbered;
}

bool trace_align(struct trace *trace, struct weft_error *err)
{
    if (!trace_renumber(trace, err))
        return false;
    if (trace->aligned || trace->clocks.count < 2)
        return true;
    if (!clocks_align(trace, err))
        return false;
    trace->aligned = true;
    merge_times(trace);
    merge_run(trace);
    return true;
}

struct trace_pairing trace_pairing(const struct trace *trace)
{
    return renumbering_outcome(trace->renumbering);
}

bool trace_replay(struct trace *trace, const struct trace_window *window, trace_consumer *consume,
                  void *state, struct weft_error *err)
{
    return trace_align(trace, err) && replay_parts(trace, window, consume, state, err);
}

bool trace_replay_shared(struct trace *trace, const struct trace_window *window,
                         trace_consumer *consume, void *const *states, size_t count,
                         struct weft_error *err)
{
    return trace_align(trace, err) &&
           replay_parts_shared(trace, window, consume, states, count, err);
}

// `pairs` has the parts so far: pair -> 1 + number.
static bool add_part(struct trace *trace, uint32_t number, struct map *pairs,
                     struct weft_error *err)
{
    struct part *part;
    if (!part_open(trace->folder_fd, number, trace->skips_events, &part, err))
        return false;
    source_park(&part->events);
    uint64_t twin = part->pair ? map_get(pairs, part->pair) : 0;
    if (twin) {
        part_free(part);
        return weft_fail(err, WEFT_ERR_CORRUPT, "it is a copy of part %u", (unsigned)(twin - 1));
    }
    map_put(pairs, part->pair, (uint64_t)number + 1);
    vector_push(&trace->parts, part);
    return true;
}

static void refuse(struct trace *trace, uint32_t number, const char *cause, size_t *refused)
{
    if (++*refused <= DETAILED_REFUSALS)
        defs_note(trace->defs, NOTE_LOST, "part %u is left out: %s", number, cause);
}

// The number that most parts have; of equals, the first to get there.
static uint64_t recording_of(const struct trace *trace)
{
    WEFT_SCOPED(map_fini) struct map votes = {0};
    uint64_t winner = 0;
    VECTOR_EACH (part, &trace->parts) {
        uint64_t own = defs_run(&(*part)->defs)->recording;
        if (own)
            map_put(&votes, own, map_get(&votes, own) + 1);
        winner = map_get(&votes, own) > map_get(&votes, winner) ? own : winner;
    }
    return winner;
}

// A part that was cut off early may not have had its number yet.
static void refuse_foreign_parts(struct trace *trace, size_t *refused)
{
    uint64_t recording = recording_of(trace);
    size_t kept = 0;
    VECTOR_EACH (part, &trace->parts) {
        const struct def_run *run = defs_run(&(*part)->defs);
        if (run->recording == recording || (!run->recording && !run->finished)) {
            trace->parts.items[kept++] = *part;
            continue;
        }
        refuse(trace, (*part)->number, "it belongs to another recording", refused);
        part_free(*part);
    }
    trace->parts.count = kept;
}

// Monitors number their parts from 0 on. Only those that came before the last one can be missed.
static void note_missing_parts(struct trace *trace, const struct id_list *numbers)
{
    size_t count = 0;
    VECTOR_EACH (part, &trace->parts)
        if (defs_run(&(*part)->defs)->recording)
            count = (size_t)(*part)->number + 1;
    uint32_t first = 0;
    size_t missing = count;
    VECTOR_EACH (number, numbers) {
        missing -= *number < count;
        first += *number == first;
    }
    if (missing == 1)
        defs_note(trace->defs, NOTE_LOST, "part %u of the recording is missing", first);
    else if (missing)
        defs_note(trace->defs, NOTE_LOST, "part %u of the recording is missing, and %zu more",
                  first, missing - 1);
}

// If no part can be read, the error is the first one's.
static bool open_several(struct trace *trace, const struct id_list *numbers, struct weft_error *err)
{
    WEFT_SCOPED(map_fini) struct map pairs = {0};
    trace->defs = &trace->merged;
    defs_init(trace->defs);
    size_t refused = 0;
    VECTOR_EACH (number, numbers) {
        struct weft_error problem;
        if (add_part(trace, *number, &pairs, &problem))
            continue;
        if (!refused)
            *err = problem;
        refuse(trace, *number, problem.text, &refused);
    }
    refuse_foreign_parts(trace, &refused);
    if (refused > DETAILED_REFUSALS)
        defs_note(trace->defs, NOTE_LOST, "%zu more parts are left out",
                  refused - DETAILED_REFUSALS);
    if (!trace->parts.count)
        return false;
    merge_defs(trace);
    clocks_place(trace);
    merge_times(trace);
    merge_run(trace);
    merge_notes(trace);
    return true;
}

static bool open_one(struct trace *trace, uint32_t number, struct weft_error *err)
{
    struct part *part;
    if (!part_open(trace->folder_fd, number, trace->skips_events, &part, err))
        return false;
    vector_push(&trace->parts, part);
    trace->defs = &part->defs;
    return true;
}

static bool open_folder(const char *path, bool skips_events, struct trace **out,
                        struct weft_error *err)
{
    WEFT_SCOPED(trace_drop) struct trace *trace = NEW(struct trace);
    trace->skips_events = skips_events;
    trace->folder_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (trace->folder_fd < 0 && errno == ENOTDIR)
        return weft_fail(err, WEFT_ERR_USAGE, "cannot read %s: not a recording, which is a folder",
                         path);
    struct id_list numbers;
    if (trace->folder_fd < 0 || !folder_list_parts(path, &numbers))
        return weft_fail_errno(err, "cannot read %s", path);
    bool opened = numbers.count > 1 ? open_several(trace, &numbers, err)
                                    : open_one(trace, numbers.count ? numbers.items[0] : 0, err);
    if (opened)
        note_missing_parts(trace, &numbers);
    vector_fini(&numbers);
    if (!opened)
        return weft_add_context(err, "cannot read %s", path);
    if (trace_live_parts(trace))
        defs_note(trace->defs, NOTE_MISSING,
                  "the recording is still being written: it reaches to %.3f s, and calls that are "
                  "open count up to then",
                  (double)defs_run(trace->defs)->end * defs_seconds_per_tick(trace->defs));
    *out = trace;
    trace = NULL; // the caller owns it now
    return true;
}

bool trace_open(const char *path, struct trace **out, struct weft_error *err)
{
    return open_folder(path, false, out, err);
}

bool trace_open_totals(const char *path, struct trace **out, struct weft_error *err)
{
    return open_folder(path, true, out, err);
}
