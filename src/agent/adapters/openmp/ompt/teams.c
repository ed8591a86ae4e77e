// OMPT's callbacks for parallel regions, worksharing and waits.
#include "agent/adapters/openmp/ompt/ompt.h"

// The forking thread finds its regions on its own stack of these. libomp 14 gives it the wrong
// region's word inside a teams construct.
struct fork {
    struct team team;
    struct fork *outer;
    struct hint work; // for every member of a combined construct
    const void *code;
    bool begun;
};
_Static_assert(sizeof(struct fork) <= POOL_BLOCK_BYTES, "a fork fits a block");

static AGENT_TLS unsigned forks_unrecorded; // open regions, from the first that got no block

static AGENT_TLS struct fork *spare_fork; // the pool's head is shared

static struct fork *fork_take(void)
{
    struct fork *fork = spare_fork;
    spare_fork = NULL;
    return fork ? fork : pool_take();
}

// libomp puts a region of its own around the body of each team in a league.
static const struct api *fork_api(int flags, const void *code)
{
    if (flags & OMPT_PARALLEL_LEAGUE)
        return &api_omp_teams;
    return !code && openmp_self.member.api == &api_omp_teams ? NULL : &api_omp_parallel;
}

static void on_parallel_begin(union ompt_word *task, const void *frame, union ompt_word *region,
                              unsigned requested, int flags, const void *code)
{
    (void)task;
    (void)frame;
    struct hint hint = hint_take(ROLE_PARALLEL, code);
    struct fork *fork = forks_unrecorded ? NULL : fork_take();
    region->pointer = fork;
    if (!fork) {
        forks_unrecorded++;
        return;
    }
    fork->team.api = fork_api(flags, code);
    fork->team.place = hint.place;
    fork->work = (struct hint){.api = hint.work, .place = hint.place, .origin = hint.origin};
    fork->outer = ompt_self.forks;
    fork->code = code;
    fork->begun = false;
    ompt_self.forks = fork;
    team_fork(&fork->team, requested, team_admit(fork->team.api, hint.place));
}

static void note_unpriced_callbacks(void)
{
    static _Atomic bool noted;
    if (noted || !(group_comebacks(GROUP_OMP_LOCK) || group_comebacks(GROUP_OMP_TASK)))
        return;
    noted = true;
    agent_note(false, "libomp calls its tool for every lock and task, even between turns. That is "
                      "not in the observed cost, so the run may have exceeded its budget.");
}

static void on_parallel_end(union ompt_word *region, union ompt_word *task, int flags,
                            const void *code)
{
    (void)region;
    (void)task;
    (void)flags;
    (void)code;
    struct fork *fork = ompt_self.forks;
    if (forks_unrecorded) {
        forks_unrecorded--;
    } else if (fork) {
        team_join(&fork->team);
        note_unpriced_callbacks();
        ompt_self.forks = fork->outer;
        if (spare_fork)
            pool_give(spare_fork);
        spare_fork = fork;
    }
}

static void implicit_task_begin(const union ompt_word *region, unsigned size, unsigned index)
{
    struct fork *fork = ompt_self.forks;
    if (fork && !fork->begun)
        fork->begun = true;
    else
        fork = region && index ? region->pointer : NULL;
    if (!fork)
        return;
    team_begin(&fork->team, index, size, true);
    ompt_self.hint = fork->work;
}

// A worker usually hears of the end only when it wakes for its next region.
static void on_implicit_task(int scope, union ompt_word *region, union ompt_word *task,
                             unsigned size, unsigned index, int flags)
{
    (void)task;
    (void)flags;
    if (forks_unrecorded)
        return;
    if (scope == OMPT_SCOPE_BEGIN)
        implicit_task_begin(region, size, index);
    else if (openmp_self.member.index)
        worker_retire();
    else if (openmp_self.member.team)
        team_end(openmp_self.member.team);
}

static void on_thread_end(union ompt_word *thread)
{
    (void)thread;
    if (openmp_self.idle || openmp_self.member.index)
        worker_retire();
    if (spare_fork)
        pool_give(fork_take());
    ompt_tasks_thread_end();
}

// Before OpenMP 5.1, only its code address sets the closing barrier apart from other implicit ones.
static bool barrier_is_closing(int kind, const void *code)
{
    if (!openmp_self.member.team || forks_unrecorded)
        return false;
    if (kind == OMPT_SYNC_IMPLICIT)
        return openmp_self.member.index ? !code : code == ompt_self.forks->code;
    return kind == OMPT_SYNC_END_OF_PARALLEL || kind == OMPT_SYNC_END_OF_TEAMS;
}

