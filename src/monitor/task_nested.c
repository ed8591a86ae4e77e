// Tasks that have no stack, and run on top of whatever their thread was in. The agent traces a
// sample of them, and says which of those runs.
#include "monitor/names.h"
#include "monitor/state.h"
#include "monitor/task_life.h"

static struct task *task_of_id(const struct tasks *tasks, uint64_t id)
{
    return (struct task *)map_get(&tasks->by_id, id);
}

// A task stands for the untraced ones since the last, and with those for a share of the gaps.
static uint64_t count_others(struct stream *stream, uint32_t region, uint64_t untraced)
{
    struct map *counts = &stream->tasks.untraced_from;
    uint64_t before = map_get(counts, region);
    before -= before > 0;
    double others = untraced > before ? (double)(untraced - before) : 0;
    if (others > 0 && untraced < UINT64_MAX)
        map_put(counts, region, untraced + 1);
    return whole_number(others +
                        (others + 1) * stream->process->gaps.groups[GROUP_OMP_TASK].unseen);
}

static void spawn(struct monitor *monitor, struct stream *stream, uint32_t api, uint64_t id,
                  const union raw_slot *following)
{
    struct process *process = stream->process;
    struct tasks *tasks = &process->tasks;
    uint32_t region =
        names_api(monitor, process, api, following[0].words[0], following[0].words[1]);
    struct task *task =
        region && id && !task_of_id(tasks, id) ? task_new(monitor, stream, 0, 0) : NULL;
    if (!task)
        return;
    task_begin_life(stream, task, TASK_CONSTRUCT);
    task->nesting = (struct nesting){id, following[1].words[0],
                                     .others = count_others(stream, region, following[1].words[1])};
    struct task *parent = task_of_id(tasks, task->nesting.parent_id);
    if (parent) { // which need not be running, if the runtime made the task out of sight
        parent->nesting.children++;
        task->parent = parent->number;
        task->parent_entry = parent->label.entry;
    }
    map_put(&tasks->by_id, id, (uintptr_t)task);
    task->site = (uint32_t)monitor->defs.regions.items[region].site;
    task->label = (struct task_label){task_names_construct(monitor, task->site), task->site, 0};
}

void tasks_depend(struct stream *stream, const struct record_TASK_DEPEND *record)
{
    struct tasks *tasks = &stream->process->tasks;
    struct task *task = task_of_id(tasks, record->task);
    if (!task || task->last_thread || task->nesting.has_finished)
        return;
    uint64_t parent = task->nesting.parent_id;
    task_dependences_add(tasks, task, parent ? parent : -(uint64_t)stream->stack.thread,
                         record->address, (enum depend_mode)record->mode);
}

static void pause_task(struct task *task, enum task_pause pause)
{
    struct nesting *nesting = &task->nesting;
    bool is_ready = pause >= PAUSE_YIELDS || (pause == PAUSE_CHILDREN && !nesting->children);
    nesting->pause = pause;
    nesting->base = pause == PAUSE_DETACHES ? 0 : nesting->base;
    task->next_state = is_ready ? TASK_READY : TASK_BLOCKED;
    task->object = raw_object(OBJECT_TASK, 0);
    task->woken = nobody;
}

static void nest(struct monitor *monitor, struct stream *stream, uint64_t id, enum task_pause pause)
{
    struct thread_tasks *thread = tasks_of_thread(stream);
    struct task *from = thread->running, *to = task_of_id(&stream->process->tasks, id);
    to = to && to->state != TASK_ENDED ? to : thread->on;
    if (to == from)
        return;
    if (from->nesting.id && from->next_state != TASK_ENDED)
        pause_task(from, pause);
    if (to->nesting.id && !to->last_thread)
        task_dependences_resolve(to);
    else if (to->nesting.id && to->nesting.pause == PAUSE_COVERED && from->nesting.id)
        to->woken = task_waker_of(stream);
    if (to->nesting.id && (!to->nesting.base || to->last_thread != stream->stack.thread))
        to->nesting.base = (uint32_t)stream->stack.open.count;
    task_switch_to(monitor, stream, to, true);
}

static void finish(struct monitor *monitor, struct stream *stream, struct task *task)
{
    struct tasks *tasks = &stream->process->tasks;
    struct task_waker waker = task_waker_at(task, tasks_clock(stream));
    struct task *parent = task_of_id(tasks, task->nesting.parent_id);
    task->nesting.has_finished = true;
    task_dependences_release(tasks, task, waker);
    if (parent && parent->nesting.children && !--parent->nesting.children &&
        parent->state == TASK_BLOCKED && parent->nesting.pause == PAUSE_CHILDREN)
        parent->woken = waker;
    if (task->runner)
        task->next_state = TASK_ENDED;
    else
        task_destroy(monitor, stream, task, true);
}

void task_nested_apply(struct monitor *monitor, struct stream *stream, uint32_t id, uint64_t word,
                       const union raw_slot *following)
{
    enum task_op op = id >> TASK_OP_SHIFT;
    struct task *task = op > TASK_OP_NEST ? task_of_id(&stream->process->tasks, word) : NULL;
    if (op == TASK_OP_SPAWN)
        spawn(monitor, stream, id & TASK_API_MASK, word, following);
    else if (op == TASK_OP_NEST)
        nest(monitor, stream, word >> TASK_PAUSE_BITS, word % (1 << TASK_PAUSE_BITS));
    else if (op == TASK_OP_FINISH && task && !task->nesting.has_finished)
        finish(monitor, stream, task);
    else if (op == TASK_OP_MIX && task)
        task->nesting.is_mixed = true;
}

void task_nested_forget(struct tasks *tasks, struct task *task)
{
    task_dependences_release(tasks, task, nobody);
    map_remove(&tasks->by_id, task->nesting.id);
}
