// Barriers, task waits and the like. One that the allowance refuses is still timed, and traced
// after all if it was long: most of a hot barrier's waiting can lie in a few of its executions.
#include "agent/adapters/openmp/constructs.h"
#include "agent/allowance.h"

static bool is_of_traced_task(const struct api *api)
{
    return api->role == ROLE_TASK_WAIT && openmp_self.context.task;
}

static enum task_pause pause_for(const struct api *api)
{
    if (api == &api_omp_taskyield)
        return PAUSE_YIELDS;
    bool knows_all = !openmp_self.context.has_untraced_child && group_saw_all(GROUP_OMP_TASK);
    return api == &api_omp_taskwait && knows_all ? PAUSE_CHILDREN : PAUSE_WAITS;
}

static void wait_open(struct wait *wait, uint64_t cycles)
{
    const struct member *member = &openmp_self.member;
    struct emit e;
    emit_begin_at(&e, cycles);
    emit_open_at(&e, wait->api, wait->place);
    if (wait->api->role == ROLE_BARRIER && team_barriers_are_numbered())
        EMIT_RECORD(&e, TEAM_BARRIER, member->team_id, member->barriers - 1,
                    wait->api != &api_omp_barrier);
    if (is_of_traced_task(wait->api)) {
        wait->pauses_task = true;
        openmp_self.context.pauses++;
        openmp_self.context.is_mixed = false;
        emit_nest(&e, 0, pause_for(wait->api));
    }
    emit_commit(&e);
}

void wait_begin_traced(const struct api *api, struct place place)
{
    openmp_self.context.wait = (struct wait){api, place, WAIT_TRACED, false};
    wait_open(&openmp_self.context.wait, cpu_cycles());
}

void wait_begin_at(const struct api *api, struct place place, uint64_t cycles)
{
    struct wait *wait = &openmp_self.context.wait;
    if (!cycles || group_is_out(api->group)) {
        *wait = (struct wait){api, place, WAIT_UNSEEN, false};
        return;
    }
    bool is_free = is_of_traced_task(api) && openmp_self.context.pauses < TASK_FREE_PAUSES;
    bool is_timed = !is_free && allowance_ask(api, place_key(place));
    *wait = (struct wait){api, place, is_timed ? WAIT_TIMED : WAIT_TRACED, false};
    openmp_self.quiet_since = cycles;
    if (wait->mode == WAIT_TRACED)
        wait_open(wait, cycles);
}

void wait_begin(const struct api *api, struct place place)
{
    wait_begin_at(api, place, group_is_out(api->group) ? 0 : cpu_cycles());
}

void wait_end(void)
{
    struct wait *wait = &openmp_self.context.wait;
    if (wait->mode == WAIT_TIMED) {
        uint64_t now = cpu_cycles();
        if (now - openmp_self.quiet_since < allowance_period_cycles()) {
            allowance_count(wait->api, place_key(wait->place));
        } else {
            wait_open(wait, openmp_self.quiet_since);
            wait->mode = WAIT_TRACED;
        }
    }
    if (wait->mode == WAIT_TRACED && wait->pauses_task) {
        struct emit e;
        emit_begin(&e);
        emit_nest(&e, openmp_self.context.task, PAUSE_COVERED);
        emit_close(&e, wait->api, 0);
        emit_commit(&e);
    } else if (wait->mode == WAIT_TRACED) {
        region_close(wait->api);
    }
    wait->mode = WAIT_NONE;
}
