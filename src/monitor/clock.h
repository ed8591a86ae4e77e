// The run's clock. The agent counts CPU cycles; a recording counts ticks since the run began.
#pragma once

#include "protocol/raw.h"

#include <time.h>

// A probe takes dozens of cycles, so their last bits are noise that would only cost space.
#define CYCLES_PER_TICK_BITS 2
#define CLOCK_READING_CYCLES 1000

struct clock {
    uint64_t start_cycles, start_ns;
};

static inline uint64_t clock_cycles(void)
{
    __builtin_ia32_lfence(); // what was read before this happened before it
    uint64_t cycles = __builtin_ia32_rdtsc();
    __builtin_ia32_lfence();
    return cycles;
}

static inline uint64_t clock_ticks_at(struct clock clock, uint64_t cycles)
{
    return cycles > clock.start_cycles ? (cycles - clock.start_cycles) >> CYCLES_PER_TICK_BITS : 0;
}

static inline uint64_t clock_ticks(struct clock clock)
{
    return clock_ticks_at(clock, clock_cycles());
}

// A raw event keeps 48 bits of the cycle count. They stand for the count nearest to `now_cycles`.
static inline uint64_t clock_ticks_of(struct clock clock, uint64_t now_cycles, union raw_slot slot)
{
    uint64_t low = slot.word >> RAW_WORD_BITS << 32 | slot.cycles_low;
    int64_t ahead = (int64_t)((low - now_cycles) << (64 - RAW_WORD_BITS)) >> (64 - RAW_WORD_BITS);
    return clock_ticks_at(clock, now_cycles + ahead);
}

static inline uint64_t clock_ns(clockid_t which)
{
    struct timespec now;
    clock_gettime(which, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// As measured since the run began.
static inline double clock_cycles_per_ns(struct clock clock)
{
    return (double)(clock_cycles() - clock.start_cycles) /
           (double)(clock_ns(CLOCK_MONOTONIC) - clock.start_ns);
}

// For a recent moment on CLOCK_MONOTONIC. A reading of the two clocks that was interrupted is
// repeated.
static inline uint64_t clock_cycles_at(struct clock clock, uint64_t time_ns)
{
    uint64_t before, now_ns, now;
    int tries = 3;
    do {
        before = clock_cycles();
        now_ns = clock_ns(CLOCK_MONOTONIC);
        now = clock_cycles();
    } while (now - before > CLOCK_READING_CYCLES && --tries);
    double rate = (double)(now - clock.start_cycles) / (double)(now_ns - clock.start_ns);
    return now - (uint64_t)((now_ns > time_ns ? (double)(now_ns - time_ns) : 0) * rate);
}

static inline double clock_ticks_per_ns(struct clock clock)
{
    return clock_cycles_per_ns(clock) / (1 << CYCLES_PER_TICK_BITS);
}

#define MILLISECONDS ((uint64_t)1000000) // in nanoseconds
