#include "agent/adapters/openmp/constructs.h"

#define REGION(id, name, role, state, naming, group) \
    API(api_omp_##id, name, role, MODEL_OPENMP, state, naming, group);
#include "agent/adapters/openmp/regions.def"
#undef REGION

AGENT_TLS struct openmp_thread openmp_self;

void region_open(const struct api *api, struct place place)
{
    struct emit e;
    emit_begin(&e);
    emit_open_at(&e, api, place);
    emit_commit(&e);
}

void region_close(const struct api *api)
{
    struct emit e;
    emit_begin(&e);
    emit_close(&e, api, 0);
    emit_commit(&e);
}

static _Atomic uint64_t last;
uint64_t openmp_first_id;

static void retire_ids(void)
{
    openmp_first_id = last + 1;
}
ON_ATTACH(retire_ids);

uint64_t unique_id(void)
{
    return atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}
