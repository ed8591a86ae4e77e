#include "agent/intent.h"

void intents_follow_lock(const struct exchange *x, struct intent lock, enum rma_lock_step step)
{
    struct ring *ring = thread_self->ring;
    if (x->inner || !ring || step == RMA_LOCK_FAIL)
        return;
    struct intents *own = &ring->intents;
    uint32_t comebacks = link_channel() ? link_channel()->comebacks[GROUP_RMA] : 0;
    if (own->hold_comebacks != comebacks || group_is_out(GROUP_RMA))
        own->hold_count = 0;
    own->hold_comebacks = comebacks;
    uint32_t count = own->hold_count < INTENT_HOLDS ? own->hold_count : INTENT_HOLDS;
    if (step != RMA_LOCK_RELEASE) {
        if (count < INTENT_HOLDS && !group_is_out(GROUP_RMA)) {
            own->holds[count] = lock;
            own->hold_count = count + 1;
        }
        return;
    }
    for (struct intent *hold = own->holds; hold < own->holds + count; hold++) {
        if (hold->scope == lock.scope && hold->peer == lock.peer && hold->tag == lock.tag) {
            *hold = own->holds[count - 1];
            own->hold_count = count - 1;
            return;
        }
    }
}
