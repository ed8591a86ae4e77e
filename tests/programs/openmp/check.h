#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// Each test function keeps its own name and frame.
#define CASE __attribute__((noinline)) void

#define CHECK(condition)                                           \
    do {                                                           \
        if (!(condition)) {                                        \
            printf("%s:%d: %s\n", __FILE__, __LINE__, #condition); \
            exit(1);                                               \
        }                                                          \
    } while (0)

static inline double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

// Returns how long it really took.
static inline double spin_s(double seconds)
{
    double began = now_s(), took;
    while ((took = now_s() - began) < seconds)
        continue;
    return took;
}
