// Puts the tracks of user-level threads in Weft's export back on the threads that ran them.
//
// A thread's region "run" says when a task's events are its own. A switch has several events of one
// time on two lanes, so the thread's lane moves the task's on by itself then.
#include "format/tasks.h"
#include "import/otf2/reader.h"

static uint64_t track_key(const struct lane *lane, uint64_t task)
{
    return reader_key(KEY_TRACK, lane->process, task, 0);
}

static bool enters(const struct lane *lane, uint64_t time, enum event_kind record)
{
    return lane->has_event && lane->time <= time && lane->event.record.type == OTF2_Enter &&
           lane_extra(lane, EXTRA_RECORD) == record;
}

static size_t count_shown(const struct lane *lane)
{
    size_t count = 0;
    VECTOR_EACH (frame, &lane->frames)
        count += frame->region != 0;
    return count;
}

// Has the thread's stream go from so many of the lane's regions to so many.
static void show(const struct lane *lane, uint32_t thread, uint64_t time, size_t from, size_t to)
{
    struct builder *builder = lane->reader->builder;
    for (size_t i = to; i < from; i++)
        builder_step(builder, thread, time, EVENT_SUSPEND, 0);
    size_t count = 0;
    VECTOR_EACH (frame, &lane->frames)
        if (frame->region && ++count > from && count <= to)
            builder_step(builder, thread, time, EVENT_RESUME, frame->region);
}

static void begin_life(struct lane *lane)
{
    struct reader *reader = lane->reader;
    lane->life = (struct life){0};
    detail_fields(lane, EVENT_TASK_NAME, &lane->life.name);
    map_put(&reader->open, track_key(lane, lane->life.name.task),
            (size_t)(lane - reader->lanes.items) + 1);
    if (lane->life.name.thread && !lane_has(lane, EXTRA_RESUMED))
        BUILDER_RECORD(reader->builder, (uint32_t)lane->life.name.thread, lane->time, TASK_NEW,
                       lane->life.name.task);
}

static void put_name(struct lane *track, uint32_t thread, uint64_t time)
{
    if (!track->life.is_named)
        builder_record(track->reader->builder, thread, time, EVENT_TASK_NAME, &track->life.name);
    track->life.is_named = true;
}

static void end_life(struct lane *lane, enum event_kind kind)
{
    struct life *life = &lane->life;
    map_remove(&lane->reader->open, track_key(lane, life->name.task));
    life->is_over = true;
    life->state = kind == EVENT_LEAVE ? TASK_ENDED : life->state;
    uint32_t thread = life->host ? 0 : lane_find_thread(lane);
    if (!thread)
        return;
    put_name(lane, thread, lane->time);
    BUILDER_RECORD(lane->reader->builder, thread, lane->time, TASK_LEFT, life->name.task,
                   life->name.entry, life->state, life->arrival.blocked, life->arrival.ready,
                   life->arrival.object, 0);
}

static struct record_TASK_OUT read_wait(struct lane *lane)
{
    struct record_TASK_OUT out = {lane->life.name.task, 0, 0, 0, 0};
    detail_fields(lane, EVENT_TASK_OUT, &out);
    return out;
}

static void begin_wait(struct lane *lane)
{
    struct life *life = &lane->life;
    life->state = read_wait(lane).state;
    if (life->state != TASK_BLOCKED)
        return;
    detail_fields(lane, EVENT_TASK_IN, &life->arrival);
    life->arrival.waker = lane_extra(lane, EXTRA_WAKER);
}

static void end_run(struct lane *lane)
{
    struct lane *track = lane->guest;
    if (!track)
        return;
    struct life *life = &track->life;
    lane->guest = NULL;
    life->state = TASK_READY;
    uint32_t function = vector_last(&track->frames)->function; // a life's end closes its regions
    while (track->has_event && track->time <= lane->time && !life->is_over &&
           !enters(track, lane->time, EVENT_TASK_OUT) &&
           !enters(track, lane->time, EVENT_TASK_NAME))
        lane_step(track);
    struct record_TASK_OUT out = {life->name.task, life->state, 0, 0, 0};
    if (!life->is_over && enters(track, lane->time, EVENT_TASK_OUT))
        out = read_wait(track);
    out.state = out.state <= TASK_ENDED ? out.state : TASK_READY;
    function = life->is_over ? function : vector_last(&track->frames)->function;
    out.site = lane->reader->defs->regions.items[function].site;
    lane_put(lane, lane->time, EVENT_TASK_OUT, &out);
    show(track, lane->thread, lane->time, count_shown(track), 0);
    track->thread = 0;
    life->host = NULL;
    lane->is_switching = true;
    lane->switch_time = lane->time;
}

