// Where in a window the traced accesses lay: a histogram for each row of the table `accesses`.
// A window's size may be unknown, and a dynamic one's offsets are addresses. So the bins start out
// one byte wide around the first access, and double in width whenever one falls outside them.
#pragma once

#include "totals/tables.h"

#define OFFSET_BINS 32
#define MAX_HISTOGRAMS 8192

struct offsets { // all zeroes is an empty one
    VECTOR(struct histogram) histograms;
    struct map of_row; // counted from 1
    size_t latest;     // likewise
};

struct histogram {
    size_t row;
    unsigned shift;
    uint64_t first, last; // the bins in use, as offsets shifted right
    struct offset_bin {
        uint64_t count, bytes;
    } bins[OFFSET_BINS]; // by those numbers, modulo their count
};

void offsets_fini(struct offsets *offsets);

// An access of `bytes`, which are taken to lie evenly from `low` up to `high`.
void offsets_add(struct offsets *offsets, size_t row, uint64_t low, uint64_t high, uint64_t bytes);

// Fills the table `offsets`. `out` has the rows of `accesses` already.
void offsets_store(const struct offsets *offsets, struct tables *out);
