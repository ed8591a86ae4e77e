// Explicit tasks. Whether one is traced is settled when it is made, so its records come whole.
#include "agent/adapters/openmp/constructs.h"
#include "agent/brief.h"

uint64_t task_admit(struct place place)
{
    return !group_is_out(GROUP_OMP_TASK) && allowance_admit(&api_omp_task, place_key(place))
               ? unique_id()
               : 0;
}

void task_create_begin(uint64_t task, struct place place)
{
    if (!task) {
        if (!group_is_out(GROUP_OMP_TASK))
            allowance_count(&api_omp_task_create, 0);
        return;
    }
    wait_begin_traced(&api_omp_task_create, place);
    task_announce(task, openmp_self.context.task, place);
}

void task_announce(uint64_t task, uint64_t parent, struct place place)
{
    struct emit e;
    emit_begin(&e);
    EMIT_RECORD(&e, TASK_CREATE, task, parent, place.site);
    emit_commit(&e);
}

void task_depend(uint64_t task, uintptr_t address, enum depend_mode mode)
{
    struct emit e;
    emit_begin(&e);
    EMIT_RECORD(&e, TASK_DEPEND, task, address, mode);
    emit_commit(&e);
}

// An untraced task needs a region only where its time would otherwise pass for waiting.
static const struct api *task_region(uint64_t task, bool resumed)
{
    const struct openmp_thread *self = &openmp_self;
    if (task)
        return resumed ? &api_omp_task_resumed : &api_omp_task;
    return self->context.wait.mode == WAIT_TRACED && !group_is_out(GROUP_OMP_TASK)
               ? &api_omp_task_untraced
               : NULL;
}

void task_begin(struct task_run *run, uint64_t task, struct place place, bool resumed)
{
    run->api = task_region(task, resumed);
    run->timed_from = 0;
    if (run->api == &api_omp_task_untraced && allowance_ask(run->api, 0)) {
        run->api = NULL;
        run->timed_from = cpu_cycles();
    }
    run->outer = openmp_self.context;
    if (!task && resumed && !group_is_out(GROUP_OMP_TASK))
        allowance_count(&api_omp_task_resumed, place_key(place));
    openmp_self.context = (struct context){.place = place, .task = task};
    if (!run->api)
        return;
    struct emit e;
    emit_begin(&e);
    emit_open_at(&e, run->api, task ? place : (struct place){0});
    if (task && !resumed)
        EMIT_RECORD(&e, TASK_BEGIN, task);
    emit_commit(&e);
}

// A long one gets its region after all.
static void untraced_end(uint64_t began)
{
    uint64_t now = cpu_cycles();
    if (now - began < allowance_period_cycles()) {
        brief_add(&api_omp_task_untraced, now - began);
        return;
    }
    struct emit e;
    emit_begin_at(&e, began);
    emit_open(&e, &api_omp_task_untraced, 0, 0);
    e.cycles = now;
    emit_close(&e, &api_omp_task_untraced, 0);
    emit_commit(&e);
}

void task_end(const struct task_run *run, bool finished)
{
    uint64_t task = openmp_self.context.task;
    if (run->timed_from)
        untraced_end(run->timed_from);
    // This may be the last that a worker in the closing barrier writes.
    if (run->api)
        briefs_flush();
    openmp_self.context = run->outer;
    if (run->api) {
        struct emit e;
        emit_begin(&e);
        if (task && finished)
            EMIT_RECORD(&e, TASK_END, task);
        emit_close(&e, run->api, 0);
        emit_commit(&e);
    }
    if (run->outer.wait.mode == WAIT_TIMED)
        openmp_self.quiet_since = cpu_cycles();
}
