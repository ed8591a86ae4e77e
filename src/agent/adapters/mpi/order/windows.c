// Locks and atomics on windows: see agent/order/remote.h.
#include "agent/adapters/mpi/order/order.h"

MPI_IMPORT(int, Comm_group, (MPI_Comm, MPI_Group *));
MPI_IMPORT(int, Group_free, (MPI_Group *));
MPI_IMPORT(int, Type_size, (MPI_Datatype, int *));
MPI_ORIGINAL(Win_flush);

struct ordered_window {
    uint64_t key;
    _Atomic int locks; // that this rank holds
};

static struct handles windows;

// All members work out the same: from their world ranks, and how many windows they have made.
static uint64_t next_key(MPI_Comm comm)
{
    static struct handles made;
    MPI_Group group;
    uint32_t size = 0, *members = NULL;
    if (real_PMPI_Comm_group(comm, &group) == MPI_SUCCESS) {
        members = mpi_group_members(group, &size);
        real_PMPI_Group_free(&group);
    }
    uint64_t key = 1;
    for (uint32_t i = 0; members && i < size; i++)
        key = hash_bits(key + members[i], 64) + (key >> 32);
    heap_give(members);
    uintptr_t count = (uintptr_t)handles_get(&made, key) + 1;
    handles_put(&made, key, (void *)count);
    return hash_bits(key + count, 64);
}

static int window_made(int result, MPI_Comm comm, const MPI_Win *handle)
{
    if (result != MPI_SUCCESS)
        return result;
    struct ordered_window *window = heap_take(sizeof *window);
    if (window)
        window->key = next_key(comm);
    else
        agent_note(true, "there was no memory to keep the order of a window's accesses");
    heap_give(handles_put(&windows, MPI_KEY(*handle), window));
    return result;
}

