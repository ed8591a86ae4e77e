// One change to a program's code.
#pragma once

#include <stdint.h>

#define POKE_MAX_BYTES 7

struct poke {
    uint64_t address;
    uint8_t size;
    uint8_t before[POKE_MAX_BYTES]; // a poke applies only where these bytes are found
    uint8_t after[POKE_MAX_BYTES];
};
