// Hosts, processes and threads as OTF2's system tree, location groups and locations.
//
// Readers take a location group's id for its rank, and its first location for the one that
// communicates. So each job's ranks come first, in order, and one that is missing keeps its place.
#include "output/otf2/archive.h"

#include <inttypes.h>

#define MAX_MISSING_RANKS (1u << 16) // each costs two files

static void refuse_size(struct archive *archive)
{
    error_set(archive->err, WEFT_ERR_UNSUPPORTED,
              "an archive holds at most %u threads, and %u ranks that were not recorded",
              MAX_LOCATIONS, MAX_MISSING_RANKS);
}

static bool is_rank(const struct def_process *row)
{
    return row->rank < row->ranks;
}

static bool list_jobs(struct archive *archive)
{
    const struct defs *defs = archive->defs;
    uint64_t ranks = 0;
    for (size_t id = 1; id < defs->processes.count; id++) {
        const struct def_process *row = &defs->processes.items[id];
        if (!is_rank(row))
            continue;
        if (row->ranks > MAX_LOCATIONS)
            return false;
        uint32_t index = ref_get(&archive->jobs_by_id, row->job);
        if (index == NO_REF) {
            index = ref_put(&archive->jobs_by_id, row->job, archive->jobs.count);
            vector_push(&archive->jobs, (struct job){0});
        }
        struct job *job = &archive->jobs.items[index];
        if (row->ranks > job->ranks) {
            ranks += row->ranks - job->ranks;
            job->ranks = (uint32_t)row->ranks;
        }
    }
    archive->ranks = (uint32_t)ranks;
    return ranks <= MAX_LOCATIONS && ranks < defs->processes.count + MAX_MISSING_RANKS;
}

// A rank's wrapper script and its children inherit its number. The one that communicates has it.
static void seat_ranks(struct archive *archive)
{
    VECTOR_EACH (job, &archive->jobs) {
        job->first = (uint32_t)archive->location_groups.count;
        for (uint32_t rank = 0; rank < job->ranks; rank++)
            vector_push(&archive->location_groups,
                        (struct location_group){.job = job - archive->jobs.items, .rank = rank});
    }
    for (uint32_t id = 1; id < archive->defs->processes.count; id++) {
        const struct def_process *row = &archive->defs->processes.items[id];
        if (!is_rank(row))
            continue;
        const struct job *job = &archive->jobs.items[ref_get(&archive->jobs_by_id, row->job)];
        uint32_t seat = job->first + (uint32_t)row->rank;
        uint32_t *holder = &archive->location_groups.items[seat].process;
        if (*holder && archive->processes[*holder].exchanges > archive->processes[id].exchanges)
            continue;
        archive->processes[*holder].group = NO_REF;
        archive->processes[id].group = seat;
        *holder = id;
    }
}

// Score-P does not see such threads, and Scalasca takes every thread for a member of each team.
static bool is_idle_helper(const struct archive *archive, uint32_t id)
{
    const struct thread *thread = &archive->threads[id];
    return thread->creation && !thread->has_work &&
           map_get(&archive->creations, creation_key(archive, id, thread->creation)) &
               CREATION_BY_RUNTIME;
}

static void add_thread(struct archive *archive, uint32_t id)
{
    const struct thread *thread = &archive->threads[id];
    struct process *process = &archive->processes[process_of(archive, id)];
    if (process->group == NO_REF) {
        process->group = (uint32_t)archive->location_groups.count;
        vector_push(&archive->location_groups,
                    (struct location_group){.process = process_of(archive, id), .job = NO_REF});
    }
    if (!archive->location_groups.items[process->group].count++ ||
        thread->first_time < process->first_time)
        process->first_time = thread->first_time;
    if (thread->last_time > process->last_time)
        process->last_time = thread->last_time;
    if (thread->last_time > archive->end_time)
        archive->end_time = thread->last_time;
    vector_push(&archive->locations, (struct otf2_location){.thread = id, .group = process->group});

    // The workers of a team come and go with it, as far as OTF2 is concerned.
    uint64_t key = creation_key(archive, id, thread->creation);
    if (thread->creation && !thread->in_team && map_get(&archive->creations, key))
        map_put(&archive->creations, key, map_get(&archive->creations, key) | CREATION_BEGAN);
}

