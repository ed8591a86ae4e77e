// An event of the order log: one outcome that could have been otherwise. It is the same run of
// 64-bit words in a thread's ring and on disk: a head, its edges, then its values.
//
// No event names an object. An edge names the event that used the object last, which is all that a
// replay needs, and which holds wherever the object lies in memory.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A replay passes over a loose event that the program does not repeat, and lets an extra one be.
#define POINT_IS_LOOSE 1

enum order_point {
    POINT_NONE,
#define POINT(number, name, text, labels, flags) POINT_##name = (number),
#include "format/order_points.def"
#undef POINT
};

#define ORDER_MAX_EDGES 3
#define ORDER_MAX_VALUES 63
#define ORDER_MAX_WORDS (1 + ORDER_MAX_EDGES + ORDER_MAX_VALUES)
#define ORDER_MAX_LANES 8192

// A site is a module's key above an offset in its file; 0 if unknown.
#define ORDER_OFFSET_BITS 28
#define ORDER_KEY_BITS 20

static inline uint64_t order_site(uint32_t key, uint64_t offset)
{
    return (uint64_t)key << ORDER_OFFSET_BITS | (offset & ((1u << ORDER_OFFSET_BITS) - 1));
}

static inline uint32_t order_site_key(uint64_t site)
{
    return (uint32_t)(site >> ORDER_OFFSET_BITS);
}

static inline uint32_t order_site_offset(uint64_t site)
{
    return site & ((1u << ORDER_OFFSET_BITS) - 1);
}

static inline uint64_t order_head(unsigned point, unsigned edges, unsigned values, uint64_t site)
{
    return site << 16 | values << 10 | edges << 8 | point;
}

static inline unsigned order_head_point(uint64_t head)
{
    return head & 0xff;
}

static inline unsigned order_head_edges(uint64_t head)
{
    return head >> 8 & ORDER_MAX_EDGES;
}

static inline unsigned order_head_values(uint64_t head)
{
    return head >> 10 & ORDER_MAX_VALUES;
}

static inline unsigned order_head_words(uint64_t head)
{
    return 1 + order_head_edges(head) + order_head_values(head);
}

static inline uint64_t order_head_site(uint64_t head)
{
    return head >> 16;
}

// Threads take turns in lanes, one thread at a time. A stamp names an event by its lane and its
// number there, from 1.
#define ORDER_COUNT_BITS 48

static inline uint64_t order_stamp(uint32_t lane, uint64_t count)
{
    return (uint64_t)lane << ORDER_COUNT_BITS | count;
}

static inline uint32_t order_stamp_lane(uint64_t stamp)
{
    return (uint32_t)(stamp >> ORDER_COUNT_BITS);
}

static inline uint64_t order_stamp_count(uint64_t stamp)
{
    return stamp & ((UINT64_C(1) << ORDER_COUNT_BITS) - 1);
}

static inline bool order_point_is_loose(unsigned point)
{
    static const uint8_t flags_of[256] = {
#define POINT(number, name, text, labels, flags) [number] = (flags),
#include "format/order_points.def"
#undef POINT
    };
    return flags_of[point & 0xff] & POINT_IS_LOOSE;
}

// The values of POINT_THREAD. A thread's identity comes from its parent's and from how many that
// had made before; a program's first thread has the program's.
enum {
    THREAD_VALUE_IDENTITY,
    THREAD_VALUE_PROGRAM,
    THREAD_VALUE_PARENT,
    THREAD_VALUE_FORKED,
    THREAD_VALUES,
};
