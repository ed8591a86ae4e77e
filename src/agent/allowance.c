// Each thread has one bucket of credit, which fills with time and which every traced call draws
// on. Hot keys may use only its upper half, so that they cannot crowd out rare ones. A key that
// finds no credit doubles the stride between its samples; one that finds some shortens it.
#include "agent/allowance.h"

#include "agent/adapter.h"
#include "agent/ring.h"

#define CALL_CYCLES 512    // the cost of tracing one call, its release and the monitor's part
#define BUDGET_DIVISOR 4   // adapters get this share of the budget
#define BUCKET_CALLS 8192  // what a thread can save up
#define RESERVE_CALLS 4096 // the part of it that hot keys leave alone
#define KEY_BURST 63       // a key is not hot before this many of its calls were traced
#define RARE_PERIODS ALLOWANCE_HALF // a table full of rare keys just uses up the allowance
#define STRIDE_LIMIT 16383
#define PROBE_LIMIT 4

// A full bucket for each of thousands of short threads would be no limit at all.
#define FULL_BUCKET_THREADS 16
#define LATE_THREAD_CALLS 256

#define TIME_SHIFT 6
#define TIME_BITS 44

// Credit is kept as the time that earned it: one period buys one call.
struct bucket {
    uint64_t filled_at;
    int64_t credit_cycles;
};

union history {
    struct {
        uint64_t asked_at : TIME_BITS; // cycles >> TIME_SHIFT
        uint64_t stride : 14;          // the mean number of calls between two questions
        uint64_t traced : 6;           // up to KEY_BURST
    };
    uint64_t word;
};

static AGENT_TLS struct bucket bucket;
static AGENT_TLS struct tally nowhere;
static AGENT_TLS uintptr_t deferred_frame;
static _Atomic uint32_t threads_seen;

uint64_t allowance_period_cycles(void)
{
    uint32_t ppm = agent_budget_ppm();
    return ppm ? (uint32_t)CALL_CYCLES * BUDGET_DIVISOR * 1000000u / ppm : 0;
}

static void bucket_fill(uint64_t now, int64_t period)
{
    int64_t full = BUCKET_CALLS * period;
    if (!bucket.filled_at)
        bucket.credit_cycles =
            threads_seen++ < FULL_BUCKET_THREADS ? full : LATE_THREAD_CALLS * period;
    else if (now > bucket.filled_at)
        bucket.credit_cycles += (int64_t)(now - bucket.filled_at);
    if (bucket.credit_cycles > full)
        bucket.credit_cycles = full;
    bucket.filled_at = now;
}

static bool bucket_draw(int64_t period, int64_t calls_to_leave)
{
    if (bucket.credit_cycles < (calls_to_leave + 1) * period)
        return false;
    bucket.credit_cycles -= period;
    return true;
}

static inline __attribute__((always_inline)) struct tally *table_probe(struct ring *ring,
                                                                       uint64_t key, bool claim)
{
    unsigned home = allowance_home((uint32_t)(key >> TALLY_API_SHIFT) - 1,
                                   key & ((UINT64_C(1) << TALLY_API_SHIFT) - 1));
    struct tally *half = &ring->tallies[home & ALLOWANCE_HALF];
    unsigned limit = key & RAW_WORD_MASK ? PROBE_LIMIT : ALLOWANCE_HALF;
    for (unsigned i = 0; i < limit; i++) {
        struct tally *tally = &half[(home + i) % ALLOWANCE_HALF];
        uint64_t found = tally->key;
        if (!found && !claim)
            return &nowhere;
        // A signal handler may be claiming the same entry.
        if (!found && __atomic_compare_exchange_n(&tally->key, &found, key, false, __ATOMIC_RELEASE,
                                                  __ATOMIC_RELAXED)) {
            atomic_store_explicit(&ring->tallied, 1, memory_order_release);
            return tally;
        }
        if (found == key)
            return tally;
    }
    return NULL;
}

// NULL if there is no room. Without `claim`, `nowhere` stands for an entry that is still free.
static inline __attribute__((always_inline)) struct tally *table_find(struct ring *ring,
                                                                      uint64_t key, bool claim)
{
    struct tally *tally = table_probe(ring, key, claim);
    return tally ? tally : table_probe(ring, key & ~RAW_WORD_MASK, claim);
}

struct tally *allowance_search(uint64_t key)
{
    struct ring *ring = thread_self->ring;
    struct tally *tally = ring ? table_find(ring, key, false) : NULL;
    return tally == &nowhere ? NULL : tally;
}