static int compare_locations(const void *left, const void *right, void *state)
{
    const struct otf2_location *a = left, *b = right;
    const struct def_thread *rows = ((const struct archive *)state)->defs->threads.items;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    // The tracks of tasks have higher ids than any kernel thread.
    if (!is_of_tasks(state, a->thread) && !is_of_tasks(state, b->thread) &&
        rows[a->thread].number != rows[b->thread].number)
        return rows[a->thread].number < rows[b->thread].number ? -1 : 1;
    return (a->thread > b->thread) - (a->thread < b->thread);
}

static void number_locations(struct archive *archive)
{
    for (uint32_t group = 0; group < archive->ranks; group++) {
        if (!archive->location_groups.items[group].count) {
            archive->location_groups.items[group].count = 1;
            vector_push(&archive->locations, (struct otf2_location){.group = group});
        }
    }
    qsort_r(archive->locations.items, archive->locations.count, sizeof(struct otf2_location),
            compare_locations, archive);
    for (uint32_t index = 0; index < archive->locations.count; index++) {
        struct otf2_location *location = &archive->locations.items[index];
        struct location_group *group = &archive->location_groups.items[location->group];
        if (!index || location[-1].group != location->group)
            group->first = index;
        location->id = (uint64_t)(index - group->first) << 32 | location->group;
        if (location->thread)
            archive->threads[location->thread].location = index;
    }
}

void locations_lay_out(struct archive *archive)
{
    if (!list_jobs(archive)) {
        refuse_size(archive);
        return;
    }
    for (size_t id = 0; id < archive->defs->processes.count; id++)
        archive->processes[id].group = archive->processes[id].contingent = NO_REF;
    seat_ranks(archive);
    for (uint32_t id = 0; id < archive->tracks.all.count; id++) {
        archive->threads[id].location = NO_REF;
        if (is_idle_helper(archive, id))
            archive->omitted[OMITTED_HELPERS]++;
        else if (id && archive->threads[id].events)
            add_thread(archive, id);
    }
    if (!archive->locations.count) {
        export_refuse_empty(&archive->tracks.choice, archive->err);
        return;
    }
    number_locations(archive);
    if (archive->locations.count > MAX_LOCATIONS)
        refuse_size(archive);
}

// The machine is node 0.
static OTF2_SystemTreeNodeRef host_ref(struct archive *archive, struct map *hosts, uint32_t process)
{
    const char *name = archive->defs->processes.items[process].host;
    if (!name || !*name)
        name = process ? defs_run(archive->defs)->host : "(not recorded)";
    OTF2_StringRef string = string_ref(archive, name);
    uint32_t node = ref_get(hosts, string);
    if (node != NO_REF)
        return node;
    node = ref_put(hosts, string, hosts->count + 1);
    OTF2_GlobalDefWriter_WriteSystemTreeNode(archive->definitions, node, string,
                                             string_ref(archive, "node"), 0);
    OTF2_GlobalDefWriter_WriteSystemTreeNodeDomain(archive->definitions, node,
                                                   OTF2_SYSTEM_TREE_DOMAIN_SHARED_MEMORY);
    return node;
}

static OTF2_StringRef group_name(struct archive *archive, const struct location_group *group)
{
    const struct def_process *row = &archive->defs->processes.items[group->process];
    if (group->job == NO_REF)
        return string_printf(archive, "%s (%" PRIu64 ")", row->name ? row->name : "", row->pid);
    if (archive->jobs.count > 1)
        return string_printf(archive, "Job %u Rank %u", group->job, group->rank);
    return string_printf(archive, "Rank %u", group->rank);
}

