// Usage: on_qthreads [HOT_ROUNDS | spread | kinds | swarm]. scenario.h on Qthreads, with a queue
// for a condition and a syncvar for messages.
#define MESSAGE_IS_SEEN 1
#define HAS_SLEEP 0
#include "spread.h"

#include <qthread/barrier.h>
#include <qthread/io.h>
#include <qthread/qloop.h>
#include <qthread/qthread.h>
#include <qthread/sinc.h>
#include <stdlib.h>
#include <string.h>

#define AS_TASK(body) ((qthread_f)(void (*)(void))(body))

static aligned_t mutex, word, results[2 * BRIEF_TASKS], *next_result = results;
static qthread_queue_t condition;
static syncvar_t message = SYNCVAR_STATIC_EMPTY_INITIALIZER;
static qt_sinc_t *sinc;
static qt_barrier_t *barrier;

static void *task_spawn(task_body *body, void *argument)
{
    aligned_t *result = next_result++;
    qthread_fork_to(AS_TASK(body), argument, result, 0);
    return result;
}

static void task_spawn_cheaply(task_body *body, void *argument)
{
    qthread_fork(AS_TASK(body), argument, NULL);
}

static void task_join(void *task)
{
    qthread_readFF(NULL, task);
}

static void task_yield(void)
{
    qthread_yield();
}

static void task_move(int thread)
{
    qthread_migrate_to((qthread_shepherd_id_t)thread);
}

static void mutex_take(void)
{
    qthread_lock(&mutex);
}

static void mutex_give(void)
{
    qthread_unlock(&mutex);
}

static void condition_wait(void)
{
    mutex_give();
    qthread_queue_join(condition);
    mutex_take();
}

static void condition_signal(void)
{
    if (qthread_queue_length(condition))
        qthread_queue_release_one(condition);
}

static void message_receive(void)
{
    qthread_syncvar_readFE(NULL, &message);
}

static void message_send(void)
{
    qthread_syncvar_writeEF_const(&message, 1);
}

static void word_fill(void)
{
    qthread_fill(&word);
}

static void word_empty(void)
{
    qthread_empty(&word);
}

static void sinc_submit(void)
{
    qt_sinc_submit(sinc, NULL);
}

static void barrier_enter(void)
{
    qt_barrier_enter(barrier);
}

WAITER(reader, qthread_readFE(NULL, &word))
WAITER(writer, qthread_writeEF_const(&word, 1))
WAITER(gatherer, qt_sinc_wait(sinc, NULL))
WAITER(member, barrier_enter())

FN aligned_t simple(void *argument)
{
    diary_arrive(argument);
    spin_for(STEP_S / 2);
    diary_leave(argument);
    diary_print("simple", argument);
    return 0;
}

FN void iteration(size_t first, size_t end, void *argument)
{
    *(size_t *)argument += end - first;
}

FN void *kinds_conductor(void *argument)
{
    word_empty();
    conduct(reader, word_fill, STEP_S);
    word_fill();
    conduct(writer, word_empty, STEP_S);
    conduct(gatherer, sinc_submit, STEP_S);
    conduct(member, barrier_enter, STEP_S);

    struct diary diary = {0};
    aligned_t result;
    word_empty();
    qthread_fork_precond_simple(simple, &diary, &result, 1, &word);
    spin_for(STEP_S);
    diary.mark_s = now_s();
    word_fill();
    spin_for(STEP_S);
    task_join(&result);

    size_t count = 0;
    qt_loop_balance(0, 10, iteration, &count);
    printf("%zu\n", count);
    return argument;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    hot_rounds = strtol(mode, NULL, 10);
    task_body *body = !strcmp(mode, "spread")  ? spread_conductor
                      : !strcmp(mode, "kinds") ? kinds_conductor
                      : !strcmp(mode, "swarm") ? swarm_conductor
                      : hot_rounds             ? hot_conductor
                                               : conductor;
    setenv("QT_NUM_SHEPHERDS", body == spread_conductor ? "2" : "1", 1);
    setenv("QT_NUM_WORKERS_PER_SHEPHERD", "1", 1);
    if (qthread_initialize())
        return 1;
    condition = qthread_queue_create(QTHREAD_QUEUE_MULTI_JOIN_LENGTH, 0);
    sinc = qt_sinc_create(0, NULL, NULL, 1);
    barrier = qt_barrier_create(2, REGION_BARRIER);
    task_join(task_spawn(body, NULL));
    if (body == spread_conductor) { // this takes `main` to another thread and back
        qt_begin_blocking_action();
        qt_end_blocking_action();
    }
    return 0;
}
