// What each event says about tasks: which one a thread is in, and what that one does next.
#include "monitor/task_life.h"

#include "monitor/names.h"
#include "monitor/state.h"

static struct task *task_of_handle(struct stream *stream, uint64_t handle)
{
    return (struct task *)map_get(&stream->process->tasks.by_handle, handle);
}

// The thread is not moved there: in a gap, only samples may say how long it stays on a stack.
static void find_maker(struct process *process, struct task *task, uint64_t sp)
{
    const struct task *maker = task_stacks_find(&process->tasks, sp, sp + 1);
    bool is_task = maker && maker != task && maker->number;
    task->parent = is_task ? maker->number : 0;
    task->parent_entry = is_task ? maker->label.entry : 0;
}

static __attribute__((noinline)) void create(struct monitor *monitor, struct stream *stream,
                                             uint64_t handle, const union raw_slot *following)
{
    struct process *process = stream->process;
    struct thread_tasks *thread = tasks_of_thread(stream);
    uint32_t traits = (uint32_t)following[2].words[1] | thread->expected_traits;
    uint64_t place = thread->expected_site ? thread->expected_site : following[1].words[1];
    thread->expected_traits = thread->expected_site = 0;
    if (traits & TASK_ORDERED && process->gaps.groups[GROUP_TASK_LIFE].out)
        return;
    struct task *before = traits & TASK_ORDERED ? NULL : task_of_handle(stream, handle);
    before = before && !before->is_own ? before : NULL;
    uint64_t low = following[0].words[0], high = following[0].words[1];
    struct task *task = traits & TASK_STARTED ? task_orders_take(&process->tasks, place) : NULL;
    if (task) {
        if (before)
            task_destroy(monitor, stream, before, false);
        task_vacate_stack(monitor, stream, low, high);
        task->low = low;
        task->high = high > low ? high : low;
        task->has_context = true;
        task_stacks_add(&process->tasks, task);
        task_set_handle(&process->tasks, task, handle);
        return;
    }
    task = task_stacks_find(&process->tasks, low, high);
    if (task && task->traits & TASK_ADOPTED && !(traits & TASK_ADOPTED) && !task->has_context &&
        !task->last_thread && task->state == TASK_READY) { // the upper layer spoke first
        task->has_context = true;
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
        task_leave_behind(monitor, stream, task = before, true, false);
        task->traits = traits;
        task_begin_life(stream, task, TASK_DECLARED);
    } else if (traits & TASK_ADOPTED && low == high) { // its stack is not known
        thread->latest = NULL;
        return;
    } else {
        if (before)
            task_destroy(monitor, stream, before, false);
        if (!(task = task_new(monitor, stream, low, high)))
            return;
        task->traits = traits;
        task_begin_life(stream, task, TASK_DECLARED);
    }
    task->has_context |= !(traits & TASK_ADOPTED);
    if (tasks_switches_are_out(process))
        find_maker(process, task, thread->sp_in_gap);
    thread->latest = traits & (TASK_ADOPTED | TASK_ORDERED) ? NULL : task;
    if (traits & TASK_ORDERED)
        task_orders_add(&process->tasks, handle, task);
    else
        task_set_handle(&process->tasks, task, handle);
    task->site = traits & TASK_STARTED ? 0 : names_call_site(monitor, process, place);
    if (!task->site || task_names_lies_in_library(monitor, task->site)) {
        uint32_t site = task_names_user_site(monitor, &stream->stack);
        task->site = site ? site : task->site;
    }
    if (!(traits & TASK_ADOPTED && traits & TASK_WRAPPED)) // or else the lower layer knows more
        task_names_start(monitor, process, task, following[1].words[0], following[2].words[0]);
}

static bool is_late(const struct monitor *monitor, const struct stream *stream)
{
    return monitor->defs.processes.items[stream->process->def].attached;
}

// After a late start, the first function that a task is seen to call need not be its entry. It
// stands in only if no walk up the stack has told better by the task's next switch.
static void offer_name(struct monitor *monitor, struct stream *stream, struct task *task,
                       uint32_t function)
{
    bool may_be_earlier = task->origin == TASK_INFERRED && is_late(monitor, stream);
    if (!(may_be_earlier && task->label.entry) &&
        task_names_offer(monitor, stream->process, task, function) && !may_be_earlier)
        task_announce(monitor, stream, task);
}

static bool is_on(const struct task *task, uint64_t sp)
{
    return sp - task->low < task->high - task->low;
}

