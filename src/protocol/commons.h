// What the processes of one monitor share for the order of remote accesses, and for exploring.
#pragma once

#include "protocol/explore.h"
#include "protocol/session.h"

#define COMMONS_TURN_BITS 10
#define COMMONS_LIST_BITS 5
#define COMMONS_HOLDS 2047 // on the windows of one list

struct commons_lock {
    _Alignas(64) _Atomic uint32_t pid; // of its holder, so that a dead one's can be taken over
    _Atomic uint64_t last_user;        // the stamp of an event
};

struct window_hold {
    uint64_t window;
    uint32_t target;
    uint32_t pid : 31, is_exclusive : 1;
};

struct hold_list {
    struct commons_lock lock;
    uint32_t count;
    struct window_hold holds[COMMONS_HOLDS];
};

struct order_commons {
    struct exploration exploration;
    bool spans_hosts; // the log that is replayed has several monitors' parts
    struct commons_lock turns[1 << COMMONS_TURN_BITS];
    struct hold_list lists[1 << COMMONS_LIST_BITS];
};

_Static_assert(sizeof(struct order_commons) <= SESSION_UNIT_BYTES, "it fits its unit");
