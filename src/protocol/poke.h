// One change to a program's code.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define POKE_MAX_BYTES 7
#define POKE_LINE_BYTES 64

struct poke {
    uint64_t address;
    uint8_t size;
    uint8_t before[POKE_MAX_BYTES]; // a poke applies only where these bytes are found
    uint8_t after[POKE_MAX_BYTES];
};

// Whether one store can make it, so that no other thread sees it half done.
static inline bool poke_is_atomic(const struct poke *poke)
{
    return poke->address % POKE_LINE_BYTES + poke->size <= POKE_LINE_BYTES;
}
