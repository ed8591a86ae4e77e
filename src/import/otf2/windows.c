// One-sided access.
#include "import/otf2/reader.h"

// OTF2 ends each access by itself, and Weft all those to one target. Not every access has an end at
// its target, so only the recent ones are kept.
#define RECENT_ACCESSES (1u << 16)
#define SEARCHED_RECORDS 64

static enum rma_window_kind guess_kind(const struct lane *lane)
{
    return lane_is_in(lane, "shared")    ? RMA_WINDOW_SHARED
           : lane_is_in(lane, "alloc")   ? RMA_WINDOW_ALLOCATED
           : lane_is_in(lane, "dynamic") ? RMA_WINDOW_DYNAMIC
           : lane_is_in(lane, "create")  ? RMA_WINDOW_EXPOSED
                                         : RMA_WINDOW_STATIC;
}

static uint64_t comm_of(const struct lane *lane, uint64_t id)
{
    const struct otf2_window *window = CATALOG_FIND(&lane->reader->catalog.windows, id);
    return window ? window->comm : OTF2_NONE;
}

uint32_t window_find(struct lane *lane, uint64_t id)
{
    struct reader *reader = lane->reader;
    struct otf2_window *window = CATALOG_FIND(&reader->catalog.windows, id);
    if (!window || window->window)
        return window ? window->window : 0;
    // In Weft's export, one that has its communicator's name stands in for that.
    const struct otf2_comm *comm = CATALOG_FIND(&reader->catalog.comms, window->comm);
    if (!comm || (reader->is_weft && comm->name == window->name))
        return 0;
    uint32_t communicator = communicator_find(lane, window->comm);
    uint64_t model = lane_region(lane)->model;
    if (!model_communicates(model))
        model = reader->defs->communicators.items[communicator].model;
    window->window =
        defs_add(reader->defs, DEFS_WINDOW,
                 &(struct def_window){reader->defs->windows.count, model, guess_kind(lane),
                                      communicator, lane_region(lane)->site,
                                      reader_given_name(reader, lane_string(lane, window->name))});
    return window->window;
}

static uint32_t target_of(struct lane *lane, uint64_t window, uint64_t rank)
{
    return rank == OTF2_NONE ? PEER_ALL : communicator_peer(lane, comm_of(lane, window), rank);
}

void windows_change(struct lane *lane, const uint64_t *fields)
{
    uint8_t type = lane->event.record.type;
    enum event_kind kind = type == OTF2_RmaWinCreate    ? EVENT_WINDOW_CREATE
                           : type == OTF2_RmaWinDestroy ? EVENT_WINDOW_FREE
                                                        : EVENT_RMA_WAIT_CHANGE;
    lane_defer(lane, kind, (uint64_t[RECORD_MAX_FIELDS]){window_find(lane, fields[0])});
}

// OTF2 numbers the operations and the levels as Weft does.
void windows_collective(struct lane *lane, const uint64_t *fields)
{
    uint64_t comm = comm_of(lane, fields[2]);
    uint32_t root =
        collective_has_root(fields[0]) ? communicator_peer(lane, comm, fields[3]) : PEER_NONE;
    LANE_DEFER(lane, COLLECTIVE, communicator_find(lane, comm), window_find(lane, fields[2]),
               fields[0], root, fields[4], fields[5],
               .level = fields[1] & (SYNC_PROCESSES | SYNC_MEMORY),
               .inner = lane_extra(lane, EXTRA_INNER));
}

void windows_group_sync(struct lane *lane, const uint64_t *fields)
{
    enum rma_group_step step = lane_is_in(lane, "Win_post")       ? RMA_GROUP_POST
                               : lane_is_in(lane, "Win_start")    ? RMA_GROUP_START
                               : lane_is_in(lane, "Win_complete") ? RMA_GROUP_COMPLETE
                               : lane_is_in(lane, "Win_")         ? RMA_GROUP_WAIT
                                                                  : RMA_GROUP_MEET;
    LANE_DEFER(lane, RMA_GROUP_SYNC, window_find(lane, fields[1]),
               communicator_of_group(lane, fields[2]), step);
}

