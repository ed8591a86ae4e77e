// The order of what ranks do to each other's memory, and of polls, for every model.
//
// A library does not say in which order a target took its atomics, and Weft sends no messages to
// find out. So the ranks of one host take turns, through the memory that they share with their
// monitor: an atomic is issued and completed within its turn, and a replay gives out the same
// turns. Handing back the recorded values instead would be cheaper, but an atomic also orders the
// plain accesses around it.
#pragma once

#include "agent/order/order.h"

// Around a real call that waits for other ranks.
static inline void remote_block(struct order_call *call)
{
    order_block(call, LANE_SLEEPS);
}

// The first half of an event.
static inline void remote_arrive(struct order_call *call)
{
    if (order_replays())
        order_fetch(call);
    else
        order_approach(call);
}

// --- Turns. `key` is what the ranks know the target by.

void remote_turn_begin(struct order_call *call, uint64_t key);
// `fetched` is what the atomic has found, or NULL. Between hosts that is all that a replay can
// check.
void remote_turn_end(struct order_call *call, uint64_t key, const void *fetched, size_t bytes);

// --- Locks. A library may put one off until it is needed, and does not say when it grants it. So a
// lock of one target is first taken among the ranks of this host.

struct remote_lock {
    uint64_t window;
    uint32_t target;
    bool is_exclusive;
};

// Before the real call, which then counts as waiting. `lock` is NULL if there is none to take.
// The result is for remote_lock_end().
bool remote_lock_begin(struct order_call *call, const struct remote_lock *lock);
void remote_lock_end(struct order_call *call, bool is_over, uint64_t key);
void remote_unlock(uint64_t window, uint32_t target);

// --- Polls.
//
//     if (remote_poll_misses(&call))
//         return NOTHING;
//     do
//         found = real_poll(...);
//     while (remote_poll_insists(&call, found));
//     remote_poll_end(&call, found);

// In a replay, false means that the event has been fetched.
bool remote_poll_misses(struct order_call *call);
bool remote_poll_insists(struct order_call *call, bool has_found);
void remote_poll_end(struct order_call *call, bool has_found);
