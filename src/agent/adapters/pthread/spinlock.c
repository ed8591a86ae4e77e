// Spinlocks. In glibc, pthread_spin_init and pthread_spin_unlock are one function, so a call to it
// counts as an unlock only while the thread holds a spinlock.
#include "agent/adapters/pthread/lock.h"

#define CONTESTED_BITS 8

static AGENT_TLS unsigned spinlocks_held;

// Spinlocks that have been waited for. A spinlock has no owner field, so each holder of these names
// itself, traced or not. Doing so for all would make threads with private locks share cache lines.
static _Atomic(const void *) contested[1 << CONTESTED_BITS];

INLINE _Atomic(const void *) *contested_slot(const void *lock)
{
    return &contested[hash_bits((uintptr_t)lock, CONTESTED_BITS)];
}

INLINE bool spinlock_is_contested(const void *lock)
{
    return atomic_load_explicit(contested_slot(lock), memory_order_relaxed) == lock;
}

INLINE int spinlock_acquire(const struct lock_function *function, void *lock, struct caller caller)
{
    int result = lock_acquire(function, lock, caller, 0, NULL);
    spinlocks_held += result == 0;
    if (spinlock_is_contested(lock) && result == 0)
        holds_name_holder(raw_object(OBJECT_SPINLOCK, (uintptr_t)lock), thread_self->tid);
    return result;
}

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

QUICK_API(GROUP_SPINLOCK, pthread_spin_trylock);
GROUP_WRAPPER(GROUP_SPINLOCK, libc, int, pthread_spin_trylock, (void *lock))
{
    static const struct lock_function function = {&spinlock, &quick_pthread_spin_trylock, NULL,
                                                  spinlock_try};
    return spinlock_acquire(&function, lock, CALLER());
}

QUICK_API(GROUP_SPINLOCK, pthread_spin_lock);
WAITING_API(GROUP_SPINLOCK, pthread_spin_lock);
GROUP_WRAPPER(GROUP_SPINLOCK, libc, int, pthread_spin_lock, (void *lock))
{
    static const struct lock_function function = {&spinlock, &quick_pthread_spin_lock,
                                                  &waiting_pthread_spin_lock, spinlock_wait};
    return spinlock_acquire(&function, lock, CALLER());
}

QUICK_API(GROUP_SPINLOCK, pthread_spin_unlock);
GROUP_WRAPPER(GROUP_SPINLOCK, libc, int, pthread_spin_unlock, (void *lock))
{
    // An initialisation under another spinlock has used up the count of that one's unlock.
    if (LIKELY(spinlocks_held))
        spinlocks_held--;
    else if (spinlock_holder(lock) != thread_self->tid)
        return real_pthread_spin_unlock(lock);
    if (spinlock_is_contested(lock))
        holds_name_holder(raw_object(OBJECT_SPINLOCK, (uintptr_t)lock), 0);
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
    if (!spinlock_is_contested(lock))
        atomic_store_explicit(contested_slot(lock), lock, memory_order_relaxed);
    return real_pthread_spin_lock(lock);
}
