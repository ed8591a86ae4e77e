// A host's clock. Its ticks reach the recording's axis in two steps, and neither ever runs
// backwards. The first gives the base time, from what the definitions say. The second is the warp,
// which is fitted to the messages between hosts.
#pragma once

#include "format/chunk.h"
#include "trace/trace.h"

struct knot {
    uint64_t from, to;
    double slope; // up to the next one
};

// Straight lines between knots. With none, it changes nothing.
struct warp {
    struct knot *items;
    size_t count, capacity;
};

// `from` is past that of the last knot. A `to` that would go backwards is held.
void warp_add(struct warp *warp, uint64_t from, uint64_t to);
// The last knot at or before `time`, or else the first.
size_t warp_find(const struct warp *warp, uint64_t time);

static inline uint64_t ticks_within_limit(double ticks)
{
    return ticks >= (double)TIME_LIMIT ? TIME_LIMIT - 1 : ticks > 0 ? (uint64_t)(int64_t)ticks : 0;
}

static inline uint64_t time_plus(uint64_t time, uint64_t ticks)
{
    return ticks < TIME_LIMIT - time ? time + ticks : TIME_LIMIT - 1;
}

static inline uint64_t ticks_times(uint64_t ticks, double factor)
{
    return factor == 1 ? ticks : ticks_within_limit((double)ticks * factor);
}

// For times that never decrease. `*knot` starts as 0, and keeps the place.
static inline uint64_t warp_from(const struct warp *warp, size_t *knot, uint64_t time)
{
    if (!warp->count)
        return time;
    if (*knot + 1 < warp->count && warp->items[*knot + 1].from <= time)
        *knot = warp_find(warp, time);
    const struct knot *at = &warp->items[*knot];
    uint64_t to = time_plus(at->to, time > at->from ? ticks_times(time - at->from, at->slope) : 0);
    return *knot + 1 < warp->count && to > at[1].to ? at[1].to : to;
}

static inline uint64_t warp_at(const struct warp *warp, uint64_t time)
{
    size_t knot = 0;
    return warp_from(warp, &knot, time);
}

struct host_clock {
    uint64_t unix_ns; // its tick 0, by its own real-time clock
    uint64_t length;  // in its own ticks, to the end of its last part
    double rate;      // its tick over the recording's
    uint64_t offset;  // the base time of its tick 0
    struct warp warp;
    struct trace_clock told;
};

// Of the time `ticks` in a part that began at `start`.
static inline uint64_t clock_base(const struct host_clock *clock, uint64_t start, uint64_t ticks)
{
    return time_plus(clock->offset, ticks_times(time_plus(start, ticks), clock->rate));
}

// A duration in the recording's ticks.
static inline uint64_t clock_span(const struct host_clock *clock, uint64_t ticks)
{
    return clock->rate == 1 ? ticks : ticks_within_limit((double)ticks * clock->rate + 0.5);
}
