#include "format/chunk.h"
#include "format/writer.h"
#include "import/state.h"

#define BATCH_EVENTS 256
#define NANOSECONDS 1000000000
// A reader holds a message until it has seen both ends, so no thread is written far behind another.
#define FLUSH_EVENTS (1u << 22)

bool builder_open(const char *folder, struct builder **out, struct weft_error *err)
{
    struct builder *builder = *out = NEW(struct builder);
    defs_init(&builder->defs);
    builder->until_flush = FLUSH_EVENTS;
    return writer_open(folder, UINT64_MAX, &builder->defs, &builder->writer, err);
}

struct defs *builder_defs(struct builder *builder)
{
    return &builder->defs;
}

void builder_set_clock(struct builder *builder, uint64_t ticks_per_second)
{
    defs_add(&builder->defs, DEFS_ANCHOR, &(struct def_anchor){0, 0});
    defs_add(&builder->defs, DEFS_ANCHOR, &(struct def_anchor){ticks_per_second, NANOSECONDS});
}

void builder_keep_as_given(struct builder *builder)
{
    builder->keeps_as_given = true;
}

static void hand_over(struct builder *builder, struct strand *strand)
{
    writer_add_events(builder->writer,
                      &(struct event_batch){(uint32_t)(strand - builder->strands.items),
                                            strand->events.count, strand->events.items,
                                            strand->fields.items});
    defs_run(&builder->defs)->events += strand->events.count;
    strand->events.count = strand->fields.count = 0;
}

static void flush(struct builder *builder)
{
    VECTOR_EACH (strand, &builder->strands)
        hand_over(builder, strand);
    writer_flush(builder->writer);
    builder->until_flush = FLUSH_EVENTS;
}

static inline void put(struct builder *builder, struct strand *strand, uint32_t kind, uint32_t id)
{
    vector_push(&strand->events, (struct event){strand->last, kind, id});
    if (strand->events.count == BATCH_EVENTS)
        hand_over(builder, strand);
    if (!--builder->until_flush)
        flush(builder);
}

static void put_record(struct builder *builder, struct strand *strand, uint32_t kind,
                       const void *fields)
{
    size_t start = strand->fields.count, count = record_field_counts[kind];
    vector_reserve(&strand->fields, start + count);
    if (count && fields)
        memcpy(strand->fields.items + start, fields, count * sizeof(uint64_t));
    strand->fields.count += count;
    put(builder, strand, kind, (uint32_t)start);
}

static inline struct strand *strand_of(struct builder *builder, uint32_t thread)
{
    vector_extend(&builder->strands, (size_t)thread + 1);
    return &builder->strands.items[thread];
}

// Moves the thread on to that time. NULL if it has ended.
static inline struct strand *reach(struct builder *builder, uint32_t thread, uint64_t time,
                                   uint64_t creation)
{
    struct strand *strand = strand_of(builder, thread);
    if (strand->has_ended) {
        builder->mended[MENDED_AFTER_END]++;
        return NULL;
    }
    if (time < strand->last || time >= TIME_LIMIT)
        builder->mended[MENDED_TIME]++;
    else
        strand->last = time;
    if (!strand->has_begun) {
        strand->has_begun = true;
        strand->first = strand->last;
        put_record(builder, strand, EVENT_THREAD_BEGIN, &creation);
    }
    return strand;
}

static void open_region(struct builder *builder, struct strand *strand, uint32_t kind,
                        uint32_t region)
{
    if (strand->open.count == EVENT_MAX_DEPTH && kind != EVENT_CALL) {
        strand->too_deep++;
        kind = EVENT_CALL;
    }
    if (kind != EVENT_CALL)
        vector_push(&strand->open, region);
    if (!strand->is_off)
        put(builder, strand, kind, region);
}

static void close_region(struct builder *builder, struct strand *strand, uint32_t kind,
                         uint32_t region)
{
    if (strand->too_deep) {
        strand->too_deep--;
        return;
    }
    size_t depth = strand->open.count;
    while (region && depth && strand->open.items[depth - 1] != region)
        depth--;
    if (!depth) {
        builder->mended[MENDED_LEAVE]++;
        return;
    }
    builder->mended[MENDED_NESTING] += strand->open.count - depth;
    for (; strand->open.count >= depth; strand->open.count--)
        if (!strand->is_off)
            put(builder, strand, strand->open.count == depth ? kind : EVENT_SUSPEND, 0);
}

void builder_step(struct builder *builder, uint32_t thread, uint64_t time, enum event_kind kind,
                  uint32_t region)
{
    struct strand *strand = reach(builder, thread, time, 0);
    if (strand && (kind == EVENT_LEAVE || kind == EVENT_SUSPEND))
        close_region(builder, strand, kind, region);
    else if (strand)
        open_region(builder, strand, kind, region);
}

void builder_enter(struct builder *builder, uint32_t thread, uint64_t time, uint32_t region)
{
    builder_step(builder, thread, time, EVENT_ENTER, region);
}

void builder_leave(struct builder *builder, uint32_t thread, uint64_t time, uint32_t region)
{
    builder_step(builder, thread, time, EVENT_LEAVE, region);
}

