// A small associative array of counters, after the SMiLE monitor's (Karl et al. 1999).
//
// A counter stands for a run of granules that were all touched equally often, so coalescing loses
// nothing. Counters may overlap, and then add up. A miss takes the least recently used one, which
// joins a neighbour with the same count if there is one, and is spilled otherwise. So a sweep over
// any amount of memory ends up as one counter.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct access_counter {
    uint64_t subject[2]; // only counters of the same subject are ever joined
    uint64_t first, end; // granules; there may be none
    uint64_t each;       // how often each of them was touched
    uint64_t accesses, bytes, ticks;
    uint64_t since, until; // the times of the first touch and the last
};

struct counter_array;
typedef void counter_spill(void *state, const struct access_counter *counter);

// `size` is from 1 to 65,535. The array never allocates again.
struct counter_array *counter_array_new(size_t size, counter_spill *spill, void *state);
void counter_array_free(struct counter_array *array);

// Spills at most one counter.
void counter_array_add(struct counter_array *array, const struct access_counter *touch);
// Spills all that is left.
void counter_array_empty(struct counter_array *array);
