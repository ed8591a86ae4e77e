// Making, naming and freeing windows.
#include "agent/adapters/mpi/rma.h"

struct handles mpi_windows;

static void ask_units(MPI_Win handle, struct window *window);

void mpi_window_met(struct exchange *x, struct window *window, enum collective_operation operation,
                    unsigned level)
{
    uint64_t sequence = ++window->collectives;
    exchange_collective(
        x, &(struct collective){
               .communicator = window->members->key,
               .window = window->key,
               .operation = operation,
               .root = PEER_NONE,
               .sequence = sequence == 1 || group_saw_all(GROUP_COLLECTIVE) ? sequence : 0,
               .level = level,
           });
}

static bool owns_memory(enum rma_window_kind kind)
{
    return kind == RMA_WINDOW_ALLOCATED || kind == RMA_WINDOW_SHARED;
}

static void window_free(struct window *window)
{
    if (window)
        communicator_release(window->members);
    heap_give(window);
}

// `base` is given if the memory was the program's already.
static void window_made(struct exchange *x, enum rma_window_kind kind, const void *base,
                        MPI_Aint bytes, MPI_Aint unit, MPI_Comm comm, MPI_Win handle)
{
    struct communicator *members = mpi_communicator(comm);
    if (!members)
        return;
    uint64_t key = window_new(members, kind, 0, x->site);
    size_t units = kind == RMA_WINDOW_SHARED ? members->size : 0;
    struct window *window = heap_take(sizeof *window + units * sizeof *window->units);
    window_free(handles_put(&mpi_windows, MPI_KEY(handle), window));
    if (!window)
        return;
    window->key = key;
    window->members = members;
    window->kind = kind;
    window->unit = (uint64_t)unit;
    communicator_hold(members);
    if (units)
        ask_units(handle, window);
    if (base && bytes)
        window_name_after(key, base);
    bool knows_units = window->knows_units || kind == RMA_WINDOW_DYNAMIC;
    EXCHANGE_RECORD(x, WINDOW_CREATE, key, (uint64_t)bytes, knows_units ? 0 : window->unit);
    mpi_window_met(x, window,
                   owns_memory(kind) ? COLLECTIVE_CREATE_AND_ALLOCATE : COLLECTIVE_CREATE,
                   SYNC_PROCESSES);
}

static void note_direct_access(const struct exchange *x)
{
    static _Atomic bool noted;
    if (!x->inner && !noted) {
        noted = true;
        agent_note(true,
                   "loads and stores through pointers from MPI_Win_shared_query are not counted");
    }
}

#define ALLOCATES(name, kind, UNIT)                                                                \
    RMA_CALL(name, SYNC, NONE,                                                                     \
             (MPI_Aint bytes, UNIT unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *made), \
             (bytes, unit, info, comm, base, made),                                                \
             window_made(&x, kind, NULL, bytes, unit, comm, *made))

#define CALLS_WITH_UNITS(suffix, UNIT)                                                             \
    RMA_CALL(Win_create##suffix, SYNC, NONE,                                                       \
             (void *base, MPI_Aint bytes, UNIT unit, MPI_Info info, MPI_Comm comm, MPI_Win *made), \
             (base, bytes, unit, info, comm, made),                                                \
             window_made(&x, RMA_WINDOW_EXPOSED, base, bytes, unit, comm, *made))                  \
    ALLOCATES(Win_allocate##suffix, RMA_WINDOW_ALLOCATED, UNIT)                                    \
    ALLOCATES(Win_allocate_shared##suffix, RMA_WINDOW_SHARED, UNIT)                                \
    RMA_CALL(Win_shared_query##suffix, OVERHEAD, QUERY,                                            \
             (MPI_Win handle, int rank, MPI_Aint *bytes, UNIT *unit, void *base),                  \
             (handle, rank, bytes, unit, base), note_direct_access(&x))

CALLS_WITH_UNITS(, int)
#if MPI_VERSION >= 4
CALLS_WITH_UNITS(_c, MPI_Aint)
#endif

// A static link may lack the question. Then the window's units are no better known than another's.
static void ask_units(MPI_Win handle, struct window *window)
{
    for (uint32_t rank = 0; rank < window->members->size; rank++) {
        MPI_Aint bytes;
        void *base;
        int unit = 0;
        if (!real_PMPI_Win_shared_query ||
            real_PMPI_Win_shared_query(handle, (int)rank, &bytes, &unit, &base) != MPI_SUCCESS)
            return;
        window->units[rank] = (uint64_t)unit;
    }
    window->knows_units = true;
}

RMA_CALL(Win_create_dynamic, SYNC, NONE, (MPI_Info info, MPI_Comm comm, MPI_Win *made),
         (info, comm, made), window_made(&x, RMA_WINDOW_DYNAMIC, NULL, 0, 1, comm, *made))
RMA_CALL(Win_attach, OVERHEAD, RMA, (MPI_Win handle, void *base, MPI_Aint bytes),
         (handle, base, bytes), (void)0)
RMA_CALL(Win_detach, OVERHEAD, RMA, (MPI_Win handle, const void *base), (handle, base), (void)0)

static void window_named(MPI_Win handle, const char *name)
{
    const struct window *window = mpi_window(handle);
    if (window)
        window_name(window->key, name, strlen(name));
}

RMA_CALL(Win_set_name, OVERHEAD, NONE, (MPI_Win handle, const char *name), (handle, name),
         window_named(handle, name))

// The handle is forgotten first, since another thread may be given it before the call returns. That
// goes for a call from a callback too, which has no region.
MPI_CALL(Win_free, SYNC, NONE, (MPI_Win * handle))
{
    struct exchange x;
    bool has_region = MPI_ENTER(&x, Win_free);
    uint64_t key = handle ? MPI_KEY(*handle) : 0;
    struct window *window = handles_put(&mpi_windows, key, NULL);
    int result = real_PMPI_Win_free(handle);
    if (has_region) {
        exchange_return(&x);
        if (window && result == MPI_SUCCESS) {
            EXCHANGE_RECORD(&x, WINDOW_FREE, window->key);
            mpi_window_met(&x, window,
                           owns_memory(window->kind) ? COLLECTIVE_DESTROY_AND_DEALLOCATE
                                                     : COLLECTIVE_DESTROY,
                           SYNC_PROCESSES);
        }
        exchange_leave(&x);
    }
    if (result == MPI_SUCCESS)
        window_free(window);
    else
        handles_put(&mpi_windows, key, window);
    return result;
}
