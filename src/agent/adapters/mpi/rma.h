// What the files of MPI's one-sided calls share.
#pragma once

#include "agent/adapters/mpi/intents.h"
#include "protocol/touches.h"

// One side of post, start, complete and wait.
struct epoch {
    uint64_t group;     // its key, or 0
    uint32_t comebacks; // of GROUP_RMA, when it began
};

struct window {
    uint64_t key, bytes;
    struct communicator *members; // held
    enum rma_window_kind kind;
    _Atomic uint64_t collectives;
    bool is_vague; // other windows of these members may have its key
    struct epoch exposure, access;
    uint64_t unit;    // this rank's, which stands in for a target's
    bool knows_units; // only a shared window tells them
    uint64_t units[]; // by rank
};

extern struct handles mpi_windows PER_ABI(windows);

COLD struct window *mpi_window_adopt(MPI_Win handle) PER_ABI(window_adopt);

// NULL if a callback made it inside another call, or if there was no memory.
static inline struct window *mpi_window(MPI_Win handle)
{
    struct window *window = handles_get(&mpi_windows, MPI_KEY(handle));
    return UNLIKELY(!window) ? mpi_window_adopt(handle) : window;
}

// For a handle that the library has yet to accept.
static inline struct window *mpi_known_window(MPI_Win handle)
{
    return handles_get(&mpi_windows, MPI_KEY(handle));
}

void mpi_window_met(struct exchange *x, struct window *window, enum collective_operation operation,
                    unsigned level) PER_ABI(window_met);

struct layout {
    size_t count;
    struct stripe stripes[];
};

void mpi_datatype_measure(MPI_Datatype type, struct datatype *out) PER_ABI(datatype_measure);
// Frees a handle that the agent was given.
void mpi_datatype_give_back(MPI_Datatype *type) PER_ABI(datatype_give_back);
// Does nothing the second time.
void mpi_datatype_lay_out(MPI_Datatype type, struct datatype *known) PER_ABI(datatype_lay_out);

static inline void mpi_intend_window(const struct exchange *x, const struct window *window,
                                     enum collective_operation operation)
{
    struct intents *intents = mpi_intents(x, 0, 0);
    if (window)
        intents_add(intents,
                    (struct intent){window->key, PEER_NONE, operation, TIE_COLLECTIVE, 0, true});
}

// `note` runs if the call succeeds, and has `x`.
#define RMA_CALL(name, state, group, params, args, note) \
    RMA_WAIT(name, state, group, params, args, , note)
// `intent` says what the call may wait for.
#define RMA_WAIT(name, state, group, params, args, intent, note) \
    MPI_CALL(name, state, group, params)                         \
    {                                                            \
        struct exchange x;                                       \
        if (!MPI_ENTER(&x, name))                                \
            return real_PMPI_##name args;                        \
        intent;                                                  \
        int result = real_PMPI_##name args;                      \
        exchange_return(&x);                                     \
        if (result == MPI_SUCCESS)                               \
            note;                                                \
        exchange_leave(&x);                                      \
        return result;                                           \
    }
