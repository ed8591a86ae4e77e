// Tasks with a switch of their own, which no hook knows, and two things that are no tasks: a signal
// stack and a large alloca. It prints how long `worker` worked.
#include "plant.h"

#include <alloca.h>
#include <signal.h>
#include <stdio.h>

#define STACK_WORDS (64 << 10)
#define ROUNDS 10

void switch_stacks(void **from, void *to);
__asm__(".text\nswitch_stacks:\n"
        "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n");

static void *home, *saved[2];
static _Alignas(16) void *stacks[2][STACK_WORDS];
static volatile int sink;
static double worked_s;

FN void give_way(int index)
{
    switch_stacks(&saved[index], home);
    sink++;
}

FN void resume(int index)
{
    switch_stacks(&home, saved[index]);
    sink++;
}

FN void fill(volatile char *bytes)
{
    bytes[0] = 1;
}

FN void with_large_frame(size_t bytes)
{
    fill(alloca(bytes));
    sink++;
}

FN void on_signal(int number)
{
    char byte;
    fill(&byte);
    sink += number;
}

FN void worker(void)
{
    for (;;) {
        double began = now_s();
        spin_for(0.003);
        worked_s += now_s() - began;
        give_way(0);
    }
}

FN void idler(void)
{
    with_large_frame(200000 + (size_t)sink);
    raise(SIGUSR1);
    for (;;)
        give_way(1);
}

static void start(int index, void (*entry)(void))
{
    void **top = stacks[index] + STACK_WORDS;
    top[-1] = NULL;
    top[-2] = (void *)entry;
    saved[index] = top - 8;
}

int main(void)
{
    static char signal_stack[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    with_large_frame(500000 + (size_t)sink);
    raise(SIGUSR1);
    for (int life = 0; life < 3; life++) {
        start(0, worker);
        start(1, idler);
        for (int i = 0; i < 2 * ROUNDS; i++)
            resume(i % 2);
    }
    printf("%f\n", worked_s);
    return 0;
}
