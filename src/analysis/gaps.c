#include "analysis/gaps.h"

// A group's regions are seen in the same windows, so their errors add up plainly.
static void find_relative_errors(struct gaps *gaps, const struct defs *defs)
{
    double unseen[GROUP_LIMIT] = {0}, error[GROUP_LIMIT] = {0};
    VECTOR_EACH (probe, &defs->probes) {
        uint64_t group = defs->regions.items[probe->region].group % GROUP_LIMIT;
        unseen[group] += (double)probe->unseen_calls;
        error[group] += counts_scatter_error(probe) + (double)probe->doubt_calls;
    }
    for (size_t group = 0; group < GROUP_LIMIT; group++)
        gaps->relative[group] = ratio(error[group] / Z_95, unseen[group]);
}

void gaps_init(struct gaps *gaps, const struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    *gaps = (struct gaps){.groups = memory_zeroed(defs->processes.count, sizeof *gaps->groups)};
    TABLE_EACH (row, analysis->whole, gaps) {
        if (row->group >= GROUP_LIMIT || row->process >= defs->processes.count)
            continue;
        gaps->groups[row->process] |= 1u << row->group;
        gaps->any |= 1u << row->group;
    }
    VECTOR_EACH (region, &defs->regions)
        gaps->has_slow_path |= region->group == GROUP_MUTEX_WAIT;
    find_relative_errors(gaps, defs);
}

void gaps_fini(struct gaps *gaps)
{
    free(gaps->groups);
}

uint32_t gaps_around(const struct analysis *analysis, const struct gaps *gaps, uint64_t object)
{
    uint64_t process = analysis->defs->objects.items[object].process;
    return process ? gaps->groups[process] | gaps->groups[0] : gaps->any;
}

void gaps_add_unseen(const struct analysis *analysis, const struct gaps *gaps,
                     enum unseen_figure figure, uint64_t id, struct estimate *sum)
{
    for (uint64_t group = 0; group < GROUP_LIMIT; group++) {
        if (!(gaps->any >> group & 1))
            continue;
        uint64_t key = unseen_key(group, figure);
        const struct total_unseen_regions *region =
            unseen_is_of_region(figure) ? TABLE_FIND(analysis->totals, unseen_regions, id, key)
                                        : NULL;
        const struct total_unseen_objects *object =
            unseen_is_of_region(figure) ? NULL
                                        : TABLE_FIND(analysis->totals, unseen_objects, id, key);
        struct estimate part = region   ? (struct estimate){region->sum, region->variance}
                               : object ? (struct estimate){object->sum, object->variance}
                                        : (struct estimate){0};
        if (!(part.sum > 0) || !isfinite(part.sum + part.variance))
            continue;
        sum->sum += part.sum;
        sum->variance += fmax(part.variance, 0) + pow(part.sum * gaps->relative[group], 2);
    }
}
