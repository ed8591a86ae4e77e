// Gives numbers to activities and places, for several threads at once. Each has a cache of its own
// in front of the shared tables.
#pragma once

#include "base/map.h"
#include "trace/edges/course.h"

#include <pthread.h>

#define MOST_ACTIVITIES (1u << 20)
#define MOST_PLACES (1u << 20)

struct labels {
    struct course *course;
    pthread_mutex_t lock;
    struct map activities, places;
};

struct recent_activity {
    uint64_t owner; // 1 + the function, the caller and the context that it last had
    uint32_t activity;
};

struct recent_place {
    uint32_t parent, place;
};

struct label_cache {
    struct labels *labels;
    struct recent_activity *recent;     // by leaf
    struct recent_place *recent_places; // by region
    struct map activities, places;
};

void labels_init(struct labels *labels, struct course *course);
void labels_fini(struct labels *labels);
void label_cache_init(struct label_cache *cache, struct labels *labels);
void label_cache_fini(struct label_cache *cache);

enum effort region_effort(const struct def_region *region);

// Past their limits, new activities become 0 and new places their parent.
uint32_t label_any_activity(struct label_cache *cache, struct activity activity);
// One of `region` and `site` is 0.
uint32_t label_place(struct label_cache *cache, uint32_t parent, uint32_t region, uint32_t site);

// For an activity whose effort is its leaf's own.
static inline uint32_t label_activity(struct label_cache *cache, struct activity activity)
{
    struct recent_activity *recent = &cache->recent[activity.leaf];
    uint64_t owner =
        1 + ((uint64_t)activity.function << 32 | activity.caller << 8 | activity.context);
    if (__builtin_expect(recent->owner != owner, 0))
        *recent = (struct recent_activity){owner, label_any_activity(cache, activity)};
    return recent->activity;
}

static inline uint32_t label_region_place(struct label_cache *cache, uint32_t parent,
                                          uint32_t region)
{
    struct recent_place *recent = &cache->recent_places[region];
    if (__builtin_expect(recent->parent != parent || !recent->place, 0))
        *recent = (struct recent_place){parent, label_place(cache, parent, region, 0)};
    return recent->place;
}
