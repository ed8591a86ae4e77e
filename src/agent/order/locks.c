// The order of mutexes, reader-writer locks and spinlocks. Only acquisitions are events: a replay
// lets a thread ask once the one before it has the lock, and the lock itself does the rest.
#include "agent/order/explore.h"
#include "agent/order/internal.h"
#include "agent/order/waits.h"

#include <errno.h>

#define MUTEX_IS_SHARED 128 // in glibc's __kind
// The bits of glibc's __readers, above which it counts them.
#define RWLOCK_WRITE_PHASE 1
#define RWLOCK_WRITER_HOLDS 2
#define RWLOCK_READERS_SHIFT 3
#define LOOKS_BEFORE_TRYING 64

enum manner {
    BLOCKS,
    TRIES,
    IS_TIMED,
};

union any_lock {
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
    int spinlock;
};

struct family {
    enum order_point point; // of the call that blocks; the other manners' follow
    bool (*is_shared)(const void *lock);
    bool (*seems_free)(const void *lock);
    union any_lock held;
};

struct attempt {
    const struct order_link *link;
    const struct family *family;
    enum manner manner;
    void *lock;
    bool has_clock;
    clockid_t clock;
    const struct timespec *deadline;
    int result;
    unsigned looks;
};

static bool mutex_is_shared(const void *lock)
{
    return ((const pthread_mutex_t *)lock)->__data.__kind & MUTEX_IS_SHARED;
}

static bool rwlock_is_shared(const void *lock)
{
    return ((const pthread_rwlock_t *)lock)->__data.__shared;
}

// A spinlock does not say.
static bool spinlock_may_be_shared(const void *lock)
{
    (void)lock;
    return order_has_kin;
}

order_object *order_object_of_mutex(const pthread_mutex_t *mutex)
{
    return order_object_of(mutex, mutex_is_shared(mutex));
}

static bool mutex_seems_free(const void *lock)
{
    const volatile pthread_mutex_t *mutex = lock;
    return !mutex->__data.__lock || (uint32_t)mutex->__data.__owner == order_self->lane->tid;
}

static bool rwlock_seems_readable(const void *lock)
{
    return !(((const volatile pthread_rwlock_t *)lock)->__data.__readers & RWLOCK_WRITER_HOLDS);
}

static bool rwlock_seems_free(const void *lock)
{
    return rwlock_seems_readable(lock) &&
           !(((const volatile pthread_rwlock_t *)lock)->__data.__readers >> RWLOCK_READERS_SHIFT);
}

static bool spinlock_seems_free(const void *lock)
{
    return *(const volatile int *)lock == 1;
}

#define HELD_RWLOCK                                                         \
    {                                                                       \
        .rwlock.__data.__readers = RWLOCK_WRITE_PHASE | RWLOCK_WRITER_HOLDS \
    }
static const struct family mutexes = {
    POINT_MUTEX, mutex_is_shared, mutex_seems_free, {.mutex.__data.__lock = 1}};
static const struct family readers = {POINT_READ, rwlock_is_shared, rwlock_seems_readable,
                                      HELD_RWLOCK};
static const struct family writers = {POINT_WRITE, rwlock_is_shared, rwlock_seems_free,
                                      HELD_RWLOCK};
static const struct family spinlocks = {
    POINT_SPIN, spinlock_may_be_shared, spinlock_seems_free, {{{0}}}};

static int pass_on(const struct attempt *attempt, void *lock, const struct timespec *deadline)
{
    return (int)order_call_next(
        attempt->link, (uintptr_t)lock,
        attempt->has_clock ? (uintptr_t)attempt->clock : (uintptr_t)deadline, (uintptr_t)deadline);
}

static int wait_really(struct order_call *call, const struct attempt *attempt,
                       const struct timespec *deadline)
{
    order_block(call, deadline && deadline != &order_far_deadline ? LANE_SLEEPS : LANE_BLOCKED);
    int result = pass_on(attempt, attempt->lock, deadline);
    order_resume(call);
    return result;
}

// A trace should count the program's one try, so others are made only if looking does not do.
static bool try_succeeds(void *context)
{
    struct attempt *attempt = context;
    if (!attempt->family->seems_free(attempt->lock) && ++attempt->looks % LOOKS_BEFORE_TRYING)
        return false;
    attempt->result = pass_on(attempt, attempt->lock, NULL);
    return attempt->result != EBUSY;
}

