// Stepping from a frame of ordinary compiled code to its caller's, by the module's unwind table.
#pragma once

#include "agent/probe/cpu.h"

struct unwind_rule {
    uintptr_t function; // its entry
    bool from_frame_pointer;
    int64_t frame_end;     // the caller's stack pointer, from this frame's stack or frame pointer
    int64_t frame_pointer; // where the caller's is saved, from there; 0 if it is unchanged
};

// `header` is the module's .eh_frame_hdr, or NULL. False if there is no rule as plain as that.
bool unwind_rule_find(const void *header, uintptr_t address, struct unwind_rule *rule);

static inline void unwind_rule_step(const struct unwind_rule *rule, struct cpu_frame *frame)
{
    frame->sp = (rule->from_frame_pointer ? frame->fp : frame->sp) + rule->frame_end;
    frame->pc = cpu_return_address_below(frame->sp);
    if (rule->frame_pointer)
        frame->fp = *(const uintptr_t *)(frame->sp + rule->frame_pointer);
}
