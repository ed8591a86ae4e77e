// Turns what agents say of ranks, communicators and windows into definitions. The members of one
// all give the same key, in any order, and some may use it before its definition has been read.
#pragma once

#include "base/bytes.h"
#include "base/map.h"
#include "protocol/exchange.h"

struct monitor;
struct process;

struct listing { // the members of a communicator that have come so far
    struct buffer text;
    uint64_t count;
};

struct ranks {
    struct map communicators, windows; // by their keys in the definitions
    VECTOR(struct listing) listings;   // by communicator
};

// 0 for a key of 0, and once there are too many.
uint32_t ranks_communicator(struct monitor *monitor, const struct process *process, uint64_t key);
uint32_t ranks_window(struct monitor *monitor, const struct process *process, uint64_t key);

void ranks_define(struct monitor *monitor, struct process *process, enum definition what,
                  const union raw_slot *following);
void ranks_fini(struct ranks *ranks);
