// GASPI, as GPI-2 implements it. A group is a communicator and a segment is a window. The hooks go
// on the profiling names, which share their addresses with the usual ones.
#include "agent/adapters/gaspi/gaspi.h"

#include "agent/communicator.h"
#include "agent/heap.h"

#define GROUP_OF_ALL 0
#define TYPE_DOUBLE 3

RUNTIME(gaspi, .marker = "pgaspi_proc_init", .opaque = true, .model = MODEL_GASPI);
IMPORT(gaspi, int, pgaspi_proc_rank, (uint16_t * rank));
IMPORT(gaspi, int, pgaspi_proc_num, (uint16_t * ranks));

IMPORT(gaspi, int, pgaspi_group_size, (uint8_t group, uint32_t *size));
IMPORT(gaspi, int, pgaspi_group_ranks, (uint8_t group, uint16_t *ranks));

// An operation that has timed out, if `request` is not 0.
struct progress {
    uint64_t request;
    uint32_t comebacks;
};

struct group {
    bool *has_rank;                    // until it is committed
    struct communicator *communicator; // from then on
    struct progress progress;
};

struct segment {
    _Atomic uint64_t window;
    struct communicator *sharers; // NULL unless a group made it
};

struct peer {
    _Atomic uint64_t sent, received;
    struct progress send;
};

static struct communicator *world; // NULL until the runtime has started
static struct peer *peers;
static struct group groups[ID_LIMIT];
static struct segment segments[ID_LIMIT];
static _Atomic uint64_t windows_by_id[ID_LIMIT];

static void world_learn(uintptr_t site)
{
    uint16_t rank, ranks;
    if (world || !real_pgaspi_proc_rank || !real_pgaspi_proc_num ||
        real_pgaspi_proc_rank(&rank) != SUCCESS || real_pgaspi_proc_num(&ranks) != SUCCESS)
        return;
    rank_define(rank, ranks);
    peers = heap_take(ranks * sizeof *peers);
    world = peers ? communicator_new(&(struct communicator_plan){
                        MODEL_GASPI, COMMUNICATOR_WORLD, .rank = rank, .size = ranks, .site = site})
                  : NULL;
    if (!world) {
        agent_note(true, "GASPI's traffic was not recorded, for lack of memory");
        return;
    }
    communicator_name(world, "GASPI_GROUP_ALL", strlen("GASPI_GROUP_ALL"));
    groups[GROUP_OF_ALL].communicator = world;
}

static void world_begin(struct exchange *x)
{
    if (world)
        return;
    world_learn(x->site);
    if (world)
        EXCHANGE_RECORD(x, COMMUNICATOR_CREATE, world->key);
}

static struct currency currency;

// After a late start. Before gaspi_proc_init the runtime refuses the questions.
static void renew(void)
{
    for (size_t id = 0; id < ID_LIMIT; id++) {
        communicator_release(groups[id].communicator);
        heap_give(groups[id].has_rank);
        groups[id] = (struct group){0};
        segments[id].window = windows_by_id[id] = 0;
        segments[id].sharers = NULL;
    }
    world = NULL;
    heap_give(peers);
    world_learn(0);
}

// A communicator is never released, since a segment may outlive its group.
static void group_begin(uint8_t id)
{
    heap_give(groups[id].has_rank);
    groups[id] = (struct group){.has_rank = heap_take(world->size)};
}

static void group_add(uint8_t id, uint16_t rank)
{
    if (groups[id].has_rank && rank < world->size)
        groups[id].has_rank[rank] = true;
}

static uint64_t next_sequence(_Atomic uint64_t *latest, enum hook_group hooks)
{
    uint64_t sequence = ++*latest;
    return group_comebacks(hooks) ? 0 : sequence;
}

// Members are in the order of their ranks, whatever order they were added in.
static void group_close(uint8_t id, uintptr_t site)
{
    struct group *group = &groups[id];
    uint32_t *members = group->has_rank ? heap_take(world->size * sizeof *members) : NULL;
    if (!members)
        return;
    struct communicator_plan plan = {MODEL_GASPI, COMMUNICATOR_INTRA, world->key,
                                     .members = members, .site = site};
    for (uint32_t rank = 0; rank < world->size; rank++) {
        if (rank == world->rank)
            plan.rank = plan.size;
        if (group->has_rank[rank])
            members[plan.size++] = rank;
    }
    heap_give(group->has_rank);
    *group = (struct group){.communicator = communicator_new(&plan)};
    heap_give(members);
}

// For one that was begun before the recording.
static void group_ask(uint8_t id)
{
    uint32_t size = 0;
    if (!agent_started_late() || groups[id].communicator || !real_pgaspi_group_size ||
        !real_pgaspi_group_ranks || real_pgaspi_group_size(id, &size) != SUCCESS)
        return;
    uint16_t *ranks = heap_take(size * sizeof *ranks);
    if (ranks && real_pgaspi_group_ranks(id, ranks) == SUCCESS) {
        group_begin(id);
        for (uint32_t i = 0; i < size; i++)
            group_add(id, ranks[i]);
    }
    heap_give(ranks);
}

