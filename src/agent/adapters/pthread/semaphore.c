// POSIX semaphores. Like a lock, a semaphore is attempted first, and only a real wait is a wait.
#include "agent/adapters/pthread/call.h"

#include <semaphore.h>

IMPORT(libc, void, pthread_testcancel, (void));

QUICK_API(GROUP_SEMAPHORE, sem_trywait);
GROUP_WRAPPER(GROUP_SEMAPHORE, libc, int, sem_trywait, (sem_t * semaphore))
{
    quick_call(&quick_sem_trywait, CALLER());
    return real_sem_trywait(semaphore);
}

// sem_wait and sem_timedwait act on a pending cancellation even when they need not wait.
static bool semaphore_attempt(sem_t *semaphore, bool cancels)
{
    if (cancels)
        real_pthread_testcancel();
    int *error = errno_address();
    int saved = *error;
    bool taken = real_sem_trywait && real_sem_trywait(semaphore) == 0;
    *error = saved;
    return taken;
}

#define SEMAPHORE_WAIT(name, params, arguments, valid, cancels)               \
    QUICK_API(GROUP_SEMAPHORE, name);                                         \
    WAITING_API(GROUP_SEMAPHORE, name);                                       \
    GROUP_WRAPPER(GROUP_SEMAPHORE, libc, int, name, params)                   \
    {                                                                         \
        struct caller caller = CALLER();                                      \
        if (!(valid) || !caller_is_program(caller)) {                         \
            quick_call(&quick_##name, caller);                                \
            return real_##name arguments;                                     \
        }                                                                     \
        if (semaphore_attempt(semaphore, cancels)) {                          \
            quick_call(&quick_##name, caller);                                \
            return 0;                                                         \
        }                                                                     \
        uint64_t object = raw_object(OBJECT_SEMAPHORE, (uintptr_t)semaphore); \
        struct brief wait;                                                    \
        blocking_begin(&wait, &waiting_##name, caller, object);               \
        int result = real_##name arguments;                                   \
        blocking_end(&wait, caller, result != 0);                             \
        return result;                                                        \
    }

SEMAPHORE_WAIT(sem_wait, (sem_t * semaphore), (semaphore), true, true)
SEMAPHORE_WAIT(sem_timedwait, (sem_t * semaphore, const struct timespec *deadline),
               (semaphore, deadline), deadline_is_valid(deadline), true)
SEMAPHORE_WAIT(sem_clockwait, (sem_t * semaphore, clockid_t clock, const struct timespec *deadline),
               (semaphore, clock, deadline), clock_is_valid(clock) && deadline_is_valid(deadline),
               false)

// glibc keeps the number of waiters in the upper half of the first word.
static bool semaphore_has_waiters(const sem_t *semaphore)
{
    return __atomic_load_n((const uint64_t *)semaphore, __ATOMIC_RELAXED) >> 32;
}

QUICK_API(GROUP_SEMAPHORE, sem_post);
GROUP_WRAPPER(GROUP_SEMAPHORE, libc, int, sem_post, (sem_t * semaphore))
{
    struct caller caller = CALLER();
    uint64_t object = raw_object(OBJECT_SEMAPHORE, (uintptr_t)semaphore);
    if (!caller_is_program(caller) ||
        !notify_admit(&quick_sem_post, object, semaphore_has_waiters(semaphore)))
        return real_sem_post(semaphore);
    struct emit e;
    quick_begin(&e, &quick_sem_post, caller, cpu_cycles());
    int result = real_sem_post(semaphore);
    if (result == 0)
        EMIT_RECORD(&e, NOTIFY, object, false);
    quick_end(&e, caller);
    return result;
}
