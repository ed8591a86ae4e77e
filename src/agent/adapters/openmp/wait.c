// Barriers, task waits and the like. One that the allowance refuses is still timed, and traced
// after all if it was long: most of a hot barrier's waiting can lie in a few of its executions.
#include "agent/adapters/openmp/constructs.h"
#include "agent/allowance.h"

static void wait_open(const struct wait *wait, uint64_t cycles)
{
    const struct member *member = &openmp_self.member;
    struct emit e;
    emit_begin_at(&e, cycles);
    emit_open_at(&e, wait->api, wait->place);
    if (wait->api->role == ROLE_BARRIER && team_barriers_are_numbered())
        EMIT_RECORD(&e, TEAM_BARRIER, member->team_id, member->barriers - 1,
                    wait->api != &api_omp_barrier);
    emit_commit(&e);
}

void wait_begin_traced(const struct api *api, struct place place)
{
    openmp_self.context.wait = (struct wait){api, place, WAIT_TRACED};
    wait_open(&openmp_self.context.wait, cpu_cycles());
}

void wait_begin_at(const struct api *api, struct place place, uint64_t cycles)
{
    struct wait *wait = &openmp_self.context.wait;
    if (!cycles || group_is_out(api->group)) {
        *wait = (struct wait){api, place, WAIT_UNSEEN};
        return;
    }
    *wait =
        (struct wait){api, place, allowance_ask(api, place_key(place)) ? WAIT_TIMED : WAIT_TRACED};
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
    if (wait->mode == WAIT_TRACED)
        region_close(wait->api);
    wait->mode = WAIT_NONE;
}
