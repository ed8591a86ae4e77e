// Locks, criticals, atomics and ordered sections.
//
// A critical cannot be tried, and OMPT only reports, so contention is read from a table beside the
// locks that counts who holds or wants each. Looking at the lock alone would miss the commonest
// case: threads that leave a barrier together all see it free. A lock whose slot is in use for
// another is timed instead, as are ordered sections, which wait for a turn and not for a holder.
#include "agent/adapters/openmp/constructs.h"
#include "agent/allowance.h"

#define SLOT_BITS 10
#define USER_BITS (64 - TALLY_API_SHIFT)
#define USER_MASK ((UINT64_C(1) << USER_BITS) - 1)
#define UNCONTENDED_CYCLES 1000 // a timed acquisition that took longer has waited
#define COUNTED_HOLDS 3

struct slot {
    _Alignas(64) _Atomic uint64_t users; // object << USER_BITS | how many
    _Atomic uint32_t holder;
};

enum asking {
    ASKING_FREE,
    ASKING_WAITING, // its region is open
    ASKING_TIMED,
};

static struct slot slots[1 << SLOT_BITS];

static AGENT_TLS struct {
    uint64_t asked_cycles;
    enum asking asking;
    uint64_t counted[COUNTED_HOLDS]; // locks that it holds with no record of it
} locker;

static struct slot *slot_of(uint64_t object)
{
    return &slots[object * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS)];
}

// How many users the lock had, or -1 if it cannot be tracked.
static int slot_join(uint64_t object)
{
    if (object >> RAW_WORD_BITS == OBJECT_ORDERED)
        return -1;
    struct slot *slot = slot_of(object);
    uint64_t seen = atomic_load_explicit(&slot->users, memory_order_relaxed), users;
    do {
        users = seen & USER_MASK;
        if (users == USER_MASK || (users && seen >> USER_BITS != object))
            return -1;
    } while (!atomic_compare_exchange_weak(&slot->users, &seen, object << USER_BITS | (users + 1)));
    return (int)users;
}

static void slot_leave(uint64_t object)
{
    struct slot *slot = slot_of(object);
    uint64_t seen = atomic_load_explicit(&slot->users, memory_order_relaxed);
    while (seen >> USER_BITS == object && seen & USER_MASK &&
           !atomic_compare_exchange_weak(&slot->users, &seen, seen - 1))
        continue;
}

static void wait_open(struct emit *e, const struct api *api, uint64_t object, uintptr_t site,
                      uint32_t holder)
{
    emit_open(e, api, 0, 0);
    EMIT_RECORD(e, LOCK_ASK, object, 0, site, holder);
}

// The site of a construct that ends a body is not known, and the body's stands in for it.
static uintptr_t site_in_program(uintptr_t site)
{
    struct place place = place_of_call(site);
    return place.body ? place.body + 1 : place.site;
}

void lock_ask(const struct api *api, uint64_t object, uintptr_t site)
{
    int users = slot_join(object);
    locker.asking = ASKING_FREE;
    if (users < 0) {
        locker.asking = ASKING_TIMED;
        locker.asked_cycles = cpu_cycles();
    } else if (users) {
        uint32_t holder = atomic_load_explicit(&slot_of(object)->holder, memory_order_relaxed);
        if (holder && holder == thread_self->tid)
            return;
        struct emit e;
        emit_begin(&e);
        wait_open(&e, api, object, site_in_program(site), holder);
        emit_commit(&e);
        locker.asking = ASKING_WAITING;
    }
}

static bool counted_replace(uint64_t old, uint64_t new)
{
    for (unsigned i = 0; i < COUNTED_HOLDS; i++) {
        if (locker.counted[i] == old) {
            locker.counted[i] = new;
            return true;
        }
    }
    return false;
}

static bool hold_count(const struct api *api, uint64_t object)
{
    struct tally *tally = allowance_ask(api, object);
    if (!tally || !counted_replace(0, object))
        return false;
    tally_count(tally);
    return true;
}

static void hold_trace(const struct api *api, uint64_t object, uintptr_t site, bool waited)
{
    struct emit e;
    site = site_in_program(site);
    emit_begin(&e);
    if (!waited) {
        emit_open(&e, api, 0, 0);
    } else if (locker.asking == ASKING_TIMED) {
        uint64_t now = e.cycles;
        e.cycles = locker.asked_cycles;
        wait_open(&e, api, object, site, 0);
        e.cycles = now;
    }
    EMIT_RECORD(&e, LOCK_HOLD, object, 0, site);
    emit_close(&e, api, 0);
    emit_commit(&e);
}

void lock_hold(const struct api *api, uint64_t object, uintptr_t site)
{
    bool timed = locker.asking == ASKING_TIMED;
    bool waited = locker.asking == ASKING_WAITING ||
                  (timed && cpu_cycles() - locker.asked_cycles > UNCONTENDED_CYCLES);
    if (waited || !hold_count(api, object))
        hold_trace(api, object, site, waited);
    if (!timed)
        atomic_store_explicit(&slot_of(object)->holder, thread_self->tid, memory_order_relaxed);
}

// A call that leaves the lock's holder as it was.
static void call_record(const struct api *api)
{
    if (!allowance_admit(api, 0))
        return;
    struct emit e;
    emit_begin(&e);
    emit_open(&e, api, 0, 0);
    emit_close(&e, api, 0);
    emit_commit(&e);
}

void lock_reenter(const struct api *api, uint64_t object)
{
    if (locker.asking != ASKING_TIMED)
        slot_leave(object);
    if (locker.asking != ASKING_WAITING) {
        call_record(api);
        return;
    }
    // An untied task took the lock on another thread.
    struct emit e;
    emit_begin(&e);
    EMIT_RECORD(&e, LOCK_FAIL, object);
    emit_close(&e, api, 0);
    emit_commit(&e);
}

void lock_tested(const struct api *api, uint64_t object, uintptr_t site, int depth)
{
    if (depth != 1) {
        call_record(api);
        return;
    }
    if (!hold_count(api, object))
        hold_trace(api, object, site, false);
    if (slot_join(object) >= 0)
        atomic_store_explicit(&slot_of(object)->holder, thread_self->tid, memory_order_relaxed);
}

void lock_release(uint64_t object)
{
    if (!counted_replace(object, 0)) {
        struct emit e;
        emit_begin(&e);
        EMIT_RECORD(&e, LOCK_RELEASE, object);
        emit_commit(&e);
    }
    // OMPT reports a release afterwards, when there may be a new holder already.
    _Atomic uint32_t *holder = &slot_of(object)->holder;
    if (atomic_load_explicit(holder, memory_order_relaxed) == thread_self->tid)
        atomic_store_explicit(holder, 0, memory_order_relaxed);
    slot_leave(object);
}
