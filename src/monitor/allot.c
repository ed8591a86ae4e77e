#include "monitor/allot.h"

#include <stdlib.h>

// What each step may take of the room that is left, so that there is some for the next.
#define GROUPS_SHARE 0.7
#define COUNTING_SHARE 0.75
#define LEAST_ROOM 0.02 // of the limit

static int by_traced_cost(const void *left, const void *right)
{
    const struct claim *a = left, *b = right;
    double first = a->cost[PROBE_TRACED] / a->worth, second = b->cost[PROBE_TRACED] / b->worth;
    if (first != second)
        return first < second ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

// Returns what it added to the cost.
static double raise_to(struct claim *claims, size_t count, enum claimant kind,
                       enum probe_state state, double room)
{
    double used = 0;
    for (struct claim *claim = claims; claim < claims + count; claim++) {
        if (claim->kind != kind || claim->state <= state || claim->best > state)
            continue;
        double more = claim->cost[state] - claim->cost[claim->state];
        if (more > 0 && used + more > room)
            continue;
        claim->state = state;
        used += more;
    }
    return used;
}

double allot(struct claim *claims, size_t count, double limit)
{
    if (count)
        qsort(claims, count, sizeof *claims, by_traced_cost);
    double used = 0;
    for (struct claim *claim = claims; claim < claims + count; claim++) {
        claim->state = claim->worst;
        used += claim->cost[claim->state];
    }
    // What cannot be shed must not take away the probes that cost next to nothing.
    if (limit < used + LEAST_ROOM * limit)
        limit = used + LEAST_ROOM * limit;
    used += raise_to(claims, count, CLAIM_NAMED, PROBE_COUNTED, limit - used);
    used += raise_to(claims, count, CLAIM_NAMED, PROBE_TRACED, limit - used);
    used += raise_to(claims, count, CLAIM_GROUP, PROBE_TRACED, GROUPS_SHARE * (limit - used));
    used += raise_to(claims, count, CLAIM_FUNCTION, PROBE_COUNTED, COUNTING_SHARE * (limit - used));
    return used + raise_to(claims, count, CLAIM_FUNCTION, PROBE_TRACED, limit - used);
}