// Tasks come first, since a stack may be carved out of the thread's own.
static struct task *task_at(struct monitor *monitor, struct stream *stream, uint64_t sp,
                            bool may_be_new)
{
    struct thread_tasks *thread = tasks_of_thread(stream);
    struct task *task = task_stacks_find(&stream->process->tasks, sp, sp + 1);
    if (task)
        return task;
    if (is_on(thread->on, sp))
        return thread->on;
    if (is_on(&thread->own, sp))
        return &thread->own;
    if (task_found_reaches(stream->process, thread->on, sp))
        return thread->on;
    task = task_stacks_stretch(monitor, stream, sp);
    if (!task && may_be_new && (task = task_new(monitor, stream, sp, sp + sizeof sp)))
        task_begin_life(stream, task, TASK_INFERRED);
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
    if (function && task->origin == TASK_INFERRED && made != stream->process->tasks.made &&
        !is_late(monitor, stream)) {
        task->first_sp = sp;
        task->first_region = function;
        task->first_returns = returns;
    } else if (function && task->first_sp && task->state != TASK_ENDED && sp == task->first_sp &&
               (function == task->first_region || task != thread->on)) {
        task_leave_behind(monitor, stream, task, true, false); // its stack starts over
        is_here = false;
    }
    if (function && task->state == TASK_ENDED && task->first_sp) {
        task->frames.open.count = task->frames.floating = 0;
        task->first_sp = sp;
        task->first_region = function;
        task->first_returns = returns;
    }
    if (!is_here)
        task_switch_to(monitor, stream, task, false);
    task = thread->running;
    if (function && !task->is_named)
        offer_name(monitor, stream, task, function);
}

bool tasks_is_entry(const struct monitor *monitor, const struct stream *stream, uint64_t sp,
                    uint32_t function)
{
    const struct task *task = stream->tasks.on;
    if (!task || task->is_own || stream->stack.open.count > 1)
        return false;
    return task->first_sp ? task->first_sp == sp && task->first_region == function
                          : task->start_site == monitor->defs.regions.items[function].site;
}

void tasks_sample(struct monitor *monitor, struct stream *stream, uint64_t sp, uint64_t time,
                  const uint32_t *functions, size_t count)
{
    struct process *process = stream->process;
    if (!process->tasks.all.count)
        return;
    struct thread_tasks *thread = tasks_of_thread(stream);
    struct task *task = task_stacks_find(&process->tasks, sp, sp + 1);
    task = task ? task : is_on(&thread->own, sp) ? &thread->own : NULL;
    // Where hooks see every switch, a sample on another stack fell between the hook and its switch.
    if (task && task != thread->on && task->state != TASK_ENDED &&
        (tasks_switches_are_out(process) || task->origin == TASK_INFERRED ||
         thread->on->origin == TASK_INFERRED)) {
        stack_advance(&stream->stack, time);
        task->traits &= ~(uint32_t)TASK_PRIMED;
        thread->running->next_state = TASK_RUNNING;
        task_switch_to(monitor, stream, task, false);
    }
    for (size_t i = count; i-- && task && task == thread->running && !task->is_named;)
        offer_name(monitor, stream, task, functions[i]);
}

// Catches up with a switch that no hook saw.
static void find_thread(struct monitor *monitor, struct stream *stream, uint64_t sp)
{
    struct thread_tasks *thread = tasks_of_thread(stream);
    bool is_home = stack_is_home(&stream->stack, sp);
    thread->found_in = stream->process->tasks.epoch;
    if (!is_home && !stack_holds(&stream->stack, sp)) {
        struct task *task = task_at(monitor, stream, sp, false);
        if (task) {
            task->traits &= ~(uint32_t)TASK_PRIMED;
            task_switch_to(monitor, stream, task, false);
        }
    } else if (is_home && thread->on->is_own) {
        struct task *carved = task_stacks_find(&stream->process->tasks, sp, sp + 1);
        if (carved && carved->epoch == stream->process->tasks.epoch)
            task_destroy(monitor, stream, carved, false); // the frame that held it has returned
        else if (carved)
            task_switch_to(monitor, stream, carved, false);
    }
}

