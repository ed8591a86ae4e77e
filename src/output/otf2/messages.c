// Plans messages and collectives.
#include "format/traffic.h"
#include "output/otf2/plan.h"
#include "trace/match/match.h"

#define MADE_UP_REQUEST (UINT64_C(1) << 63)
// Readers would take a collective among neighbours for one in which all wait for all.
#define NO_OPERATION OTF2_UNDEFINED_UINT8

static const struct {
    OTF2_CollectiveOp operation;
    OTF2_RegionRole role;
} collectives[COLLECTIVE_LIMIT] = {
#define SAME(name, role) [COLLECTIVE_##name] = {OTF2_COLLECTIVE_OP_##name, OTF2_REGION_ROLE_##role}
#define AS(name, as, role) [COLLECTIVE_##name] = {OTF2_COLLECTIVE_OP_##as, OTF2_REGION_ROLE_##role}
    SAME(BARRIER, BARRIER),
    AS(BROADCAST, BCAST, COLL_ONE2ALL),
    SAME(GATHER, COLL_ALL2ONE),
    SAME(GATHERV, COLL_ALL2ONE),
    SAME(SCATTER, COLL_ONE2ALL),
    SAME(SCATTERV, COLL_ONE2ALL),
    SAME(ALLGATHER, COLL_ALL2ALL),
    SAME(ALLGATHERV, COLL_ALL2ALL),
    SAME(ALLTOALL, COLL_ALL2ALL),
    SAME(ALLTOALLV, COLL_ALL2ALL),
    SAME(ALLTOALLW, COLL_ALL2ALL),
    SAME(ALLREDUCE, COLL_ALL2ALL),
    SAME(REDUCE, COLL_ALL2ONE),
    SAME(REDUCE_SCATTER, COLL_ALL2ALL),
    SAME(SCAN, COLL_OTHER),
    SAME(EXSCAN, COLL_OTHER),
    SAME(REDUCE_SCATTER_BLOCK, COLL_ALL2ALL),
    AS(CREATE, CREATE_HANDLE, COLL_OTHER),
    AS(DESTROY, DESTROY_HANDLE, COLL_OTHER),
    SAME(ALLOCATE, ALLOCATE),
    SAME(DEALLOCATE, DEALLOCATE),
    AS(CREATE_AND_ALLOCATE, CREATE_HANDLE_AND_ALLOCATE, COLL_OTHER),
    AS(DESTROY_AND_DEALLOCATE, DESTROY_HANDLE_AND_DEALLOCATE, COLL_OTHER),
    [COLLECTIVE_NEIGHBOUR_ALLGATHER] = {NO_OPERATION, OTF2_REGION_ROLE_COLL_OTHER},
    [COLLECTIVE_NEIGHBOUR_ALLTOALL] = {NO_OPERATION, OTF2_REGION_ROLE_COLL_OTHER},
#undef AS
#undef SAME
};

// OTF2 has messages, and collectives with no window, for MPI alone.
static bool is_of_mpi(const struct archive *archive, uint64_t communicator)
{
    return model_paradigm(archive->defs->communicators.items[communicator].model) ==
           OTF2_PARADIGM_MPI;
}

static bool is_hidden_from_older(const struct archive *archive, uint64_t communicator)
{
    return archive->job->older_readers &&
           archive->defs->communicators.items[communicator].kind == COMMUNICATOR_INTER;
}

// Whether the message can be written. If not, the reason is counted. A RECEIVE has the same fields.
static bool describe(struct planner *planner, const struct record_SEND *message, bool matched,
                     enum omission lone, struct planned *record)
{
    struct archive *archive = planner->archive;
    record->id = message->request;
    record->bytes = message->bytes;
    record->ref = communicator_of_row(archive, message->communicator);
    record->peer = communicator_rank(archive, record->ref, planner->thread, message->peer);
    record->tag = (uint32_t)message->tag;
    record->inner = message->inner;
    if (is_hidden_from_older(archive, message->communicator))
        archive->omitted[OMITTED_NEWER]++;
    else if (record->peer == NO_REF)
        archive->omitted[OMITTED_UNPLACED]++;
    else if (!is_of_mpi(archive, message->communicator))
        archive->omitted[OMITTED_OTHER_MESSAGES]++;
    else if (!matched)
        archive->omitted[lone]++;
    else
        return true;
    return false;
}

