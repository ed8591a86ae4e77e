// Figures that change over time, each in equal bins. The more series there are, the fewer bins.
#pragma once

#include "base/map.h"
#include "output/view/packet.h"

enum series_kind {
    SERIES_COST,     // the share of the time that Weft took
    SERIES_SUMMED,   // the share that was in calls into runtimes which were only added up
    SERIES_UNHOOKED, // the share in which some group of hooks was out
    SERIES_UNPROBED, // the share in which some function's probe was; the id is the process
    SERIES_UNTRACED, // calls that were only counted, per tick
    SERIES_COUNTER,  // per tick that readings cover; the id is the counter
    SERIES_VALUE,    // the mean of an annotated value; the id is its name
    SERIES_HEAP,     // the mean of the bytes that the process had in use
    SERIES_KIND_LIMIT
};

struct series_key {
    enum series_kind kind;
    uint32_t track, id;
};

struct series {
    struct series_key key;
    struct series_bin {
        double sum, weight;
    } * bins;
};

struct series_set {
    uint64_t begin, end;
    size_t most_bins, bin_count; // of all series, and of each
    size_t value_count;
    bool lacks_values;
    VECTOR(struct series) all;
    struct map places;
};

void series_init(struct series_set *set, uint64_t begin, uint64_t end, size_t budget_bytes);
// Spreads `amount` evenly over the interval.
void series_spread(struct series_set *set, struct series_key key, uint64_t begin, uint64_t end,
                   double amount);
void series_add_value(struct series_set *set, struct series_key key, uint64_t time, double value);
json_t *series_pack(const struct series_set *set, struct packet *packet);
void series_fini(struct series_set *set);
