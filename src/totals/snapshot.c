// Turns the live state into tables: a thread's when it ends, and a copy of all on request.
#include "totals/heap.h"
#include "totals/owners.h"
#include "totals/state.h"
#include "totals/summed.h"

#define MAX_PROFILE_ROWS (1u << 17)
#define THREADS_NEVER_FOLDED 256 // the earliest threads tend to be the long-lived ones

void snapshot_add_strand(const struct defs *defs, struct strand *strand, struct tables *tables)
{
    bool folded = strand->thread > THREADS_NEVER_FOLDED &&
                  (TABLE_COUNT(tables, profile) + strand->slots.count > MAX_PROFILE_ROWS ||
                   TABLE_COUNT(tables, threads) >= table_layouts[TABLE_threads].limit);
    summed_store(defs, strand, folded ? 0 : strand->thread, strand->states, tables);
    struct total_threads thread = {.thread = strand->thread,
                                   .count = 1,
                                   .begin = strand->begin,
                                   .end = strand->now,
                                   .folded = folded,
                                   .off = strand->states[STATE_OFF],
                                   .outside = strand->slots.items[SLOT_OUTSIDE].self,
                                   .longest_span = strand->longest_span,
                                   STATES_FROM(strand->states),
                                   .tool_alone = strand->has_company ? strand->tool_alone
                                                                     : strand->states[STATE_TOOL]};
    tables_add(tables, TABLE_threads, &thread);
    for (size_t i = SLOT_FIRST; i < strand->slots.count; i++) {
        const struct slot *slot = &strand->slots.items[i];
        struct total_profile row = {folded ? 0 : strand->thread,
                                    slot->region,
                                    slot->calls,
                                    slot->untimed,
                                    slot->untraced,
                                    slot->resumed,
                                    slot->self,
                                    slot->total,
                                    slot->overlap,
                                    slot->gained,
                                    slot->given,
                                    slot->last_open,
                                    .brief = slot->brief};
        if (row.calls || row.untimed || row.untraced || row.resumed || row.brief || row.total)
            tables_add(tables, TABLE_profile, &row);
    }
    VECTOR_EACH (slot, &strand->slots)
        if (slot->callees || slot->records || slot->steps / STEP > slot->calls)
            tables_add(tables, TABLE_probing,
                       &(struct total_probing){folded ? 0 : strand->thread, slot->region,
                                               slot->callees, slot->records, slot->steps / STEP});
    owners_store(strand, folded ? 0 : strand->thread, tables);
}

static void store_live_strand(const struct totals *totals, const struct strand *live, uint64_t now,
                              struct tables *out)
{
    struct strand copy = *live;
    size_t size = live->slots.count * sizeof(struct slot);
    copy.slots.items = memcpy(memory_resize(NULL, size, 1), live->slots.items, size);

    uint64_t ticks = now > copy.now ? now - copy.now : 0;
    struct place place = vector_last(&copy.frames)->place;
    copy.now += ticks;
    copy.states[place.state] += ticks;
    copy.slots.items[place.slot].self += ticks;
    if (place.owner != place.slot)
        give_to_owner(copy.slots.items, place, ticks);
    if (place.node >= NODE_FIRST)
        TABLE_ROWS(out, paths)[place.node - NODE_FIRST].self += ticks;

    calls_close_all(&(struct tally){totals->defs, out, &copy, false});
    snapshot_add_strand(totals->defs, &copy, out);
    free(copy.slots.items);
}

static void store_callers(const struct totals *totals, struct tables *out)
{
    const struct defs *defs = totals->defs;
    struct map limited = {0};
    VECTOR_EACH (row, &defs->probes)
        if (row->region && defs->regions.items[row->region].role == ROLE_FUNCTION)
            map_put(&limited, row->region, 1);
    if (limited.count)
        MAP_EACH (edge, &totals->call_edges)
            if (map_get(&limited, (uint32_t)edge->key))
                tables_row(out, TABLE_callers, edge->key >> 32, (uint32_t)edge->key);
    map_fini(&limited);
}

void totals_snapshot(const struct totals *totals, uint64_t now, struct tables *out)
{
    tables_copy(out, &totals->tables);
    tree_store(&totals->tree, out);
    if (totals->counting)
        counting_snapshot(totals->counting, now, out);
    store_callers(totals, out);
    costs_store(&totals->timeline, out);
    if (totals->heap)
        heap_books_store(totals->heap, out);
    offsets_store(&totals->traffic.offsets, out);
    VECTOR_EACH (strand, &totals->strands)
        if (*strand)
            store_live_strand(totals, *strand, now, out);
}

void totals_encode(const struct totals *totals, uint64_t now, struct buffer *out)
{
    struct tables tables;
    totals_snapshot(totals, now, &tables);
    tables_encode(&tables, out);
    tables_fini(&tables);
}
