// Turns a thread's records into marks. What only a later record tells, such as the message that a
// posted receive will take, is patched into the tape, so that matching never has to wait.
#include "format/counters.h"
#include "format/tasks.h"
#include "trace/edges/lane.h"

#include <math.h>

#define LARGE_BYTES 32768        // from here on, a send is taken to need its receive
#define MOST_REQUESTS (1u << 16) // past it, they are taken to have ended in calls with no records
#define MOST_HOLDS 64
#define TAG_BITS UINT64_C(3)

enum request_tag {
    REQUEST_OF_SEND = 1,
    REQUEST_OF_LARGE_SEND,
    REQUEST_OF_MEETING,
};

enum key_space {
    KEYS_OF_TEAMS = 1,
    KEYS_OF_TASKS,
    KEYS_OF_IMPLICIT_TASKS,
    KEYS_OF_CREATIONS,
    KEYS_OF_BARRIERS,
    KEYS_OF_MEETINGS,
    KEYS_OF_CHANNELS,
};

#define FIELDS(name) EVENT_FIELDS(batch, event, name)
#define MARK(...) lane_mark(lane, event->time, (struct mark){__VA_ARGS__})

static const struct defs *defs_of(const struct lane *lane)
{
    return lane->worker->course->defs;
}

static uint64_t key_in_process(const struct lane *lane, enum key_space space, uint64_t number)
{
    return key_with(lane->process << 8 | space, number);
}

static uint64_t task_key(const struct lane *lane, uint64_t task)
{
    return (uint32_t)task ? key_in_process(lane, KEYS_OF_TASKS, (uint32_t)task)
                          : key_in_process(lane, KEYS_OF_IMPLICIT_TASKS, lane->thread);
}

static uint64_t team_key(const struct lane *lane, uint64_t team)
{
    return key_in_process(lane, KEYS_OF_TEAMS, (uint32_t)team);
}

// It is never 0, and has room for a tag.
static uint64_t numbered_key(uint64_t series, uint64_t sequence)
{
    return (key_with(series, sequence) & ~TAG_BITS) | (TAG_BITS + 1);
}

static void remember(struct map *map, uint64_t request, uint64_t value)
{
    if (map->count >= MOST_REQUESTS)
        map_fini(map);
    map_put(map, request, value);
}

void lane_note_written(struct lane *lane, const struct mark *mark, uint64_t position)
{
    if (mark->kind == MARK_POST) {
        remember(&lane->posts, mark->value, position);
    } else if (mark->kind == MARK_RECEIVE && mark->value) {
        remember(&lane->unnumbered, mark->value, position);
    } else if (mark->kind == MARK_PROBE || mark->kind == MARK_IDLE ||
               mark->kind == MARK_TASK_BEGIN) {
        lane->question = mark->kind;
        lane->question_at = position;
    }
}

static void patch(struct lane *lane, uint64_t position, struct mark mark)
{
    tape_patch(lane->tape, position, mark.head);
    tape_patch(lane->tape, position + 1, mark.key);
}

static bool answer(struct lane *lane, struct mark mark)
{
    if (lane->question != mark.kind)
        return false;
    patch(lane, lane->question_at, mark);
    lane->question = MARK_NOTHING;
    return true;
}

static uint64_t channel_key(const struct lane *lane, const struct record_SEND *message, bool sends)
{
    uint64_t ends = sends ? lane->rank << 32 ^ message->peer : message->peer << 32 ^ lane->rank;
    return key_with(key_with(message->communicator << 8 | KEYS_OF_CHANNELS, ends),
                    (uint32_t)message->tag) |
           1;
}

static struct mark message_mark(const struct lane *lane, const struct record_SEND *message,
                                bool sends)
{
    bool is_known = message->sequence && message->communicator;
    return (struct mark){
        .kind = sends ? MARK_SEND : MARK_RECEIVE,
        .op = sends == !message->request,
        .flag = message->bytes >= LARGE_BYTES,
        .peer = mark_peer(message->peer),
        .key = is_known ? numbered_key(channel_key(lane, message, sends), message->sequence) : 0};
}

