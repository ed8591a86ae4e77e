// A thread's allowance for tracing calls into runtimes. Rare calls are all traced. Hot ones are
// sampled, and the rest of them are counted in the ring's tallies, so counts stay exact.
//
//     if (allowance_admit(&api, object))       or, when the outcome decides how to record it:
//         ...trace the call...
//                                              struct tally *tally = allowance_ask(&api, object);
//                                              if (tally && uneventful)
//                                                  tally_count(tally);
//                                              else
//                                                  ...trace the call...
//
// `object` comes from raw_object(), or is 0. All of this is signal-safe, and a refusal reads no
// clock.
#pragma once

#include "agent/emit.h"
#include "agent/thread.h"
#include "base/hash.h"

#include <stddef.h>

// The first half of the table is kept for keys without an address, so that there is always
// somewhere to count. The second half is a hash table of the others.
#define ALLOWANCE_HALF_BITS 8
#define ALLOWANCE_HALF (1u << ALLOWANCE_HALF_BITS)
_Static_assert(2 * ALLOWANCE_HALF == RING_TALLIES, "the halves make up the table");

enum {
    TALLY_SKIPS,
    TALLY_HISTORY
}; // the private words

// The tally that counts this key, wherever it is, or NULL if there is none yet.
struct tally *allowance_search(uint64_t key);
struct tally *allowance_ask_slowly(uint64_t key);
void allowance_count_slowly(uint64_t key);

// A call that lasts this long pays for being traced, however hot its API is.
uint64_t allowance_period_cycles(void);

// Whether to trace a refused call that may wake a thread. One in each period is, and so as a rule
// the one that ends a long wait.
bool allowance_admit_wake(void);

// Charges a traced call that makes more work than most as so many more.
void allowance_spend(unsigned calls);

// Holds back the events that open a refused call. They are written after all if another event
// comes before its return, or if it never returns. False if they cannot be held back. Adapters use
// this through agent/brief.h.
bool allowance_defer(const struct emit *opening);

static inline bool allowance_defer_slots(const union raw_slot *slots, unsigned count)
{
    struct agent_thread *thread = thread_self;
    // A signal handler may have interrupted another call between these steps.
    if (!thread->ring || atomic_load_explicit(&thread->ring->deferred.in_use, memory_order_relaxed))
        return false;
    struct deferred *deferred = &thread->ring->deferred;
    atomic_store_explicit(&deferred->in_use, 1, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    for (unsigned i = 0; i < count; i++) {
        volatile uint64_t *words = deferred->slots[i].words; // the monitor relies on the order
        words[0] = slots[i].words[0];
        words[1] = slots[i].words[1];
    }
    deferred->held = count;
    atomic_store_explicit(&deferred->count, count, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    thread->cursor = NULL;
    return true;
}

// For the call's return. False if the events have been written; if not, write or drop them next.
static inline bool allowance_take_back(void)
{
    struct agent_thread *thread = thread_self;
    if (!thread->ring || !cpu_set_if_null((void **)&thread->cursor, thread->block))
        return false;
    atomic_store_explicit(&thread->ring->deferred.count, 0, memory_order_release);
    return true;
}

void allowance_write_deferred(void);

static inline void allowance_drop_deferred(void)
{
    atomic_store_explicit(&thread_self->ring->deferred.in_use, 0, memory_order_release);
}

// Writes the deferred call's entry, and gives the thread its cursor back. Signals must be blocked.
void allowance_settle(struct agent_thread *thread);

static inline unsigned allowance_home(uint32_t api, uint64_t object)
{
    if (!(object & RAW_WORD_MASK))
        return api % ALLOWANCE_HALF;
    return ALLOWANCE_HALF + (unsigned)hash_bits(tally_key(api, object), ALLOWANCE_HALF_BITS);
}

// The key's tally if it is in its first place, and else NULL.
static inline struct tally *allowance_peek(uint32_t api, uint64_t object)
{
    struct ring *ring = thread_self->ring;
    if (__builtin_expect(!ring, 0))
        return NULL;
    struct tally *tally = &ring->tallies[allowance_home(api, object)];
    return __builtin_expect(tally->key == tally_key(api, object), 1) ? tally : NULL;
}

// The sum goes unused, so this is one instruction, which a signal handler cannot split.
static inline void tally_count(struct tally *tally)
{
    tally->calls++;
}

// NULL if the call should be traced. Otherwise the tally in which to count it, which is a dummy
// when nothing is measured. Nothing is counted yet.
static inline struct tally *allowance_ask(const struct api *api, uint64_t object)
{
    struct tally *tally = allowance_peek(api_id(api), object);
    if (__builtin_expect(tally && tally->private[TALLY_SKIPS], 1)) {
        tally->private[TALLY_SKIPS]--;
        return tally;
    }
    return allowance_ask_slowly(tally_key(api_id(api), object));
}

// Counts a call that is not traced.
static inline void allowance_count(const struct api *api, uint64_t object)
{
    struct tally *tally = allowance_peek(api_id(api), object);
    if (__builtin_expect(tally != NULL, 1))
        tally_count(tally);
    else
        allowance_count_slowly(tally_key(api_id(api), object));
}

// Whether to trace this call. If not, it has been counted.
static inline bool allowance_admit(const struct api *api, uint64_t object)
{
    struct tally *tally = allowance_ask(api, object);
    if (tally)
        tally_count(tally);
    return !tally;
}
