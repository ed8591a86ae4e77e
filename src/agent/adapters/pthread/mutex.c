// Mutexes, and with them C11's mtx_t and C++'s std::mutex.
#include "agent/adapters/pthread/mutex.h"

#include "agent/process/modules.h"

#include <linux/futex.h>
#include <pthread.h>

// Bits of glibc's __kind: robust, priority inheritance and priority ceiling.
#define KIND_PROTOCOLS (16 | 32 | 64)
#define KIND_ELISION 256

static bool mutex_can_attempt(void);
static int mutex_attempt(void *lock);

static uint32_t mutex_holder(const void *lock)
{
    const pthread_mutex_t *mutex = lock;
    uint32_t owner = (uint32_t)__atomic_load_n(&mutex->__data.__owner, __ATOMIC_RELAXED);
    // Larger values are the states of a robust mutex whose owner died.
    return owner <= FUTEX_TID_MASK ? owner : 0;
}

INLINE bool mutex_nested(const void *lock)
{
    const pthread_mutex_t *mutex = lock;
    return __atomic_load_n(&mutex->__data.__count, __ATOMIC_RELAXED) > 1;
}

static const struct lock_kind mutex = {OBJECT_MUTEX,  false,        mutex_can_attempt,
                                       mutex_attempt, mutex_holder, mutex_nested};

TRY_LOCK(GROUP_MUTEX, mutex, pthread_mutex_trylock)
PLAIN_LOCK(GROUP_MUTEX, mutex, pthread_mutex_lock)
// A free mutex is taken whatever the deadline says.
TIMED_LOCK(GROUP_MUTEX_TIMED, mutex, pthread_mutex_timedlock, true)
CLOCK_LOCK(GROUP_MUTEX_TIMED, mutex, pthread_mutex_clocklock, clock_is_valid(clock))
UNLOCK(GROUP_MUTEX, mutex, pthread_mutex_unlock)

static bool mutex_can_attempt(void)
{
    return real_pthread_mutex_trylock && real_pthread_mutex_timedlock;
}

// glibc's trylock leaves a robust mutex locked when it finds it not recoverable, and the next
// caller would hang. A deadline in the past takes the same steps as the real call.
static __attribute__((noinline)) int mutex_attempt_by_deadline(void *lock)
{
    static const struct timespec past;
    int result = real_pthread_mutex_timedlock(lock, &past);
    return result == ETIMEDOUT ? EBUSY : result;
}

// What glibc's trylock does for a default mutex, in a tenth of the instructions. Static
// initialisers and process-shared memory have kept these fields and their meaning fixed.
INLINE int mutex_attempt_plainly(pthread_mutex_t *plain)
{
    int unlocked = 0;
    if (!__atomic_compare_exchange_n(&plain->__data.__lock, &unlocked, 1, false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED))
        return EBUSY;
    plain->__data.__owner = (int)thread_self->tid;
    plain->__data.__nusers++;
    return 0;
}

static inline int mutex_attempt(void *lock)
{
    const pthread_mutex_t *typed = lock;
    int kind = __atomic_load_n(&typed->__data.__kind, __ATOMIC_RELAXED);
    if (LIKELY(kind == PTHREAD_MUTEX_DEFAULT && thread_self->tid))
        return mutex_attempt_plainly(lock);
    return kind & KIND_PROTOCOLS ? mutex_attempt_by_deadline(lock)
                                 : real_pthread_mutex_trylock(lock);
}

AGENT_TLS struct slow_path_note slow_path_note;

static API(api_slow_path, "pthread_mutex_lock", ROLE_CALL, MODEL_PTHREAD, STATE_SYNC, API_PLAIN,
           GROUP_MUTEX_WAIT);

// Other parts of the C library come here too, with words that are no mutex.
GROUP_WRAPPER(GROUP_MUTEX_WAIT, libc, void, __lll_lock_wait, (void *lock, int private))
{
    const struct hook_caller *outer = &hook___lll_lock_wait.caller;
    struct caller caller = CALLER();
    if (caller.return_address < outer->start || caller.return_address >= outer->end) {
        real___lll_lock_wait(lock, private);
        return;
    }
    caller.frame += outer->frame_bytes;
    caller.return_address = *(const uintptr_t *)caller.frame;
    if (slow_path_note.lock == lock && address_in_agent(caller.return_address))
        caller = slow_path_note.caller;

    bool recorded = caller.frame && caller_is_program(caller);
    struct brief wait;
    if (recorded)
        lock_wait_begin(&wait, &mutex, &api_slow_path, lock, caller);
    real___lll_lock_wait(lock, private);
    if (recorded)
        lock_wait_end(&wait, false, caller, true);
    slow_path_note.lock = NULL;
}

bool slow_path_takes(const struct lock_function *function, const void *lock)
{
    if (function != &function_pthread_mutex_lock || !real___lll_lock_wait)
        return false;
    const pthread_mutex_t *typed = lock;
    // A thread that asks for its own mutex may be refused instead.
    return !(__atomic_load_n(&typed->__data.__kind, __ATOMIC_RELAXED) &
             (KIND_PROTOCOLS | KIND_ELISION)) &&
           mutex_holder(lock) != thread_self->tid;
}
