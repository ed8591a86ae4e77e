// Functions of the C library that take a lock or wait on their caller's behalf. The pthread call
// that they make belongs to whoever called them: the program's line, or a runtime that is opaque.
#include "agent/adapters/pthread/call.h"
#include "agent/probe/probe.h"

#define RELAY_STACK_BYTES 256 // none of them has a larger frame

// The latest such call. Nothing says when it ends, so its frame is checked.
static AGENT_TLS struct {
    struct caller caller;
    bool shared_with_runtimes;
} relay;

static bool is_relayed(struct caller caller)
{
    return caller.return_address - runtime_libc.start < runtime_libc.end - runtime_libc.start &&
           relay.caller.frame - caller.frame - 1 < RELAY_STACK_BYTES &&
           *(const uintptr_t *)relay.caller.frame == relay.caller.return_address;
}

uintptr_t caller_origin(struct caller caller)
{
    return thunk_true_return((is_relayed(caller) ? relay.caller : caller).return_address);
}

bool caller_may_vary(struct caller caller)
{
    return is_relayed(caller) && relay.shared_with_runtimes;
}

// None has more than three arguments, all of them pointers.
#define C11_RELAY(group, name)                                         \
    GROUP_WRAPPER(group, libc, int, name, (void *a, void *b, void *c)) \
    {                                                                  \
        relay.caller = CALLER();                                       \
        relay.shared_with_runtimes = false;                            \
        return real_##name(a, b, c);                                   \
    }

C11_RELAY(GROUP_MUTEX, mtx_lock)
C11_RELAY(GROUP_MUTEX, mtx_trylock)
C11_RELAY(GROUP_MUTEX_TIMED, mtx_timedlock)
C11_RELAY(GROUP_CONDITION, cnd_wait)
C11_RELAY(GROUP_CONDITION, cnd_timedwait)

// These take the loader's lock. dlsym finds RTLD_NEXT from its return address, so it can have no
// wrapper, and must see no probe there.
static void watch_lookup(struct call *call)
{
    probe_show_caller(call);
    relay.caller = (struct caller){call->return_address, (uintptr_t)&call->return_address};
    relay.shared_with_runtimes = true;
}
WATCHER(libc, dlsym, watch_lookup);
WATCHER(libc, dlvsym, watch_lookup);
WATCHER(libc, dladdr, watch_lookup);
