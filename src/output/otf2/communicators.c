// Groups, communicators and windows, and the step from world ranks to their own.
#include "format/members.h"
#include "format/traffic.h"
#include "output/otf2/archive.h"

#include <xxhash.h>

#define MAX_MEMBERS (1u << 24) // of all different groups together

static bool is_of_threads(OTF2_Paradigm paradigm)
{
    return paradigm == OTF2_PARADIGM_OPENMP || paradigm == OTF2_PARADIGM_PTHREAD;
}

static uint64_t place_key(uint32_t group, uint64_t member)
{
    return (uint64_t)group << 32 | member;
}

static uint32_t add_group(struct archive *archive, struct group group)
{
    vector_push(&archive->groups, group);
    return (uint32_t)archive->groups.count - 1;
}

// The members of a paradigm's groups are indexes into a list of locations, which comes first.
static void list_locations(struct archive *archive, OTF2_Paradigm paradigm)
{
    if (archive->listed_paradigms >> paradigm & 1)
        return;
    archive->listed_paradigms |= UINT64_C(1) << paradigm;
    size_t count = is_of_threads(paradigm) ? archive->locations.count : archive->ranks;
    uint64_t *ids = memory_zeroed(count, sizeof *ids);
    for (size_t i = 0; i < count; i++)
        ids[i] = is_of_threads(paradigm) ? archive->locations.items[i].id : i;
    add_group(archive,
              (struct group){OTF2_GROUP_TYPE_COMM_LOCATIONS, paradigm, (uint32_t)count, ids});
}

static uint32_t group_of(struct archive *archive, OTF2_Paradigm paradigm, const uint64_t *members,
                         size_t count)
{
    uint64_t hash = XXH3_64bits_withSeed(members, count * sizeof *members, paradigm);
    uint32_t ref = ref_get(&archive->groups_by_hash, hash);
    if (ref != NO_REF || archive->places_in_groups.count + count > MAX_MEMBERS)
        return ref;
    list_locations(archive, paradigm);
    ref = ref_put(&archive->groups_by_hash, hash, archive->groups.count);
    struct group group = {OTF2_GROUP_TYPE_COMM_GROUP, paradigm, (uint32_t)count,
                          memory_zeroed(count, sizeof *members)};
    for (size_t i = 0; i < count; i++) {
        group.members[i] = members[i];
        if (!is_of_threads(paradigm))
            ref_put(&archive->places_in_groups, place_key(ref, members[i]), i);
    }
    return add_group(archive, group);
}

static const struct job *job_of_row(const struct archive *archive, uint64_t row)
{
    uint32_t job = ref_get(&archive->jobs_by_id, archive->defs->communicators.items[row].job);
    return job == NO_REF ? NULL : &archive->jobs.items[job];
}

// The group of the row's members from `first` up to `end`.
static uint32_t group_of_members(struct archive *archive, uint64_t id, uint64_t first, uint64_t end)
{
    const struct def_communicator *row = &archive->defs->communicators.items[id];
    const struct job *job = job_of_row(archive, id);
    struct id_list ranks = {0};
    bool known = id && job && model_communicates(row->model) && row->size <= job->ranks &&
                 members_parse(row->members, row->size, &ranks) && end <= ranks.count;
    WEFT_SCOPED(memory_drop) uint64_t *members = memory_zeroed(ranks.count, sizeof *members);
    for (size_t i = first; known && i < end; i++) {
        known = ranks.items[i] < job->ranks;
        members[i - first] = job->first + ranks.items[i];
    }
    vector_fini(&ranks);
    return known ? group_of(archive, model_paradigm(row->model), members, end - first) : NO_REF;
}

uint32_t group_of_row(struct archive *archive, uint64_t row)
{
    // NO_REF is worth remembering too.
    if (!map_get(&archive->groups_by_row, row))
        ref_put(&archive->groups_by_row, row,
                group_of_members(archive, row, 0, archive->defs->communicators.items[row].size));
    return ref_get(&archive->groups_by_row, row);
}

static bool is_inter(const struct communicator *communicator)
{
    return communicator->groups[1] != NO_REF;
}

