// Known allocations, each kind in a function of its own. The scenario is the first argument.
#define _GNU_SOURCE
#include "apart.h"

#include <weft/annotate.h>

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

// NOLINTBEGIN(clang-analyzer-unix.Malloc): the leaks are planted

#define BLOCKS 100
#define THREADS 4
#define TRADES 10000
#define STACK_BYTES (64 << 10)

static void *held[BLOCKS];

APART static void *use(void *block)
{
    return block;
}

APART static void leak(size_t bytes)
{
    use(malloc(bytes));
}

APART static void fill(size_t bytes)
{
    for (int i = 0; i < BLOCKS; i++)
        held[i] = malloc(bytes);
}

APART static void *empty(void *unused)
{
    for (int i = 0; i < BLOCKS; i++)
        free(held[i]);
    return unused;
}

APART static void zeroed(void)
{
    free(use(calloc(30, 100)));
}

APART static void grown(void)
{
    void *block = NULL;
    for (size_t bytes = 1000; bytes <= 1000000; bytes *= 10)
        block = use(realloc(use(block), bytes));
    errno = 0;
    if (use(realloc(use(block), SIZE_MAX / 4)) || use(malloc(SIZE_MAX / 4)) || errno != ENOMEM)
        abort();
}

APART static void aligned(void)
{
    void *block;
    free(use(aligned_alloc(64, 640)));
    free(use(memalign(8, 60)));
    free(use(valloc(5000)));
    if (!posix_memalign(&block, 16, 300))
        free(use(block));
}

APART static void copied(void)
{
    free(use(strdup(use("nine char"))));
}

APART static void descend(int depth) // NOLINT(misc-no-recursion)
{
    if (depth)
        descend(depth - 1);
    else
        leak(7);
    use(NULL);
}

APART static void forms(void)
{
    pthread_t thread;
    fill(1000);
    pthread_create(&thread, NULL, empty, NULL);
    pthread_join(thread, NULL);
    zeroed();
    aligned();
    copied();
    grown();
    leak(111);
    descend(3);
    descend(5);
    descend(100);
}

static ucontext_t home, contexts[2];

APART static void producer(void)
{
    for (int round = 0; round < 3; round++) {
        fill(200);
        swapcontext(&contexts[0], &contexts[1]);
    }
}

APART static void consumer(void)
{
    for (;;) {
        empty(NULL);
        leak(50);
        swapcontext(&contexts[1], &contexts[0]);
    }
}

static char *stack_below_guard(void)
{
    char *stack =
        mmap(NULL, STACK_BYTES + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack + STACK_BYTES, 4096, PROT_NONE);
    return stack;
}

static void make_task(ucontext_t *context, void (*entry)(void))
{
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack_below_guard(), .ss_size = STACK_BYTES};
    context->uc_link = &home;
    makecontext(context, entry, 0);
}

APART static void tasks(void)
{
    make_task(&contexts[0], producer);
    make_task(&contexts[1], consumer);
    swapcontext(&home, &contexts[0]);
    leak(9);
}

APART static void traveller(void)
{
    for (;;) {
        fill(300);
        swapcontext(&contexts[0], &home);
        empty(NULL);
        leak(21);
    }
}

static void *host(void *unused)
{
    swapcontext(&home, &contexts[0]);
    leak(4);
    return unused;
}

APART static void migration(void)
{
    make_task(&contexts[0], traveller);
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, host, NULL);
        pthread_join(thread, NULL);
    }
}

static void *_Atomic exchanged;

// Each frees what another made, so addresses pass from thread to thread all the time.
APART static void *trade(void *unused)
{
    for (int i = 0; i < TRADES; i++) {
        void *taken = atomic_exchange(&exchanged, malloc(2000));
        free(taken ? use(realloc(taken, 3000)) : NULL);
    }
    return unused;
}

APART static void market(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, trade, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

// Its unwind rules know nothing of the switch, so they lead past the end of the other stack.
APART static void stray(void)
{
    __asm__ volatile("mov %%rsp, %%rbx; mov %0, %%rsp; mov $13, %%edi; call *%1; mov %%rbx, %%rsp"
                     :
                     : "r"(stack_below_guard() + STACK_BYTES), "r"(leak)
                     : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11",
                       "memory");
}

APART static void family(char *self)
{
    fill(1000);
    if (!fork()) {
        empty(NULL);
        leak(222);
        execl(self, self, "leak", NULL);
        _exit(1);
    }
    wait(NULL);
    weft_stop();
    empty(NULL);
    fill(5);
    weft_start();
    empty(NULL);
}

// `turns` short-lived blocks, between a leak of many small ones and one of a large one.
APART static void churn(long turns, long work)
{
    for (long turn = 0; turn < turns; turn++) {
        free(use(malloc(64 + turn % 64)));
        if (turn % 8 == 0)
            leak(400);
        for (long i = 0; i < work; i++)
            __asm__ volatile("");
    }
    use(calloc(1 << 26, 1));
}

APART static void spin(long turns)
{
    zeroed();
    for (long turn = 0; turn < turns; turn++)
        free(use(malloc(100)));
}

int main(int argc, char **argv)
{
    const char *scenario = argc > 1 ? argv[1] : "";
    if (!strcmp(scenario, "forms"))
        forms();
    else if (!strcmp(scenario, "tasks"))
        tasks();
    else if (!strcmp(scenario, "migration"))
        migration();
    else if (!strcmp(scenario, "market"))
        market();
    else if (!strcmp(scenario, "stray"))
        stray();
    else if (!strcmp(scenario, "family"))
        family(argv[0]);
    else if (!strcmp(scenario, "spin") && argc > 2)
        spin(strtol(argv[2], NULL, 10));
    else if (argc > 3)
        churn(strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
    else
        leak(333);
    return 0;
}
// NOLINTEND(clang-analyzer-unix.Malloc)