static void begin_run(struct lane *lane)
{
    struct reader *reader = lane->reader;
    struct record_TASK_IN in = {0};
    detail_fields(lane, EVENT_TASK_IN, &in);
    size_t place = map_get(&reader->open, track_key(lane, in.task));
    end_run(lane);
    if (!place) {
        builder_skip(reader->builder, "runs of tasks that have no track", 1);
        return;
    }
    struct lane *track = &reader->lanes.items[place - 1];
    struct life *life = &track->life;
    if (life->host) { // it leaves another thread at this very time
        uint64_t next_time = life->host->time;
        struct lane *host = life->host;
        host->time = lane->time;
        end_run(host);
        host->time = next_time;
    }
    if (track->has_event && track->time <= lane->time && track->event.record.type == OTF2_Leave &&
        vector_last(&track->frames)->shape == SHAPE_AWAY)
        lane_step(track);

    if (!lane->is_switching)
        lane->away_since = lane->time;
    size_t own = count_shown(lane), base = lane_extra(lane, EXTRA_BASE);
    base = base < own ? base : own;
    show(lane, lane->thread, lane->time, own > lane->suspended ? own - lane->suspended : 0, base);
    lane->suspended = own - base;
    life->arrival.task = in.task;
    life->arrival.entry = life->name.entry;
    life->arrival.depth = count_shown(track);
    life->arrival.flags = lane_has(lane, EXTRA_RESUMED) ? 0 : in.flags;
    show(track, lane->thread, lane->time, 0, life->arrival.depth);
    lane_put(lane, lane->time, EVENT_TASK_IN, &life->arrival);
    put_name(track, lane->thread, lane->time);
    life->arrival = (struct record_TASK_IN){0};
    life->host = lane;
    track->thread = lane->thread;
    lane->guest = track;
    lane->is_switching = false;
}

void tasks_settle(struct lane *lane)
{
    if (enters(lane, lane->switch_time, EVENT_TASK_IN))
        return;
    size_t own = count_shown(lane), depth = own < lane->suspended ? own : lane->suspended;
    show(lane, lane->thread, lane->switch_time, own - depth, own);
    lane_put(lane, lane->switch_time, EVENT_TASK_IN,
             &(struct record_TASK_IN){.depth = depth,
                                      .blocked = lane->switch_time > lane->away_since
                                                     ? lane->switch_time - lane->away_since
                                                     : 0,
                                      .flags = TASK_IN_SEEN});
    lane->suspended = 0;
    lane->is_switching = false;
}

void tasks_enter(struct lane *lane, const struct otf2_region *source)
{
    uint64_t record = lane->extras[EXTRA_RECORD];
    enum shape shape = SHAPE_PLAIN;
    if (record == EVENT_TASK_IN && lane->is_thread) {
        begin_run(lane);
        shape = SHAPE_RUN;
    } else if (record == EVENT_TASK_NAME && !lane->is_thread && lane->frames.count == 1 &&
               !lane->life.host) {
        begin_life(lane);
        shape = SHAPE_LIFE;
    } else if (record == EVENT_TASK_OUT && !lane->is_thread) {
        begin_wait(lane);
        shape = SHAPE_AWAY;
    }
    lane_push(lane, lane->time, EVENT_ENTER, (struct frame){source, .shape = shape});
}

void tasks_left(struct lane *lane, const struct frame *frame, enum event_kind kind)
{
    struct life *life = &lane->life;
    uint64_t ticks = lane->time > frame->entered ? lane->time - frame->entered : 0;
    if (frame->shape == SHAPE_RUN)
        end_run(lane);
    else if (frame->shape == SHAPE_LIFE)
        end_life(lane, kind);
    else if (life->state == TASK_BLOCKED)
        life->arrival.blocked += ticks;
    else if (life->state == TASK_READY)
        life->arrival.ready += ticks;
}
