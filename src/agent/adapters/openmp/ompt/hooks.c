// What OMPT does not tell, from hooks on libomp's entry points: schedules, chunks, outlined bodies,
// the names of criticals, and the call sites that it loses for programs built by GCC.
//
// libomp takes a construct's site from its own return address, so wrappers are used only where
// that does not matter, and jump to the original when another tool is listening.
#include "agent/adapters/openmp/ompt/ompt.h"

struct hint hint_take(enum region_role role, const void *code)
{
    struct hint hint = ompt_self.hint;
    ompt_self.hint.api = NULL;
    if (hint.api && hint.api->role == role)
        return hint;
    return (struct hint){.place = place_of_call(ompt_site(code))};
}

static uintptr_t call_site(const struct call *call)
{
    return thunk_true_return(call->return_address);
}

static void hint_call(const struct api *api, const struct call *call)
{
    ompt_self.hint = (struct hint){.api = api, .place = place_of_call(call_site(call))};
}

static void hint_body(const struct api *api, const struct api *work, const struct call *call)
{
    ompt_self.hint = (struct hint){
        .api = api, .place = place_of_body(call_site(call), call_argument(call, 0)), .work = work};
}

#define WATCH(name, statement)               \
    static void on_##name(struct call *call) \
    {                                        \
        statement;                           \
    }                                        \
    WATCHER(omp, name, on_##name);

// libomp's entry points for GCC call one another, and the first knows best.
static void hint_loop(const struct api *api, uint64_t origin, const struct call *call)
{
    if (site_is_internal(call_site(call)))
        return;
    hint_call(api, call);
    ompt_self.hint.origin = origin;
}

static void hint_combined(const struct api *work, uint64_t origin, const struct call *call)
{
    hint_body(&api_omp_parallel, work, call);
    ompt_self.hint.origin = origin;
}

#define LONG_CHUNKED_ORIGIN call_argument(call, 0)
#define LONG_RUNTIME_ORIGIN call_argument(call, 0)
#define LONG_DOACROSS_ORIGIN 0
#define LONG_DOACROSS_RUNTIME_ORIGIN 0
#define ULL_CHUNKED_ORIGIN call_argument(call, 1)
#define ULL_RUNTIME_ORIGIN call_argument(call, 1)
#define ULL_DOACROSS_ORIGIN 0
#define ULL_DOACROSS_RUNTIME_ORIGIN 0
#define CHUNKED_ORIGIN call_argument(call, 3)
#define RUNTIME_ORIGIN call_argument(call, 3)
#define SECTIONS_ORIGIN STEPPING_SECTIONS.origin

#define LOOP(name, shape, region) WATCH(name, hint_loop(&api_omp_##region, shape##_ORIGIN, call))
#define COMBINED(name, shape, region) \
    WATCH(name, hint_combined(&api_omp_##region, shape##_ORIGIN, call))
#define SPLIT COMBINED
#include "agent/adapters/openmp/gomp_calls.def"

#define WATCH_GENERAL_LOOP(name, schedule_at, origin) \
    WATCH(name,                                       \
          hint_loop(work_for_gomp_schedule((long)call_argument(call, schedule_at)), origin, call))

WATCH_GENERAL_LOOP(GOMP_loop_start, 3, LONG_CHUNKED_ORIGIN)
WATCH_GENERAL_LOOP(GOMP_loop_ordered_start, 3, LONG_CHUNKED_ORIGIN)
WATCH_GENERAL_LOOP(GOMP_loop_ull_start, 4, ULL_CHUNKED_ORIGIN)
WATCH_GENERAL_LOOP(GOMP_loop_ull_ordered_start, 4, ULL_CHUNKED_ORIGIN)
WATCH_GENERAL_LOOP(GOMP_loop_doacross_start, 2, LONG_DOACROSS_ORIGIN)
WATCH_GENERAL_LOOP(GOMP_loop_ull_doacross_start, 2, ULL_DOACROSS_ORIGIN)
WATCH(GOMP_sections_start, hint_loop(&api_omp_sections, SECTIONS_ORIGIN, call))
WATCH(GOMP_sections2_start, hint_loop(&api_omp_sections, SECTIONS_ORIGIN, call))
WATCH(GOMP_parallel, hint_body(&api_omp_parallel, NULL, call))
WATCH(GOMP_parallel_start, hint_body(&api_omp_parallel, NULL, call))
WATCH(GOMP_parallel_reductions, hint_body(&api_omp_parallel, NULL, call))
WATCH(GOMP_teams_reg, hint_body(&api_omp_teams, NULL, call))
WATCH(GOMP_barrier, hint_call(&api_omp_barrier, call))
WATCH(GOMP_barrier_cancel, hint_call(&api_omp_barrier, call))
WATCH(GOMP_task, hint_body(&api_omp_task, NULL, call))
WATCH(GOMP_taskloop, hint_body(&api_omp_taskloop, NULL, call))
WATCH(GOMP_taskloop_ull, hint_body(&api_omp_taskloop, NULL, call))

// Clang's bodies, which name a construct even when its call is a jump. GCC's entry points come
// through some of the same calls, and have then left a better hint.
static void hint_microtask(const struct api *api, const struct call *call)
{
    struct place place = place_of_body(call_site(call), call_argument(call, 2));
    if (ompt_self.hint.api != api)
        ompt_self.hint = (struct hint){.api = api, .place = place};
}

WATCH(__kmpc_fork_call, hint_microtask(&api_omp_parallel, call))
WATCH(__kmpc_fork_teams, hint_microtask(&api_omp_teams, call))

// How a task starts in libomp's ABI.
struct task_head {
    void *shared;
    uintptr_t body;
};

static void hint_task(const struct api *api, uintptr_t site, const struct task_head *task)
{
    if (ompt_self.hint.api != api)
        ompt_self.hint = (struct hint){.api = api, .place = place_of_body(site, task->body)};
}

#define WATCH_TASK(name, api) \
    WATCH(name, hint_task(api, call_site(call), (const struct task_head *)call_argument(call, 2)))

WATCH_TASK(__kmpc_omp_task_begin_if0, &api_omp_task)
WATCH_TASK(__kmpc_taskloop, &api_omp_taskloop)
WATCH_TASK(__kmpc_taskloop_5, &api_omp_taskloop)

static void on_dispatch_init(struct call *call)
{
    hint_loop(work_for_kmp_schedule(call_argument(call, 2)), 0, call);
}

// The bounds that libomp hands out are inclusive.
static void chunk_take(uint64_t began, uint64_t first, uint64_t last, int64_t step)
{
    openmp_self.member.stepping.step = step;
    chunk_end(&api_omp_next_chunk, began, true, first, step < 0 ? last - 1 : last + 1);
}

#define HOOK_DISPATCH(suffix, bound, step)                                                    \
    WATCHER(omp, __kmpc_dispatch_init_##suffix, on_dispatch_init);                            \
    GROUP_WRAPPER(                                                                            \
        GROUP_OMP_CHUNK, omp, int, __kmpc_dispatch_next_##suffix,                             \
        (void *source, int thread, int *is_last, bound *first, bound *last, step *stride))    \
    {                                                                                         \
        if (!ompt_active)                                                                     \
            return real___kmpc_dispatch_next_##suffix(source, thread, is_last, first, last,   \
                                                      stride);                                \
        uint64_t began = chunk_begin(&api_omp_next_chunk);                                    \
        int got =                                                                             \
            real___kmpc_dispatch_next_##suffix(source, thread, is_last, first, last, stride); \
        if (got)                                                                              \
            chunk_take(began, *first, *last, stride ? *stride : 1);                           \
        else                                                                                  \
            chunk_end(&api_omp_next_chunk, began, false, 0, 0);                               \
        return got;                                                                           \
    }

HOOK_DISPATCH(4, int32_t, int32_t)
HOOK_DISPATCH(4u, uint32_t, int32_t)
HOOK_DISPATCH(8, int64_t, int64_t)
HOOK_DISPATCH(8u, uint64_t, int64_t)

GROUP_WRAPPER(GROUP_OMP_CHUNK, omp, void, __kmpc_doacross_wait,
              (void *source, int thread, const int64_t *iteration))
{
    if (!ompt_active) {
        real___kmpc_doacross_wait(source, thread, iteration);
        return;
    }
    wait_begin(&api_omp_doacross, openmp_self.member.work_place);
    real___kmpc_doacross_wait(source, thread, iteration);
    wait_end();
}

WRAPPER(omp, int, __kmpc_omp_taskyield, (void *source, int thread, int part))
{
    if (!ompt_active)
        return real___kmpc_omp_taskyield(source, thread, part);
    wait_begin(&api_omp_taskyield, place_of_call(CALL_SITE()));
    int result = real___kmpc_omp_taskyield(source, thread, part);
    wait_end();
    return result;
}

WRAPPER(omp, void, GOMP_taskyield, (void))
{
    if (ompt_active)
        wait_begin(&api_omp_taskyield, place_of_call(CALL_SITE()));
    real_GOMP_taskyield();
    wait_end();
}

// The callback that announces the task opens the region, and this closes it.
#define WRAP_SUBMIT(name, params, arguments)                      \
    GROUP_WRAPPER(GROUP_OMP_TASK, omp, int, name, params)         \
    {                                                             \
        if (!ompt_active)                                         \
            return real_##name arguments;                         \
        hint_task(&api_omp_task, CALL_SITE(), task);              \
        ompt_self.submitting = true;                              \
        int result = real_##name arguments;                       \
        ompt_self.submitting = false;                             \
        ompt_self.hint.api = NULL;                                \
        if (openmp_self.context.wait.api == &api_omp_task_create) \
            wait_end();                                           \
        return result;                                            \
    }

WRAP_SUBMIT(__kmpc_omp_task, (void *source, int thread, void *task), (source, thread, task))
WRAP_SUBMIT(__kmpc_omp_task_with_deps,
            (void *source, int thread, void *task, int count, void *list, int unaliased_count,
             void *unaliased),
            (source, thread, task, count, list, unaliased_count, unaliased))
