// Prints the nanoseconds that a call of a tiny function takes, in the middle one of many rounds.
#include "../../cases/case.h"

#include <stdlib.h>
#include <time.h>

#define ROUNDS 101
#define CALLS 1000

FN long tiny(long value)
{
    return 3 * value + 1;
}

static int by_value(const void *left, const void *right)
{
    return (*(const long *)left > *(const long *)right) -
           (*(const long *)left < *(const long *)right);
}

int main(void)
{
    long rounds[ROUNDS];
    volatile long sink = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct timespec began, ended;
        clock_gettime(CLOCK_MONOTONIC, &began);
        for (int i = 0; i < CALLS; i++)
            sink = tiny(i);
        clock_gettime(CLOCK_MONOTONIC, &ended);
        rounds[round] = (ended.tv_sec - began.tv_sec) * 1000000000 + ended.tv_nsec - began.tv_nsec;
    }
    qsort(rounds, ROUNDS, sizeof *rounds, by_value);
    int middle = ROUNDS / 2;
    printf("%f\n", (double)rounds[middle] / CALLS);
    return !sink;
}
