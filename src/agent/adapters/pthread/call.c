#include "agent/adapters/pthread/call.h"

#include "agent/process/modules.h"

_Atomic uintptr_t program_sites[PROGRAM_SITES];

IMPORT(libc, int *, __errno_location, (void));

int *errno_address(void)
{
    return real___errno_location();
}

// A parallel body, a task or a constructor that ends in a call jumps to it, so the return address
// is in whatever called back: the agent, a runtime or the loader. The agent makes no calls of its
// own, and the others make theirs directly.
bool caller_examine(struct caller caller)
{
    if (caller_is_in_exchange(caller))
        return false;
    uintptr_t site = caller_origin(caller);
    if (site_is_internal(site) && !address_in_agent(site) && cpu_call_is_direct(site))
        return false;
    if (!caller_may_vary(caller))
        atomic_store_explicit(&program_sites[caller.return_address % PROGRAM_SITES],
                              caller.return_address, memory_order_relaxed);
    return true;
}

uintptr_t caller_site(struct caller caller)
{
    uintptr_t site = caller_origin(caller);
    return site_is_internal(site) ? 0 : site;
}

void quick_call(const struct api *api, struct caller caller)
{
    if (!caller_is_program(caller) || !allowance_admit(api, 0))
        return;
    struct emit e;
    quick_begin(&e, api, caller, cpu_cycles());
    quick_end(&e, caller);
}

void blocking_begin(struct brief *wait, const struct api *api, struct caller caller,
                    uint64_t object)
{
    *wait = (struct brief){.api = api, .object = object, .site = caller_site(caller)};
    struct emit e;
    emit_begin(&e);
    emit_enter(&e, api, caller.frame);
    EMIT_RECORD(&e, WAIT_BEGIN, object, wait->site);
    brief_begin(wait, &e);
}

void blocking_end(struct brief *wait, struct caller caller, bool failed)
{
    if (brief_end(wait, !failed))
        return;
    struct emit e;
    emit_begin_at(&e, wait->ended);
    EMIT_RECORD(&e, WAIT_END, wait->object, failed);
    emit_leave(&e, caller.frame);
    emit_commit(&e);
}

void notify_record(const struct api *api, struct caller caller, uint64_t began, uint64_t object,
                   bool all)
{
    struct emit e;
    quick_begin(&e, api, caller, began);
    EMIT_RECORD(&e, NOTIFY, object, all);
    quick_end(&e, caller);
}
