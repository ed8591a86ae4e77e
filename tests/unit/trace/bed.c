#include "bed.h"

#include "rules.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

int bed_setup(void **state)
{
    struct bed *bed = NEW(struct bed);
    const char *parent = getenv("TMPDIR");
    bed->folder = memory_printf("%s/weft-test-XXXXXX", parent ? parent : "/tmp");
    *state = bed;
    return mkdtemp(bed->folder) ? 0 : -1;
}

static void forget_run(struct bed *bed)
{
    struct weft_error err;
    if (bed->writer)
        writer_close(bed->writer, &bed->totals, &err);
    trace_free(bed->trace);
    bed->writer = NULL;
    bed->trace = NULL;
    VECTOR_EACH (actor, &bed->threads) {
        vector_fini(&actor->told);
        vector_fini(&actor->heard);
    }
    vector_fini(&bed->threads);
    buffer_fini(&bed->totals);
    defs_fini(&bed->defs);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

int bed_teardown(void **state)
{
    struct bed *bed = *state;
    forget_run(bed);
    int result = nftw(bed->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(bed->folder);
    free(bed);
    return result;
}

uint64_t bed_random(struct bed *bed, uint64_t limit)
{
    bed->random = bed->random * 6364136223846793005u + 1442695040888963407u;
    return (bed->random ^ bed->random >> 29) % limit;
}

void bed_begin(struct bed *bed, uint64_t seed, uint64_t max_bytes)
{
    struct weft_error err;
    struct defs *defs = &bed->defs;
    forget_run(bed);
    assert_true(recording_remove(bed->folder, &err));
    bed->random = seed;
    bed->now = 0;
    vector_extend(&bed->threads, 1);
    buffer_append(&bed->totals, "the totals", 10);
    defs_init(defs);
    assert_true(writer_open(bed->folder, max_bytes, defs, &bed->writer, &err));
    defs_run(defs)->command = defs_string(defs, "./app");
    defs_add(defs, DEFS_ANCHOR, &(struct def_anchor){0, 5000});
    defs_add(defs, DEFS_ANCHOR, &(struct def_anchor){1, 6000});
    defs_add(defs, DEFS_PROCESS, &(struct def_process){.pid = 100, .name = "app"});
    defs_add(defs, DEFS_MODULE, &(struct def_module){.name = "app"});
    defs_add(defs, DEFS_SITE, &(struct def_site){.module = 1, .function = "main", .line = 7});
    defs_add(defs, DEFS_REGION, &(struct def_region){.name = "main", .site = 1});
    defs_add(defs, DEFS_REGION, &(struct def_region){.name = "wait", .state = STATE_SYNC});
    defs_add(defs, DEFS_OBJECT, &(struct def_object){1, OBJECT_MUTEX, 0x4000, "lock"});
    defs_add(defs, DEFS_TEXT, &(struct def_text){"residual"});
}

uint32_t bed_add_thread(struct bed *bed)
{
    size_t number = bed->threads.count - 1;
    uint32_t thread = defs_add(&bed->defs, DEFS_THREAD,
                               &(struct def_thread){1, 100 + number, number, "app", .entry = 0});
    vector_extend(&bed->threads, thread + 1);
    bed_tell(bed, thread, &(struct plain_event){bed->now, EVENT_THREAD_BEGIN, 0, {thread}}, 1);
    return thread;
}

void bed_tell(struct bed *bed, uint32_t thread, const struct plain_event *events, size_t count)
{
    WEFT_SCOPED(memory_drop) struct event *packed = memory_zeroed(count, sizeof *packed);
    VECTOR(uint64_t) fields = {0};
    for (size_t i = 0; i < count; i++) {
        const struct record_layout *layout = record_layout((uint32_t)events[i].kind);
        packed[i] = (struct event){events[i].time, (uint32_t)events[i].kind,
                                   (uint32_t)(layout ? fields.count : events[i].region)};
        for (size_t field = 0; layout && field < layout->field_count; field++)
            vector_push(&fields, events[i].fields[field]);
        vector_push(&bed->threads.items[thread].told, events[i]);
        bed->now = events[i].time > bed->now ? events[i].time : bed->now;
    }
    writer_add_events(bed->writer, &(struct event_batch){thread, count, packed, fields.items});
    vector_fini(&fields);
}

static uint64_t random_magnitude(struct bed *bed, unsigned max_bits)
{
    return bed_random(bed, UINT64_MAX) >> (63 - bed_random(bed, max_bits));
}

static struct plain_event random_record(struct bed *bed, struct actor *actor)
{
    struct plain_event event = {.kind = EVENT_THREAD_CREATE +
                                        bed_random(bed, EVENT_KIND_LIMIT - EVENT_THREAD_CREATE)};
    if (actor->off || (!actor->depth && bed_random(bed, 4) == 0)) {
        event.kind = actor->off ? EVENT_MEASURE_ON : EVENT_MEASURE_OFF;
        actor->off = !actor->off;
    } else if (event.kind == EVENT_MEASURE_OFF || event.kind == EVENT_MEASURE_ON ||
               !record_layout((uint32_t)event.kind)) {
        event.kind = EVENT_VALUE;
    }
    const struct record_layout *layout = record_layout((uint32_t)event.kind);
    for (size_t i = 0; i < layout->field_count; i++) {
        enum defs_table table = schema_field_table(layout->fields[i].type);
        event.fields[i] =
            table ? bed_random(bed, defs_count(&bed->defs, table)) : random_magnitude(bed, 64);
    }
    return event;
}

static struct plain_event random_event(struct bed *bed, struct actor *actor)
{
    uint64_t dice = bed_random(bed, 100);
    if (dice < 12 || actor->off)
        return random_record(bed, actor);
    if (dice < 56 && actor->depth) {
        actor->depth--;
        return (struct plain_event){.kind = dice < 15 ? EVENT_SUSPEND : EVENT_LEAVE};
    }
    uint64_t kind = dice > 97 ? EVENT_CALL : dice > 94 ? EVENT_RESUME : EVENT_ENTER;
    actor->depth += kind != EVENT_CALL;
    return (struct plain_event){.kind = kind,
                                .region = 1 + bed_random(bed, bed->defs.regions.count - 1)};
}

void bed_tell_random(struct bed *bed, uint32_t thread, size_t count)
{
    WEFT_SCOPED(memory_drop) struct plain_event *events = memory_zeroed(count, sizeof *events);
    for (size_t i = 0; i < count; i++) {
        events[i] = random_event(bed, &bed->threads.items[thread]);
        bed->now += random_magnitude(bed, bed_random(bed, 50) ? 9 : 20);
        events[i].time = bed->now;
    }
    bed_tell(bed, thread, events, count);
}

void bed_end_thread(struct bed *bed, uint32_t thread)
{
    struct actor *actor = &bed->threads.items[thread];
    for (; actor->depth; actor->depth--)
        bed_tell(bed, thread, &(struct plain_event){.time = bed->now, .kind = EVENT_SUSPEND}, 1);
    bed_tell(bed, thread, &(struct plain_event){.time = bed->now, .kind = EVENT_THREAD_END}, 1);
    actor->ended = true;
}

void bed_play(struct bed *bed, size_t rounds, size_t batch)
{
    for (size_t round = 0; round < rounds; round++) {
        uint32_t thread = 1 + (uint32_t)bed_random(bed, bed->threads.count);
        if (bed->threads.count > 4)
            thread = (uint32_t)(bed->threads.count - 1 - bed_random(bed, 4));
        if (thread == bed->threads.count || bed->threads.items[thread].ended)
            thread = bed_add_thread(bed);
        if (bed_random(bed, 4) == 0) {
            WEFT_SCOPED(memory_drop) char *name = memory_printf("f%zu", bed->defs.regions.count);
            defs_add(&bed->defs, DEFS_REGION, &(struct def_region){.name = name});
        }
        bed_tell_random(bed, thread, 1 + bed_random(bed, batch));
        if (bed_random(bed, 30) == 0)
            bed_end_thread(bed, thread);
        if (bed_random(bed, 8) == 0)
            bed_flush(bed);
    }
}

static void update_run(struct bed *bed)
{
    struct def_run *run = defs_run(&bed->defs);
    run->end = bed->now;
    run->events = 0;
    VECTOR_EACH (actor, &bed->threads)
        run->events += actor->told.count;
}

void bed_flush(struct bed *bed)
{
    writer_flush(bed->writer);
}

void bed_store_totals(struct bed *bed)
{
    struct weft_error err;
    update_run(bed);
    if (!writer_store_totals(bed->writer, &bed->totals, &err))
        fail_msg("%s", err.text);
}

void bed_close(struct bed *bed)
{
    struct weft_error err;
    for (uint32_t thread = 1; thread < bed->threads.count; thread++)
        if (!bed->threads.items[thread].ended)
            bed_end_thread(bed, thread);
    update_run(bed);
    defs_run(&bed->defs)->finished = 1;
    bool closed = writer_close(bed->writer, &bed->totals, &err);
    bed->writer = NULL;
    if (!closed)
        fail_msg("%s", err.text);
}

void bed_kill(struct bed *bed)
{
    WEFT_SCOPED(buffer_fini) struct buffer events = {0};
    WEFT_SCOPED(buffer_fini) struct buffer totals = {0};
    struct weft_error err;
    bed_load(bed, EVENTS_FILE, &events);
    if (bed_file_size(bed, TOTALS_FILE))
        bed_load(bed, TOTALS_FILE, &totals);
    assert_true(writer_close(bed->writer, &bed->totals, &err));
    bed->writer = NULL;
    assert_true(recording_remove(bed->folder, &err));
    bed_save(bed, EVENTS_FILE, events.items, events.count);
    if (totals.count)
        bed_save(bed, TOTALS_FILE, totals.items, totals.count);
}

static void hear(void *state, const struct event_batch *batch)
{
    struct bed *bed = state;
    vector_extend(&bed->threads, batch->thread + 1);
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        const struct record_layout *layout = record_layout(event->kind);
        struct plain_event plain = {event->time, event->kind, layout ? 0 : event->id, {0}};
        for (size_t i = 0; layout && i < layout->field_count; i++)
            plain.fields[i] = batch->fields[event->id + i];
        vector_push(&bed->threads.items[batch->thread].heard, plain);
    }
}

void bed_replay(struct bed *bed, const struct trace_window *window)
{
    struct weft_error err;
    VECTOR_EACH (actor, &bed->threads)
        actor->heard.count = 0;
    if (!rules_replay(bed->trace, window, hear, bed, &err))
        fail_msg("%s", err.text);
}

void bed_read(struct bed *bed, const struct trace_window *window)
{
    struct weft_error err;
    trace_free(bed->trace);
    bed->trace = NULL;
    if (!trace_open(bed->folder, &bed->trace, &err))
        fail_msg("%s", err.text);
    if (window)
        bed_replay(bed, window);
}

void expect_same_story(const struct story *heard, const struct story *expected)
{
    for (size_t i = 0; i < heard->count && i < expected->count; i++)
        if (memcmp(&heard->items[i], &expected->items[i], sizeof heard->items[i]) != 0)
            fail_msg("event %zu is kind %ju at %ju, not kind %ju at %ju", i, heard->items[i].kind,
                     heard->items[i].time, expected->items[i].kind, expected->items[i].time);
    assert_int_equal(heard->count, expected->count);
}

void bed_expect_all_heard(const struct bed *bed)
{
    VECTOR_EACH (actor, &bed->threads)
        expect_same_story(&actor->heard, &actor->told);
}

void bed_expect_totals(const struct bed *bed)
{
    struct cursor totals;
    assert_true(trace_totals(bed->trace, &totals));
    assert_int_equal(cursor_left(&totals), bed->totals.count);
    assert_memory_equal(totals.at, bed->totals.items, bed->totals.count);
}

// `path` holds, for each depth, a hash of the regions open up to there. Returns the one before.
static uint64_t follow_path(struct id_list *path, const struct plain_event *event)
{
    uint32_t before = path->count ? *vector_last(path) : 0;
    if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME)
        vector_push(path, before * 2654435761u + (uint32_t)event->region);
    else if (path->count && (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND))
        path->count--;
    return before;
}

