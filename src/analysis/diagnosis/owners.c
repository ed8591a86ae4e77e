// What activities and waits are called in a diagnosis.
#include "analysis/diagnosis/inquiry.h"
#include "totals/family.h"
#include "trace/edges/marks.h"

#define MOST_JUMPS 6 // tail calls in a row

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
        [WAIT_NOT_PAIRED] = "not_paired",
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

bool is_outlined(const char *name)
{
    return name && (*name == '.' || strstr(name, "_omp_fn.") || strstr(name, "omp_outlined"));
}

// For each function that calls a runtime, the few that lie above it on any call path.
static void find_callers(struct inquiry *inquiry)
{
    const struct tables *whole = &inquiry->report->basis->whole;
    const struct total_paths *paths = TABLE_ROWS(whole, paths);
    WEFT_SCOPED(memory_drop)
    uint64_t *names = memory_zeroed(inquiry->defs->regions.count, sizeof *names);
    for (uint32_t id = 1; id < inquiry->defs->regions.count; id++)
        names[id] = family_hash_text(region_at(inquiry, id)->name, 0);
    for (size_t number = 1; number <= TABLE_COUNT(whole, paths); number++) {
        const struct total_paths *path = &paths[number - 1];
        if (!path->parent || region_at(inquiry, (uint32_t)path->region)->role == ROLE_FUNCTION)
            continue;
        path = &paths[path->parent - 1];
        uint64_t function = names[path->region];
        for (size_t jumps = 0; jumps < MOST_JUMPS && path->parent; jumps++) {
            path = &paths[path->parent - 1];
            map_put(&inquiry->callers, key_with(function, names[path->region]), 1);
        }
    }
}

// Whether `function` got to the call by jumps, so that the site is in one of its callers.
static bool is_jumped_from(const struct inquiry *inquiry, uint32_t function, uint32_t caller,
                           const struct def_site *at)
{
    const char *name = region_at(inquiry, function)->name;
    return function && text_or_null(at->function) && strcmp(at->function, name) != 0 &&
           !is_outlined(name) &&
           (!compare_texts(at->function, region_at(inquiry, caller)->name) ||
            map_get(&inquiry->callers,
                    key_with(family_hash_text(name, 0), family_hash_text(at->function, 0))));
}

// The site in the program's code that stands for being in `leaf` under the traced `function`. A
// call's own site is better if the function that made it took no events, but not if it lies in a
// library, or if that function jumped to the call.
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
                   !is_jumped_from(inquiry, function, caller, at)
               ? site
               : 0;
}

struct spot spot_of_place(const struct inquiry *inquiry, uint32_t place)
{
    const struct place *places = inquiry->course.places.items, *at = &places[place];
    struct spot spot = {.site = at->site};
    at = at->region ? at : &places[at->parent];
    spot.call = at->region;
    for (; at != places && !spot.caller; at = &places[at->parent])
        if (region_at(inquiry, at->region)->role == ROLE_FUNCTION)
            *(spot.function ? &spot.caller : &spot.function) = at->region;
    return spot;
}

struct waiting waiting_at(struct inquiry *inquiry, const struct spot *spot)
{
    const struct defs *defs = inquiry->defs;
    const struct def_region *call = region_at(inquiry, spot->call);
    const struct def_region *function = region_at(inquiry, spot->function);
    uint32_t site = spot->site ? spot->site : (uint32_t)call->site;
    bool is_construct =
        call->role >= ROLE_PARALLEL && text_or_null(defs->sites.items[site].function);
    bool is_by_site = is_construct || owning_site(inquiry, spot->function, spot->caller, site);
    // The function's first line says more than its caller's, or than none.
    if (!is_by_site && defs->sites.items[function->site].line &&
        (!defs->sites.items[site].line ||
         is_jumped_from(inquiry, spot->function, spot->caller, &defs->sites.items[site])))
        site = (uint32_t)function->site;
    struct location at = location_of_call(inquiry->report, defs, site, false);
    return (struct waiting){
        .kind = wait_word(spot->kind),
        .detail = wait_detail_word(spot->detail),
        .model = spot->call ? model_word(call->model) : NULL,
        .call = spot->call != spot->function ? text_or_null(call->name) : NULL,
        .function = is_by_site ? at.function : text_or_null(function->name),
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

// A function's own site replaces that of a call or a construct in it.
static uint32_t owner_named(struct inquiry *inquiry, struct map *known, const char *name,
                            uint64_t site, bool is_own_site)
{
    const struct def_site *at = &inquiry->defs->sites.items[site];
    uint64_t key = family_hash_text(name, at->module), entry = map_get(known, key);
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

// Clang's names for outlined bodies say nothing, and recur in each file, so those go by their
// constructs. Returns each one's site, by region.
static uint32_t *find_constructs(const struct inquiry *inquiry)
{
    const struct defs *defs = inquiry->defs;
    const struct tables *whole = &inquiry->report->basis->whole;
    const struct total_paths *paths = TABLE_ROWS(whole, paths);
    uint32_t *sites = memory_zeroed(defs->regions.count, sizeof *sites);
    for (const struct total_paths *path = paths; path < paths + TABLE_COUNT(whole, paths); path++) {
        const char *name = region_at(inquiry, (uint32_t)path->region)->name;
        if (!path->parent || !name || *name != '.')
            continue;
        uint32_t above = (uint32_t)paths[path->parent - 1].region;
        const struct def_region *construct = region_at(inquiry, above);
        sites[path->region] =
            construct->role >= ROLE_PARALLEL ? (uint32_t)construct->site : sites[above];
    }
    return sites;
}

static uint32_t owner_of(struct inquiry *inquiry, struct map *known, const uint32_t *constructs,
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
    uint32_t construct = constructs[activity->function];
    const char *around = text_or_null(inquiry->defs->sites.items[construct].function);
    if (around)
        return owner_named(inquiry, known, around, construct, false);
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
    WEFT_SCOPED(memory_drop) uint32_t *constructs = find_constructs(inquiry);
    find_callers(inquiry);
    inquiry->activities = memory_zeroed(count, sizeof *inquiry->activities);
    for (uint32_t id = 0; id < COUNT_OF(fixed); id++) {
        vector_push(&inquiry->owners, (struct owner){.name = fixed[id]});
        inquiry->activities[id] = (struct activity_facts){id, id, id};
    }
    map_put(&topics, key_with(0, EFFORT_COMPUTE), 1);
    for (uint32_t id = COUNT_OF(fixed); id < count; id++) {
        const struct activity *activity = activity_of(inquiry, id);
        const struct def_region *leaf = region_at(inquiry, activity->leaf);
        uint32_t owner = owner_of(inquiry, &known, constructs, activity);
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
