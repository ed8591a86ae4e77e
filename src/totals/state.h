// The running totals' own state. Private to this layer.
#pragma once

#include "totals/costs.h"
#include "totals/counters.h"
#include "totals/strand.h"
#include "totals/totals.h"
#include "totals/traffic.h"
#include "totals/tree.h"

struct totals {
    const struct defs *defs;
    struct tables tables; // everything but the live threads and the tree
    struct tree tree;
    struct counting *counting;       // NULL without counters
    struct heap_books *heap;         // NULL without --heap
    VECTOR(struct strand *) strands; // by thread; NULL unless live
    uint32_t serials;
    VECTOR(uint32_t) families; // by region: the first region seen of its family, or 0
    struct map family_of_name;
    struct map call_edges; // caller's and callee's region
    struct cached_call *cache;
    unsigned cache_bits;
    size_t cache_refills; // misses of calls that it has had before, since it was emptied
    struct timeline timeline;
    struct traffic traffic;
    bool cut;
};

static inline void give_to_owner(struct slot *slots, struct place place, uint64_t ticks)
{
    slots[place.slot].given += ticks;
    slots[place.owner].gained += ticks;
}

// calls.c: frames, and where their time goes.

void calls_init(struct totals *totals);
void calls_fini(struct totals *totals);
// The first region that was seen of this one's family.
uint32_t calls_family(struct totals *totals, uint32_t region);
// Nodes may move.
void calls_prune_if_full(struct totals *totals);
// Where a call of the region from the innermost frame leads.
struct place calls_find_place(struct totals *totals, struct strand *strand, uint32_t region);
void calls_open(struct totals *totals, struct strand *strand, uint32_t region, bool called);
void calls_close(const struct tally *tally);
// Writes to the strand itself and to its slots, but to none of its other arrays.
void calls_close_all(const struct tally *tally);
// Takes the plain calls and returns from `event` on, and returns the first event that needs more.
// The time up to that event is counted too.
const struct event *calls_add_plain(struct totals *totals, struct strand *strand,
                                    const struct event *event, const struct event *end);
// The same, with the usual records of communication.
__attribute__((nonnull)) const struct event *
calls_add_exchanges(struct totals *totals, struct strand *strand, const struct event *event,
                    const struct event *end, const uint64_t *fields);
// The same, with untimed calls, and the regions that a switch of tasks suspends and resumes.
const struct event *calls_add_switches(struct totals *totals, struct strand *strand,
                                       const struct event *event, const struct event *end);

// snapshot.c: adds the rows of a strand that has no frame open.
void snapshot_add_strand(const struct defs *defs, struct strand *strand, struct tables *tables);
