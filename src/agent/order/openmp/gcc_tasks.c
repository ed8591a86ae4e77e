// Tasks through GCC's entry points, on either runtime. A replay has to keep a task's data, so the
// data always live in a block of ours, and the runtime gets only a ticket for it.
#include "agent/order/openmp/openmp.h"

#define FLAG_UNTIED (1u << 0)
#define FLAG_FINAL (1u << 1)
#define FLAG_DEPEND (1u << 3)
#define FLAG_PRIORITY (1u << 4)
#define FLAG_UP (1u << 8)
#define FLAG_GRAINSIZE (1u << 9)
#define FLAG_IF (1u << 10)
#define FLAG_NOGROUP (1u << 11)
#define FLAG_REDUCTION (1u << 12)
#define FLAG_DETACH (1u << 13)
#define FLAG_STRICT (1u << 14)
#define LIBOMP_TASKS_PER_THREAD 10

typedef void copy_function(void *to, void *from);
typedef void task_function(outlined_body *, void *, copy_function *, long, long, bool, unsigned,
                           void *, int, void *);

// The arguments of GOMP_task.
struct wish {
    enum openmp_runtime runtime;
    outlined_body *body;
    void *data;
    copy_function *copy;
    long bytes, alignment;
    bool deferrable;
    unsigned flags;
    void *dependences;
    int priority;
    void **event;
    const uint64_t *bounds; // of a task loop's task, which go in the first words of its data
};

struct gcc_task {
    struct task task;
    outlined_body *body;
    void *data;
    unsigned flags;
    bool lacks_event; // in the first word of its data
};

struct ticket {
    void *event; // first: libgomp puts a detached task's there
    struct gcc_task *task;
    const struct wish *wish; // until the data have been copied
};

struct gcc_runtime {
    task_function **task;
    void (**group_start)(void);
    int (**team_size)(void);
    const struct order_link *group_end;
};

static const struct gcc_runtime *runtime_of(enum openmp_runtime runtime);

// A replay's detached tasks are not the runtime's, and all have this for an event.
static char replayed_event;

static void copy_data(const struct wish *wish, struct gcc_task *task)
{
    if (wish->copy)
        wish->copy(task->data, wish->data);
    else if (wish->data && wish->bytes > 0)
        memcpy(task->data, wish->data, (size_t)wish->bytes);
    if (wish->bounds)
        memcpy(task->data, wish->bounds, 2 * sizeof *wish->bounds);
}

// A task that has a copy function must keep one, since it then runs even when it is cancelled.
static void copy_ticket(void *to, void *from)
{
    struct ticket *ticket = from;
    if (ticket->wish->flags & FLAG_DETACH && ticket->wish->data)
        *(void **)ticket->wish->data = ticket->event;
    copy_data(ticket->wish, ticket->task);
    *(struct ticket *)to = *ticket;
}

static void run_ticket(void *argument)
{
    const struct ticket *ticket = argument;
    struct gcc_task *task = ticket->task;
    if (task->lacks_event)
        *(void **)task->data = ticket->event;
    struct task_frame frame;
    task_enter(&frame, &task->task);
    if (!task->task.is_discarded)
        task->body(task->data);
    task_leave(&frame);
    order_free(task);
}

static void run_now(struct task *kept)
{
    struct gcc_task *task = (struct gcc_task *)kept;
    struct ticket ticket = {.task = task};
    (*runtime_of(kept->runtime)->task)(run_ticket, &ticket, NULL, sizeof ticket,
                                       _Alignof(struct ticket), false,
                                       task->flags & (FLAG_UNTIED | FLAG_FINAL), NULL, 0, NULL);
}

static struct gcc_task *task_new(const struct wish *wish)
{
    uintptr_t alignment = wish->alignment > 1 ? (uintptr_t)wish->alignment : 1;
    struct gcc_task *task = order_allocate(sizeof *task + alignment + (size_t)wish->bytes);
    task->task = (struct task){
        .runtime = wish->runtime, .depends = wish->flags & FLAG_DEPEND, .run_now = run_now};
    task->body = wish->body;
    task->data = (void *)(((uintptr_t)(task + 1) + alignment - 1) & -alignment);
    task->flags = wish->flags;
    return task;
}

