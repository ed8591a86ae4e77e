#include "agent/adapters/mpi/late.h"

#include "agent/adapters/mpi/rma.h"

extern struct runtime MPI_JOIN(runtime_, MPI_ABI) __attribute__((visibility("hidden")));

static struct currency currency;

static void renew(void)
{
    books_start_over();
    mpi_windows_forget();
    mpi_groups_forget();
    mpi_files_forget();
    mpi_communicators_forget();
    mpi_datatypes_forget();
    mpi_world_renew();
}

void mpi_late_call(const struct api *api, uintptr_t frame)
{
    if (currency_has_lapsed(&currency))
        currency_renew(&currency, MODEL_MPI, frame, renew);
    if (api->group == GROUP_MESSAGE || api->group == GROUP_COLLECTIVE)
        mpi_survey_if_due(frame);
}

static bool begin_question(struct exchange *x, uintptr_t frame)
{
    if (currency_has_lapsed(&currency))
        currency_renew(&currency, MODEL_MPI, frame, renew);
    return exchange_begin_aside(x, MODEL_MPI, frame);
}

static struct communicator *find_communicator(const void *handle)
{
    struct exchange x;
    if (!begin_question(&x, CALL_FRAME()))
        return NULL;
    struct communicator *communicator = mpi_communicator(*(const MPI_Comm *)handle);
    exchange_end_aside(&x);
    return communicator;
}

static struct communicator *find_window(const void *handle, uint64_t *key, uint64_t *bytes)
{
    struct exchange x;
    if (!begin_question(&x, CALL_FRAME()))
        return NULL;
    const struct window *window = mpi_window(*(const MPI_Win *)handle);
    *key = window ? window->key : 0;
    *bytes = window ? window->bytes : 0;
    exchange_end_aside(&x);
    return window ? window->members : NULL;
}

static uint32_t world_size(void)
{
    return books.world_size;
}

static void offer_layer(void)
{
    if (MPI_JOIN(runtime_, MPI_ABI).end)
        lower_layer = (struct lower_layer){world_size, find_communicator, find_window};
}
ON_ATTACH(offer_layer);
