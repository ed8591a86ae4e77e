// Feeds the stored events inside a scope to the totals.
//
// The reader picks the threads and cuts off the end. The start, the regions and the tasks are cut
// here: what lies outside becomes a stretch with measuring off. Where a thread comes inside, its
// open regions are resumed, and the records that began its open waits, holds and teams, and the
// task that it runs, are carried over.
#include "analysis/task_scope.h"
#include "totals/totals.h"
#include "totals/unseen.h"
#include "trace/trace.h"

#include <xxhash.h>

#define MAX_CARRIED 2048

struct carried {
    uint32_t kind;
    size_t depth;
    uint64_t fields[RECORD_MAX_FIELDS]; // the first is the object or the team
};

struct lane { // one thread
    bool begun, started, inside;
    bool off;      // in the recording
    bool is_uncut; // the scope has all of it up to its end
    uint32_t groups_out, groups_were_out;
    VECTOR(uint32_t) stack;
    size_t match_depth; // of the outermost selected region, or 0
    VECTOR(struct carried) carried;
    struct record_TASK_IN arrival; // of the task that it runs; all zeroes with none
    size_t task_base;              // the regions below that task's own
    bool in_chosen_task;
    uint64_t stretch;         // counts the stretches inside the scope
    uint64_t whole_stretch;   // the one that began with the thread itself, if any
    struct map last_untraced; // a sum's key -> 1 + the stretch of its last record, or 1
};

struct replay {
    const struct scope *scope;
    const struct defs *defs;
    struct totals *totals;
    VECTOR(struct lane) lanes;
    VECTOR(struct event) pending;
    const struct event_batch *batch;
};

static void lane_fini(struct lane *lane)
{
    vector_fini(&lane->stack);
    vector_fini(&lane->carried);
    map_fini(&lane->last_untraced);
    *lane = (struct lane){0};
}

static void emit(struct replay *replay, uint64_t time, uint32_t kind, uint32_t id)
{
    vector_push(&replay->pending, (struct event){time, kind, id});
}

static void flush(struct replay *replay)
{
    struct event_batch batch = {replay->batch->thread, replay->pending.count, replay->pending.items,
                                replay->batch->fields};
    totals_add_events(replay->totals, &batch);
    replay->pending.count = 0;
}

static void carry(struct replay *replay, const struct carried *record, uint64_t time)
{
    flush(replay);
    struct event event = {time, record->kind, 0};
    totals_add_carried(replay->totals,
                       &(struct event_batch){replay->batch->thread, 1, &event, record->fields});
}

static uint64_t process_of(const struct replay *replay)
{
    return replay->defs->threads.items[replay->batch->thread].process;
}

static void feed_arrival(struct replay *replay, struct record_TASK_IN in, uint64_t time,
                         bool is_carried)
{
    flush(replay);
    task_scope_meet(replay->scope, process_of(replay), time, &in);
    struct event event = {time, EVENT_TASK_IN, 0};
    uint64_t fields[RECORD_MAX_FIELDS] = {0};
    memcpy(fields, &in, sizeof in);
    (is_carried ? totals_add_carried : totals_add_events)(
        replay->totals, &(struct event_batch){replay->batch->thread, 1, &event, fields});
}

static bool belongs_inside(const struct scope *scope, const struct lane *lane)
{
    return lane->started && !lane->off && (!scope->regions || lane->match_depth) &&
           (!scope->names_tasks || lane->in_chosen_task);
}

