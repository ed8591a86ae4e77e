// Waits among the threads of a process, but for barriers and OpenMP: locks, conditions, semaphores,
// joins, and user-level threads.
#include "trace/edges/weave.h"

enum object_event {
    OBJECT_RELEASED,
    OBJECT_NOTIFIED,
};

void locks_give(struct weave *weave, struct runner *runner, struct mark *mark)
{
    struct pin *pin;
    if (mark->kind == MARK_RELEASE || mark->kind == MARK_NOTIFY)
        pin = book_open(&weave->objects, 2 * mark->scope + (mark->kind == MARK_NOTIFY));
    else if (mark->kind == MARK_CREATE)
        pin = book_open(&weave->threads, mark->key);
    else
        return;
    weave_give(weave, runner, &pin->point, GIVE_ANEW);
    pin->value = mark->value;
}

static const struct pin *latest(struct weave *weave, const struct mark *mark,
                                enum object_event event)
{
    static const struct pin none;
    const struct pin *pin = book_find(&weave->objects, 2 * mark->scope + event);
    return pin ? pin : &none;
}

// The whole call was a wait, which nobody ended.
static void stall(struct weave *weave, const struct runner *runner, enum wait_kind kind)
{
    weave->verdict.source = (struct point){.time = runner->end};
    weave->verdict.kind = kind;
    weave->verdict.is_stall = true;
}

static void need_lock(struct weave *weave, const struct runner *runner, const struct mark *mark)
{
    struct verdict *verdict = &weave->verdict;
    const struct pin *released = latest(weave, mark, OBJECT_RELEASED);
    uint32_t holder = mark->peer < weave->defs->threads.count ? (uint32_t)mark->peer : 0;
    verdict->object = mark->scope;
    if (mark->flag) { // it gave up, or never got it
        *verdict = (struct verdict){.source = {holder ? runner->end : 0, holder, 0},
                                    .kind = WAIT_LOCK,
                                    .is_stall = true,
                                    .object = mark->scope};
        if (!holder)
            weave_miss(weave, WAIT_LOCK, 0);
    } else if (weave_need(weave, runner, &released->point, WAIT_LOCK, NEED_IF_WAITED)) {
        verdict->since = released->value;
        verdict->limit = LOCK_WAIT_GROWTH * (runner->end - runner->clock + released->value);
    } else if (runner->household->is_thinned || !released->point.thread) {
        weave_miss(weave, WAIT_LOCK, holder);
        verdict->limit = LOCK_WAIT_GROWTH * (runner->end - runner->clock);
    }
}

static enum wait_kind kind_of_object(const struct weave *weave, uint64_t object)
{
    uint64_t type = weave->defs->objects.items[object].type;
    return type == OBJECT_SEMAPHORE ? WAIT_SEMAPHORE
           : type == OBJECT_FUTEX   ? WAIT_FUTEX
                                    : WAIT_CONDITION;
}

static void need_thread(struct weave *weave, const struct runner *runner, const struct mark *mark)
{
    if (!mark->key) {
        if (runner->household->child_ended.time > runner->clock)
            weave_need(weave, runner, &runner->household->child_ended, WAIT_JOIN, NEED_IF_WAITED);
        return;
    }
    struct pin *ended = book_find(&weave->threads, mark->key);
    if (ended) {
        weave_need(weave, runner, &ended->point, WAIT_JOIN, NEED_ALWAYS);
        book_close(&weave->threads, ended);
    } else if (weave->runners[mark->key].is_started) { // its end bears a later time
        weave_need(weave, runner, &(struct point){runner->end, (uint32_t)mark->key, 0}, WAIT_JOIN,
                   NEED_IF_WAITED);
    }
}

