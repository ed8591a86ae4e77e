// Usage: yielding hog|starved|held|hot ROUNDS. Annotated tasks take turns on one thread: two that
// are `polite`, and a `worker`. In the first three scenarios something keeps them waiting. In the
// last they switch too often to be traced. It prints how long the worker's `crunch` took.
#include "../tasks/plant.h"
#include "weft/annotate.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define TASKS 3
#define STACK_BYTES (64 << 10)

static ucontext_t home, contexts[TASKS];
static bool hogs, starves, holds;
static int running;
static double crunched_s;

static inline __attribute__((always_inline)) void give_way(void)
{
    weft_task_switch(NULL);
    swapcontext(&contexts[running], &home);
}

FN void crunch(void)
{
    double began = now_s();
    spin_for(0.06);
    crunched_s = now_s() - began;
    give_way();
}

FN void worker(void)
{
    for (long round = 0;; round++) {
        if (hogs && round == 2) {
            crunch();
            continue;
        }
        for (int i = 0; i < 600; i++)
            __asm__ volatile("imul %%rax, %%rax" ::: "rax");
        if (holds)
            usleep(2000);
        give_way();
    }
}

FN void polite(void)
{
    for (;;) {
        if (holds)
            usleep(2000);
        give_way();
    }
}

FN void spawn(int index, void (*entry)(void))
{
    static char stacks[TASKS][STACK_BYTES];
    getcontext(&contexts[index]);
    contexts[index].uc_stack = (stack_t){.ss_sp = stacks[index], .ss_size = STACK_BYTES};
    makecontext(&contexts[index], entry, 0);
    weft_task_create(&contexts[index], stacks[index], STACK_BYTES, (weft_task_entry *)entry, NULL);
}

FN void run_task(int index)
{
    running = index;
    weft_task_switch(&contexts[index]);
    swapcontext(&home, &contexts[index]);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    hogs = !strcmp(argv[1], "hog");
    starves = !strcmp(argv[1], "starved");
    holds = !strcmp(argv[1], "held");
    for (int i = 0; i < TASKS; i++)
        spawn(i, i ? polite : worker);
    for (long left = strtol(argv[2], NULL, 10); left--;) {
        for (int i = 0; i < TASKS; i++)
            run_task(i);
        if (starves)
            usleep(5000);
    }
    printf("%f\n", crunched_s);
    return 0;
}
