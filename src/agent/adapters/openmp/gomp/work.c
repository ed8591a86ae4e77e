// Loops, sections and single on libgomp. The calls that hand out chunks call one another, so the
// inner ones pass straight through.
#include "agent/adapters/openmp/gomp/gomp.h"

#include <stdarg.h>

// Both the signed and the unsigned loops pass their bounds as 64-bit words.
typedef uint64_t bound;

static uint64_t next_begin(void)
{
    if (gomp_work_due) {
        work_begin_shared(*gomp_work_due, openmp_self.context.place);
        gomp_work_due = NULL;
    }
    return chunk_begin(&api_omp_next_chunk);
}

// With no `first`, the compiler schedules the loop itself, and only needs reductions set up.
#define WRAP_START(name, region, stepping, params, arguments)                           \
    GROUP_WRAPPER(GROUP_OMP_WORK, gomp, bool, name, params)                             \
    {                                                                                   \
        if (openmp_self.dispatching)                                                    \
            return real_##name arguments;                                               \
        work_begin_shared((struct work){region, stepping}, CALL_PLACE());               \
        if (!first)                                                                     \
            return real_##name arguments;                                               \
        uint64_t began = chunk_begin(&api_omp_first_chunk);                             \
        bool got = real_##name arguments;                                               \
        chunk_end(&api_omp_first_chunk, began, got, got ? *first : 0, got ? *last : 0); \
        return got;                                                                     \
    }

#define LONG_CHUNKED_PARAMS \
    (bound start, bound end, bound step, bound chunk, bound * first, bound * last)
#define LONG_CHUNKED_ARGUMENTS (start, end, step, chunk, first, last)
#define LONG_RUNTIME_PARAMS (bound start, bound end, bound step, bound * first, bound * last)
#define LONG_RUNTIME_ARGUMENTS (start, end, step, first, last)
#define LONG_DOACROSS_PARAMS (unsigned depth, bound *counts, bound chunk, bound *first, bound *last)
#define LONG_DOACROSS_ARGUMENTS (depth, counts, chunk, first, last)
#define LONG_DOACROSS_RUNTIME_PARAMS (unsigned depth, bound *counts, bound *first, bound *last)
#define LONG_DOACROSS_RUNTIME_ARGUMENTS (depth, counts, first, last)
#define ULL_CHUNKED_PARAMS \
    (bool up, bound start, bound end, bound step, bound chunk, bound *first, bound *last)
#define ULL_CHUNKED_ARGUMENTS (up, start, end, step, chunk, first, last)
#define ULL_RUNTIME_PARAMS (bool up, bound start, bound end, bound step, bound *first, bound *last)
#define ULL_RUNTIME_ARGUMENTS (up, start, end, step, first, last)
#define ULL_DOACROSS_PARAMS LONG_DOACROSS_PARAMS
#define ULL_DOACROSS_ARGUMENTS LONG_DOACROSS_ARGUMENTS
#define ULL_DOACROSS_RUNTIME_PARAMS LONG_DOACROSS_RUNTIME_PARAMS
#define ULL_DOACROSS_RUNTIME_ARGUMENTS LONG_DOACROSS_RUNTIME_ARGUMENTS

#define STEPPING_GIVEN ((struct stepping){start, step})
#define LONG_CHUNKED_STEPPING STEPPING_GIVEN
#define LONG_RUNTIME_STEPPING STEPPING_GIVEN
#define LONG_DOACROSS_STEPPING STEPPING_PLAIN
#define LONG_DOACROSS_RUNTIME_STEPPING STEPPING_PLAIN
#define ULL_CHUNKED_STEPPING STEPPING_GIVEN
#define ULL_RUNTIME_STEPPING STEPPING_GIVEN
#define ULL_DOACROSS_STEPPING STEPPING_PLAIN
#define ULL_DOACROSS_RUNTIME_STEPPING STEPPING_PLAIN