static void group_commit(struct exchange *x, uint8_t id)
{
    struct group *group = &groups[id];
    group_ask(id);
    if (!group->has_rank)
        return;
    group_close(id, x->site);
    if (!group->communicator)
        return;
    uint64_t key = group->communicator->key;
    EXCHANGE_RECORD(x, COMMUNICATOR_CREATE, key);
    // It has no level, as it waits only until the others have listed their members.
    exchange_collective(x, &(struct collective){key, 0, COLLECTIVE_CREATE, PEER_NONE,
                                                .sequence = ++group->communicator->collectives});
}

static void group_end(struct exchange *x, uint8_t id)
{
    if (groups[id].communicator)
        EXCHANGE_RECORD(x, COMMUNICATOR_FREE, groups[id].communicator->key);
    heap_give(groups[id].has_rank);
    groups[id] = (struct group){0};
}

static uint64_t name_window(uint64_t window, uint8_t id)
{
    char name[] = "segment 255";
    size_t length = strlen("segment ") + 1 + (id >= 10) + (id >= 100);
    for (size_t at = length; name[--at] != ' '; id /= 10)
        name[at] = (char)('0' + id % 10);
    window_name(window, name, length);
    return window;
}

// Segments that ranks make by themselves are one window for each id, as nothing else ties them.
static uint64_t window_by_id(uint8_t id, enum rma_window_kind kind, uintptr_t site)
{
    if (site || !windows_by_id[id])
        windows_by_id[id] = name_window(window_new(world, kind, 1 + id, site), id);
    return windows_by_id[id];
}

static void segment_begin(struct exchange *x, uint8_t id, enum rma_window_kind kind, uint64_t bytes)
{
    segments[id].sharers = NULL;
    segments[id].window = window_by_id(id, kind, x->site);
    EXCHANGE_RECORD(x, WINDOW_CREATE, segments[id].window, bytes, 0);
}

static void segment_share(struct exchange *x, uint8_t id, enum rma_window_kind kind, uint64_t bytes,
                          uint8_t group)
{
    struct communicator *sharers = agent_started_late() ? NULL : groups[group].communicator;
    if (!sharers) {
        segment_begin(x, id, kind, bytes);
        return;
    }
    uint64_t window = name_window(window_new(sharers, kind, 0, x->site), id);
    segments[id].sharers = sharers;
    segments[id].window = window;
    EXCHANGE_RECORD(x, WINDOW_CREATE, window, bytes, 0);
    enum collective_operation operation =
        kind == RMA_WINDOW_ALLOCATED ? COLLECTIVE_CREATE_AND_ALLOCATE : COLLECTIVE_CREATE;
    exchange_collective(x, &(struct collective){sharers->key, window, operation, PEER_NONE,
                                                .sequence = 1, .level = SYNC_PROCESSES});
}

// The others' parts of the window may still be accessed.
static void segment_end(struct exchange *x, uint8_t id)
{
    if (segments[id].window)
        EXCHANGE_RECORD(x, WINDOW_FREE, segments[id].window);
}

static bool is_member(const struct communicator *group, uint32_t rank)
{
    if (!group->peers)
        return rank < group->size;
    uint32_t low = 0;
    for (uint32_t count = group->size; count > 1; count -= count / 2)
        if (group->peers[low + count / 2] <= rank)
            low += count / 2;
    return group->peers[low] == rank;
}

static uint64_t window_of(uint8_t id, uint32_t rank)
{
    const struct communicator *sharers = segments[id].sharers;
    return sharers && is_member(sharers, rank) ? segments[id].window
                                               : window_by_id(id, RMA_WINDOW_ALLOCATED, 0);
}

static void post(struct exchange *x, enum rma_operation operation, uint16_t rank, uint8_t queue,
                 uint32_t count, const uint8_t *ids, const uint64_t *offsets, const uint64_t *sizes)
{
    for (uint32_t i = 0; i < count; i++)
        exchange_access(x, &(struct access){window_of(ids[i], rank), operation, rank, offsets[i],
                                            sizes[i], .done = RMA_ISSUED, .queue = queue});
}

static void update(struct exchange *x, enum rma_operation operation, uint16_t rank, uint8_t id,
                   uint64_t offset)
{
    exchange_access(x, &(struct access){window_of(id, rank), operation, rank, offset,
                                        sizeof(uint64_t), .done = RMA_DONE_REMOTELY});
}

static void notify(struct exchange *x, uint8_t segment, uint32_t rank, uint32_t id)
{
    EXCHANGE_RECORD(x, RMA_SYNC, window_of(segment, rank), rank, RMA_SYNC_NOTIFY_OUT, id);
}

