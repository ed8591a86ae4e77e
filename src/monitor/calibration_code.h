// Machine code to calibrate on: tiny functions, patched as the planner would patch them.
#pragma once

#include "protocol/calibration.h"

#define TRIAL_PLACINGS 8 // how fast a few instructions run depends on where they lie
#define TRIAL_SCATTERED 1000
#define TRIAL_DETOURS 64

enum trial_patch {
    TRIAL_PLAIN,
    TRIAL_BYPASSED,
    TRIAL_COUNTED,
    TRIAL_TRACED,
};

typedef void trial_loop(uint64_t turns);

struct trial_code {
    uint8_t *memory;
    trial_function *plain, *traced;
    trial_loop *tight[TRIAL_PLACINGS][TRIAL_TRACED]; // a turn calls one function
    trial_loop *scattered_plain, *scattered_counted; // a turn calls each of TRIAL_SCATTERED
    unsigned detours_used;
};

// The cells count for the calling thread. False if the system does not let code be made.
bool trial_code_init(struct trial_code *code, const struct trial_agent *agent);
void trial_code_fini(struct trial_code *code);

// A way to `target` with as many jumps as a hook adds on the way to its wrapper, or on the way
// back to the original. NULL when there are no more.
void *trial_code_detour(struct trial_code *code, void *target);