// libgomp finds a task's reductions through the task that is running, which in a replay is the
// maker only if the task ran at once. So in such a group, it does.
static void make(struct order_call *call, const struct wish *wish)
{
    struct gcc_task *task = task_new(wish);
    bool detaches = wish->flags & FLAG_DETACH && wish->event;
    if (detaches && order_replays()) {
        *wish->event = &replayed_event;
        if (wish->data)
            *(void **)wish->data = &replayed_event;
    }
    task->lacks_event = detaches && wish->data && !wish->copy && !order_replays();
    call->thread->is_inside = true;
    if (!wish->copy || order_replays())
        copy_data(wish, task);
    call->thread->is_inside = false;
    struct ticket ticket = {.task = task, .wish = wish};
    bool deferrable =
        wish->deferrable && (detaches || !openmp_order_of(call->thread)->task_reductions);
    if (task_make(call, &task->task))
        (*runtime_of(wish->runtime)->task)(run_ticket, &ticket, wish->copy ? copy_ticket : NULL,
                                           sizeof ticket, _Alignof(struct ticket), deferrable,
                                           wish->flags, wish->dependences, wish->priority,
                                           wish->event);
    task_made(call);
}

// Older compilers pass fewer arguments, and the flags say which of the last three mean anything.
#define TASK(in)                                                                                 \
    ORDER_WRAPPER_AS(in, in##_task, "GOMP_task", 0, void,                                        \
                     (outlined_body * body, void *data, copy_function *copy, long bytes,         \
                      long alignment, bool deferrable, unsigned flags, void *dependences,        \
                      int priority, void *event))                                                \
    {                                                                                            \
        struct order_call call;                                                                  \
        if (order_begin(&call, &link_##in##_task, POINT_OMP_TASK))                               \
            make(&call, &(struct wish){ON_##in, body, data, copy, bytes, alignment, deferrable,  \
                                       flags, dependences, priority, event, NULL});              \
        else                                                                                     \
            real_##in##_task(body, data, copy, bytes, alignment, deferrable, flags, dependences, \
                             priority, event);                                                   \
        NO_TAIL_CALL();                                                                          \
    }                                                                                            \
    static void (*real_##in##_group_start)(void);                                                \
    static int (*real_##in##_team_size)(void);                                                   \
    IMPORT_AS(in, in##_group_start, "GOMP_taskgroup_start");                                     \
    IMPORT_AS(in, in##_team_size, "omp_get_num_threads");

TASK(gomp)
TASK(omp)

GCC_ENTRY(GOMP_taskwait, entry_task_wait)
GCC_ENTRY(GOMP_taskwait_depend, entry_task_wait)
GCC_ENTRY(GOMP_taskyield, entry_task_wait)
GCC_ENTRY(GOMP_taskgroup_end, entry_task_wait)

static const struct gcc_runtime *runtime_of(enum openmp_runtime runtime)
{
    static const struct gcc_runtime runtimes[] = {
        [ON_gomp] = {&real_gomp_task, &real_gomp_group_start, &real_gomp_team_size,
                     &link_gomp_GOMP_taskgroup_end},
        [ON_omp] = {&real_omp_task, &real_omp_group_start, &real_omp_team_size,
                    &link_omp_GOMP_taskgroup_end},
    };
    return &runtimes[runtime];
}

struct span {
    uint64_t start, end, step, number;
    bool is_signed;
};

static uint64_t count_iterations(const struct span *span, unsigned flags)
{
    bool is_up = span->is_signed ? (int64_t)span->step > 0 : flags & FLAG_UP;
    uint64_t low = is_up ? span->start : span->end, high = is_up ? span->end : span->start;
    if (!span->step || (span->is_signed ? (int64_t)low >= (int64_t)high : low >= high))
        return 0;
    return (high - low - 1) / (is_up ? span->step : -span->step) + 1;
}

// The runtime would make a loop's tasks out of sight.
static void make_loop(struct order_call *call, struct wish wish, const struct span *span)
{
    const struct gcc_runtime *runtime = runtime_of(wish.runtime);
    unsigned flags = wish.flags;
    uint64_t left = count_iterations(span, flags), number = span->number;
    if (!left)
        return;
    if (!number && *runtime->team_size)
        number = (uint64_t)(*runtime->team_size)() *
                 (wish.runtime == ON_omp ? LIBOMP_TASKS_PER_THREAD : 1);
    struct task_split split = task_split(left, number, flags & FLAG_GRAINSIZE, flags & FLAG_STRICT);
    if (!(flags & FLAG_NOGROUP))
        (*runtime->group_start)();
    uint64_t bounds[2] = {0, span->start};
    wish.bounds = bounds;
    wish.flags = (flags & (FLAG_UNTIED | FLAG_FINAL)) | (wish.priority ? FLAG_PRIORITY : 0);
    for (uint64_t i = 0; i < split.tasks; i++) {
        uint64_t count = split.each + (i < split.longer);
        count = count < left ? count : left;
        left -= count;
        bounds[0] = bounds[1];
        bounds[1] += count * span->step;
        make(call, &wish);
    }
    if (flags & FLAG_NOGROUP)
        return;
    order_begin_at(call, call->thread, POINT_OMP_TASK_WAIT, call->site);
    task_wait_pass(call, &(struct entry){.link = runtime->group_end});
}

// A loop with reductions stays the runtime's, and runs at once.
#define TASKLOOP(in, name, is_signed)                                                             \
    ORDER_WRAPPER_AS(in, in##_##name, #name, 0, void,                                             \
                     (outlined_body * body, void *data, copy_function *copy, long bytes,          \
                      long alignment, unsigned flags, unsigned long number, int priority,         \
                      uint64_t start, uint64_t end, uint64_t step))                               \
    {                                                                                             \
        struct order_call call;                                                                   \
        bool is_event = order_begin(&call, &link_##in##_##name, POINT_OMP_TASK);                  \
        if (is_event && !(flags & FLAG_REDUCTION))                                                \
            make_loop(&call,                                                                      \
                      (struct wish){ON_##in, body, data, copy, bytes, alignment, flags & FLAG_IF, \
                                    flags, .priority = priority},                                 \
                      &(struct span){start, end, step, number, is_signed});                       \
        else                                                                                      \
            real_##in##_##name(body, data, copy, bytes, alignment,                                \
                               is_event ? flags & ~FLAG_IF : flags, number, priority, start, end, \
                               step);                                                             \
    }

TASKLOOP(gomp, GOMP_taskloop, true)
TASKLOOP(gomp, GOMP_taskloop_ull, false)
TASKLOOP(omp, GOMP_taskloop, true)
TASKLOOP(omp, GOMP_taskloop_ull, false)

static long entry_reductions(struct entry *entry, bool begins)
{
    struct order_call call;
    if (order_begin(&call, entry->link, POINT_OMP_TASK)) {
        unsigned *depth = &openmp_order_of(call.thread)->task_reductions;
        *depth = begins ? *depth + 1 : *depth - (*depth > 0);
    }
    return entry_call(entry);
}

GCC_ENTRY(GOMP_taskgroup_reduction_register, entry_reductions, true)
GCC_ENTRY(GOMP_taskgroup_reduction_unregister, entry_reductions, false)

static long entry_fulfill(struct entry *entry)
{
    struct order_call call;
    if (order_begin(&call, entry->link, POINT_OMP_FULFILL)) {
        order_approach(&call);
        tasks_log_completion(&call);
    }
    return entry->words[0] == (long)&replayed_event ? 0 : entry_call(entry);
}

GCC_ENTRY(omp_fulfill_event, entry_fulfill)
