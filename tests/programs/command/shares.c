// Spends its time in functions that are too hot to trace, and prints each phase's share of the CPU
// time. A phase is a loop of calls to its own tiny leaf, through a middle function that is hot too.
// With an argument, it also waits in epoll_wait now and then, which any signal would interrupt.
#include <stdio.h>
#include <sys/epoll.h>
#include <time.h>

#define FN __attribute__((noinline))
#define ROUNDS 150

static volatile unsigned long sink;

// clang-format off
FN void heavy_leaf(void) { for (int i = 0; i < 40; i++) sink = sink * 3 + 1; } // the hot line
FN void light_leaf(void) { for (int i = 0; i < 40; i++) sink = sink * 5 + 1; }
// clang-format on

FN void heavy_middle(void)
{
    heavy_leaf();
    sink++;
}

FN void light_middle(void)
{
    light_leaf();
    sink++;
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

FN double phase(void (*middle)(void), double seconds)
{
    double start = cpu_seconds(), spent;
    do {
        for (int i = 0; i < 5000; i++)
            middle();
        spent = cpu_seconds() - start;
    } while (spent < seconds);
    return spent;
}

int main(int argc, char **argv)
{
    (void)argv;
    int poller = epoll_create1(0), interrupted = 0;
    double heavy = 0, light = 0;
    for (int round = 0; round < ROUNDS; round++) {
        heavy += phase(heavy_middle, 0.006);
        light += phase(light_middle, 0.002);
        if (argc > 1)
            interrupted += epoll_wait(poller, &(struct epoll_event){0}, 1, 2) != 0;
    }
    printf("%f\n", heavy / (heavy + light));
    return interrupted;
}
