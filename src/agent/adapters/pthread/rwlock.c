// Reader-writer locks. glibc's try forms honour the lock's preference for readers or writers, so
// they succeed only where the real call would not have waited.
#include "agent/adapters/pthread/lock.h"

#include <pthread.h>

static bool rwlock_can_attempt(void);
static int call_pthread_rwlock_tryrdlock(void *, clockid_t, const struct timespec *);
static int call_pthread_rwlock_trywrlock(void *, clockid_t, const struct timespec *);

static int reader_attempt(void *lock)
{
    return call_pthread_rwlock_tryrdlock(lock, 0, NULL);
}

static int writer_attempt(void *lock)
{
    return call_pthread_rwlock_trywrlock(lock, 0, NULL);
}

static uint32_t rwlock_holder(const void *lock)
{
    const pthread_rwlock_t *rwlock = lock;
    uint32_t writer = (uint32_t)__atomic_load_n(&rwlock->__data.__cur_writer, __ATOMIC_RELAXED);
    return writer ? writer : holds_holder(raw_object(OBJECT_RWLOCK, (uintptr_t)lock));
}

static const struct lock_kind reader = {OBJECT_RWLOCK,  true,          rwlock_can_attempt,
                                        reader_attempt, rwlock_holder, NULL};
static const struct lock_kind writer = {OBJECT_RWLOCK,  false,         rwlock_can_attempt,
                                        writer_attempt, rwlock_holder, NULL};

TRY_LOCK(GROUP_RWLOCK, reader, pthread_rwlock_tryrdlock)
PLAIN_LOCK(GROUP_RWLOCK, reader, pthread_rwlock_rdlock)
TIMED_LOCK(GROUP_RWLOCK, reader, pthread_rwlock_timedrdlock, deadline_is_valid(deadline))
CLOCK_LOCK(GROUP_RWLOCK, reader, pthread_rwlock_clockrdlock,
           !deadline || (clock_is_valid(clock) && deadline_is_valid(deadline)))

TRY_LOCK(GROUP_RWLOCK, writer, pthread_rwlock_trywrlock)
PLAIN_LOCK(GROUP_RWLOCK, writer, pthread_rwlock_wrlock)
TIMED_LOCK(GROUP_RWLOCK, writer, pthread_rwlock_timedwrlock, deadline_is_valid(deadline))
CLOCK_LOCK(GROUP_RWLOCK, writer, pthread_rwlock_clockwrlock,
           !deadline || (clock_is_valid(clock) && deadline_is_valid(deadline)))

UNLOCK(GROUP_RWLOCK, writer, pthread_rwlock_unlock)

static bool rwlock_can_attempt(void)
{
    return real_pthread_rwlock_tryrdlock && real_pthread_rwlock_trywrlock;
}