static void take_send(struct lane *lane, uint64_t time, const struct record_SEND *send)
{
    struct mark mark = message_mark(lane, send, true);
    if (send->request && mark.key)
        remember(&lane->requests, send->request,
                 mark.key | (mark.flag ? REQUEST_OF_LARGE_SEND : REQUEST_OF_SEND));
    lane_mark(lane, time, mark);
}

static void take_receive(struct lane *lane, uint64_t time, const struct record_SEND *receive)
{
    struct mark mark = message_mark(lane, receive, false), earlier = mark;
    earlier.kind = MARK_PROBE;
    answer(lane, earlier);
    if (receive->request && !mark.key) {
        mark.value = receive->request;
        remember(&lane->channels, receive->request, channel_key(lane, receive, false));
    } else if (receive->request) {
        uint64_t position = map_remove(&lane->posts, receive->request);
        earlier.kind = MARK_POST;
        if (position)
            patch(lane, position, earlier);
    }
    lane_mark(lane, time, mark);
}

static void take_number(struct lane *lane, const struct record_RECEIVE_NUMBER *number)
{
    uint64_t channel = map_remove(&lane->channels, number->request);
    uint64_t positions[] = {map_remove(&lane->unnumbered, number->request),
                            channel ? map_remove(&lane->posts, number->request) : 0};
    if (!channel)
        return;
    uint64_t key = numbered_key(channel, number->sequence);
    for (size_t i = 0; i < COUNT_OF(positions); i++)
        if (positions[i])
            tape_patch(lane->tape, positions[i] + 1, key);
    VECTOR_EACH (mark, &lane->marks)
        if (mark->kind == MARK_RECEIVE && !mark->key && mark->value == number->request)
            mark->key = key;
}

static void take_request_end(struct lane *lane, uint64_t time, const struct record_REQUEST_END *end)
{
    uint64_t value = map_remove(&lane->requests, end->request), tag = value & TAG_BITS;
    if (!value)
        map_remove(&lane->posts, end->request);
    if (value && end->outcome == REQUEST_DONE)
        lane_mark(
            lane, time,
            (struct mark){.kind = tag == REQUEST_OF_MEETING ? MARK_MEETING_DONE : MARK_SEND_DONE,
                          .flag = tag == REQUEST_OF_LARGE_SEND,
                          .key = value & ~TAG_BITS});
}

static bool is_world(const struct lane *lane, uint64_t communicator)
{
    return communicator &&
           defs_of(lane)->communicators.items[communicator].kind == COMMUNICATOR_WORLD;
}

static void take_collective(struct lane *lane, uint64_t time,
                            const struct record_COLLECTIVE *record)
{
    uint64_t communicator = record->communicator
                                ? record->communicator
                                : defs_of(lane)->windows.items[record->window].communicator;
    lane->ends_runtime |= lane->call_depth && record->operation == COLLECTIVE_DESTROY &&
                          !record->window && is_world(lane, communicator);
    if (record->operation >= COLLECTIVE_LIMIT || !communicator ||
        (record->request && !record->sequence))
        return;
    uint64_t series = key_with(communicator << 8 | KEYS_OF_MEETINGS, record->window);
    struct mark mark = {.kind = record->request ? MARK_MEETING_START : MARK_MEETING,
                        .op = record->operation,
                        .flag = !record->sequence,
                        .peer = mark_peer(record->root),
                        .scope = communicator,
                        .key = numbered_key(series, record->sequence),
                        .value = record->window};
    if (record->request)
        remember(&lane->requests, record->request, mark.key | REQUEST_OF_MEETING);
    lane_mark(lane, time, mark);
}

