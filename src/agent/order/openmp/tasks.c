// Which thread runs which task, and when. A task is known by the event that made it. The ends of a
// process's tasks form one chain, and whatever may wait for a task comes after the latest end, so a
// replay needs to know nothing of dependences or groups.
#include "agent/order/openmp/openmp.h"
#include "base/hash.h"

#define KEPT_BITS 14

enum begin_value {
    BEGIN_MADE,
    BEGIN_LEVEL,
};

static struct task *kept[1 << KEPT_BITS];

static order_object *completions(void)
{
    return order_object_at(kept);
}

static void keep(struct task *task)
{
    struct task **bucket = &kept[hash_bits(task->made, KEPT_BITS)];
    latch_take(&order_process->step_lock);
    task->next = *bucket;
    *bucket = task;
    latch_release(&order_process->step_lock);
}

static struct task *take(uint64_t made)
{
    struct task **at = &kept[hash_bits(made, KEPT_BITS)];
    latch_take(&order_process->step_lock);
    while (*at && (*at)->made != made)
        at = &(*at)->next;
    struct task *task = *at;
    if (task)
        *at = task->next;
    latch_release(&order_process->step_lock);
    return task;
}

bool task_make(struct order_call *call, struct task *task)
{
    order_begin_at(call, call->thread, POINT_OMP_TASK, call->site);
    order_approach(call);
    if (order_replays())
        order_fetch(call);
    task->made = order_next_stamp(call->thread);
    task->site = call->site;
    // It is logged as discarded until it begins.
    task->may_be_discarded = !order_replays() && openmp_may_cancel(task->runtime);
    bool is_discarded = task->is_discarded = order_replays() && call->values[0];
    if (task->may_be_discarded)
        order_value(call, true);
    if (order_replays() && !is_discarded)
        keep(task);
    order_end(call);
    call->thread->is_inside = true;
    if (is_discarded)
        task->run_now(task);
    return !order_replays();
}

void task_made(struct order_call *call)
{
    call->thread->is_inside = false;
    order_begin_at(call, call->thread, POINT_OMP_TASK_MADE, call->site);
    if (order_replays()) {
        tasks_run_due(call->thread);
        order_fetch(call);
    }
    order_end(call);
}

void task_enter(struct task_frame *frame, const struct task *task)
{
    struct order_thread *thread = order_self && order_self->lane ? order_self : NULL;
    struct order_call *call = &frame->call;
    order_begin_at(call, thread, POINT_OMP_TASK_BEGIN, task->site);
    if (!thread)
        return;
    frame->was_inside = thread->is_inside;
    frame->state = thread->lane->state;
    frame->head = thread->lane->head;
    order_resume(call);
    openmp_order_of(thread)->tasks_entered++;
    if (order_replays()) // which has fetched the event to find the task
        return;
    if (task->may_be_discarded)
        order_amend(thread, task->made, &(uint64_t){false}, 1);
    order_approach(call);
    order_follow_stamp(call, task->made);
    if (task->depends)
        order_follow(call, completions());
    order_value(call, task->made);
    order_value(call, openmp_level(task->runtime));
    order_end(call);
}

void tasks_log_completion(struct order_call *call)
{
    if (order_replays())
        order_fetch(call);
    order_take(call, completions());
    order_end(call);
}

void task_leave(struct task_frame *frame)
{
    struct order_call *call = &frame->call;
    struct order_thread *thread = call->thread;
    if (!thread || thread != order_self)
        return;
    order_begin_at(call, thread, POINT_OMP_TASK_END, call->site);
    if (!order_replays())
        tasks_log_completion(call);
    order_begin_at(call, thread, order_head_point(frame->head), order_head_site(frame->head));
    if (frame->state != LANE_RUNNING)
        order_block(call, frame->state);
    thread->is_inside = frame->was_inside;
}

// The event's site is that of the task's making, which is not known yet.
static bool run_next(struct order_thread *thread, const unsigned *level)
{
    struct order_call call;
    order_begin_at(&call, thread, POINT_OMP_TASK_BEGIN, 0);
    if (order_peek(thread) != POINT_OMP_TASK_BEGIN || !order_is_next(&call) ||
        (level && (call.value_count <= BEGIN_LEVEL || call.values[BEGIN_LEVEL] != *level)))
        return false;
    order_fetch(&call);
    struct task *task = take(call.values[BEGIN_MADE]);
    if (!task)
        order_diverge(&call, "number of such tasks", 1, 0);
    order_end(&call);
    order_begin_at(&call, thread, POINT_OMP_TASK_END, task->site);
    uint64_t entered = openmp_order_of(thread)->tasks_entered;
    thread->is_inside = true;
    task->run_now(task);
    thread->is_inside = false;
    if (openmp_order_of(thread)->tasks_entered == entered)
        order_diverge(&call, "cancellation", false, true);
    // Only now, since libomp cannot wait for a task unless one has been queued.
    tasks_log_completion(&call);
    return true;
}

void tasks_run_due(struct order_thread *thread)
{
    uintptr_t return_address = thread->return_address;
    while (run_next(thread, NULL))
        continue;
    thread->return_address = return_address;
}

void tasks_run_last(struct order_thread *thread, unsigned level)
{
    while (run_next(thread, &level))
        continue;
}

long task_wait_pass(struct order_call *call, const struct entry *entry)
{
    order_approach(call);
    if (order_replays()) {
        tasks_run_due(call->thread);
        order_fetch(call);
    }
    long result = entry_call_inside(call, entry, LANE_BLOCKED);
    order_follow(call, completions());
    order_end(call);
    return result;
}

long entry_task_wait(struct entry *entry)
{
    struct order_call call;
    return order_begin(&call, entry->link, POINT_OMP_TASK_WAIT) ? task_wait_pass(&call, entry)
                                                                : entry_call(entry);
}

struct task_split task_split(uint64_t iterations, uint64_t number, bool is_grain, bool is_strict)
{
    number = number ? number : 1;
    if (is_grain && is_strict) // the last one gets what is left
        return (struct task_split){(iterations - 1) / number + 1, number, 0};
    uint64_t tasks = is_grain ? iterations / number : number;
    tasks = !tasks ? 1 : tasks < iterations ? tasks : iterations;
    return (struct task_split){tasks, iterations / tasks, iterations % tasks};
}
