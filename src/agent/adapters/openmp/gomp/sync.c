// Barriers, criticals, ordered sections and locks on libgomp. Its Fortran entry points for locks
// call the C ones, so they need no wrappers.
#include "agent/adapters/openmp/gomp/gomp.h"

// GCC also calls these for the implicit barrier after a single or a loop that it schedules itself.
GROUP_WRAPPER(GROUP_OMP_BARRIER, gomp, void, GOMP_barrier, (void))
{
    WAIT_NESTS();
    team_barrier_begin(&api_omp_barrier, CALL_PLACE());
    real_GOMP_barrier();
    wait_end();
}

GROUP_WRAPPER(GROUP_OMP_BARRIER, gomp, bool, GOMP_barrier_cancel, (void))
{
    WAIT_NESTS();
    team_barrier_begin(&api_omp_barrier, CALL_PLACE());
    bool cancelled = real_GOMP_barrier_cancel();
    wait_end();
    return cancelled;
}

#define WRAP_LOCK(take, give, params, arguments, api, object) \
    GROUP_WRAPPER(GROUP_OMP_LOCK, gomp, void, take, params)   \
    {                                                         \
        uintptr_t site = CALL_SITE();                         \
        lock_ask(api, object, site);                          \
        real_##take arguments;                                \
        lock_hold(api, object, site);                         \
    }                                                         \
    GROUP_WRAPPER(GROUP_OMP_LOCK, gomp, void, give, params)   \
    {                                                         \
        lock_release(object);                                 \
        real_##give arguments;                                \
    }

static uint64_t lock_object(const void *lock)
{
    return raw_object(OBJECT_OMP_LOCK, (uintptr_t)lock);
}

WRAP_LOCK(GOMP_critical_start, GOMP_critical_end, (void), (), &api_omp_critical,
          raw_object(OBJECT_CRITICAL, 0))
WRAP_LOCK(GOMP_critical_name_start, GOMP_critical_name_end, (void *name), (name), &api_omp_critical,
          raw_object(OBJECT_CRITICAL, (uintptr_t)name))
WRAP_LOCK(GOMP_atomic_start, GOMP_atomic_end, (void), (), &api_omp_atomic,
          raw_object(OBJECT_ATOMIC, 0))
WRAP_LOCK(omp_set_lock, omp_unset_lock, (void *lock), (lock), &api_omp_set_lock, lock_object(lock))

GROUP_WRAPPER(GROUP_OMP_CHUNK, gomp, void, GOMP_ordered_start, (void))
{
    // libgomp comes here too before it hands out the next chunk: the turn passes on with it.
    if (openmp_self.dispatching) {
        WAIT_NESTS();
        wait_begin(&api_omp_ordered_handoff, openmp_self.member.work_place);
        real_GOMP_ordered_start();
        wait_end();
        return;
    }
    uintptr_t site = CALL_SITE();
    if (runtime_gomp.opaque && call_is_gomps(site)) { // in a request that was not seen
        real_GOMP_ordered_start();
        return;
    }
    lock_ask(&api_omp_ordered, raw_object(OBJECT_ORDERED, 0), site);
    real_GOMP_ordered_start();
    lock_hold(&api_omp_ordered, raw_object(OBJECT_ORDERED, 0), site);
}

GROUP_WRAPPER(GROUP_OMP_CHUNK, gomp, void, GOMP_ordered_end, (void))
{
    lock_release(raw_object(OBJECT_ORDERED, 0));
    real_GOMP_ordered_end();
}

#define WRAP_INIT(name, api)                                      \
    GROUP_WRAPPER(GROUP_OMP_LOCK, gomp, void, name, (void *lock)) \
    {                                                             \
        real_##name(lock);                                        \
        lock_renew(api, (uintptr_t)lock);                         \
    }

WRAP_INIT(omp_init_lock, &api_omp_init_lock)
WRAP_INIT(omp_init_nest_lock, &api_omp_init_nest_lock)

GROUP_WRAPPER(GROUP_OMP_LOCK, gomp, int, omp_test_lock, (void *lock))
{
    int taken = real_omp_test_lock(lock);
    lock_tested(&api_omp_test_lock, lock_object(lock), CALL_SITE(), taken != 0);
    return taken;
}

// How a nested lock starts on Linux, in both versions of libgomp's ABI.
struct nest_lock {
    int word, depth;
};

GROUP_WRAPPER(GROUP_OMP_LOCK, gomp, void, omp_set_nest_lock, (struct nest_lock * lock))
{
    uintptr_t site = CALL_SITE();
    lock_ask(&api_omp_set_nest_lock, lock_object(lock), site);
    real_omp_set_nest_lock(lock);
    if ((gomp_is_libomp() ? lock_change_depth(lock, 1) : lock->depth) == 1)
        lock_hold(&api_omp_set_nest_lock, lock_object(lock), site);
    else
        lock_reenter(&api_omp_set_nest_lock, lock_object(lock));
}

GROUP_WRAPPER(GROUP_OMP_LOCK, gomp, int, omp_test_nest_lock, (struct nest_lock * lock))
{
    int depth = real_omp_test_nest_lock(lock);
    if (depth && gomp_is_libomp())
        lock_change_depth(lock, 1);
    lock_tested(&api_omp_test_nest_lock, lock_object(lock), CALL_SITE(), depth);
    return depth;
}

GROUP_WRAPPER(GROUP_OMP_LOCK, gomp, void, omp_unset_nest_lock, (struct nest_lock * lock))
{
    if ((gomp_is_libomp() ? lock_change_depth(lock, -1) + 1 : lock->depth) == 1)
        lock_release(lock_object(lock));
    real_omp_unset_nest_lock(lock);
}
