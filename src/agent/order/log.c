// Writing a thread's events. A full ring holds the thread up until the monitor has emptied it, so
// none is ever lost.
#include "agent/order/explore.h"
#include "agent/order/internal.h"
#include "base/hash.h"

#define BELL_WORDS (LANE_WORDS / 4)

enum order_mode order_mode;
struct order_hub *order_hub;
order_object *order_holders;

order_object *order_object_at(const void *address)
{
    return &order_holders[hash_bits((uintptr_t)address, HOLDER_BITS)];
}

order_object *order_object_of_host(uint64_t key)
{
    return &order_hub->holders[hash_bits(key, 32) % HUB_HOLDERS];
}

void order_follow_stamp(struct order_call *call, uint64_t stamp)
{
    if (!order_replays() && stamp && order_stamp_lane(stamp) != call->thread->index)
        call->edges[call->edge_count++] = stamp;
}

void order_take(struct order_call *call, order_object *object)
{
    if (order_replays())
        return;
    order_set_busy(call->thread, true); // the stamp is promised to this event
    order_follow_stamp(call, atomic_exchange(object, order_next_stamp(call->thread)));
}

void order_follow(struct order_call *call, const order_object *object)
{
    if (!order_replays())
        order_follow_stamp(call, *object);
}

// Without a monitor, the ring is overwritten.
static __attribute__((noinline)) void make_room(struct order_thread *thread)
{
    struct order_lane *lane = thread->lane;
    if (thread->end && !link_is_closed())
        link_ring_bell();
    while (!link_is_closed()) {
        uint32_t bell = lane->bell;
        lane->starves = true;
        if (lane->emptied + LANE_WORDS >= thread->at + BELL_WORDS || !link_monitor_lives())
            break;
        futex_wait(&lane->bell, bell, LIFE_CHECK_MS);
    }
    lane->starves = false;
    thread->end = thread->at + BELL_WORDS;
}

static inline void put(struct order_thread *thread, uint64_t word)
{
    thread->ring[thread->at++ % LANE_WORDS] = word;
}

static void put_misses(struct order_thread *thread)
{
    struct order_lane *lane = thread->lane;
    uint64_t misses = lane->misses;
    lane->misses = 0;
    put(thread, order_head(POINT_MISSES, 0, 2, order_head_site(lane->miss_head)));
    put(thread, order_head_point(lane->miss_head));
    put(thread, misses);
}

static inline void prepare_to_put(struct order_thread *thread)
{
    if (thread->at + (uint64_t)2 * ORDER_MAX_WORDS > thread->end)
        make_room(thread);
    if (atomic_load_explicit(&thread->lane->misses, memory_order_relaxed))
        put_misses(thread);
}

uint64_t order_end(struct order_call *call)
{
    struct order_thread *thread = call->thread;
    order_set_busy(thread, true);
    uint64_t stamp = order_next_stamp(thread);
    if (order_replays()) {
        order_publish(thread);
    } else {
        prepare_to_put(thread);
        put(thread, order_head(call->point, call->edge_count, call->value_count, call->site));
        for (unsigned i = 0; i < call->edge_count; i++)
            put(thread, call->edges[i]);
        for (unsigned i = 0; i < call->value_count; i++)
            put(thread, call->values[i]);
        atomic_store_explicit(&thread->lane->filled, thread->at, memory_order_release);
        atomic_store_explicit(&thread->lane->done, ++thread->count, memory_order_release);
    }
    order_set_busy(thread, false);
    return stamp;
}

void order_amend(struct order_thread *thread, uint64_t stamp, const uint64_t *values,
                 unsigned count)
{
    if (order_replays())
        return;
    struct order_call call;
    order_begin_at(&call, thread, POINT_AMENDMENT, 0);
    order_value(&call, stamp);
    for (unsigned i = 0; i < count && call.value_count < ORDER_MAX_VALUES; i++)
        order_value(&call, values[i]);
    order_end(&call);
}

// The run's event gets its number at once, and its words when the run is over.
void order_miss(struct order_call *call)
{
    if (order_replays())
        return;
    struct order_thread *thread = call->thread;
    struct order_lane *lane = thread->lane;
    uint64_t head = order_head(call->point, 0, 0, call->site);
    order_set_busy(thread, true);
    if (!lane->misses || lane->miss_head != head) {
        prepare_to_put(thread);
        lane->filled = thread->at;
        lane->miss_head = head;
        thread->count++;
    }
    atomic_store_explicit(&lane->misses, lane->misses + 1, memory_order_release);
    order_set_busy(thread, false);
}

void order_block(struct order_call *call, enum lane_state state)
{
    call->thread->is_inside = true;
    order_show(call, state);
    explore_mark(call->thread, EXPLORER_BLOCKS);
}

void order_resume(struct order_call *call)
{
    atomic_store_explicit(&call->thread->lane->state, LANE_RUNNING, memory_order_relaxed);
    call->thread->is_inside = false;
    explore_mark(call->thread, EXPLORER_RUNS);
}

void order_approach(struct order_call *call)
{
    if (call->thread->explorer)
        explore_step(call);
}
