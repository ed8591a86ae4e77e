// Locks that are built straight on futexes: Rust's and libstdc++'s, which go through syscall(),
// and the C library's own. Only their waits and wakes can be seen.
#include "agent/adapters/pthread/call.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

// The wrapper of syscall() also guards against seccomp, so it never goes out.
WAITING_API(GROUP_NONE, futex);
QUICK_API(GROUP_NONE, futex);

typedef long system_call(long number, long word, long operation, long value, long d, long e,
                         long f);

static __attribute__((noinline)) long futex_call(system_call *real, struct caller caller, long word,
                                                 long operation, long value, long d, long e, long f)
{
    uint64_t object = raw_object(OBJECT_FUTEX, (uintptr_t)word);
    struct brief wait;
    long result;
    switch ((int)operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2:
        blocking_begin(&wait, &waiting_futex, caller, object);
        result = real(SYS_futex, word, operation, value, d, e, f);
        // EAGAIN: what it was to wait for had just happened.
        blocking_end(&wait, caller, result < 0 && *errno_address() != EAGAIN);
        return result;
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
    case FUTEX_WAKE_OP:
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE: {
        uint64_t began = cpu_cycles();
        result = real(SYS_futex, word, operation, value, d, e, f);
        if (result <= 0)
            quick_call(&quick_futex, caller);
        else if (notify_admit(&quick_futex, object, true))
            notify_record(&quick_futex, caller, began, object, (int)value > 1);
        return result;
    }
    default:
        quick_call(&quick_futex, caller);
        return real(SYS_futex, word, operation, value, d, e, f);
    }
}

// Like the original, this reads a seventh argument whether or not there is one.
WRAPPER(libc, long, syscall, (long number, long a, long b, long c, long d, long e, long f))
{
    if (number == SYS_futex && caller_is_program(CALLER()))
        return futex_call(real_syscall, CALLER(), a, b, c, d, e, f);
    if (number == SYS_seccomp && (a == SECCOMP_SET_MODE_STRICT || a == SECCOMP_SET_MODE_FILTER))
        agent_before_seccomp();
    long result = real_syscall(number, a, b, c, d, e, f);
    // A tail call would write that argument back, over what may be a variable of the caller's.
    __asm__ volatile("");
    return result;
}

// The slow path of the locks in malloc and stdio. A new thread may come here before it has been
// announced, and must not join the run from here.
WAITING_API(GROUP_FUTEX, __lll_lock_wait_private);
GROUP_WRAPPER(GROUP_FUTEX, libc, void, __lll_lock_wait_private, (int *word))
{
    struct caller caller = CALLER();
    bool traced = thread_self->ring && caller_is_program(caller);
    uint64_t object = raw_object(OBJECT_FUTEX, (uintptr_t)word);
    struct brief wait;
    if (traced)
        blocking_begin(&wait, &waiting___lll_lock_wait_private, caller, object);
    real___lll_lock_wait_private(word);
    if (traced)
        blocking_end(&wait, caller, false);
}
