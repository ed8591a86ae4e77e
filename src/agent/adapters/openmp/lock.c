// Locks, criticals, atomics and ordered sections.
//
// A critical cannot be tried, and OMPT only reports, so contention is read from a table beside the
// locks that counts who holds or wants each. Looking at the lock alone would miss the commonest
// case: threads that leave a barrier together all see it free. A lock whose slot is in use for
// another is timed instead, as are ordered sections, which wait for a turn and not for a holder.
#include "agent/adapters/openmp/constructs.h"
#include "agent/brief.h"
#include "agent/handles.h"

#define SLOT_BITS 10
#define TAG_BITS 24
#define USER_LIMIT 1023
#define UNCONTENDED_CYCLES 1000 // an acquisition that took longer has waited
#define COUNTED_HOLDS 3

union users {
    struct {
        uint64_t count : 10;
        uint64_t tids : 22;       // their exclusive or, which with one user is that user
        uint64_t lock : TAG_BITS; // more bits of the hash that chose the slot
        uint64_t comebacks : 8;   // users from before a gap may have left unseen
    };
    uint64_t word;
};

struct slot {
    _Alignas(64) _Atomic uint64_t users;
    _Atomic uint32_t holder;
};

enum asking {
    ASKING_UNSEEN, // its group is out
    ASKING_FREE,
    ASKING_WAITING,   // its wait has begun
    ASKING_UNSURE,    // others want it too, but may be asleep: the clock tells whether it waits
    ASKING_UNTRACKED, // likewise, and it has no slot
};

static struct slot slots[1 << SLOT_BITS];

static AGENT_TLS struct {
    struct brief wait;
    enum asking asking;
    uint32_t holder, comebacks;
    uint64_t counted[COUNTED_HOLDS]; // locks that it holds with no record of it
} locker;

static struct slot *slot_of(uint64_t object)
{
    return &slots[hash_bits(object, SLOT_BITS)];
}

static uint32_t slot_tag(uint64_t object)
{
    return (uint32_t)hash_bits(object, TAG_BITS + SLOT_BITS) % (1u << TAG_BITS);
}

static enum hook_group group_of(uint64_t object)
{
    return object >> RAW_WORD_BITS == OBJECT_ORDERED ? GROUP_OMP_CHUNK : GROUP_OMP_LOCK;
}

static union users users_now(uint64_t word, uint8_t comebacks)
{
    union users users = {.word = word};
    return users.comebacks == comebacks ? users : (union users){0};
}

// Gives the lock's users before this one. False if it cannot be tracked.
static bool slot_join(uint64_t object, union users *before)
{
    if (object >> RAW_WORD_BITS == OBJECT_ORDERED)
        return false;
    struct slot *slot = slot_of(object);
    union users after;
    uint8_t comebacks = (uint8_t)group_era(GROUP_OMP_LOCK);
    uint64_t word = atomic_load_explicit(&slot->users, memory_order_relaxed);
    do {
        *before = users_now(word, comebacks);
        if (before->count == USER_LIMIT || (before->count && before->lock != slot_tag(object)))
            return false;
        after = (union users){.count = before->count + 1,
                              .tids = (before->count ? before->tids : 0) ^ thread_self->tid,
                              .lock = slot_tag(object),
                              .comebacks = comebacks};
    } while (!atomic_compare_exchange_weak(&slot->users, &word, after.word));
    return true;
}

static void slot_leave(uint64_t object)
{
    struct slot *slot = slot_of(object);
    union users after, before = {.word = atomic_load_explicit(&slot->users, memory_order_relaxed)};
    do {
        if (!before.count || before.lock != slot_tag(object))
            return;
        after = before;
        after.count--;
        after.tids ^= thread_self->tid;
    } while (!atomic_compare_exchange_weak(&slot->users, &before.word, after.word));
}

static void slot_claim(uint64_t object)
{
    atomic_store_explicit(&slot_of(object)->holder, thread_self->tid, memory_order_relaxed);
}

// The site of a construct that ends a body is not known, and the body's stands in for it.
static uintptr_t site_in_program(uintptr_t site)
{
    struct place place = place_of_call(site);
    return place.body ? place.body + 1 : place.site;
}

static void wait_open(const struct api *api, uint64_t object, uintptr_t site, uint64_t began)
{
    locker.wait = (struct brief){.api = api, .object = object, .site = site_in_program(site)};
    struct emit e;
    emit_begin_at(&e, began);
    emit_open(&e, api, 0, 0);
    EMIT_RECORD(&e, LOCK_ASK, object, 0, locker.wait.site, locker.holder);
    brief_begin(&locker.wait, &e);
}

// Whether the lock's group is in. Holds that were counted before a gap may have ended in it.
static bool locker_sees(uint64_t object)
{
    openmp_settle();
    if (group_is_out(group_of(object)))
        return false;
    uint32_t comebacks = group_era(GROUP_OMP_LOCK) + group_era(GROUP_OMP_CHUNK);
    if (locker.comebacks != comebacks) {
        locker.comebacks = comebacks;
        for (unsigned i = 0; i < COUNTED_HOLDS; i++)
            locker.counted[i] = 0;
    }
    return true;
}

