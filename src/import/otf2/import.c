// Opens the archive, and takes its events in the order of time.
#include "format/row_text.h"
#include "import/otf2/otf2.h"
#include "import/otf2/reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

// Nothing is worked out from the order of two processes' events, so one of a single thread may run
// ahead.
#define BURST_EVENTS 256
#define WEFT_PREFIX "WEFT::"

// Among events of one time. tasks.c relies on this order.
enum turn_rank {
    TURN_OF_LIFE,
    TURN_OF_THREAD,
    TURN_OF_TASK,
    TURN_OF_END,
};

struct turn {
    uint64_t time;
    uint32_t rank, lane;
};

uint64_t reader_key(enum key_kind kind, uint64_t a, uint64_t b, uint64_t c)
{
    const uint64_t words[] = {kind, a, b, c};
    return XXH3_64bits(words, sizeof words);
}

void lane_skip(struct lane *lane)
{
    lane->reader->unused[lane->event.record.type]++;
}

static void unused(struct lane *lane, const uint64_t *fields)
{
    (void)fields;
    lane_skip(lane);
}

static void implied(struct lane *lane, const uint64_t *fields)
{
    (void)lane;
    (void)fields;
}

static void take_time(struct lane *lane)
{
    uint64_t time = stream_correct(&lane->stream, lane->event.record.time);
    lane->time = time > lane->reader->origin ? time - lane->reader->origin : 0;
    lane->extras_present = 0;
    if (cursor_left(&lane->event.record.attributes))
        extras_parse(lane);
}

void lane_step(struct lane *lane)
{
    static otf2_handler *const handlers[UINT8_MAX + 1] = {
#define EVENT(number, name, fields, handler) [number] = (handler),
#include "import/otf2/events.def"
#undef EVENT
    };
    uint8_t type = lane->event.record.type;
    if (lane->time > lane->group->last_time)
        lane->group->last_time = lane->time;
    if (lane->flush_ticks && lane->time > lane->flush_begin)
        frames_show_flush(lane);
    if (lane_has(lane, EXTRA_RECORD) && type != OTF2_Enter && type != OTF2_Leave &&
        lane->extras[EXTRA_RECORD] != EVENT_COUNTERS)
        detail_take(lane);
    else
        (handlers[type] ? handlers[type] : unused)(lane, lane->event.fields);
    lane->has_event = stream_next(&lane->stream, &lane->stream.file, &lane->event);
    if (lane->has_event)
        take_time(lane);
    if (lane->is_switching)
        tasks_settle(lane);
    if (lane->has_event)
        return;
    otf2_file_fini(&lane->stream.file);
    if (vector_last(&lane->frames)->shape != SHAPE_IDLE)
        lane_end(lane, lane->time);
}

static struct turn turn_of(const struct reader *reader, uint32_t index)
{
    const struct lane *lane = &reader->lanes.items[index];
    uint64_t record = lane_extra(lane, EXTRA_RECORD);
    enum turn_rank rank = record == EVENT_TASK_NAME    ? TURN_OF_LIFE
                          : record == EVENT_THREAD_END ? TURN_OF_END
                          : lane->is_thread            ? TURN_OF_THREAD
                                                       : TURN_OF_TASK;
    return (struct turn){lane->time, rank, index};
}

static bool comes_before(struct turn a, struct turn b)
{
    return a.time != b.time   ? a.time < b.time
           : a.rank != b.rank ? a.rank < b.rank
                              : a.lane < b.lane;
}

static void sift_down(struct turn *heap, size_t count, size_t at, struct turn turn)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], turn))
            break;
        heap[at] = heap[child];
    }
    heap[at] = turn;
}

// A lane may be moved on by another's event, so its turn is looked at again when it comes.
static void take_events(struct reader *reader)
{
    size_t count = reader->lanes.count;
    WEFT_SCOPED(memory_drop) struct turn *heap = memory_zeroed(count, sizeof *heap);
    for (size_t i = count; i--;) {
        take_time(&reader->lanes.items[i]);
        sift_down(heap, count, i, turn_of(reader, (uint32_t)i));
    }
    while (count && !reader->err->code) {
        struct lane *lane = &reader->lanes.items[heap->lane];
        struct turn turn = turn_of(reader, heap->lane);
        bool is_due = !comes_before(*heap, turn);
        for (size_t left = lane->group->locations == 1 ? BURST_EVENTS : 1;
             is_due && left && lane->has_event; left--)
            lane_step(lane);
        if (lane->has_event) {
            sift_down(heap, count, 0, turn_of(reader, heap->lane));
        } else {
            count--;
            sift_down(heap, count, 0, heap[count]);
        }
    }
}

