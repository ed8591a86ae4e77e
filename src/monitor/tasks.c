#include "monitor/tasks.h"

#include "monitor/names.h"
#include "monitor/state.h"

#define PUT(stream, name, ...)                                                        \
    stack_put_record(&(stream)->stack, EVENT_##name, (const uint64_t[]){__VA_ARGS__}, \
                     sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static const struct task_waker nobody = {.time = TASK_NEVER};

struct awaited { // an object that tasks are blocked on
    size_t waiters;
    struct task_waker latest;
};

// It stands still while measuring is off.
static uint64_t tasks_clock(const struct stream *stream)
{
    const struct tasks *tasks = &stream->process->tasks;
    uint64_t time = tasks->silent_since ? tasks->silent_since : stream->stack.time;
    return time > tasks->silent_ticks ? time - tasks->silent_ticks : 0;
}

static bool switches_are_out(const struct process *process)
{
    return process->gaps.groups[GROUP_TASK_SWITCH].out;
}

static struct thread_tasks *thread_of(struct stream *stream)
{
    struct thread_tasks *thread = &stream->tasks;
    if (!thread->on) {
        thread->own = (struct task){.low = stream->stack.home_low,
                                    .high = stream->stack.home_high,
                                    .runner = stream,
                                    .holder = stream,
                                    .is_named = true,
                                    .is_own = true,
                                    .woken = nobody};
        thread->running = thread->on = &thread->own;
    }
    return thread;
}

static struct task_waker waker_of(struct stream *stream)
{
    const struct task *task = thread_of(stream)->running;
    return (struct task_waker){tasks_clock(stream), task->number,
                               task->number ? task->label.entry : 0, true};
}

static void announce(struct monitor *monitor, struct stream *stream, struct task *task)
{
    if (task->is_named)
        return;
    task->is_named = true;
    task_names_settle(monitor, stream->process, task);
    PUT(stream, TASK_NAME, task->number, task->label.entry, task->label.function, task->label.name,
        task->parent, task->parent_entry, task->parent_thread, task->site, task->origin);
}

static void notify(struct stream *stream, uint64_t object)
{
    struct awaited *awaited = (struct awaited *)map_get(&stream->process->tasks.awaited, object);
    if (awaited)
        awaited->latest = waker_of(stream);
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

// Of several notifications, the latest is the one that let the task go on.
static void take_notification(struct tasks *tasks, struct task *task)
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
        take_notification(tasks, task);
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
static struct absence end_absence(struct monitor *monitor, struct stream *stream, struct task *task,
                                  const struct task_waker *resumer)
{
    struct process *process = stream->process;
    uint64_t now = tasks_clock(stream) > task->since ? tasks_clock(stream) : task->since;
    uint64_t ready_at = task->since;
    struct absence absence = {0};
    if (task->state == TASK_BLOCKED) {
        if (task->object)
            stop_awaiting(&process->tasks, task, resumer);
        uint64_t due =
            task->most_ns
                ? task->since + whole_number((double)task->most_ns * monitor->governor.ticks_per_ns)
                : TASK_NEVER;
        if (resumer && !task->object && task->woken.time == TASK_NEVER)
            task->woken = *resumer;
        if (due < task->woken.time && due <= now)
            task->woken = nobody;
        absence.flags = task->woken.is_known ? TASK_IN_WOKEN : 0;
        absence.object = object_of(monitor, process, task);
        ready_at = due < task->woken.time ? due : task->woken.time;
        ready_at = ready_at > now ? now : ready_at < task->since ? task->since : ready_at;
    }
    absence.blocked = ready_at - task->since;
    absence.ready = now - ready_at;
    if (task->epoch != process->tasks.epoch || switches_are_out(process))
        absence.flags |= TASK_IN_UNSURE;
    return absence;
}

static void drop_handle(struct tasks *tasks, struct task *task)
{
    if (task->handle && map_get(&tasks->by_handle, task->handle) == (uintptr_t)task)
        map_remove(&tasks->by_handle, task->handle);
    task->handle = 0;
}

static void set_handle(struct tasks *tasks, struct task *task, uint64_t handle)
{
    drop_handle(tasks, task);
    if ((task->handle = handle))
        map_put(&tasks->by_handle, handle, (uintptr_t)task);
}

// It has ended, and no thread is on its stack.
static void forget(struct process *process, struct task *task)
{
    struct tasks *tasks = &process->tasks;
    task_stacks_remove(tasks, task);
    drop_handle(tasks, task);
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

static bool outlives_its_end(const struct task *task)
{
    return task->traits & TASK_POOLED || task->origin == TASK_INFERRED;
}

static void go_out(struct monitor *monitor, struct stream *stream, struct task *task)
{
    struct tasks *tasks = &stream->process->tasks;
    announce(monitor, stream, task);
    if (task->first_returns && task->holder == stream && stream->stack.open.count == 1)
        task->next_state = TASK_ENDED;
    enum task_state state = task->next_state;
    if (state == TASK_RUNNING)
        state = task->traits & TASK_QUEUED ? TASK_READY : TASK_BLOCKED;
    // It can be woken before it has left.
    if (state == TASK_BLOCKED && task->woken.time != TASK_NEVER && !task->object)
        state = TASK_READY;
    task->object = state == TASK_BLOCKED ? task->object : 0;
    if (task->object)
        await(tasks, task->object);
    if (state == TASK_ENDED && task->handle)
        notify(stream, raw_object(OBJECT_TASK, task->handle));
    task->state = state;
    task->since = tasks_clock(stream);
    task->epoch = tasks->epoch;
    task->runner = NULL;
    PUT(stream, TASK_OUT, task->number, state, object_of(monitor, stream->process, task),
        task_names_user_site(monitor, &stream->stack));
}

static void come_in(struct monitor *monitor, struct stream *stream, struct task *task,
                    struct task_waker resumer, size_t depth, bool is_seen)
{
    struct absence absence = end_absence(monitor, stream, task, &resumer);
    bool migrated = task->last_thread && task->last_thread != stream->stack.thread;
    PUT(stream, TASK_IN, task->number, task->number ? task->label.entry : 0, depth, absence.blocked,
        absence.ready, absence.object, task->woken.number, task->woken.entry,
        absence.flags | (is_seen ? TASK_IN_SEEN : 0) | (migrated ? TASK_IN_MIGRATED : 0));
    task->state = task->next_state = TASK_RUNNING;
    task->object = task->most_ns = 0;
    task->woken = nobody;
    task->runner = stream;
    task->last_thread = stream->stack.thread;
    stream->tasks.running = task;
    if (task->label.entry)
        announce(monitor, stream, task);
}

// A thread stays a member of its OpenMP team while it runs tasks.
static size_t frames_to_keep(const struct monitor *monitor, const struct stack *stack)
{
    for (size_t i = stack->open.count - 1; i; i--)
        if (monitor->defs.regions.items[stack->open.items[i].region].role == ROLE_PARALLEL)
            return i;
    return 0;
}

static size_t change_stack(struct monitor *monitor, struct stream *stream, struct task *to)
{
    struct task *from = stream->tasks.on;
    if (from == to)
        return 0;
    stack_step_off(&stream->stack, from->is_own ? frames_to_keep(monitor, &stream->stack) : 0,
                   &from->frames);
    from->holder = NULL;
    to->holder = stream;
    stream->tasks.on = to;
    stream->tasks.leaving_high = 0;
    return stack_step_on(&stream->stack, to->low, to->high, &to->frames);
}

// Its number, its maker and its first wait begin now.
static void begin_life(struct stream *stream, struct task *task, enum task_origin origin)
{
    struct tasks *tasks = &stream->process->tasks;
    struct task_waker maker = origin == TASK_DECLARED ? waker_of(stream) : nobody;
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
    task->parent_thread = origin == TASK_DECLARED ? stream->stack.thread : 0;
    if (task->number)
        PUT(stream, TASK_NEW, task->number);
}

static void switch_to(struct monitor *monitor, struct stream *stream, struct task *to,
                      bool is_seen);

// Another thread was last seen in the task, and must have left it unseen.
static void take_away(struct monitor *monitor, const struct stream *stream, struct task *task)
{
    for (struct stream *other; (other = task->runner ? task->runner : task->holder);) {
        stack_advance(&other->stack, stream->stack.time);
        switch_to(monitor, other, &other->tasks.own, false);
    }
}

static void switch_to(struct monitor *monitor, struct stream *stream, struct task *to, bool is_seen)
{
    struct thread_tasks *thread = thread_of(stream);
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
        begin_life(stream, to, TASK_INFERRED);
    }
    struct task_waker resumer = waker_of(stream);
    go_out(monitor, stream, from);
    resumer.entry = from->number ? from->label.entry : 0;
    size_t depth = has_stack ? change_stack(monitor, stream, to) : 0;
    come_in(monitor, stream, to, resumer, depth, is_seen);
    if (from->state == TASK_ENDED && from->traits & TASK_LINGERS && !from->holder) {
        from->traits = TASK_SCHEDULER;
        from->frames.open.count = from->frames.floating = 0;
        drop_handle(&stream->process->tasks, from);
        begin_life(stream, from, TASK_DECLARED);
    }
    if (from->state == TASK_ENDED && !from->is_own && !outlives_its_end(from) && !from->holder)
        forget(stream->process, from);
}

// For a task that will not run again. An end that was not seen came at an unknown time.
static void leave_behind(struct monitor *monitor, struct stream *stream, struct task *task,
                         bool has_ended, bool time_is_known)
{
    take_away(monitor, stream, task);
    if (task->state == TASK_ENDED)
        return;
    announce(monitor, stream, task);
    struct absence absence = end_absence(monitor, stream, task, NULL);
    enum task_state state = absence.ready ? TASK_READY : task->state;
    if (!time_is_known || (absence.flags & TASK_IN_UNSURE && has_ended))
        absence = (struct absence){.flags = TASK_IN_UNSURE};
    if (task->number)
        PUT(stream, TASK_LEFT, task->number, task->label.entry, has_ended ? TASK_ENDED : state,
            absence.blocked, absence.ready, absence.object, absence.flags & TASK_IN_UNSURE);
    task->state = TASK_ENDED;
}

static void destroy(struct monitor *monitor, struct stream *stream, struct task *task,
                    bool time_is_known)
{
    task->next_state = TASK_RUNNING; // so that taking it away does not forget it first
    leave_behind(monitor, stream, task, true, time_is_known);
    forget(stream->process, task);
}

static struct task *task_new(struct monitor *monitor, struct stream *stream, uint64_t low,
                             uint64_t high)
{
    struct tasks *tasks = &stream->process->tasks;
    for (struct task *old; (old = task_stacks_find(tasks, low, high));) {
        // A stack may be carved out of that of the task that runs, whose rest is then a foreign
        // one.
        if (old == stream->tasks.on && (old->low < low || old->high > high))
            task_stacks_remove(tasks, old);
        else
            destroy(monitor, stream, old, false);
    }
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

static struct task *task_of_handle(struct stream *stream, uint64_t handle)
{
    return (struct task *)map_get(&stream->process->tasks.by_handle, handle);
}

static void create(struct monitor *monitor, struct stream *stream, uint64_t handle,
                   const union raw_slot *following)
{
    struct process *process = stream->process;
    struct thread_tasks *thread = thread_of(stream);
    uint32_t traits = (uint32_t)following[2].words[1] | thread->expected_traits;
    thread->expected_traits = 0;
    struct task *before = task_of_handle(stream, handle);
    before = before && !before->is_own ? before : NULL;
    uint64_t low = following[0].words[0], high = following[0].words[1];
    struct task *task = task_stacks_find(&process->tasks, low, high);
    if (task && task->traits & TASK_ADOPTED && !(traits & TASK_ADOPTED) && !task->last_thread &&
        task->state == TASK_READY) { // the upper layer spoke first
        task->traits |= traits & TASK_PRIMED;
        return;
    }
    task = traits & TASK_ADOPTED && (low == high || task == thread->latest) ? thread->latest : NULL;
    if (task && !task->is_named && !task->runner &&
        task->state != TASK_ENDED) { // nothing has been said of it yet
        task->traits = (task->traits & TASK_PRIMED) | traits;
        task->is_named = traits & TASK_SCHEDULER;
        task->number = task->is_named ? 0 : task->number;
    } else if (traits & TASK_ADOPTED && before && before->traits & TASK_POOLED) {
        leave_behind(monitor, stream, task = before, true, false);
        task->traits = traits;
        begin_life(stream, task, TASK_DECLARED);
    } else if (traits & TASK_ADOPTED && low == high) { // its stack is not known
        thread->latest = NULL;
        return;
    } else {
        if (before)
            destroy(monitor, stream, before, false);
        if (!(task = task_new(monitor, stream, low, high)))
            return;
        task->traits = traits;
        begin_life(stream, task, TASK_DECLARED);
    }
    thread->latest = traits & TASK_ADOPTED ? NULL : task;
    set_handle(&process->tasks, task, handle);
    task->site = names_call_site(monitor, process, following[1].words[1]);
    if (!task->site || task_names_is_library(monitor->defs.sites.items[task->site].function)) {
        uint32_t site = task_names_user_site(monitor, &stream->stack);
        task->site = site ? site : task->site;
    }
    if (!(traits & TASK_ADOPTED && traits & TASK_WRAPPED)) // or else the lower layer knows more
        task_names_start(monitor, process, task, following[1].words[0], following[2].words[0]);
}

static bool is_on(const struct task *task, uint64_t sp)
{
    return sp - task->low < task->high - task->low;
}

// Tasks come first, since a stack may be carved out of the thread's own.
static struct task *task_at(struct monitor *monitor, struct stream *stream, uint64_t sp,
                            bool may_be_new)
{
    struct thread_tasks *thread = thread_of(stream);
    struct task *task = task_stacks_find(&stream->process->tasks, sp, sp + 1);
    if (task)
        return task;
    if (is_on(thread->on, sp))
        return thread->on;
    if (is_on(&thread->own, sp))
        return &thread->own;
    task = task_stacks_stretch(monitor, stream, sp);
    if (!task && may_be_new && (task = task_new(monitor, stream, sp, sp + sizeof sp)))
        begin_life(stream, task, TASK_INFERRED);
    return task;
}

static bool is_leaving(const struct stream *stream, uint64_t sp)
{
    const struct thread_tasks *thread = &stream->tasks;
    return sp >= thread->leaving_low && sp < thread->leaving_high &&
           thread->leaving_epoch == stream->process->tasks.epoch &&
           !stack_is_home(&stream->stack, sp);
}

void tasks_locate(struct monitor *monitor, struct stream *stream, uint64_t sp, uint32_t function,
                  bool returns)
{
    struct thread_tasks *thread = &stream->tasks;
    bool is_here = stack_holds(&stream->stack, sp);
    if ((is_here && !thread->on) || is_leaving(stream, sp))
        return;
    uint64_t made = stream->process->tasks.made;
    struct task *task = is_here ? thread->on : task_at(monitor, stream, sp, function);
    if (!task)
        return;
    if (function && task->origin == TASK_INFERRED && made != stream->process->tasks.made) {
        task->first_sp = sp;
        task->first_region = function;
        task->first_returns = returns;
    } else if (function && task->first_sp && task->state != TASK_ENDED && sp == task->first_sp &&
               (function == task->first_region || task != thread->on)) {
        leave_behind(monitor, stream, task, true, false); // its stack starts over
        is_here = false;
    }
    if (function && task->state == TASK_ENDED && task->first_sp) {
        task->frames.open.count = task->frames.floating = 0;
        task->first_sp = sp;
        task->first_region = function;
        task->first_returns = returns;
    }
    if (!is_here)
        switch_to(monitor, stream, task, false);
    task = thread->running;
    if (function && !task->is_named && task_names_offer(monitor, stream->process, task, function))
        announce(monitor, stream, task);
}

void tasks_sample(struct monitor *monitor, struct stream *stream, uint64_t sp, uint64_t time,
                  const uint32_t *functions, size_t count)
{
    struct process *process = stream->process;
    if (!process->tasks.all.count)
        return;
    struct thread_tasks *thread = thread_of(stream);
    struct task *task = task_stacks_find(&process->tasks, sp, sp + 1);
    task = task ? task : is_on(&thread->own, sp) ? &thread->own : NULL;
    // Where hooks see every switch, a sample on another stack fell between the hook and its switch.
    if (task && task != thread->on && task->state != TASK_ENDED &&
        (switches_are_out(process) || task->origin == TASK_INFERRED ||
         thread->on->origin == TASK_INFERRED)) {
        stack_advance(&stream->stack, time);
        task->traits &= ~(uint32_t)TASK_PRIMED;
        thread->running->next_state = TASK_RUNNING;
        switch_to(monitor, stream, task, false);
    }
    for (size_t i = count; i-- && task && task == thread->running && !task->is_named;)
        if (task_names_offer(monitor, process, task, functions[i]))
            announce(monitor, stream, task);
}

// Catches up with a switch that no hook saw.
static void find_thread(struct monitor *monitor, struct stream *stream, uint64_t sp)
{
    struct thread_tasks *thread = thread_of(stream);
    if (!stack_holds(&stream->stack, sp)) {
        struct task *task = task_at(monitor, stream, sp, false);
        if (task) {
            task->traits &= ~(uint32_t)TASK_PRIMED;
            switch_to(monitor, stream, task, false);
        }
    } else if (thread->on->is_own && stack_is_home(&stream->stack, sp)) {
        struct task *carved = task_stacks_find(&stream->process->tasks, sp, sp + 1);
        if (carved && carved->epoch == stream->process->tasks.epoch)
            destroy(monitor, stream, carved, false); // the frame that held it has returned
        else if (carved)
            switch_to(monitor, stream, carved, false);
    }
}

static void apply_switch(struct monitor *monitor, struct stream *stream, enum task_op op,
                         uint64_t to, uint64_t from)
{
    struct stack *stack = &stream->stack;
    if (op == TASK_OP_JUMP && !stream->process->tasks.all.count && stack_holds(stack, to)) {
        stack_land(stack, to, false);
        return;
    }
    if (!is_leaving(stream, from))
        find_thread(monitor, stream, from);
    bool is_signal_stack = to >= stack->signal_low && to < stack->signal_high;
    struct task *task = is_signal_stack ? NULL : task_at(monitor, stream, to, true);
    if (task && task != stream->tasks.on)
        switch_to(monitor, stream, task, true);
    if (op == TASK_OP_JUMP)
        stack_land(stack, to, false);
}

// It may be said on either stack.
static void apply_run(struct monitor *monitor, struct stream *stream, uint64_t handle, uint64_t sp)
{
    struct thread_tasks *thread = thread_of(stream);
    struct task *task = handle ? task_of_handle(stream, handle) : &thread->own;
    bool has_arrived = task && is_on(task, sp) &&
                       (!task->is_own || !task_stacks_find(&stream->process->tasks, sp, sp + 1));
    if (!has_arrived)
        find_thread(monitor, stream, sp);
    uint64_t low = thread->on->low, high = thread->on->high;
    task = handle ? task_of_handle(stream, handle) : &thread->own;
    if (task)
        switch_to(monitor, stream, task, true);
    thread->leaving_low = low;
    thread->leaving_high = has_arrived ? low : high;
    thread->leaving_epoch = stream->process->tasks.epoch;
}

static void apply_end(struct monitor *monitor, struct stream *stream, struct task *task)
{
    if (!task || task->is_own || task->state == TASK_ENDED)
        return;
    if (task->runner) {
        task->next_state = TASK_ENDED;
        return;
    }
    notify(stream, raw_object(OBJECT_TASK, task->handle));
    if (outlives_its_end(task))
        leave_behind(monitor, stream, task, true, true);
    else
        destroy(monitor, stream, task, true);
}

static void apply_state(struct monitor *monitor, struct stream *stream, enum task_op op,
                        uint64_t word, union raw_slot detail)
{
    struct task *task = thread_of(stream)->running;
    if (op == TASK_OP_WAKE || op == TASK_OP_READY) {
        task = task_of_handle(stream, word);
        if (task && op == TASK_OP_WAKE && task->number && task->state == TASK_BLOCKED)
            announce(monitor, stream, stream->tasks.running); // a waker is known by its entry
        if (task && op == TASK_OP_READY && task->state == TASK_BLOCKED)
            take_notification(&stream->process->tasks, task);
        if (task && task->woken.time == TASK_NEVER && task->state != TASK_READY)
            task->woken = op == TASK_OP_WAKE ? waker_of(stream)
                                             : (struct task_waker){.time = tasks_clock(stream)};
    } else if (op == TASK_OP_NOTIFY) {
        notify(stream, detail.words[0]);
    } else if (op == TASK_OP_BIND) {
        set_handle(&stream->process->tasks, task, word);
    } else if (op == TASK_OP_END) {
        apply_end(monitor, stream, word ? task_of_handle(stream, word) : task);
    } else if (op == TASK_OP_END_HERE) {
        find_thread(monitor, stream, word);
        task = stream->tasks.running;
        apply_end(monitor, stream, is_on(task, word) ? task : NULL);
    } else if (op == TASK_OP_END_IF_ATOP) {
        apply_end(monitor, stream, word - task->high <= TASK_ATOP_BYTES ? task : NULL);
    } else if (op == TASK_OP_EXPECT) {
        stream->tasks.expected_traits = (uint32_t)word;
    } else if (op < TASK_OP_LIMIT && task->next_state != TASK_ENDED) {
        if (op == TASK_OP_BLOCK && task->next_state == TASK_BLOCKED &&
            task->object >> RAW_WORD_BITS == OBJECT_TASK)
            return; // a join that is made of another wait
        if (op == TASK_OP_BLOCK && word) {
            enum object_type type = task_names_awaited(monitor, stream->process, word);
            if (type == OBJECT_NONE)
                return;
            detail.words[0] = raw_object(type, detail.words[0]);
        }
        task->next_state = op == TASK_OP_BLOCK   ? TASK_BLOCKED
                           : op == TASK_OP_YIELD ? TASK_READY
                                                 : TASK_RUNNING;
        task->object = op == TASK_OP_BLOCK ? detail.words[0] : 0;
        task->most_ns = op == TASK_OP_BLOCK ? detail.words[1] : 0;
        task->woken = op == TASK_OP_CARRY_ON ? nobody : task->woken;
    }
}

void tasks_apply(struct monitor *monitor, struct stream *stream, uint32_t id, uint64_t word,
                 const union raw_slot *following)
{
    uint32_t region = names_api(monitor, stream->process, id & TASK_API_MASK, 0, 0);
    enum task_op op = id >> TASK_OP_SHIFT;
    if (!region)
        return;
    charge_task_event(monitor, stream, region);
    if (id & TASK_IS_CALL)
        stack_put(&stream->stack, EVENT_CALL, region);
    if (op == TASK_OP_RUN)
        apply_run(monitor, stream, word, following[0].words[0]);
    else if (op < TASK_OP_RUN)
        apply_switch(monitor, stream, op, word, following[0].words[0]);
    else if (op == TASK_OP_CREATE)
        create(monitor, stream, word, following);
    else
        apply_state(monitor, stream, op, word, following[0]);
}

void tasks_before_silence(struct monitor *monitor, struct stream *stream)
{
    struct thread_tasks *thread = &stream->tasks;
    struct task *running = thread->running;
    if (!thread->on)
        return;
    switch_to(monitor, stream, &thread->own, false);
    thread->before_silence = running->state == TASK_ENDED ? NULL : running;
}

void tasks_after_silence(struct monitor *monitor, struct stream *stream)
{
    struct tasks *tasks = &stream->process->tasks;
    uint64_t now = stream->stack.time;
    if (stream->process->silent && !tasks->silent_since) {
        tasks->silent_since = now;
    } else if (!stream->process->silent && tasks->silent_since) {
        tasks->silent_ticks += now > tasks->silent_since ? now - tasks->silent_since : 0;
        tasks->silent_since = 0;
    }
    if (stream->tasks.before_silence)
        switch_to(monitor, stream, stream->tasks.before_silence, false);
}

void tasks_end_thread(struct monitor *monitor, struct stream *stream)
{
    struct process *process = stream->process;
    struct thread_tasks *thread = &stream->tasks;
    if (thread->on) {
        if (!thread->running->is_own)
            thread->running->next_state = TASK_ENDED;
        switch_to(monitor, stream, &thread->own, false);
        drop_handle(&process->tasks, &thread->own);
    }
    VECTOR_EACH (other, &process->streams)
        if (*other != stream && (*other)->tid)
            return;
    VECTOR_EACH (task, &process->tasks.all)
        leave_behind(monitor, stream, *task, false, (*task)->origin == TASK_DECLARED);
}

void tasks_fini(struct tasks *tasks)
{
    task_stacks_fini(tasks);
    task_names_fini(tasks);
    VECTOR_EACH (task, &tasks->all) {
        vector_fini(&(*task)->frames.open);
        free(*task);
    }
    MAP_EACH (entry, &tasks->awaited)
        free((struct awaited *)entry->value);
    map_fini(&tasks->awaited);
    map_fini(&tasks->by_handle);
    vector_fini(&tasks->all);
    vector_fini(&tasks->spare);
    *tasks = (struct tasks){0};
}
