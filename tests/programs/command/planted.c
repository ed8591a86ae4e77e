// Runs hot and rare functions, and prints as JSON their true calls and the seconds that each phase
// took on the wall, and to stderr how much of that it waited for a CPU. With an argument it then
// blocks, in a call that Weft does not hook.
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FN __attribute__((noinline))
#define ROUNDS 40

static volatile unsigned long sink;
static volatile int tiny_steps = 20;

static inline __attribute__((always_inline)) void work(int steps)
{
    for (int i = 0; i < steps; i++)
        sink = sink * 3 + 1;
}

static inline __attribute__((always_inline)) double seconds_of(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}
#define now_s() seconds_of(CLOCK_MONOTONIC)

// clang-format off
FN void tiny(void) { work(tiny_steps); }
FN void small(void) { work(200); }
FN void rare(void) { work(2000000); }
// clang-format on

int main(int argc, char **argv)
{
    (void)argv;
    double tiny_s = 0, small_s = 0, rare_s = 0, cpu_s = -seconds_of(CLOCK_THREAD_CPUTIME_ID);
    for (int round = 0; round < ROUNDS; round++) {
        double first = now_s();
        for (int i = 0; i < 300000; i++)
            tiny();
        double second = now_s();
        for (int i = 0; i < 15000; i++)
            small();
        double third = now_s();
        rare();
        rare_s += now_s() - third;
        small_s += third - second;
        tiny_s += second - first;
    }
    cpu_s += seconds_of(CLOCK_THREAD_CPUTIME_ID);
    fprintf(stderr, "%f\n", tiny_s + small_s + rare_s - cpu_s);
    if (argc > 1)
        syscall(SYS_nanosleep, &(struct timespec){1, 0}, NULL);
    printf("{\"tiny\": [%d, %f], \"small\": [%d, %f], \"rare\": [%d, %f]}\n", 300000 * ROUNDS,
           tiny_s, 15000 * ROUNDS, small_s, ROUNDS, rare_s);
    return 0;
}
