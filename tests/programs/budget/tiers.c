// Functions at three rates, with known counts.
// Each argument is a phase: sN for N steps, pN for N passes over the crowd, cN for N cold calls of
// the hot function, wFILE for steps until FILE exists, and k to be killed.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define WARM_PER_STEP 500
#define HOT_PER_WARM 100

static volatile uint64_t sink;

static inline uint64_t churn(uint64_t value, long steps)
{
    for (long i = 0; i < steps; i++)
        value = (value ^ value >> 29) * 0x9e3779b97f4a7c15;
    return value;
}

NOINLINE uint64_t hot(uint64_t value)
{
    return churn(value, 8);
}

NOINLINE uint64_t warm(uint64_t value)
{
    for (int i = 0; i < HOT_PER_WARM; i++)
        value = hot(value);
    return value;
}

NOINLINE uint64_t step(uint64_t value)
{
    for (int i = 0; i < WARM_PER_STEP; i++)
        value = warm(value);
    return value;
}

// A crowd of 64 functions, and one that is called twice as often as any of them.
#define EIGHT(EACH, n) \
    EACH(n##0) EACH(n##1) EACH(n##2) EACH(n##3) EACH(n##4) EACH(n##5) EACH(n##6) EACH(n##7)
#define CROWD(EACH) \
    EIGHT(EACH, 1)  \
    EIGHT(EACH, 2)  \
    EIGHT(EACH, 3) EIGHT(EACH, 4) EIGHT(EACH, 5) EIGHT(EACH, 6) EIGHT(EACH, 7) EIGHT(EACH, 8)
#define DEFINE(n)                               \
    NOINLINE uint64_t crowd_##n(uint64_t value) \
    {                                           \
        return churn(value + (n), 100);         \
    }
#define CALL(n) value = crowd_##n(value);
CROWD(DEFINE)

NOINLINE uint64_t favourite(uint64_t value)
{
    return churn(value, 100);
}

NOINLINE void nap(long ms)
{
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
}

int main(int argc, char **argv)
{
    uint64_t value = 1;
    for (int i = 1; i < argc; i++) {
        long count = strtol(argv[i] + 1, NULL, 10);
        for (long left_over = count; argv[i][0] == 's' && left_over; left_over--)
            value = step(value);
        for (long left_over = count; argv[i][0] == 'p' && left_over; left_over--) {
            value = favourite(favourite(value));
            CROWD(CALL)
        }
        for (long left_over = count; argv[i][0] == 'c' && left_over; left_over--) {
            nap(10);
            value = hot(value);
        }
        if (argv[i][0] == 'k')
            raise(SIGKILL);
        if (argv[i][0] == 'w') { // says so, and waits for a file to appear
            puts("waiting");
            fflush(stdout);
            while (access(argv[i] + 1, F_OK))
                sink = step(sink);
        }
    }
    printf("%lx\n", value);
    return 0;
}