static int replay(struct order_call *call, struct attempt *attempt)
{
    if (attempt->manner == BLOCKS && order_is_over(call)) {
        wait_really(call, attempt, NULL);
        order_hold(call);
    }
    order_fetch_visibly(call);
    int recorded = (int)call->values[0];
    if (attempt->manner == TRIES && recorded == EBUSY) {
        union any_lock held = attempt->family->held;
        return pass_on(attempt, &held, NULL);
    }
    if (attempt->manner == TRIES) {
        order_wait(call, try_succeeds, attempt);
        return attempt->result;
    }
    if (attempt->manner == IS_TIMED && recorded == ETIMEDOUT) {
        order_sleep_until(call, attempt->clock, attempt->deadline);
        return recorded;
    }
    bool was_in_time = attempt->manner == IS_TIMED && recorded != EINVAL;
    return wait_really(call, attempt, was_in_time ? &order_far_deadline : attempt->deadline);
}

static void take_or_follow(struct order_call *call, order_object *object, bool got)
{
    if (got)
        order_take(call, object);
    else
        order_follow(call, object);
}

static inline __attribute__((always_inline)) int acquire(struct attempt *attempt)
{
    struct order_call call;
    if (!order_begin(&call, attempt->link, attempt->family->point + attempt->manner))
        return pass_on(attempt, attempt->lock, attempt->deadline);
    bool is_shared = attempt->family->is_shared(attempt->lock);
    if (!is_shared && order_is_alone())
        return wait_really(&call, attempt, attempt->deadline);
    order_approach(&call);
    int result;
    if (order_replays()) {
        result = replay(&call, attempt);
        order_check(&call, 0, "error", (uint64_t)result);
    } else {
        result = attempt->manner == TRIES ? pass_on(attempt, attempt->lock, NULL)
                                          : wait_really(&call, attempt, attempt->deadline);
        bool got = result == 0 || result == EOWNERDEAD;
        take_or_follow(&call, order_object_of(attempt->lock, is_shared), got);
        if (is_shared && attempt->family == &spinlocks) // its last user may be from before the fork
            take_or_follow(&call, order_object_at(attempt->lock), got);
        if (result)
            order_value(&call, (uint64_t)result);
        explore_mark(call.thread, result == EBUSY ? EXPLORER_YIELDS : EXPLORER_RUNS);
    }
    order_end(&call);
    return result;
}

#define UNTIMED(name, its_family, its_manner)                                                     \
    ORDER_LIBC_AROUND(int, name, (void *lock))                                                    \
    {                                                                                             \
        return acquire(&(struct attempt){&link_##name, &(its_family), its_manner, .lock = lock}); \
    }

#define TIMED(timed_name, clock_name, its_family)                                           \
    ORDER_LIBC_AROUND(int, timed_name, (void *lock, const struct timespec *deadline))       \
    {                                                                                       \
        return acquire(&(struct attempt){&link_##timed_name, &(its_family), IS_TIMED, lock, \
                                         .clock = CLOCK_REALTIME, deadline});               \
    }                                                                                       \
    ORDER_LIBC_AROUND(int, clock_name,                                                      \
                      (void *lock, clockid_t clock, const struct timespec *deadline))       \
    {                                                                                       \
        return acquire(&(struct attempt){&link_##clock_name, &(its_family), IS_TIMED, lock, \
                                         .has_clock = true, clock, deadline});              \
    }

UNTIMED(pthread_mutex_lock, mutexes, BLOCKS)
UNTIMED(pthread_mutex_trylock, mutexes, TRIES)
TIMED(pthread_mutex_timedlock, pthread_mutex_clocklock, mutexes)
UNTIMED(pthread_rwlock_rdlock, readers, BLOCKS)
UNTIMED(pthread_rwlock_tryrdlock, readers, TRIES)
TIMED(pthread_rwlock_timedrdlock, pthread_rwlock_clockrdlock, readers)
UNTIMED(pthread_rwlock_wrlock, writers, BLOCKS)
UNTIMED(pthread_rwlock_trywrlock, writers, TRIES)
TIMED(pthread_rwlock_timedwrlock, pthread_rwlock_clockwrlock, writers)
UNTIMED(pthread_spin_lock, spinlocks, BLOCKS)
UNTIMED(pthread_spin_trylock, spinlocks, TRIES)
