// Condition variables. A wait gives up its mutex and takes it again inside the C library, where
// no hook sees it, so the wait's own records say so.
#include "agent/adapters/pthread/lock.h"

#include <pthread.h>

#define WAITER_COUNT_SHIFT 3 // in glibc's __wrefs

static void condition_begin(struct brief *wait, const struct api *api, struct caller caller,
                            pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    uint64_t lock = raw_object(OBJECT_MUTEX, (uintptr_t)mutex);
    // A recursive mutex that was taken twice is not given up.
    bool releases = __atomic_load_n(&mutex->__data.__count, __ATOMIC_RELAXED) <= 1;
    if (releases && holds_remove(lock)) { // apart from the wait, which may never be written
        struct emit e;
        emit_begin(&e);
        EMIT_RECORD(&e, LOCK_RELEASE, lock);
        emit_commit(&e);
    }
    blocking_begin(wait, api, caller, raw_object(OBJECT_CONDITION, (uintptr_t)condition));
    wait->retakes = releases ? lock : 0;
}

static int condition_end(struct brief *wait, struct caller caller, int result)
{
    if (brief_end(wait, result == 0))
        return result;
    struct emit e;
    emit_begin_at(&e, wait->ended);
    EMIT_RECORD(&e, WAIT_END, wait->object, result != 0);
    if (wait->retakes && (lock_was_taken(result) || result == ETIMEDOUT))
        lock_emit_hold(&e, wait->retakes, false, caller);
    emit_leave(&e, caller.frame);
    emit_commit(&e);
    return result;
}

// Arguments that are not `valid` are refused before the mutex is given up.
#define CONDITION_WAIT(name, params, arguments, valid)                     \
    WAITING_API(GROUP_CONDITION, name);                                    \
    GROUP_WRAPPER(GROUP_CONDITION, libc, int, name, params)                \
    {                                                                      \
        struct caller caller = CALLER();                                   \
        if (!(valid) || !caller_is_program(caller)) {                      \
            quick_call(&waiting_##name, caller);                           \
            return real_##name arguments;                                  \
        }                                                                  \
        struct brief wait;                                                 \
        condition_begin(&wait, &waiting_##name, caller, condition, mutex); \
        return condition_end(&wait, caller, real_##name arguments);        \
    }

CONDITION_WAIT(pthread_cond_wait, (pthread_cond_t * condition, pthread_mutex_t *mutex),
               (condition, mutex), true)
CONDITION_WAIT(pthread_cond_timedwait,
               (pthread_cond_t * condition, pthread_mutex_t *mutex,
                const struct timespec *deadline),
               (condition, mutex, deadline), deadline_is_valid(deadline))
CONDITION_WAIT(pthread_cond_clockwait,
               (pthread_cond_t * condition, pthread_mutex_t *mutex, clockid_t clock,
                const struct timespec *deadline),
               (condition, mutex, clock, deadline),
               clock_is_valid(clock) && deadline_is_valid(deadline))

static int condition_notify(const struct api *api, struct caller caller,
                            int (*real)(pthread_cond_t *), pthread_cond_t *condition, bool all)
{
    uint64_t object = raw_object(OBJECT_CONDITION, (uintptr_t)condition);
    bool has_waiters =
        __atomic_load_n(&condition->__data.__wrefs, __ATOMIC_RELAXED) >> WAITER_COUNT_SHIFT;
    if (!caller_is_program(caller) || !notify_admit(api, object, has_waiters))
        return real(condition);
    uint64_t began = cpu_cycles();
    int result = real(condition);
    notify_record(api, caller, began, object, all);
    return result;
}

QUICK_API(GROUP_CONDITION, pthread_cond_signal);
GROUP_WRAPPER(GROUP_CONDITION, libc, int, pthread_cond_signal, (pthread_cond_t * condition))
{
    return condition_notify(&quick_pthread_cond_signal, CALLER(), real_pthread_cond_signal,
                            condition, false);
}

QUICK_API(GROUP_CONDITION, pthread_cond_broadcast);
GROUP_WRAPPER(GROUP_CONDITION, libc, int, pthread_cond_broadcast, (pthread_cond_t * condition))
{
    return condition_notify(&quick_pthread_cond_broadcast, CALLER(), real_pthread_cond_broadcast,
                            condition, true);
}
