// The locks that this thread holds and whose acquisition was traced. Their release must be traced
// too, and no other need be.
#pragma once

#include "agent/thread.h"

#include <stdbool.h>
#include <stdint.h>

#define HOLDS_LIMIT 12
#define HOLDS_SAMPLED_LIMIT 8 // the rest is kept for locks that were waited for

struct holds {
    unsigned count;
    uint16_t comebacks[HOLDS_LIMIT]; // of each lock's group, when it was taken
    uint64_t objects[HOLDS_LIMIT];
};

extern AGENT_TLS struct holds holds;

// The lock's place in the list, or -1.
static inline int holds_find(uint64_t object)
{
    for (int i = (int)holds.count - 1; i >= 0; i--)
        if (holds.objects[i] == object)
            return i;
    return -1;
}

// The group whose wrappers see this lock's release.
enum hook_group holds_group(uint64_t object);
// Drops the locks whose release may have gone unseen.
void holds_forget_stale(void);

// False if the release will not be recognised.
bool holds_add(uint64_t object, bool shared);
// Whether the release of this lock is to be traced.
bool holds_remove(uint64_t object);

// A thread that holds a lock which has no owner field of its own, or 0. Only a holder whose
// acquisition was traced, or that has named itself, is known.
uint32_t holds_holder(uint64_t object);
void holds_name_holder(uint64_t object, uint32_t tid);
