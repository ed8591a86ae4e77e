// The slow side of writing to a ring. The fast side is cpu_ring_put().
#pragma once

#include "agent/thread.h"

// Points the thread at the first block of its blank ring.
void ring_start(struct agent_thread *thread);

// Appends to the calling thread's ring, making room if need be. Signals must be blocked.
void ring_append(struct agent_thread *thread, const union raw_slot *slots, unsigned count);

// Records that Weft has held this thread up from `since` until now.
void ring_note_pause(uint64_t since);