#define MAKES(name, params, args)                                                    \
    MPI_ORDERED(name, params)                                                        \
    {                                                                                \
        struct order_call call;                                                      \
        return MPI_ORDERS(&call, name, RANKS)                                        \
                   ? window_made(BLOCKING(&call, real_PMPI_##name args), comm, made) \
                   : real_PMPI_##name args;                                          \
    }
#define ALLOCATES(name, UNIT)                                                                   \
    MAKES(name,                                                                                 \
          (MPI_Aint bytes, UNIT unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *made), \
          (bytes, unit, info, comm, base, made))
#define MAKERS(suffix, UNIT)                                                                    \
    MAKES(Win_create##suffix,                                                                   \
          (void *base, MPI_Aint bytes, UNIT unit, MPI_Info info, MPI_Comm comm, MPI_Win *made), \
          (base, bytes, unit, info, comm, made))                                                \
    ALLOCATES(Win_allocate##suffix, UNIT)                                                       \
    ALLOCATES(Win_allocate_shared##suffix, UNIT)
MAKERS(, int)
#if MPI_VERSION >= 4
MAKERS(_c, MPI_Aint)
#endif
MAKES(Win_create_dynamic, (MPI_Info info, MPI_Comm comm, MPI_Win *made), (info, comm, made))

MPI_ORDERED(Win_free, (MPI_Win * handle))
{
    struct order_call call;
    if (!MPI_ORDERS(&call, Win_free, RANKS) || !handle)
        return real_PMPI_Win_free(handle);
    uint64_t key = MPI_KEY(*handle);
    struct ordered_window *window = handles_put(&windows, key, NULL);
    int result = BLOCKING(&call, real_PMPI_Win_free(handle));
    if (result == MPI_SUCCESS)
        heap_give(window);
    else
        handles_put(&windows, key, window);
    return result;
}

// NULL if the call concerns no rank, or is bound to fail.
static struct ordered_window *window_at(MPI_Win handle, int rank)
{
    return rank < 0 ? NULL : handles_get(&windows, MPI_KEY(handle));
}

// Locks. With MPI_MODE_NOCHECK the program promises that none conflicts, so that is no event.

static int locked(struct ordered_window *window, int result)
{
    if (window && result == MPI_SUCCESS)
        window->locks++;
    return result;
}

static int unlocked(struct ordered_window *window, int result)
{
    if (window && result == MPI_SUCCESS)
        window->locks--;
    return result;
}

MPI_ORDERED(Win_lock, (int kind, int rank, int hints, MPI_Win handle))
{
    struct order_call call;
    struct ordered_window *window =
        MPI_ORDERS(&call, Win_lock, REMOTE_LOCK) ? window_at(handle, rank) : NULL;
    if (!window || hints & MPI_MODE_NOCHECK)
        return locked(window, real_PMPI_Win_lock(kind, rank, hints, handle));
    struct remote_lock lock = {window->key, (uint32_t)rank, kind == MPI_LOCK_EXCLUSIVE};
    bool is_over = remote_lock_begin(&call, &lock);
    int result = real_PMPI_Win_lock(kind, rank, hints, handle);
    remote_lock_end(&call, is_over, window->key);
    if (result != MPI_SUCCESS)
        remote_unlock(window->key, lock.target);
    return locked(window, result);
}

// Only the library locks here, since a program may depend on its putting off the ranks that it does
// not use.
MPI_ORDERED(Win_lock_all, (int hints, MPI_Win handle))
{
    struct order_call call;
    struct ordered_window *window =
        MPI_ORDERS(&call, Win_lock_all, REMOTE_LOCK) ? window_at(handle, 0) : NULL;
    if (!window || hints & MPI_MODE_NOCHECK)
        return locked(window, real_PMPI_Win_lock_all(hints, handle));
    bool is_over = remote_lock_begin(&call, NULL);
    int result = real_PMPI_Win_lock_all(hints, handle);
    remote_lock_end(&call, is_over, window->key);
    return locked(window, result);
}

MPI_ORDERED(Win_unlock, (int rank, MPI_Win handle))
{
    struct order_call call;
    struct ordered_window *window =
        MPI_ORDERS(&call, Win_unlock, RANKS) ? window_at(handle, rank) : NULL;
    int result = real_PMPI_Win_unlock(rank, handle);
    if (window)
        remote_unlock(window->key, (uint32_t)rank);
    return unlocked(window, result);
}

MPI_ORDERED(Win_unlock_all, (MPI_Win handle))
{
    struct order_call call;
    struct ordered_window *window =
        MPI_ORDERS(&call, Win_unlock_all, RANKS) ? window_at(handle, 0) : NULL;
    return unlocked(window, real_PMPI_Win_unlock_all(handle));
}

MPI_ORDERED(Win_test, (MPI_Win handle, int *flag))
{
    struct order_call call;
    if (!MPI_ORDERS(&call, Win_test, TEST) || !flag)
        return real_PMPI_Win_test(handle, flag);
    *flag = 0;
    if (remote_poll_misses(&call))
        return MPI_SUCCESS;
    int result;
    do
        result = real_PMPI_Win_test(handle, flag);
    while (remote_poll_insists(&call, result || *flag));
    remote_poll_end(&call, result || *flag);
    return result;
}

// Atomics.

// It is hooked only so that Weft's own flushes can go past the ordinary wrapper.
MPI_ORDERED(Win_flush, (int rank, MPI_Win handle))
{
    struct order_call call;
    order_begin(&call, &link_PMPI_Win_flush, POINT_RANKS);
    return real_PMPI_Win_flush(rank, handle);
}

// Only under a lock can one access be completed. After a fence or a start, the turn covers its
// issue.
static int atomic_end(struct order_call *call, const struct ordered_window *window, MPI_Win handle,
                      int rank, int result, const void *fetched, MPI_Datatype type)
{
    static _Atomic bool noted;
    int bytes = 0;
    if (!window->locks && !noted && !atomic_exchange(&noted, true))
        agent_note(false, "the order of atomics after MPI_Win_fence or MPI_Win_start is kept only "
                          "if the library carries each out at once");
    if (result == MPI_SUCCESS && window->locks && real_PMPI_Win_flush &&
        real_PMPI_Win_flush(rank, handle) == MPI_SUCCESS && fetched)
        real_PMPI_Type_size(type, &bytes);
    remote_turn_end(call, window->key + (uint64_t)rank, bytes ? fetched : NULL, (size_t)bytes);
    return result;
}

#define ATOMIC(name, params, args, fetched)                                                   \
    MPI_ORDERED(name, params)                                                                 \
    {                                                                                         \
        struct order_call call;                                                               \
        const struct ordered_window *window =                                                 \
            MPI_ORDERS(&call, name, ATOMIC) ? window_at(handle, rank) : NULL;                 \
        if (!window)                                                                          \
            return real_PMPI_##name args;                                                     \
        remote_turn_begin(&call, window->key + (uint64_t)rank);                               \
        return atomic_end(&call, window, handle, rank, real_PMPI_##name args, fetched, type); \
    }
#define TWINS(name, twin, params, args)                                                            \
    ATOMIC(name, (ALL params, MPI_Win handle), (ALL args, handle), NULL)                           \
    ATOMIC(twin, (ALL params, MPI_Win handle, MPI_Request * request), (ALL args, handle, request), \
           NULL)

#define BUFFER_PARAMS(name, COUNT) void *name, COUNT name##_count, MPI_Datatype name##_type
#define BUFFER_ARGS(name) name, name##_count, name##_type
#define TARGET_PARAMS(COUNT) int rank, MPI_Aint place, COUNT count, MPI_Datatype type, MPI_Op op
#define TARGET_ARGS rank, place, count, type, op

#define ACCUMULATES(suffix, COUNT)                                                           \
    TWINS(Accumulate##suffix, Raccumulate##suffix,                                           \
          (const BUFFER_PARAMS(out, COUNT), TARGET_PARAMS(COUNT)),                           \
          (BUFFER_ARGS(out), TARGET_ARGS))                                                   \
    TWINS(Get_accumulate##suffix, Rget_accumulate##suffix,                                   \
          (const BUFFER_PARAMS(out, COUNT), BUFFER_PARAMS(in, COUNT), TARGET_PARAMS(COUNT)), \
          (BUFFER_ARGS(out), BUFFER_ARGS(in), TARGET_ARGS))
EACH_WIDTH(ACCUMULATES)

ATOMIC(Fetch_and_op,
       (const void *out, void *in, MPI_Datatype type, int rank, MPI_Aint place, MPI_Op op,
        MPI_Win handle),
       (out, in, type, rank, place, op, handle), in)
ATOMIC(Compare_and_swap,
       (const void *out, const void *expected, void *in, MPI_Datatype type, int rank,
        MPI_Aint place, MPI_Win handle),
       (out, expected, in, type, rank, place, handle), in)
