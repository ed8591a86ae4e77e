// The descriptors of the threads' perf events: the only ones that the agent ever keeps.
// Everything here needs signals blocked.
#pragma once

#include "agent/system.h"
#include "protocol/counters.h"

#define COUNTERS_PATIENCE_MS 1000 // for another thread, which may never come

struct descriptor_set { // one thread's group, the leader first
    struct latch lock;  // held to read; a thread that is about to dup2() over one takes it too
    unsigned count;
    int fds[COUNTERS_MAX];
    uint64_t ids[COUNTERS_MAX]; // the kernel's, by which an event is known
};

bool descriptors_init(void);

// Opens the plan's group for the calling thread, and returns 0 or -errno. In a forked child it
// first closes the parent's. The caller of these two does not hold the set's lock.
long descriptors_open(struct descriptor_set *set, const struct counters_plan *plan);
void descriptors_close(struct descriptor_set *set);

// False, having read nothing of the program's, if it has closed or replaced one of them.
bool descriptors_read(const struct descriptor_set *set, struct counters_group_values *out);
