// How ranks learn of each other's progress. A call gives what its rank knows when it begins, and
// takes what was left for it when it ends.
#include "analysis/check/races.h"

#include "format/members.h"

#define OUT_OF_ORDER "the clocks of the ranks' hosts disagree on what came first"

enum depot_kind {
    DEPOT_MESSAGE,
    DEPOT_LATEST_MESSAGE,
    DEPOT_COLLECTIVE,
    DEPOT_NOTICE,
    DEPOT_LOCK,
    DEPOT_GROUP,
};

static struct depot *give(struct races *races, uint32_t rank, uint64_t key)
{
    return depots_give(&races->depots, key, &races->actors[rank].knows, races->rank_count);
}

void synchronisation_learn(struct races *races, uint32_t rank, const struct knowledge *more)
{
    struct actor *actor = &races->actors[rank];
    if (knowledge_learn(&actor->knows, more, races->rank_count))
        actor->heard_at = actor->knows.now;
}

static struct depot *take(struct races *races, uint32_t rank, uint64_t key)
{
    struct depot *depot = depots_find(&races->depots, key);
    if (depot)
        synchronisation_learn(races, rank, &depot->knowledge);
    return depot;
}

static uint64_t model_of_call(const struct races *races, const struct step *step)
{
    return races->inspection->defs->regions.items[step->at.region].model;
}

static void pass_message(struct races *races, uint32_t rank, const struct step *step)
{
    const struct record_SEND *record = STEP_FIELDS(step, SEND);
    bool sends = step->kind == EVENT_SEND;
    uint32_t peer = races_rank(races, rank, record->peer);
    if (peer == NO_RANK || sends != (step->phase == PHASE_BEGIN))
        return;
    uint64_t latest = KEY_OF(DEPOT_LATEST_MESSAGE, sends ? rank : peer, sends ? peer : rank);
    uint64_t key =
        KEY_OF(DEPOT_MESSAGE, latest, record->communicator, record->tag, record->sequence);
    if (sends) {
        give(races, rank, latest);
        if (record->sequence)
            give(races, rank, key);
    } else if (take(races, rank, key)) {
        depots_close(&races->depots, key);
    } else {
        take(races, rank, latest);
        races->doubt = races->doubt || !record->sequence ? races->doubt : OUT_OF_ORDER;
    }
}

static bool spreads(uint64_t operation)
{
    return operation == COLLECTIVE_BROADCAST || operation == COLLECTIVE_SCATTER ||
           operation == COLLECTIVE_SCATTERV;
}

static bool gathers(uint64_t operation)
{
    return operation == COLLECTIVE_REDUCE || operation == COLLECTIVE_GATHER ||
           operation == COLLECTIVE_GATHERV;
}

static uint64_t key_of_collective(const struct record_COLLECTIVE *record)
{
    return KEY_OF(DEPOT_COLLECTIVE, record->communicator, record->window, record->sequence);
}

static bool may_be_root(const struct races *races, uint32_t rank,
                        const struct record_COLLECTIVE *record)
{
    return record->root >= RANK_LIMIT || races_rank(races, rank, record->root) == rank;
}

static void leave_collective(struct races *races, uint32_t rank,
                             const struct record_COLLECTIVE *record)
{
    const struct defs *defs = races->inspection->defs;
    uint64_t key = key_of_collective(record);
    uint64_t size =
        defs->communicators
            .items[record->communicator ? record->communicator
                                        : defs->windows.items[record->window].communicator]
            .size;
    struct depot *depot = depots_find(&races->depots, key);
    if (!gathers(record->operation) || may_be_root(races, rank, record))
        take(races, rank, key);
    if (!depot || !record->sequence)
        return;
    if (record->operation == COLLECTIVE_BARRIER && !record->window && depot->givers < size &&
        trace_clock_count(races->inspection->report->trace) > 1 && !races->doubt)
        races->doubt = OUT_OF_ORDER;
    if (++depot->takers >= size)
        depots_close(&races->depots, key);
}