// A runtime can move `main` to another thread. That stack is then a scheduler's, and still no task.
static __attribute__((noinline)) void release_own_stack(struct monitor *monitor,
                                                        struct stream *stream, uint64_t sp)
{
    struct tasks *tasks = &stream->process->tasks;
    VECTOR_EACH (other, &stream->process->streams) {
        struct task *own = &(*other)->tasks.own, *task;
        if (!(*other)->tid || !is_on(own, sp) || own->holder || own->frames.kept ||
            task_stacks_find(tasks, own->low, own->high) ||
            !(task = task_new(monitor, stream, own->low, own->high)))
            continue;
        task->traits = TASK_SCHEDULER;
        task_begin_life(stream, task, TASK_DECLARED);
        task->since = own->since;
        struct idle_stack none = task->frames;
        task->frames = own->frames;
        own->frames = none;
    }
}

static inline struct task *task_to_go_to(struct monitor *monitor, struct stream *stream,
                                         uint64_t sp)
{
    struct task *task = task_stacks_find(&stream->process->tasks, sp, sp + 1);
    if (task)
        return task;
    if (!is_on(&tasks_of_thread(stream)->own, sp))
        release_own_stack(monitor, stream, sp);
    // A task that is switched to for the first time has a stack of its own, however near another's.
    if (is_late(monitor, stream) && !is_on(&stream->tasks.own, sp) &&
        !is_on(stream->tasks.on, sp) && (task = task_new(monitor, stream, sp, sp + sizeof sp))) {
        task_begin_life(stream, task, TASK_INFERRED);
        task->may_reach_higher = true;
        return task;
    }
    return task_at(monitor, stream, sp, true);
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
    if (is_late(monitor, stream))
        task_found_leaves(stream->process, tasks_of_thread(stream)->on, from);
    tasks_of_thread(stream)->on->left_at = from;
    bool is_signal_stack = to >= stack->signal_low && to < stack->signal_high;
    struct task *task = is_signal_stack ? NULL : task_to_go_to(monitor, stream, to);
    if (task && task != stream->tasks.on)
        task_switch_to(monitor, stream, task, true);
    if (op == TASK_OP_JUMP)
        stack_land(stack, to, false);
}

// It may be said on either stack.
static void apply_run(struct monitor *monitor, struct stream *stream, uint64_t handle, uint64_t sp)
{
    struct thread_tasks *thread = tasks_of_thread(stream);
    struct task *task = handle ? task_of_handle(stream, handle) : &thread->own;
    if (handle && !task)
        return;
    bool has_arrived = is_on(task, sp) &&
                       (!task->is_own || !task_stacks_find(&stream->process->tasks, sp, sp + 1));
    if (!has_arrived)
        find_thread(monitor, stream, sp);
    thread->on->left_at = sp;
    uint64_t low = thread->on->low, high = thread->on->high;
    if (!handle || task_of_handle(stream, handle) == task) // catching up may have ended it
        task_switch_to(monitor, stream, task, true);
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
    task_notify_waiters(stream, raw_object(OBJECT_TASK, task->handle));
    if (task_outlives_its_end(task))
        task_leave_behind(monitor, stream, task, true, true);
    else
        task_destroy(monitor, stream, task, true);
}