static void take_one_sided(struct lane *lane, const struct event_batch *batch,
                           const struct event *event)
{
    uint64_t window = batch->fields[event->id];
    if (event->kind == EVENT_RMA_ACCESS) {
        const struct record_RMA_ACCESS *access = FIELDS(RMA_ACCESS);
        MARK(.kind = MARK_ACCESS, .scope = window, .peer = mark_peer(access->target),
             .key = access->offset, .value = access->extent ? access->extent : access->bytes);
    } else if (event->kind == EVENT_RMA_COMPLETE) {
        MARK(.kind = MARK_COMPLETE, .scope = window,
             .peer = mark_peer(FIELDS(RMA_COMPLETE)->target));
    } else if (event->kind == EVENT_RMA_SYNC) {
        const struct record_RMA_SYNC *sync = FIELDS(RMA_SYNC);
        if (sync->kind != RMA_SYNC_MEMORY)
            MARK(.kind = MARK_SIGNAL, .scope = window, .peer = mark_peer(sync->peer),
                 .key = sync->id, .flag = sync->kind == RMA_SYNC_NOTIFY_IN);
    } else if (event->kind == EVENT_RMA_GROUP_SYNC) {
        const struct record_RMA_GROUP_SYNC *sync = FIELDS(RMA_GROUP_SYNC);
        if (sync->step <= RMA_GROUP_MEET)
            MARK(.kind = MARK_GROUP_SYNC, .scope = window, .key = sync->group, .op = sync->step);
    } else if (event->kind == EVENT_RMA_LOCK) {
        const struct record_RMA_LOCK *lock = FIELDS(RMA_LOCK);
        if (lock->step <= RMA_LOCK_RELEASE)
            MARK(.kind = MARK_RMA_LOCK, .scope = window, .peer = mark_peer(lock->target),
                 .key = lock->id, .op = lock->step, .flag = lock->shared != 0);
    } else {
        MARK(.kind = MARK_WATCH, .scope = window, .key = FIELDS(RMA_WAIT_CHANGE)->offset);
    }
}

static struct mark *open_mark(struct lane *lane, enum mark_kind kind)
{
    VECTOR_EACH (mark, &lane->marks)
        if (mark->kind == kind)
            return mark;
    return NULL;
}

static void take_hold(struct lane *lane, uint64_t time, uint64_t object)
{
    struct mark *asked = open_mark(lane, MARK_LOCK);
    if (asked)
        asked->flag = false;
    else if (open_mark(lane, MARK_NOTIFIED))
        lane_mark(lane, time, (struct mark){.kind = MARK_RELOCK, .scope = object});
    if (lane->holds.count == MOST_HOLDS)
        lane->holds.count = 0;
    vector_push(&lane->holds, (struct hold){object, time});
}

static void take_release(struct lane *lane, uint64_t time, uint64_t object)
{
    struct mark mark = {.kind = MARK_RELEASE, .scope = object};
    for (size_t i = lane->holds.count; i--;) {
        if (lane->holds.items[i].object == object) {
            mark.value = time - lane->holds.items[i].since;
            lane->holds.items[i] = lane->holds.items[--lane->holds.count];
            break;
        }
    }
    lane_mark(lane, time, mark);
}

// A wait's mark says that it failed until a record says otherwise.
static void take_sync(struct lane *lane, const struct event_batch *batch, const struct event *event)
{
    uint64_t object = batch->fields[event->id];
    if (event->kind == EVENT_LOCK_ASK && lane->call_depth) {
        lane->call_site = (uint32_t)FIELDS(LOCK_ASK)->site;
        MARK(.kind = MARK_LOCK, .scope = object, .peer = FIELDS(LOCK_ASK)->holder, .flag = true);
    } else if (event->kind == EVENT_LOCK_HOLD) {
        take_hold(lane, event->time, object);
    } else if (event->kind == EVENT_LOCK_RELEASE) {
        take_release(lane, event->time, object);
    } else if (event->kind == EVENT_WAIT_BEGIN && lane->call_depth) {
        lane->call_site = (uint32_t)FIELDS(WAIT_BEGIN)->site;
        if (defs_of(lane)->objects.items[object].type == OBJECT_CONDITION)
            lane->facts->condition = (uint32_t)object;
        if (defs_of(lane)->objects.items[object].type == OBJECT_BARRIER)
            MARK(.kind = MARK_BARRIER, .scope = object,
                 .key = key_in_process(lane, KEYS_OF_BARRIERS, object));
        else
            MARK(.kind = MARK_NOTIFIED, .scope = object, .flag = true);
    } else if (event->kind == EVENT_WAIT_END) {
        struct mark *mark = open_mark(lane, MARK_NOTIFIED);
        bool failed = FIELDS(WAIT_END)->failed != 0;
        if (mark)
            mark->flag = failed;
        else if (lane->call_depth && lane->written == lane->facts->begin &&
                 defs_of(lane)->objects.items[object].type != OBJECT_BARRIER)
            MARK(.kind = MARK_NOTIFIED, .scope = object, .flag = failed); // begun before the course
    } else if (event->kind == EVENT_NOTIFY) {
        MARK(.kind = MARK_NOTIFY, .scope = object);
    }
}

