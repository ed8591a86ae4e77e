// What the pthread wrappers share: where a call came from, and the two ways to record one.
#pragma once

#include "agent/adapter.h"
#include "agent/brief.h"
#include "agent/caller.h"

#include <time.h>

#define INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

// A call that does not wait is no time spent synchronising, so a function that may or may not
// wait has two rows of one name.
#define QUICK_API(group, name) \
    static API(quick_##name, #name, ROLE_CALL, MODEL_PTHREAD, STATE_RUNNING, API_PLAIN, group)
#define WAITING_API(group, name) \
    static API(waiting_##name, #name, ROLE_CALL, MODEL_PTHREAD, STATE_SYNC, API_PLAIN, group)

// Return addresses that are known to be the program's. Asking afresh would cost as much as the
// lock itself.
#define PROGRAM_SITES 1024
extern _Atomic uintptr_t program_sites[PROGRAM_SITES] __attribute__((visibility("hidden")));

INLINE bool caller_is_known(struct caller caller)
{
    return atomic_load_explicit(&program_sites[caller.return_address % PROGRAM_SITES],
                                memory_order_relaxed) == caller.return_address &&
           !caller_is_in_exchange(caller);
}

// The true return address, or that of the C library's function which made the call for its caller.
uintptr_t caller_origin(struct caller caller);
// Whether the next call from the same place may be a runtime's.
bool caller_may_vary(struct caller caller);

bool caller_examine(struct caller caller);

INLINE bool caller_is_program(struct caller caller)
{
    return LIKELY(caller_is_known(caller)) || caller_examine(caller);
}

// 0 if the program jumped here and left no return address of its own.
uintptr_t caller_site(struct caller caller);

// A call that does not wait is recorded in one piece once it has returned. quick_begin() opens
// the region at `began`, records may follow, and quick_end() closes it now.
INLINE void quick_begin(struct emit *e, const struct api *api, struct caller caller, uint64_t began)
{
    emit_begin_at(e, began);
    emit_enter(e, api, caller.frame);
}

INLINE void quick_end(struct emit *e, struct caller caller)
{
    e->cycles = cpu_cycles();
    emit_leave(e, caller.frame);
    emit_commit(e);
}

// Counts or traces a call that has nothing more to tell, such as one that failed at once.
void quick_call(const struct api *api, struct caller caller);

// A wait for anything but a lock. It is added up with others if it is hot and brief.
void blocking_begin(struct brief *wait, const struct api *api, struct caller caller,
                    uint64_t object);
void blocking_end(struct brief *wait, struct caller caller, bool failed);

// Whether to trace a notification. If not, it has been counted.
INLINE bool notify_admit(const struct api *api, uint64_t object, bool may_wake)
{
    struct tally *tally = allowance_ask(api, object);
    if (!tally || (may_wake && allowance_admit_wake()))
        return true;
    tally_count(tally);
    return false;
}

// Records a call that began at `began` and has just notified those who wait for `object`.
void notify_record(const struct api *api, struct caller caller, uint64_t began, uint64_t object,
                   bool all);

int *errno_address(void);

// The C library refuses other clocks and deadlines, in most calls before it looks at the lock.
INLINE bool clock_is_valid(clockid_t clock)
{
    return clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC;
}

INLINE bool deadline_is_valid(const struct timespec *deadline)
{
    return !deadline || (deadline->tv_nsec >= 0 && deadline->tv_nsec < 1000000000);
}
