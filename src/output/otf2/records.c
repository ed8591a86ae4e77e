// Writes the records that lie inside regions.
#include "format/traffic.h"
#include "output/otf2/lane.h"

static void mark_inner(struct lane *lane, const struct planned *record)
{
    if (record->inner)
        OTF2_AttributeList_AddUint8(lane->archive->attributes, ATTRIBUTE_INNER, 1);
}

// A call may end several collectives, which must not overlap. The later ones begin as they end.
static void begin_collective(struct lane *lane, const struct planned *record, bool is_of_mpi)
{
    struct frame *frame = vector_last(&lane->frames);
    if (frame->in_collective)
        return;
    frame->in_collective = true;
    frame->collective = is_of_mpi ? record->operation + 1 : 0;
    if (is_of_mpi)
        OTF2_EvtWriter_MpiCollectiveBegin(AT(lane));
    else
        OTF2_EvtWriter_RmaCollectiveBegin(AT(lane));
}

// Completions, and the making of a window or a communicator, come before it.
void record_end_collective(struct lane *lane)
{
    const struct planned *end = &lane->ending;
    if (!end->spot)
        return;
    mark_inner(lane, end);
    if (end->kind == PLANNED_MPI_END)
        OTF2_EvtWriter_MpiCollectiveEnd(AT(lane), end->operation, end->ref, end->peer, end->bytes,
                                        end->received);
    else
        OTF2_EvtWriter_RmaCollectiveEnd(AT(lane), end->operation, end->flags, end->ref, end->peer,
                                        end->bytes, end->received);
    lane->ending.spot = 0;
    vector_last(&lane->frames)->in_collective = false;
    vector_last(&lane->frames)->collective = 0;
}

static void write_access(struct lane *lane, const struct planned *access)
{
    static const struct {
        OTF2_RmaAtomicType type;
        uint8_t sent, received; // in operands
    } atomics[RMA_OPERATION_LIMIT] = {
#define ATOMIC(name, sent, received) [RMA_##name] = {OTF2_RMA_ATOMIC_TYPE_##name, sent, received}
        ATOMIC(ACCUMULATE, 1, 0),
        ATOMIC(INCREMENT, 1, 0),
        ATOMIC(TEST_AND_SET, 1, 1),
        ATOMIC(COMPARE_AND_SWAP, 2, 1),
        ATOMIC(SWAP, 1, 1),
        ATOMIC(FETCH_AND_ADD, 1, 1),
        ATOMIC(FETCH_AND_INCREMENT, 1, 1),
        ATOMIC(FETCH_AND_ACCUMULATE, 1, 1),
        [RMA_FETCH] = {OTF2_RMA_ATOMIC_TYPE_FETCH_AND_ACCUMULATE, 1, 1},
#undef ATOMIC
    };
    mark_inner(lane, access);
    detail_add_field(lane->archive, "extent", FIELD_NUMBER, access->tag);
    if (access->offset != NO_OFFSET)
        OTF2_AttributeList_AddUint64(lane->archive->attributes, ATTRIBUTE_OFFSET, access->offset);
    if (access->operation == RMA_PUT)
        OTF2_EvtWriter_RmaPut(AT(lane), access->ref, access->peer, access->bytes, access->id);
    else if (access->operation == RMA_GET)
        OTF2_EvtWriter_RmaGet(AT(lane), access->ref, access->peer, access->bytes, access->id);
    else
        OTF2_EvtWriter_RmaAtomic(AT(lane), access->ref, access->peer,
                                 atomics[access->operation].type,
                                 atomics[access->operation].sent * access->bytes,
                                 atomics[access->operation].received * access->bytes, access->id);
}

static void write_rma_lock(struct lane *lane, const struct planned *lock)
{
    OTF2_LockType type = lock->flags ? OTF2_LOCK_SHARED : OTF2_LOCK_EXCLUSIVE;
    if (lock->operation == RMA_LOCK_REQUEST)
        OTF2_EvtWriter_RmaRequestLock(AT(lane), lock->ref, lock->peer, lock->id, type);
    else if (lock->operation == RMA_LOCK_ACQUIRE)
        OTF2_EvtWriter_RmaAcquireLock(AT(lane), lock->ref, lock->peer, lock->id, type);
    else if (lock->operation == RMA_LOCK_FAIL)
        OTF2_EvtWriter_RmaTryLock(AT(lane), lock->ref, lock->peer, lock->id, type);
    else
        OTF2_EvtWriter_RmaReleaseLock(AT(lane), lock->ref, lock->peer, lock->id);
}

