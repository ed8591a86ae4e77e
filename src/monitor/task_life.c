#include "monitor/task_life.h"

#include "monitor/names.h"
#include "monitor/state.h"
#include "totals/family.h"

// The fields' values must write no events themselves.
#define PUT(stream, name, ...)                                                 \
    do {                                                                       \
        const size_t count = sizeof(struct record_##name) / sizeof(uint64_t);  \
        void *fields = stack_begin_record(&(stream)->stack, count);            \
        *(struct record_##name *)fields = (struct record_##name){__VA_ARGS__}; \
        stack_end_record(&(stream)->stack, EVENT_##name, count);               \
    } while (0)

struct awaited { // an object that tasks are blocked on
    size_t waiters;
    struct task_waker latest;
};

bool tasks_switches_are_out(const struct process *process)
{
    return process->gaps.groups[GROUP_TASK_SWITCH].out;
}

void tasks_begin_thread(struct stream *stream)
{
    struct thread_tasks *thread = &stream->tasks;
    thread->own = (struct task){.low = stream->stack.home_low,
                                .high = stream->stack.home_high,
                                .runner = stream,
                                .holder = stream,
                                .is_named = true,
                                .is_own = true,
                                .woken = nobody};
    thread->running = thread->on = &thread->own;
}

void task_announce(struct monitor *monitor, struct stream *stream, struct task *task)
{
    if (task->is_named)
        return;
    task->is_named = true;
    task_names_settle(monitor, stream->process, task);
    PUT(stream, TASK_NAME, task->number, task->label.entry, task->label.function, task->label.name,
        task->parent, task->parent_entry, task->parent_thread, task->site, task->origin);
}

void task_notify_waiters(struct stream *stream, uint64_t object)
{
    struct awaited *awaited = (struct awaited *)map_get(&stream->process->tasks.awaited, object);
    if (awaited)
        awaited->latest = task_waker_of(stream);
}

static void await(struct tasks *tasks, uint64_t object)
{
    struct awaited *awaited = (struct awaited *)map_get(&tasks->awaited, object);
    if (!awaited) {
        awaited = NEW(struct awaited);
        awaited->latest = nobody;
        map_put(&tasks->awaited, object, (uintptr_t)awaited);
    }
    awaited->waiters++;
}

void task_take_notification(struct tasks *tasks, struct task *task)
{
    struct awaited *awaited = (struct awaited *)map_get(&tasks->awaited, task->object);
    if (awaited && task->woken.time == TASK_NEVER && awaited->latest.time >= task->since)
        task->woken = awaited->latest;
}

static void stop_awaiting(struct tasks *tasks, struct task *task, bool resumes)
{
    struct awaited *awaited = (struct awaited *)map_get(&tasks->awaited, task->object);
    if (!awaited)
        return;
    if (resumes)
        task_take_notification(tasks, task);
    if (!--awaited->waiters) {
        map_remove(&tasks->awaited, task->object);
        free(awaited);
    }
}

// Joins and sleeps are told apart by their kind alone, or there would be an object for each task.
static uint32_t object_of(struct monitor *monitor, struct process *process, const struct task *task)
{
    uint64_t type = task->object >> RAW_WORD_BITS;
    bool is_passing = type == OBJECT_TASK || type == OBJECT_TIMER;
    return task->object
               ? names_object(monitor, process, is_passing ? raw_object(type, 0) : task->object)
               : 0;
}

struct absence {
    uint64_t blocked, ready;
    uint32_t object, flags;
};

// `resumer` is the task that switches to it, or NULL if it never runs again.
static inline __attribute__((always_inline)) struct absence
end_absence(struct monitor *monitor, struct stream *stream, struct task *task,
            const struct task *resumer, uint64_t time)
{
    struct process *process = stream->process;
    uint64_t now = time > task->since ? time : task->since;
    uint64_t ready_at = task->since;
    struct absence absence = {0};
    if (task->state == TASK_BLOCKED) {
        if (task->object && !task->nesting.id)
            stop_awaiting(&process->tasks, task, resumer);
        uint64_t due =
            task->most_ns
                ? task->since + whole_number((double)task->most_ns * monitor->governor.ticks_per_ns)
                : TASK_NEVER;
        if (resumer && !task->object && task->woken.time == TASK_NEVER)
            task->woken = task_waker_at(resumer, time);
        if (due < task->woken.time && due <= now)
            task->woken = nobody;
        absence.flags = task->woken.is_known ? TASK_IN_WOKEN : 0;
        absence.object = object_of(monitor, process, task);
        ready_at = due < task->woken.time ? due : task->woken.time;
        ready_at = ready_at > now ? now : ready_at < task->since ? task->since : ready_at;
    }
    absence.blocked = ready_at - task->since;
    absence.ready = now - ready_at;
    if (!task->nesting.id &&
        (task->epoch != process->tasks.epoch || tasks_switches_are_out(process)))
        absence.flags |= TASK_IN_UNSURE;
    return absence;
}

void task_drop_handle(struct tasks *tasks, struct task *task)
{
    if (task->handle && map_get(&tasks->by_handle, task->handle) == (uintptr_t)task)
        map_remove(&tasks->by_handle, task->handle);
    task->handle = 0;
}

void task_set_handle(struct tasks *tasks, struct task *task, uint64_t handle)
{
    task_drop_handle(tasks, task);
    if ((task->handle = handle))
        map_put(&tasks->by_handle, handle, (uintptr_t)task);
}

void task_forget(struct process *process, struct task *task)
{
    struct tasks *tasks = &process->tasks;
    task_stacks_remove(tasks, task);
    task_drop_handle(tasks, task);
    if (task->nesting.id)
        task_nested_forget(tasks, task);
    VECTOR_EACH (stream, &process->streams) {
        struct thread_tasks *thread = &(*stream)->tasks;
        thread->latest = thread->latest == task ? NULL : thread->latest;
        thread->before_silence = thread->before_silence == task ? NULL : thread->before_silence;
    }
    struct frames room = task->frames.open;
    room.count = 0;
    *task = (struct task){.frames.open = room, .state = TASK_ENDED};
    vector_push(&tasks->spare, task);
}

bool task_outlives_its_end(const struct task *task)
{
    return task->traits & TASK_POOLED || task->origin == TASK_INFERRED;
}

static void go_out(struct monitor *monitor, struct stream *stream, struct task *task, uint64_t time)
{
    struct tasks *tasks = &stream->process->tasks;
    if (!task->is_named)
        task_announce(monitor, stream, task);
    if (task->first_returns && task->holder == stream && stream->stack.open.count == 1)
        task->next_state = TASK_ENDED;
    enum task_state state = task->next_state;
    if (state == TASK_RUNNING)
        state = task->traits & TASK_QUEUED ? TASK_READY : TASK_BLOCKED;
    // It can be woken before it has left.
    if (state == TASK_BLOCKED && task->woken.time != TASK_NEVER && !task->object)
        state = TASK_READY;
    task->object = state == TASK_BLOCKED ? task->object : 0;
    if (task->object && !task->nesting.id)
        await(tasks, task->object);
    if (state == TASK_ENDED && task->handle)
        task_notify_waiters(stream, raw_object(OBJECT_TASK, task->handle));
    task->state = state;
    task->since = time;
    task->epoch = tasks->epoch;
    task->runner = NULL;
    bool has_frames = !task->nesting.id || (state != TASK_ENDED && task->nesting.base);
    PUT(stream, TASK_OUT, task->number, state, object_of(monitor, stream->process, task),
        has_frames && stream->stack.open.count > 1 ? task_names_user_site(monitor, &stream->stack)
                                                   : 0,
        task->nesting.is_mixed ? TASK_OUT_MIXED : 0);
    task->nesting.is_mixed = false;
}

static void come_in(struct monitor *monitor, struct stream *stream, struct task *task,
                    const struct task *resumer, uint64_t time, size_t depth, uint32_t flags)
{
    bool was_woken = task->woken.time != TASK_NEVER || task->object;
    struct absence absence = end_absence(monitor, stream, task, resumer, time);
    // Where a switch was missed, others may have run since the one that was last seen.
    if (!was_woken && task->number && !task->nesting.id && !(flags & TASK_IN_SEEN) &&
        (task->origin != TASK_INFERRED || absence.flags & TASK_IN_UNSURE)) {
        absence.flags &= ~(uint32_t)TASK_IN_WOKEN;
        task->woken = nobody;
    }
    bool migrated = task->last_thread && task->last_thread != stream->stack.thread;
    stream->work.task_frames += (uint32_t)depth;
    size_t open = stream->stack.open.count, base = task->nesting.base;
    PUT(stream, TASK_IN, task->number, task->number ? task->label.entry : 0, depth, absence.blocked,
        absence.ready, absence.object, task->woken.number, task->woken.entry,
        absence.flags | flags | (migrated ? TASK_IN_MIGRATED : 0),
        base && base < open ? open - base : 0, task->nesting.others);
    task->state = task->next_state = TASK_RUNNING;
    task->object = task->most_ns = 0;
    task->woken = nobody;
    task->runner = stream;
    task->last_thread = stream->stack.thread;
    stream->tasks.running = task;
    if (task->label.entry && !task->is_named)
        task_announce(monitor, stream, task);
}

// A thread stays a member of its OpenMP team while it runs tasks.
static size_t frames_to_keep(const struct monitor *monitor, const struct stack *stack)
{
    for (size_t i = stack->floating ? stack->open.count - 1 : 0; i; i--)
        if (monitor->defs.regions.items[stack->open.items[i].region].role == ROLE_PARALLEL)
            return i;
    return 0;
}

static inline size_t change_stack(struct monitor *monitor, struct stream *stream, struct task *to)
{
    struct task *from = stream->tasks.on;
    if (from == to)
        return 0;
    size_t kept = from->is_own ? frames_to_keep(monitor, &stream->stack) : 0;
    from->holder = NULL;
    to->holder = stream;
    stream->tasks.on = to;
    stream->tasks.leaving_high = 0;
    return stack_change(&stream->stack, kept, &from->frames, &to->frames, to->low, to->high);
}

void task_begin_life(struct stream *stream, struct task *task, enum task_origin origin)
{
    struct tasks *tasks = &stream->process->tasks;
    struct task_waker maker = origin != TASK_INFERRED ? task_waker_of(stream) : nobody;
    task->is_named = task->traits & TASK_SCHEDULER;
    task->number = task->is_named ? 0 : ++tasks->made;
    task->origin = origin;
    task->state = TASK_READY;
    task->next_state = TASK_RUNNING;
    task->since = tasks_clock(stream);
    task->epoch = tasks->epoch;
    task->object = task->most_ns = task->last_thread = 0;
    task->woken = nobody;
    task->parent = maker.number;
    task->parent_entry = maker.entry;
    task->parent_thread = origin != TASK_INFERRED ? stream->stack.thread : 0;
    if (task->number)
        PUT(stream, TASK_NEW, task->number);
}

// Another thread was last seen in the task, and must have left it unseen.
static void take_away(struct monitor *monitor, const struct stream *stream, struct task *task)
{
    for (struct stream *other; (other = task->runner ? task->runner : task->holder);) {
        stack_advance(&other->stack, stream->stack.time);
        task_switch_to(monitor, other, &other->tasks.own, false);
    }
}

void task_switch_to(struct monitor *monitor, struct stream *stream, struct task *to, bool is_seen)
{
    struct thread_tasks *thread = tasks_of_thread(stream);
    struct task *from = thread->running, *left = thread->on;
    bool has_stack = to->low < to->high;
    if (to == from && (to == left || !has_stack))
        return;
    if (to->is_own && to != &thread->own)
        to = &thread->own;
    if ((to->runner && to->runner != stream) || (to->holder && to->holder != stream)) {
        to->next_state = to->next_state == TASK_ENDED ? TASK_RUNNING : to->next_state;
        take_away(monitor, stream, to);
    }
    if (to == from || (to->traits & TASK_PRIMED && has_stack)) {
        to->traits &= ~(uint32_t)TASK_PRIMED;
        change_stack(monitor, stream, to);
        return;
    }
    if (to->state == TASK_ENDED) { // its stack is in use again, and nothing said by whom
        to->label =
            to->origin == TASK_INFERRED && !to->start_site ? (struct task_label){0} : to->label;
        task_begin_life(stream, to, TASK_INFERRED);
    }
    uint64_t time = tasks_clock(stream);
    go_out(monitor, stream, from, time);
    bool is_nested = to->nesting.id || (from->nesting.id && to == left && to->is_own);
    size_t depth = has_stack ? change_stack(monitor, stream, to) : 0;
    come_in(monitor, stream, to, from, time, depth,
            (is_seen ? TASK_IN_SEEN : 0) | (is_nested ? TASK_IN_NESTED : 0) |
                (to->traits & TASK_SCHEDULER ? TASK_IN_SCHEDULER : 0));
    if (from->state == TASK_ENDED && from->traits & TASK_LINGERS && !from->holder) {
        from->traits = TASK_SCHEDULER;
        from->frames.open.count = from->frames.floating = 0;
        task_drop_handle(&stream->process->tasks, from);
        task_begin_life(stream, from, TASK_DECLARED);
    }
    if (from->state == TASK_ENDED && !from->is_own && !task_outlives_its_end(from) && !from->holder)
        task_forget(stream->process, from);
}

// Each name once, as for a task that comes back.
static void put_last_frames(const struct monitor *monitor, struct stream *stream,
                            const struct task *task, struct absence absence)
{
    WEFT_SCOPED(map_fini) struct map families = {0};
    for (size_t i = 1; i < task->frames.open.count; i++) {
        uint32_t region = task->frames.open.items[i].region;
        uint64_t family = family_key(&monitor->defs, region);
        if (!map_get(&families, family))
            PUT(stream, TASK_LEFT_IN, task->number, region, absence.blocked + absence.ready,
                absence.flags & TASK_IN_UNSURE);
        map_put(&families, family, 1);
    }
}

void task_leave_behind(struct monitor *monitor, struct stream *stream, struct task *task,
                       bool has_ended, bool time_is_known)
{
    take_away(monitor, stream, task);
    if (task->state == TASK_ENDED)
        return;
    task_announce(monitor, stream, task);
    struct absence absence = end_absence(monitor, stream, task, NULL, tasks_clock(stream));
    enum task_state state = absence.ready ? TASK_READY : task->state;
    if (!time_is_known || (absence.flags & TASK_IN_UNSURE && has_ended))
        absence = (struct absence){.flags = TASK_IN_UNSURE};
    if (task->number)
        PUT(stream, TASK_LEFT, task->number, task->label.entry, has_ended ? TASK_ENDED : state,
            absence.blocked, absence.ready, absence.object, absence.flags & TASK_IN_UNSURE);
    if (task->number && (absence.blocked || absence.ready))
        put_last_frames(monitor, stream, task, absence);
    task->state = TASK_ENDED;
}

void task_destroy(struct monitor *monitor, struct stream *stream, struct task *task,
                  bool time_is_known)
{
    task->next_state = TASK_RUNNING; // so that taking it away does not forget it first
    task_leave_behind(monitor, stream, task, true, time_is_known);
    task_forget(stream->process, task);
}

void task_vacate_stack(struct monitor *monitor, struct stream *stream, uint64_t low, uint64_t high)
{
    struct tasks *tasks = &stream->process->tasks;
    for (struct task *old; (old = task_stacks_find(tasks, low, high));) {
        // A stack may be carved out of that of the task that runs, whose rest is then a foreign
        // one.
        if (old == stream->tasks.on && (old->low < low || old->high > high))
            task_stacks_remove(tasks, old);
        else
            task_destroy(monitor, stream, old, false);
    }
}

struct task *task_new(struct monitor *monitor, struct stream *stream, uint64_t low, uint64_t high)
{
    struct tasks *tasks = &stream->process->tasks;
    task_vacate_stack(monitor, stream, low, high);
    if (!tasks->spare.count && tasks->all.count >= TASKS_MOST) {
        monitor_note(monitor, NOTE_MISSING,
                     "a process had more than %u tasks at one time; later ones were not told apart",
                     TASKS_MOST);
        return NULL;
    }
    if (!tasks->spare.count) {
        vector_push(&tasks->all, NEW(struct task));
        vector_push(&tasks->spare, *vector_last(&tasks->all));
    }
    struct task *task = tasks->spare.items[--tasks->spare.count];
    task->low = low;
    task->high = high > low ? high : low;
    task_stacks_add(tasks, task);
    return task;
}

void tasks_fini(struct tasks *tasks)
{
    task_stacks_fini(tasks);
    task_names_fini(tasks);
    VECTOR_EACH (task, &tasks->all) {
        task_dependences_release(tasks, *task, nobody);
        vector_fini(&(*task)->frames.open);
        free(*task);
    }
    MAP_EACH (entry, &tasks->awaited)
        free((struct awaited *)entry->value);
    map_fini(&tasks->awaited);
    map_fini(&tasks->by_handle);
    map_fini(&tasks->ordered);
    map_fini(&tasks->by_id);
    map_fini(&tasks->generations);
    map_fini(&tasks->dependence_addresses);
    vector_fini(&tasks->all);
    vector_fini(&tasks->spare);
    *tasks = (struct tasks){0};
}
