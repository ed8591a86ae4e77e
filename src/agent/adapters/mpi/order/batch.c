#include "agent/adapters/mpi/order/batch.h"

struct batch_room {
    size_t capacity; // in requests
    struct posting_claim claims[];
};

// The last one used, so that a loop over many requests does not map memory for each call.
static struct batch_room *_Atomic spare_room;

static struct batch_room *room_take(size_t count)
{
    struct batch_room *room = atomic_exchange(&spare_room, NULL);
    if (room && room->capacity >= count)
        return room;
    heap_give(room);
    room = heap_take(sizeof *room + 2 * count * (sizeof *room->claims + sizeof(MPI_Status)));
    if (room)
        room->capacity = 2 * count;
    else
        agent_note(true, "there was no memory to keep the order of a wait for many requests");
    return room;
}

void batch_fill(struct batch *batch, int count)
{
    struct batch_room *room = batch->room = count > BATCH_FEW ? room_take((size_t)count) : NULL;
    if (count > BATCH_FEW && !room)
        return;
    batch->count = count;
    batch->claims = room ? room->claims : batch->few_claims;
    bool wants_statuses = false;
    for (int i = 0; i < count; i++) {
        const struct posting *posting =
            (batch->claims[i] = posting_claim(batch->handles[i])).posting;
        wants_statuses |= batch->claims[i].stamp != 0;
        if (posting && posting->has_stand_in)
            batch->handles[i] = posting->stand_in;
    }
    if (wants_statuses && batch->statuses == MPI_STATUSES_IGNORE)
        batch->statuses =
            room ? (MPI_Status *)(room->claims + room->capacity) : batch->few_statuses;
}

// All are ended before any other is asked, since the library has freed them.
void batch_note_ends(const struct batch *batch, int result, int count, const int *indices)
{
    bool each_has_code = mpi_error_class(result) == MPI_ERR_IN_STATUS;
    for (int settles = 0; settles < 2 && (!settles || mpi_order.marked); settles++)
        for (int i = 0; i < count && i < batch->count; i++) {
            int index = indices ? indices[i] : i;
            if ((unsigned)index >= (unsigned)batch->count || !batch->claims[index].stamp)
                continue;
            const struct posting *posting = batch->claims[index].posting;
            const MPI_Status *status = &batch->statuses[i];
            int code = each_has_code ? status->MPI_ERROR : result;
            if (!settles && mpi_error_class(code) != MPI_ERR_PENDING)
                posting_end(&batch->claims[index], mpi_took_effect(code) ? status : NULL);
            else if (mpi_took_effect(code) && !posting->is_cancelling)
                postings_settle(posting->receive.comm, status, posting->serial);
        }
}

void batch_empty(struct batch *batch)
{
    for (int i = 0; i < batch->count; i++) {
        struct posting *posting = batch->claims[i].posting;
        if (!posting || !order_replays())
            continue;
        posting_set_stand_in(posting, batch->handles[i] == posting->stand_in);
        batch->handles[i] = posting->handle;
    }
    if (batch->room)
        heap_give(atomic_exchange(&spare_room, batch->room));
}