static void take_openmp(struct lane *lane, const struct event_batch *batch,
                        const struct event *event)
{
    struct frame *top = vector_last(&lane->frames);
    uint64_t number = batch->fields[event->id];
    struct mark begin = {.kind = MARK_TASK_BEGIN, .key = task_key(lane, number)};
    switch (event->kind) {
    case EVENT_TEAM_FORK:
        MARK(.kind = MARK_FORK, .key = team_key(lane, number));
        break;
    case EVENT_TEAM_BEGIN:
        top->team = (uint32_t)number;
        top->task = 0;
        lane->facts->in_team |= FIELDS(TEAM_BEGIN)->size > 1;
        answer(lane, (struct mark){.kind = MARK_IDLE, .key = team_key(lane, number)});
        MARK(.kind = MARK_MEMBER, .key = team_key(lane, number), .value = FIELDS(TEAM_BEGIN)->size);
        break;
    case EVENT_TEAM_JOIN:
        MARK(.kind = MARK_TEAM_JOIN, .key = team_key(lane, number));
        break;
    case EVENT_TEAM_BARRIER:
        top->team = (uint32_t)number;
        top->barrier = (uint32_t)FIELDS(TEAM_BARRIER)->sequence + 1;
        top->detail = FIELDS(TEAM_BARRIER)->implicit ? DETAIL_IMPLICIT : DETAIL_EXPLICIT;
        break;
    case EVENT_TASK_CREATE:
        MARK(.kind = MARK_TASK_MADE, .key = begin.key,
             .value = task_key(lane, FIELDS(TASK_CREATE)->parent));
        break;
    case EVENT_TASK_DEPEND:
        MARK(.kind = MARK_TASK_DEPEND, .key = begin.key, .value = FIELDS(TASK_DEPEND)->address,
             .flag = FIELDS(TASK_DEPEND)->mode != DEPEND_IN);
        break;
    case EVENT_TASK_BEGIN:
        top->task = (uint32_t)number;
        if (lane->now != lane->written || !answer(lane, begin))
            lane_mark(lane, event->time, begin);
        break;
    case EVENT_TASK_END:
        MARK(.kind = MARK_TASK_DONE, .key = begin.key);
        break;
    default:
        break;
    }
}

// A thread that had no task, and takes one that has only just been woken, was waiting for that.
static void take_arrival(struct lane *lane, uint64_t time, const struct record_TASK_IN *in)
{
    bool is_woken = in->flags & TASK_IN_WOKEN;
    const struct mark marks[] = {
        {.kind = MARK_ABSENCE,
         .scope = in->object,
         .flag = is_woken,
         .key = in->waker,
         .value = in->blocked},
        {.kind = MARK_FIBER_IN,
         .flag = (in->flags & TASK_IN_UNSURE) != 0,
         .key = in->task,
         .value = in->ready},
    };
    if (lane->call_depth) {
        for (size_t i = 0; i < COUNT_OF(marks); i++)
            lane_mark(lane, time, marks[i]);
    } else {
        lane_advance(lane, time);
        bool waited = is_woken && !lane->task && lane->task_left_at &&
                      in->ready < lane->worker->grain_ticks &&
                      in->ready < (time - lane->task_left_at) / 8;
        lane_recall(lane, waited ? lane->task_left_at : time, marks, COUNT_OF(marks));
    }
    lane->task = in->task;
}

