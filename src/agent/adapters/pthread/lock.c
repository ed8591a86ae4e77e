#include "agent/adapters/pthread/lock.h"

#include "agent/adapters/pthread/mutex.h"
#include "agent/groups.h"

void lock_emit_hold(struct emit *e, uint64_t object, bool shared, struct caller caller)
{
    uintptr_t site = caller_site(caller);
    bool followed = holds_add(object, shared);
    e->cycles = cpu_cycles(); // late, since a short hold is multiplied up into an estimate
    EMIT_RECORD(e, LOCK_HOLD, object, shared, site);
    if (followed)
        return;
    EMIT_RECORD(e, LOCK_RELEASE, object);
    if (holds.count == HOLDS_LIMIT && !group_is_out(holds_group(object)))
        agent_note(true, "a thread held too many locks at once, so some hold times are missing; "
                         "--budget off measures them all");
}

void lock_wait_begin(struct brief *wait, const struct lock_kind *kind, const struct api *api,
                     void *lock, struct caller caller)
{
    uint64_t object = raw_object(kind->type, (uintptr_t)lock);
    uint32_t holder = kind->holder(lock);
    *wait = (struct brief){.api = api, .object = object, .site = caller_site(caller)};
    struct emit e;
    emit_begin(&e);
    emit_enter(&e, api, caller.frame);
    EMIT_RECORD(&e, LOCK_ASK, object, kind->shared, wait->site, holder);
    brief_begin(wait, &e);
}

void lock_wait_end(struct brief *wait, bool shared, struct caller caller, bool taken)
{
    if (brief_end(wait, taken))
        return;
    struct emit e;
    emit_begin_at(&e, wait->ended);
    if (taken)
        lock_emit_hold(&e, wait->object, shared, caller);
    else
        EMIT_RECORD(&e, LOCK_FAIL, wait->object);
    emit_leave(&e, caller.frame);
    emit_commit(&e);
}

// Makes the real call. If it comes by the slow path, that records a wait for `caller`, if any.
static int lock_call_for(const struct lock_function *function, const struct lock_call *call,
                         struct caller caller, bool *recorded)
{
    slow_path_note = (struct slow_path_note){call->lock, caller};
    int result = function->call(call->lock, call->clock, call->deadline);
    *recorded = !slow_path_note.lock;
    slow_path_note.lock = NULL;
    return result;
}

static int lock_wait(const struct lock_function *function, const struct lock_call *call)
{
    bool recorded;
    if (slow_path_takes(function, call->lock)) {
        // While the slow path's hook is out, its estimate stands for this call.
        bool unseen = group_is_out(GROUP_MUTEX_WAIT);
        int result = lock_call_for(function, call, call->caller, &recorded);
        if (!recorded && !unseen) // the lock had become free
            allowance_count(function->quick, lock_was_taken(result)
                                                 ? raw_object(OBJECT_MUTEX, (uintptr_t)call->lock)
                                                 : 0);
        return result;
    }
    struct brief wait;
    lock_wait_begin(&wait, function->kind, function->waiting, call->lock, call->caller);
    int result = lock_call_for(function, call, (struct caller){0}, &recorded);
    lock_wait_end(&wait, function->kind->shared, call->caller, lock_was_taken(result));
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
    bool recorded;
    if (!caller_is_program(call->caller) || !function->kind->can_attempt())
        return lock_call_for(function, call, call->caller, &recorded);

    const struct lock_kind *kind = function->kind;
    uint64_t object = raw_object(kind->type, (uintptr_t)call->lock);
    struct tally *tally = allowance_ask(function->quick, object);
    if (!tally)
        holds_forget_stale();
    bool traced = !tally && holds.count < HOLDS_SAMPLED_LIMIT && !group_is_out(holds_group(object));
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
