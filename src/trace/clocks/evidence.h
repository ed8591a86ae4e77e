// What messages and collectives say about the clocks: that one moment on a host came before another
// on a second host. Of each pair of hosts and stretch of time, only the tightest case is kept.
#pragma once

#include "base/map.h"
#include "trace/clocks/clock.h"
#include "trace/match/match.h"

struct precedence {
    uint32_t from, to;      // clocks
    uint64_t before, after; // base times
};

struct precedences {
    struct precedence *items;
    size_t count, capacity;
};

struct sample {
    struct precedence precedence;
    int64_t slack; // under the warps that are being tried
};

struct sampler {
    VECTOR(struct sample) samples;
    struct map numbers; // the clocks and the stretch -> its sample, from 1
    unsigned shift;     // a stretch has 2^shift ticks
};

struct evidence {
    const struct defs *defs;
    const uint32_t *clocks;   // by thread
    const struct warp *warps; // by clock
    size_t limit;             // for each sampler, unless the pairs of hosts are more
    uint64_t span;            // of the base times

    struct sampler all, broken;
    uint64_t violations, worst_ticks; // of the cases that the warps put in the wrong order
    VECTOR(struct attendance) attendances;
    VECTOR(uint32_t) seats; // by clock: its attendance, from 1
};

// The caller fills in the first group of fields, and zeroes the rest.
struct match_listener evidence_listener(struct evidence *evidence);
void evidence_take(const struct evidence *evidence, struct precedences *into);
void evidence_fini(struct evidence *evidence);