// Resumes the selected regions, of which the first may be one that is about to open.
static void come_inside(struct replay *replay, struct lane *lane, uint64_t time)
{
    const struct scope *scope = replay->scope;
    if (lane->inside || !belongs_inside(scope, lane))
        return;
    size_t first = scope->names_tasks ? lane->task_base + 1 : 1;
    first = lane->match_depth > first ? lane->match_depth : first;
    bool is_partial = scope->regions || scope->names_tasks;
    emit(replay, time, EVENT_MEASURE_ON, 0);
    size_t depth = first - 1;
    VECTOR_EACH (record, &lane->carried) {
        for (; record->kind != EVENT_LOCK_HOLD && depth < record->depth; depth++)
            emit(replay, time, EVENT_RESUME, lane->stack.items[depth]);
        if (record->kind == EVENT_LOCK_HOLD || !is_partial || record->depth >= first)
            carry(replay, record, time);
    }
    for (; depth < lane->stack.count; depth++)
        emit(replay, time, EVENT_RESUME, lane->stack.items[depth]);
    if (lane->arrival.task)
        feed_arrival(replay, lane->arrival, time, true);
    lane->inside = true;
    lane->stretch++;
}

static void go_outside(struct replay *replay, struct lane *lane, uint64_t time)
{
    emit(replay, time, EVENT_MEASURE_OFF, 0);
    lane->inside = false;
}

static bool cuts_here(const struct scope *scope)
{
    return scope->begin || scope->regions || scope->names_tasks;
}

static void start(struct replay *replay, struct lane *lane, const struct event *event)
{
    uint64_t time = lane->begun ? replay->scope->begin : event->time;
    lane->started = true;
    lane->is_uncut = !cuts_here(replay->scope);
    go_outside(replay, lane, time);
    for (uint64_t group = 0; group < GROUP_LIMIT; group++)
        if (lane->groups_out >> group & 1)
            carry(replay, &(struct carried){EVENT_HOOKS_OUT, 0, {group}}, time);
    come_inside(replay, lane, time);
    if (!lane->begun)
        lane->whole_stretch = lane->stretch;
}

static void remember(struct lane *lane, const struct event_batch *batch, const struct event *event)
{
    struct carried record = {.kind = event->kind, .depth = lane->stack.count};
    memcpy(record.fields, batch->fields + event->id,
           record_layout(event->kind)->field_count * sizeof *record.fields);
    if (lane->carried.count < MAX_CARRIED)
        vector_push(&lane->carried, record);
}

static void forget_at(struct lane *lane, size_t index)
{
    struct carried *record = &lane->carried.items[index];
    memmove(record, record + 1, (--lane->carried.count - index) * sizeof *record);
}

static void forget(struct lane *lane, uint32_t kind, uint64_t subject)
{
    for (size_t i = lane->carried.count; i--;) {
        if (lane->carried.items[i].kind == kind && lane->carried.items[i].fields[0] == subject) {
            forget_at(lane, i);
            return;
        }
    }
}

static void pop(struct lane *lane)
{
    for (size_t i = lane->carried.count; i--;)
        if (lane->carried.items[i].kind != EVENT_LOCK_HOLD &&
            lane->carried.items[i].depth >= lane->stack.count)
            forget_at(lane, i);
    if (lane->match_depth == lane->stack.count)
        lane->match_depth = 0;
    lane->stack.count--;
    if (lane->task_base > lane->stack.count)
        lane->task_base = lane->stack.count;
}

static void track_record(struct lane *lane, const struct event_batch *batch,
                         const struct event *event)
{
    switch (event->kind) {
    case EVENT_LOCK_HOLD:
        forget(lane, EVENT_LOCK_ASK, EVENT_FIELDS(batch, event, LOCK_HOLD)->object);
        remember(lane, batch, event);
        break;
    case EVENT_LOCK_ASK:
    case EVENT_WAIT_BEGIN:
    case EVENT_TEAM_FORK:
    case EVENT_TEAM_BEGIN:
        remember(lane, batch, event);
        break;
    case EVENT_LOCK_FAIL:
        forget(lane, EVENT_LOCK_ASK, EVENT_FIELDS(batch, event, LOCK_FAIL)->object);
        break;
    case EVENT_LOCK_RELEASE:
        forget(lane, EVENT_LOCK_HOLD, EVENT_FIELDS(batch, event, LOCK_RELEASE)->object);
        break;
    case EVENT_WAIT_END:
        forget(lane, EVENT_WAIT_BEGIN, EVENT_FIELDS(batch, event, WAIT_END)->object);
        break;
    case EVENT_TEAM_END:
        forget(lane, EVENT_TEAM_BEGIN, EVENT_FIELDS(batch, event, TEAM_END)->team);
        break;
    default:
        break;
    }
}

