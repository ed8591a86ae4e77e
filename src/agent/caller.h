// Where a wrapper was called from.
#pragma once

#include "agent/probe/cpu.h"
#include "agent/thread.h"

struct caller {
    uintptr_t return_address; // perhaps a thunk's
    uintptr_t frame;
};

#define CALLER() ((struct caller){(uintptr_t)__builtin_return_address(0), cpu_call_frame()})

// The frame of the outermost call into a communication runtime that the thread is in, or 0.
extern AGENT_TLS uintptr_t exchange_frame;

// A call that was left by a jump or an exception leaves its frame behind, so the depth is checked.
static inline bool caller_is_in_exchange(struct caller caller)
{
    return caller.frame < exchange_frame;
}

// After a jump to this frame, even deeper calls are not inside one that it has left. The value is
// not 0, so that the next call tidies up.
static inline void exchange_land(uintptr_t frame)
{
    if (exchange_frame && frame >= exchange_frame)
        exchange_frame = 1;
}
