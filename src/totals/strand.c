#include "totals/strand.h"

#define MAX_SPANS 1024

uint32_t strand_slot(struct strand *strand, uint32_t region)
{
    uint32_t slot = (uint32_t)map_get(&strand->slot_of_region, region);
    if (!slot) {
        slot = (uint32_t)strand->slots.count;
        map_put(&strand->slot_of_region, region, slot);
        vector_push(&strand->slots, (struct slot){.region = region});
    }
    return slot;
}

struct span *span_open(const struct tally *tally, enum span_kind kind, size_t depth)
{
    struct strand *strand = tally->strand;
    if (strand->spans.count >= MAX_SPANS)
        return NULL;
    vector_reserve(&strand->spans, strand->spans.count + 1);
    struct span *span = &strand->spans.items[strand->spans.count++];
    for (; span > strand->spans.items && span[-1].depth > depth; span--)
        *span = span[-1];
    *span = (struct span){.kind = kind,
                          .depth = (uint32_t)depth,
                          .began = strand_clock(strand),
                          .began_raw = strand->now,
                          .carried = tally->carried};
    return span;
}

void span_remove(struct strand *strand, struct span *span)
{
    raise_to(&strand->longest_span, strand->now - span->began_raw);
    memmove(span, span + 1, (size_t)(vector_last(&strand->spans) - span) * sizeof *span);
    strand->spans.count--;
}

// A member's time in its team is a difference of these sums, so none from before may be moved.
uint64_t strand_move_time(struct strand *strand, size_t from, size_t to, uint64_t ticks)
{
    uint64_t counted = strand->states[from];
    VECTOR_EACH (span, &strand->spans)
        if (span->kind == SPAN_TEAM && span->seat)
            counted = strand->states[from] - span->states[from];
    ticks = ticks < counted ? ticks : counted;
    strand->states[from] -= ticks;
    strand->states[to] += ticks;
    return ticks;
}
