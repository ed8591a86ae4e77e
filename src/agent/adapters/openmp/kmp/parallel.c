// Parallel regions, barriers and reductions.
#include "agent/adapters/openmp/kmp/kmp.h"

#include <stdarg.h>

#define REDUCES_IN_TREE 3

static bool can_call_bodies(void);
RUNTIME(kmp, .marker = "__kmpc_fork_call", .opaque = 1, .timing = RUNTIME_IF_LATE,
        .is_known = can_call_bodies);

IMPORT(kmp, int, omp_get_thread_num, (void));
IMPORT(kmp, int, omp_get_num_threads, (void));
IMPORT(kmp, int, omp_get_max_threads, (void));
IMPORT(kmp, int, omp_get_level, (void));
IMPORT(kmp, int, omp_get_ancestor_thread_num, (int));
IMPORT(kmp, int, __kmp_get_reduce_method, (void));
IMPORT(kmp, int, __kmp_invoke_microtask,
       (uintptr_t body, int thread, int index, int count, void **shared, void **exit_frame));

static bool can_call_bodies(void)
{
    return real___kmp_invoke_microtask && real_omp_get_thread_num && real_omp_get_num_threads &&
           real_omp_get_max_threads && real_omp_get_level;
}

struct openmp_queries kmp_queries(void)
{
    return (struct openmp_queries){real_omp_get_level, real_omp_get_thread_num,
                                   real_omp_get_num_threads, real_omp_get_ancestor_thread_num};
}

// What libomp gets in place of the body's shared variables.
struct launch {
    struct team team;
    const struct openmp_thread *forker;
    int count, level;
    void **shared;
};
_Static_assert(sizeof(struct launch) <= POOL_BLOCK_BYTES, "a launch fits a block");

static void call_body(const struct launch *launch, int thread, int index)
{
    void *exit_frame;
    real___kmp_invoke_microtask(launch->team.place.body, thread, index, launch->count,
                                launch->shared, &exit_frame);
}

static void member_run(const int *thread, const int *index, struct launch *launch)
{
    if (launch->forker != &openmp_self) // no event may come before the backdated ones
        worker_retire();
    // Once a nested team is over, its workers may be another's before its forker is back.
    team_begin(&launch->team, real_omp_get_thread_num(), real_omp_get_num_threads(),
               real_omp_get_level() == 1 && !launch->team.outer_member.team);
    call_body(launch, *thread, *index);
    team_closing_barrier_begin();
    if (openmp_self.member.index && !openmp_self.member.team_id)
        worker_retire();
}

static void launch_fork(struct launch *launch, const struct api *api, struct place place,
                        unsigned threads)
{
    openmp_settle();
    adoption_end_if_left(0);
    launch->forker = &openmp_self;
    launch->team.api = api;
    launch->team.place = place;
    team_fork(&launch->team, threads, team_admit(api, place));
    launch->team.origin = TEAM_CLANG;
}

static void launch_join(struct launch *launch)
{
    team_end(&launch->team);
    team_join(&launch->team);
}

// The first thread of each team in a league.
static void league_run(const int *thread, const int *index, struct launch *launch)
{
    struct launch own = {.count = launch->count, .shared = launch->shared};
    bool is_forker = launch->forker == &openmp_self;
    if (!is_forker) {
        worker_retire();
        region_close(&api_omp_idle);
        openmp_self.idle = false;
        launch_fork(&own, &api_omp_teams, launch->team.place, 1);
    }
    team_begin(is_forker ? &launch->team : &own.team, 0, 1, false);
    call_body(launch, *thread, *index);
    if (is_forker)
        return;
    launch_join(&own);
    worker_retire();
    region_open(&api_omp_idle, (struct place){0});
    openmp_self.idle = true;
}

