// Parallel regions on libgomp.
#include "agent/adapters/openmp/gomp/gomp.h"

#include "agent/allowance.h"

// libomp exports GCC's entry points too. It is measured through OMPT, unless it is too late for
// that.
RUNTIME(gomp, .marker = "GOMP_parallel", .veto = "__kmpc_fork_call", .opaque = 1,
        .timing = RUNTIME_UNVETOED_IF_LATE);

IMPORT(gomp, int, omp_get_thread_num, (void));
IMPORT(gomp, int, omp_get_num_threads, (void));
IMPORT(gomp, int, omp_get_max_threads, (void));
IMPORT(gomp, int, omp_get_dynamic, (void));
IMPORT(gomp, int, omp_get_level, (void));
IMPORT(gomp, int, omp_get_ancestor_thread_num, (int));

struct openmp_queries gomp_queries(void)
{
    return (struct openmp_queries){real_omp_get_level, real_omp_get_thread_num,
                                   real_omp_get_num_threads, real_omp_get_ancestor_thread_num};
}

// What libgomp gets in place of the body's data.
struct launch {
    void *reductions; // first: GOMP_parallel_reductions reads it there
    gomp_body *body;
    void *data;
    const struct openmp_thread *forker;
    int split_level;  // the nesting level of a region that GOMP_parallel_end must end; else 0
    struct work work; // of a combined construct
    const struct work *outer_work_due;
    struct team team;
};
_Static_assert(sizeof(struct launch) <= POOL_BLOCK_BYTES, "a launch fits a block");

AGENT_TLS const struct work *gomp_work_due;

// The size of this thread's last team if that was untraced, and else 0. Its workers then know that
// no traced team is waiting for them.
static AGENT_TLS uint16_t untraced_size, untraced_attachment;

// A loop that comes with its region is seen only when that is.
#define COMBINED_API(id, name, role)                                              \
    static API(combined_##id, name, role, MODEL_OPENMP, STATE_RUNNING, API_SITED, \
               GROUP_OMP_PARALLEL)
COMBINED_API(for_static, "omp for static", ROLE_LOOP);
COMBINED_API(for_dynamic, "omp for dynamic", ROLE_LOOP);
COMBINED_API(for_guided, "omp for guided", ROLE_LOOP);
COMBINED_API(for_runtime, "omp for runtime", ROLE_LOOP);
COMBINED_API(sections, "omp sections", ROLE_SECTIONS);

// A linker that drops unused code can leave these out of a program that contains libgomp.
static bool team_queries_exist(void)
{
    if (real_omp_get_thread_num && real_omp_get_num_threads && real_omp_get_level)
        return true;
    agent_note(true, "OpenMP parallel regions were not measured: this copy of libgomp lacks "
                     "omp_get_thread_num, omp_get_num_threads or omp_get_level.");
    return false;
}

static void member_begin(struct launch *launch)
{
    // The queries may be probed, and no event may come before the backdated ones.
    if (launch->forker != &openmp_self)
        worker_retire();
    // libgomp starts threads for each nested team, and they exit straight after its barrier.
    team_begin(&launch->team, real_omp_get_thread_num(), real_omp_get_num_threads(),
               real_omp_get_level() == 1);
    gomp_work_due = launch->work.api ? &launch->work : NULL;
}

static void member_run(void *argument)
{
    struct launch *launch = argument;
    member_begin(launch);
    launch->body(launch->data);
    if (gomp_work_due && (group_is_out(GROUP_OMP_CHUNK) || group_comebacks(GROUP_OMP_CHUNK)))
        allowance_count(gomp_work_due->api, place_key(launch->team.place));
    gomp_work_due = NULL;
    team_closing_barrier_begin();
    if (openmp_self.member.index && !openmp_self.member.team_id)
        worker_retire(); // it may run its next region without us
}

