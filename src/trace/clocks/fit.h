// Finds each clock's warp from a sample of what came before what.
#pragma once

#include "trace/clocks/evidence.h"

struct fitted {    // one clock's, in ticks. What is not known is NAN.
    uint32_t root; // the clock that it is measured against, which may be itself
    double shift;  // what is added to its first base time
    double slope, slope_error, wander, uncertainty;
};

// Fills both arrays by clock; the warps start empty. Returns false if some of the evidence
// contradicts itself, so that the warps cannot meet all of it.
bool clocks_fit(const struct host_clock *clocks, size_t count, const struct precedences *evidence,
                struct warp *warps, struct fitted *fitted);
