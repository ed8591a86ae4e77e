// One key for a map, from several numbers. Two keys in use at one time are as good as never equal,
// and nothing unsafe may follow if they are.
#pragma once

#include <stdint.h>
#include <xxhash.h>

#define KEY_OF(...) \
    XXH3_64bits((const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))
