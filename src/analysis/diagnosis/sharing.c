// Which threads could share some work: those that do a part of it, and their equals.
#include "analysis/diagnosis/inquiry.h"

enum rank_of_equals {
    EQUALS_NONE,
    EQUALS_IN_TEAMS,
    EQUALS_AS_RANKS,
    EQUALS_BY_ENTRY, // plus the site of their start routine
};

// A thread that forks teams has two sorts of equals, for its work inside and outside them.
static uint64_t equals_of(const struct inquiry *inquiry, uint32_t thread, bool in_team)
{
    const struct course_thread *facts = &inquiry->course.threads[thread];
    const struct def_thread *row = &inquiry->defs->threads.items[thread];
    uint64_t job = inquiry->defs->processes.items[row->process].job;
    if (in_team || (facts->in_team && row->number && !facts->communicates))
        return facts->in_team && in_team ? job << 26 | EQUALS_IN_TEAMS : EQUALS_NONE;
    if (facts->communicates)
        return job << 26 | EQUALS_AS_RANKS;
    return row->number ? (job ? job : row->process) << 26 | (EQUALS_BY_ENTRY + row->entry)
                       : EQUALS_NONE;
}

// Pools for different jobs may share a start routine, but each has its own queue.
static bool is_in_other_pool(const struct course_thread *thread, const struct map *queues)
{
    return !thread->in_team && !thread->communicates && thread->condition && queues->count &&
           !map_get(queues, thread->condition);
}

struct sharing sharing_of(const struct inquiry *inquiry, const struct load *loads, size_t count,
                          const bool *activities)
{
    size_t threads = inquiry->defs->threads.count;
    struct sharing sharing = {.ticks = memory_zeroed(threads, sizeof(double)),
                              .is_peer = memory_zeroed(threads, sizeof(bool))};
    WEFT_SCOPED(map_fini) struct map sorts = {0}; // of equals -> their ticks
    for (const struct load *load = loads; count--; load++) {
        if ((activities && !activities[load->activity]) ||
            !inquiry->threads[load->thread].is_selected)
            continue;
        bool in_team = activity_of(inquiry, load->activity)->context & CONTEXT_IN_TEAM &&
                       inquiry->course.threads[load->thread].in_team;
        uint64_t sort = equals_of(inquiry, load->thread, in_team);
        if (sort)
            map_put(&sorts, sort, map_get(&sorts, sort) + load->ticks);
        sharing.ticks[load->thread] += (double)load->ticks;
        sharing.total += (double)load->ticks;
    }
    // A trifle, such as a start-up call of the same function, makes no peer.
    double trifle = sharing.total / 100;
    const struct course_thread *all = inquiry->course.threads;
    WEFT_SCOPED(map_fini) struct map queues = {0}; // the conditions that the workers wait on
    for (uint32_t thread = 1; thread < threads; thread++)
        if (sharing.ticks[thread] > trifle && all[thread].condition)
            map_put(&queues, all[thread].condition, 1);
    for (uint32_t thread = 1; thread < threads; thread++) {
        if (!inquiry->threads[thread].is_selected)
            continue;
        double own = sharing.ticks[thread];
        if (own <= trifle && (double)map_get(&sorts, equals_of(inquiry, thread, true)) <= trifle &&
            (double)map_get(&sorts, equals_of(inquiry, thread, false)) <= trifle)
            continue;
        if (own <= trifle && is_in_other_pool(&all[thread], &queues))
            continue;
        sharing.is_peer[thread] = true;
        sharing.peers++;
        sharing.mean += own;
        if (!sharing.busiest || own > sharing.ticks[sharing.busiest])
            sharing.busiest = thread;
        if (!sharing.idlest || own < sharing.ticks[sharing.idlest])
            sharing.idlest = thread;
    }
    sharing.mean = sharing.peers ? sharing.mean / (double)sharing.peers : 0;
    for (uint32_t thread = 1; thread < threads; thread++) {
        if (!sharing.is_peer[thread])
            continue;
        sharing.workers += sharing.ticks[thread] > sharing.ticks[sharing.busiest] / 100;
        sharing.at_once += all[thread].begin < all[sharing.busiest].end &&
                           all[thread].end > all[sharing.busiest].begin;
    }
    return sharing;
}

struct sharing sharing_of_owner(const struct inquiry *inquiry, uint32_t owner)
{
    const struct owner *row = &inquiry->owners.items[owner];
    return sharing_of(inquiry, row->loads ? &inquiry->loads.items[row->first_load] : NULL,
                      row->loads, NULL);
}

double sharing_floor(const struct inquiry *inquiry, const struct sharing *sharing)
{
    double useful = 0;
    for (uint32_t thread = 1; thread < inquiry->defs->threads.count; thread++)
        useful += sharing->is_peer[thread] ? efficiency_useful(inquiry, thread) : 0;
    return sharing->peers ? useful / (double)sharing->peers : 0;
}

void sharing_fini(struct sharing *sharing)
{
    free(sharing->ticks);
    free(sharing->is_peer);
    *sharing = (struct sharing){0};
}