static void pass_collective(struct races *races, uint32_t rank, const struct step *step)
{
    const struct record_COLLECTIVE *record = STEP_FIELDS(step, COLLECTIVE);
    if (step->phase == PHASE_END && record->request) {
        uint64_t key = KEY_OF(rank, record->request);
        free((void *)map_remove(&races->meetings, key));
        map_put(&races->meetings, key,
                (uintptr_t)memcpy(NEW(struct record_COLLECTIVE), record, sizeof *record));
    } else if (step->phase == PHASE_END) {
        leave_collective(races, rank, record);
    } else {
        bool is_of_window =
            record->operation == COLLECTIVE_BARRIER || model_of_call(races, step) == MODEL_MPI;
        if (record->level & SYNC_MEMORY)
            endings_finish(races, rank,
                           (struct ending_filter){
                               is_of_window ? record->window : 0, model_of_call(races, step),
                               NO_RANK, is_of_window && record->window ? QUEUE_ALL : 0, false});
        if (!spreads(record->operation) || may_be_root(races, rank, record))
            give(races, rank, key_of_collective(record));
        else
            depots_give(&races->depots, key_of_collective(record), &(struct knowledge){0},
                        races->rank_count);
    }
}

static void end_request(struct races *races, uint32_t rank, uint64_t request)
{
    WEFT_SCOPED(memory_drop)
    struct record_COLLECTIVE *record = (void *)map_remove(&races->meetings, KEY_OF(rank, request));
    if (record)
        leave_collective(races, rank, record);
}

static uint64_t key_of_lock(const struct hold_of_part *hold, uint32_t target, bool is_shared)
{
    return KEY_OF(DEPOT_LOCK, hold->window, target, hold->id, is_shared);
}

static void take_lock(struct races *races, uint32_t rank, const struct hold_of_part *hold)
{
    take(races, rank, key_of_lock(hold, hold->target, false));
    if (hold->is_shared)
        return;
    take(races, rank, key_of_lock(hold, hold->target, true));
    take(races, rank, key_of_lock(hold, PEER_ALL, true));
}

enum cover synchronisation_cover(const struct actor *actor, uint64_t window, uint64_t target)
{
    VECTOR_EACH (hold, &actor->holds)
        if (hold->is_epoch && hold->window == window &&
            (hold->target == target || hold->target == PEER_ALL))
            return hold->is_shared ? COVER_SHARED : COVER_EXCLUSIVE;
    return COVER_NONE;
}

static void pass_lock(struct races *races, uint32_t rank, const struct step *step)
{
    const struct record_RMA_LOCK *record = STEP_FIELDS(step, RMA_LOCK);
    struct actor *actor = &races->actors[rank];
    struct hold_of_part given = {(uint32_t)record->window, (uint32_t)record->target, record->id,
                                 record->shared != 0, record->step == RMA_LOCK_REQUEST};
    struct hold_of_part *hold = &given;
    VECTOR_EACH (each, &actor->holds)
        if (each->window == given.window && each->target == given.target && each->id == given.id)
            hold = each;
    if (record->step == RMA_LOCK_REQUEST && step->phase == PHASE_END && hold == &given) {
        vector_push(&actor->holds, given);
    } else if (record->step == RMA_LOCK_ACQUIRE && step->phase == PHASE_END) {
        take_lock(races, rank, &given);
    } else if (record->step == RMA_LOCK_RELEASE && step->phase == PHASE_BEGIN) {
        if (model_orders_accesses(model_of_call(races, step)))
            endings_finish(
                races, rank,
                (struct ending_filter){0, model_of_call(races, step), NO_RANK, QUEUE_ALL, false});
        give(races, rank, key_of_lock(hold, hold->target, hold->is_shared));
        if (hold->is_epoch && !hold->is_shared) // for those who lock all targets
            give(races, rank, key_of_lock(hold, PEER_ALL, false));
    } else if (record->step == RMA_LOCK_RELEASE && hold != &given) {
        take_lock(races, rank, hold);
        *hold = actor->holds.items[--actor->holds.count];
    }
}

static void pass_completion(struct races *races, uint32_t rank, const struct step *step)
{
    const struct record_RMA_COMPLETE *record = STEP_FIELDS(step, RMA_COMPLETE);
    struct actor *actor = &races->actors[rank];
    uint64_t model = model_of_call(races, step);
    if (step->phase == PHASE_BEGIN && record->request) {
        endings_finish_request(races, rank, step);
    } else if (step->phase == PHASE_BEGIN) {
        endings_finish(races, rank,
                       (struct ending_filter){
                           record->window, model, races_rank(races, rank, record->target),
                           record->queue,
                           record->done != RMA_DONE_REMOTELY && !model_orders_accesses(model)});
    } else { // a lock that was only asked for has been granted by now
        VECTOR_EACH (hold, &actor->holds)
            if (hold->window == record->window)
                take_lock(races, rank, hold);
        VECTOR_EACH (glance, &actor->glances)
            races_observe(races, rank, *glance, false);
        // Another request's fetch may still be under way.
        actor->glances.count = record->request && races->marks.count ? actor->glances.count : 0;
    }
}

