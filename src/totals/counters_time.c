// The time that a reading of the counters took is Weft's, as a pause is. The next reading reports
// it.
#include "totals/strand.h"

static uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

void counters_take_out_time(struct strand *strand, uint64_t *node_self, uint64_t ticks)
{
    const struct frame *top = vector_last(&strand->frames);
    // The clock goes back, but not to before anything that is open began.
    ticks = lesser(ticks, strand_clock(strand) - top->entered);
    VECTOR_EACH (span, &strand->spans)
        ticks = lesser(ticks, strand_clock(strand) - span->began);
    if (strand->holds.count)
        ticks = lesser(ticks, strand_clock(strand) - vector_last(&strand->holds)->began);

    struct slot *slot = &strand->slots.items[top->place.slot];
    struct slot *owner = &strand->slots.items[top->place.owner];
    uint64_t *sums[] = {node_self, &strand->states[top->place.state], &slot->self, &slot->given,
                        &owner->gained};
    size_t count = COUNT_OF(sums) - (owner == slot ? 2 : 0);
    for (size_t i = 0; i < count; i++)
        ticks = lesser(ticks, *sums[i]);
    for (size_t i = 0; i < count; i++)
        *sums[i] -= ticks;
    strand->states[STATE_TOOL] += ticks;
}