uint64_t builder_time(struct builder *builder, uint32_t thread)
{
    return strand_of(builder, thread)->last;
}

const struct id_list *builder_open_regions(struct builder *builder, uint32_t thread)
{
    return &strand_of(builder, thread)->open;
}

static void suspend_all(struct builder *builder, struct strand *strand)
{
    for (size_t i = 0; i < strand->open.count && !strand->is_off; i++)
        put(builder, strand, EVENT_SUSPEND, 0);
}

static void set_measuring(struct builder *builder, struct strand *strand, bool off)
{
    if (strand->is_off == off)
        return;
    suspend_all(builder, strand);
    put_record(builder, strand, off ? EVENT_MEASURE_OFF : EVENT_MEASURE_ON, NULL);
    strand->is_off = off;
    for (size_t i = 0; i < strand->open.count && !off; i++)
        put(builder, strand, EVENT_RESUME, strand->open.items[i]);
}

static void strand_fini(struct strand *strand)
{
    vector_fini(&strand->open);
    vector_fini(&strand->events);
    vector_fini(&strand->fields);
}

static void end_thread(struct builder *builder, struct strand *strand)
{
    suspend_all(builder, strand);
    put_record(builder, strand, EVENT_THREAD_END, NULL);
    hand_over(builder, strand);
    strand_fini(strand);
    strand->has_ended = true;
}

void builder_record(struct builder *builder, uint32_t thread, uint64_t time, enum event_kind kind,
                    const void *fields)
{
    uint64_t own[RECORD_MAX_FIELDS] = {0};
    if (record_field_counts[kind])
        memcpy(own, fields, record_field_counts[kind] * sizeof *own);
    struct strand *strand = reach(builder, thread, time, kind == EVENT_THREAD_BEGIN ? own[0] : 0);
    if (!strand || kind == EVENT_THREAD_BEGIN)
        return;
    if (kind == EVENT_THREAD_END) {
        end_thread(builder, strand);
    } else if (kind == EVENT_MEASURE_OFF || kind == EVENT_MEASURE_ON) {
        set_measuring(builder, strand, kind == EVENT_MEASURE_OFF);
    } else {
        uint64_t process = builder->defs.threads.items[thread].process;
        if (!builder->keeps_as_given)
            numbering_apply(&builder->numbering, (uint32_t)process,
                            (uint32_t)builder->defs.processes.items[process].rank, kind, own);
        if (!strand->is_off)
            put_record(builder, strand, kind, own);
    }
}

uint64_t builder_number_message(struct builder *builder, uint32_t communicator, uint32_t sender,
                                uint32_t receiver, uint32_t tag)
{
    return numbering_pair(&builder->numbering,
                          (struct channel_name){communicator, sender, receiver, tag});
}

static void end_all(struct builder *builder)
{
    struct defs *defs = &builder->defs;
    WEFT_SCOPED(memory_drop) bool *seen = memory_zeroed(defs->processes.count, sizeof *seen);
    VECTOR_EACH (strand, &builder->strands) {
        if (!strand->has_begun)
            continue;
        if (!strand->has_ended)
            end_thread(builder, strand);
        if (builder->keeps_as_given)
            continue;
        uint64_t id = defs->threads.items[strand - builder->strands.items].process;
        struct def_process *process = &defs->processes.items[id];
        if (!seen[id] || strand->first < process->begin)
            process->begin = strand->first;
        seen[id] = true;
        if (strand->last > process->end)
            process->end = strand->last;
        if (strand->last > defs_run(defs)->end)
            defs_run(defs)->end = strand->last;
        defs_touch(defs, DEFS_PROCESS, (uint32_t)id);
    }
}

static bool close_writer(struct builder *builder, struct weft_error *err)
{
    struct writer *writer = builder->writer;
    builder->writer = NULL;
    return !writer || writer_close(writer, &(struct buffer){0}, err);
}

bool builder_close(struct builder *builder, struct weft_error *err)
{
    struct def_run *run = defs_run(&builder->defs);
    if (builder->defs.anchors.count == 1 && !builder->keeps_as_given)
        builder_set_clock(builder, NANOSECONDS);
    if (!builder->keeps_as_given && (!run->tool || !*run->tool))
        run->tool = defs_string(&builder->defs, "another tool");
    end_all(builder);
    builder_add_notes(builder);
    run->finished |= !builder->keeps_as_given;
    if (!close_writer(builder, err))
        return false;
    if (!run->events)
        return weft_fail(err, WEFT_ERR_USAGE, "the trace has no events");
    return !run->events_until ||
           weft_fail(err, WEFT_ERR_SYSTEM,
                     "there is no room for its temporary copy; set TMPDIR to another place");
}

void builder_drop(struct builder **variable)
{
    struct builder *builder = *variable;
    if (!builder)
        return;
    close_writer(builder, &(struct weft_error){0});
    VECTOR_EACH (strand, &builder->strands)
        strand_fini(strand);
    vector_fini(&builder->strands);
    vector_fini(&builder->skipped);
    numbering_fini(&builder->numbering);
    map_fini(&builder->rows);
    map_fini(&builder->thread_counts);
    map_fini(&builder->skipped_by_hash);
    defs_fini(&builder->defs);
    free(builder);
}
