// Communicators and groups, and the step from their own ranks to the world's.
#include "import/otf2/reader.h"

#include <fnmatch.h>

const char *reader_given_name(const struct reader *reader, const char *name)
{
    return reader->is_weft && !fnmatch("+([A-Z]) @(communicator|window) [0-9]*", name, FNM_EXTMATCH)
               ? ""
               : name;
}

static const struct otf2_group *group_of(const struct reader *reader, const struct otf2_comm *comm,
                                         size_t side)
{
    return &reader->catalog.groups.items[comm->groups[side] - 1];
}

static const struct def_process *own_process(const struct lane *lane)
{
    return &lane->reader->defs->processes.items[lane->process];
}

static void list_ranks(const struct reader *reader, const struct otf2_group *group,
                       struct id_list *out)
{
    for (size_t i = 0; i < group->members.count && out->count < RANK_LIMIT; i++)
        vector_push(out,
                    reader_rank_of(reader, group->paradigm,
                                   group->type == GROUP_OF_RANKS ? group->members.items[i] : i));
}

// A paradigm that OTF2 does not know takes the model of the first call that uses it.
static struct def_communicator new_row(const struct lane *lane, const struct otf2_group *group,
                                       enum communicator_kind kind, const char *name)
{
    uint64_t model = paradigm_model(group->paradigm);
    if (!model_communicates(model))
        model = model_communicates(lane_region(lane)->model) ? lane_region(lane)->model : MODEL_MPI;
    return (struct def_communicator){
        .job = own_process(lane)->job, .model = model, .kind = kind, .name = name};
}

static uint32_t self_of(struct lane *lane, const struct otf2_comm *comm)
{
    struct reader *reader = lane->reader;
    uint64_t key = reader_key(KEY_SELF, comm->id, lane->process, 0);
    if (!map_get(&reader->known, key)) {
        uint32_t rank = (uint32_t)own_process(lane)->rank;
        struct def_communicator row = new_row(lane, group_of(reader, comm, 0), COMMUNICATOR_SELF,
                                              lane_string(lane, comm->name));
        map_put(&reader->known, key, builder_add_communicator(reader->builder, row, &rank, 1));
    }
    return (uint32_t)map_get(&reader->known, key);
}

static void resolve(struct lane *lane, struct otf2_comm *comm)
{
    struct reader *reader = lane->reader;
    struct id_list all = {0};
    for (size_t side = 0; side < 2 && comm->groups[side]; side++) {
        list_ranks(reader, group_of(reader, comm, side), &comm->ranks[side]);
        list_ranks(reader, group_of(reader, comm, side), &all);
    }
    const char *name = lane_string(lane, comm->name);
    bool is_world = all.count == own_process(lane)->ranks &&
                    (strstr(name, "_WORLD") || !strcmp(name, "All PEs"));
    enum communicator_kind kind = comm->groups[1]              ? COMMUNICATOR_INTER
                                  : is_world                   ? COMMUNICATOR_WORLD
                                  : strstr(name, "_COMM_SELF") ? COMMUNICATOR_SELF
                                                               : COMMUNICATOR_INTRA;
    struct def_communicator row =
        new_row(lane, group_of(reader, comm, 0), kind, reader_given_name(reader, name));
    if (lane->event.record.type == OTF2_CommCreate && kind != COMMUNICATOR_WORLD)
        row.site = lane_region(lane)->site;
    const struct otf2_comm *parent = CATALOG_FIND(&reader->catalog.comms, comm->parent);
    row.parent = parent ? parent->communicator : 0;
    row.split = comm->groups[1] ? comm->ranks[0].count : 0;
    comm->communicator = builder_add_communicator(reader->builder, row, all.items, all.count);
    vector_fini(&all);
}

uint32_t communicator_find(struct lane *lane, uint64_t id)
{
    struct otf2_comm *comm = CATALOG_FIND(&lane->reader->catalog.comms, id);
    if (!comm || comm->communicator)
        return comm ? comm->communicator : 0;
    if (group_of(lane->reader, comm, 0)->type == GROUP_OF_SELF)
        return self_of(lane, comm);
    resolve(lane, comm);
    return comm->communicator;
}

uint32_t communicator_of_group(struct lane *lane, uint64_t id)
{
    struct otf2_group *group = CATALOG_FIND(&lane->reader->catalog.groups, id);
    if (!group || group->communicator)
        return group ? group->communicator : 0;
    struct id_list ranks = {0};
    list_ranks(lane->reader, group, &ranks);
    group->communicator = builder_add_communicator(lane->reader->builder,
                                                   new_row(lane, group, COMMUNICATOR_GROUP, ""),
                                                   ranks.items, ranks.count);
    vector_fini(&ranks);
    return group->communicator;
}

// In an inter-communicator, a rank is one of the other group's.
static size_t far_side(struct lane *lane, const struct otf2_comm *comm)
{
    if (!comm->groups[1])
        return 0;
    uint64_t key = reader_key(KEY_SELF, comm->id, lane->process, 1);
    if (!map_get(&lane->reader->known, key)) {
        bool is_first = false;
        VECTOR_EACH (rank, &comm->ranks[0])
            is_first |= *rank == own_process(lane)->rank;
        map_put(&lane->reader->known, key, 1 + is_first);
    }
    return map_get(&lane->reader->known, key) - 1;
}

uint32_t communicator_peer(struct lane *lane, uint64_t id, uint64_t rank)
{
    const struct otf2_comm *comm = CATALOG_FIND(&lane->reader->catalog.comms, id);
    if (!comm || !communicator_find(lane, id) || rank == OTF2_NONE)
        return PEER_NONE;
    size_t side = far_side(lane, comm);
    const struct otf2_group *group = group_of(lane->reader, comm, side);
    if (rank == ROOT_SELF || group->type == GROUP_OF_SELF)
        return (uint32_t)own_process(lane)->rank;
    if (group->flags & GROUP_HAS_GLOBAL_RANKS)
        return reader_rank_of(lane->reader, group->paradigm, rank);
    return rank < comm->ranks[side].count ? comm->ranks[side].items[rank] : PEER_NONE;
}

void communicators_finalize(struct lane *lane, enum event_kind ending)
{
    const struct defs *defs = lane->reader->defs;
    for (size_t id = 1; id < defs->communicators.count; id++) {
        const struct def_communicator *row = &defs->communicators.items[id];
        if (ending == EVENT_LEAVE && !lane->deferred.count && row->kind == COMMUNICATOR_WORLD &&
            row->model == MODEL_MPI && row->job == own_process(lane)->job)
            LANE_DEFER(lane, COLLECTIVE, .communicator = id, .operation = COLLECTIVE_DESTROY,
                       .root = PEER_NONE, .level = SYNC_PROCESSES);
    }
}