static void take_reading(struct lane *lane, uint64_t time, const struct counters_reading *reading)
{
    const size_t *counter_of = lane->worker->counter_of;
    if (!counter_of[USEFUL_INSTRUCTIONS] && !counter_of[USEFUL_CYCLES])
        return;
    lane_advance(lane, time);
    if (!lane->call_depth)
        lane_write_work(lane);
    double share =
        reading->ticks ? fmin(1, (double)lane->computed_ticks / (double)reading->ticks) : 0;
    lane->computed_ticks = 0;
    for (size_t i = 0; i < USEFUL_COUNT_LIMIT; i++)
        if (counter_of[i] && counter_of[i] <= COUNTERS_MAX)
            lane->facts->counts[i] += share * (double)reading->counts[counter_of[i] - 1];
}

static void take_untraced(struct lane *lane, uint64_t region_id)
{
    const struct def_region *region = &defs_of(lane)->regions.items[region_id];
    lane->facts->is_thinned |= region->role != ROLE_FUNCTION;
    lane->facts->hides_teams |= region->role == ROLE_PARALLEL;
}

static void switch_measuring(struct lane *lane, uint64_t time, bool on)
{
    struct frame *outside = lane->frames.items;
    lane_advance(lane, time);
    outside->effort = on ? EFFORT_COMPUTE : EFFORT_UNMEASURED;
    outside->activity = on ? label_any_activity(&lane->worker->labels,
                                                (struct activity){.context = outside->context})
                           : ACTIVITY_UNMEASURED;
    lane->facts->is_thinned = true;
}

static void take_rare_record(struct lane *lane, const struct event_batch *batch,
                             const struct event *event)
{
    uint64_t first = record_field_counts[event->kind] ? batch->fields[event->id] : 0;
    switch (event->kind) {
    case EVENT_THREAD_BEGIN:
        lane->worker->strands->creations[lane->thread] =
            first ? key_in_process(lane, KEYS_OF_CREATIONS, first) : 0;
        break;
    case EVENT_THREAD_CREATE:
        MARK(.kind = MARK_CREATE, .key = key_in_process(lane, KEYS_OF_CREATIONS, first));
        break;
    case EVENT_THREAD_JOIN:
        if (lane->call_depth)
            lane->call_site = (uint32_t)FIELDS(THREAD_JOIN)->site;
        if (first)
            MARK(.kind = MARK_JOIN, .key = first);
        break;
    case EVENT_MEASURE_OFF:
    case EVENT_MEASURE_ON:
        switch_measuring(lane, event->time, event->kind == EVENT_MEASURE_ON);
        break;
    case EVENT_UNTRACED:
        take_untraced(lane, first);
        break;
    case EVENT_LOCK_BRIEF:
        lane->facts->is_thinned = true;
        if (FIELDS(LOCK_BRIEF)->object)
            lane->facts->summed_ticks += FIELDS(LOCK_BRIEF)->ticks;
        break;
    case EVENT_TRAFFIC:
        lane->facts->is_thinned = true;
        break;
    case EVENT_HOOKS_OUT:
        lane->facts->is_thinned = lane->facts->took_turns = true;
        lane->facts->hides_waits |= group_blocks_for_long(first);
        lane->facts->hides_teams |= first == GROUP_OMP_PARALLEL;
        break;
    case EVENT_COMMUNICATOR_CREATE:
        lane->starts_runtime |= lane->call_depth && is_world(lane, first);
        break;
    case EVENT_COUNTERS:
        take_reading(lane, event->time, (const void *)FIELDS(COUNTERS));
        break;
    default:
        break;
    }
}