// A hold that meets a gap may have ended in it.
static void track_turn(const struct replay *replay, struct lane *lane, const struct event *event)
{
    uint64_t group = replay->batch->fields[event->id];
    uint32_t bit = group < GROUP_LIMIT ? 1u << group : 0;
    lane->groups_were_out |= bit;
    lane->groups_out =
        event->kind == EVENT_HOOKS_OUT ? lane->groups_out | bit : lane->groups_out & ~bit;
    for (size_t i = lane->carried.count; i--;) {
        const struct carried *record = &lane->carried.items[i];
        if (record->kind == EVENT_LOCK_HOLD &&
            groups_releasing(replay->defs->objects.items[record->fields[0]].type) & bit)
            forget_at(lane, i);
    }
}

// Such a record counts the calls since the last one. Keeping it only if all of that time was
// inside the scope leaves a true lower bound.
static bool sum_is_inside(struct lane *lane, uint64_t region, uint64_t object, uint64_t site)
{
    if (lane->is_uncut)
        return lane->inside;
    const uint64_t parts[] = {region, object, site};
    uint64_t key = XXH3_64bits(parts, sizeof parts);
    uint64_t last = map_get(&lane->last_untraced, key);
    map_put(&lane->last_untraced, key, lane->inside ? lane->stretch + 1 : 1);
    return lane->inside && (last ? last - 1 : lane->whole_stretch) == lane->stretch;
}

static void leave_task(struct lane *lane)
{
    lane->arrival = (struct record_TASK_IN){0};
    lane->in_chosen_task = false;
}

// Returns whether the totals are to have the record as it is. The scope has the names already.
static bool take_task_record(struct replay *replay, struct lane *lane, const struct event *event)
{
    const struct scope *scope = replay->scope;
    if (!scope->tasks || lane->off)
        return lane->inside;
    if (event->kind == EVENT_TASK_OUT) {
        leave_task(lane);
    } else if (event->kind == EVENT_TASK_IN) {
        const struct record_TASK_IN *in = EVENT_FIELDS(replay->batch, event, TASK_IN);
        leave_task(lane);
        lane->in_chosen_task = task_scope_has(scope, process_of(replay), in->task);
        size_t own = in->depth + in->kept;
        lane->task_base = own < lane->stack.count ? lane->stack.count - own : 0;
        come_inside(replay, lane, event->time);
        if (lane->inside && belongs_inside(scope, lane))
            feed_arrival(replay, *in, event->time, false);
        lane->arrival = *in;
    } else if (event->kind == EVENT_TASK_LEFT && lane->started) {
        task_scope_add_left(scope, process_of(replay), event->time,
                            EVENT_FIELDS(replay->batch, event, TASK_LEFT),
                            lane->groups_were_out >> GROUP_TASK_SWITCH & 1);
    }
    return lane->inside && event->kind == EVENT_TASK_OUT;
}