#define FORK(group, name, api, threads, run)                                                      \
    GROUP_WRAPPER(GROUP_##group, kmp, void, name, (void *source, int count, uintptr_t body, ...)) \
    {                                                                                             \
        void *shared[count > 0 ? count : 1];                                                      \
        va_list rest;                                                                             \
        va_start(rest, body);                                                                     \
        for (int i = 0; i < count; i++)                                                           \
            shared[i] = va_arg(rest, void *);                                                     \
        va_end(rest);                                                                             \
        struct launch launch = {.count = count, .shared = shared};                                \
        launch_fork(&launch, &(api), place_of_body(CALL_SITE(), body), threads);                  \
        real_##name(source, 1, (uintptr_t)(run), &launch);                                        \
        launch_join(&launch);                                                                     \
    }

FORK(OMP_PARALLEL, __kmpc_fork_call, api_omp_parallel, (unsigned)real_omp_get_max_threads(),
     member_run)
FORK(NONE, __kmpc_fork_teams, api_omp_teams, 1, league_run)

// With a false `if`, the program itself calls the body between these two.
static void serial_begin(uintptr_t site)
{
    struct launch *launch = pool_take();
    if (!launch)
        return;
    launch_fork(launch, &api_omp_parallel, place_of_call(site), 1);
    launch->level = real_omp_get_level() + 1;
    team_begin(&launch->team, 0, 1, false);
    launch->team.origin = TEAM_SERIAL;
}

static void serial_end(void)
{
    struct team *team =
        openmp_self.member.index || openmp_is_behind() ? NULL : openmp_self.member.team;
    struct launch *launch = (struct launch *)team;
    if (!team || team->origin != TEAM_SERIAL || launch->level != real_omp_get_level())
        return;
    launch_join(launch);
    pool_give(launch);
}

KMP_CALL(OMP_PARALLEL, __kmpc_serialized_parallel, (), (), serial_begin(site), )
KMP_CALL(NONE, __kmpc_end_serialized_parallel, (), (), serial_end(), )

// Nothing that libomp exports marks the end of a region, but its forker takes a lock of this kind
// as soon as all have arrived.
WRAPPER(kmp, int, __kmp_acquire_ticket_lock, (void *lock, int thread))
{
    adoption_end_if_left(CALL_FRAME());
    return real___kmp_acquire_ticket_lock(lock, thread);
}

// An implicit one stands where the construct that it ends does.
static void implicit_barrier_begin(uintptr_t site)
{
    struct place place = openmp_self.member.work_place;
    team_barrier_begin(&api_omp_implicit_barrier,
                       place.site || place.body ? place : place_of_call(site));
}

static void barrier_begin(const struct source *source, uintptr_t site)
{
    if (source && source->flags & SOURCE_IMPLICIT_BARRIER)
        implicit_barrier_begin(site);
    else
        team_barrier_begin(&api_omp_barrier, place_of_call(site));
}

// They report regions of two groups, and so never go out.
KMP_WAIT(NONE, __kmpc_barrier, (), (), barrier_begin(source, site))
KMP_WAIT(NONE, __kmpc_cancel_barrier, (), (), barrier_begin(source, site))
KMP_WAIT(OMP_WORK, __kmpc_copyprivate, (, size_t bytes, void *data, void *copy, int has_run),
         (, bytes, data, copy, has_run), implicit_barrier_begin(site))

// A large team combines its values inside a barrier. A small one has a barrier afterwards, if any.
static bool reduces_in_tree(void)
{
    return real___kmp_get_reduce_method && real___kmp_get_reduce_method() == REDUCES_IN_TREE;
}

#define REDUCE(name)                                                                             \
    KMP_CALL(OMP_WORK, name, (, int count, size_t bytes, void *data, void *combine, void *lock), \
             (, count, bytes, data, combine, lock), WAIT_NESTS();                                \
             uint64_t began = cpu_cycles(),                                                      \
             if (reduces_in_tree())                                                              \
                 team_barrier_passed(&api_omp_implicit_barrier, place_of_call(site), began))

REDUCE(__kmpc_reduce)
REDUCE(__kmpc_reduce_nowait)
KMP_WAIT(OMP_WORK, __kmpc_end_reduce, (, void *lock), (, lock),
         if (!reduces_in_tree()) implicit_barrier_begin(site))