static void pass_notice(struct races *races, uint32_t rank, const struct step *step)
{
    const struct record_RMA_SYNC *record = STEP_FIELDS(step, RMA_SYNC);
    uint32_t peer = races_rank(races, rank, record->peer);
    if (record->kind == RMA_SYNC_NOTIFY_OUT && step->phase == PHASE_BEGIN && peer != NO_RANK) {
        // It does not overtake the writes before it. One to oneself says that reads have come.
        endings_finish(races, rank,
                       (struct ending_filter){0, model_of_call(races, step),
                                              peer == rank ? NO_RANK : peer, QUEUE_ALL,
                                              peer == rank});
        give(races, rank, KEY_OF(DEPOT_NOTICE, record->window, peer, record->id));
    } else if (record->kind == RMA_SYNC_NOTIFY_IN && step->phase == PHASE_END) {
        take(races, rank, KEY_OF(DEPOT_NOTICE, record->window, rank, record->id));
    } else if (record->kind == RMA_SYNC_MEMORY && step->phase == PHASE_END) {
        // It may be polling a flag of its own with plain loads.
        struct part *part = races_part(races, record->window, rank);
        if (part->has_news)
            races_observe(races, rank, (struct glance){part, 0, UINT64_MAX}, false);
        part->has_news = false;
    }
}

static struct pairing *pairing_of(struct races *races, uint64_t window, uint32_t origin,
                                  uint32_t target)
{
    uint64_t key = KEY_OF(window, origin, target);
    struct pairing *pairing = (struct pairing *)map_get(&races->pairings, key);
    if (!pairing) {
        pairing = NEW(struct pairing);
        map_put(&races->pairings, key, (uintptr_t)pairing);
    }
    return pairing;
}

static uint64_t key_of_step(const struct pairing *pairing, enum rma_group_step step,
                            uint64_t number)
{
    return KEY_OF(DEPOT_GROUP, (uintptr_t)pairing, step, number);
}

// An access happens after its target's post, though its call may have returned long before.
bool synchronisation_admit(struct races *races, struct access *access)
{
    const struct channel *channel = access->channel;
    struct pairing *pairing = (struct pairing *)map_get(
        &races->pairings, KEY_OF(channel->window, channel->origin, channel->target));
    if (!pairing || pairing->steps[RMA_GROUP_START] <= pairing->steps[RMA_GROUP_COMPLETE])
        return true;
    access->epoch = pairing->steps[RMA_GROUP_START];
    const struct depot *post =
        depots_find(&races->depots, key_of_step(pairing, RMA_GROUP_POST, access->epoch));
    if (post)
        knowledge_learn(&access->knows, &post->knowledge, races->rank_count);
    else
        vector_push(&pairing->early, access);
    return post;
}

static void post(struct races *races, uint32_t rank, struct pairing *pairing)
{
    uint64_t epoch = ++pairing->steps[RMA_GROUP_POST];
    size_t kept = 0;
    if (epoch > pairing->steps[RMA_GROUP_COMPLETE])
        give(races, rank, key_of_step(pairing, RMA_GROUP_POST, epoch));
    for (size_t i = 0; i < pairing->early.count; i++) {
        struct access *access = pairing->early.items[i];
        if (access->epoch > epoch) {
            pairing->early.items[kept++] = access;
            continue;
        }
        knowledge_learn(&access->knows, &races->actors[rank].knows, races->rank_count);
        races_enter(races, access);
    }
    pairing->early.count = kept;
}

static void take_and_close(struct races *races, uint32_t rank, uint64_t key)
{
    take(races, rank, key);
    depots_close(&races->depots, key);
}