static void name_tool(struct reader *reader)
{
    const char *creator = reader->anchor.creator;
    VECTOR_EACH (region, &reader->catalog.regions)
        reader->is_eztrace |=
            !strcmp(catalog_string(&reader->catalog, region->name), "EZTrace finalize");
    const char *command = anchor_property(&reader->anchor, WEFT_PREFIX "COMMAND");
    reader->is_weft = !strncmp(creator, "Weft ", strlen("Weft "));
    reader->is_detailed = anchor_property(&reader->anchor, WEFT_PREFIX "DETAILS");
    struct def_run *run = defs_run(reader->defs);
    run->tool = defs_string(reader->defs, *creator             ? creator
                                          : reader->is_eztrace ? "EZTrace"
                                                               : "an unnamed writer of OTF2");
    run->command = defs_string(reader->defs, command ? command : "");
    run->started_unix_ns = reader->catalog.started_unix_ns;
}

// Whether the figures lack anything, if Weft's export has left out this.
static bool is_loss(const struct reader *reader, const char *what)
{
    static const char *const harmless[] = {"HELPER_THREADS", "SEND_REQUESTS", "NEWER", "RANKS"};
    static const char *const detailed[] = {"HOLDS", "TASKS", "CALLS", "GAPS"};
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (!strcmp(what, harmless[i]) || (reader->is_detailed && !strcmp(what, detailed[i])))
            return false;
    return true;
}

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static void take_properties(struct reader *reader)
{
    const char **items = reader->anchor.properties.items;
    for (size_t i = 0; i + 1 < reader->anchor.properties.count; i += 2) {
        const char *name = after(items[i], WEFT_PREFIX), *value = items[i + 1];
        if (!name)
            continue;
        const char *left_out = after(name, "LEFT_OUT_");
        if (after(name, "PRICE_"))
            row_text_add(reader->defs, &reader->known_rows, DEFS_PRICE, value, 0);
        else if (!strcmp(name, "TICKS"))
            defs_run(reader->defs)->end = strtoull(value, NULL, 10) & INT64_MAX;
        else if (after(name, "NOTE_"))
            defs_note(reader->defs, NOTE_LOST, "%s", value);
        else if (left_out && is_loss(reader, left_out))
            defs_note(reader->defs, NOTE_LOST, "the export left out some of the run: %s %s",
                      left_out, value);
    }
}

// The run has an exit status if all its processes agree on one.
static void finish_run(struct reader *reader)
{
    struct def_run *run = defs_run(reader->defs);
    const struct def_process *first = &reader->defs->processes.items[1];
    bool agree = reader->defs->processes.count > 1;
    for (const struct def_process *each = first; each <= vector_last(&reader->defs->processes);
         each++)
        agree &= each->ending == ENDING_EXITED && each->status == first->status;
    run->ending = agree ? ENDING_EXITED : ENDING_UNKNOWN;
    run->status = agree ? first->status : 0;

    for (unsigned type = 0; type <= UINT8_MAX; type++) {
        char number[32];
        snprintf(number, sizeof number, "events of type %u", type);
        const char *name = otf2_event_name((uint8_t)type);
        builder_skip(reader->builder, name ? name : number, reader->unused[type]);
    }
    if (reader->endless_receives && reader->is_eztrace)
        defs_note(reader->defs, NOTE_MISSING,
                  "EZTrace did not record the end of %" PRIu64 " receives, so their messages seem "
                  "never to have arrived",
                  reader->endless_receives);
    if (reader->misnested)
        defs_note(reader->defs, NOTE_MISSING,
                  "%" PRIu64
                  " regions of the trace do not nest: they are cut short, or were never entered",
                  reader->misnested);
}

static void reader_fini(struct reader *reader)
{
    lanes_close(reader);
    VECTOR_EACH (shelf, &reader->shelves)
        vector_fini(shelf);
    vector_fini(&reader->shelves);
    vector_fini(&reader->free_shelves);
    vector_fini(&reader->locks);
    free(reader->accesses);
    map_fini(&reader->known);
    map_fini(&reader->known_rows);
    map_fini(&reader->open);
    catalog_fini(&reader->catalog);
    anchor_fini(&reader->anchor);
}

static bool read_archive(const char *path, struct builder *builder, struct weft_error *err)
{
    WEFT_SCOPED(reader_fini) struct reader reader = {builder, builder_defs(builder), .err = err};
    *err = (struct weft_error){0};
    if (!anchor_read(path, &reader.anchor, err) ||
        !catalog_read(&reader.anchor, builder, &reader.catalog, err))
        return false;
    builder_set_clock(builder, reader.catalog.ticks_per_second);
    name_tool(&reader);
    take_properties(&reader);
    extras_learn(&reader);
    if (!lanes_open(&reader))
        return false;
    take_events(&reader);
    VECTOR_EACH (lane, &reader.lanes) // a worker is idle until its process ends
        lane_end(lane, lane->group->last_time);
    finish_run(&reader);
    return !err->code;
}

static bool recognises(const char *path)
{
    WEFT_SCOPED(memory_drop) char *anchor = anchor_find(path);
    return anchor || anchor_is_lacking(path);
}

const struct importer otf2_importer = {(const char *const[]){".otf2", NULL}, recognises,
                                       read_archive};
