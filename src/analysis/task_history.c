// The states of one task in order of time, from the streams of all the threads that it ran on.
#include "analysis/task_scope.h"
#include "analysis/tasks.h"
#include "trace/trace.h"

#define MAX_CHANGES (1u << 17)

struct lane {
    struct task_change stretch; // of the task, if `is_running`
    bool is_running;
    bool has_ended; // with that stretch
    bool off;
    enum hook_group group; // that sees the task's switches
    uint32_t groups_out;
};

struct reading {
    const struct scope *scope;
    uint64_t task, found;
    struct lane *lanes; // by thread
    struct task_history *out;
};

static int compare_changes(const void *left, const void *right)
{
    const struct task_change *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static void keep_earliest(struct task_history *history)
{
    vector_sort(&history->changes, compare_changes);
    history->is_cut |= history->changes.count > MAX_CHANGES;
    if (history->changes.count > MAX_CHANGES)
        history->changes.count = MAX_CHANGES;
}

static void add_change(struct reading *reading, struct task_change change)
{
    const struct scope *scope = reading->scope;
    uint64_t ticks = scope_overlap(scope, change.begin, change.end);
    bool is_moment = change.state == TASK_RUNNING || change.state == TASK_ENDED;
    if (!ticks && !(is_moment && change.begin >= scope->begin && change.begin < scope->end))
        return;
    change.begin = change.begin > scope->begin ? change.begin : scope->begin;
    change.end = change.begin + ticks;
    change.order = reading->found++;
    vector_push(&reading->out->changes, change);
    if (reading->out->changes.count >= 2 * (size_t)MAX_CHANGES)
        keep_earliest(reading->out);
}

static void add_absence(struct reading *reading, uint64_t time, const struct record_TASK_IN *in,
                        bool is_exact)
{
    uint64_t woken = time_before(time, in->ready);
    add_change(reading, (struct task_change){.begin = time_before(woken, in->blocked),
                                             .end = woken,
                                             .state = TASK_BLOCKED,
                                             .object = (uint32_t)in->object,
                                             .waker_entry = (uint32_t)in->waker_entry,
                                             .waker = in->waker,
                                             .is_woken = in->flags & TASK_IN_WOKEN && is_exact,
                                             .is_exact = is_exact});
    add_change(reading,
               (struct task_change){woken, time, .state = TASK_READY, .is_exact = is_exact});
}

static void add_end(struct reading *reading, uint64_t time, bool is_exact)
{
    add_change(reading,
               (struct task_change){time, time, .state = TASK_ENDED, .is_exact = is_exact});
}

static void end_stretch(struct reading *reading, struct lane *lane, uint64_t time, bool is_seen)
{
    if (!lane->is_running)
        return;
    lane->is_running = false;
    lane->stretch.end = time;
    lane->stretch.is_exact &= is_seen;
    add_change(reading, lane->stretch);
    if (lane->has_ended)
        add_end(reading, time, lane->stretch.is_exact);
}

static void take_in(struct reading *reading, uint32_t thread, uint64_t time,
                    const struct record_TASK_IN *in)
{
    struct lane *lane = &reading->lanes[thread];
    bool is_seen = in->flags & TASK_IN_SEEN;
    end_stretch(reading, lane, time, is_seen);
    if (in->task != reading->task || lane->off)
        return;
    add_absence(reading, time, in, is_seen && !(in->flags & TASK_IN_UNSURE));
    lane->group = in->flags & TASK_IN_NESTED ? GROUP_OMP_TASK : GROUP_TASK_SWITCH;
    lane->stretch =
        (struct task_change){time, .state = TASK_RUNNING, .thread = thread,
                             .is_exact = is_seen && !(lane->groups_out >> lane->group & 1)};
    lane->is_running = true;
    lane->has_ended = false;
}

static void take_left(struct reading *reading, uint64_t time, const struct record_TASK_LEFT *left)
{
    struct record_TASK_IN in = absence_of(left);
    if (left->task != reading->task)
        return;
    add_absence(reading, time, &in, !in.flags);
    if (left->state == TASK_ENDED)
        add_end(reading, time, !in.flags);
}

// A stretch ends with the TASK_IN that follows its TASK_OUT, which says whether a hook saw that.
static void read_batch(void *state, const struct event_batch *batch)
{
    struct reading *reading = state;
    struct lane *lane = &reading->lanes[batch->thread];
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        if (event->kind == EVENT_TASK_IN) {
            take_in(reading, batch->thread, event->time, EVENT_FIELDS(batch, event, TASK_IN));
        } else if (event->kind == EVENT_TASK_OUT) {
            const struct record_TASK_OUT *out = EVENT_FIELDS(batch, event, TASK_OUT);
            lane->stretch.site = (uint32_t)out->site;
            lane->stretch.is_exact &= !(out->flags & TASK_OUT_MIXED);
            lane->has_ended = out->state == TASK_ENDED;
        } else if (event->kind == EVENT_TASK_LEFT) {
            take_left(reading, event->time, EVENT_FIELDS(batch, event, TASK_LEFT));
        } else if (event->kind == EVENT_HOOKS_OUT || event->kind == EVENT_HOOKS_IN) {
            uint64_t group = batch->fields[event->id];
            uint32_t bit = group < GROUP_LIMIT ? 1u << group : 0;
            lane->groups_out =
                event->kind == EVENT_HOOKS_OUT ? lane->groups_out | bit : lane->groups_out & ~bit;
            lane->stretch.is_exact &= group != lane->group;
        } else if (event->kind == EVENT_MEASURE_OFF || event->kind == EVENT_THREAD_END) {
            end_stretch(reading, lane, event->time, false);
            lane->off = true;
        } else if (event->kind == EVENT_MEASURE_ON) {
            lane->off = false;
        }
    }
}

