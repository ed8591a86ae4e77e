// Spinlocks. In glibc, pthread_spin_init and pthread_spin_unlock are one function, so a call to it
// counts as an unlock only while the thread holds a spinlock.
#include "agent/adapters/pthread/lock.h"

static AGENT_TLS unsigned spinlocks_held;

static bool spinlock_can_attempt(void);
static int spinlock_attempt(void *lock);
static int spinlock_try(void *lock, clockid_t clock, const struct timespec *deadline);
static int spinlock_wait(void *lock, clockid_t clock, const struct timespec *deadline);

static uint32_t spinlock_holder(const void *lock)
{
    return holds_holder(raw_object(OBJECT_SPINLOCK, (uintptr_t)lock));
}

static const struct lock_kind spinlock = {OBJECT_SPINLOCK,  false,           spinlock_can_attempt,
                                          spinlock_attempt, spinlock_holder, NULL};

QUICK_API(pthread_spin_trylock);
WRAPPER(libc, int, pthread_spin_trylock, (void *lock))
{
    static const struct lock_function function = {&spinlock, &quick_pthread_spin_trylock, NULL,
                                                  spinlock_try};
    int result = lock_acquire(&function, lock, CALLER(), 0, NULL);
    spinlocks_held += result == 0;
    return result;
}

QUICK_API(pthread_spin_lock);
WAITING_API(pthread_spin_lock);
WRAPPER(libc, int, pthread_spin_lock, (void *lock))
{
    static const struct lock_function function = {&spinlock, &quick_pthread_spin_lock,
                                                  &waiting_pthread_spin_lock, spinlock_wait};
    spinlocks_held++;
    return lock_acquire(&function, lock, CALLER(), 0, NULL);
}

QUICK_API(pthread_spin_unlock);
WRAPPER(libc, int, pthread_spin_unlock, (void *lock))
{
    // An initialisation under another spinlock has used up the count of that one's unlock.
    if (LIKELY(spinlocks_held))
        spinlocks_held--;
    else if (spinlock_holder(lock) != thread_self->tid)
        return real_pthread_spin_unlock(lock);
    return lock_release(&spinlock, &quick_pthread_spin_unlock, real_pthread_spin_unlock, lock,
                        CALLER());
}

static bool spinlock_can_attempt(void)
{
    return real_pthread_spin_trylock;
}

static int spinlock_attempt(void *lock)
{
    return real_pthread_spin_trylock(lock);
}

static int spinlock_try(void *lock, clockid_t clock, const struct timespec *deadline)
{
    (void)clock, (void)deadline;
    return real_pthread_spin_trylock(lock);
}

static int spinlock_wait(void *lock, clockid_t clock, const struct timespec *deadline)
{
    (void)clock, (void)deadline;
    return real_pthread_spin_lock(lock);
}
