// When each access has finished, or has been put ahead of later ones.
#include "analysis/check/races.h"

static struct ending_mark *mark_share(struct ending_mark **place)
{
    if (!*place) {
        *place = NEW(struct ending_mark);
        (*place)->users = 1;
    }
    (*place)->users++;
    return *place;
}

void endings_drop(struct ending_mark *mark)
{
    if (mark && !--mark->users)
        free(mark);
}

static void mark_end(struct ending_mark **place, uint64_t now, bool is_firm)
{
    if (!*place)
        return;
    (*place)->at = now;
    (*place)->is_firm = is_firm;
    endings_drop(*place);
    *place = NULL;
}

static bool fetches(uint64_t operation)
{
    return operation != RMA_PUT && operation != RMA_ACCUMULATE && operation != RMA_INCREMENT;
}

static uint64_t model_of(const struct races *races, uint64_t window)
{
    return races->inspection->defs->windows.items[window].model;
}

// Whoever sees this write may rely on those that a fence has put ahead of it.
static void pass_fence(struct actor *actor, uint32_t target, uint64_t queue)
{
    for (size_t i = 0; actor->fenced && i < actor->channels.count; i++) {
        struct channel *channel = actor->channels.items[i];
        if (channel->fenced && channel->target == target && channel->queue == queue) {
            mark_end(&channel->fenced, actor->knows.now, false);
            actor->fenced--;
        }
    }
}

static void fence_channel(struct actor *actor, struct channel *channel)
{
    channel->fenced_at = actor->knows.now;
    if (!channel->fresh)
        return;
    actor->fenced += !channel->fenced;
    mark_end(&channel->fenced, actor->knows.now, false);
    channel->fenced = channel->fresh;
    channel->fresh = NULL;
}

void endings_open(struct races *races, struct access *access, const struct step *step,
                  uint32_t target)
{
    const struct record_RMA_ACCESS *record = STEP_FIELDS(step, RMA_ACCESS);
    struct actor *actor = &races->actors[access->knows.rank];
    struct channel wanted = {
        access->knows.rank,      (uint32_t)record->window,   target,
        (uint32_t)record->queue, fetches(record->operation), .is_listed = false};
    uint64_t key = KEY_OF(wanted.origin, wanted.window, target, wanted.queue, wanted.fetches);
    struct channel *channel = (struct channel *)map_get(&races->channels, key);
    if (!channel) {
        channel = memcpy(NEW(struct channel), &wanted, sizeof wanted);
        map_put(&races->channels, key, (uintptr_t)channel);
    }
    if (access->effect == EFFECT_WRITE || access->effect == EFFECT_ATOMIC_WRITE)
        pass_fence(actor, target, wanted.queue);
    access->channel = channel;
    access->is_done = record->done >= (channel->fetches ? RMA_DONE_LOCALLY : RMA_DONE_REMOTELY);
    access->is_in_line =
        record->done != RMA_ISSUED && model_orders_accesses(model_of(races, record->window));
    if (access->is_done)
        return;
    access->marks[0] = mark_share(&channel->fresh);
    if (!channel->is_listed)
        vector_push(&actor->channels, channel);
    channel->is_listed = true;
    if (access->is_in_line)
        fence_channel(actor, channel);
    if (!record->request)
        return;
    key = KEY_OF(inspection_process(races->inspection, step->at.thread), record->request,
                 channel->fetches);
    struct ending_mark *own = (struct ending_mark *)map_get(&races->marks, key);
    access->marks[1] = mark_share(&own);
    map_put(&races->marks, key, (uintptr_t)own);
}

static bool passes(const struct races *races, const struct channel *channel,
                   const struct ending_filter *filter)
{
    return (filter->window ? channel->window == filter->window
                           : model_of(races, channel->window) == filter->model) &&
           (filter->target == NO_RANK || channel->target == filter->target) &&
           (filter->queue == QUEUE_ALL || channel->queue == filter->queue) &&
           (channel->fetches || !filter->only_fetches);
}

void endings_finish(struct races *races, uint32_t rank, struct ending_filter filter)
{
    struct actor *actor = &races->actors[rank];
    size_t kept = 0;
    for (size_t i = 0; i < actor->channels.count; i++) {
        struct channel *channel = actor->channels.items[i];
        if (!passes(races, channel, &filter)) {
            actor->channels.items[kept++] = channel;
            continue;
        }
        actor->fenced -= channel->fenced != NULL;
        channel->finished_at = actor->knows.now;
        channel->is_listed = false;
        mark_end(&channel->fresh, actor->knows.now, true);
        mark_end(&channel->fenced, actor->knows.now, true);
    }
    actor->channels.count = kept;
}

void endings_finish_request(struct races *races, uint32_t rank, const struct step *step)
{
    const struct record_RMA_COMPLETE *record = STEP_FIELDS(step, RMA_COMPLETE);
    uint64_t process = inspection_process(races->inspection, step->at.thread);
    // A model that keeps the order of finished calls keeps that of finished requests too.
    bool ends_writes =
        record->done == RMA_DONE_REMOTELY || model_orders_accesses(model_of(races, record->window));
    for (unsigned is_fetch = 0; is_fetch < 2; is_fetch++) {
        struct ending_mark *mark = (struct ending_mark *)map_remove(
            &races->marks, KEY_OF(process, record->request, is_fetch));
        if (is_fetch || ends_writes)
            mark_end(&mark, races->actors[rank].knows.now, true);
        endings_drop(mark);
    }
}

void endings_fence(struct races *races, uint32_t rank, uint64_t queue)
{
    struct actor *actor = &races->actors[rank];
    for (size_t i = 0; i < actor->channels.count; i++)
        if (!actor->channels.items[i]->fetches && actor->channels.items[i]->queue == queue)
            fence_channel(actor, actor->channels.items[i]);
}

void endings_fini(struct races *races)
{
    MAP_EACH (entry, &races->channels) {
        struct channel *channel = (struct channel *)entry->value;
        endings_drop(channel->fresh);
        endings_drop(channel->fenced);
        free(channel);
    }
    MAP_EACH (entry, &races->marks)
        endings_drop((struct ending_mark *)entry->value);
    map_fini(&races->channels);
    map_fini(&races->marks);
}
