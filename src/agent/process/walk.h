// Stepping up the calling thread's stack, for rare questions. It asks the kernel before each read.
#pragma once

#include "agent/process/unwind_rule.h"

struct walk {
    struct cpu_frame frame;
    // Of the frame that the last step left: where it was, its function's entry, and its end.
    uintptr_t pc, function, end;
};

// Starts at the caller of the function that gave this CALL_FRAME().
static inline struct walk walk_from(uintptr_t call_frame)
{
    return (struct walk){.frame = cpu_frame_of_caller(call_frame)};
}

// False at the stack's end, or at a frame with no plain rule. Signal-safe.
bool walk_step(struct walk *walk);
