// How threads join the run.
#pragma once

#include "agent/thread.h"

// Sets up the pool of threads. `stack_top` is an address at the top of the first thread's stack.
bool threads_init(uintptr_t stack_top);

// Gives the calling thread a ring, as of `cycles`. Signals must be blocked.
bool thread_join(uint64_t cycles);

// Whether this thread has tried to join and failed.
bool thread_is_lost(void);

// The end of the calling thread's own stack, or 0 if `sp` is not on that.
uintptr_t thread_stack_end(uintptr_t sp);
