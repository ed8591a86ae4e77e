// The stances of user-level threads that are switched out. Their hooks say what blocked them. After
// a gap in those, each one's saved stack is found through its control block, and tells the rest.
#include "monitor/stances/outside.h"

#include "monitor/modules.h"
#include "monitor/names.h"
#include "monitor/task_life.h"

#define LEAST_AWAY_NS 200e6
#define MOST_ROWS 256           // for one process
#define MOST_TASKS_IF_BUSY 4096 // going through more is left until the process stands still
#define MOST_PLACES 16384
#define OWNER_WORDS 5 // from a lock's start, in every runtime that keeps an owner
#define CONTROL_BLOCK_WORDS 192
#define SAVED_WORDS 10 // that a switch pushes below its return address

struct task_place {
    uint64_t number, since;
    uint32_t frame;
    const char *call;
};

const struct task *away_tasks_running(struct stream *stream, uint64_t sp)
{
    struct tasks *tasks = &stream->process->tasks;
    const struct task *task = stream->tasks.running;
    if (sp && tasks->epoch && tasks->all.count && !(task && task->nesting.id))
        task = task_stacks_find(tasks, sp, sp + 1);
    return task && !task->is_own ? task : NULL;
}

static bool is_stale(const struct process *process, const struct task *task)
{
    return task->epoch != process->tasks.epoch || tasks_switches_are_out(process);
}

static bool follow(struct monitor *monitor, struct process *process, const struct task *task,
                   uint64_t sp, struct trail *out)
{
    const struct frames *open = is_stale(process, task) ? NULL : &task->frames.open;
    trail_follow(monitor, process,
                 (struct trail_start){.registers.sp = sp, .open = open, .names_calls = true}, out);
    return out->frame;
}

// The deepest pointer into its stack that has a return address just above it is where it stopped.
static void search_stack(struct monitor *monitor, struct process *process, const struct task *task,
                         struct trail *out)
{
    uint64_t block[CONTROL_BLOCK_WORDS] = {0}, floor = task->low;
    for (size_t words = COUNT_OF(block); words; words /= 2)
        if (outside_read(process, task->handle, block, words * sizeof *block))
            break;
    for (;;) {
        uint64_t sp = task->high, saved[SAVED_WORDS];
        for (size_t i = 0; i < COUNT_OF(block); i++)
            sp = block[i] > floor && block[i] < sp && block[i] % sizeof sp == 0 ? block[i] : sp;
        if ((floor = sp) == task->high || !outside_read(process, sp, saved, sizeof saved))
            return;
        for (size_t i = 0; i < SAVED_WORDS; i++)
            if (modules_find(process, saved[i]) &&
                follow(monitor, process, task, sp + i * sizeof sp, out) && *out->call)
                return;
        *out = (struct trail){0};
    }
}

static void forget_places(struct map *places)
{
    MAP_EACH (entry, places)
        free((struct task_place *)entry->value);
    map_fini(places);
}

// Unwinding is done once for each absence.
static const struct task_place *place_of(struct monitor *monitor, struct process *process,
                                         const struct task *task)
{
    struct map *places = &monitor->stances.task_places;
    if (places->count > MOST_PLACES)
        forget_places(places);
    struct task_place *place = (struct task_place *)map_get(places, (uintptr_t)task);
    bool stale = is_stale(process, task);
    if (place && place->number == task->number && place->since == task->since &&
        (!stale || process->is_gone))
        return place;
    if (!place) {
        place = NEW(struct task_place);
        map_put(places, (uintptr_t)task, (uintptr_t)place);
    }
    struct trail trail = {0};
    if (stale && task->handle)
        search_stack(monitor, process, task, &trail);
    else if (!stale && task->left_at >= task->low && task->left_at < task->high)
        follow(monitor, process, task, task->left_at, &trail);
    if (!stale && !trail.frame)
        trail.frame = trail_of_regions(monitor, &task->frames.open, 0);
    *place = (struct task_place){task->number, task->since, trail.frame,
                                 defs_string(&monitor->defs, trail.call)};
    return place;
}

static void point_at(const struct process *process, const struct task *task, struct def_tie *tie)
{
    tie->task = task->number;
    VECTOR_EACH (stream, &process->streams)
        if (task == &(*stream)->tasks.own)
            tie->thread = (*stream)->stack.thread;
}

// Only slow paths are hooked, so nothing saw who took the lock. But it has a pointer to that task.
static void find_owner(const struct process *process, uint64_t object, struct def_tie *tie)
{
    uint64_t words[OWNER_WORDS] = {0};
    outside_read(process, object & RAW_WORD_MASK, words, sizeof words);
    for (size_t i = 0; i < OWNER_WORDS && !tie->task && !tie->thread; i++) {
        const struct task *task = (const struct task *)map_get(&process->tasks.by_handle, words[i]);
        if (task && task->object != object)
            point_at(process, task, tie);
    }
    tie->flags |= tie->task || tie->thread ? 0 : TIE_GUESSED;
}