static void write_message(struct lane *lane, const struct planned *m)
{
    mark_inner(lane, m);
    if (m->kind == PLANNED_SEND && m->id)
        OTF2_EvtWriter_MpiIsend(AT(lane), m->peer, m->ref, m->tag, m->bytes, m->id);
    else if (m->kind == PLANNED_SEND)
        OTF2_EvtWriter_MpiSend(AT(lane), m->peer, m->ref, m->tag, m->bytes);
    else if (m->id)
        OTF2_EvtWriter_MpiIrecv(AT(lane), m->peer, m->ref, m->tag, m->bytes, m->id);
    else
        OTF2_EvtWriter_MpiRecv(AT(lane), m->peer, m->ref, m->tag, m->bytes);
}

static OTF2_Paradigm lock_paradigm(const struct lane *lane, uint32_t object)
{
    return lane->archive->defs->objects.items[object].type >= OBJECT_OMP_LOCK
               ? OTF2_PARADIGM_OPENMP
               : OTF2_PARADIGM_PTHREAD;
}

void record_write_planned(struct lane *lane, const struct planned *record)
{
    struct frame *frame = vector_last(&lane->frames);
    switch ((enum planned_kind)record->kind) {
    case PLANNED_TEAM:
    case PLANNED_BARRIER:
    case PLANNED_TASK:
        break;
    case PLANNED_MPI_BEGIN:
    case PLANNED_RMA_BEGIN:
        record_end_collective(lane);
        begin_collective(lane, record, record->kind == PLANNED_MPI_BEGIN);
        break;
    case PLANNED_MPI_END:
    case PLANNED_RMA_END:
        record_end_collective(lane);
        begin_collective(lane, record, record->kind == PLANNED_MPI_END);
        lane->ending = *record;
        break;
    case PLANNED_RECEIVE_POST:
        OTF2_EvtWriter_MpiIrecvRequest(AT(lane), record->id);
        break;
    case PLANNED_SEND:
    case PLANNED_RECEIVE:
        write_message(lane, record);
        break;
    case PLANNED_REQUEST_TEST:
        OTF2_EvtWriter_MpiRequestTest(AT(lane), record->id);
        break;
    case PLANNED_SEND_END:
        OTF2_EvtWriter_MpiIsendComplete(AT(lane), record->id);
        break;
    case PLANNED_CANCELLED:
        OTF2_EvtWriter_MpiRequestCancelled(AT(lane), record->id);
        break;
    case PLANNED_COLLECTIVE_POST:
        OTF2_EvtWriter_NonBlockingCollectiveRequest(AT(lane), record->id);
        break;
    case PLANNED_COLLECTIVE_END:
        mark_inner(lane, record);
        OTF2_EvtWriter_NonBlockingCollectiveComplete(AT(lane), record->operation, record->ref,
                                                     record->peer, record->bytes, record->received,
                                                     record->id);
        break;
    case PLANNED_ACCESS:
        write_access(lane, record);
        break;
    case PLANNED_RMA_LOCK:
        write_rma_lock(lane, record);
        break;
    case PLANNED_ACCESS_TEST:
        OTF2_EvtWriter_RmaOpTest(AT(lane), record->ref, record->id);
        break;
    case PLANNED_DONE_BLOCKING:
        OTF2_EvtWriter_RmaOpCompleteBlocking(AT(lane), record->ref, record->id);
        break;
    case PLANNED_DONE_LOCALLY:
        OTF2_EvtWriter_RmaOpCompleteNonBlocking(AT(lane), record->ref, record->id);
        break;
    case PLANNED_DONE_REMOTELY:
        OTF2_EvtWriter_RmaOpCompleteRemote(AT(lane), record->ref, record->id);
        break;
    case PLANNED_IO_BEGIN: // how much was asked for is not recorded
        OTF2_EvtWriter_IoOperationBegin(AT(lane), record->ref, record->operation,
                                        OTF2_IO_OPERATION_FLAG_NONE, OTF2_UNDEFINED_UINT64,
                                        record->id);
        break;
    case PLANNED_IO_END:
        OTF2_EvtWriter_IoOperationComplete(AT(lane), record->ref, record->bytes, record->id);
        break;
    case PLANNED_IO_OPEN:
        OTF2_EvtWriter_IoCreateHandle(AT(lane), record->ref, record->operation,
                                      OTF2_IO_CREATION_FLAG_NONE, OTF2_IO_STATUS_FLAG_NONE);
        break;
    case PLANNED_IO_CLOSE:
        OTF2_EvtWriter_IoDestroyHandle(AT(lane), record->ref);
        break;
    case PLANNED_ACQUIRE:
        OTF2_EvtWriter_ThreadAcquireLock(AT(lane), lock_paradigm(lane, record->ref), record->ref,
                                         record->tag);
        break;
    case PLANNED_RELEASE:
        OTF2_EvtWriter_ThreadReleaseLock(AT(lane), lock_paradigm(lane, record->ref), record->ref,
                                         record->tag);
        break;
    case PLANNED_TASK_CREATE:
        if (frame->team != NO_REF)
            OTF2_EvtWriter_ThreadTaskCreate(AT(lane), frame->team, record->peer, record->tag);
        break;
    }
}

