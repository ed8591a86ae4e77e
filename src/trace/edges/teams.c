// OpenMP's teams and tasks: idle workers, waits for tasks, and what a task needs before it runs.
#include "trace/edges/weave.h"

#define MOST_DEPENDENCES 1024 // of one task

struct team {
    struct book_entry head;
    struct point forked;
    uint64_t team_ticks; // its process's, by then
    struct id_list members;
};

struct dependence {
    uint64_t key; // of the pin for the writers; the next is for the readers
    bool writes;
};

struct task {
    struct book_entry head;
    struct point made;
    uint64_t parent;
    VECTOR(struct dependence) dependences;
};

static void release_team(void *weave, void *entry)
{
    struct team *team = entry;
    weave_drop(weave, &team->forked);
    vector_fini(&team->members);
}

static void release_task(void *weave, void *entry)
{
    struct task *task = entry;
    weave_drop(weave, &task->made);
    vector_fini(&task->dependences);
}

void teams_init(struct weave *weave)
{
    weave->teams = weave_book(weave, sizeof(struct team), release_team);
    weave->tasks = weave_book(weave, sizeof(struct task), release_task);
}

const struct id_list *teams_members(struct weave *weave, uint64_t key)
{
    const struct team *team = book_find(&weave->teams, key);
    return team ? &team->members : NULL;
}

// For how long its process has had a team at work.
static uint64_t team_ticks_at(const struct household *household, uint64_t time)
{
    return household->team_ticks + (household->open_teams ? time - household->teams_since : 0);
}

static void give_team(struct weave *weave, struct runner *runner, const struct mark *mark)
{
    struct household *household = runner->household;
    struct team *team = mark->kind == MARK_FORK ? book_open(&weave->teams, mark->key)
                                                : book_find(&weave->teams, mark->key);
    if (!team)
        return;
    if (mark->kind == MARK_MEMBER) {
        vector_push(&team->members, runner->thread);
        return;
    }
    household->team_ticks = team->team_ticks = team_ticks_at(household, runner->clock);
    household->teams_since = runner->clock;
    if (mark->kind == MARK_FORK) {
        if (!household->open_teams++)
            household->forker = runner->thread;
        weave_give(weave, runner, &team->forked, GIVE_ANEW);
    } else {
        household->open_teams -= household->open_teams > 0;
        book_close(&weave->teams, team);
    }
}

static void give_pin(struct weave *weave, const struct runner *runner, uint64_t key)
{
    struct pin *pin = book_open(&weave->dependences, key);
    weave_give(weave, runner, &pin->point, GIVE_LATEST);
}

static void finish_task(struct weave *weave, struct runner *runner, uint64_t key)
{
    struct task *task = book_find(&weave->tasks, key);
    struct pin *children = book_find(&weave->dependences, key);
    if (children)
        book_close(&weave->dependences, children);
    weave_give(weave, runner, &runner->household->task_done, GIVE_MOMENT);
    if (!task)
        return;
    give_pin(weave, runner, task->parent);
    VECTOR_EACH (dependence, &task->dependences)
        give_pin(weave, runner, dependence->key + !dependence->writes);
    book_close(&weave->tasks, task);
}

void teams_give(struct weave *weave, struct runner *runner, struct mark *mark)
{
    struct task *task;
    switch (mark->kind) {
    case MARK_FORK:
    case MARK_MEMBER:
    case MARK_TEAM_JOIN:
        give_team(weave, runner, mark);
        break;
    case MARK_IDLE:
        runner->idle_team_ticks = team_ticks_at(runner->household, runner->clock);
        break;
    case MARK_TASK_MADE:
        task = book_open(&weave->tasks, mark->key);
        task->parent = mark->value;
        weave_give(weave, runner, &task->made, GIVE_ANEW);
        break;
    case MARK_TASK_DEPEND:
        task = book_find(&weave->tasks, mark->key);
        if (task && task->dependences.count < MOST_DEPENDENCES)
            vector_push(&task->dependences,
                        (struct dependence){key_with(task->parent, mark->value), mark->flag});
        break;
    case MARK_TASK_DONE:
        finish_task(weave, runner, mark->key);
        break;
    default:
        break;
    }
}

static void need_fork(struct weave *weave, const struct runner *runner, const struct mark *mark)
{
    const struct household *household = runner->household;
    struct verdict *verdict = &weave->verdict;
    const struct team *team = mark->key ? book_find(&weave->teams, mark->key) : NULL;
    if (team && mark->kind == MARK_MEMBER) {
        verdict->met = 1 + team->forked.time;
        verdict->group = weave_own_group(weave, runner);
    }
    if (mark->kind == MARK_IDLE && household->hides_teams) { // it may have worked after all
        weave_miss(weave, WAIT_UNKNOWN, 0);
        return;
    }
    if (team && !weave_need(weave, runner, &team->forked, WAIT_IDLE, NEED_ALWAYS))
        return;
    if (mark->kind != MARK_IDLE)
        return;
    if (!team)
        *verdict = (struct verdict){
            .source = {runner->end, household->forker, 0}, .kind = WAIT_IDLE, .is_stall = true};
    uint64_t then = team ? team->team_ticks : team_ticks_at(household, runner->end);
    verdict->detail = DETAIL_LIMITED_PARALLELISM;
    verdict->has_part = true;
    verdict->part = then > runner->idle_team_ticks ? then - runner->idle_team_ticks : 0;
    if (verdict->part < weave->long_ticks) // the last team took a moment to join
        verdict->part = 0;
}

static void need_pin(struct weave *weave, const struct runner *runner, uint64_t key,
                     enum wait_kind kind)
{
    const struct pin *pin = book_find(&weave->dependences, key);
    if (pin)
        weave_need(weave, runner, &pin->point, kind, NEED_ALWAYS);
}

void teams_need(struct weave *weave, struct runner *runner, struct mark *mark)
{
    if (mark->kind == MARK_IDLE || mark->kind == MARK_MEMBER) {
        need_fork(weave, runner, mark);
    } else if (mark->kind == MARK_TASK_WAIT) {
        need_pin(weave, runner, mark->key, WAIT_TASK_WAIT);
        // A task group waits for its children's children too.
        weave_need(weave, runner, &runner->household->task_done, WAIT_TASK_WAIT, NEED_IF_LIKELY);
        if (!weave->verdict.source.thread && runner->household->is_thinned)
            weave_miss(weave, WAIT_TASK_WAIT, 0);
    } else if (mark->kind == MARK_TASK_BEGIN && mark->key) {
        const struct task *task = book_find(&weave->tasks, mark->key);
        if (!task)
            return;
        weave_need(weave, runner, &task->made, WAIT_NO_TASK, NEED_ALWAYS);
        VECTOR_EACH (dependence, &task->dependences) {
            need_pin(weave, runner, dependence->key, WAIT_DEPENDENCE);
            if (dependence->writes)
                need_pin(weave, runner, dependence->key + 1, WAIT_DEPENDENCE);
        }
    }
}
