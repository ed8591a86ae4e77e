// What the governor has done with a group of hooks. The words are seldom written, so reading them
// costs threads no traffic between their caches.
#pragma once

#include "agent/link.h"

// `groups` has a bit for each.
static inline bool groups_are_in(uint32_t groups)
{
    const struct channel *channel = link_channel();
    return !channel || !(atomic_load_explicit(&channel->groups_out, memory_order_relaxed) & groups);
}

// While this holds, any call of the group's may go unseen.
static inline bool group_is_out(enum hook_group group)
{
    return !groups_are_in(1u << group);
}

// How often it has come back during this recording.
static inline uint32_t group_comebacks(enum hook_group group)
{
    const struct channel *channel = link_channel();
    return channel ? atomic_load_explicit(&channel->comebacks[group], memory_order_relaxed) : 0;
}

// What was learnt under another number may be stale. Its low bits alone will do.
static inline uint32_t group_era(enum hook_group group)
{
    return group_comebacks(group) + link_state.attachment * 0x9e3779b1u;
}

// Whether it has never been out, so that a count of its calls is whole.
static inline bool group_saw_all(enum hook_group group)
{
    return !group_is_out(group) && !group_comebacks(group);
}

_Static_assert(GROUP_LIMIT <= 32, "each group has a bit");
