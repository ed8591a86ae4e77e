// The calls that open and close epochs, and those that complete accesses.
#include "agent/adapters/mpi/late.h"
#include "agent/adapters/mpi/rma.h"

#define EVERY_RANK INT32_MIN

static void note_fence(struct exchange *x, int hints, MPI_Win handle)
{
    struct window *window = mpi_window(handle);
    if (!window)
        return;
    EXCHANGE_RECORD(x, RMA_COMPLETE, window->key, PEER_ALL, RMA_DONE_LOCALLY, 0, 0);
    // After a late start, fences are paired by those that are sure to wait for every member.
    bool may_pass = agent_started_late() && hints & MPI_MODE_NOPRECEDE;
    mpi_window_met(x, window, COLLECTIVE_BARRIER, (may_pass ? 0 : SYNC_PROCESSES) | SYNC_MEMORY);
}

RMA_WAIT(Win_fence, SYNC, COLLECTIVE, (int hints, MPI_Win handle), (hints, handle),
         mpi_intend_window(&x, mpi_known_window(handle), COLLECTIVE_BARRIER),
         note_fence(&x, hints, handle))

// Post, start, complete and wait.

static struct handles groups; // their keys, until the program frees them

void mpi_groups_forget(void)
{
    handles_clear(&groups, NULL);
}

// It has no region. The handle is forgotten first, as another thread may soon be given it.
MPI_WRAPPER(Group_free, NONE, (MPI_Group * group))
{
    if (group && handles_get(&groups, MPI_KEY(*group)))
        handles_put(&groups, MPI_KEY(*group), NULL);
    return real_PMPI_Group_free(group);
}

// 0 for an empty group.
static uint64_t group_key(MPI_Group group)
{
    uint64_t key = (uintptr_t)handles_get(&groups, MPI_KEY(group));
    if (key)
        return key;
    struct communicator_plan plan = {MODEL_MPI, COMMUNICATOR_GROUP, .rank = PEER_NONE};
    uint32_t *members = mpi_group_members(group, &plan.size);
    plan.members = members;
    struct communicator *made = members && plan.size ? communicator_new(&plan) : NULL;
    key = made ? made->key : 0;
    communicator_release(made);
    heap_give(members);
    handles_put(&groups, MPI_KEY(group), (void *)key);
    return key;
}

static void begin_epoch(struct exchange *x, MPI_Win handle, MPI_Group group,
                        enum rma_group_step step)
{
    struct window *window = mpi_window(handle);
    if (!window)
        return;
    struct epoch *epoch = step == RMA_GROUP_POST ? &window->exposure : &window->access;
    *epoch = (struct epoch){group_key(group), group_era(GROUP_RMA)};
    if (epoch->group)
        EXCHANGE_RECORD(x, RMA_GROUP_SYNC, window->key, epoch->group, step);
}

static void end_epoch(struct exchange *x, MPI_Win handle, enum rma_group_step step)
{
    struct window *window = mpi_window(handle);
    if (!window)
        return;
    struct epoch *epoch = step == RMA_GROUP_WAIT ? &window->exposure : &window->access;
    if (step == RMA_GROUP_COMPLETE)
        EXCHANGE_RECORD(x, RMA_COMPLETE, window->key, PEER_ALL, RMA_DONE_LOCALLY, 0, 0);
    if (epoch->group && !group_is_out(GROUP_RMA) && epoch->comebacks == group_era(GROUP_RMA))
        EXCHANGE_RECORD(x, RMA_GROUP_SYNC, window->key, epoch->group, step);
    epoch->group = 0;
}

RMA_CALL(Win_post, SYNC, RMA, (MPI_Group group, int hints, MPI_Win handle), (group, hints, handle),
         begin_epoch(&x, handle, group, RMA_GROUP_POST))
RMA_CALL(Win_start, SYNC, RMA, (MPI_Group group, int hints, MPI_Win handle), (group, hints, handle),
         begin_epoch(&x, handle, group, RMA_GROUP_START))
RMA_CALL(Win_complete, SYNC, RMA, (MPI_Win handle), (handle),
         end_epoch(&x, handle, RMA_GROUP_COMPLETE))
RMA_CALL(Win_wait, SYNC, RMA, (MPI_Win handle), (handle), end_epoch(&x, handle, RMA_GROUP_WAIT))

MPI_CALL(Win_test, SYNC, RMA, (MPI_Win handle, int *flag))
{
    struct exchange x;
    if (!MPI_ENTER_POLL(&x, Win_test))
        return real_PMPI_Win_test(handle, flag);
    int result = real_PMPI_Win_test(handle, flag);
    if (result == MPI_SUCCESS && !*flag) {
        exchange_missed(&x);
        return result;
    }
    exchange_return(&x);
    if (result == MPI_SUCCESS)
        end_epoch(&x, handle, RMA_GROUP_WAIT);
    exchange_leave(&x);
    return result;
}

