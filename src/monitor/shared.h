// The monitor's end of the shared memory (protocol/session.h).
#pragma once

#include "base/error.h"
#include "protocol/session.h"

struct shared {
    struct session *session;
    int fd, segment; // one of the two is -1
};

// `stranger` is the user of processes that /proc would not let in, or -1.
bool shared_open(struct shared *shared, uint32_t budget_ppm, long stranger, struct weft_error *err);
// Tells the agents that the monitor has gone, though it has yet to exit.
void shared_leave(struct shared *shared);

// SESSION_VARIABLE=..., for a program that is to join.
void shared_variable(const struct shared *shared, char *out, size_t size);

void *shared_map_unit(struct shared *shared, uint32_t unit);
// Zeroes the unit and lets an agent take it again. `memory` may be NULL.
void shared_free_unit(struct shared *shared, uint32_t unit, void *memory);
void shared_spoil_unit(struct shared *shared, uint32_t unit, void *memory);

// Gives back the memory from `offset` on, of a unit that a process goes on holding.
void shared_trim_unit(void *memory, size_t offset);

// Sleeps until an agent or a signal handler rings, unless that happened since `bell` was read.
void shared_wait(struct shared *shared, uint32_t bell, uint64_t timeout_ns);
void shared_wake(_Atomic uint32_t *word);

// In a forked copy of the monitor: becomes the one whose life the agents watch.
void shared_take_over(struct shared *shared);