// For the monitor, in case the wait never ends. An object of 0 says that it has.
static void tell_intent(uint64_t object, const _Atomic uint32_t *holder)
{
    struct ring *ring = thread_self->ring;
    if (ring) {
        ring->intents.holder_at = (uintptr_t)holder;
        ring->intents.lock = object;
    }
}

void lock_ask(const struct api *api, uint64_t object, uintptr_t site)
{
    union users users;
    locker.asking = locker_sees(object) ? ASKING_FREE : ASKING_UNSEEN;
    if (locker.asking == ASKING_UNSEEN)
        return;
    if (!slot_join(object, &users)) {
        locker.asking = ASKING_UNTRACKED;
        locker.holder = 0;
        tell_intent(object, NULL);
        locker.wait.began = cpu_cycles();
        return;
    }
    // Even a lock that looks free may go to a thread that asks later.
    tell_intent(object, &slot_of(object)->holder);
    if (!users.count)
        return;
    locker.holder = atomic_load_explicit(&slot_of(object)->holder, memory_order_relaxed);
    if (!locker.holder) {
        locker.asking = ASKING_UNSURE;
        locker.holder = users.count == 1 ? users.tids : 0;
        locker.wait.began = cpu_cycles();
    } else if (locker.holder != thread_self->tid) {
        locker.asking = ASKING_WAITING;
        wait_open(api, object, site, cpu_cycles());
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

static void hold_write(const struct api *api, uint64_t object, uintptr_t site, bool waited)
{
    struct emit e;
    emit_begin(&e);
    if (!waited)
        emit_open(&e, api, 0, 0);
    EMIT_RECORD(&e, LOCK_HOLD, object, 0, site_in_program(site));
    emit_close(&e, api, 0);
    emit_commit(&e);
}

static void hold_at_once(const struct api *api, uint64_t object, uintptr_t site)
{
    struct tally *tally = allowance_ask(api, object);
    if (tally && counted_replace(0, object))
        tally_count(tally);
    else
        hold_write(api, object, site, false);
}

static void hold_after_wait(const struct api *api, uint64_t object, uintptr_t site)
{
    bool counted = counted_replace(0, object);
    if (brief_end(&locker.wait, counted))
        return;
    if (counted)
        counted_replace(object, 0);
    hold_write(api, object, site, true);
}

void lock_hold(const struct api *api, uint64_t object, uintptr_t site)
{
    if (locker.asking == ASKING_UNSEEN)
        return;
    tell_intent(0, NULL);
    if (locker.asking != ASKING_UNTRACKED)
        slot_claim(object);
    if (locker.asking == ASKING_WAITING) {
        hold_after_wait(api, object, site);
    } else if (locker.asking == ASKING_FREE ||
               cpu_cycles() - locker.wait.began <= UNCONTENDED_CYCLES) {
        hold_at_once(api, object, site);
    } else {
        wait_open(api, object, site, locker.wait.began);
        hold_after_wait(api, object, site);
    }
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
    if (locker.asking == ASKING_UNSEEN)
        return;
    tell_intent(0, NULL);
    if (locker.asking != ASKING_UNTRACKED)
        slot_leave(object);
    if (locker.asking != ASKING_WAITING) {
        call_record(api);
        return;
    }
    // An untied task took the lock on another thread.
    brief_end(&locker.wait, false);
    struct emit e;
    emit_begin(&e);
    EMIT_RECORD(&e, LOCK_FAIL, object);
    emit_close(&e, api, 0);
    emit_commit(&e);
}

void lock_tested(const struct api *api, uint64_t object, uintptr_t site, int depth)
{
    if (!locker_sees(object))
        return;
    if (depth != 1) {
        call_record(api);
        return;
    }
    union users users;
    if (slot_join(object, &users))
        slot_claim(object);
    hold_at_once(api, object, site);
}

void lock_release(uint64_t object)
{
    if (agent_started_late() ? !locker_sees(object) : group_is_out(group_of(object)))
        return;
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

void lock_renew(const struct api *api, uintptr_t address)
{
    if (!locker_sees(raw_object(OBJECT_OMP_LOCK, address)) || !allowance_admit(api, 0))
        return;
    struct emit e;
    emit_begin(&e);
    emit_open(&e, api, 0, 0);
    EMIT_RECORD(&e, LOCK_RENEW, address);
    emit_close(&e, api, 0);
    emit_commit(&e);
}

// Only the lock's holder comes here.
int lock_change_depth(const void *lock, int change)
{
    static struct handles depths;
    uint64_t word = (uintptr_t)handles_get(&depths, (uintptr_t)lock),
             era = group_era(GROUP_OMP_LOCK);
    int depth = (word >> 32 == era ? (int)word : 0) + change;
    handles_put(&depths, (uintptr_t)lock, depth > 0 ? (void *)(era << 32 | (uint32_t)depth) : NULL);
    return depth;
}
