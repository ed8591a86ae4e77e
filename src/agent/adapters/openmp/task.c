// Explicit tasks. Whether one is traced is settled when it is made, so its records come whole.
#include "agent/adapters/openmp/constructs.h"
#include "agent/brief.h"

#define TASK_EXTRA_CALLS 3 // a task has about four times the events of a lock

uint64_t task_admit(struct place place)
{
    openmp_settle();
    if (!group_is_out(GROUP_OMP_TASK) && allowance_admit(&api_omp_task, place_key(place)))
        return unique_id();
    openmp_self.context.has_untraced_child = true;
    return 0;
}

static void emit_step(struct emit *e, enum task_op op, uint64_t word)
{
    emit_raw(e, RAW_TASK, (uint32_t)op << TASK_OP_SHIFT | api_id(&api_omp_task), word);
}

static void put_step(enum task_op op, uint64_t word)
{
    struct emit e;
    emit_begin(&e);
    emit_step(&e, op, word);
    emit_commit(&e);
}

void emit_nest(struct emit *e, uint64_t task, enum task_pause pause)
{
    emit_step(e, TASK_OP_NEST, task_nest_word(task, pause));
    e->boundary = e->count;
    openmp_self.shown_task = task;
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
    const struct tally *untraced =
        allowance_search(tally_key(api_id(&api_omp_task), place_key(place)));
    if (untraced && untraced->calls) // the first burst is let off
        allowance_spend(TASK_EXTRA_CALLS);
    struct emit e;
    emit_begin(&e);
    parent = id_if_current(parent);
    EMIT_RECORD(&e, TASK_CREATE, task, parent, place.site);
    emit_step(&e, TASK_OP_SPAWN, task);
    emit_words(&e, place.site, place.body);
    emit_words(&e, parent, untraced ? untraced->calls : 0);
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

// Whether a traced task is paused for an untraced one that runs on top of it.
static bool pauses_for_untraced(void)
{
    struct context *below = &openmp_self.context;
    if (!openmp_self.shown_task)
        return false;
    if (below->pauses < TASK_FREE_PAUSES || !agent_budget_ppm()) {
        below->pauses++;
        return true;
    }
    if (!below->is_mixed)
        put_step(TASK_OP_MIX, openmp_self.shown_task);
    below->is_mixed = true;
    return false;
}

void task_begin(struct task_run *run, uint64_t task, struct place place, bool resumed)
{
    openmp_settle();
    task = id_if_current(task);
    run->attachment = agent_attachment();
    run->api = task_region(task, resumed);
    run->timed_from = 0;
    if (run->api == &api_omp_task_untraced && allowance_ask(run->api, 0)) {
        run->api = NULL;
        run->timed_from = cpu_cycles();
    }
    run->shown_below = openmp_self.shown_task;
    run->is_shown = task || pauses_for_untraced();
    openmp_self.context.is_mixed &= !run->is_shown;
    run->outer = openmp_self.context;
    if (!task && resumed && !group_is_out(GROUP_OMP_TASK))
        allowance_count(&api_omp_task_resumed, place_key(place));
    openmp_self.context = (struct context){.place = place, .task = task};
    if (!run->is_shown)
        openmp_self.shown_task = 0;
    if (!run->api && !run->is_shown)
        return;
    struct emit e;
    emit_begin(&e);
    if (run->is_shown)
        emit_nest(&e, task, PAUSE_COVERED);
    if (run->api)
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
    if (run->attachment != agent_attachment()) // it began in an earlier recording
        return;
    uint64_t task = openmp_self.context.task;
    if (run->timed_from)
        untraced_end(run->timed_from);
    // This may be the last that a worker in the closing barrier writes.
    if (run->api)
        briefs_flush();
    openmp_self.context = run->outer;
    if (run->api || run->is_shown) {
        struct emit e;
        emit_begin(&e);
        if (task && finished) {
            EMIT_RECORD(&e, TASK_END, task);
            emit_step(&e, TASK_OP_FINISH, task);
        }
        if (run->api)
            emit_close(&e, run->api, 0);
        if (run->is_shown)
            emit_nest(&e, run->shown_below, PAUSE_DETACHES);
        emit_commit(&e);
    }
    openmp_self.shown_task = run->shown_below;
    if (run->outer.wait.mode == WAIT_TIMED)
        openmp_self.quiet_since = cpu_cycles();
}

void task_drop(uint64_t task)
{
    put_step(TASK_OP_FINISH, task);
}
