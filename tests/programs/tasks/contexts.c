// Usage: contexts SCENARIO [COUNT]. Plain ucontext. With ANNOTATED, a task stops measuring for a
// while.
#include "plant.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#ifdef ANNOTATED
#include "weft/annotate.h"
#endif

#define STACK_BYTES (32 << 10)
#define ROUNDS 10

static ucontext_t home, contexts[2];
static long count;

static void prepare(ucontext_t *context, void *stack)
{
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    context->uc_link = &home;
}

FN void give_way(int index)
{
    swapcontext(&contexts[index], &home);
    __asm__ volatile("");
}

FN void worker(void)
{
    double total = 0;
    for (int i = 0; i < ROUNDS; i++) {
        double began = now_s();
        spin_for(0.003);
        total += now_s() - began;
        give_way(0);
#ifdef ANNOTATED
        if (i == ROUNDS / 2) {
            weft_stop();
            spin_for(0.21);
            weft_start();
        }
#endif
    }
    printf("%f\n", total);
}

FN void idler(void)
{
    for (int i = 0; i < ROUNDS; i++)
        give_way(1);
}

FN void take_turns(char *stacks)
{
    for (int i = 0; i < 2; i++) {
        prepare(&contexts[i], stacks + i * STACK_BYTES);
        makecontext(&contexts[i], i ? idler : worker, 0);
    }
    for (int i = 0; i < 2 * (ROUNDS + 1); i++)
        swapcontext(&home, &contexts[i % 2]);
}

FN void add_eight(int a, int b, int c, int d, int e, int f, int g, int h)
{
    count += a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}

FN void crunch(void)
{
    spin_for(0.03);
}

FN void hog(void)
{
    crunch();
    give_way(0);
}

FN void heavy(void)
{
    for (;;) {
        for (int i = 0; i < 300; i++)
            __asm__ volatile("imul %%rax, %%rax" ::: "rax");
        swapcontext(&contexts[0], &contexts[1]);
    }
}

FN void light(void)
{
    while (count--)
        swapcontext(&contexts[1], &contexts[0]);
}

int main(int argc, char **argv)
{
    static char stacks[2 * STACK_BYTES];
    char carved[2 * STACK_BYTES];
    count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (argc < 2 || !strcmp(argv[1], "turns")) {
        take_turns(stacks);
    } else if (!strcmp(argv[1], "carved")) {
        take_turns(carved);
    } else if (!strcmp(argv[1], "hog")) { // neither task is ever resumed
        for (int i = 2; i--;) {
            prepare(&contexts[i], stacks + i * STACK_BYTES);
            makecontext(&contexts[i], i ? idler : hog, 0);
            swapcontext(&home, &contexts[i]);
        }
    } else if (!strcmp(argv[1], "reuse")) {
        for (volatile long left = count; left--;) {
            prepare(&contexts[0], stacks);
            makecontext(&contexts[0], (void (*)(void))add_eight, 8, 1, 2, 3, 4, 5, 6, 7, 8);
            swapcontext(&home, &contexts[0]);
        }
        printf("%ld\n", count);
    } else {
        for (int i = 0; i < 2; i++) {
            prepare(&contexts[i], stacks + i * STACK_BYTES);
            makecontext(&contexts[i], i ? light : heavy, 0);
        }
        swapcontext(&home, &contexts[1]);
    }
    return 0;
}
