// A program before and after (-DAFTER) a change that moves all its code. The arguments are the
// milliseconds that solve() takes, and how to end after it: "kill", or an exit status. It prints
// the seconds that solve() took by its own clock.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEEP __attribute__((noinline))

static inline __attribute__((always_inline)) double spin(int ms)
{
    struct timespec began, now;
    clock_gettime(CLOCK_MONOTONIC, &began);
    for (;;) {
        clock_gettime(CLOCK_MONOTONIC, &now);
        double spent_s =
            (double)(now.tv_sec - began.tv_sec) + 1e-9 * (double)(now.tv_nsec - began.tv_nsec);
        if (spent_s >= 1e-3 * ms)
            return spent_s;
    }
}

#ifdef AFTER
KEEP void check(void)
{
    spin(2);
}
#define EXTRA_STEP check
#else
KEEP void tidy(void)
{
    spin(1);
}
#define EXTRA_STEP tidy
#endif

KEEP double solve(int ms)
{
    return spin(ms);
}

int main(int argc, char **argv)
{
    EXTRA_STEP();
    printf("%f\n", solve((int)strtol(argv[1], NULL, 10)));
    if (argc > 2 && !strcmp(argv[2], "kill"))
        raise(SIGKILL);
    return argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
}
