// Condition variables. A wait gives up its mutex and takes it again inside the C library, where
// no hook sees it, so the wait's own records say so.
#include "agent/adapters/pthread/lock.h"

#include <pthread.h>

#define WAITER_COUNT_SHIFT 3   // in glibc's __wrefs
#define SYSTEM_CALL_CYCLES 256 // no system call is quicker

// Returns whether the mutex is given up: a recursive one that was taken twice is not.
static bool condition_begin(const struct api *api, struct caller caller, pthread_cond_t *condition,
                            pthread_mutex_t *mutex)
{
    uint64_t lock = raw_object(OBJECT_MUTEX, (uintptr_t)mutex);
    bool releases = __atomic_load_n(&mutex->__data.__count, __ATOMIC_RELAXED) <= 1;
    struct emit e;
    emit_begin(&e);
    emit_enter(&e, api, caller.frame);
    if (releases && holds_remove(lock))
        EMIT_RECORD(&e, LOCK_RELEASE, lock);
    EMIT_RECORD(&e, WAIT_BEGIN, raw_object(OBJECT_CONDITION, (uintptr_t)condition),
                caller_site(caller));
    emit_commit(&e);
    return releases;
}

static int condition_end(struct caller caller, pthread_cond_t *condition, pthread_mutex_t *mutex,
                         bool released, int result)
{
    struct emit e;
    emit_begin(&e);
    EMIT_RECORD(&e, WAIT_END, raw_object(OBJECT_CONDITION, (uintptr_t)condition), result != 0);
    if (released && (lock_was_taken(result) || result == ETIMEDOUT))
        lock_emit_hold(&e, raw_object(OBJECT_MUTEX, (uintptr_t)mutex), false, caller);
    emit_leave(&e, caller.frame);
    emit_commit(&e);
    return result;
}

// Arguments that are not `valid` are refused before the mutex is given up.
#define CONDITION_WAIT(name, params, arguments, valid)                                   \
    WAITING_API(GROUP_CONDITION, name);                                                  \
    GROUP_WRAPPER(GROUP_CONDITION, libc, int, name, params)                              \
    {                                                                                    \
        struct caller caller = CALLER();                                                 \
        if (!(valid) || !caller_is_program(caller)) {                                    \
            quick_call(&waiting_##name, caller);                                         \
            return real_##name arguments;                                                \
        }                                                                                \
        bool released = condition_begin(&waiting_##name, caller, condition, mutex);      \
        return condition_end(caller, condition, mutex, released, real_##name arguments); \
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

// A notification that wakes a thread is the cause of a wait's end, so it is traced however hot it
// is. Waiters stay counted until they run again; the system call shows that one was really woken.
static int condition_notify(const struct api *api, struct caller caller,
                            int (*real)(pthread_cond_t *), pthread_cond_t *condition, bool all)
{
    if (!caller_is_program(caller))
        return real(condition);
    uint64_t object = raw_object(OBJECT_CONDITION, (uintptr_t)condition);
    struct tally *tally = allowance_ask(api, object);
    if (tally &&
        !(__atomic_load_n(&condition->__data.__wrefs, __ATOMIC_RELAXED) >> WAITER_COUNT_SHIFT)) {
        tally_count(tally);
        return real(condition);
    }
    uint64_t began = cpu_cycles();
    int result = real(condition);
    if (tally && cpu_cycles() - began < SYSTEM_CALL_CYCLES)
        tally_count(tally);
    else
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
