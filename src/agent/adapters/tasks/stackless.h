// For a task that its scheduler calls as a function, and that cannot switch.
#pragma once

#include "agent/tasks.h"

// Runs `body(argument)` as the TASK_ORDERED task of this key. `api` is one of GROUP_TASK_LIFE:
// timer samples cannot tell such a task by its stack, so it is either timed or estimated as a
// whole.
static inline void stackless_run(const struct api *api, uintptr_t entry, uintptr_t key,
                                 void (*body)(uintptr_t), uintptr_t argument)
{
    struct task_plan plan = {.entry = entry, .site = key, .traits = TASK_STARTED | TASK_QUEUED};
    uintptr_t here = plan.handle = (uintptr_t)&plan;
    task_create(TASK_CALL(*api), &plan);
    task_switch(TASK_STEP(*api), TASK_OP_RUN, here, here);
    body(argument);
    task_step(TASK_STEP(*api), TASK_OP_RETURN, here);
}