static bool repairs_make(uint64_t kind)
{
    return kind == EVENT_RESUME || kind == EVENT_SUSPEND || kind == EVENT_THREAD_BEGIN ||
           kind == EVENT_THREAD_END || kind == EVENT_MEASURE_OFF || kind == EVENT_MEASURE_ON;
}

size_t bed_expect_nothing_invented(const struct bed *bed)
{
    size_t matched = 0;
    VECTOR_EACH (actor, &bed->threads) {
        struct id_list heard_path = {0}, told_path = {0};
        size_t at = 0;
        VECTOR_EACH (event, &actor->heard) {
            uint64_t path = follow_path(&heard_path, event);
            if (repairs_make(event->kind))
                continue;
            for (bool found = false; !found; at++) {
                RULE(at < actor->told.count);
                found = follow_path(&told_path, &actor->told.items[at]) == path &&
                        memcmp(event, &actor->told.items[at], sizeof *event) == 0;
            }
            matched++;
        }
        vector_fini(&heard_path);
        vector_fini(&told_path);
    }
    return matched;
}

const char *bed_loss(const struct bed *bed, const char *text)
{
    VECTOR_EACH (note, &trace_defs(bed->trace)->notes)
        if (note->level == NOTE_LOST && strstr(note->text, text))
            return note->text;
    return NULL;
}