static void launch_prepare(struct launch *launch, const struct api *api, struct work work,
                           struct place place, void *data, unsigned threads, bool traced)
{
    launch->body = (gomp_body *)place.body;
    launch->data = data;
    launch->forker = &openmp_self;
    launch->split_level = 0;
    launch->outer_work_due = gomp_work_due;
    launch->team.api = api;
    launch->work = work;
    launch->team.place = place;
    if (traced && !threads && real_omp_get_max_threads)
        threads = real_omp_get_max_threads();
    team_fork(&launch->team, threads, traced);
}

static void launch_fork(struct launch *launch, const struct api *api, struct work work,
                        uintptr_t site, gomp_body *body, void *data, unsigned threads)
{
    adoption_end_if_left(0);
    struct place place = place_of_body(site, (uintptr_t)body);
    launch_prepare(launch, api, work, place, data, threads, team_admit(api, place));
}

static void launch_join(struct launch *launch)
{
    untraced_size = launch->team.id ? 0 : openmp_self.member.size;
    untraced_attachment = (uint16_t)launch->team.attachment;
    team_end(&launch->team);
    team_join(&launch->team);
    gomp_work_due = launch->outer_work_due;
}

// `params` and `arguments` are what follows the thread count, with a comma before each.
#define WRAP_PARALLEL(name, work, params, arguments)                                             \
    GROUP_WRAPPER(                                                                               \
        GROUP_OMP_PARALLEL, gomp, void, name,                                                    \
        (gomp_body * body, void *data, unsigned threads UNPARENTHESIZED params, unsigned flags)) \
    {                                                                                            \
        if (!team_queries_exist()) {                                                             \
            real_##name(body, data, threads UNPARENTHESIZED arguments, flags);                   \
            return;                                                                              \
        }                                                                                        \
        struct launch launch;                                                                    \
        launch_fork(&launch, &api_omp_parallel, work, CALL_SITE(), body, data, threads);         \
        real_##name(member_run, &launch, threads UNPARENTHESIZED arguments, flags);              \
        launch_join(&launch);                                                                    \
    }

// Here the program itself calls the body on the forking thread, after this returns.
#define WRAP_SPLIT(name, work, params, arguments)                                          \
    GROUP_WRAPPER(GROUP_OMP_PARALLEL, gomp, void, name,                                    \
                  (gomp_body * body, void *data, unsigned threads UNPARENTHESIZED params)) \
    {                                                                                      \
        struct launch *launch = team_queries_exist() ? pool_take() : NULL;                 \
        if (!launch) {                                                                     \
            real_##name(body, data, threads UNPARENTHESIZED arguments);                    \
            return;                                                                        \
        }                                                                                  \
        launch_fork(launch, &api_omp_parallel, work, CALL_SITE(), body, data, threads);    \
        real_##name(member_run, launch, threads UNPARENTHESIZED arguments);                \
        launch->split_level = real_omp_get_level();                                        \
        member_begin(launch);                                                              \
    }

#define CHUNKED_PARAMS (, long start, long end, long step, long chunk)
#define CHUNKED_ARGUMENTS (, start, end, step, chunk)
#define RUNTIME_PARAMS (, long start, long end, long step)
#define RUNTIME_ARGUMENTS (, start, end, step)
#define SECTIONS_PARAMS (, unsigned count)
#define SECTIONS_ARGUMENTS (, count)
#define CHUNKED_WORK(api) ((struct work){api, {start, step}})
#define RUNTIME_WORK CHUNKED_WORK
#define SECTIONS_WORK(api) ((struct work){api, STEPPING_SECTIONS})
#define NO_WORK ((struct work){0})

// Whether the next team will be as large as the last, untraced one.
static bool team_repeats(unsigned threads)
{
    if (!untraced_size || untraced_attachment != (uint16_t)agent_attachment() ||
        !real_omp_get_max_threads || !real_omp_get_dynamic)
        return false;
    return untraced_size == (threads ? threads : (unsigned)real_omp_get_max_threads()) &&
           !real_omp_get_dynamic() && real_omp_get_level() == 0;
}

