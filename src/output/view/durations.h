// Histograms of how long each region's whole calls took, on each track. With many tracks or
// regions, neighbouring tracks share a band.
#pragma once

#include "base/map.h"
#include "output/view/packet.h"

#define DURATION_STEPS 4 // bins between one power of two and the next
#define DURATION_BINS (44 * DURATION_STEPS)

struct timed_call {
    uint64_t begin, ticks;
    uint32_t track;
};

struct histogram {
    uint32_t region, band;
    uint64_t ticks;
    struct timed_call longest;
    uint32_t counts[DURATION_BINS]; // they stop at the largest number
};

struct durations {
    unsigned band_shift; // a band is a track's place on the page, shifted right by this
    size_t track_count;
    bool lacks_regions;
    VECTOR(struct histogram) all;
    struct map places;
};

void durations_init(struct durations *durations, size_t track_count);
void durations_add(struct durations *durations, uint32_t region, uint32_t place,
                   struct timed_call call);
// The regions with the most time come first, until the budget is used up. It leaves only those.
json_t *durations_pack(struct durations *durations, size_t budget_bytes, struct packet *packet);
void durations_fini(struct durations *durations);
