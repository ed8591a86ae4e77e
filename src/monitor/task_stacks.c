// A declared task's stack is known. An inferred one's is as much of it as has been seen in use.
#include "monitor/state.h"

#include <search.h>

#define LARGE_FRAME_BYTES (8u << 20) // in place of STACK_NEAR_BYTES, below a frame that is large
#define ABOVE_BYTES 2048             // for callers that were not traced

static int by_stack(const void *left, const void *right)
{
    const struct task *a = left, *b = right;
    return (a->low >= b->high) - (a->high <= b->low);
}

struct task *task_stacks_search(struct tasks *tasks, uint64_t low, uint64_t high)
{
    struct task wanted;
    wanted.low = low;
    wanted.high = high;
    struct task **found = tfind(&wanted, &tasks->by_stack, by_stack);
    if (found)
        return *task_stacks_line(tasks, low) = *found;
    // A thread's own stack is looked for at every switch from it or to it.
    wanted.low = low > STACK_NEAR_BYTES ? low - STACK_NEAR_BYTES : 0;
    wanted.high = high + STACK_NEAR_BYTES;
    if (wanted.high > high && !tfind(&wanted, &tasks->by_stack, by_stack)) {
        tasks->bare_low = wanted.low;
        tasks->bare_high = wanted.high;
    }
    return NULL;
}

void task_stacks_add(struct tasks *tasks, struct task *task)
{
    if (!tasks->cache)
        tasks->cache = memory_zeroed(1 << TASK_CACHE_BITS, sizeof(struct task *));
    if (task->low < tasks->bare_high && task->high > tasks->bare_low)
        tasks->bare_high = 0;
    task->is_indexed = task->low < task->high && tsearch(task, &tasks->by_stack, by_stack);
}

void task_stacks_remove(struct tasks *tasks, struct task *task)
{
    if (task->is_indexed)
        tdelete(task, &tasks->by_stack, by_stack);
    task->is_indexed = false;
}

static const struct frame *innermost_frame(const struct task *task)
{
    const struct frames *open = task->holder ? &task->holder->stack.open : &task->frames.open;
    for (size_t i = open->count; i > 1; i--)
        if (!(open->items[i - 1].sp & 1) &&
            open->items[i - 1].sp - task->low < task->high - task->low)
            return &open->items[i - 1];
    return NULL;
}

static bool has_large_frame(struct monitor *monitor, const struct frame *frame)
{
    struct region_origin *origin = frame ? &monitor->region_origins.items[frame->region] : NULL;
    if (origin && origin->file && !origin->frame_is_known) {
        origin->has_large_frame =
            binary_function_has_large_frame(origin->file->binary, origin->function);
        origin->frame_is_known = true;
    }
    return origin && origin->has_large_frame;
}

static bool reaches_down(struct monitor *monitor, struct tasks *tasks, const struct task *task,
                         uint64_t sp)
{
    if (!task || task->origin != TASK_INFERRED || !task->is_indexed || sp >= task->low)
        return false;
    const struct frame *frame = innermost_frame(task);
    uint64_t gap = (frame ? frame->sp : task->high) - sp;
    return (gap <= STACK_NEAR_BYTES ||
            (gap <= LARGE_FRAME_BYTES && has_large_frame(monitor, frame))) &&
           !task_stacks_find(tasks, sp, task->low);
}

struct task *task_stacks_stretch(struct monitor *monitor, struct stream *stream, uint64_t sp)
{
    struct tasks *tasks = &stream->process->tasks;
    struct task *task = stream->tasks.on;
    if (!reaches_down(monitor, tasks, task, sp)) {
        task = task_stacks_find(tasks, sp, sp + STACK_NEAR_BYTES);
        for (struct task *nearer; task && (nearer = task_stacks_find(tasks, sp, task->low));)
            task = nearer;
        task = reaches_down(monitor, tasks, task, sp) ? task : NULL;
    }
    if (task) {
        task->low = sp;
    } else {
        task = task_stacks_find(tasks, sp > ABOVE_BYTES ? sp - ABOVE_BYTES : 0, sp);
        if (!task || task->origin != TASK_INFERRED ||
            task_stacks_find(tasks, task->high, sp + sizeof sp))
            return NULL;
        task->high = sp + sizeof sp;
    }
    tasks->bare_high = 0;
    if (task->holder) {
        task->holder->stack.home_low = task->low;
        task->holder->stack.home_high = task->high;
        task->holder->stack.open.items[0].sp = task->high | 1;
    }
    return task;
}

static void leave_alone(void *task)
{
    (void)task;
}

void task_stacks_fini(struct tasks *tasks)
{
    tdestroy(tasks->by_stack, leave_alone);
    free(tasks->cache);
}
