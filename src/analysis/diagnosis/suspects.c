#include "analysis/diagnosis/suspects.h"

#include <xxhash.h>

#define LEAST_WORKER_SHARE 0.05 // of the span, for a thread to count as one that could help
#define LEAST_VICTIM_SHARE 0.25 // of the serial work, likewise
#define LEAST_IO_SHARE 0.2
#define LEAST_OVERHEAD_SHARE 0.1

struct search {
    const struct inquiry *inquiry;
    struct suspects *chosen;
    double span, least_hope;
};

struct on_path { // an owner's useful ticks there
    double all, outside_teams, computing_outside_teams, io;
};

static void propose(struct search *search, struct suspect suspect)
{
    struct suspects *chosen = search->chosen;
    size_t most = COUNT_OF(chosen->items);
    if (suspect.hope < search->least_hope ||
        (chosen->count == most && suspect.hope <= chosen->items[most - 1].hope))
        return;
    size_t at = chosen->count < most ? chosen->count++ : most - 1;
    for (; at && chosen->items[at - 1].hope < suspect.hope; at--)
        chosen->items[at] = chosen->items[at - 1];
    chosen->items[at] = suspect;
}

static size_t count_victims(const struct inquiry *inquiry, uint32_t owner,
                            const struct sharing *sharing)
{
    size_t victims = 0;
    VECTOR_EACH (debit, &inquiry->debits)
        victims += inquiry->activities[debit->topic].owner == owner &&
                   !inquiry->course.threads[debit->thread].hides_waits &&
                   !sharing->is_peer[debit->thread] && inquiry->threads[debit->thread].computed &&
                   debit->suffered >= LEAST_VICTIM_SHARE * sharing->ticks[sharing->busiest];
    return victims;
}

// Work is serial if its process has a team that it does not use, or plain threads that wait for it
// or work at other times.
static void suspect_serial(struct search *search, uint32_t owner, const struct on_path *on_path,
                           const struct sharing *sharing)
{
    const struct inquiry *inquiry = search->inquiry;
    const struct defs *defs = inquiry->defs;
    uint64_t process = defs->threads.items[sharing->busiest].process;
    size_t team = 0, workers = 0, most = inquiry->most_threads[process];
    for (uint32_t thread = 1; thread < defs->threads.count; thread++) {
        if (defs->threads.items[thread].process != process)
            continue;
        team += inquiry->course.threads[thread].in_team;
        workers += defs->threads.items[thread].number &&
                   !inquiry->course.threads[thread].hides_waits &&
                   (double)inquiry->threads[thread].computed >= LEAST_WORKER_SHARE * search->span;
    }
    double ticks = on_path->outside_teams;
    size_t threads = team < most ? team : most;
    // An event loop that waits for input has no work to share.
    if (!team && sharing->peers == 1 && 2 * on_path->io < on_path->all) {
        threads = 1 + count_victims(inquiry, owner, sharing);
        if (threads == 1 && !defs->threads.items[sharing->busiest].number) {
            threads = workers < most ? workers : most - 1;
            ticks = on_path->computing_outside_teams;
        }
    }
    if (threads > 1)
        propose(search, (struct suspect){.kind = SUSPECT_SERIAL,
                                         .hope = ticks * (1 - 1 / (double)threads),
                                         .owner = owner,
                                         .threads = threads});
}

static void suspect_owners(struct search *search)
{
    const struct inquiry *inquiry = search->inquiry;
    WEFT_SCOPED(memory_drop)
    struct on_path *owners = memory_zeroed(inquiry->owners.count, sizeof *owners);
    double useful = 0, io = 0, overhead = 0;
    for (uint32_t id = 0; id < inquiry->course.activities.count; id++) {
        const struct activity *activity = activity_of(inquiry, id);
        struct on_path *owner = &owners[inquiry->activities[id].owner];
        double ticks = (double)inquiry->on_path[id];
        io += activity->effort == EFFORT_IO ? ticks : 0;
        overhead += activity->effort == EFFORT_RUNTIME ? ticks : 0;
        if (!effort_is_useful(activity->effort))
            continue;
        useful += ticks;
        owner->all += ticks;
        owner->io += activity->effort == EFFORT_IO ? ticks : 0;
        if (!(activity->context & CONTEXT_IN_TEAM)) {
            owner->outside_teams += ticks;
            owner->computing_outside_teams += activity->effort == EFFORT_COMPUTE ? ticks : 0;
        }
    }
    for (uint32_t owner = 0; owner < inquiry->owners.count; owner++) {
        if (owners[owner].all < search->least_hope)
            continue;
        WEFT_SCOPED(sharing_fini) struct sharing sharing = sharing_of_owner(inquiry, owner);
        if (sharing.peers > 1)
            propose(search, (struct suspect){.kind = SUSPECT_IMBALANCE,
                                             .hope = owners[owner].all - sharing.mean,
                                             .owner = owner});
        if (sharing.peers)
            suspect_serial(search, owner, &owners[owner], &sharing);
    }
    WEFT_SCOPED(sharing_fini)
    struct sharing all = sharing_of(inquiry, inquiry->loads.items, inquiry->loads.count, NULL);
    if (inquiry->members > 1)
        propose(search, (struct suspect){.kind = SUSPECT_IMBALANCE,
                                         .hope = useful - all.mean,
                                         .owner = OWNER_ALL});
    if (io >= LEAST_IO_SHARE * search->span)
        propose(search, (struct suspect){.kind = SUSPECT_IO, .hope = io});
    if (overhead >= LEAST_OVERHEAD_SHARE * search->span)
        propose(search, (struct suspect){.kind = SUSPECT_OVERHEAD, .hope = overhead});
}