#define LOOP(name, shape, region) \
    WRAP_START(name, &api_omp_##region, shape##_STEPPING, shape##_PARAMS, shape##_ARGUMENTS)
#define COMBINED(name, shape, region)
#define SPLIT(name, shape, region)
#include "agent/adapters/openmp/gomp_calls.def"

// The forms that take the schedule as a number, for task reductions, scans and conditional
// lastprivate. `params` are those before the schedule.
#define WRAP_GENERAL_START(name, stepping, params, arguments)                                  \
    WRAP_START(name, work_for_gomp_schedule(schedule), stepping,                               \
               (UNPARENTHESIZED params, long schedule, bound chunk, bound *first, bound *last, \
                void *reductions, void *memory),                                               \
               (UNPARENTHESIZED arguments, schedule, chunk, first, last, reductions, memory))
#define WRAP_GENERAL_LONG(name)                                                    \
    WRAP_GENERAL_START(name, STEPPING_GIVEN, (bound start, bound end, bound step), \
                       (start, end, step))
#define WRAP_GENERAL_ULL(name)                                                              \
    WRAP_GENERAL_START(name, STEPPING_GIVEN, (bool up, bound start, bound end, bound step), \
                       (up, start, end, step))
#define WRAP_GENERAL_DOACROSS(name) \
    WRAP_GENERAL_START(name, STEPPING_PLAIN, (unsigned depth, bound *counts), (depth, counts))

WRAP_GENERAL_LONG(GOMP_loop_start)
WRAP_GENERAL_LONG(GOMP_loop_ordered_start)
WRAP_GENERAL_ULL(GOMP_loop_ull_start)
WRAP_GENERAL_ULL(GOMP_loop_ull_ordered_start)
WRAP_GENERAL_DOACROSS(GOMP_loop_doacross_start)
WRAP_GENERAL_DOACROSS(GOMP_loop_ull_doacross_start)

static bool chunk_next(bool (*real)(bound *, bound *), bound *first, bound *last)
{
    if (openmp_self.dispatching)
        return real(first, last);
    uint64_t began = next_begin();
    bool got = real(first, last);
    chunk_end(&api_omp_next_chunk, began, got, got ? *first : 0, got ? *last : 0);
    return got;
}

#define WRAP_NEXT(name)                                                             \
    GROUP_WRAPPER(GROUP_OMP_CHUNK, gomp, bool, name, (bound * first, bound * last)) \
    {                                                                               \
        return chunk_next(real_##name, first, last);                                \
    }
#define WRAP_NEXTS(kind) WRAP_NEXT(GOMP_loop_##kind##_next) WRAP_NEXT(GOMP_loop_ull_##kind##_next)

WRAP_NEXTS(static)
WRAP_NEXTS(dynamic)
WRAP_NEXTS(guided)
WRAP_NEXTS(runtime)
WRAP_NEXTS(nonmonotonic_dynamic)
WRAP_NEXTS(nonmonotonic_guided)
WRAP_NEXTS(nonmonotonic_runtime)
WRAP_NEXTS(maybe_nonmonotonic_runtime)
WRAP_NEXTS(ordered_static)
WRAP_NEXTS(ordered_dynamic)
WRAP_NEXTS(ordered_guided)
WRAP_NEXTS(ordered_runtime)

// Sections are numbered from 1.
static unsigned section_take(const struct api *api, uint64_t began, unsigned section)
{
    chunk_end(api, began, section, section, section + 1);
    return section;
}

GROUP_WRAPPER(GROUP_OMP_WORK, gomp, unsigned, GOMP_sections_start, (unsigned count))
{
    if (openmp_self.dispatching)
        return real_GOMP_sections_start(count);
    work_begin_shared((struct work){&api_omp_sections, STEPPING_SECTIONS}, CALL_PLACE());
    uint64_t began = chunk_begin(&api_omp_first_chunk);
    return section_take(&api_omp_first_chunk, began, real_GOMP_sections_start(count));
}

GROUP_WRAPPER(GROUP_OMP_WORK, gomp, unsigned, GOMP_sections2_start,
              (unsigned count, void *reductions, void *memory))
{
    work_begin_shared((struct work){&api_omp_sections, STEPPING_SECTIONS}, CALL_PLACE());
    uint64_t began = chunk_begin(&api_omp_first_chunk);
    return section_take(&api_omp_first_chunk, began,
                        real_GOMP_sections2_start(count, reductions, memory));
}

GROUP_WRAPPER(GROUP_OMP_CHUNK, gomp, unsigned, GOMP_sections_next, (void))
{
    uint64_t began = next_begin();
    return section_take(&api_omp_next_chunk, began, real_GOMP_sections_next());
}

static void work_barrier_begin(void)
{
    team_barrier_begin(&api_omp_implicit_barrier, openmp_self.member.work_place);
}

// A construct that was cancelled, or scheduled by the compiler, is still open at these.
#define WRAP_ENDS(construct)                                                         \
    GROUP_WRAPPER(GROUP_OMP_WORK, gomp, void, GOMP_##construct##_end, (void))        \
    {                                                                                \
        WAIT_NESTS();                                                                \
        work_barrier_begin();                                                        \
        real_GOMP_##construct##_end();                                               \
        wait_end();                                                                  \
    }                                                                                \
    GROUP_WRAPPER(GROUP_OMP_WORK, gomp, bool, GOMP_##construct##_end_cancel, (void)) \
    {                                                                                \
        WAIT_NESTS();                                                                \
        work_barrier_begin();                                                        \
        bool cancelled = real_GOMP_##construct##_end_cancel();                       \
        wait_end();                                                                  \
        return cancelled;                                                            \
    }                                                                                \
    GROUP_WRAPPER(GROUP_OMP_WORK, gomp, void, GOMP_##construct##_end_nowait, (void)) \
    {                                                                                \
        work_end();                                                                  \
        real_GOMP_##construct##_end_nowait();                                        \
    }

WRAP_ENDS(loop)
WRAP_ENDS(sections)

// It waits for the construct's tasks, and then for the team unless that was cancelled.
GROUP_WRAPPER(GROUP_OMP_WORK, gomp, void, GOMP_workshare_task_reduction_unregister,
              (bool cancelled))
{
    WAIT_NESTS();
    if (!cancelled)
        work_barrier_begin();
    real_GOMP_workshare_task_reduction_unregister(cancelled);
    wait_end();
}

GROUP_WRAPPER(GROUP_OMP_BARRIER, gomp, bool, GOMP_single_start, (void))
{
    work_end();
    bool chosen = real_GOMP_single_start();
    if (chosen)
        work_begin(&api_omp_single, CALL_PLACE());
    return chosen;
}

// The chosen thread gets NULL at once. The others wait at a barrier for its values, and only
// their return tells them apart.
GROUP_WRAPPER(GROUP_OMP_BARRIER, gomp, void *, GOMP_single_copy_start, (void))
{
    struct place place = CALL_PLACE();
    work_end();
    WAIT_NESTS();
    uint64_t began = cpu_cycles();
    void *values = real_GOMP_single_copy_start();
    if (values)
        team_barrier_passed(&api_omp_copy_barrier, place, began);
    else
        work_begin(&api_omp_single, place);
    return values;
}

GROUP_WRAPPER(GROUP_OMP_BARRIER, gomp, void, GOMP_single_copy_end, (void *values))
{
    WAIT_NESTS();
    team_barrier_begin(&api_omp_copy_barrier, openmp_self.member.work_place);
    real_GOMP_single_copy_end(values);
    wait_end();
}

// The iteration that is waited for comes as one argument for each loop of the nest, with no count.
// Reading and passing on more words than there were does no harm.
#define DOACROSS_MAX_LOOPS 32
#define REGISTER_ARGUMENTS 6

static void doacross_wait(void (*real)(bound, ...), bound first, va_list others)
{
    bound in[REGISTER_ARGUMENTS] = {first};
    struct {
        bound words[DOACROSS_MAX_LOOPS - REGISTER_ARGUMENTS];
    } stacked;
    for (unsigned i = 1; i < REGISTER_ARGUMENTS; i++)
        in[i] = va_arg(others, bound);
    for (unsigned i = 0; i < DOACROSS_MAX_LOOPS - REGISTER_ARGUMENTS; i++)
        stacked.words[i] = va_arg(others, bound);
    WAIT_NESTS();
    wait_begin(&api_omp_doacross, openmp_self.member.work_place);
    real(in[0], in[1], in[2], in[3], in[4], in[5], stacked);
    wait_end();
}

#define WRAP_DOACROSS_WAIT(name)                                         \
    GROUP_WRAPPER(GROUP_OMP_CHUNK, gomp, void, name, (bound first, ...)) \
    {                                                                    \
        va_list others;                                                  \
        va_start(others, first);                                         \
        doacross_wait(real_##name, first, others);                       \
        va_end(others);                                                  \
    }

WRAP_DOACROSS_WAIT(GOMP_doacross_wait)
WRAP_DOACROSS_WAIT(GOMP_doacross_ull_wait)