// A send that was not received is still written if it was cancelled, which only its end can tell.
static void plan_send(struct planner *planner, const struct record_SEND *send, bool matched,
                      struct fact *fact)
{
    planner_learn_role(planner, OTF2_REGION_ROLE_POINT2POINT);
    bool written = describe(planner, send, matched || send->request, OMITTED_SENDS, &fact->record);
    fact->done = matched;
    if (send->request)
        request_start(planner, send->request, written ? fact : NULL);
    else if (written)
        plan_add(planner->archive, fact->start, PLANNED_SEND, &fact->record);
}

static void plan_receive(struct planner *planner, const struct record_SEND *receive, bool matched,
                         struct fact *fact)
{
    bool written = describe(planner, receive, matched, OMITTED_RECEIVES, &fact->record);
    if (receive->request) {
        request_end(planner, receive->request, written ? fact : NULL);
        return;
    }
    planner_learn_role(planner, OTF2_REGION_ROLE_POINT2POINT);
    if (written)
        plan_add(planner->archive, fact->end, PLANNED_RECEIVE, &fact->record);
}

static bool describe_collective(struct planner *planner, const struct record_COLLECTIVE *collective,
                                bool matched, struct fact *fact)
{
    struct archive *archive = planner->archive;
    struct planned *record = &fact->record;
    uint32_t communicator = communicator_of_row(archive, collective->communicator);
    bool on_window = collective->window || !is_of_mpi(archive, collective->communicator);
    record->kind = on_window ? PLANNED_RMA_END : PLANNED_MPI_END;
    record->operation = collectives[collective->operation].operation;
    if (record->operation == NO_OPERATION) {
        archive->omitted[OMITTED_NEIGHBOURHOODS]++;
        return false;
    }
    if (!on_window && archive->job->older_readers &&
        (record->operation >= OTF2_COLLECTIVE_OP_CREATE_HANDLE ||
         is_hidden_from_older(archive, collective->communicator))) {
        archive->omitted[OMITTED_NEWER]++;
        return false;
    }
    record->ref = on_window ? window_of_row(archive, collective->window, collective->communicator)
                            : communicator;
    if (record->ref == NO_REF || !matched) {
        archive->omitted[record->ref == NO_REF ? OMITTED_UNPLACED : OMITTED_COLLECTIVES]++;
        return false;
    }
    if (on_window)
        communicator = archive->windows.items[record->ref].communicator;
    OTF2_RegionRole role = collectives[collective->operation].role;
    bool has_root = role == OTF2_REGION_ROLE_COLL_ONE2ALL || role == OTF2_REGION_ROLE_COLL_ALL2ONE;
    record->peer = has_root
                       ? communicator_root(archive, communicator, planner->thread, collective->root)
                       : OTF2_COLLECTIVE_ROOT_NONE;
    record->id = collective->request;
    record->bytes = collective->sent;
    record->received = collective->received;
    record->flags = (collective->level & SYNC_PROCESSES ? OTF2_RMA_SYNC_LEVEL_PROCESS : 0) |
                    (collective->level & SYNC_MEMORY ? OTF2_RMA_SYNC_LEVEL_MEMORY : 0);
    record->inner = collective->inner;
    fact->collective.communicator = communicator;
    fact->collective.window = (uint32_t)collective->window;
    fact->sequence = collective->sequence;
    return true;
}

static void plan_pair(struct archive *archive, uint64_t start, uint64_t end,
                      const struct planned *record)
{
    plan_add(archive, start,
             record->kind == PLANNED_RMA_END ? PLANNED_RMA_BEGIN : PLANNED_MPI_BEGIN, record);
    plan_add(archive, end, record->kind, record);
}

