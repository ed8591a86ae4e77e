// Tasks through libomp's own entry points. The runtime allocates them, so each is made larger by a
// trailer of ours. A replay has each one marked as serial, so that it runs on whichever thread
// submits it, while it stays its maker's child.
#include "agent/order/openmp/openmp.h"

#define FLAG_TIED (1 << 0)
#define FLAG_SERIAL (1 << 2)              // libomp's merged_if0
#define FLAGS_OFFLOADED (1 << 4 | 1 << 7) // a proxy, or a hidden helper's
#define SCHEDULE_GRAINSIZE 1
#define TASKS_PER_THREAD 10

struct kmp_task;
typedef int task_routine(int thread, struct kmp_task *task);

struct kmp_task {
    char *shareds; // which lie straight after the task
    task_routine *routine;
};

struct trailer {
    struct task task;
    struct kmp_task *owner;
    const struct ident *ident;
    task_routine *routine;
    size_t bytes, shared_bytes; // as the compiler asked
    int flags;
    // An untied task submits itself again at each place where it could change threads.
    bool has_begun, is_running, goes_on;
};

IMPORT(omp, int, __kmpc_global_thread_num, (const struct ident *));
IMPORT(omp, int, omp_get_num_threads, (void));

static struct trailer *trailer_of(const struct kmp_task *task)
{
    struct trailer *trailer = (struct trailer *)task->shareds - 1;
    return task->shareds && trailer->owner == task ? trailer : NULL;
}

static struct kmp_task *allocate(const struct trailer *wanted, int thread);
static int submit(const struct ident *ident, int thread, struct kmp_task *task);

static void run_all_parts(struct trailer *trailer, int thread)
{
    trailer->has_begun = trailer->is_running = true;
    do {
        trailer->goes_on = false;
        trailer->routine(thread, trailer->owner);
    } while (trailer->goes_on);
}

static int run_task(int thread, struct kmp_task *task)
{
    struct trailer *trailer = trailer_of(task);
    struct task_frame frame;
    task_enter(&frame, &trailer->task);
    if (!trailer->task.is_discarded)
        run_all_parts(trailer, thread);
    task_leave(&frame);
    return 0;
}

static void run_now(struct task *kept)
{
    const struct trailer *trailer = (const struct trailer *)kept;
    submit(trailer->ident, real___kmpc_global_thread_num(trailer->ident), trailer->owner);
}

ORDER_WRAPPER(omp, struct kmp_task *, __kmpc_omp_task_alloc,
              (const struct ident *ident, int thread, int flags, size_t bytes, size_t shared_bytes,
               task_routine *routine))
{
    struct order_call call;
    if (!order_begin(&call, &link___kmpc_omp_task_alloc, POINT_OMP_TASK) || flags & FLAGS_OFFLOADED)
        return real___kmpc_omp_task_alloc(ident, thread, flags, bytes, shared_bytes, routine);
    return allocate(&(struct trailer){.ident = ident,
                                      routine,
                                      bytes,
                                      shared_bytes,
                                      flags | FLAG_TIED | (order_replays() ? FLAG_SERIAL : 0)},
                    thread);
}

static struct kmp_task *allocate(const struct trailer *wanted, int thread)
{
    size_t word = sizeof(void *), bytes = (wanted->bytes + word - 1) / word * word;
    struct kmp_task *task = real___kmpc_omp_task_alloc(
        wanted->ident, thread, wanted->flags, bytes + sizeof *wanted,
        wanted->shared_bytes ? wanted->shared_bytes : word, wanted->routine);
    struct trailer *trailer = (struct trailer *)task->shareds - 1;
    *trailer = *wanted;
    trailer->task = (struct task){.runtime = ON_omp, .run_now = run_now};
    trailer->owner = task;
    return task;
}

static void watch_undeferred(struct call *call)
{
    struct trailer *trailer = trailer_of((const struct kmp_task *)call_argument(call, 2));
    if (trailer)
        trailer->has_begun = true;
}
ORDER_WATCHER(omp, begin_if0, "__kmpc_omp_task_begin_if0", watch_undeferred);

static bool make(struct order_call *call, struct trailer *trailer, bool depends)
{
    trailer->task.depends = depends;
    trailer->owner->routine = run_task;
    return task_make(call, &trailer->task);
}

ORDER_WRAPPER(omp, int, __kmpc_omp_task,
              (const struct ident *ident, int thread, struct kmp_task *task))
{
    struct order_call call;
    bool is_event = order_begin(&call, &link___kmpc_omp_task, POINT_OMP_TASK);
    struct trailer *trailer = is_event ? trailer_of(task) : NULL;
    if (!trailer)
        return submit(ident, thread, task);
    if (trailer->is_running) {
        trailer->goes_on = true;
    } else if (trailer->has_begun) {
        run_all_parts(trailer, thread);
    } else {
        if (make(&call, trailer, false))
            submit(ident, thread, task);
        task_made(&call);
    }
    return 0;
}