static void resolve(struct archive *archive, uint32_t id)
{
    const struct def_communicator *row = &archive->defs->communicators.items[id];
    struct communicator communicator = {id, {NO_REF, NO_REF}, NO_REF, false};
    if (row->kind != COMMUNICATOR_INTER) {
        communicator.groups[0] = row->size ? group_of_row(archive, id) : NO_REF;
    } else if (row->split && row->split < row->size && !archive->job->older_readers) {
        communicator.groups[1] = group_of_members(archive, id, row->split, row->size);
        if (is_inter(&communicator))
            communicator.groups[0] = group_of_members(archive, id, 0, row->split);
    }
    if (communicator.groups[0] == NO_REF)
        return;
    // Readers want a parent to be defined first, and to be of the same kind.
    uint32_t parent = communicator_of_row(archive, row->parent);
    if (parent != NO_REF && !is_inter(&archive->communicators.items[parent]) &&
        archive->defs->communicators.items[row->parent].model == row->model)
        communicator.parent = parent;
    if (row->kind == COMMUNICATOR_WORLD)
        map_put(&archive->worlds, KEY_OF(row->job, row->model, 0), id);
    ref_put(&archive->communicators_by_row, id, archive->communicators.count);
    vector_push(&archive->communicators, communicator);
}

void communicators_resolve(struct archive *archive)
{
    const struct defs *defs = archive->defs;
    for (int worlds = 1; worlds >= 0; worlds--)
        for (uint32_t id = 1; id < defs->communicators.count; id++)
            if ((defs->communicators.items[id].kind == COMMUNICATOR_WORLD) == worlds)
                resolve(archive, id);
}

uint32_t communicator_of_row(const struct archive *archive, uint64_t row)
{
    return ref_get(&archive->communicators_by_row, row);
}

uint32_t communicator_of_threads(struct archive *archive, OTF2_Paradigm paradigm,
                                 const uint64_t *locations, size_t count)
{
    uint32_t group = group_of(archive, paradigm, locations, count);
    uint32_t ref = ref_get(&archive->teams, group);
    if (group == NO_REF || ref != NO_REF)
        return ref;
    vector_push(&archive->communicators, (struct communicator){0, {group, NO_REF}, NO_REF, false});
    return ref_put(&archive->teams, group, archive->communicators.count - 1);
}

uint32_t window_of_row(struct archive *archive, uint64_t window, uint64_t communicator)
{
    uint64_t key = window ? window : communicator << 32;
    uint32_t ref = ref_get(&archive->windows_by_row, key);
    if (ref != NO_REF)
        return ref;
    uint32_t over = communicator_of_row(
        archive, window ? archive->defs->windows.items[window].communicator : communicator);
    if (over == NO_REF || is_inter(&archive->communicators.items[over]))
        return NO_REF;
    vector_push(&archive->windows, (struct window){(uint32_t)window, over, false});
    return ref_put(&archive->windows_by_row, key, archive->windows.count - 1);
}

uint32_t window_or_world(struct archive *archive, uint64_t window, uint32_t thread, uint64_t model)
{
    uint64_t job = archive->defs->processes.items[process_of(archive, thread)].job;
    return window_of_row(archive, window,
                         window ? 0 : map_get(&archive->worlds, KEY_OF(job, model, 0)));
}

static uint32_t place_of_rank(const struct archive *archive,
                              const struct communicator *communicator, bool side, uint64_t rank)
{
    const struct job *job = job_of_row(archive, communicator->row);
    return rank < job->ranks ? ref_get(&archive->places_in_groups,
                                       place_key(communicator->groups[side], job->first + rank))
                             : NO_REF;
}

static uint32_t own_group(const struct archive *archive, uint32_t thread)
{
    return archive->processes[process_of(archive, thread)].group;
}

static bool is_in_first_group(const struct archive *archive,
                              const struct communicator *communicator, uint32_t thread)
{
    return map_get(&archive->places_in_groups,
                   place_key(communicator->groups[0], own_group(archive, thread)));
}

uint32_t communicator_rank(const struct archive *archive, uint32_t ref, uint32_t thread,
                           uint64_t rank)
{
    if (ref == NO_REF)
        return NO_REF;
    const struct communicator *communicator = &archive->communicators.items[ref];
    bool side = is_inter(communicator) && is_in_first_group(archive, communicator, thread);
    return place_of_rank(archive, communicator, side, rank);
}

uint32_t window_rank(const struct archive *archive, uint32_t ref, uint64_t rank)
{
    if (ref == NO_REF)
        return NO_REF;
    uint32_t over = archive->windows.items[ref].communicator;
    return place_of_rank(archive, &archive->communicators.items[over], false, rank);
}

uint32_t communicator_root(const struct archive *archive, uint32_t ref, uint32_t thread,
                           uint64_t root)
{
    const struct communicator *communicator = &archive->communicators.items[ref];
    uint32_t place = communicator_rank(archive, ref, thread, root);
    if (place != NO_REF || !is_inter(communicator))
        return place;
    bool is_own =
        job_of_row(archive, communicator->row)->first + root == own_group(archive, thread);
    return is_own ? OTF2_COLLECTIVE_ROOT_SELF : OTF2_COLLECTIVE_ROOT_THIS_GROUP;
}

