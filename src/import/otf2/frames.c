// Entering and leaving regions, and the records that wait for their call to return.
#include "import/otf2/reader.h"

#define MAX_DEFERRED 4096
#define MAX_CUT_FRAMES 1024 // a Leave for a region further down is taken for a stray one

void lane_put(struct lane *lane, uint64_t time, enum event_kind kind, const void *fields)
{
    if (lane->thread)
        builder_record(lane->reader->builder, lane->thread, time, kind, fields);
}

uint64_t lane_back_to(const struct lane *lane, uint64_t time)
{
    uint64_t latest = builder_time(lane->reader->builder, lane->thread);
    return time > latest ? time : latest;
}

static void put_deferred(struct lane *lane)
{
    size_t first = lane->deferred.count;
    while (first && lane->deferred.items[first - 1].depth >= lane->frames.count)
        first--;
    for (size_t i = first; i < lane->deferred.count; i++)
        lane_put(lane, lane->time, lane->deferred.items[i].kind, lane->deferred.items[i].fields);
    lane->deferred.count = first;
}

void lane_defer(struct lane *lane, enum event_kind kind, const void *fields)
{
    vector_reserve(&lane->deferred, lane->deferred.count + 1);
    struct deferred *record = &lane->deferred.items[lane->deferred.count++];
    record->depth = lane->frames.count;
    record->kind = kind;
    memcpy(record->fields, fields, record_field_counts[kind] * sizeof *record->fields);
    if (lane_region(lane)->role != ROLE_CALL || lane->deferred.count > MAX_DEFERRED)
        put_deferred(lane);
}

void lane_push(struct lane *lane, uint64_t time, enum event_kind kind, struct frame frame)
{
    bool is_function =
        frame.region && lane->reader->defs->regions.items[frame.region].role == ROLE_FUNCTION;
    frame.function = is_function ? frame.region : vector_last(&lane->frames)->function;
    frame.entered = time;
    if (frame.region && lane->thread)
        builder_step(lane->reader->builder, lane->thread, time, kind, frame.region);
    frame.region = kind == EVENT_CALL ? 0 : frame.region;
    vector_push(&lane->frames, frame);
}

// The frame stays, for the Leave that is to come.
static void end_region(struct lane *lane, enum event_kind kind)
{
    struct frame *frame = vector_last(&lane->frames);
    if (lane->deferred.count)
        put_deferred(lane);
    if (frame->region && lane->thread)
        builder_step(lane->reader->builder, lane->thread, lane->time, kind, frame->region);
    frame->region = 0;
}

void lane_pop(struct lane *lane, enum event_kind kind)
{
    const struct frame *frame = vector_last(&lane->frames);
    if (frame->shape == SHAPE_TASK || frame->shape == SHAPE_TEAM)
        teams_leaving(lane);
    if (frame->source && frame->source->deed == DEED_INIT)
        lane->reader->defs->processes.items[lane->process].joined = lane->time;
    else if (frame->source && frame->source->deed == DEED_FINALIZE)
        communicators_finalize(lane, kind);
    else if (frame->source && frame->source->deed)
        locks_leaving(lane);
    end_region(lane, kind);
    lane->frames.count--;
    if (frame->shape >= SHAPE_LIFE)
        tasks_left(lane, &(struct frame){.shape = frame->shape, .entered = frame->entered}, kind);
}

void lane_pop_above(struct lane *lane, size_t count)
{
    while (lane->frames.count > count)
        lane_pop(lane, EVENT_SUSPEND);
}

