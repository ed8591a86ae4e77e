// Plans one-sided accesses and their completions.
//
// A recorded completion covers all earlier accesses of a window, target or queue, where OTF2 wants
// a record for each. Going through a process's facts from the last to the first, it is enough to
// keep the next completion of each scope, however many accesses are under way.
#include "format/traffic.h"
#include "output/otf2/plan.h"

#include <math.h>

struct moment {
    uint64_t time, spot; // the spot is 0 for never
};

struct completions {
    struct moment local, remote;
};

struct sweep {
    struct map scopes; // an index into `next`, plus 1
    VECTOR(struct completions) next;
    struct completions own; // of the access that comes next
};

void access_add_fact(struct archive *archive, const struct fact *fact, const struct fact *own)
{
    struct fact added = own ? *own : *fact;
    added.key[0] = subject_key(SUBJECT_ACCESSES, process_of(archive, spot_thread(fact->end)));
    added.key[1] = ~fact->time;
    added.key[2] = ~fact->end;
    added.key[3] = !own;
    sorter_add(&archive->subjects, &added);
}

static void plan_transfer(struct planner *planner, const struct record_RMA_ACCESS *access,
                          struct fact *fact)
{
    struct archive *archive = planner->archive;
    struct planned *record = &fact->record;
    planner_learn_role(planner, access->operation >= RMA_ACCUMULATE ? OTF2_REGION_ROLE_ATOMIC
                                                                    : OTF2_REGION_ROLE_RMA);
    record->ref = window_of_row(archive, access->window, 0);
    record->peer = window_rank(archive, record->ref, access->target);
    if (record->peer == NO_REF || access->operation >= RMA_OPERATION_LIMIT) {
        archive->omitted[OMITTED_UNPLACED]++;
        return;
    }
    bool units_differ = map_get(&archive->window_units, access->window) == UNITS_DIFFER;
    record->id = ++archive->processes[planner->process].operations;
    record->operation = (uint8_t)access->operation;
    record->bytes = access->bytes;
    record->tag = access->extent == access->bytes ? 0 : (uint32_t)fmin(access->extent, UINT32_MAX);
    record->offset = units_differ ? NO_OFFSET : access->offset;
    record->inner = access->inner;
    fact->access.window = (uint32_t)access->window;
    fact->access.target = (uint32_t)access->target;
    fact->queue = access->queue;
    fact->done = access->done < RMA_DONE_REMOTELY ? access->done : RMA_DONE_REMOTELY;
    if (access->request)
        request_start(planner, access->request, fact);
    else
        access_add_fact(archive, fact, NULL);
}

static void plan_completion(struct planner *planner, const struct record_RMA_COMPLETE *complete,
                            struct fact *fact)
{
    fact->access.window = (uint32_t)complete->window;
    fact->access.target = (uint32_t)complete->target;
    fact->queue = complete->queue;
    fact->done = complete->done < RMA_DONE_REMOTELY ? complete->done : RMA_DONE_REMOTELY;
    if (complete->request)
        request_end(planner, complete->request, fact);
    else
        access_add_fact(planner->archive, fact, NULL);
}

// A lock is asked for at the start of its call, and all else is known at the end.
static void plan_lock(struct planner *planner, const struct record_RMA_LOCK *lock, uint64_t model)
{
    struct archive *archive = planner->archive;
    struct planned record = {.order = planner->spot,
                             .id = lock->id,
                             .ref = window_or_world(archive, lock->window, planner->thread, model),
                             .operation = (uint8_t)lock->step,
                             .flags = lock->shared != 0};
    record.peer = window_rank(archive, record.ref, lock->target);
    if (record.ref == NO_REF || lock->step > RMA_LOCK_RELEASE)
        archive->omitted[OMITTED_UNPLACED]++;
    else
        plan_add(archive, lock->step == RMA_LOCK_REQUEST ? planner_start(planner) : planner->spot,
                 PLANNED_RMA_LOCK, &record);
}

