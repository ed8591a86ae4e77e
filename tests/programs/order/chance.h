// What makes the programs here vary from run to run, and shows the order that they ran in.
#pragma once

#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

// Delays the thread by chance. It makes no call that a replay looks at.
static inline void dither(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t chance = (uint64_t)now.tv_nsec * 0x9e3779b97f4a7c15u >> 40;
    struct timespec nap = {0, (long)(chance % 100000)};
    if (chance % 7 == 0)
        nanosleep(&nap, NULL);
}

static inline void mix(uint64_t *digest, uint64_t value)
{
    *digest = (*digest ^ (value + 1)) * 0x100000001b3u + 1;
}

static inline void show(const char *name, uint64_t digest)
{
    printf("%s %016llx\n", name, (unsigned long long)digest);
}
