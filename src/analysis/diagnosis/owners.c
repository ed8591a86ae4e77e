// What activities and waits are called in a diagnosis.
#include "analysis/diagnosis/inquiry.h"
#include "trace/edges/marks.h"

#include <xxhash.h>

const char *wait_word(enum wait_kind kind)
{
    static const char *const words[WAIT_KIND_LIMIT] = {
        [WAIT_LATE_SENDER] = "late_sender",
        [WAIT_LATE_RECEIVER] = "late_receiver",
        [WAIT_BARRIER] = "barrier",
        [WAIT_ALL_TO_ALL] = "all_to_all",
        [WAIT_LATE_BROADCAST] = "late_broadcast",
        [WAIT_EARLY_REDUCE] = "early_reduce",
        [WAIT_EARLY_SCAN] = "early_scan",
        [WAIT_INIT] = "init",
        [WAIT_FINALIZE] = "finalize",
        [WAIT_CREATE] = "create",
        [WAIT_FREE] = "free",
        [WAIT_FENCE] = "fence",
        [WAIT_LATE_POST] = "late_post",
        [WAIT_EARLY_WAIT] = "early_wait",
        [WAIT_PAIRWISE] = "pairwise_sync",
        [WAIT_NOTIFICATION] = "notification",
        [WAIT_CHANGE] = "change",
        [WAIT_PROGRESS] = "progress",
        [WAIT_LOCK] = "lock",
        [WAIT_CONDITION] = "condition",
        [WAIT_SEMAPHORE] = "semaphore",
        [WAIT_FUTEX] = "futex",
        [WAIT_JOIN] = "join",
        [WAIT_TASK_WAIT] = "task_wait",
        [WAIT_DEPENDENCE] = "dependence",
        [WAIT_NO_TASK] = "no_task",
        [WAIT_IDLE] = "idle",
        [WAIT_BARRIER_COMPLETION] = "barrier_completion",
        [WAIT_ALL_TO_ALL_COMPLETION] = "all_to_all_completion",
        [WAIT_TASK_BLOCKED] = "task_blocked",
        [WAIT_TASK_READY] = "task_ready",
    };
    return kind < WAIT_KIND_LIMIT && words[kind] ? words[kind] : "unknown";
}

const char *wait_detail_word(enum wait_detail detail)
{
    static const char *const words[DETAIL_LIMIT] = {
        [DETAIL_WRONG_ORDER_SAME_SOURCE] = "wrong_order_same_source",
        [DETAIL_WRONG_ORDER_OTHER_SOURCE] = "wrong_order_other_source",
        [DETAIL_EXPLICIT] = "explicit",
        [DETAIL_IMPLICIT] = "implicit",
        [DETAIL_EARLY_FENCE] = "early_fence",
        [DETAIL_EARLY_TRANSFER] = "early_transfer",
        [DETAIL_LATE_COMPLETE] = "late_complete",
        [DETAIL_LIMITED_PARALLELISM] = "limited_parallelism",
    };
    return detail < DETAIL_LIMIT ? words[detail] : NULL;
}

static const struct def_region *region_at(const struct inquiry *inquiry, uint32_t id)
{
    return &inquiry->defs->regions.items[id];
}

// The site in the program's code that stands for being in `leaf` under the traced `function`. A
// call's own site is better if the function that made it took no events, but not if it lies in a
// library, or if that function jumped to the call and so left its caller's address.
static uint32_t owning_site(const struct inquiry *inquiry, uint32_t function, uint32_t caller,
                            uint32_t site)
{
    const struct defs *defs = inquiry->defs;
    const struct def_site *at = &defs->sites.items[site];
    if (!text_or_null(at->function))
        return 0;
    if (!function)
        return site;
    return defs->modules.items[at->module].probed &&
                   strcmp(at->function, region_at(inquiry, function)->name) != 0 &&
                   compare_texts(at->function, region_at(inquiry, caller)->name) != 0
               ? site
               : 0;
}

struct waiting waiting_at(struct inquiry *inquiry, const struct spot *spot)
{
    const struct def_region *call = region_at(inquiry, spot->call);
    uint32_t site = spot->site ? spot->site : (uint32_t)call->site;
    struct location at = location_of_call(inquiry->report, inquiry->defs, site, false);
    bool is_by_site = owning_site(inquiry, spot->function, spot->caller, site) ||
                      (call->role >= ROLE_PARALLEL && at.function);
    return (struct waiting){
        .kind = wait_word(spot->kind),
        .detail = wait_detail_word(spot->detail),
        .model = spot->call ? model_word(call->model) : NULL,
        .call = spot->call != spot->function ? text_or_null(call->name) : NULL,
        .function =
            is_by_site ? at.function : text_or_null(region_at(inquiry, spot->function)->name),
        .at = at,
        .of_tasks = spot->kind >= WAIT_TASK_BLOCKED,
    };
}