static int submit(const struct ident *ident, int thread, struct kmp_task *task)
{
    return real___kmpc_omp_task(ident, thread, task);
}

ORDER_WRAPPER(omp, int, __kmpc_omp_task_with_deps,
              (const struct ident *ident, int thread, struct kmp_task *task, int count, void *list,
               int unaliased_count, void *unaliased))
{
    struct order_call call;
    bool is_event = order_begin(&call, &link___kmpc_omp_task_with_deps, POINT_OMP_TASK);
    struct trailer *trailer = is_event ? trailer_of(task) : NULL;
    int result = 0;
    if (!trailer || make(&call, trailer, true))
        result = real___kmpc_omp_task_with_deps(ident, thread, task, count, list, unaliased_count,
                                                unaliased);
    if (trailer)
        task_made(&call);
    return result;
}

OPENMP_ENTRY(omp, __kmpc_omp_taskwait, entry_task_wait)
OPENMP_ENTRY(omp, __kmpc_omp_taskyield, entry_task_wait)
OPENMP_ENTRY(omp, __kmpc_omp_wait_deps, entry_task_wait)
OPENMP_ENTRY(omp, __kmpc_end_taskgroup, entry_task_wait)
OPENMP_ENTRY(omp, __kmpc_task_reduction_modifier_fini, entry_task_wait)

struct task_loop {
    int thread;
    struct kmp_task *pattern;
    bool deferrable;
    uint64_t *first, *last; // in the pattern
    int64_t step;
    int schedule;
    uint64_t number;
    void (*duplicate)(struct kmp_task *to, struct kmp_task *from, int is_last);
};

static void make_part(struct order_call *call, const struct task_loop *loop,
                      const struct trailer *wanted, const uint64_t bounds[2], bool is_last)
{
    struct kmp_task *task = allocate(wanted, loop->thread), *pattern = loop->pattern;
    memcpy(task + 1, pattern + 1, wanted->bytes - sizeof *task);
    memcpy(task->shareds, pattern->shareds, wanted->shared_bytes);
    *(uint64_t *)((char *)task + ((char *)loop->first - (char *)pattern)) = bounds[0];
    *(uint64_t *)((char *)task + ((char *)loop->last - (char *)pattern)) = bounds[1];
    call->thread->is_inside = true;
    if (loop->duplicate)
        loop->duplicate(task, pattern, is_last);
    call->thread->is_inside = false;
    if (make(call, trailer_of(task), false))
        submit(wanted->ident, loop->thread, task);
    task_made(call);
}

// The runtime would make a loop's tasks out of sight. Afterwards the pattern's bounds are empty.
static void make_loop(struct order_call *call, const struct task_loop *loop)
{
    struct trailer wanted = *trailer_of(loop->pattern);
    wanted.flags |= loop->deferrable ? 0 : FLAG_SERIAL;
    uint64_t first = *loop->first, last = *loop->last, step = (uint64_t)loop->step;
    uint64_t iterations = (loop->step < 0 ? (first - last) / -step : (last - first) / step) + 1;
    uint64_t number =
        loop->schedule ? loop->number : (uint64_t)real_omp_get_num_threads() * TASKS_PER_THREAD;
    struct task_split split =
        iterations ? task_split(iterations, number, loop->schedule == SCHEDULE_GRAINSIZE, false)
                   : (struct task_split){0};
    for (uint64_t i = 0; i < split.tasks; i++) {
        last = first + (split.each + (i < split.longer) - 1) * step;
        make_part(call, loop, &wanted, (uint64_t[]){first, last}, i + 1 == split.tasks);
        first = last + step;
    }
    *loop->last = *loop->first - 1;
}

// Clang makes the loop's task group itself. Given no iterations, the runtime frees the pattern.
ORDER_WRAPPER(omp, void, __kmpc_taskloop,
              (const struct ident *ident, int thread, struct kmp_task *task, int deferrable,
               uint64_t *first, uint64_t *last, int64_t step, int has_no_group, int schedule,
               uint64_t number, void *duplicate))
{
    struct order_call call;
    bool is_ours = order_begin(&call, &link___kmpc_taskloop, POINT_OMP_TASK) && has_no_group &&
                   trailer_of(task);
    if (is_ours)
        make_loop(&call, &(struct task_loop){thread, task, deferrable, first, last, step, schedule,
                                             number, duplicate});
    real___kmpc_taskloop(ident, thread, task, deferrable, first, last, is_ours ? 1 : step,
                         has_no_group, schedule, number, duplicate);
}