static void barrier_begin(int kind, const void *code)
{
    struct hint hint = hint_take(ROLE_BARRIER, code);
    if (barrier_is_closing(kind, code)) {
        team_closing_barrier_begin();
    } else if (hint.api || kind == OMPT_SYNC_EXPLICIT || kind == OMPT_SYNC_BARRIER) {
        team_barrier_begin(&api_omp_barrier, hint.place);
    } else {
        // As on libgomp, it stands where the construct that it ends does.
        struct place place = openmp_self.member.work_place;
        team_barrier_begin(&api_omp_implicit_barrier,
                           place.site || place.body ? place : hint.place);
    }
}

static void on_wait(int kind, int scope, union ompt_word *region, union ompt_word *task,
                    const void *code)
{
    bool for_tasks = kind == OMPT_SYNC_TASKWAIT || kind == OMPT_SYNC_TASKGROUP;
    if (kind == OMPT_SYNC_REDUCTION)
        return;
    if (scope != OMPT_SCOPE_BEGIN) {
        ompt_tasks_settle(task);
        // The closing barrier has no region left to name. It ends with our part in the team.
        if (for_tasks || region)
            wait_end();
    } else if (for_tasks) {
        wait_begin(kind == OMPT_SYNC_TASKWAIT ? &api_omp_taskwait : &api_omp_taskgroup,
                   place_of_call(ompt_site(code)));
    } else {
        barrier_begin(kind, code);
    }
}

// libomp reports GCC's sections as a loop. A loop with no hint is one that it does not dispatch.
static void loop_begin(const void *code)
{
    bool sections = ompt_self.hint.api == &api_omp_sections;
    struct hint hint = hint_take(sections ? ROLE_SECTIONS : ROLE_LOOP, code);
    const struct api *api = hint.api ? hint.api : &api_omp_for_static;
    work_begin_shared((struct work){api, {hint.origin, 1}}, hint.place);
}

static void on_work(int kind, int scope, union ompt_word *region, union ompt_word *task,
                    uint64_t count, const void *code)
{
    (void)region;
    (void)task;
    (void)count;
    bool begins = scope == OMPT_SCOPE_BEGIN;
    if (kind == OMPT_WORK_TASKLOOP && begins) {
        wait_begin(&api_omp_taskloop, hint_take(ROLE_TASK_LOOP, code).place);
    } else if (kind == OMPT_WORK_TASKLOOP) {
        wait_end();
    } else if (!begins) {
        if (!openmp_self.dispatching) // else it ends once the request for a chunk has
            work_end();
    } else if (kind == OMPT_WORK_LOOP ||
               (kind >= OMPT_WORK_LOOP_STATIC && kind <= OMPT_WORK_LOOP_OTHER)) {
        loop_begin(code);
    } else if (kind == OMPT_WORK_SECTIONS) {
        work_begin_shared((struct work){&api_omp_sections, STEPPING_SECTIONS},
                          hint_take(ROLE_SECTIONS, code).place);
    } else if (kind == OMPT_WORK_SINGLE_EXECUTOR) {
        work_begin(&api_omp_single, place_of_call(ompt_site(code)));
    } else if (kind == OMPT_WORK_SINGLE_OTHER) {
        openmp_self.member.work_place = place_of_call(ompt_site(code));
    }
}

static void on_masked(int scope, union ompt_word *region, union ompt_word *task, const void *code)
{
    (void)region;
    (void)task;
    if (scope == OMPT_SCOPE_BEGIN)
        work_begin(&api_omp_masked, place_of_call(ompt_site(code)));
    else
        work_end();
}

void ompt_teams_register(ompt_setter *set)
{
    set(OMPT_ON_PARALLEL_BEGIN, (ompt_function *)on_parallel_begin);
    set(OMPT_ON_PARALLEL_END, (ompt_function *)on_parallel_end);
    set(OMPT_ON_IMPLICIT_TASK, (ompt_function *)on_implicit_task);
    set(OMPT_ON_THREAD_END, (ompt_function *)on_thread_end);
    set(OMPT_ON_WAIT, (ompt_function *)on_wait);
    set(OMPT_ON_WORK, (ompt_function *)on_work);
    set(OMPT_ON_MASKED, (ompt_function *)on_masked);
}