void locks_need(struct weave *weave, struct runner *runner, struct mark *mark)
{
    struct verdict *verdict = &weave->verdict;
    if (mark->kind == MARK_LOCK) {
        need_lock(weave, runner, mark);
    } else if (mark->kind == MARK_NOTIFIED && mark->flag) {
        stall(weave, runner, kind_of_object(weave, mark->scope));
    } else if (mark->kind == MARK_JOIN && mark->flag) {
        stall(weave, runner, mark->op ? WAIT_UNKNOWN : WAIT_JOIN);
    } else if (mark->kind == MARK_NOTIFIED) {
        enum wait_kind kind = kind_of_object(weave, mark->scope);
        verdict->object = mark->scope;
        if (!weave_need(weave, runner, &latest(weave, mark, OBJECT_NOTIFIED)->point, kind,
                        NEED_IF_WAITED))
            weave_miss(weave, kind, 0);
    } else if (mark->kind == MARK_RELOCK && verdict->kind == WAIT_CONDITION && !verdict->is_stall) {
        // The notifier may have kept the mutex for a while.
        const struct point *released = &latest(weave, mark, OBJECT_RELEASED)->point;
        if (released->thread == verdict->source.thread)
            weave_need(weave, runner, released, WAIT_CONDITION, NEED_IF_WAITED);
    } else if (mark->kind == MARK_JOIN) {
        need_thread(weave, runner, mark);
    }
}

static uint64_t fiber_key(const struct weave *weave, const struct runner *runner, uint64_t task)
{
    return key_with((uint64_t)(runner->household - weave->households), task);
}

// Task 0 is no task, and says nothing of where the waker ran.
static uint32_t thread_of_waker(struct weave *weave, const struct runner *runner,
                                const struct mark *absence)
{
    const struct pin *pin = absence->flag && absence->key
                                ? book_find(&weave->fibers, fiber_key(weave, runner, absence->key))
                                : NULL;
    return pin ? (uint32_t)pin->value : 0;
}

void fibers_give(struct weave *weave, struct runner *runner, struct mark *mark)
{
    if (mark->kind == MARK_FIBER_OUT)
        weave_act(weave, runner, ACT_TASK, 0, 0);
}

static bool is_arrival(const struct runner *runner, const struct mark *mark)
{
    return mark->kind == MARK_FIBER_IN && mark > runner->marks.items &&
           mark[-1].kind == MARK_ABSENCE;
}

void fibers_need(struct weave *weave, struct runner *runner, struct mark *mark)
{
    if (!is_arrival(runner, mark) || mark->value >= runner->end - runner->clock)
        return;
    struct point woken = {runner->end - mark->value, thread_of_waker(weave, runner, mark - 1), 0};
    weave_need(weave, runner, &woken, WAIT_NO_TASK, NEED_IF_WAITED);
}

void fibers_finish(struct weave *weave, const struct runner *runner)
{
    VECTOR_EACH (mark, &runner->marks) {
        if (!is_arrival(runner, mark))
            continue;
        const struct mark *absence = mark - 1;
        uint64_t ready = mark->value < runner->clock ? mark->value : runner->clock;
        uint64_t blocked =
            absence->value < runner->clock - ready ? absence->value : runner->clock - ready;
        weave_act(weave, runner, ACT_TASK, 0, mark->key);
        if (blocked) {
            weave_place(weave, runner, WAIT_TASK_BLOCKED, DETAIL_NONE, mark->flag);
            weave_act(weave, runner, ACT_OBJECT, absence->scope, 0);
            if (absence->flag) {
                uint32_t thread = thread_of_waker(weave, runner, absence);
                weave_act(weave, runner, ACT_WAKER, thread ? thread : runner->thread, absence->key);
            }
            weave_act(weave, runner, ACT_SINCE, 0, ready);
            weave_act(weave, runner, ACT_BLOCKED, 0, blocked);
        }
        if (ready) {
            weave_place(weave, runner, WAIT_TASK_READY, DETAIL_NONE, mark->flag);
            weave_act(weave, runner, ACT_READY, 0, ready);
        }
        struct pin *pin = book_open(&weave->fibers, fiber_key(weave, runner, mark->key));
        pin->value = runner->thread;
    }
}