static void pass_group_member(struct races *races, uint32_t rank, uint32_t peer,
                              const struct step *step)
{
    const struct record_RMA_GROUP_SYNC *record = STEP_FIELDS(step, RMA_GROUP_SYNC);
    bool begins = step->phase == PHASE_BEGIN;
    bool is_target = record->step == RMA_GROUP_POST || record->step == RMA_GROUP_WAIT ||
                     (record->step == RMA_GROUP_MEET && !begins);
    struct pairing *pairing =
        pairing_of(races, record->window, is_target ? peer : rank, is_target ? rank : peer);
    uint64_t *steps = pairing->steps;
    if (record->step == RMA_GROUP_POST && begins) {
        post(races, rank, pairing);
    } else if (record->step == RMA_GROUP_START && begins) {
        steps[RMA_GROUP_START]++;
    } else if (record->step == RMA_GROUP_COMPLETE && begins) {
        uint64_t epoch = ++steps[RMA_GROUP_COMPLETE];
        depots_close(&races->depots, key_of_step(pairing, RMA_GROUP_POST, epoch));
        give(races, rank, key_of_step(pairing, RMA_GROUP_COMPLETE, epoch));
    } else if (record->step == RMA_GROUP_WAIT && !begins) {
        take_and_close(races, rank,
                       key_of_step(pairing, RMA_GROUP_COMPLETE, ++steps[RMA_GROUP_WAIT]));
    } else if (record->step == RMA_GROUP_MEET && begins) {
        give(races, rank, key_of_step(pairing, RMA_GROUP_MEET, ++steps[RMA_GROUP_MEET]));
    } else if (record->step == RMA_GROUP_MEET) {
        take_and_close(races, rank, key_of_step(pairing, RMA_GROUP_MEET, ++pairing->met));
    }
}

static void pass_group(struct races *races, uint32_t rank, const struct step *step)
{
    const struct record_RMA_GROUP_SYNC *record = STEP_FIELDS(step, RMA_GROUP_SYNC);
    struct id_list *members = (struct id_list *)map_get(&races->groups, record->group);
    if (!members) {
        const struct def_communicator *row =
            &races->inspection->defs->communicators.items[record->group];
        members = NEW(struct id_list);
        members_parse(row->members, row->size, members);
        map_put(&races->groups, record->group, (uintptr_t)members);
    }
    if (record->step == RMA_GROUP_COMPLETE && step->phase == PHASE_BEGIN)
        endings_finish(races, rank,
                       (struct ending_filter){record->window, 0, NO_RANK, QUEUE_ALL, false});
    VECTOR_EACH (member, members)
        if (races_rank(races, rank, *member) != NO_RANK)
            pass_group_member(races, rank, races_rank(races, rank, *member), step);
}

void synchronisation_step(struct races *races, uint32_t rank, const struct step *step)
{
    const struct record_RMA_WAIT_CHANGE *change = STEP_FIELDS(step, RMA_WAIT_CHANGE);
    switch (step->kind) {
    case EVENT_SEND:
    case EVENT_RECEIVE:
        pass_message(races, rank, step);
        break;
    case EVENT_COLLECTIVE:
        pass_collective(races, rank, step);
        break;
    case EVENT_REQUEST_END:
        end_request(races, rank, STEP_FIELDS(step, REQUEST_END)->request);
        break;
    case EVENT_RMA_COMPLETE:
        pass_completion(races, rank, step);
        break;
    case EVENT_RMA_ORDER:
        endings_fence(races, rank, STEP_FIELDS(step, RMA_ORDER)->queue);
        break;
    case EVENT_RMA_LOCK:
        pass_lock(races, rank, step);
        break;
    case EVENT_RMA_SYNC:
        pass_notice(races, rank, step);
        break;
    case EVENT_RMA_GROUP_SYNC:
        pass_group(races, rank, step);
        break;
    case EVENT_RMA_WAIT_CHANGE:
        races_observe(races, rank,
                      (struct glance){races_part(races, change->window, rank), change->offset,
                                      change->offset + 1},
                      true);
        break;
    default:
        break;
    }
}

void synchronisation_fini(struct races *races)
{
    MAP_EACH (entry, &races->pairings) {
        struct pairing *pairing = (struct pairing *)entry->value;
        for (size_t i = 0; i < pairing->early.count; i++)
            races_free_access(pairing->early.items[i]);
        free((void *)pairing->early.items);
        free(pairing);
    }
    MAP_EACH (entry, &races->groups) {
        vector_fini((struct id_list *)entry->value);
        free((void *)entry->value);
    }
    MAP_EACH (entry, &races->meetings)
        free((void *)entry->value);
    map_fini(&races->pairings);
    map_fini(&races->groups);
    map_fini(&races->meetings);
    depots_fini(&races->depots);
}
