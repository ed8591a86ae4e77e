// Work of a known length, for C and C++.
#pragma once

#include <time.h>

#define FN __attribute__((noinline))

static inline __attribute__((always_inline)) double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline __attribute__((always_inline)) void spin_for(double seconds)
{
    for (double end = now_s() + seconds; now_s() < end;)
        continue;
}
