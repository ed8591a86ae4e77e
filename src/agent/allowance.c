// Each thread has one bucket of credit, which fills with time and which every traced call draws
// on. Hot keys may use only its upper half, so that they cannot crowd out rare ones. A key that
// finds no credit doubles the stride between its samples; one that finds some shortens it.
#include "agent/allowance.h"

#include "agent/adapter.h"
#include "agent/groups.h"
#include "agent/process/threads.h"
#include "agent/ring.h"

// These two give the period until the governor has set one.
#define CALL_CYCLES 512  // the cost of tracing one call, its release and the monitor's part
#define BUDGET_DIVISOR 4 // adapters get this share of the budget

// What a thread can save up. A call that reads counters costs far more.
#define BUCKET_CALLS (counters_on ? 1024 : 8192)
#define RESERVE_CALLS (BUCKET_CALLS / 2) // the part of it that hot keys leave alone
#define KEY_BURST 63                // a key is not hot before this many of its calls were traced
#define RARE_PERIODS ALLOWANCE_HALF // a table full of rare keys just uses up the allowance
#define STRIDE_LIMIT 16383
#define PROBE_LIMIT 4

// A full bucket for each of thousands of short threads would be no limit at all.
#define FULL_BUCKET_THREADS 16
#define LATE_THREAD_CALLS 256
// Nor would a first burst for each thread of a pool. So the upper half of a new bucket is a gift,
// which is fetched in pieces from a store that they share.
#define STORE_CALLS (4 * (BUCKET_CALLS - RESERVE_CALLS))
#define PIECE_CALLS 64

// A group that takes turns is in for moments, and a thread saves up in between. So for a while
// after each comeback, it may trace only a small burst and what it earns meanwhile.
#define WINDOW_BURST_CALLS 8
#define WINDOW_CYCLES (1u << 25)

#define TIME_SHIFT 6
#define TIME_BITS 44

// Credit is kept as the time that earned it: one period buys one call.
struct bucket {
    uint64_t filled_at;
    int64_t credit_cycles;
    int64_t period : 48;
    int64_t gift_calls : 16; // that it has yet to fetch
};

struct window {
    uint64_t began;
    uint32_t traced;
    uint8_t comebacks[GROUP_LIMIT]; // their low bits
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
static AGENT_TLS struct window window;
static _Atomic uint32_t threads_seen;
static _Atomic int64_t given_calls;

// Takes the counts that nobody reads. Threads seldom share one, and so seldom a cache line.
static inline struct tally *nowhere(void)
{
    enum {
        BITS = 6
    };
    static struct {
        _Alignas(64) struct tally tally;
    } dummies[1 << BITS];
    return &dummies[hash_bits(cpu_thread_handle(), BITS)].tally;
}

uint64_t allowance_period_cycles(void)
{
    uint32_t ppm = agent_budget_ppm();
    if (!ppm)
        return 0;
    const struct channel *channel = link_channel();
    uint64_t period =
        channel ? atomic_load_explicit(&channel->allowance_cycles, memory_order_relaxed) : 0;
    return period ? period : (uint32_t)CALL_CYCLES * BUDGET_DIVISOR * 1000000u / ppm;
}

static void bucket_fill(uint64_t now, int64_t period)
{
    if (bucket.period && bucket.period != period) // it keeps the calls that it has saved
        bucket.credit_cycles = bucket.credit_cycles / bucket.period * period;
    bucket.period = period;
    if (!bucket.filled_at) {
        bool is_early = threads_seen++ < FULL_BUCKET_THREADS;
        bucket.credit_cycles = (is_early ? RESERVE_CALLS : LATE_THREAD_CALLS) * period;
        bucket.gift_calls = is_early ? BUCKET_CALLS - RESERVE_CALLS : 0;
    } else if (now > bucket.filled_at) {
        bucket.credit_cycles += (int64_t)(now - bucket.filled_at);
    }
    int64_t full = (BUCKET_CALLS - bucket.gift_calls) * period;
    if (bucket.credit_cycles > full)
        bucket.credit_cycles = full;
    bucket.filled_at = now;
}

static bool bucket_draw(int64_t period, int64_t calls_to_leave)
{
    while (bucket.credit_cycles < (calls_to_leave + 1) * period) {
        if (bucket.gift_calls <= 0)
            return false;
        bool is_given = atomic_fetch_add(&given_calls, PIECE_CALLS) < STORE_CALLS;
        bucket.gift_calls = is_given ? bucket.gift_calls - PIECE_CALLS : 0;
        bucket.credit_cycles += is_given ? PIECE_CALLS * period : 0;
    }
    bucket.credit_cycles -= period;
    return true;
}

void allowance_spend(unsigned calls)
{
    bucket.credit_cycles -= calls * (int64_t)bucket.period;
}

static bool window_admit(uint64_t key, uint64_t now, int64_t period)
{
    enum hook_group group = __start_weft_apis[(key >> TALLY_API_SHIFT) - 1].group;
    uint32_t comebacks = group_comebacks(group);
    if (!comebacks)
        return true;
    if (window.comebacks[group] != (uint8_t)comebacks) {
        window.comebacks[group] = (uint8_t)comebacks;
        window.began = now;
        window.traced = 0;
    }
    uint64_t age = now - window.began;
    if (age < WINDOW_CYCLES && window.traced >= WINDOW_BURST_CALLS + age / (uint64_t)period)
        return false;
    window.traced++;
    return true;
}

static inline __attribute__((always_inline)) struct tally *table_probe(struct ring *ring,
                                                                       uint64_t key, bool claim)
{
    unsigned home = allowance_home((uint32_t)(key >> TALLY_API_SHIFT) - 1, key & TALLY_OBJECT_MASK);
    struct tally *half = &ring->tallies[home & ALLOWANCE_HALF];
    unsigned limit = key & RAW_WORD_MASK ? PROBE_LIMIT : ALLOWANCE_HALF;
    for (unsigned i = 0; i < limit; i++) {
        struct tally *tally = &half[(home + i) % ALLOWANCE_HALF];
        uint64_t found = tally->key;
        if (!found && !claim)
            return nowhere();
        // A signal handler may be claiming the same entry.
        if (!found && __atomic_compare_exchange_n(&tally->key, &found, key, false, __ATOMIC_RELEASE,
                                                  __ATOMIC_RELAXED)) {
            atomic_fetch_add_explicit(&ring->tallied, 1, memory_order_release);
            return tally;
        }
        if (found == key)
            return tally;
    }
    return NULL;
}

// NULL if there is no room. Without `claim`, nowhere() stands for an entry that is still free.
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
    return tally == nowhere() ? NULL : tally;
}