_Static_assert(OTF2_RmaReleaseLock - OTF2_RmaRequestLock == RMA_LOCK_RELEASE, "one order of steps");

void windows_lock(struct lane *lane, const uint64_t *fields)
{
    LANE_DEFER(lane, RMA_LOCK, window_find(lane, fields[0]), target_of(lane, fields[0], fields[1]),
               fields[2] == OTF2_NONE ? 0 : fields[2],
               (uint64_t)lane->event.record.type - OTF2_RmaRequestLock, fields[3]);
}

void windows_sync(struct lane *lane, const uint64_t *fields)
{
    LANE_DEFER(lane, RMA_SYNC, window_find(lane, fields[0]), target_of(lane, fields[0], fields[1]),
               fields[2], 0);
}

static struct recent_access *recent_place(struct lane *lane, uint64_t key)
{
    struct reader *reader = lane->reader;
    if (!reader->accesses)
        reader->accesses = memory_zeroed(RECENT_ACCESSES, sizeof *reader->accesses);
    return &reader->accesses[key % RECENT_ACCESSES];
}

void windows_access(struct lane *lane, const uint64_t *fields)
{
    uint8_t type = lane->event.record.type;
    struct record_RMA_ACCESS access = {window_find(lane, fields[0]),
                                       type == OTF2_RmaGet ? RMA_GET : RMA_PUT,
                                       target_of(lane, fields[0], fields[1]),
                                       lane_extra(lane, EXTRA_OFFSET),
                                       fields[2],
                                       .inner = lane_extra(lane, EXTRA_INNER)};
    if (type == OTF2_RmaAtomic) { // its bytes are those of one operand
        access.operation = RMA_ACCUMULATE + fields[2];
        access.bytes = fields[4] ? fields[4] : fields[3];
    }
    if (lane_has(lane, EXTRA_OFFSET))
        access.extent = lane_has(lane, EXTRA_EXTENT) ? lane->extras[EXTRA_EXTENT] : access.bytes;
    uint64_t id = fields[type == OTF2_RmaAtomic ? 5 : 3];
    uint64_t key = reader_key(KEY_ACCESS, lane->process, fields[0], id);
    *recent_place(lane, key) = (struct recent_access){key, access.target};
    lane_defer(lane, EVENT_RMA_ACCESS, &access);
    if (lane->deferred.count && vector_last(&lane->deferred)->depth == lane->frames.count)
        vector_last(&lane->deferred)->access = key;
}

static void raise_done(uint64_t *done, enum rma_completion level)
{
    *done = *done > level ? *done : level;
}

// Whether a record of the same call can tell of it: the access itself, or an earlier completion.
static bool joins_deferred(struct lane *lane, uint64_t key, const struct record_RMA_COMPLETE *end)
{
    for (size_t i = lane->deferred.count; i-- && lane->deferred.count - i <= SEARCHED_RECORDS;) {
        struct deferred *record = &lane->deferred.items[i];
        struct record_RMA_COMPLETE *other = (void *)record->fields;
        if (record->depth != lane->frames.count)
            break;
        if (record->kind == EVENT_RMA_ACCESS && record->access == key) {
            raise_done(&((struct record_RMA_ACCESS *)record->fields)->done, end->done);
            return true;
        }
        if (record->kind == EVENT_RMA_COMPLETE && other->window == end->window &&
            other->target == end->target) {
            raise_done(&other->done, end->done);
            return true;
        }
    }
    return false;
}

void windows_complete(struct lane *lane, const uint64_t *fields)
{
    uint64_t key = reader_key(KEY_ACCESS, lane->process, fields[0], fields[1]);
    const struct recent_access *recent = recent_place(lane, key);
    bool is_remote = lane->event.record.type == OTF2_RmaOpCompleteRemote;
    struct record_RMA_COMPLETE end = {window_find(lane, fields[0]),
                                      recent->key == key ? recent->target : PEER_ALL,
                                      is_remote ? RMA_DONE_REMOTELY : RMA_DONE_LOCALLY, 0, 0};
    if (!joins_deferred(lane, key, &end))
        lane_defer(lane, EVENT_RMA_COMPLETE, &end);
}