static void take(struct replay *replay, struct lane *lane, const struct event *event)
{
    const bool *regions = replay->scope->regions;
    bool wanted = lane->inside;
    switch (event->kind) {
    case EVENT_ENTER:
    case EVENT_RESUME:
        if (regions && regions[event->id] && !lane->match_depth && !lane->off) {
            lane->match_depth = lane->stack.count + 1;
            come_inside(replay, lane, event->time);
            wanted = lane->inside;
        }
        vector_push(&lane->stack, event->id);
        break;
    case EVENT_LEAVE:
    case EVENT_SUSPEND:
        if (lane->stack.count)
            pop(lane);
        break;
    case EVENT_MEASURE_OFF:
        lane->off = true;
        lane->inside = false;
        lane->stack.count = lane->carried.count = lane->match_depth = lane->task_base = 0;
        leave_task(lane);
        break;
    case EVENT_MEASURE_ON:
        lane->off = wanted = false;
        come_inside(replay, lane, event->time);
        break;
    case EVENT_TASK_NAME ... EVENT_TASK_LEFT_IN:
        wanted = take_task_record(replay, lane, event);
        break;
    case EVENT_UNTRACED: {
        const struct record_UNTRACED *sum = EVENT_FIELDS(replay->batch, event, UNTRACED);
        wanted = sum_is_inside(lane, sum->region, sum->object, UINT64_MAX);
        break;
    }
    case EVENT_LOCK_BRIEF: {
        const struct record_LOCK_BRIEF *sum = EVENT_FIELDS(replay->batch, event, LOCK_BRIEF);
        wanted = sum_is_inside(lane, sum->region, sum->object, sum->site);
        break;
    }
    case EVENT_CALLS: {
        const struct record_CALLS *sum = EVENT_FIELDS(replay->batch, event, CALLS);
        wanted = sum_is_inside(lane, sum->region, UINT64_MAX, sum->inner);
        if (!wanted && lane->inside)
            carry(replay,
                  &(struct carried){
                      EVENT_CALLS, 0, {sum->region, sum->calls, sum->ticks, sum->inner}},
                  event->time);
        break;
    }
    case EVENT_TRAFFIC: {
        const struct record_TRAFFIC *sum = EVENT_FIELDS(replay->batch, event, TRAFFIC);
        uint64_t what = XXH3_64bits(sum, offsetof(struct record_TRAFFIC, count));
        wanted = sum_is_inside(lane, sum->region, what, sum->inner);
        break;
    }
    case EVENT_HOOKS_OUT:
    case EVENT_HOOKS_IN:
        track_turn(replay, lane, event);
        wanted = lane->started;
        break;
    case EVENT_THREAD_END:
        wanted = lane->started;
        lane_fini(lane);
        break;
    default:
        track_record(lane, replay->batch, event);
    }
    if (wanted)
        vector_push(&replay->pending, *event);
    if (lane->inside && !belongs_inside(replay->scope, lane))
        go_outside(replay, lane, event->time);
}

static void consume(void *state, const struct event_batch *batch)
{
    struct replay *replay = state;
    if (!cuts_here(replay->scope) && !replay->scope->tasks) {
        totals_add_events(replay->totals, batch);
        return;
    }
    vector_extend(&replay->lanes, (size_t)batch->thread + 1);
    struct lane *lane = &replay->lanes.items[batch->thread];
    replay->batch = batch;
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        if (!lane->started && event->time >= replay->scope->begin)
            start(replay, lane, event);
        lane->begun = true;
        take(replay, lane, event);
    }
    flush(replay);
}

bool replay_totals(struct trace *trace, const struct scope *scope, uint64_t lead_in,
                   struct tables *out, struct weft_error *err)
{
    struct replay replay = {
        .scope = scope, .defs = trace_defs(trace), .totals = totals_new(trace_defs(trace))};
    if (scope->cuts_threads)
        totals_expect_cuts(replay.totals);
    // One tick more, so that a thread that was alive already is seen to begin before the scope.
    struct trace_window window = {scope->begin > lead_in ? scope->begin - lead_in - 1 : 0,
                                  scope->end, scope->threads};
    bool done = trace_replay(trace, &window, consume, &replay, err);
    if (done)
        totals_snapshot(replay.totals, 0, out);
    if (done && scope->tasks)
        task_scope_finish(scope, out);
    VECTOR_EACH (lane, &replay.lanes)
        lane_fini(lane);
    vector_fini(&replay.lanes);
    vector_fini(&replay.pending);
    totals_free(replay.totals);
    return done && heap_replay(trace, scope, out, err);
}
