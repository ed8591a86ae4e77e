// How threads join the run.
#pragma once

#include "agent/link.h"
#include "agent/thread.h"
#include "protocol/attach.h"

// Sets up the pool of threads. `stack_top` is an address at the top of the first thread's stack.
bool threads_init(uintptr_t stack_top);

// The same at each attach, where it also frees the places of threads that have ended unseen.
bool threads_attach(struct door *door);

// Whether the calling thread has a ring of this recording's.
static inline bool thread_has_joined(void)
{
    return thread_self->ring && thread_self->attachment == link_state.attachment;
}

// The same, but a thread that was found running joins now: the monitor has a stream for it already.
static inline bool thread_is_recorded(void)
{
    return link_state.attachment ? thread_ring() : thread_self->ring;
}

// Gives the calling thread a ring, as of `cycles`. Signals must be blocked.
bool thread_join(uint64_t cycles);

// Whether this thread has tried to join and failed.
bool thread_is_lost(void);

// The end of the calling thread's own stack, or 0 if `sp` is not on that.
uintptr_t thread_stack_end(uintptr_t sp);
