// Histograms that are kept as the places where their counts change, so that a counter costs the
// same however many granules it has. All zeroes is a set of empty ones.
#pragma once

#include "base/map.h"
#include "base/vector.h"

#define STEPS_MOST_CURVES (1u << 18)
#define STEPS_MOST_SHIFT 48

struct steps {
    unsigned shift;     // a bin has 2^shift bytes, and the sum of its granules' counts
    struct map changes; // curve and bin -> how much more it has than the bin before, modulo 2^64
};

struct step {
    uint32_t curve;
    uint64_t first, end, count; // so much for each of these bins
};

struct step_list {
    struct step *items;
    size_t count, capacity;
};

// The granules have 2^shift bytes, at least 8, and lie below byte 2^48.
void steps_add(struct steps *steps, uint32_t curve, unsigned shift, uint64_t first, uint64_t end,
               uint64_t each);
// Makes the bins twice as wide.
void steps_coarsen(struct steps *steps);
// By curve and bin, without the empty ones.
void steps_list(const struct steps *steps, struct step_list *out);