void lane_take_record(struct lane *lane, const struct event_batch *batch, const struct event *event)
{
    switch (event->kind) {
    case EVENT_SEND:
        take_send(lane, event->time, FIELDS(SEND));
        break;
    case EVENT_RECEIVE:
        take_receive(lane, event->time, FIELDS(SEND));
        break;
    case EVENT_RECEIVE_POST:
        MARK(.kind = MARK_POST, .peer = MARK_PEER_NONE, .value = FIELDS(RECEIVE_POST)->request);
        break;
    case EVENT_RECEIVE_NUMBER:
        take_number(lane, FIELDS(RECEIVE_NUMBER));
        break;
    case EVENT_REQUEST_END:
        take_request_end(lane, event->time, FIELDS(REQUEST_END));
        break;
    case EVENT_REQUEST_EARLIER:
        MARK(.kind = MARK_RECEIVE, .peer = MARK_PEER_NONE);
        break;
    case EVENT_COLLECTIVE:
        take_collective(lane, event->time, FIELDS(COLLECTIVE));
        break;
    case EVENT_CALLS:
        polls_take_sum(lane, event->time, FIELDS(CALLS));
        break;
    case EVENT_RMA_ACCESS ... EVENT_RMA_WAIT_CHANGE:
        take_one_sided(lane, batch, event);
        break;
    case EVENT_LOCK_ASK ... EVENT_NOTIFY:
        take_sync(lane, batch, event);
        break;
    case EVENT_TEAM_FORK ... EVENT_TASK_END:
        take_openmp(lane, batch, event);
        break;
    case EVENT_TASK_IN:
        if (!(FIELDS(TASK_IN)->flags & TASK_IN_SCHEDULER) &&
            defs_of(lane)->regions.items[vector_last(&lane->frames)->region].model != MODEL_OPENMP)
            take_arrival(lane, event->time, FIELDS(TASK_IN));
        break;
    case EVENT_TASK_OUT:
        if (!lane->task)
            break;
        MARK(.kind = MARK_FIBER_OUT, .key = lane->task);
        lane->task = 0;
        lane->task_left_at = event->time;
        break;
    case EVENT_SAMPLE_CALLER: {
        const struct record_SAMPLE_CALLER *caller = FIELDS(SAMPLE_CALLER);
        lane->sampled_context |= lane->worker->regions[caller->function].context;
        if (caller->untraced && !lane->sampled_owner)
            lane->sampled_owner = (uint32_t)caller->function;
        break;
    }
    case EVENT_SAMPLE:
        lane_sample(lane, event->time, FIELDS(SAMPLE));
        break;
    default:
        take_rare_record(lane, batch, event);
    }
}

void lane_finish_marks(struct lane *lane, uint64_t time, bool over)
{
    const struct frame *frame = &lane->frames.items[lane->call_depth];
    const struct def_region *region = &defs_of(lane)->regions.items[frame->region];
    struct mark mark = {.kind = MARK_NOTHING};
    if (frame->traits & TRAIT_SEALED) {
        lane->starts_runtime |= lane->joined > lane->written && lane->joined <= time;
        if (!lane->marks.count && region->state == STATE_SYNC && !lane->starts_runtime &&
            time - lane->written >= lane->worker->brief_ticks) {
            mark =
                (struct mark){.kind = MARK_PROBE, .op = lane->is_cut_off, .peer = MARK_PEER_NONE};
            polls_note_empty_call(lane, frame->region, time);
        }
    } else if (region->role == ROLE_BARRIER && frame->team) {
        mark = (struct mark){.kind = MARK_BARRIER,
                             .op = frame->detail,
                             .flag = !over,
                             .key = key_with(team_key(lane, frame->team), frame->barrier),
                             .value = team_key(lane, frame->team)};
    } else if (region->role == ROLE_TASK_WAIT && over) {
        mark = (struct mark){.kind = MARK_TASK_WAIT, .key = task_key(lane, frame->task)};
    } else if (region->state == STATE_IDLE && region->model == MODEL_OPENMP && over) {
        mark.kind = MARK_IDLE;
    } else if (region->model == MODEL_POSIX && !lane->marks.count) {
        mark.kind = MARK_JOIN;
    } else if (region->model == MODEL_PTHREAD && !lane->marks.count && over && lane->is_cut_off) {
        mark = (struct mark){.kind = MARK_JOIN, .flag = true, .op = !strstr(region->name, "join")};
    }
    if (mark.kind)
        vector_push(&lane->marks, mark);
    if (!over && region->model == MODEL_OPENMP)
        vector_push(&lane->marks, (struct mark){.kind = MARK_TASK_BEGIN});
}
