#include "agent/brief.h"

#define PROBE_LIMIT 4
#define WRITE_CYCLES_BITS 21 // a sum is written each time that it has grown by this much

void brief_begin(struct brief *brief, struct emit *opening)
{
    struct tally *tally = allowance_ask(brief->api, brief->object);
    brief->began = opening->cycles;
    brief->tally = tally && allowance_defer(opening) ? tally : NULL;
    if (!brief->tally)
        emit_commit(opening);
}

static __attribute__((noinline)) void sum_write(struct ring *ring, unsigned index, bool last)
{
    const struct brief_sum *sum = &ring->briefs[index];
    ring->briefs_unwritten &= ~(UINT64_C(1) << index);
    struct emit e;
    emit_begin(&e);
    emit_raw(&e, RAW_BRIEF, index, last);
    emit_words(&e, sum->serial, sum->key);
    emit_words(&e, sum->site, sum->bytes);
    emit_words(&e, sum->waits, sum->cycles);
    emit_commit(&e);
}

// The monitor may be reading, and relies on the order of these stores.
static void sum_restart(volatile struct brief_sum *sum, uint64_t key, uintptr_t site)
{
    bool used = sum->key;
    sum->waits = 0;
    sum->cycles = 0;
    sum->bytes = 0;
    sum->key = key;
    sum->site = site;
    sum->serial += used;
}

static unsigned sum_find(struct ring *ring, uint64_t key, uintptr_t site)
{
    unsigned home = (unsigned)hash_bits(key ^ site << 16, RING_BRIEF_BITS), index = home;
    for (unsigned i = 0; i <= PROBE_LIMIT; i++) {
        index = (home + i % PROBE_LIMIT) % RING_BRIEFS; // back home if all are taken
        if (ring->briefs[index].key == key && ring->briefs[index].site == site)
            return index;
        if (!ring->briefs[index].key)
            break;
    }
    if (ring->briefs[index].key)
        sum_write(ring, index, true);
    sum_restart(&ring->briefs[index], key, site);
    return index;
}

static void sum_add(struct ring *ring, uint64_t key, const struct brief *brief, uint64_t cycles)
{
    unsigned index = sum_find(ring, key, brief->site);
    struct brief_sum *sum = &ring->briefs[index];
    uint64_t before = sum->cycles;
    sum->bytes += brief->bytes;
    sum->waits++;
    sum->cycles += cycles;
    ring->briefs_unwritten |= UINT64_C(1) << index;
    if ((before ^ (before + cycles)) >> WRITE_CYCLES_BITS)
        sum_write(ring, index, false);
}

bool brief_end(struct brief *brief, bool uneventful)
{
    // The monitor shows a call that has long been deferred. Reading the clock only after taking it
    // back makes sure that such a call is not found brief.
    bool deferred = brief->tally && allowance_take_back();
    brief->ended = cpu_cycles();
    if (!deferred)
        return false;
    uint64_t cycles = brief->ended - brief->began;
    if (!uneventful || cycles >= allowance_period_cycles() || cycles >= BRIEF_MAX_CYCLES) {
        allowance_write_deferred();
        return false;
    }
    allowance_drop_deferred();

    // Untraced calls on an object that is no lock are its notifications. A lock that is counted
    // without its address is summed without it.
    uint64_t key = brief->tally->key;
    if (object_is_lock(brief->object >> RAW_WORD_BITS) || !brief->object) {
        tally_count(brief->tally);
    } else {
        allowance_count(brief->api, brief->retakes);
        key = tally_key(api_id(brief->api), brief->object);
    }
    if (key)
        sum_add(thread_self->ring, key, brief, cycles);
    return true;
}

void brief_add(const struct api *api, uint64_t cycles)
{
    allowance_count(api, 0);
    if (thread_self->ring)
        sum_add(thread_self->ring, tally_key(api_id(api), 0), &(struct brief){0}, cycles);
}

void briefs_flush(void)
{
    struct ring *ring = thread_self->ring;
    while (ring && ring->briefs_unwritten)
        sum_write(ring, (unsigned)__builtin_ctzll(ring->briefs_unwritten), false);
}