// An id had 16 bits before GPI-2 1.6, and those tell it apart in any range that they could span.
static void notified(struct exchange *x, uint8_t segment, uint32_t first, uint32_t count,
                     const void *found)
{
    if (!count)
        return;
    uint32_t id = gaspi_found_id(first, count, found);
    EXCHANGE_RECORD(x, RMA_SYNC, window_of(segment, world->rank), PEER_ALL, RMA_SYNC_NOTIFY_IN, id);
}

static uint64_t type_bytes(int type)
{
    return type < TYPE_DOUBLE ? 4 : 8;
}

static void meet(struct exchange *x, uint8_t id, enum collective_operation operation,
                 uint64_t bytes, uint64_t request)
{
    group_ask(id);
    group_close(id, 0);
    struct communicator *group = groups[id].communicator;
    // After a late start, groups of the same members cannot be told apart.
    bool is_numbered = !agent_started_late() || group == world;
    if (group)
        exchange_collective(
            x, &(struct collective){
                   group->key, 0, operation, PEER_NONE, bytes, bytes,
                   is_numbered ? next_sequence(&group->collectives, GROUP_COLLECTIVE) : 0, request,
                   SYNC_PROCESSES});
}

static void sent(struct exchange *x, uint16_t rank, uint64_t bytes, uint64_t request)
{
    if (rank < world->size)
        exchange_send(x,
                      &(struct message){world->key, rank, 0, bytes,
                                        next_sequence(&peers[rank].sent, GROUP_MESSAGE), request});
}

static void received(struct exchange *x, uint16_t rank, uint64_t bytes)
{
    if (rank < world->size)
        exchange_receive(x,
                         &(struct message){world->key, rank, 0, bytes,
                                           next_sequence(&peers[rank].received, GROUP_MESSAGE), 0});
}

static struct progress *progress_of_group(uint8_t id)
{
    return &groups[id].progress;
}

static struct progress *progress_of_send(uint16_t rank)
{
    return world && rank < world->size ? &peers[rank].send : NULL;
}

enum step {
    STEP_MISSED, // the exchange is over
    STEP_NONE,   // there is nothing to add
    STEP_FIRST,  // the call began an operation, and finished it unless there is a request
};

static inline enum step after_call(struct exchange *x, int result, struct progress *progress,
                                   uint64_t *request)
{
    uint32_t comebacks = progress ? group_era(x->api->group) : 0;
    uint64_t earlier = progress && progress->comebacks == comebacks ? progress->request : 0;
    if (result == TIMED_OUT && x->polls && (!progress || earlier)) {
        exchange_missed(x);
        return STEP_MISSED;
    }
    exchange_return(x);
    if (earlier && result != TIMED_OUT) {
        EXCHANGE_RECORD(x, REQUEST_END, earlier,
                        result == SUCCESS ? REQUEST_DONE : REQUEST_ABANDONED);
        progress->request = 0;
    }
    if (earlier || !(result == SUCCESS || (result == TIMED_OUT && progress)))
        return STEP_NONE;
    *request = result == TIMED_OUT ? exchange_new_request() : 0;
    if (progress)
        *progress = (struct progress){*request, comebacks};
    return STEP_FIRST;
}

#define ANY_CALL(name, state, hooks, polls, progress, parameters, arguments, outcome)     \
    static EXCHANGE_API(api_##name, "gaspi_" #name, GASPI, state, hooks);                 \
    GROUP_WRAPPER(GROUP_##hooks, gaspi, int, pgaspi_##name, parameters)                   \
    {                                                                                     \
        struct exchange x;                                                                \
        if (currency_has_lapsed(&currency))                                               \
            currency_renew(&currency, MODEL_GASPI, CALL_FRAME(), renew);                  \
        if (!((polls) ? exchange_enter_poll : exchange_enter)(&x, &api_##name, CALLER())) \
            return real_pgaspi_##name arguments;                                          \
        int result = real_pgaspi_##name arguments;                                        \
        uint64_t request = 0;                                                             \
        enum step step = after_call(&x, result, progress, &request);                      \
        if (step == STEP_FIRST && (world || &api_##name == &api_proc_init)) {             \
            outcome;                                                                      \
        }                                                                                 \
        if (step != STEP_MISSED)                                                          \
            exchange_leave(&x);                                                           \
        return result;                                                                    \
    }
#define SETUP(name, state, ...) ANY_CALL(name, state, NONE, false, NULL, __VA_ARGS__)
#define CALL(name, hooks, ...) ANY_CALL(name, SYNC, hooks, timeout != BLOCK, NULL, __VA_ARGS__)
#define RESUMED(name, hooks, ...) ANY_CALL(name, SYNC, hooks, timeout != BLOCK, __VA_ARGS__)
#define LOCAL(name, hooks, ...) ANY_CALL(name, OVERHEAD, hooks, false, NULL, __VA_ARGS__, )
#include "agent/adapters/gaspi/calls.def"
