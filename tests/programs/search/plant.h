// What the programs with a planted bottleneck share. Each runs for the seconds that it is given, or
// until a file named "stop" appears, and prints the share of its threads' time that the bottleneck
// took by its own clock.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif
#define INSIDE static inline __attribute__((always_inline))

// Keeps the CPU busy for about that long, all on the line that it stands on.
#define WORK(us)                                      \
    for (unsigned long x = 1, n = 600ul * (us); n--;) \
    __asm__ volatile("imul %0, %0; inc %0" : "+r"(x))

static double began_s, limit_s;
static _Atomic long planted_ns, rounds;

INSIDE double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#define PLANTED(...)                                    \
    do {                                                \
        double from_s = now_s();                        \
        __VA_ARGS__;                                    \
        planted_ns += (long)(1e9 * (now_s() - from_s)); \
    } while (0)

INSIDE void plant_begin(const char *seconds)
{
    began_s = now_s();
    limit_s = strtod(seconds, NULL);
}

INSIDE bool goes_on(void)
{
    rounds++;
    return now_s() - began_s < limit_s && access("stop", F_OK) != 0;
}

INSIDE void plant_end(int threads)
{
    double seconds = now_s() - began_s;
    printf("share %f rounds_per_s %f\n", 1e-9 * (double)planted_ns / threads / seconds,
           (double)rounds / seconds);
}