bool task_history_read(struct trace *trace, const struct scope *scope, uint64_t process,
                       uint64_t task, struct task_history *out, struct weft_error *err)
{
    const struct defs *defs = trace_defs(trace);
    WEFT_SCOPED(memory_drop) bool *threads = memory_zeroed(defs->threads.count, sizeof *threads);
    WEFT_SCOPED(memory_drop) struct lane *lanes = memory_zeroed(defs->threads.count, sizeof *lanes);
    for (size_t id = 1; id < defs->threads.count; id++)
        threads[id] =
            defs->threads.items[id].process == process && (!scope->threads || scope->threads[id]);
    struct reading reading = {.scope = scope, .task = task, .lanes = lanes, .out = out};
    bool done = trace_replay(trace, &(struct trace_window){0, UINT64_MAX, threads}, read_batch,
                             &reading, err);
    keep_earliest(out);
    return done;
}

static void describe(const struct analysis *analysis, const struct task_change *change)
{
    static const char *const words[] = {"running", "ready", "blocked", "ended"};
    const struct defs *defs = analysis->defs;
    struct task_state_row row = {.begin_s = seconds(analysis, change->begin),
                                 .duration_s = change->state == TASK_ENDED
                                                   ? NAN
                                                   : seconds(analysis, change->end - change->begin),
                                 .state_id = change->state,
                                 .state = words[change->state],
                                 .thread = thread_name_of(analysis, change->thread),
                                 .at = location_of(defs, change->site),
                                 .exact = change->is_exact};
    if (change->state == TASK_BLOCKED)
        row.id =
            task_object_name(analysis, change->object, defs->objects.items[change->object].type);
    if (change->is_woken) {
        row.waker =
            task_actor_name(defs, change->waker ? ACTOR_TASK : ACTOR_THREAD, change->waker_entry);
        row.waker_task = change->waker;
    }
    vector_push(&analysis->report->tasks.states, row);
}

void task_history_describe(const struct analysis *analysis)
{
    if (!analysis->scope->tasks)
        return;
    const struct task_history *history = task_scope_history(analysis->scope->tasks);
    VECTOR_EACH (change, &history->changes)
        describe(analysis, change);
    if (history->is_cut)
        report_note(analysis->report, NOTE_INFO,
                    report_printf(analysis->report,
                                  "the task's first %u states are listed, up to %.6f s; --from "
                                  "shows later ones",
                                  MAX_CHANGES,
                                  seconds(analysis, vector_last(&history->changes)->end)));
}