static struct ring *measured_ring(void)
{
    struct ring *ring = thread_self->ring;
    return ring ? ring : thread_ring();
}

// A fixed stride could fall into step with a loop of the program's.
static uint64_t jitter(uint64_t now, uint64_t stride)
{
    uint64_t random = now * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    return random * (2 * stride + 1) >> 32;
}

static bool tally_decide(struct tally *tally, uint64_t now, int64_t period)
{
    union history history = {.word = tally->private[TALLY_HISTORY]};
    uint64_t stride = history.stride;
    uint64_t elapsed =
        ((now >> TIME_SHIFT) - (uint64_t)history.asked_at) & ((UINT64_C(1) << TIME_BITS) - 1);
    bool rare = elapsed << TIME_SHIFT >= (stride + 1) * RARE_PERIODS * (uint64_t)period;
    bool hot = history.traced == KEY_BURST && !rare;
    bool admitted = bucket_draw(period, hot ? RESERVE_CALLS : 0);

    if (!admitted)
        stride = 2 * stride + 1 > STRIDE_LIMIT ? STRIDE_LIMIT : 2 * stride + 1;
    else
        stride = rare ? 0 : stride * 7 / 8;
    if (admitted && history.traced < KEY_BURST)
        history.traced++;
    history.stride = stride;
    history.asked_at = now >> TIME_SHIFT;
    tally->private[TALLY_HISTORY] = history.word;
    tally->private[TALLY_SKIPS] = jitter(now, stride);
    return admitted;
}

struct tally *allowance_ask_slowly(uint64_t key)
{
    struct ring *ring = measured_ring();
    if (!ring)
        return &nowhere;
    struct tally *tally = table_find(ring, key, false);
    if (tally && tally->private[TALLY_SKIPS]) {
        tally->private[TALLY_SKIPS]--;
        return tally;
    }
    if (!agent_measuring())
        return &nowhere;
    int64_t period = (int64_t)allowance_period_cycles();
    if (!period)
        return NULL;

    uint64_t now = cpu_cycles();
    bucket_fill(now, period);
    if (tally == &nowhere) {
        // Entries are never freed, so none is spent while there is credit to spare.
        if (bucket_draw(period, RESERVE_CALLS))
            return NULL;
        tally = table_find(ring, key, true);
    }
    return !tally || tally_decide(tally, now, period) ? NULL : tally;
}

void allowance_count_slowly(uint64_t key)
{
    struct ring *ring = measured_ring();
    struct tally *tally = ring ? table_find(ring, key, true) : NULL;
    if (tally)
        tally_count(tally);
}

// While a call is deferred the thread has no cursor, so whatever it writes next comes by
// allowance_settle(). The handover names the call, for the monitor to find if nothing ever does.
bool allowance_defer(const struct api *api, uintptr_t frame, uint64_t began)
{
    struct agent_thread *thread = thread_self;
    struct ring *ring = thread->ring;
    if (!ring || atomic_load_explicit(&ring->handover.cycles, memory_order_relaxed))
        return false;
    atomic_store_explicit(&ring->handover.cycles, began, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    ring->handover.closes[0] = ring->handover.closes[1] = 0;
    ring->handover.opens = api_id(api) + 1;
    deferred_frame = frame;
    atomic_signal_fence(memory_order_seq_cst);
    thread->cursor = NULL;
    return true;
}

static union raw_slot deferred_take(struct handover *handover)
{
    union raw_slot entry = raw_event(atomic_load_explicit(&handover->cycles, memory_order_relaxed),
                                     RAW_API_ENTER, handover->opens - 1, deferred_frame);
    atomic_store_explicit(&handover->cycles, 0, memory_order_release);
    return entry;
}

void allowance_settle(struct agent_thread *thread)
{
    thread->cursor = thread->block;
    union raw_slot entry = deferred_take(&thread->ring->handover);
    ring_append(thread, &entry, 1);
}

bool allowance_conclude(struct tally *tally, uint64_t lasted_cycles)
{
    struct agent_thread *thread = thread_self;
    struct ring_cursor *none = NULL;
    if (!thread->ring || !__atomic_compare_exchange_n(&thread->cursor, &none, thread->block, false,
                                                      __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return true;
    union raw_slot entry = deferred_take(&thread->ring->handover);
    if (lasted_cycles < allowance_period_cycles()) {
        tally_count(tally);
        return false;
    }
    cpu_ring_put(&entry, 1);
    return true;
}
