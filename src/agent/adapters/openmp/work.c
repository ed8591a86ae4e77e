// Worksharing: loops, sections and single, and the chunks that the runtime hands out.
#include "agent/adapters/openmp/constructs.h"
#include "agent/allowance.h"

void work_begin(const struct api *api, struct place place)
{
    struct member *member = &openmp_self.member;
    worker_settle();
    work_end();
    member->work_place = place;
    if (!group_is_out(api->group) && allowance_admit(api, place_key(place))) {
        member->work = api;
        region_open(api, place);
    }
    // GCC never says where a single ends, and outside a team no barrier need follow.
    if (api == &api_omp_single && !member->size)
        work_end();
}

// Never 0 while loops' starts are seen.
static uint32_t stepping_mark(void)
{
    return group_is_out(GROUP_OMP_WORK) ? 0 : 1 + group_era(GROUP_OMP_WORK);
}

void work_begin_shared(struct work work, struct place place)
{
    work_begin(work.api, place);
    openmp_self.member.stepping = work.stepping;
    openmp_self.member.stepping_mark = stepping_mark();
}

void work_end(void)
{
    struct member *member = &openmp_self.member;
    if (member->work)
        region_close(member->work);
    member->work = NULL;
}

const struct api *work_for_gomp_schedule(long schedule)
{
    switch (schedule & INT32_MAX) { // the bit above says "monotonic"
    case 1:
        return &api_omp_for_static;
    case 2:
        return &api_omp_for_dynamic;
    case 3:
        return &api_omp_for_guided;
    default:
        return &api_omp_for_runtime;
    }
}

// libomp numbers schedules from 33, the ordered ones 32 higher, with modifiers in higher bits.
const struct api *work_for_kmp_schedule(uint64_t schedule)
{
    switch (schedule % 32) {
    case 1:
    case 2:
    case 13:
        return &api_omp_for_static;
    case 3:
        return &api_omp_for_dynamic;
    case 4:
    case 14:
        return &api_omp_for_guided;
    case 5:
    case 15:
        return &api_omp_for_runtime;
    default:
        return &api_omp_for_auto;
    }
}

// How many iterations come before the loop's variable reaches `value`.
static uint64_t iterations_before(uint64_t value)
{
    struct stepping stepping = openmp_self.member.stepping;
    bool down = (int64_t)stepping.step < 0;
    uint64_t distance = down ? stepping.origin - value : value - stepping.origin;
    uint64_t stride = down ? -stepping.step : stepping.step;
    return stride > 1 ? distance / stride + (distance % stride != 0) : distance;
}

uint64_t chunk_begin(const struct api *api)
{
    openmp_settle();
    openmp_self.dispatching = true;
    return !group_is_out(api->group) && allowance_admit(api, 0) ? cpu_cycles() : 0;
}

void chunk_end(const struct api *api, uint64_t began, bool got, uint64_t first, uint64_t end)
{
    openmp_self.dispatching = false;
    if (began) {
        struct emit e;
        emit_begin_at(&e, began);
        emit_open(&e, api, 0, 0);
        e.cycles = cpu_cycles();
        if (got && openmp_self.member.stepping_mark &&
            openmp_self.member.stepping_mark == stepping_mark())
            EMIT_RECORD(&e, WORK_CHUNK, iterations_before(first), iterations_before(end));
        emit_close(&e, api, 0);
        emit_commit(&e);
    }
    if (!got) {
        openmp_self.member.stepping_mark = 0;
        work_end();
    }
}
