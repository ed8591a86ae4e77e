// Delays that differ from run to run, and a digest of the outcomes that they lead to.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

static inline void dawdle(void)
{
    uint8_t chance = 0;
    if (getrandom(&chance, sizeof chance, 0) > 0)
        usleep(2 * chance);
}

static inline void digest_add(uint64_t *digest, long outcome)
{
    *digest = (*digest ^ (uint64_t)outcome) * 0x100000001b3 + 1;
}

// A replay that gave a call the wrong data would still print a steady digest.
#define REQUIRE(condition)                                                \
    do {                                                                  \
        if (!(condition)) {                                               \
            fprintf(stderr, "line %d: %s fails\n", __LINE__, #condition); \
            exit(3);                                                      \
        }                                                                 \
    } while (0)