static struct def_tie tie_of(struct monitor *monitor, struct process *process,
                             const struct task *task, struct def_stance *row)
{
    uint64_t type = task->object >> RAW_WORD_BITS, address = task->object & RAW_WORD_MASK;
    row->flags |= task->most_ns ? STANCE_TIMED : 0;
    if (type == OBJECT_TIMER || type == OBJECT_DESCRIPTOR) {
        row->state = type == OBJECT_TIMER ? STANCE_SLEEPING : STANCE_IO;
        return (struct def_tie){0};
    }
    if (type == OBJECT_TASK) {
        struct def_tie tie = {.kind = TIE_JOIN};
        const struct task *joined =
            (const struct task *)map_get(&process->tasks.by_handle, address);
        if (joined)
            point_at(process, joined, &tie);
        tie.flags = joined ? 0 : TIE_GUESSED;
        return tie;
    }
    struct def_tie tie = {type == OBJECT_BARRIER         ? TIE_BARRIER
                          : type && object_is_lock(type) ? TIE_LOCK
                                                         : TIE_NOTICE,
                          .object = names_object(monitor, process, task->object)};
    if (tie.kind == TIE_LOCK)
        find_owner(process, task->object, &tie);
    else if (type != OBJECT_CONDITION && type != OBJECT_BARRIER)
        tie.flags = TIE_GUESSED;
    return tie;
}

static struct def_tie tie_by_name(struct def_stance *row)
{
    row->flags |= STANCE_STALE | (NAME_HAS(row->call, "sleep", "until", "time") ? STANCE_TIMED : 0);
    if (NAME_HAS(row->call, "yield"))
        row->state = STANCE_READY;
    return (struct def_tie){.kind = row->state == STANCE_READY               ? TIE_UNUSED
                                    : NAME_HAS(row->call, "join")            ? TIE_JOIN
                                    : NAME_HAS(row->call, "lock", "acquire") ? TIE_LOCK
                                                                             : TIE_NOTICE,
                            .flags = TIE_GUESSED};
}

static bool is_under_a_thread(const struct process *process, const struct task *task)
{
    VECTOR_EACH (stream, &process->streams) {
        const struct def_stance *row = &(*stream)->stance.row;
        if ((*stream)->tid && row->state != STANCE_IDLE && row->task == task->number &&
            (task->number || task == &(*stream)->tasks.own))
            return true;
    }
    return false;
}

// `still_since` is 0 unless all threads are still. False if it has no row.
static bool add_task(struct monitor *monitor, struct process *process, struct task *task,
                     uint32_t thread, uint64_t still_since, struct stance_rows *rows)
{
    bool stale = is_stale(process, task);
    uint64_t since = stale ? still_since : task->since + process->tasks.silent_ticks;
    double away = (double)clock_ticks(monitor->clock) - (double)since;
    if (task->state == TASK_ENDED || task->nesting.id || !(task->number || task->is_own) ||
        (stale ? !still_since || is_under_a_thread(process, task) : task->runner != NULL) ||
        (!still_since && away < LEAST_AWAY_NS * monitor->governor.ticks_per_ns))
        return false;
    const struct task_place *place = place_of(monitor, process, task);
    if (stale && !place->frame)
        return false;
    bool is_ready = !stale && (task->state == TASK_READY || task->woken.time != TASK_NEVER);
    struct def_stance row = {.state = is_ready ? STANCE_READY : STANCE_WAITING,
                             .flags = STANCE_AWAY,
                             .thread = thread,
                             .task = task->number,
                             .entry = task->label.entry,
                             .since = since,
                             .call = place->call,
                             .frame = place->frame};
    struct def_tie tie = is_ready ? (struct def_tie){0}
                         : stale  ? tie_by_name(&row)
                                  : tie_of(monitor, process, task, &row);
    vector_push(&rows->stances, row);
    tie.stance = rows->stances.count;
    if (tie.kind)
        vector_push(&rows->ties, tie);
    return true;
}

static bool waits_for_one(const struct task *task)
{
    uint64_t type = task->object >> RAW_WORD_BITS;
    return type == OBJECT_TASK || (type && object_is_lock(type));
}

void away_tasks_add(struct monitor *monitor, struct process *process, bool is_still,
                    struct stance_rows *rows)
{
    if (!process->tasks.all.count || (!is_still && process->tasks.all.count > MOST_TASKS_IF_BUSY))
        return;
    uint64_t still_since = 0;
    uint32_t any_thread = 0;
    VECTOR_EACH (stream, &process->streams) {
        if (is_still && (*stream)->tid && (*stream)->stance.row.since > still_since)
            still_since = (*stream)->stance.row.since;
        any_thread = any_thread || !(*stream)->tid ? any_thread : (*stream)->stack.thread;
    }
    size_t first = rows->stances.count, count = 0;
    VECTOR_EACH (stream, &process->streams)
        if ((*stream)->tid && (*stream)->tasks.on)
            add_task(monitor, process, &(*stream)->tasks.own, (*stream)->stack.thread, still_since,
                     rows);
    // Where there are too many, those that can be in a cycle come first.
    for (int pass = 0; pass < 2; pass++)
        VECTOR_EACH (task, &process->tasks.all)
            if (count < MOST_ROWS && waits_for_one(*task) == !pass)
                count += add_task(monitor, process, *task,
                                  (*task)->last_thread ? (*task)->last_thread : any_thread,
                                  still_since, rows);
    if (count < MOST_ROWS)
        return;
    monitor_note(monitor, NOTE_INFO, "only %d of a process's waiting tasks are listed", MOST_ROWS);
    VECTOR_EACH (tie, &rows->ties) // one that is not listed may end any wait
        tie->flags |=
            tie->stance > first && tie->kind != TIE_LOCK && tie->kind != TIE_JOIN ? TIE_GUESSED : 0;
}
