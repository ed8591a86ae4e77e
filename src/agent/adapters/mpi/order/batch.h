// The requests of one wait or test. While it is open, stand-ins take their requests' places.
#pragma once

#include "agent/adapters/mpi/order/requests.h"

#define BATCH_FEW 8

struct batch {
    int count; // 0 if none of them needs a look
    MPI_Request *handles;
    MPI_Status *statuses; // to give the real call
    struct posting_claim *claims;
    struct batch_room *room;
    struct posting_claim few_claims[BATCH_FEW];
    MPI_Status few_statuses[BATCH_FEW];
};

void batch_fill(struct batch *batch, int count) PER_ABI(order_batch_fill);
void batch_empty(struct batch *batch) PER_ABI(order_batch_empty);

static inline void batch_open(struct batch *batch, int count, MPI_Request *handles,
                              MPI_Status *statuses)
{
    batch->count = 0;
    batch->handles = handles;
    batch->statuses = statuses;
    if ((mpi_order.marked || mpi_order.is_threaded) && handles && count > 0)
        batch_fill(batch, count);
}

// The call, which gave `result`, has ended `count` requests: those at `indices`, or else the first.
// They have a status each, in that order.
void batch_note_ends(const struct batch *batch, int result, int count, const int *indices)
    PER_ABI(order_batch_note_ends);

static inline int batch_close(struct batch *batch, int result, int count, const int *indices)
{
    if (batch->count) {
        batch_note_ends(batch, result, count, indices);
        batch_empty(batch);
    }
    return result;
}