static void define_group(struct archive *archive, uint32_t ref, struct map *hosts)
{
    const struct location_group *group = &archive->location_groups.items[ref];
    const struct def_process *row = &archive->defs->processes.items[group->process];
    uint32_t creator = row->parent ? archive->processes[row->parent].group : NO_REF;
    OTF2_SystemTreeNodeRef host = host_ref(archive, hosts, group->process);
    OTF2_GlobalDefWriter_WriteLocationGroup(archive->definitions, ref, group_name(archive, group),
                                            OTF2_LOCATION_GROUP_TYPE_PROCESS, host,
                                            creator < ref ? creator : NO_REF);
    if (!group->process)
        return;
    OTF2_GlobalDefWriter_WriteLocationGroupProperty(
        archive->definitions, ref, string_ref(archive, "ProcessId"), OTF2_TYPE_UINT64,
        (OTF2_AttributeValue){.uint64 = row->pid});
    OTF2_StringRef command = string_ref(archive, row->command);
    OTF2_GlobalDefWriter_WriteLocationGroupProperty(
        archive->definitions, ref, string_ref(archive, "Command"), OTF2_TYPE_STRING,
        (OTF2_AttributeValue){.stringRef = command});
    OTF2_StringRef name;
    OTF2_AttributeValue value;
    if (detail_describe_row(archive, DEFS_PROCESS, group->process, &name, &value))
        OTF2_GlobalDefWriter_WriteLocationGroupProperty(archive->definitions, ref, name,
                                                        OTF2_TYPE_STRING, value);
}

static void define_track(struct archive *archive, const struct otf2_location *location)
{
    WEFT_SCOPED(memory_drop) char *name = tracks_describe(&archive->tracks, location->thread);
    OTF2_GlobalDefWriter_WriteLocation(archive->definitions, location->id,
                                       string_ref(archive, name), OTF2_LOCATION_TYPE_CPU_THREAD,
                                       location->events, location->group);
    OTF2_GlobalDefWriter_WriteLocationProperty(
        archive->definitions, location->id, string_ref(archive, "Tasks"), OTF2_TYPE_UINT64,
        (OTF2_AttributeValue){.uint64 = archive->tracks.all.items[location->thread].tasks});
}

static void define_location(struct archive *archive, const struct otf2_location *location)
{
    const struct def_thread *row = &archive->defs->threads.items[location->thread];
    OTF2_StringRef name = !location->thread ? string_ref(archive, "(not recorded)")
                          : !row->number
                              ? string_ref(archive, "Master thread")
                              : string_printf(archive, "Thread %" PRIu64 "%s%s", row->number,
                                              *row->name ? " " : "", row->name);
    OTF2_GlobalDefWriter_WriteLocation(archive->definitions, location->id, name,
                                       OTF2_LOCATION_TYPE_CPU_THREAD, location->events,
                                       location->group);
    if (!location->thread)
        return;
    OTF2_GlobalDefWriter_WriteLocationProperty(archive->definitions, location->id,
                                               string_ref(archive, "ThreadId"), OTF2_TYPE_UINT64,
                                               (OTF2_AttributeValue){.uint64 = row->tid});
    OTF2_AttributeValue value;
    if (detail_describe_row(archive, DEFS_THREAD, location->thread, &name, &value))
        OTF2_GlobalDefWriter_WriteLocationProperty(archive->definitions, location->id, name,
                                                   OTF2_TYPE_STRING, value);
}

void locations_define(struct archive *archive)
{
    OTF2_StringRef name = string_ref(archive, "Linux");
    OTF2_GlobalDefWriter_WriteSystemTreeNode(archive->definitions, 0, name,
                                             string_ref(archive, "machine"), NO_REF);
    OTF2_GlobalDefWriter_WriteSystemTreeNodeDomain(archive->definitions, 0,
                                                   OTF2_SYSTEM_TREE_DOMAIN_MACHINE);
    WEFT_SCOPED(map_fini) struct map hosts = {0};
    for (uint32_t ref = 0; ref < archive->location_groups.count; ref++)
        define_group(archive, ref, &hosts);
    VECTOR_EACH (location, &archive->locations)
        (is_of_tasks(archive, location->thread) ? define_track : define_location)(archive,
                                                                                  location);
}
