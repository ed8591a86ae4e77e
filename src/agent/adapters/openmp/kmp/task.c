// Clang's tasks. A task's routine is swapped for ours, which finds a header in front of the task's
// shared variables. libomp keeps their offset when it copies a task for a task loop.
#include "agent/adapters/openmp/kmp/kmp.h"

struct task;
typedef int task_routine(int thread, struct task *task);

// How a task starts in libomp's ABI.
struct task {
    char *shared;
    task_routine *routine;
};

struct header {
    task_routine *routine;
    uintptr_t site;
    uint64_t id; // in a task loop, the parent's until it starts
    // An untied task submits itself again for each further part. This is for the part that runs.
    bool *goes_on;
    bool is_in_loop, is_undeferred, unread;
    struct task_run undeferred;
};

struct dependence {
    uintptr_t address;
    size_t bytes;
    uint8_t kind;
};

enum {
    DEPENDENCE_OUT = 2,
    DEPENDENCE_MUTEX = 4,
    DEPENDENCE_SET = 8
};

static struct place place_of(const struct header *header)
{
    return (struct place){header->site, (uintptr_t)header->routine};
}

static int task_run(int thread, struct task *task)
{
    struct header *header = (struct header *)task->shared - 1;
    struct place place = place_of(header);
    bool resumed = header->goes_on, goes_on = false;
    if (header->is_in_loop && !resumed) {
        uint64_t parent = header->id;
        if ((header->id = task_admit(place)))
            task_announce(header->id, parent, place);
    }
    header->goes_on = &goes_on;
    struct task_run run;
    task_begin(&run, header->id, place, resumed);
    int result = header->routine(thread, task);
    task_end(&run, !goes_on);
    return result;
}

// NULL for a task that was made unseen.
static struct header *header_of(const struct task *task)
{
    return task->routine == task_run ? (struct header *)task->shared - 1 : NULL;
}

GROUP_WRAPPER(GROUP_OMP_TASK, kmp, struct task *, __kmpc_omp_task_alloc,
              (void *source, int thread, int flags, size_t bytes, size_t shared_bytes,
               task_routine *routine))
{
    if (kmp_is_inner(CALL_SITE()))
        return real___kmpc_omp_task_alloc(source, thread, flags, bytes, shared_bytes, routine);
    struct task *task = real___kmpc_omp_task_alloc(source, thread, flags, bytes,
                                                   sizeof(struct header) + shared_bytes, task_run);
    struct header *header = (struct header *)task->shared;
    header->routine = routine;
    header->site = header->id = 0;
    header->goes_on = NULL;
    header->is_in_loop = header->is_undeferred = false;
    task->shared += sizeof *header;
    return task;
}

// Returns its id. wait_end() ends its making.
static uint64_t submit(const struct task *task, uintptr_t site)
{
    struct header *header = header_of(task);
    if (header && header->goes_on)
        *header->goes_on = true;
    if (!header || header->goes_on)
        return 0;
    header->site = place_of_body(site, 0).site;
    header->id = task_admit(place_of(header));
    task_create_begin(header->id, place_of(header));
    return header->id;
}

static void record_dependences(uint64_t id, const struct dependence *list, int count)
{
    for (int i = 0; id && i < count; i++)
        task_depend(id, list[i].address,
                    list[i].kind & (DEPENDENCE_MUTEX | DEPENDENCE_SET) ? DEPEND_MUTEX
                    : list[i].kind & DEPENDENCE_OUT                    ? DEPEND_OUT
                                                                       : DEPEND_IN);
}

#define DEPENDENCE_PARAMS \
    , int count, const struct dependence *list, int more, const struct dependence *others
#define DEPENDENCES , count, list, more, others

KMP_WAIT(OMP_TASK, __kmpc_omp_task, (, struct task *task), (, task), submit(task, site))
KMP_WAIT(OMP_TASK, __kmpc_omp_task_with_deps, (, struct task *task DEPENDENCE_PARAMS),
         (, task DEPENDENCES), uint64_t id = submit(task, site);
         record_dependences(id, list, count); record_dependences(id, others, more))

// The program itself calls the routine of an undeferred task, between these two.
static void undeferred_begin(const struct task *task, uintptr_t site)
{
    struct header *header = header_of(task);
    if (!header)
        return;
    {
        WAIT_NESTS();
        submit(task, site);
        wait_end();
    }
    header->goes_on = &header->unread;
    header->is_undeferred = true;
    task_begin(&header->undeferred, header->id, place_of(header), false);
}

static void undeferred_end(const struct task *task)
{
    const struct header *header = header_of(task);
    if (header && header->is_undeferred)
        task_end(&header->undeferred, true);
}

KMP_CALL(OMP_TASK, __kmpc_omp_task_begin_if0, (, struct task *task), (, task), ,
         undeferred_begin(task, site))
KMP_CALL(NONE, __kmpc_omp_task_complete_if0, (, struct task *task), (, task),
         undeferred_end(task), )

// libomp makes a loop's tasks out of sight, so each is announced as it starts.
static void loop_begin(const struct task *task, uintptr_t site)
{
    struct header *header = header_of(task);
    if (header) {
        header->site = place_of_body(site, 0).site;
        header->id = openmp_self.context.task;
        header->is_in_loop = true;
    }
    wait_begin(&api_omp_taskloop, header ? place_of(header) : place_of_call(site));
}

#define LOOP_PARAMS                                                                            \
    , struct task *task, int is_deferred, void *first, void *last, int64_t step, int is_alone, \
        int schedule, uint64_t grain
#define LOOP_ARGUMENTS , task, is_deferred, first, last, step, is_alone, schedule, grain

KMP_WAIT(OMP_TASK, __kmpc_taskloop, (LOOP_PARAMS, void *copy), (LOOP_ARGUMENTS, copy),
         loop_begin(task, site))
KMP_WAIT(OMP_TASK, __kmpc_taskloop_5, (LOOP_PARAMS, int is_strict, void *copy),
         (LOOP_ARGUMENTS, is_strict, copy), loop_begin(task, site))

#define AWAIT(name, region, params, arguments) \
    KMP_WAIT(OMP_TASK, name, params, arguments, wait_begin(&api_omp_##region, place_of_call(site)))

AWAIT(__kmpc_omp_taskwait, taskwait, (), ())
AWAIT(__kmpc_omp_wait_deps, taskwait, (DEPENDENCE_PARAMS), (DEPENDENCES))
AWAIT(__kmpc_omp_taskwait_deps_51, taskwait, (DEPENDENCE_PARAMS, int goes_on),
      (DEPENDENCES, goes_on))
AWAIT(__kmpc_end_taskgroup, taskgroup, (), ())
AWAIT(__kmpc_omp_taskyield, taskyield, (, int part), (, part))
