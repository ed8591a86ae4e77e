// Usage: runtime THREADS. A small annotated runtime on ucontext, whose threads share one queue. Two
// producers feed two consumers. It prints each kind's times as JSON, by its own clock.
#include "plant.h"
#include "weft/annotate.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#define TASKS 4
#define ITEMS 10
#define STACK_BYTES (64 << 10)

enum state {
    RUNNING,
    READY,
    BLOCKED,
    ENDED
};

struct task {
    ucontext_t context, *scheduler;
    void (*entry)(struct task *);
    enum state state;
    double since, spent[ENDED];
    long switches, migrations, items, thread, turn;
};

// A task holds it while it switches, and whoever goes on releases it.
static _Atomic int busy;
static struct task tasks[TASKS];
static long turns;
int mailbox;

static inline __attribute__((always_inline)) void lock(void)
{
    while (__atomic_exchange_n((int *)&busy, 1, __ATOMIC_ACQUIRE))
        continue;
}

static inline __attribute__((always_inline)) void become(struct task *task, enum state state)
{
    double now = now_s();
    task->spent[task->state] += now - task->since;
    task->since = now;
    task->state = state;
    task->turn = ++turns;
}

FN static void leave(struct task *self, enum state state)
{
    if (state == BLOCKED)
        weft_task_block(&mailbox);
    if (state == ENDED)
        weft_task_end(self);
    become(self, state);
    weft_task_switch(NULL);
    swapcontext(&self->context, self->scheduler);
}

FN void make_item(void)
{
    spin_for(0.004);
}

FN void use_item(void)
{
    spin_for(0.001);
}

FN void producer(struct task *self)
{
    struct task *peer = self + 1;
    for (int i = 0; i < ITEMS; i++) {
        busy = 0;
        make_item();
        weft_value("made", i);
        lock();
        peer->items++;
        if (peer->state == BLOCKED) {
            become(peer, READY);
            weft_task_wake(peer);
        }
        leave(self, READY);
    }
}

FN void consumer(struct task *self)
{
    for (int i = 0; i < ITEMS; i++) {
        while (!self->items)
            leave(self, BLOCKED);
        self->items--;
        busy = 0;
        use_item();
        lock();
    }
}

static void trampoline(int index)
{
    tasks[index].entry(&tasks[index]);
    leave(&tasks[index], ENDED);
}

static void *schedule(void *number)
{
    ucontext_t own;
    for (int alive = 1; alive;) {
        lock();
        struct task *next = NULL;
        alive = 0;
        for (struct task *task = tasks; task < tasks + TASKS; task++) {
            alive += task->state != ENDED;
            if (task->state == READY && (!next || task->turn < next->turn))
                next = task;
        }
        if (next) {
            next->migrations += next->switches++ && next->thread != (long)number;
            next->thread = (long)number;
            next->scheduler = &own;
            become(next, RUNNING);
            weft_task_switch(next);
            swapcontext(&own, &next->context);
        }
        busy = 0;
        if (!next)
            sched_yield();
    }
    return NULL;
}

FN void spawn(int index, void (*entry)(struct task *))
{
    struct task *task = &tasks[index];
    void *stack = malloc(STACK_BYTES);
    getcontext(&task->context);
    task->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    // Either order must do.
    if (index % 2)
        weft_task_create(task, stack, STACK_BYTES, (weft_task_entry *)entry, NULL);
    makecontext(&task->context, (void (*)(void))trampoline, 1, index);
    if (index % 2 == 0)
        weft_task_create(task, stack, STACK_BYTES, (weft_task_entry *)entry, index ? "b" : "a");
    task->entry = entry;
    task->state = READY;
    task->since = now_s();
}

int main(int argc, char **argv)
{
    for (int i = 0; i < TASKS; i++)
        spawn(i, i % 2 ? consumer : producer);
    pthread_t other;
    int has_other = argc > 1 && argv[1][0] == '2' && !pthread_create(&other, NULL, schedule, tasks);
    schedule(NULL);
    if (has_other)
        pthread_join(other, NULL);
    for (int i = 0; i < 2; i++) {
        const struct task *a = &tasks[i], *b = &tasks[i + 2];
        printf(
            "%s\"%s\": {\"running_s\": %f, \"ready_s\": %f, \"blocked_s\": %f, \"switches\": %ld, "
            "\"migrations\": %ld}%s",
            i ? ", " : "{", i ? "consumer" : "producer", a->spent[RUNNING] + b->spent[RUNNING],
            a->spent[READY] + b->spent[READY], a->spent[BLOCKED] + b->spent[BLOCKED],
            a->switches + b->switches, a->migrations + b->migrations, i ? "}\n" : "");
    }
    return 0;
}
