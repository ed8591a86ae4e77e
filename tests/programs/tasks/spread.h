// More of scenario.h, for a runtime that is meant for many tasks on several kernel threads.
#pragma once

#include "scenario.h"

#define ROVERS 3
#define MOVES 4
#define DRONES 100000

static void task_move(int thread);                               // 0 or 1; tasks start on 0
static void task_spawn_cheaply(task_body *body, void *argument); // it is never joined

FN void *rover(void *argument)
{
    struct diary *diary = (struct diary *)argument;
    diary_arrive(diary);
    for (int move = 1; move <= MOVES; move++) {
        spin_for(STEP_S / 2);
        diary_leave(diary);
        task_move(move % 2);
        diary_arrive(diary);
    }
    diary_print("rover", diary);
    return NULL;
}

static _Atomic int is_abroad;

// It is woken from the other thread.
FN void *emigrant(void *argument)
{
    struct diary *diary = (struct diary *)argument;
    diary_arrive(diary);
    diary_leave(diary);
    task_move(1);
    diary_arrive(diary);
    spin_for(STEP_S);
    diary_leave(diary);
    is_abroad = 1;
    message_receive();
    diary_arrive(diary);
    diary_print("emigrant", diary);
    return NULL;
}

FN void *spread_conductor(void *argument)
{
    struct diary diaries[ROVERS + 1] = {{0, 0, 0, 0, 0, 0}};
    void *tasks[ROVERS + 1];
    for (int i = 0; i <= ROVERS; i++) {
        diaries[i].mark_s = now_s();
        tasks[i] = task_spawn(i < ROVERS ? rover : emigrant, &diaries[i]);
    }
    for (int i = 0; i < ROVERS; i++)
        task_join(tasks[i]);
    while (!is_abroad)
        task_yield();
    spin_for(2 * STEP_S);
    diaries[ROVERS].woken_s = now_s();
    message_send();
    task_join(tasks[ROVERS]);
    return argument;
}

FN void *drone(void *argument)
{
    for (int i = 0; i < 2000; i++)
        __asm__ volatile("imul %%rax, %%rax" ::: "rax");
    ++*(int *)argument;
    return NULL;
}

FN void *swarm_conductor(void *argument)
{
    static int count;
    for (int i = 1; i <= DRONES; i++) {
        task_spawn_cheaply(drone, &count);
        while (i % 20 == 0 && count < i)
            task_yield();
    }
    printf("%d\n", count);
    return argument;
}
