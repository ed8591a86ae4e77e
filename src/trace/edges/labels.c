#include "trace/edges/labels.h"

#include "trace/edges/marks.h"

static uint64_t activity_key(struct activity activity)
{
    return key_with((uint64_t)activity.function << 32 | activity.leaf,
                    (uint64_t)activity.caller << 16 | activity.context << 8 | activity.effort);
}

void labels_init(struct labels *labels, struct course *course)
{
    *labels = (struct labels){.course = course};
    pthread_mutex_init(&labels->lock, NULL);
    vector_push(&course->places, (struct place){0});
    vector_push(&course->activities, (struct activity){0});
    map_put(&labels->activities, activity_key((struct activity){0}), 1);
    vector_push(&course->activities, (struct activity){.effort = EFFORT_WEFT});
    vector_push(&course->activities, (struct activity){.effort = EFFORT_UNMEASURED});
    vector_push(&course->activities, (struct activity){.effort = EFFORT_RUNTIME});
}

void labels_fini(struct labels *labels)
{
    pthread_mutex_destroy(&labels->lock);
    map_fini(&labels->activities);
    map_fini(&labels->places);
}

void label_cache_init(struct label_cache *cache, struct labels *labels)
{
    *cache = (struct label_cache){
        .labels = labels,
        .recent = memory_zeroed(labels->course->defs->regions.count, sizeof *cache->recent),
        .recent_places =
            memory_zeroed(labels->course->defs->regions.count, sizeof *cache->recent_places)};
}

void label_cache_fini(struct label_cache *cache)
{
    free(cache->recent);
    free(cache->recent_places);
    map_fini(&cache->activities);
    map_fini(&cache->places);
}

enum effort region_effort(const struct def_region *region)
{
    if (region->model == MODEL_TOOL)
        return EFFORT_WEFT;
    if (region->state == STATE_RUNNING)
        return EFFORT_COMPUTE;
    if (region->state == STATE_IO)
        return EFFORT_IO;
    if (region->state == STATE_SLEEP)
        return EFFORT_SLEEP;
    return model_communicates(region->model) ? EFFORT_COMMUNICATION : EFFORT_RUNTIME;
}

uint32_t label_any_activity(struct label_cache *cache, struct activity activity)
{
    uint64_t key = activity_key(activity);
    uint32_t known = (uint32_t)map_get(&cache->activities, key);
    if (known || activity.effort == EFFORT_WEFT)
        return known ? known - 1 : ACTIVITY_WEFT;
    struct labels *labels = cache->labels;
    pthread_mutex_lock(&labels->lock);
    known = (uint32_t)map_get(&labels->activities, key);
    if (!known && labels->course->activities.count < MOST_ACTIVITIES) {
        vector_push(&labels->course->activities, activity);
        known = (uint32_t)labels->course->activities.count;
        map_put(&labels->activities, key, known);
    }
    pthread_mutex_unlock(&labels->lock);
    if (known)
        map_put(&cache->activities, key, known);
    return known ? known - 1 : 0;
}

uint32_t label_place(struct label_cache *cache, uint32_t parent, uint32_t region, uint32_t site)
{
    uint64_t key = (uint64_t)parent << 32 | (region ? region : site | 1u << 31);
    uint32_t id = (uint32_t)map_get(&cache->places, key);
    if (id)
        return id;
    struct labels *labels = cache->labels;
    pthread_mutex_lock(&labels->lock);
    id = (uint32_t)map_get(&labels->places, key);
    if (!id && labels->course->places.count < MOST_PLACES) {
        id = (uint32_t)labels->course->places.count;
        vector_push(&labels->course->places, (struct place){parent, region, site});
        map_put(&labels->places, key, id);
    }
    pthread_mutex_unlock(&labels->lock);
    if (id)
        map_put(&cache->places, key, id);
    return id ? id : parent;
}
