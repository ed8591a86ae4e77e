#include "analysis/check/knowledge.h"

#include "base/vector.h"

struct knowledge knowledge_copy(const struct knowledge *knowledge)
{
    if (knowledge->clock)
        knowledge->clock->users++;
    return *knowledge;
}

void knowledge_fini(struct knowledge *knowledge)
{
    if (knowledge->clock && !--knowledge->clock->users)
        free(knowledge->clock);
    knowledge->clock = NULL;
}

static uint64_t *times_to_change(struct knowledge *knowledge, size_t ranks)
{
    struct clock *shared = knowledge->clock;
    if (shared && shared->users == 1)
        return shared->times;
    struct clock *own = memory_zeroed(1, sizeof *own + ranks * sizeof *own->times);
    if (shared) {
        memcpy(own->times, shared->times, ranks * sizeof *own->times);
        shared->users--;
    }
    own->users = 1;
    knowledge->clock = own;
    return own->times;
}

bool knowledge_learn(struct knowledge *knowledge, const struct knowledge *more, size_t ranks)
{
    // Whoever knows of a rank's moment knows all that the rank knew then.
    if (more->now ? knowledge_of(knowledge, more->rank) >= more->now : !more->clock)
        return false;
    uint64_t *times = times_to_change(knowledge, ranks);
    for (size_t rank = 0; more->clock && rank < ranks; rank++)
        times[rank] =
            times[rank] > more->clock->times[rank] ? times[rank] : more->clock->times[rank];
    if (more->now)
        times[more->rank] = more->now;
    return true;
}

struct depot *depots_give(struct map *depots, uint64_t key, const struct knowledge *knowledge,
                          size_t ranks)
{
    struct depot *depot = depots_find(depots, key);
    if (!depot) {
        depot = NEW(struct depot);
        map_put(depots, key, (uintptr_t)depot);
    }
    struct knowledge *kept = &depot->knowledge;
    if (!depot->givers++ || (kept->now && kept->rank == knowledge->rank)) {
        knowledge_fini(kept);
        *kept = knowledge_copy(knowledge);
        return depot;
    }
    if (kept->now) // it is no longer one rank's
        times_to_change(kept, ranks)[kept->rank] = kept->now;
    kept->now = 0;
    knowledge_learn(kept, knowledge, ranks);
    return depot;
}

void depots_close(struct map *depots, uint64_t key)
{
    struct depot *depot = (struct depot *)map_remove(depots, key);
    if (depot)
        knowledge_fini(&depot->knowledge);
    free(depot);
}

void depots_fini(struct map *depots)
{
    MAP_EACH (entry, depots) {
        knowledge_fini(&((struct depot *)entry->value)->knowledge);
        free((void *)entry->value);
    }
    map_fini(depots);
}
