// The slow side of writing to a ring. The fast side is cpu_ring_put().
#pragma once

#include "agent/thread.h"

// Points the thread at the first block of its blank ring.
void ring_start(struct agent_thread *thread);

// Appends to the calling thread's ring, making room if need be. Signals must be blocked.
void ring_append(struct agent_thread *thread, const union raw_slot *slots, unsigned count);

// For calls that are counted elsewhere than in a cell, and only under a budget. Now and then it
// tells the monitor, and takes its orders. Signal-safe.
void ring_spend_fuel(uint64_t calls);
// Counts a call that its cell could not. Signal-safe.
void ring_count_slowly(uint32_t counter);

// Records that starting up or loading has held this thread up from `since` until now.
void ring_note_pause(uint64_t since);
// Adds to the thread's cost a delay that is too short for a pause of its own.
void ring_add_chore(uint64_t since);