// A run of refused regions goes to libgomp with the program's own body, so the workers pay nothing.
GROUP_WRAPPER(GROUP_OMP_PARALLEL, gomp, void, GOMP_parallel,
              (gomp_body * body, void *data, unsigned threads, unsigned flags))
{
    // libomp comes here from its other entry points.
    if (body == member_run || !team_queries_exist()) {
        real_GOMP_parallel(body, data, threads, flags);
        return;
    }
    if (openmp_self.member.team)
        adoption_end_if_left(0);
    struct place place = place_of_body(CALL_SITE(), (uintptr_t)body);
    bool traced = team_admit(&api_omp_parallel, place);
    if (!traced && !openmp_self.member.team && team_repeats(threads)) {
        if (untraced_size > 1)
            team_count_arrivals(place, untraced_size);
        real_GOMP_parallel(body, data, threads, flags);
        return;
    }
    struct launch launch;
    launch_prepare(&launch, &api_omp_parallel, NO_WORK, place, data, threads, traced);
    real_GOMP_parallel(member_run, &launch, threads, flags);
    launch_join(&launch);
}

WRAP_SPLIT(GOMP_parallel_start, NO_WORK, (), ())

#define LOOP(name, shape, region)
#define COMBINED(name, shape, region) \
    WRAP_PARALLEL(name, shape##_WORK(&combined_##region), shape##_PARAMS, shape##_ARGUMENTS)
#define SPLIT(name, shape, region) \
    WRAP_SPLIT(name, shape##_WORK(&combined_##region), shape##_PARAMS, shape##_ARGUMENTS)
#include "agent/adapters/openmp/gomp_calls.def"

// libgomp may also call this at the end of every other kind of parallel region.
WRAPPER(gomp, void, GOMP_parallel_end, (void))
{
    struct team *team = agent_started_late() && real_omp_get_level
                            ? adoption_forked_at(real_omp_get_level())
                            : NULL;
    if (team) {
        team_closing_barrier_begin();
        real_GOMP_parallel_end();
        adoption_end(team);
        return;
    }
    team = openmp_self.member.index || openmp_is_behind() ? NULL : openmp_self.member.team;
    team = team && team->origin == TEAM_GCC ? team : NULL;
    struct launch *launch =
        team ? (struct launch *)((char *)team - offsetof(struct launch, team)) : NULL;
    if (!launch || !launch->split_level || !real_omp_get_level ||
        launch->split_level != real_omp_get_level()) {
        real_GOMP_parallel_end();
        return;
    }
    team_closing_barrier_begin();
    real_GOMP_parallel_end();
    launch_join(launch);
    pool_give(launch);
}

GROUP_WRAPPER(GROUP_OMP_PARALLEL, gomp, unsigned, GOMP_parallel_reductions,
              (gomp_body * body, void *data, unsigned threads, unsigned flags))
{
    if (!team_queries_exist())
        return real_GOMP_parallel_reductions(body, data, threads, flags);
    struct launch launch;
    launch.reductions = *(void **)data;
    launch_fork(&launch, &api_omp_parallel, NO_WORK, CALL_SITE(), body, data, threads);
    unsigned size = real_GOMP_parallel_reductions(member_run, &launch, threads, flags);
    launch_join(&launch);
    return size;
}

// On the host, libgomp runs the teams of a league one after another on the calling thread.
WRAPPER(gomp, void, GOMP_teams_reg,
        (gomp_body * body, void *data, unsigned teams, unsigned thread_limit, unsigned flags))
{
    struct launch launch;
    launch_fork(&launch, &api_omp_teams, NO_WORK, CALL_SITE(), body, data, teams ? teams : 1);
    team_begin(&launch.team, 0, 1, false);
    real_GOMP_teams_reg(body, data, teams, thread_limit, flags);
    launch_join(&launch);
}