// The same variable in several processes is one lock to the programmer.
static uint64_t lock_key(const struct inquiry *inquiry, uint32_t object)
{
    const char *name =
        object < OBJECT_OF_WINDOW ? text_or_null(inquiry->defs->objects.items[object].name) : NULL;
    return name ? XXH3_64bits(name, strlen(name)) : object;
}

static void suspect_locks(struct search *search)
{
    const struct inquiry *inquiry = search->inquiry;
    VECTOR(struct contention) locks = {0};
    WEFT_SCOPED(map_fini) struct map known = {0};
    VECTOR_EACH (contention, &inquiry->contentions) {
        uint64_t key = lock_key(inquiry, contention->object);
        if (!map_get(&known, key)) {
            vector_push(&locks, *contention);
            map_put(&known, key, locks.count);
            continue;
        }
        locks.items[map_get(&known, key) - 1].count += contention->count;
        locks.items[map_get(&known, key) - 1].ticks += contention->ticks;
    }
    VECTOR_EACH (lock, &locks)
        propose(search, (struct suspect){.kind = SUSPECT_LOCK,
                                         .hope = fmin((double)lock->ticks, search->span),
                                         .lock = *lock});
    vector_fini(&locks);
}

static bool is_concerned(const struct inquiry *inquiry, const struct suspect *suspect, uint32_t id)
{
    const struct activity *activity = activity_of(inquiry, id);
    if (!(activity->context & CONTEXT_SELECTED))
        return false;
    if (suspect->kind == SUSPECT_IO || suspect->kind == SUSPECT_OVERHEAD)
        return activity->effort == (suspect->kind == SUSPECT_IO ? EFFORT_IO : EFFORT_RUNTIME);
    return effort_is_useful(activity->effort) &&
           (suspect->owner == OWNER_ALL || inquiry->activities[id].owner == suspect->owner) &&
           (suspect->kind != SUSPECT_SERIAL || !(activity->context & CONTEXT_IN_TEAM));
}

static void set_up(const struct inquiry *inquiry, const struct suspect *suspect,
                   struct scenario *scenario)
{
    if (suspect->kind == SUSPECT_LOCK) {
        VECTOR_EACH (contention, &inquiry->contentions)
            if (lock_key(inquiry, contention->object) == lock_key(inquiry, suspect->lock.object))
                map_put(&scenario->free_locks, contention->object, 1);
        return;
    }
    scenario->activities = memory_zeroed(inquiry->course.activities.count, sizeof(bool));
    for (uint32_t id = 0; id < inquiry->course.activities.count; id++)
        scenario->activities[id] = is_concerned(inquiry, suspect, id);
    if (suspect->kind == SUSPECT_IMBALANCE) {
        WEFT_SCOPED(sharing_fini)
        struct sharing sharing =
            sharing_of(inquiry, inquiry->loads.items, inquiry->loads.count, scenario->activities);
        scenario_balance(inquiry, scenario, &sharing);
    } else if (suspect->kind == SUSPECT_SERIAL) {
        scenario_scale(inquiry, scenario, 1 / (double)suspect->threads);
        for (uint32_t thread = 1; thread < inquiry->defs->threads.count; thread++)
            if (inquiry->threads[thread].is_member)
                scenario->floor += efficiency_useful(inquiry, thread) / (double)inquiry->members;
    } else {
        scenario_scale(inquiry, scenario, 0);
    }
}

void suspects_choose(const struct inquiry *inquiry, struct suspects *out,
                     struct scenario *scenarios)
{
    struct search search = {.inquiry = inquiry, .chosen = out};
    for (uint32_t id = 0; id < inquiry->course.activities.count; id++)
        if (activity_of(inquiry, id)->effort != EFFORT_SETUP && id != ACTIVITY_WEFT)
            search.span += (double)(inquiry->on_path[id] + inquiry->stalled_on_path[id]);
    search.least_hope = fmax(LEAST_GAIN * search.span / 2, LEAST_GAIN_S / inquiry->tick_s);
    out->count = 0;
    suspect_owners(&search);
    suspect_locks(&search);
    for (size_t i = 0; i < out->count; i++) {
        out->items[i].scenario = &scenarios[LANE_FIRST_FREE + i];
        set_up(inquiry, &out->items[i], &scenarios[LANE_FIRST_FREE + i]);
    }
}
