// Usage: on_argobots [HOT_ROUNDS | spread | kinds | swarm]. scenario.h on Argobots, with an
// eventual for messages.
#define MESSAGE_IS_SEEN 1
#define HAS_SLEEP 0
#include "spread.h"

#include <abt.h>
#include <stdlib.h>
#include <string.h>

#define TASKLETS 3
#define AS_UNIT(body) ((void (*)(void *))(void (*)(void))(body))

static ABT_pool pools[2];
static ABT_mutex mutex;
static ABT_cond condition;
static ABT_eventual eventual;
static ABT_future future;
static ABT_barrier barrier;
static ABT_rwlock rwlock;
static ABT_thread suspended;

static void *task_spawn(task_body *body, void *argument)
{
    ABT_thread task;
    ABT_thread_create(pools[0], AS_UNIT(body), argument, ABT_THREAD_ATTR_NULL, &task);
    return task;
}

static void task_spawn_cheaply(task_body *body, void *argument)
{
    ABT_task_create(pools[0], AS_UNIT(body), argument, NULL);
}

static void task_join(void *task)
{
    ABT_thread handle = task;
    ABT_thread_free(&handle);
}

static void task_yield(void)
{
    ABT_thread_yield();
}

static void task_move(int thread)
{
    ABT_self_set_associated_pool(pools[thread]);
    ABT_thread_yield();
}

static void mutex_take(void)
{
    ABT_mutex_lock(mutex);
}

static void mutex_give(void)
{
    ABT_mutex_unlock(mutex);
}

static void condition_wait(void)
{
    ABT_cond_wait(condition, mutex);
}

static void condition_signal(void)
{
    ABT_cond_signal(condition);
}

static void message_receive(void)
{
    ABT_eventual_wait(eventual, NULL);
}

static void message_send(void)
{
    ABT_eventual_set(eventual, NULL, 0);
}

static void future_set(void)
{
    ABT_future_set(future, NULL);
}

static void barrier_enter(void)
{
    ABT_barrier_wait(barrier);
}

static void rwlock_give(void)
{
    ABT_rwlock_unlock(rwlock);
}

static void resume(void)
{
    ABT_thread_resume(suspended);
}

WAITER(heir, ABT_future_wait(future))
WAITER(member, barrier_enter())
WAITER(reader, (ABT_rwlock_rdlock(rwlock), rwlock_give()))
WAITER(suspender, (ABT_self_get_thread(&suspended), ABT_self_suspend()))

FN void tasklet(void *argument)
{
    diary_arrive(argument);
    spin_for(STEP_S / 2);
    diary_leave(argument);
    diary_print("tasklet", argument);
}

FN void cancelled(void *argument)
{
    ++*(int *)argument;
}

// The last one is the first, revived.
static void run_tasklets(void)
{
    struct diary diaries[TASKLETS + 1] = {{0}};
    ABT_task tasklets[TASKLETS];
    void (*function)(void *);
    for (int i = 0; i < TASKLETS; i++) {
        diaries[i].mark_s = now_s();
        ABT_task_create(pools[0], tasklet, &diaries[i], &tasklets[i]);
    }
    ABT_thread_get_thread_func(tasklets[0], &function);
    printf("%d\n", function == tasklet);
    ABT_task_join(tasklets[0]);
    diaries[TASKLETS].mark_s = now_s();
    ABT_task_revive(pools[0], tasklet, &diaries[TASKLETS], &tasklets[0]);
    for (int i = 0; i < TASKLETS; i++)
        ABT_task_free(&tasklets[i]);
}

// Five of `brief` are made, each in another way, and one fails to be.
static void run_briefs(void)
{
    int count = 0;
    ABT_thread tasks[3];
    void (*functions[])(void *) = {AS_UNIT(brief), AS_UNIT(brief)};
    ABT_thread_create(ABT_POOL_NULL, AS_UNIT(brief), &count, ABT_THREAD_ATTR_NULL, NULL);
    ABT_thread_create_many(2, (ABT_pool[]){pools[0], pools[0]}, functions, (void *[]){&count, NULL},
                           ABT_THREAD_ATTR_NULL, tasks);
    ABT_thread_set_arg(tasks[1], &count);
    ABT_thread_create(pools[0], cancelled, &count, ABT_THREAD_ATTR_NULL, &tasks[2]);
    ABT_thread_cancel(tasks[2]);
    ABT_thread_create_to(pools[0], AS_UNIT(brief), &count, ABT_THREAD_ATTR_NULL, NULL);
    ABT_thread_join_many(3, tasks);
    ABT_thread_revive(pools[0], AS_UNIT(brief), &count, &tasks[0]);
    ABT_thread_revive_to(pools[0], AS_UNIT(brief), &count, &tasks[1]);
    ABT_thread_free_many(3, tasks);
    printf("%d\n", count);
}

FN void *kinds_conductor(void *argument)
{
    conduct(heir, future_set, STEP_S);
    conduct(member, barrier_enter, STEP_S);
    ABT_rwlock_wrlock(rwlock);
    conduct(reader, rwlock_give, STEP_S);
    conduct(suspender, resume, STEP_S);
    run_tasklets();
    run_briefs();
    return argument;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    hot_rounds = strtol(mode, NULL, 10);
    ABT_xstream first, second = ABT_XSTREAM_NULL;
    if (ABT_init(0, NULL))
        return 1;
    ABT_xstream_self(&first);
    ABT_xstream_get_main_pools(first, 1, &pools[0]);
    ABT_mutex_create(&mutex);
    ABT_cond_create(&condition);
    ABT_eventual_create(0, &eventual);
    ABT_future_create(1, NULL, &future);
    ABT_barrier_create(2, &barrier);
    ABT_rwlock_create(&rwlock);
    if (!strcmp(mode, "spread")) { // with another kind of pool
        ABT_xstream_create_basic(ABT_SCHED_BASIC_WAIT, 0, NULL, ABT_SCHED_CONFIG_NULL, &second);
        ABT_xstream_get_main_pools(second, 1, &pools[1]);
        task_join(task_spawn(spread_conductor, NULL));
        ABT_xstream_free(&second);
    } else if (!strcmp(mode, "kinds")) {
        task_join(task_spawn(kinds_conductor, NULL));
    } else if (!strcmp(mode, "swarm")) {
        task_join(task_spawn(swarm_conductor, NULL));
    } else {
        task_join(task_spawn(hot_rounds ? hot_conductor : conductor, NULL));
    }
    return ABT_finalize();
}