struct location topic_location(struct inquiry *inquiry, uint32_t topic)
{
    const struct owner *owner = &inquiry->owners.items[inquiry->activities[topic].owner];
    const struct def_region *leaf = region_at(inquiry, activity_of(inquiry, topic)->leaf);
    struct location at = location_of(inquiry->defs, leaf->site);
    bool is_near = activity_leads_to_call(inquiry, activity_of(inquiry, topic));
    return leaf->role != ROLE_FUNCTION && at.line &&
                   (is_near || !compare_texts(at.function, owner->name))
               ? location_labelled(inquiry->report, inquiry->defs, leaf->site)
               : owner->at;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), seed) : seed;
}

// A function's own site replaces that of a call or a construct in it.
static uint32_t owner_named(struct inquiry *inquiry, struct map *known, const char *name,
                            uint64_t site, bool is_own_site)
{
    const struct def_site *at = &inquiry->defs->sites.items[site];
    uint64_t key = hash_text(name, at->module), entry = map_get(known, key);
    if (!entry) {
        vector_push(&inquiry->owners, (struct owner){.name = name});
        entry = 2 * inquiry->owners.count;
    }
    struct owner *owner = &inquiry->owners.items[entry / 2 - 1];
    if (site && (!owner->at.label || (is_own_site && !(entry & 1))))
        owner->at = location_labelled(inquiry->report, inquiry->defs, site);
    map_put(known, key, entry | is_own_site);
    return (uint32_t)(entry / 2 - 1);
}

static uint32_t owner_of(struct inquiry *inquiry, struct map *known,
                         const struct activity *activity)
{
    const struct def_region *leaf = region_at(inquiry, activity->leaf);
    const struct def_region *function = region_at(inquiry, activity->function);
    if (activity_leads_to_call(inquiry, activity))
        return OWNER_UNNAMED;
    const char *inside = text_or_null(inquiry->defs->sites.items[leaf->site].function);
    if (inside && leaf->role != ROLE_FUNCTION &&
        (leaf->role >= ROLE_PARALLEL ||
         owning_site(inquiry, activity->function, activity->caller, (uint32_t)leaf->site)))
        return owner_named(inquiry, known, inside, leaf->site, false);
    if (activity->function)
        return owner_named(inquiry, known, function->name, function->site, true);
    if (activity->leaf && activity->effort == EFFORT_COMPUTE)
        return owner_named(inquiry, known, leaf->name, 0, false);
    return OWNER_UNNAMED;
}

void owners_find(struct inquiry *inquiry)
{
    WEFT_SCOPED(map_fini) struct map known = {0};
    WEFT_SCOPED(map_fini) struct map topics = {0};
    const char *const fixed[] = {"(unnamed code)",
                                 inquiry->report->run.tool ? "(tracing)" : "(Weft)",
                                 "(not measured)", "(starting)"};
    size_t count = inquiry->course.activities.count;
    inquiry->activities = memory_zeroed(count, sizeof *inquiry->activities);
    for (uint32_t id = 0; id < COUNT_OF(fixed); id++) {
        vector_push(&inquiry->owners, (struct owner){.name = fixed[id]});
        inquiry->activities[id] = (struct activity_facts){id, id, id};
    }
    map_put(&topics, key_with(0, EFFORT_COMPUTE), 1);
    for (uint32_t id = COUNT_OF(fixed); id < count; id++) {
        const struct activity *activity = activity_of(inquiry, id);
        const struct def_region *leaf = region_at(inquiry, activity->leaf);
        uint32_t owner = owner_of(inquiry, &known, activity);
        uint64_t key = key_with((uint64_t)owner << 32 | activity->leaf, activity->effort);
        if (!map_get(&topics, key))
            map_put(&topics, key, id + 1);
        inquiry->activities[id] = (struct activity_facts){
            .topic = (uint32_t)map_get(&topics, key) - 1,
            .owner = owner,
            .actor = effort_is_useful(activity->effort)
                         ? owner
                         : owner_named(inquiry, &known, leaf->name ? leaf->name : "", 0, false)};
    }
}