static void plan_collective(struct planner *planner, const struct record_COLLECTIVE *collective,
                            enum standing standing, struct fact *fact)
{
    if (collective->operation >= COLLECTIVE_LIMIT) {
        planner->archive->omitted[OMITTED_UNPLACED]++;
        return;
    }
    planner_learn_role(planner, collectives[collective->operation].role);
    bool written = describe_collective(planner, collective, standing != STANDING_ALONE, fact);
    if (collective->request) {
        request_start(planner, collective->request, written ? fact : NULL);
    } else if (written && standing == STANDING_REQUESTED) { // this member had nothing to wait for
        fact->record.id = MADE_UP_REQUEST | planner->spot;
        collective_add_member(planner->archive, fact);
    } else if (written) {
        // The collectives of one call follow each other.
        struct call *call = vector_last(&planner->calls);
        plan_pair(planner->archive, call->has_collective ? fact->end : fact->start, fact->end,
                  &fact->record);
        call->has_collective = true;
    }
}

void plan_message(struct planner *planner, const struct event_batch *batch,
                  const struct event *event)
{
    if (!match_is_numbered(event->kind) && event->kind != EVENT_REQUEST_END)
        return;
    struct fact fact = planner_fact(planner, event);
    enum standing standing = STANDING_ALONE;
    if (match_is_numbered(event->kind))
        standing = census_standing(&planner->archive->threads[planner->origin.thread],
                                   planner->origin.number++);
    bool matched = standing != STANDING_ALONE || planner->archive->all_messages_pair;
    switch (event->kind) {
    case EVENT_SEND:
        plan_send(planner, EVENT_FIELDS(batch, event, SEND), matched, &fact);
        break;
    case EVENT_RECEIVE:
        plan_receive(planner, EVENT_FIELDS(batch, event, SEND), matched, &fact);
        break;
    case EVENT_RECEIVE_POST: {
        const struct record_RECEIVE_POST *post = EVENT_FIELDS(batch, event, RECEIVE_POST);
        planner_learn_role(planner, OTF2_REGION_ROLE_POINT2POINT);
        fact.record.id = post->request;
        request_start(planner, post->request,
                      is_of_mpi(planner->archive, post->communicator) ? &fact : NULL);
        break;
    }
    case EVENT_COLLECTIVE:
        plan_collective(planner, EVENT_FIELDS(batch, event, COLLECTIVE), standing, &fact);
        break;
    default: {
        const struct record_REQUEST_END *end = EVENT_FIELDS(batch, event, REQUEST_END);
        fact.done = end->outcome == REQUEST_CANCELLED ? RMA_ISSUED : RMA_DONE_LOCALLY;
        request_end(planner, end->request, &fact);
    }
    }
}

void collective_add_member(struct archive *archive, struct fact *member)
{
    member->key[0] = subject_key(SUBJECT_COLLECTIVE, member->collective.communicator);
    member->key[1] = member->collective.window;
    member->key[2] = member->sequence;
    member->key[3] = 0;
    sorter_add(&archive->subjects, member);
}

// A non-blocking collective is written only if every member's request is seen to end.
void collective_join(struct archive *archive, struct facts *scratch)
{
    facts_take_group(&archive->subjects, 3, scratch);
    const struct communicator *communicator =
        &archive->communicators.items[scratch->items->collective.communicator];
    size_t size = 0;
    for (size_t side = 0; side < 2 && communicator->groups[side] != NO_REF; side++)
        size += archive->groups.items[communicator->groups[side]].size;
    if (scratch->count != size) {
        archive->omitted[OMITTED_COLLECTIVES] += scratch->count;
        return;
    }
    VECTOR_EACH (member, scratch) {
        if (member->record.kind == PLANNED_RMA_END) { // OTF2 has no such request: it is the wait
            plan_pair(archive, member->start, member->end, &member->record);
        } else {
            plan_add(archive, member->start, PLANNED_COLLECTIVE_POST, &member->record);
            plan_add(archive, member->end, PLANNED_COLLECTIVE_END, &member->record);
        }
    }
}
