// Tasks that were made before the recording. Each is inferred from a switch to its stack or a call
// on it, and gets its name and the top of its stack when the agent has walked that.
#include "monitor/modules.h"
#include "monitor/names.h"
#include "monitor/state.h"
#include "monitor/task_life.h"

#include <string.h>

#define TASK_MOST_STACK_BYTES (UINT64_C(1) << 30)
#define SAVED_BYTES 512 // that a switch may put below its caller's frame

// Where runtimes that are linked into the program start a task, and their schedulers' loops.
static bool is_runtimes(const char *function)
{
    static const char *const prefixes[] = {"ABTD_",
                                           "ABTI_",
                                           "_st_",
                                           "uInvoke",
                                           "uProcessorKernel::",
                                           "coroutine_trampoline",
                                           "zend_fiber_trampoline"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (!strncmp(function, prefixes[i], strlen(prefixes[i])))
            return true;
    return false;
}

static void offer(struct monitor *monitor, struct process *process, struct task *task,
                  uint64_t entry)
{
    const struct module *module = modules_find(process, entry);
    uint32_t site = names_entry_site(monitor, process, entry);
    const char *function = monitor->defs.sites.items[site].function;
    if (!module || (module->runtimes && module != process->modules.items) || is_runtimes(function))
        return;
    struct task found = {0};
    task_names_start(monitor, process, &found, entry, 0);
    if (!found.label.entry)
        return;
    task->label = found.label;
    task->is_found = true;
}

// Its stack takes in all from `low` to `high` that is no other task's.
static void widen(struct tasks *tasks, struct task *task, uint64_t low, uint64_t high)
{
    if (!task->is_indexed)
        return;
    if (low < task->low && !task_stacks_find(tasks, low, task->low))
        task->low = low;
    if (high > task->high && !task_stacks_find(tasks, task->high, high))
        task->high = high;
    tasks->bare_high = 0;
    if (task->holder) {
        task->holder->stack.home_low = task->low;
        task->holder->stack.home_high = task->high;
        task->holder->stack.open.items[0].sp = task->high | 1;
    }
}

bool task_found_reaches(struct process *process, struct task *task, uint64_t sp)
{
    if (task->may_reach_higher && sp - task->high < STACK_NEAR_BYTES)
        widen(&process->tasks, task, task->low, sp + sizeof sp);
    return sp >= task->low && sp < task->high;
}

void task_found_leaves(struct process *process, struct task *task, uint64_t sp)
{
    if (task->origin == TASK_INFERRED && !task->is_own && sp < task->high &&
        sp + STACK_NEAR_BYTES > task->low)
        widen(&process->tasks, task, sp - SAVED_BYTES, 0);
}

void task_found_apply(struct monitor *monitor, struct stream *stream,
                      const union raw_slot *following)
{
    struct process *process = stream->process;
    struct thread_tasks *thread = tasks_of_thread(stream);
    uint64_t sp = following[0].words[0], top = following[0].words[1], entry = following[1].words[0];
    top = top > sp && top - sp < TASK_MOST_STACK_BYTES ? top : sp + sizeof sp;
    // A switch to it showed one place on this stack.
    struct task *task = task_stacks_find(&process->tasks, sp, sp + 1);
    task = task ? task : task_stacks_find(&process->tasks, sp, top);
    if (!task && thread->on->origin == TASK_INFERRED && thread->on->low - sp < STACK_NEAR_BYTES &&
        thread->on->low < top + SAVED_BYTES)
        task = thread->on;
    if (!task && task_found_reaches(process, thread->on, sp))
        task = thread->on;
    if (!task && (task = task_new(monitor, stream, sp, top)))
        task_begin_life(stream, task, TASK_INFERRED);
    if (!task || task->origin != TASK_INFERRED)
        return;
    widen(&process->tasks, task, sp, top);
    task->may_reach_higher = false;
    if (task != thread->on)
        task_switch_to(monitor, stream, task, false);
    task->traits |= (uint32_t)following[2].words[1] & TASK_QUEUED;
    if (task->is_named || task->is_found)
        return;
    if (entry) {
        offer(monitor, process, task, entry);
    } else if (task->traits & TASK_QUEUED && top > sp + sizeof sp && !task->label.entry) {
        // Nothing of the program's is on it, so from its next switch on it is no task.
        task->traits |= TASK_LINGERS;
        task->next_state = TASK_ENDED;
        task->label.entry = task_names_text(monitor, "(scheduler)");
    }
}
