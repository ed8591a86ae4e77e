// The same waits in every runtime. A program defines the functions declared first, and runs
// `conductor` or `hot_conductor` as a task.
#pragma once

#include "diary.h"

#include <errno.h>
#include <fenv.h>

#define STEP_S 0.006
#define BRIEF_TASKS 50

#ifndef HEAVY_WORK
#define HEAVY_WORK 1500
#endif

// For a runtime that has no join.
#ifndef TASK_END
#define TASK_END() NULL
#endif

// For one that has no sleep.
#ifndef HAS_SLEEP
#define HAS_SLEEP 1
#endif

typedef void *task_body(void *);

static void *task_spawn(task_body *body, void *argument);
static void task_join(void *task);
static void task_yield(void);
#if HAS_SLEEP
static double task_sleep(double seconds); // returns when it was due
#endif
static void mutex_take(void);
static void mutex_give(void);
static void condition_wait(void); // with the mutex
static void condition_signal(void);
static void message_receive(void); // from a channel or a descriptor
static void message_send(void);

static long hot_rounds, hot_turn, hot_sum;

#define WAITER(name, wait)                              \
    FN void *name(void *argument)                       \
    {                                                   \
        struct diary *diary = (struct diary *)argument; \
        diary_arrive(diary);                            \
        spin_for(STEP_S / 2);                           \
        diary_leave(diary);                             \
        wait;                                           \
        diary_arrive(diary);                            \
        diary_print(#name, diary);                      \
        return TASK_END();                              \
    }

FN void *finisher(void *argument)
{
    spin_for(STEP_S);
    ((struct diary *)argument)->woken_s = now_s();
    return TASK_END();
}

WAITER(contender, (mutex_take(), mutex_give()))
WAITER(listener, (mutex_take(), condition_wait(), mutex_give()))
WAITER(receiver, message_receive())
#if HAS_SLEEP
WAITER(sleeper, diary->woken_s = task_sleep(2 * STEP_S))
#endif
WAITER(joiner, task_join(task_spawn(finisher, diary)))
WAITER(yielder, task_yield())

FN void *brief(void *argument)
{
    ++*(int *)argument;
    return TASK_END();
}

// The task is left ready for a while, both before it starts and after `wake`.
static void conduct(task_body *body, void (*wake)(void), double hold_s)
{
    struct diary diary = {0, 0, 0, 0, 0, 0};
    void *task = task_spawn(body, &diary);
    diary.mark_s = now_s();
    spin_for(STEP_S / 2);
    while (diary.running_s == 0)
        task_yield();
    spin_for(STEP_S);
    if (wake) {
        diary.woken_s = now_s();
        wake();
    }
    spin_for(hold_s);
    task_join(task);
}

FN void *conductor(void *argument)
{
    mutex_take();
    conduct(contender, mutex_give, STEP_S);
    conduct(listener, condition_signal, STEP_S);
    conduct(receiver, message_send, MESSAGE_IS_SEEN ? STEP_S : 0);
#if HAS_SLEEP
    conduct(sleeper, NULL, 2 * STEP_S);
#endif
    conduct(joiner, NULL, 0);
    conduct(yielder, NULL, 0);
    int count = 0;
    for (int i = 0; i < BRIEF_TASKS; i++)
        task_join(task_spawn(brief, &count));
    printf("%d\n", count);
    (void)argument;
    return TASK_END();
}

// What a task finds in errno and the rounding mode after a switch goes into the sum.
INLINE void take_turns(long side, int work)
{
    fesetround(side ? FE_UPWARD : FE_DOWNWARD);
    for (long round = 0; round < hot_rounds; round++) {
        mutex_take();
        while (hot_turn != side)
            condition_wait();
        for (int i = 0; i < work; i++)
            __asm__ volatile("imul %%rax, %%rax" ::: "rax");
        hot_turn = !side;
        hot_sum += fegetround() + (errno == EDOM);
        errno = side ? EDOM : ERANGE;
        mutex_give();
        condition_signal();
    }
    fesetround(FE_TONEAREST);
}

FN void *heavy(void *argument)
{
    take_turns(0, HEAVY_WORK);
    (void)argument;
    return TASK_END();
}

FN void *light(void *argument)
{
    take_turns(1, 0);
    (void)argument;
    return TASK_END();
}

FN void *hot_conductor(void *argument)
{
    void *first = task_spawn(heavy, NULL), *second = task_spawn(light, NULL);
    task_join(first);
    task_join(second);
    printf("%ld\n", hot_sum);
    (void)argument;
    return TASK_END();
}