static void enter(struct lane *lane, uint64_t id)
{
    const struct otf2_region *source = region_find(lane, id);
    if (!source)
        return;
    if (lane->counting)
        metrics_flush(lane);
    uint64_t record = lane_extra(lane, EXTRA_RECORD);
    if (record >= EVENT_FIRST_RECORD) {
        tasks_enter(lane, source);
        return;
    }
    if (vector_last(&lane->frames)->shape == SHAPE_IDLE && !lane->teams.count)
        lane_pop(lane, EVENT_LEAVE);
    if (source->shape == SHAPE_BODY && lane_region(lane)->role >= ROLE_CRITICAL &&
        lane_region(lane)->role <= ROLE_ORDERED)
        end_region(lane, EVENT_LEAVE);
    uint32_t region = region_of_entry(lane, source);
    if (lane->teams.count && teams_enter(lane, source, region))
        return;
    enum event_kind kind = record == EVENT_CALL            ? EVENT_CALL
                           : lane_has(lane, EXTRA_RESUMED) ? EVENT_RESUME
                                                           : EVENT_ENTER;
    lane_push(lane, lane->time, kind, (struct frame){source, region, .shape = source->shape});
    if (source->shape)
        teams_entered(lane);
    if (source->deed)
        locks_entered(lane);
}

static void leave(struct lane *lane, uint64_t id)
{
    size_t depth = lane->frames.count - 1, cut = 0;
    for (; depth && lane->frames.count - depth < MAX_CUT_FRAMES; depth--) {
        const struct otf2_region *source = lane->frames.items[depth].source;
        if (source && source->id == id)
            break;
        cut += source && source->region;
    }
    const struct otf2_region *source = lane->frames.items[depth].source;
    if (!source || source->id != id) {
        source = region_find(lane, id);
        lane->reader->misnested += source && source->region;
        return;
    }
    if (lane->counting)
        metrics_flush(lane);
    lane->reader->misnested += cut;
    lane_pop_above(lane, depth + 1);
    lane_pop(lane, lane_extra(lane, EXTRA_RECORD) == EVENT_SUSPEND ? EVENT_SUSPEND : EVENT_LEAVE);
    if (source->shape == SHAPE_PARALLEL)
        teams_left_parallel(lane);
}

void frames_enter(struct lane *lane, const uint64_t *fields)
{
    enter(lane, fields[0]);
}

void frames_leave(struct lane *lane, const uint64_t *fields)
{
    leave(lane, fields[0]);
}

// With unwinding, Score-P names a whole stack. Its innermost region is the one that was measured.
void frames_enter_context(struct lane *lane, const uint64_t *fields)
{
    const struct otf2_context *context = CATALOG_FIND(&lane->reader->catalog.contexts, fields[0]);
    if (context)
        enter(lane, context->region);
    else
        lane_skip(lane);
}

void frames_leave_context(struct lane *lane, const uint64_t *fields)
{
    const struct otf2_context *context = CATALOG_FIND(&lane->reader->catalog.contexts, fields[0]);
    if (context)
        leave(lane, context->region);
    else
        lane_skip(lane);
}

// The event that filled the tracer's buffer comes next, and has the time at which the flush began.
void frames_flush(struct lane *lane, const uint64_t *fields)
{
    uint64_t begin = lane->event.record.time;
    lane->flush_begin = lane->time;
    lane->flush_ticks = fields[0] > begin ? fields[0] - begin : 0;
}

void frames_show_flush(struct lane *lane)
{
    struct builder *builder = lane->reader->builder;
    uint64_t begin = lane_back_to(lane, lane->flush_begin), passed = lane->time - lane->flush_begin;
    uint64_t end = lane->flush_begin + (lane->flush_ticks < passed ? lane->flush_ticks : passed);
    lane->flush_ticks = 0;
    if (!lane->thread || end <= begin)
        return;
    uint32_t region =
        builder_region(builder, (struct def_region){"trace buffer flush", .role = ROLE_PSEUDO,
                                                    .model = MODEL_TOOL, .state = STATE_TOOL});
    builder_enter(builder, lane->thread, begin, region);
    builder_leave(builder, lane->thread, end, region);
}

void frames_switch_measuring(struct lane *lane, const uint64_t *fields)
{
    lane_put(lane, lane->time, fields[0] == MEASUREMENT_OFF ? EVENT_MEASURE_OFF : EVENT_MEASURE_ON,
             NULL);
}
