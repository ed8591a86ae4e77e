// What the agent lends the monitor, which loads it to time its real code on this machine.
#pragma once

#include "protocol/catalog.h"
#include "protocol/raw.h"

#include <stdbool.h>
#include <stddef.h>

typedef long trial_function(long, long, long);

// It serves the thread that opened it. Nobody drains its ring, so rewind before a block fills.
struct trial_agent {
    uintptr_t slots[2]; // the first slots of a stub image
    const struct hook *hooks;
    size_t hook_count;
    // Calls from a place that can have a thunk.
    void (*repeat)(trial_function *function, unsigned calls);
    // Takes back what was written since the last time. It stays readable until the next write.
    size_t (*rewind)(const union raw_slot **written);
    // From now on, adapters trace as few calls as they can.
    void (*starve)(void);
};

// Each trial needs a new thread, once the last one has ended. False, with nothing done, in a
// process that is being measured.
typedef bool trial_open(struct trial_agent *trial);
#define TRIAL_OPEN_SYMBOL "weft_trial_open"
