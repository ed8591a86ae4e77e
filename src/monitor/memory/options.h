// What the user has asked of the memory monitor.
#pragma once

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

#define MEMORY_DEFAULT_COUNTERS 256
#define MEMORY_MOST_COUNTERS 32768
#define MEMORY_MOST_WATCHES 16

struct memory_options {
    bool on;
    uint32_t shift;         // of the granularity
    uint32_t counters;      // in each thread's array
    VECTOR(char *) watches; // as typed, and checked; with any, the mode is static
};

// Each takes an option's value, and turns the monitor on.
bool memory_set_granularity(struct memory_options *options, const char *text,
                            struct weft_error *err);
bool memory_set_counters(struct memory_options *options, const char *text, struct weft_error *err);
bool memory_add_watch(struct memory_options *options, const char *text, struct weft_error *err);
