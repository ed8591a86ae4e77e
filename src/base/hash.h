// Spreading numbers over small tables. This header needs no library, so that the agent can use it.
#pragma once

#include <stdint.h>

// A number of `bits` bits, from 1 to 64, that depends on all of `word`.
static inline uint64_t hash_bits(uint64_t word, unsigned bits)
{
    return word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}