static void apply_state(struct monitor *monitor, struct stream *stream, enum task_op op,
                        uint64_t word, union raw_slot detail)
{
    struct task *task = tasks_of_thread(stream)->running;
    if (op == TASK_OP_WAKE || op == TASK_OP_READY) {
        task = task_of_handle(stream, word);
        if (task && op == TASK_OP_WAKE && task->number && task->state == TASK_BLOCKED)
            task_announce(monitor, stream, stream->tasks.running); // a waker is known by its entry
        if (task && op == TASK_OP_READY && task->state == TASK_BLOCKED)
            task_take_notification(&stream->process->tasks, task);
        if (task && task->woken.time == TASK_NEVER && task->state != TASK_READY)
            task->woken = op == TASK_OP_WAKE ? task_waker_of(stream)
                                             : (struct task_waker){.time = tasks_clock(stream)};
    } else if (op == TASK_OP_NOTIFY) {
        task_notify_waiters(stream, detail.words[0]);
    } else if (op == TASK_OP_BIND) {
        task_set_handle(&stream->process->tasks, task, word);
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
    } else if (op == TASK_OP_EXPECT_SITE) {
        stream->tasks.expected_site = word;
    } else if (op == TASK_OP_WITHDRAW) {
        if ((task = task_orders_take(&stream->process->tasks, word)))
            task_forget(stream->process, task);
    } else if (op == TASK_OP_RETURN) {
        bool is_here = task == task_of_handle(stream, word);
        apply_end(monitor, stream, task_of_handle(stream, word));
        if (is_here)
            task_switch_to(monitor, stream, stream->tasks.on, true);
    } else if (op == TASK_OP_NAME) {
        if ((task = task_of_handle(stream, word)) && !task->is_named)
            task->label.name = names_text(monitor, detail.words[0]);
    } else if (task->next_state != TASK_ENDED) {
        if (op == TASK_OP_BLOCK && task->next_state == TASK_BLOCKED &&
            task->object >> RAW_WORD_BITS == OBJECT_TASK)
            return; // a join that is made of another wait
        if (op == TASK_OP_CARRY_ON && word && task->object &&
            word != (task->object & RAW_WORD_MASK))
            return;
        if (op == TASK_OP_BLOCK && word) {
            enum object_type type = task_names_awaited(monitor, stream->process, word);
            if (type == OBJECT_NONE)
                return;
            if (type != OBJECT_OTHER && detail.words[0])
                detail.words[0] = raw_object(type, detail.words[0]);
            detail.words[0] = task->object ? task->object : detail.words[0];
            detail.words[1] = task->most_ns ? task->most_ns : detail.words[1];
        }
        task->next_state = op == TASK_OP_BLOCK   ? TASK_BLOCKED
                           : op == TASK_OP_YIELD ? TASK_READY
                                                 : TASK_RUNNING;
        task->object = op == TASK_OP_BLOCK ? detail.words[0] : 0;
        task->most_ns = op == TASK_OP_BLOCK ? detail.words[1] : 0;
        task->woken = op == TASK_OP_CARRY_ON ? nobody : task->woken;
    }
}

// Steps have no cheaper form, so their groups take turns when they are hot.
static void count_step(struct stream_work *work, uint32_t region, bool makes, bool is_call)
{
    work->tasks[makes].region = region;
    work->tasks[makes].events++;
    work->tasks[makes].calls += is_call;
}

void tasks_apply(struct monitor *monitor, struct stream *stream, uint32_t id, uint64_t word,
                 const union raw_slot *following)
{
    enum task_op op = id >> TASK_OP_SHIFT;
    if (op >= TASK_OP_SPAWN) {
        stream->work.adapter_events +=
            op == TASK_OP_NEST; // the others share a reading of the clock
        task_nested_apply(monitor, stream, id, word, following);
        return;
    }
    struct thread_tasks *thread = &stream->tasks;
    if (op == TASK_OP_HERE) {
        thread->sp_in_gap = word;
        if (!tasks_switches_are_out(stream->process) &&
            thread->found_in != stream->process->tasks.epoch && !is_leaving(stream, word))
            find_thread(monitor, stream, word);
        return;
    }
    struct task_api *api = &thread->apis[id % COUNT_OF(thread->apis)];
    if (!api->region || api->id != (id & TASK_API_MASK)) {
        api->id = id & TASK_API_MASK;
        api->region = names_api(monitor, stream->process, api->id, 0, 0);
        api->makes = monitor->defs.regions.items[api->region].group == GROUP_TASK_LIFE;
    }
    if (!api->region)
        return;
    count_step(&stream->work, api->region, api->makes, id & TASK_IS_CALL);
    if (op == TASK_OP_RUN)
        apply_run(monitor, stream, word, following[0].words[0]);
    else if (op < TASK_OP_RUN)
        apply_switch(monitor, stream, op, word, following[0].words[0]);
    else if (op == TASK_OP_CREATE && following[2].words[1] & TASK_FOUND)
        task_found_apply(monitor, stream, following);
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
    task_switch_to(monitor, stream, &thread->own, false);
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
        task_switch_to(monitor, stream, stream->tasks.before_silence, false);
}

void tasks_end_thread(struct monitor *monitor, struct stream *stream)
{
    struct process *process = stream->process;
    struct thread_tasks *thread = &stream->tasks;
    if (thread->on) {
        bool goes_on = monitor->defs.processes.items[process->def].ending == ENDING_DETACHED;
        if (!thread->running->is_own)
            thread->running->next_state = goes_on ? TASK_READY : TASK_ENDED;
        task_switch_to(monitor, stream, &thread->own, false);
        task_drop_handle(&process->tasks, &thread->own);
    }
    map_fini(&thread->untraced_from);
    VECTOR_EACH (other, &process->streams)
        if (*other != stream && (*other)->tid)
            return;
    VECTOR_EACH (task, &process->tasks.all)
        task_leave_behind(monitor, stream, *task, false, (*task)->origin != TASK_INFERRED);
}
