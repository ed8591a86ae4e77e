// Decides which probes get what, within a limit. The cheapest come first, so that as many as can be
// stay exact and only the hottest take turns.
#pragma once

#include "format/vocabulary.h"

#include <stddef.h>

enum claimant {
    CLAIM_NAMED, // a function that the user named
    CLAIM_GROUP, // of hooks, which is in or takes turns
    CLAIM_FUNCTION,
};

struct claim {
    double cost[PROBE_TURNS + 1]; // in each state, and in the unit of the limit
    uint32_t id;
    enum claimant kind;
    enum probe_state best, worst; // the states that it may be given
    enum probe_state state;       // the answer
    double worth;                 // it is served as if its cost were divided by this
};

// Reorders the claims. Returns the cost of the answer, which is over the limit only if the worst
// states take nearly all of it.
double allot(struct claim *claims, size_t count, double limit);
