// Waiting for another thread's pthread_once, or call_once. Other calls run the program's routine
// or do nothing. They are only counted, so that the governor knows what they cost.
#include "agent/adapters/pthread/call.h"

// The low bits of glibc's pthread_once_t.
#define ONCE_STAGE_MASK 3
#define ONCE_IN_PROGRESS 1

static API(api_once, "pthread_once wait", ROLE_CALL, MODEL_PTHREAD, STATE_SYNC, API_PLAIN,
           GROUP_ONCE);
QUICK_API(GROUP_ONCE, pthread_once);

static __attribute__((noinline)) int once_wait(int (*real)(int *, void (*)(void)), int *control,
                                               void (*routine)(void), struct caller caller)
{
    if (!caller_is_program(caller))
        return real(control, routine);
    struct brief wait;
    blocking_begin(&wait, &api_once, caller, raw_object(OBJECT_FUTEX, (uintptr_t)control));
    int result = real(control, routine);
    blocking_end(&wait, caller, false);
    return result;
}

GROUP_WRAPPER(GROUP_ONCE, libc, int, pthread_once, (int *control, void (*routine)(void)))
{
    if ((__atomic_load_n(control, __ATOMIC_RELAXED) & ONCE_STAGE_MASK) == ONCE_IN_PROGRESS)
        return once_wait(real_pthread_once, control, routine, CALLER());
    if (LIKELY(thread_self->ring) && caller_is_program(CALLER()))
        allowance_count(&quick_pthread_once, 0);
    return real_pthread_once(control, routine);
}
