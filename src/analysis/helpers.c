// A library such as BLAS may give each rank threads that only wait for something to do. They would
// have most of all threads' time, so they keep their own rows and are taken out of every other.
// Those that start inside a communication call never get here: the agent leaves them out.
#include "analysis/pass.h"

#define IDLE_SHARE 0.95

// It calls nothing but the C library, and is blocked in that.
void helpers_find(const struct defs *defs, const struct tables *whole, const struct roster *roster,
                  struct map *out)
{
    TABLE_EACH (row, whole, threads) {
        const struct def_thread *thread = &defs->threads.items[row->thread];
        double idle = (double)row->sync + (double)row->io + (double)row->sleep;
        if (row->thread && !row->folded && thread->number && roster_rank(roster, thread->process) &&
            idle > IDLE_SHARE * (idle + (double)row->running))
            map_put(out, row->thread, 1);
    }
    TABLE_EACH (row, whole, profile) {
        uint64_t model = defs->regions.items[row->region].model;
        if (model != MODEL_POSIX && model != MODEL_PTHREAD && model != MODEL_TOOL)
            map_remove(out, row->thread);
    }
}

static uint64_t less(uint64_t whole, uint64_t part)
{
    return whole > part ? whole - part : 0;
}

// All of a helper's calls are made outside any region.
static void take_out_paths(const struct analysis *analysis, struct tables *tables)
{
    TABLE_EACH (row, analysis->measured, profile) {
        if (!map_get(&analysis->helpers, row->thread) || !TABLE_FIND(tables, paths, 0, row->region))
            continue;
        struct total_paths *path = TABLE_ROW(tables, paths, 0, row->region);
        path->calls = less(path->calls, row->calls);
        path->untimed = less(path->untimed, row->untimed);
        path->self = less(path->self, row->self);
    }
}

void pass_helpers(struct analysis *analysis)
{
    static const enum table_id by_thread[] = {TABLE_profile, TABLE_io, TABLE_probing, TABLE_owners};
    if (analysis->roster.ranks.count && !analysis->scope->names_threads)
        helpers_find(analysis->defs, analysis->whole, &analysis->roster, &analysis->helpers);
    if (!analysis->helpers.count)
        return;
    struct tables *tables = &analysis->without_helpers;
    tables_copy(tables, analysis->measured);
    take_out_paths(analysis, tables);
    for (size_t i = 0; i < COUNT_OF(by_thread); i++) {
        const struct table *all = &analysis->measured->of[by_thread[i]];
        tables->of[by_thread[i]].cells.count = 0;
        map_fini(&tables->of[by_thread[i]].rows);
        for (size_t at = 0; at < all->cells.count; at += table_layouts[by_thread[i]].width)
            if (!map_get(&analysis->helpers, all->cells.items[at]))
                tables_add(tables, by_thread[i], all->cells.items + at);
    }
    analysis->measured = analysis->totals = tables;
}