// Viewers colour the timeline by these.
static void define_region_groups(struct archive *archive, uint32_t ref)
{
    for (uint64_t model = 0; model < MODEL_LIMIT; model++) {
        const struct id_list *regions = &archive->regions_of_model[model];
        if (!regions->count || regions->count > archive->group_limit)
            continue;
        WEFT_SCOPED(memory_drop) uint64_t *refs = memory_zeroed(regions->count, sizeof *refs);
        for (size_t i = 0; i < regions->count; i++)
            refs[i] = regions->items[i];
        WEFT_SCOPED(memory_drop) char *label = model_label(model);
        OTF2_GlobalDefWriter_WriteGroup(archive->definitions, ref++, string_ref(archive, label),
                                        OTF2_GROUP_TYPE_REGIONS, model_paradigm(model),
                                        OTF2_GROUP_FLAG_NONE, (uint32_t)regions->count, refs);
    }
}

static OTF2_StringRef name_after_site(struct archive *archive, uint64_t model, const char *what,
                                      uint32_t ref, uint64_t site)
{
    WEFT_SCOPED(memory_drop) char *label = model_label(model);
    WEFT_SCOPED(memory_drop) char *place = site_describe(archive->defs, site);
    return string_printf(archive, "%s %s %u%s%s", label, what, ref, *place ? " @" : "", place);
}

static OTF2_StringRef communicator_name(struct archive *archive, uint32_t ref)
{
    const struct communicator *communicator = &archive->communicators.items[ref];
    const struct def_communicator *row = &archive->defs->communicators.items[communicator->row];
    if (!communicator->row) {
        bool is_team =
            archive->groups.items[communicator->groups[0]].paradigm == OTF2_PARADIGM_OPENMP;
        return string_printf(archive, "%s %u", is_team ? "Thread team" : "Threads", ref);
    }
    if (*row->name)
        return string_ref(archive, row->name);
    if (row->kind != COMMUNICATOR_WORLD && row->kind != COMMUNICATOR_SELF)
        return name_after_site(archive, row->model, "communicator", ref, row->site);
    WEFT_SCOPED(memory_drop) char *label = model_label(row->model);
    return string_printf(archive, "%s_COMM_%s", label,
                         row->kind == COMMUNICATOR_WORLD ? "WORLD" : "SELF");
}

static void define_communicator(struct archive *archive, uint32_t ref)
{
    const struct communicator *communicator = &archive->communicators.items[ref];
    OTF2_StringRef name = communicator_name(archive, ref);
    OTF2_CommFlag flags =
        communicator->has_lifetime ? OTF2_COMM_FLAG_CREATE_DESTROY_EVENTS : OTF2_COMM_FLAG_NONE;
    if (is_inter(communicator))
        OTF2_GlobalDefWriter_WriteInterComm(archive->definitions, ref, name,
                                            communicator->groups[0], communicator->groups[1],
                                            NO_REF, flags);
    else
        OTF2_GlobalDefWriter_WriteComm(archive->definitions, ref, name, communicator->groups[0],
                                       communicator->parent, flags);
}

static void define_window(struct archive *archive, uint32_t ref)
{
    const struct window *window = &archive->windows.items[ref];
    const struct def_window *row = &archive->defs->windows.items[window->row];
    OTF2_StringRef name = !window->row ? communicator_name(archive, window->communicator)
                          : *row->name
                              ? string_ref(archive, row->name)
                              : name_after_site(archive, row->model, "window", ref, row->site);
    OTF2_GlobalDefWriter_WriteRmaWin(archive->definitions, ref, name, window->communicator,
                                     window->has_lifetime ? OTF2_RMA_WIN_FLAG_CREATE_DESTROY_EVENTS
                                                          : OTF2_RMA_WIN_FLAG_NONE);
}

void communicators_define(struct archive *archive)
{
    OTF2_StringRef no_name = string_ref(archive, "");
    for (uint32_t ref = 0; ref < archive->groups.count; ref++) {
        const struct group *group = &archive->groups.items[ref];
        OTF2_GlobalDefWriter_WriteGroup(archive->definitions, ref, no_name, group->type,
                                        group->paradigm, OTF2_GROUP_FLAG_NONE, group->size,
                                        group->members);
    }
    define_region_groups(archive, (uint32_t)archive->groups.count);
    for (uint32_t ref = 0; ref < archive->communicators.count; ref++)
        define_communicator(archive, ref);
    for (uint32_t ref = 0; ref < archive->windows.count; ref++)
        define_window(archive, ref);
}
