// Provoking orders by probabilistic concurrency testing (Burckhardt, Kothari, Musuvathi and
// Nagarakatte, ASPLOS 2010). Each thread draws a priority, and takes a step only when no thread of
// a higher one could. At depth - 1 steps, drawn beforehand, the stepping thread drops below all.
//
// The paper's scheduler runs one thread at a time, and knows which can run. Here a thread may block
// where no hook sees it, so every wait is bounded, and all that exploring ever does is delay.
#pragma once

#include "agent/order/order.h"
#include "protocol/explore.h"

// Sets `thread->explorer`, if the run is explored. The other functions need that.
void explore_start(struct order_thread *thread, bool is_expected);
void explore_end(struct order_thread *thread);
// A thread or a process is about to begin, and may come before this one.
void explore_expect_child(void);

void explore_step(struct order_call *call);
// A seeded choice among legal outcomes, from 0 to `count` - 1.
uint32_t explore_choose(struct order_thread *thread, uint32_t count);

static inline void explore_mark(struct order_thread *thread, enum explorer_state state)
{
    struct explorer *self = thread->explorer;
    if (__builtin_expect(!self, 1))
        return;
    if (self->state != state)
        self->graces = 0;
    self->state = state;
}
