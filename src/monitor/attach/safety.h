// Whether a stopped thread is at a point where it could have made a call itself.
#pragma once

#include "monitor/attach/walk.h"

enum visit_need {
    NEEDS_LOADER, // dlopen, which allocates and takes the locks of fork and pthread_create
    NEEDS_AGENT,  // only a list of modules that holds still
};

// STEP_AGAIN if it is not. Then *cold may be a module that has to be warmed to tell.
enum step safety_check(const struct target *target, const struct halted *thread,
                       enum visit_need need, struct target_module **cold, struct weft_error *err);
