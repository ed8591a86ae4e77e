#include "agent/ring.h"

#include "agent/adapter.h"
#include "agent/allowance.h"
#include "agent/link.h"
#include "agent/probe/probe.h"
#include "agent/process/modules.h"
#include "agent/process/threads.h"

#define LIFE_CHECK_MS 100
// With no budget to hold, the monitor is woken only when this much is waiting for it.
#define BELL_BLOCKS 12

static struct ring_cursor *open_block(struct ring *ring, unsigned index)
{
    struct ring_cursor *cursor = &ring->cursors[index];
    cursor->block_end = (uintptr_t)&ring->blocks[index][RING_BLOCK_SLOTS];
    atomic_store_explicit(&cursor->offset, -(int64_t)RING_BLOCK_BYTES, memory_order_relaxed);
    atomic_store_explicit(&cursor->next, 0, memory_order_relaxed);
    atomic_store_explicit(&cursor->busy, 1, memory_order_release);
    return cursor;
}

void ring_start(struct agent_thread *thread)
{
    thread->to_counts = 0;
    thread->cursor = thread->block = open_block(thread->ring, 0);
}

// Returns RING_BLOCKS if none is free.
static unsigned lowest_free_block(const struct ring *ring)
{
    unsigned index = 0, limit = agent_budget_ppm() ? RING_BUDGET_BLOCKS : RING_BLOCKS;
    while (index < limit && ring->cursors[index].busy)
        index++;
    return index < limit ? index : RING_BLOCKS;
}

// Nothing is ever dropped: a thread that has outrun the monitor waits for it.
static unsigned wait_for_block(struct ring *ring)
{
    unsigned index = RING_BLOCKS;
    while (index == RING_BLOCKS && link_monitor_lives()) {
        uint32_t freed = ring->freed;
        ring->waiting = 1;
        index = lowest_free_block(ring);
        if (index == RING_BLOCKS) {
            link_ring_bell();
            futex_wait(&ring->freed, freed, LIFE_CHECK_MS);
        }
    }
    ring->waiting = 0;
    return index;
}

static void write_slots(struct ring_cursor *cursor, const union raw_slot *slots, unsigned count)
{
    int64_t offset = atomic_load_explicit(&cursor->offset, memory_order_relaxed);
    memcpy((void *)(cursor->block_end + offset), slots, count * sizeof *slots);
    atomic_store_explicit(&cursor->offset, offset + (int64_t)(count * sizeof *slots),
                          memory_order_release);
}

static union raw_slot pause_since(uint64_t since, enum cost_source source)
{
    uint64_t now = cpu_cycles();
    return raw_event(now, RAW_PAUSE, source, now - since);
}

void ring_append(struct agent_thread *thread, const union raw_slot *slots, unsigned count)
{
    if (!thread->cursor)
        allowance_settle(thread);
    if (thread->cursor->offset + (int64_t)(count * sizeof *slots) <= 0) {
        write_slots(thread->cursor, slots, count);
        return;
    }
    struct ring *ring = thread->ring;
    uint64_t began = cpu_cycles();
    unsigned index = lowest_free_block(ring);
    bool waits = index == RING_BLOCKS;
    if (waits)
        index = wait_for_block(ring);
    if (!link_monitor_lives() || index == RING_BLOCKS) {
        link_close();
        return;
    }
    struct ring_cursor *full = thread->cursor;
    thread->cursor = thread->block = open_block(ring, index);
    atomic_store_explicit(&full->next, index + 1, memory_order_release);
    write_slots(thread->cursor, slots, count);

    if (agent_budget_ppm() || index >= BELL_BLOCKS)
        link_ring_bell();
    // A function that is too hot fills blocks, so its own thread soon comes by to take it out.
    if (modules_take_orders() || waits) {
        union raw_slot pause = pause_since(began, waits ? COST_MONITOR : COST_PATCHING);
        write_slots(thread->cursor, &pause, 1);
    } else {
        ring_add_chore(began);
    }
}

void ring_add_chore(uint64_t since)
{
    if (thread_self->ring)
        thread_self->ring->chore_cycles += cpu_cycles() - since;
}

// The monitor adds fuel for the calls that it expects, so running out is news to it.
static void refuel(struct agent_thread *thread)
{
    uint64_t began = cpu_cycles();
    struct ring *ring = thread->ring;
    if (!link_monitor_lives()) {
        link_close();
        return;
    }
    int64_t given = atomic_exchange(&ring->counts.gauge_fuel, 0);
    if (given)
        ring->counts.gauge_cycles = probe_gauge();
    bool is_news = thread->to_counts && !given;
    ring->refuels = ring->refuels + 1 ? ring->refuels + 1 : 1;
    ring->counts.fuel = given ? given : RING_FUEL;
    thread->to_counts = (char *)&ring->counts - (char *)thread;
    if (modules_take_orders()) {
        union raw_slot pause = pause_since(began, COST_PATCHING);
        ring_append(thread, &pause, 1);
        began = cpu_cycles();
        is_news = true;
    }
    if (is_news)
        link_ring_bell();
    ring_add_chore(began);
}

void ring_spend_fuel(uint64_t calls)
{
    struct ring *ring = thread_self->ring;
    if (!ring || link_is_closed() || (ring->counts.fuel -= (int64_t)calls) > 0 || !thread_ring())
        return;
    uint64_t mask = signals_block();
    refuel(thread_self);
    signals_restore(mask);
}

void ring_count_slowly(uint32_t counter)
{
    if (!agent_measuring() || !thread_ring())
        return;
    struct counts *counts = &thread_self->ring->counts;
    __atomic_fetch_add(&counts->calls[counter % RING_COUNTERS], 1, __ATOMIC_RELAXED);
    ring_spend_fuel(0);
}

// Where cpu_ring_put() goes when the thread has no ring or no room, or was interrupted.
void ring_put_slowly(const union raw_slot *slots, unsigned count)
{
    if (!agent_measuring() || thread_is_lost())
        return;
    uint64_t mask = signals_block();
    if (thread_has_joined() || thread_join(cpu_cycles()))
        ring_append(thread_self, slots, count);
    signals_restore(mask);
}

void ring_note_pause(uint64_t since)
{
    union raw_slot pause = pause_since(since, COST_START_UP);
    cpu_ring_put(&pause, 1);
}