// OTF2 allows these only inside the collective that does it.
static void write_communicator(struct lane *lane, uint64_t row, bool creates)
{
    struct archive *archive = lane->archive;
    uint32_t ref = communicator_of_row(archive, row);
    OTF2_CollectiveOp needed =
        creates ? OTF2_COLLECTIVE_OP_CREATE_HANDLE : OTF2_COLLECTIVE_OP_DESTROY_HANDLE;
    if (ref == NO_REF || vector_last(&lane->frames)->collective != needed + 1)
        return;
    archive->communicators.items[ref].has_lifetime |= creates;
    if (creates)
        OTF2_EvtWriter_CommCreate(AT(lane), ref);
    else if (archive->communicators.items[ref].has_lifetime)
        OTF2_EvtWriter_CommDestroy(AT(lane), ref);
}

static void write_sync(struct lane *lane, uint32_t window, const struct record_RMA_SYNC *sync)
{
    OTF2_RmaSyncType type = sync->kind == RMA_SYNC_NOTIFY_IN    ? OTF2_RMA_SYNC_TYPE_NOTIFY_IN
                            : sync->kind == RMA_SYNC_NOTIFY_OUT ? OTF2_RMA_SYNC_TYPE_NOTIFY_OUT
                                                                : OTF2_RMA_SYNC_TYPE_MEMORY;
    OTF2_EvtWriter_RmaSync(AT(lane), window, window_rank(lane->archive, window, sync->peer), type);
}

static void write_group_sync(struct lane *lane, uint32_t window,
                             const struct record_RMA_GROUP_SYNC *sync)
{
    uint32_t group = group_of_row(lane->archive, sync->group);
    bool opens = sync->step == RMA_GROUP_POST || sync->step == RMA_GROUP_START;
    if (group == NO_REF)
        lane->archive->omitted[OMITTED_UNPLACED]++;
    else
        OTF2_EvtWriter_RmaGroupSync(
            AT(lane), OTF2_RMA_SYNC_LEVEL_PROCESS | (opens ? 0 : OTF2_RMA_SYNC_LEVEL_MEMORY),
            window, group);
}

// The first field of each of these is the window.
static void write_on_window(struct lane *lane, const struct event_batch *batch,
                            const struct event *event)
{
    struct archive *archive = lane->archive;
    uint64_t row = batch->fields[event->id];
    uint64_t model = archive->defs->regions.items[vector_last(&lane->frames)->row].model;
    uint32_t window = event->kind <= EVENT_WINDOW_FREE
                          ? window_of_row(archive, row, 0)
                          : window_or_world(archive, row, lane->thread, model);
    if (window == NO_REF)
        archive->omitted[OMITTED_UNPLACED]++;
    else if (event->kind == EVENT_RMA_SYNC)
        write_sync(lane, window, EVENT_FIELDS(batch, event, RMA_SYNC));
    else if (event->kind == EVENT_RMA_GROUP_SYNC)
        write_group_sync(lane, window, EVENT_FIELDS(batch, event, RMA_GROUP_SYNC));
    else if (event->kind == EVENT_RMA_WAIT_CHANGE)
        OTF2_EvtWriter_RmaWaitChange(AT(lane), window);
    else if (event->kind == EVENT_WINDOW_CREATE)
        OTF2_EvtWriter_RmaWinCreate(AT(lane), window);
    else if (archive->windows.items[window].has_lifetime)
        OTF2_EvtWriter_RmaWinDestroy(AT(lane), window);
}

void record_write(struct lane *lane, const struct event_batch *batch, const struct event *event)
{
    switch (event->kind) {
    case EVENT_MEASURE_OFF:
    case EVENT_MEASURE_ON:
        OTF2_EvtWriter_MeasurementOnOff(
            AT(lane), event->kind == EVENT_MEASURE_ON ? OTF2_MEASUREMENT_ON : OTF2_MEASUREMENT_OFF);
        break;
    case EVENT_COMMUNICATOR_CREATE:
    case EVENT_COMMUNICATOR_FREE:
        write_communicator(lane, batch->fields[event->id],
                           event->kind == EVENT_COMMUNICATOR_CREATE);
        break;
    case EVENT_WINDOW_CREATE:
    case EVENT_WINDOW_FREE:
    case EVENT_RMA_SYNC:
    case EVENT_RMA_GROUP_SYNC:
    case EVENT_RMA_WAIT_CHANGE:
        write_on_window(lane, batch, event);
        break;
    default:
        break;
    }
}
