// Says, before a real call, what it may wait for (protocol/intent.h). That is a few stores, which
// nobody reads unless the call hangs. A call that another model's call made says nothing.
#pragma once

#include "agent/exchange.h"

// Forgets the last call's. NULL if there is nowhere to write, which the next function takes too.
static inline struct intents *intents_begin(const struct exchange *x, uint32_t flags)
{
    struct ring *ring = thread_self->ring;
    if (x->inner || !ring)
        return NULL;
    ring->intents.call = call_key_of(api_id(x->api), false, x->site);
    ring->intents.count = 0;
    ring->intents.flags = flags;
    return &ring->intents;
}

static inline void intents_add(struct intents *intents, struct intent intent)
{
    if (intents && intents->count++ < INTENT_WAITS)
        intents->waits[intents->count - 1] = intent;
}

// Only the first poll of a loop need speak.
static inline bool intents_are_wanted(const struct exchange *x)
{
    return !x->polls || !thread_self->ring || !thread_self->ring->loop.count;
}

static inline struct intent intent_to_meet(uint64_t communicator,
                                           enum collective_operation operation, uint32_t root)
{
    return (struct intent){communicator, root, operation, TIE_COLLECTIVE, 0, false};
}

// The fields are those of an RMA_LOCK record.
static inline struct intent intent_to_lock(uint64_t window, uint32_t target, uint64_t id,
                                           bool shared)
{
    return (struct intent){window, target, (uint32_t)id, TIE_REMOTE, shared ? TIE_SHARED : 0, true};
}

static inline void intend(const struct exchange *x, struct intent intent)
{
    intents_add(intents_begin(x, 0), intent);
}

// After the call: keeps the list of the remote locks that the thread holds, or has asked for.
void intents_follow_lock(const struct exchange *x, struct intent lock, enum rma_lock_step step);
