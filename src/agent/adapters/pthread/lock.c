#include "agent/adapters/pthread/lock.h"

void lock_emit_hold(struct emit *e, uint64_t object, bool shared, struct caller caller)
{
    uintptr_t site = caller_site(caller);
    bool followed = holds_add(object, shared);
    e->cycles = cpu_cycles(); // late, since a short hold is multiplied up into an estimate
    EMIT_RECORD(e, LOCK_HOLD, object, shared, site);
    if (followed)
        return;
    EMIT_RECORD(e, LOCK_RELEASE, object);
    agent_note(true, "a thread held too many locks at once, so some hold times are missing; "
                     "--budget off measures them all");
}

static int lock_wait(const struct lock_function *function, const struct lock_call *call)
{
    const struct lock_kind *kind = function->kind;
    uint64_t object = raw_object(kind->type, (uintptr_t)call->lock);
    uint32_t holder = kind->holder(call->lock);
    struct brief wait = {
        .api = function->waiting, .object = object, .site = caller_site(call->caller)};
    struct emit e;
    emit_begin(&e);
    emit_enter(&e, function->waiting, call->caller.frame);
    EMIT_RECORD(&e, LOCK_ASK, object, kind->shared, wait.site, holder);
    brief_begin(&wait, &e);

    int result = function->call(call->lock, call->clock, call->deadline);

    if (brief_end(&wait, lock_was_taken(result)))
        return result;
    emit_begin_at(&e, wait.ended);
    if (lock_was_taken(result))
        lock_emit_hold(&e, object, kind->shared, call->caller);
    else
        EMIT_RECORD(&e, LOCK_FAIL, object);
    emit_leave(&e, call->caller.frame);
    emit_commit(&e);
    return result;
}

// Taking a recursive mutex again is a call, but no acquisition.
static bool lock_was_acquired(const struct lock_kind *kind, const void *lock, int result)
{
    return lock_was_taken(result) && !lock_is_nested(kind, lock);
}

int lock_acquire_further(const struct lock_function *function, const struct lock_call *call,
                         int result)
{
    if (result == EBUSY && function->waiting)
        return lock_wait(function, call);
    if (lock_was_acquired(function->kind, call->lock, result))
        allowance_count(function->quick, raw_object(function->kind->type, (uintptr_t)call->lock));
    else
        quick_call(function->quick, call->caller);
    return result;
}

int lock_acquire_slowly(const struct lock_function *function, const struct lock_call *call)
{
    // The hot path needs a tally, and the first of those is made past this test.
    if (!caller_is_program(call->caller) || !function->kind->can_attempt())
        return function->call(call->lock, call->clock, call->deadline);

    const struct lock_kind *kind = function->kind;
    uint64_t object = raw_object(kind->type, (uintptr_t)call->lock);
    struct tally *tally = allowance_ask(function->quick, object);
    bool traced = !tally && holds.count < HOLDS_SAMPLED_LIMIT;
    uint64_t began = traced ? cpu_cycles() : 0;
    int result = function->waiting ? kind->attempt(call->lock)
                                   : function->call(call->lock, call->clock, call->deadline);
    if (!lock_was_acquired(kind, call->lock, result) || (!traced && !tally))
        return lock_acquire_further(function, call, result);
    if (tally) {
        tally_count(tally);
        return result;
    }
    struct emit e;
    quick_begin(&e, function->quick, call->caller, began);
    lock_emit_hold(&e, object, kind->shared, call->caller);
    emit_leave(&e, call->caller.frame);
    emit_commit(&e);
    return result;
}

int lock_release_slowly(const struct lock_kind *kind, const struct api *api, int (*real)(void *),
                        void *lock, struct caller caller)
{
    // The lock may be freed the moment it is released, so it is looked at only before.
    uint64_t object = raw_object(kind->type, (uintptr_t)lock);
    bool program = caller_is_program(caller);
    // A listed hold ends whoever releases it.
    if (!program && !holds.count)
        return real(lock);
    bool ends_hold = !lock_is_nested(kind, lock) && holds_remove(object);
    if (!ends_hold && (!program || agent_budget_ppm())) {
        if (program)
            allowance_count(api, 0);
        return real(lock);
    }

    struct emit e;
    quick_begin(&e, api, caller, cpu_cycles());
    int result = real(lock);
    if (ends_hold && result == 0)
        EMIT_RECORD(&e, LOCK_RELEASE, object);
    quick_end(&e, caller);
    return result;
}
