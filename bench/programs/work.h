// What the hostile programs share. Each does a fixed amount of work, then prints how often its
// functions were called. The counts are worked out, since counting would slow the calls down.
#pragma once

#include <stdint.h>
#include <stdio.h>

#define NOINLINE __attribute__((noinline))
#define PRINT_CALLS(function, count) printf("%s %ld\n", #function, (long)(count))

// Results end up here, so that the compiler keeps the work.
static _Thread_local volatile uint64_t sink;

// Each step waits for the one before it, and takes five cycles or so.
__attribute__((always_inline)) static inline uint64_t churn(uint64_t value, long steps)
{
    for (long i = 0; i < steps; i++)
        value = (value ^ value >> 29) * 0x9e3779b97f4a7c15;
    return value;
}
