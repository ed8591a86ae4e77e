// Taking and releasing a lock of any kind.
//
// A wrapper first attempts the lock in a way that cannot block, and only then makes the real call.
// So it knows that it must wait before it does, and a free lock needs no clock. Looking at the
// lock word instead would miss each wait that begins between the look and the call.
#pragma once

#include "agent/adapters/pthread/call.h"
#include "agent/adapters/pthread/holds.h"

#include <errno.h>

struct lock_kind {
    enum object_type type;
    bool shared;
    bool (*can_attempt)(void);            // false if a function that `attempt` needs was not hooked
    int (*attempt)(void *lock);           // EBUSY, or what the real call would have returned
    uint32_t (*holder)(const void *lock); // a thread id, or 0
    bool (*nested)(const void *lock);     // its holder took it more than once; may be NULL
};

struct lock_function {
    const struct lock_kind *kind;
    const struct api *quick, *waiting; // no `waiting` for a try
    int (*call)(void *lock, clockid_t clock, const struct timespec *deadline);
};

struct lock_call {
    void *lock;
    struct caller caller;
    clockid_t clock;
    const struct timespec *deadline;
};

// A robust mutex whose owner died is taken all the same.
INLINE bool lock_was_taken(int result)
{
    return result == 0 || result == EOWNERDEAD;
}

INLINE bool lock_is_nested(const struct lock_kind *kind, const void *lock)
{
    return kind->nested && kind->nested(lock);
}

// Moves on to now, records an acquisition, and sees to it that the release will be traced.
void lock_emit_hold(struct emit *e, uint64_t object, bool shared, struct caller caller);

// Writes the events that open a wait, or holds them back, and the ones that close it.
void lock_wait_begin(struct brief *wait, const struct lock_kind *kind, const struct api *api,
                     void *lock, struct caller caller);
void lock_wait_end(struct brief *wait, bool shared, struct caller caller, bool taken);

int lock_acquire_slowly(const struct lock_function *function, const struct lock_call *call);
// Goes on after an attempt that did not simply take the lock.
int lock_acquire_further(const struct lock_function *function, const struct lock_call *call,
                         int result);
int lock_release_slowly(const struct lock_kind *kind, const struct api *api, int (*real)(void *),
                        void *lock, struct caller caller);

// The hot path: a free lock that is only counted.
INLINE int lock_acquire(const struct lock_function *function, void *lock, struct caller caller,
                        clockid_t clock, const struct timespec *deadline)
{
    if (caller_is_in_exchange(caller))
        return function->call(lock, clock, deadline);
    const struct lock_kind *kind = function->kind;
    uint64_t object = raw_object(kind->type, (uintptr_t)lock);
    struct tally *tally = allowance_peek(api_id(function->quick), object);
    if (!LIKELY(tally))
        tally = allowance_search(tally_key(api_id(function->quick), object));
    if (!LIKELY(tally && tally->private[TALLY_SKIPS] && caller_is_known(caller)))
        return lock_acquire_slowly(function, &(struct lock_call){lock, caller, clock, deadline});
    int result = function->waiting ? kind->attempt(lock) : function->call(lock, clock, deadline);
    if (!LIKELY(result == 0 && !lock_is_nested(kind, lock)))
        return lock_acquire_further(function, &(struct lock_call){lock, caller, clock, deadline},
                                    result);
    tally->private[TALLY_SKIPS]--;
    tally_count(tally);
    return 0;
}

INLINE int lock_release(const struct lock_kind *kind, const struct api *api, int (*real)(void *),
                        void *lock, struct caller caller)
{
    if (caller_is_in_exchange(caller) && !holds.count)
        return real(lock);
    struct tally *tally = allowance_peek(api_id(api), 0);
    if (!LIKELY(tally && caller_is_known(caller) &&
                holds_find(raw_object(kind->type, (uintptr_t)lock)) < 0))
        return lock_release_slowly(kind, api, real, lock, caller);
    tally_count(tally);
    return real(lock);
}

// Defines the wrapper of a function that takes a lock. Its parameters are among `lock`, `clock`
// and `deadline`. Arguments that are not `valid` go straight to the C library, to be refused.
#define LOCK_WRAPPER(group, kind, name, waiting, params, arguments, clock_value, deadline_value, \
                     valid)                                                                      \
    QUICK_API(group, name);                                                                      \
    static int call_##name(void *lock, clockid_t clock, const struct timespec *deadline);        \
    static const struct lock_function function_##name = {&(kind), &quick_##name, waiting,        \
                                                         call_##name};                           \
    GROUP_WRAPPER(group, libc, int, name, params)                                                \
    {                                                                                            \
        if (LIKELY(valid))                                                                       \
            return lock_acquire(&function_##name, lock, CALLER(), clock_value, deadline_value);  \
        quick_call(&quick_##name, CALLER());                                                     \
        return real_##name arguments;                                                            \
    }                                                                                            \
    static int call_##name(void *lock, clockid_t clock, const struct timespec *deadline)         \
    {                                                                                            \
        (void)clock, (void)deadline;                                                             \
        return real_##name arguments;                                                            \
    }

#define TRY_LOCK(group, kind, name) \
    LOCK_WRAPPER(group, kind, name, NULL, (void *lock), (lock), 0, NULL, true)
#define PLAIN_LOCK(group, kind, name) \
    WAITING_API(group, name);         \
    LOCK_WRAPPER(group, kind, name, &waiting_##name, (void *lock), (lock), 0, NULL, true)
#define TIMED_LOCK(group, kind, name, valid)                                                   \
    WAITING_API(group, name);                                                                  \
    LOCK_WRAPPER(group, kind, name, &waiting_##name,                                           \
                 (void *lock, const struct timespec *deadline), (lock, deadline), 0, deadline, \
                 valid)
#define CLOCK_LOCK(group, kind, name, valid)                                     \
    WAITING_API(group, name);                                                    \
    LOCK_WRAPPER(group, kind, name, &waiting_##name,                             \
                 (void *lock, clockid_t clock, const struct timespec *deadline), \
                 (lock, clock, deadline), clock, deadline, valid)

#define UNLOCK(group, kind, name)                                                 \
    QUICK_API(group, name);                                                       \
    GROUP_WRAPPER(group, libc, int, name, (void *lock))                           \
    {                                                                             \
        return lock_release(&(kind), &quick_##name, real_##name, lock, CALLER()); \
    }
