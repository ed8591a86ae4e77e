// The tasks of one key form a ring, which is entered at the newest.
#include "monitor/state.h"
#include "monitor/task_life.h"

void task_orders_add(struct tasks *tasks, uint64_t key, struct task *task)
{
    struct task *newest = (struct task *)map_get(&tasks->ordered, key);
    task->next_ordered = newest ? newest->next_ordered : task;
    if (newest)
        newest->next_ordered = task;
    map_put(&tasks->ordered, key, (uintptr_t)task);
}

struct task *task_orders_take(struct tasks *tasks, uint64_t key)
{
    struct task *newest = (struct task *)map_get(&tasks->ordered, key);
    if (!newest)
        return NULL;
    struct task *oldest = newest->next_ordered;
    newest->next_ordered = oldest->next_ordered;
    oldest->next_ordered = NULL;
    if (oldest == newest)
        map_remove(&tasks->ordered, key);
    return oldest;
}

void task_orders_forget(struct process *process)
{
    MAP_EACH (entry, &process->tasks.ordered) {
        for (struct task *task = (struct task *)entry->value, *next; (next = task->next_ordered);
             task = next)
            task_forget(process, task); // which unlinks it
    }
    map_fini(&process->tasks.ordered);
}