static struct ring *measured_ring(void)
{
    return thread_has_joined() ? thread_self->ring : thread_ring();
}

// A fixed stride could fall into step with a loop of the program's.
static uint64_t jitter(uint64_t now, uint64_t stride)
{
    return hash_bits(now, 32) * (2 * stride + 1) >> 32;
}

static bool tally_decide(struct tally *tally, uint64_t now, int64_t period)
{
    union history history = {.word = tally->private[TALLY_HISTORY]};
    uint64_t stride = history.stride;
    uint64_t elapsed =
        ((now >> TIME_SHIFT) - (uint64_t)history.asked_at) & ((UINT64_C(1) << TIME_BITS) - 1);
    bool rare = elapsed << TIME_SHIFT >= (stride + 1) * RARE_PERIODS * (uint64_t)period;
    bool hot = history.traced == KEY_BURST && !rare;
    bool admitted =
        window_admit(tally->key, now, period) && bucket_draw(period, hot ? RESERVE_CALLS : 0);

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
        return nowhere();
    struct tally *tally = table_find(ring, key, false);
    if (tally && tally->private[TALLY_SKIPS]) {
        tally->private[TALLY_SKIPS]--;
        return tally;
    }
    if (!agent_measuring())
        return nowhere();
    int64_t period = (int64_t)allowance_period_cycles();
    if (!period)
        return NULL;

    if (tally && tally != nowhere())
        ring_spend_fuel(1 + (union history){.word = tally->private[TALLY_HISTORY]}.stride);
    uint64_t now = cpu_cycles();
    bucket_fill(now, period);
    if (tally == nowhere()) {
        // Entries are never freed, so none is spent while there is credit to spare.
        if (window_admit(key, now, period) && bucket_draw(period, RESERVE_CALLS))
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
// allowance_settle().
bool allowance_defer(const struct emit *opening)
{
    return opening->count <= RING_DEFERRED_SLOTS &&
           allowance_defer_slots(opening->slots, opening->count);
}

void allowance_write_deferred(void)
{
    cpu_ring_put(thread_self->ring->deferred.slots, thread_self->ring->deferred.held);
    allowance_drop_deferred();
}

void allowance_settle(struct agent_thread *thread)
{
    allowance_take_back();
    ring_append(thread, thread->ring->deferred.slots, thread->ring->deferred.held);
    allowance_drop_deferred();
}

bool allowance_admit_wake(void)
{
    static AGENT_TLS uint64_t admitted_at;
    uint64_t now = cpu_cycles();
    if (now - admitted_at < allowance_period_cycles())
        return false;
    admitted_at = now;
    return true;
}