void bed_expect_refusal(const char *path, enum weft_errc code, const char *text)
{
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    struct weft_error err;
    assert_false(trace_open(path, &trace, &err) &&
                 trace_replay(trace, WHOLE_RUN, NULL, NULL, &err));
    assert_int_equal(err.code, code);
    if (!strstr(err.text, text))
        fail_msg("\"%s\" does not say \"%s\"", err.text, text);
}

char *bed_path(const struct bed *bed, const char *name)
{
    return memory_printf("%s/%s", bed->folder, name);
}

uint64_t bed_file_size(const struct bed *bed, const char *name)
{
    WEFT_SCOPED(memory_drop) char *path = bed_path(bed, name);
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

void bed_load(const struct bed *bed, const char *name, struct buffer *out)
{
    WEFT_SCOPED(memory_drop) char *path = bed_path(bed, name);
    WEFT_SCOPED(descriptor_drop) int fd = open(path, O_RDONLY);
    out->count = bed_file_size(bed, name);
    vector_reserve(out, out->count);
    assert_int_equal(read(fd, out->items, out->count), out->count);
}

// A new file each time: truncating an old one makes some file systems wait for the disk.
void bed_save(const struct bed *bed, const char *name, const uint8_t *bytes, size_t size)
{
    WEFT_SCOPED(memory_drop) char *path = bed_path(bed, name);
    unlink(path);
    WEFT_SCOPED(descriptor_drop) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    assert_int_equal(write(fd, bytes, size), size);
}

void bed_remove(const struct bed *bed, const char *name)
{
    WEFT_SCOPED(memory_drop) char *path = bed_path(bed, name);
    assert_int_equal(unlink(path), 0);
}

size_t find_chunk(const struct buffer *file, unsigned type, size_t skip)
{
    struct chunk_header header;
    for (size_t at = FILE_HEADER_BYTES;; at += CHUNK_HEADER_BYTES + header.size) {
        assert_true(at + CHUNK_HEADER_BYTES <= file->count);
        assert_true(chunk_header_get(file->items + at, &header));
        if (header.type == type && !skip--)
            return at;
    }
}

void expect_same_defs(const struct defs *read, const struct defs *written)
{
    for (enum defs_table table = DEFS_RUN; table < DEFS_TABLE_LIMIT; table++) {
        const struct schema *schema = schema_of(table);
        assert_int_equal(defs_count(read, table), defs_count(written, table));
        for (size_t id = 0; id < defs_count(read, table); id++) {
            void *got = defs_row(read, table, id), *wanted = defs_row(written, table, id);
            for (size_t i = 0; i < schema->column_count; i++) {
                const struct column *column = &schema->columns[i];
                if (column->type == COLUMN_STRING)
                    assert_string_equal(*column_string(column, got),
                                        *column_string(column, wanted));
                else
                    assert_int_equal(*column_number(column, got), *column_number(column, wanted));
            }
        }
    }
}
