// Barriers.
#include "agent/adapters/pthread/call.h"

WAITING_API(GROUP_BARRIER, pthread_barrier_wait);
GROUP_WRAPPER(GROUP_BARRIER, libc, int, pthread_barrier_wait, (void *barrier))
{
    struct caller caller = CALLER();
    if (!caller_is_program(caller))
        return real_pthread_barrier_wait(barrier);
    uint64_t object = raw_object(OBJECT_BARRIER, (uintptr_t)barrier);
    struct brief wait;
    blocking_begin(&wait, &waiting_pthread_barrier_wait, caller, object);
    int result = real_pthread_barrier_wait(barrier);
    blocking_end(&wait, caller, result > 0); // one thread gets -1, which is no error
    return result;
}