// Locks and flushes.

struct scope {
    uint64_t window; // 0 if there is nothing to record
    uint32_t target;
};

static inline struct scope scope_of(const struct exchange *x, MPI_Win handle, int rank)
{
    const struct window *window =
        exchange_is_traced(x) && rank != MPI_PROC_NULL ? mpi_window(handle) : NULL;
    if (!window)
        return (struct scope){0};
    return (struct scope){window->key,
                          rank == EVERY_RANK ? PEER_ALL : communicator_peer(window->members, rank)};
}

// Its scope is 0 if there is no such lock.
static inline struct intent lock_of(MPI_Win handle, int rank, bool is_shared)
{
    const struct window *window = rank != MPI_PROC_NULL ? mpi_known_window(handle) : NULL;
    if (!window)
        return (struct intent){0};
    uint32_t target = rank == EVERY_RANK ? PEER_ALL : communicator_peer(window->members, rank);
    return intent_to_lock(window->key, target, 0, is_shared);
}

// The library may take the lock at any time until the unlock, and does not say when.
static void note_lock(struct exchange *x, MPI_Win handle, int rank, bool is_shared)
{
    intents_follow_lock(x, lock_of(handle, rank, is_shared), RMA_LOCK_REQUEST);
    struct scope scope = scope_of(x, handle, rank);
    if (scope.window)
        EXCHANGE_RECORD(x, RMA_LOCK, scope.window, scope.target, 0, RMA_LOCK_REQUEST, is_shared);
}

static struct scope note_flush(struct exchange *x, MPI_Win handle, int rank,
                               enum rma_completion done)
{
    struct scope scope = scope_of(x, handle, rank);
    if (scope.window)
        EXCHANGE_RECORD(x, RMA_COMPLETE, scope.window, scope.target, done, 0, 0);
    return scope;
}

static void note_unlock(struct exchange *x, MPI_Win handle, int rank)
{
    intents_follow_lock(x, lock_of(handle, rank, false), RMA_LOCK_RELEASE);
    struct scope scope = note_flush(x, handle, rank, RMA_DONE_REMOTELY);
    if (scope.window)
        EXCHANGE_RECORD(x, RMA_LOCK, scope.window, scope.target, 0, RMA_LOCK_RELEASE,
                        rank == EVERY_RANK);
}

static void note_sync(struct exchange *x, MPI_Win handle)
{
    struct scope scope = scope_of(x, handle, EVERY_RANK);
    if (scope.window)
        EXCHANGE_RECORD(x, RMA_SYNC, scope.window, books.world_rank, RMA_SYNC_MEMORY, 0);
}

#define ON_ONE(name, note)                                                \
    RMA_WAIT(name, SYNC, RMA, (int rank, MPI_Win handle), (rank, handle), \
             intend(&x, lock_of(handle, rank, false)), note)
#define ON_ALL(name, note)                                \
    RMA_WAIT(name, SYNC, RMA, (MPI_Win handle), (handle), \
             intend(&x, lock_of(handle, EVERY_RANK, true)), note)

RMA_WAIT(Win_lock, SYNC, RMA, (int kind, int rank, int hints, MPI_Win handle),
         (kind, rank, hints, handle), intend(&x, lock_of(handle, rank, kind == MPI_LOCK_SHARED)),
         note_lock(&x, handle, rank, kind == MPI_LOCK_SHARED))
RMA_WAIT(Win_lock_all, SYNC, RMA, (int hints, MPI_Win handle), (hints, handle),
         intend(&x, lock_of(handle, EVERY_RANK, true)), note_lock(&x, handle, EVERY_RANK, true))
ON_ONE(Win_unlock, note_unlock(&x, handle, rank))
ON_ALL(Win_unlock_all, note_unlock(&x, handle, EVERY_RANK))
ON_ONE(Win_flush, note_flush(&x, handle, rank, RMA_DONE_REMOTELY))
ON_ALL(Win_flush_all, note_flush(&x, handle, EVERY_RANK, RMA_DONE_REMOTELY))
ON_ONE(Win_flush_local, note_flush(&x, handle, rank, RMA_DONE_LOCALLY))
ON_ALL(Win_flush_local_all, note_flush(&x, handle, EVERY_RANK, RMA_DONE_LOCALLY))
ON_ALL(Win_sync, note_sync(&x, handle))
