// OMPT's callbacks for explicit tasks.
//
// A thread runs tasks one on top of another, and keeps a stack of these stints. A tied task has one
// stint. Clang cuts an untied task into parts, each of which is a stint on any thread.
#include "agent/adapters/openmp/ompt/ompt.h"

// A task's word is zero if it is implicit. Otherwise it has flags below an address: that of a
// `struct traced`, or, for a task that is only counted, of its body or site.
enum {
    WORD_TRACED = 1,
    WORD_BODY = 2,
    WORD_UNTIED = 4,
    WORD_STARTED = 8,
    WORD_EXPLICIT = 16,
    WORD_ADDRESS_SHIFT = 5,
};

struct traced {
    uint64_t id;
    struct place place;
};

struct stint {
    struct stint *outer;
    const union ompt_word *task, *interrupted;
    const struct team *team;
    bool untied;
    struct task_run run;
};
_Static_assert(sizeof(struct stint) <= POOL_BLOCK_BYTES, "a stint fits a block");

static struct traced *word_traced(const union ompt_word *word)
{
    return word->value & WORD_TRACED ? (struct traced *)(word->value >> WORD_ADDRESS_SHIFT) : NULL;
}

static struct traced word_task(const union ompt_word *word)
{
    uintptr_t address = word->value >> WORD_ADDRESS_SHIFT;
    if (word->value & WORD_TRACED)
        return *word_traced(word);
    return (struct traced){0, word->value & WORD_BODY ? (struct place){0, address}
                                                      : (struct place){address, 0}};
}

static uint64_t word_make(uint64_t id, struct place place)
{
    struct traced *traced = id ? pool_take() : NULL;
    if (traced) {
        *traced = (struct traced){id, place};
        return (uintptr_t)traced << WORD_ADDRESS_SHIFT | WORD_TRACED;
    }
    return place.body ? place.body << WORD_ADDRESS_SHIFT | WORD_BODY
                      : place.site << WORD_ADDRESS_SHIFT;
}

static void on_create(union ompt_word *parent, const void *frame, union ompt_word *task, int flags,
                      int has_dependences, const void *code)
{
    (void)parent;
    (void)frame;
    (void)has_dependences;
    if (flags & OMPT_TASK_INITIAL)
        return;
    // A stand-in for a wait on dependences. An undeferred task may follow, so its hint stays.
    if (flags & OMPT_TASK_TASKWAIT) {
        bool hinted = ompt_self.hint.api == &api_omp_task;
        task->value = 0;
        wait_begin(&api_omp_taskwait,
                   hinted ? ompt_self.hint.place : place_of_call(ompt_site(code)));
        return;
    }

    const struct wait *wait = &openmp_self.context.wait;
    bool in_loop = wait->mode != WAIT_NONE && wait->api == &api_omp_taskloop;
    struct place place = in_loop ? wait->place : hint_take(ROLE_TASK, code).place;
    uint64_t id = task_admit(place);
    task->value =
        word_make(id, place) | WORD_EXPLICIT | (flags & OMPT_TASK_UNTIED ? WORD_UNTIED : 0);
    if (!in_loop) {
        task_create_begin(id, place);
        if (!ompt_self.submitting)
            wait_end();
    } else if (id) {
        task_announce(id, openmp_self.context.task, place);
    }
    ompt_self.submitting = false;
}

static void on_dependences(union ompt_word *task, const struct ompt_depend *list, int count)
{
    const struct traced *traced = word_traced(task);
    for (int i = 0; traced && i < count; i++) {
        int kind = list[i].kind;
        if (kind == OMPT_DEPENDENCE_SOURCE || kind == OMPT_DEPENDENCE_SINK)
            continue;
        bool mutual = kind == OMPT_DEPENDENCE_MUTEXINOUTSET || kind == OMPT_DEPENDENCE_INOUTSET;
        task_depend(traced->id, list[i].variable.value,
                    kind == OMPT_DEPENDENCE_IN ? DEPEND_IN
                    : mutual                   ? DEPEND_MUTEX
                                               : DEPEND_OUT);
    }
}

static void stint_begin(union ompt_word *task, const union ompt_word *interrupted)
{
    struct stint *stint = ompt_self.spare_stints;
    if (stint)
        ompt_self.spare_stints = stint->outer;
    else if (!(stint = pool_take()))
        return;
    stint->outer = ompt_self.stints;
    stint->task = task;
    stint->interrupted = interrupted;
    stint->team = openmp_self.member.team;
    stint->untied = task->value & WORD_UNTIED;
    ompt_self.stints = stint;

    struct traced traced = word_task(task);
    task_begin(&stint->run, traced.id, traced.place, task->value & WORD_STARTED);
    task->value |= WORD_STARTED;
}

static void stint_end(bool finished)
{
    struct stint *stint = ompt_self.stints;
    task_end(&stint->run, finished);
    ompt_self.stints = stint->outer;
    stint->outer = ompt_self.spare_stints;
    ompt_self.spare_stints = stint;
}

// libomp reports an untied task's end on whichever thread leaves its last part last. An implicit
// task's word moves at the closing barrier, so it is known by its value.
void ompt_tasks_settle(const union ompt_word *task)
{
    for (const struct stint *stint; task && (stint = ompt_self.stints); stint_end(true)) {
        bool above =
            task->value ? stint->interrupted == task : stint->team == openmp_self.member.team;
        if (!stint->untied || stint->task == task || !above)
            return;
    }
}

static void on_schedule(union ompt_word *prior, int status, union ompt_word *next)
{
    if (status == OMPT_STATUS_TASKWAIT_COMPLETE) {
        wait_end();
        return;
    }
    bool ends = status == OMPT_STATUS_COMPLETE || status == OMPT_STATUS_CANCEL ||
                status == OMPT_STATUS_DETACH;
    if (!prior || (!ends && status != OMPT_STATUS_SWITCH && status != OMPT_STATUS_YIELD))
        return;
    ompt_tasks_settle(prior);
    const struct stint *top = ompt_self.stints;
    bool on_top = top && top->task == prior;
    if (ends) {
        if (on_top)
            stint_end(true);
        else if (word_traced(prior))
            task_drop(word_traced(prior)->id);
        if (word_traced(prior))
            pool_give(word_traced(prior));
        prior->value = WORD_EXPLICIT;
    } else if (on_top && top->untied && next == top->interrupted) {
        stint_end(false);
    } else if (next && next->value) {
        stint_begin(next, prior);
    }
}

void ompt_tasks_thread_end(void)
{
    for (struct stint *stint; (stint = ompt_self.spare_stints); pool_give(stint))
        ompt_self.spare_stints = stint->outer;
}

void ompt_tasks_register(ompt_setter *set)
{
    set(OMPT_ON_TASK_CREATE, (ompt_function *)on_create);
    set(OMPT_ON_DEPENDENCES, (ompt_function *)on_dependences);
    set(OMPT_ON_TASK_SCHEDULE, (ompt_function *)on_schedule);
}