void plan_access(struct planner *planner, const struct event_batch *batch,
                 const struct event *event)
{
    if (event->kind < EVENT_WINDOW_CREATE || event->kind > EVENT_RMA_LOCK)
        return;
    struct archive *archive = planner->archive;
    struct fact fact = planner_fact(planner, event);
    fact.model = archive->defs->regions.items[vector_last(&planner->calls)->region].model;
    switch (event->kind) {
    case EVENT_WINDOW_CREATE: {
        uint32_t ref = window_of_row(archive, EVENT_FIELDS(batch, event, WINDOW_CREATE)->window, 0);
        if (ref != NO_REF)
            archive->windows.items[ref].has_lifetime = true;
        break;
    }
    case EVENT_WINDOW_FREE: { // nothing is under way in a window that is gone
        struct record_RMA_COMPLETE all = {EVENT_FIELDS(batch, event, WINDOW_FREE)->window, PEER_ALL,
                                          RMA_DONE_LOCALLY, 0, QUEUE_ALL};
        if (all.window)
            plan_completion(planner, &all, &fact);
        break;
    }
    case EVENT_RMA_ACCESS:
        plan_transfer(planner, EVENT_FIELDS(batch, event, RMA_ACCESS), &fact);
        break;
    case EVENT_RMA_COMPLETE:
        plan_completion(planner, EVENT_FIELDS(batch, event, RMA_COMPLETE), &fact);
        break;
    case EVENT_RMA_LOCK:
        plan_lock(planner, EVENT_FIELDS(batch, event, RMA_LOCK), fact.model);
        break;
    default:
        break;
    }
}

static void keep_earlier(struct moment *kept, struct moment other)
{
    if (other.spot && (!kept->spot || other.time < kept->time ||
                       (other.time == kept->time && other.spot < kept->spot)))
        *kept = other;
}

static void note_completion(struct completions *completions, const struct fact *fact)
{
    struct moment moment = {fact->time, fact->end};
    if (fact->done >= RMA_DONE_LOCALLY)
        keep_earlier(&completions->local, moment);
    if (fact->done == RMA_DONE_REMOTELY)
        keep_earlier(&completions->remote, moment);
}

// Window 0 stands for all of a model's.
static uint64_t scope_key(uint32_t window, uint8_t model, uint32_t target, uint64_t queue)
{
    return KEY_OF(window ? window : (uint64_t)model << 32, target, queue);
}

static struct completions *scope_of(struct sweep *sweep, const struct fact *fact)
{
    uint64_t key = scope_key(fact->access.window, fact->model, fact->access.target, fact->queue);
    uint32_t index = ref_get(&sweep->scopes, key);
    if (index == NO_REF) {
        index = ref_put(&sweep->scopes, key, sweep->next.count);
        vector_extend(&sweep->next, (size_t)index + 1);
    }
    return &sweep->next.items[index];
}

static struct completions completions_of(const struct sweep *sweep, const struct fact *access)
{
    struct completions found = sweep->own;
    note_completion(&found, access);
    for (unsigned any = 0; sweep->next.count && any < 8; any++) {
        uint32_t index =
            ref_get(&sweep->scopes, scope_key(any & 1 ? 0 : access->access.window, access->model,
                                              any & 2 ? PEER_ALL : access->access.target,
                                              any & 4 ? QUEUE_ALL : access->queue));
        if (index != NO_REF) {
            keep_earlier(&found.local, sweep->next.items[index].local);
            keep_earlier(&found.remote, sweep->next.items[index].remote);
        }
    }
    return found;
}

static void join_access(struct archive *archive, const struct sweep *sweep,
                        const struct fact *access)
{
    struct completions done = completions_of(sweep, access);
    if (!done.local.spot) {
        archive->omitted[OMITTED_ACCESSES]++;
        return;
    }
    bool blocks = access->done >= RMA_DONE_LOCALLY;
    // As in Score-P, a get that did not block has both completions at once, and another only one.
    if (access->record.operation == RMA_GET)
        done.remote = blocks ? (struct moment){0} : done.local;
    plan_add(archive, access->start, PLANNED_ACCESS, &access->record);
    if (access->poll && done.local.spot == sweep->own.local.spot)
        plan_add(archive, access->poll, PLANNED_ACCESS_TEST, &access->record);
    plan_add(archive, done.local.spot, blocks ? PLANNED_DONE_BLOCKING : PLANNED_DONE_LOCALLY,
             &access->record);
    if (done.remote.spot)
        plan_add(archive, done.remote.spot, PLANNED_DONE_REMOTELY, &access->record);
}

void accesses_join(struct archive *archive)
{
    struct sweep sweep = {0};
    const struct fact *fact = sorter_peek(&archive->subjects);
    for (uint64_t subject = fact->key[0]; fact && fact->key[0] == subject;
         sorter_pop(&archive->subjects), fact = sorter_peek(&archive->subjects)) {
        if (!fact->key[3]) {
            note_completion(&sweep.own, fact);
        } else if (fact->event != EVENT_RMA_ACCESS) {
            note_completion(scope_of(&sweep, fact), fact);
        } else {
            join_access(archive, &sweep, fact);
            sweep.own = (struct completions){0};
        }
    }
    map_fini(&sweep.scopes);
    vector_fini(&sweep.next);
}
