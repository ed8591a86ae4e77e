// scenario.h on QEMU's coroutines, which come in no library. This is preloaded into qemu-img, which
// exports them, and runs as that exits. HOT_ROUNDS is in the environment.
#define MESSAGE_IS_SEEN 1
#define TASK_END() task_end()
static void *task_end(void);
#include "scenario.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

// Weak, since the programs that start qemu-img get this library too.
#define QEMU __attribute__((weak))
QEMU void *qemu_get_aio_context(void);
QEMU bool aio_poll(void *context, bool blocks);
QEMU void aio_co_schedule(void *context, void *coroutine);
QEMU void aio_co_wake(void *coroutine);
QEMU void *qemu_coroutine_create(task_body *entry, void *argument);
QEMU void *qemu_coroutine_self(void);
QEMU void qemu_coroutine_yield(void);
QEMU void qemu_co_sleep_ns_wakeable(void **sleeper, int clock, int64_t ns);
QEMU void qemu_co_mutex_lock(void *mutex);
QEMU void qemu_co_mutex_unlock(void *mutex);
QEMU void qemu_co_queue_init(void *queue);
QEMU void qemu_co_queue_wait_impl(void *queue, void *lock, int flags);
QEMU bool qemu_co_queue_next(void *queue);
QEMU void qemu_co_rwlock_init(void *lock);
QEMU void qemu_co_rwlock_rdlock(void *lock);
QEMU void qemu_co_rwlock_wrlock(void *lock);
QEMU void qemu_co_rwlock_upgrade(void *lock);
QEMU void qemu_co_rwlock_unlock(void *lock);

static uint64_t mutex[16], condition[16], rwlock[16]; // more room than any needs
static void *addressee;

static struct task {
    void *coroutine, *joiner;
} tasks[2 * BRIEF_TASKS], *next_task = tasks;

static struct task *task_of(const void *coroutine)
{
    struct task *task = tasks;
    while (task->coroutine != coroutine)
        task++;
    return task;
}

static void *task_spawn(task_body *body, void *argument)
{
    next_task->coroutine = qemu_coroutine_create(body, argument);
    aio_co_schedule(qemu_get_aio_context(), next_task->coroutine);
    return next_task++;
}

static void task_yield(void)
{
    aio_co_schedule(qemu_get_aio_context(), qemu_coroutine_self());
    qemu_coroutine_yield();
}

static double task_sleep(double seconds)
{
    void *sleeping = NULL;
    double due = now_s() + seconds;
    qemu_co_sleep_ns_wakeable(&sleeping, 0, (int64_t)(seconds * 1e9));
    return due;
}

static void *task_end(void)
{
    struct task *task = task_of(qemu_coroutine_self());
    task->coroutine = NULL;
    if (task->joiner)
        aio_co_wake(task->joiner);
    return NULL;
}

static void task_join(void *task)
{
    struct task *joined = task;
    joined->joiner = qemu_coroutine_self();
    if (joined->coroutine)
        qemu_coroutine_yield();
}

static void mutex_take(void)
{
    qemu_co_mutex_lock(mutex);
}

static void mutex_give(void)
{
    qemu_co_mutex_unlock(mutex);
}

static void condition_wait(void)
{
    qemu_co_mutex_unlock(mutex);
    qemu_co_queue_wait_impl(condition, NULL, 0);
    qemu_co_mutex_lock(mutex);
}

static void condition_signal(void)
{
    qemu_co_queue_next(condition);
}

static void message_receive(void)
{
    addressee = qemu_coroutine_self();
    qemu_coroutine_yield();
}

static void message_send(void)
{
    aio_co_wake(addressee);
}

static void rwlock_give(void)
{
    qemu_co_rwlock_unlock(rwlock);
}

WAITER(reader, (qemu_co_rwlock_rdlock(rwlock), rwlock_give()))
WAITER(writer, (qemu_co_rwlock_wrlock(rwlock), rwlock_give()))
WAITER(upgrader, (qemu_co_rwlock_rdlock(rwlock), qemu_co_rwlock_upgrade(rwlock), rwlock_give()))

FN void *librarian(void *argument)
{
    qemu_co_rwlock_wrlock(rwlock);
    conduct(reader, rwlock_give, STEP_S);
    qemu_co_rwlock_rdlock(rwlock);
    conduct(writer, rwlock_give, STEP_S);
    qemu_co_rwlock_rdlock(rwlock);
    conduct(upgrader, rwlock_give, STEP_S);
    (void)argument;
    return TASK_END();
}

static void run_to_end(task_body *body)
{
    const struct task *task = task_spawn(body, NULL);
    while (task->coroutine)
        aio_poll(qemu_get_aio_context(), true);
}

static __attribute__((destructor)) void run(void)
{
    if (!qemu_coroutine_create)
        return;
    const char *rounds = getenv("HOT_ROUNDS");
    hot_rounds = rounds ? strtol(rounds, NULL, 10) : 0;
    qemu_co_queue_init(condition);
    qemu_co_rwlock_init(rwlock);
    run_to_end(librarian);
    run_to_end(hot_rounds ? hot_conductor : conductor);
}
