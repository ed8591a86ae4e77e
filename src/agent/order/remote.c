#include "agent/order/remote.h"

#include "agent/link.h"
#include "agent/order/explore.h"
#include "base/hash.h"
#include "protocol/commons.h"

#include <errno.h>

#define EAGER_TRIES 64
#define TRIES_A_CHECK 4096 // of whether a holder lives
// Between two polls for progress within a run of misses. Each may give up the CPU, which the
// recorded ones need not have done.
#define POLL_CYCLES 200000

static uint32_t own_pid(void)
{
    return link_state.own->pid;
}

static bool has_died(uint32_t pid, unsigned tries)
{
    return tries % TRIES_A_CHECK == 0 && SYSCALL(kill, pid, 0) == -ESRCH;
}

// The holder may need this rank's library to make progress.
static void bide(struct order_call *call, unsigned tries)
{
    if (call && call->poll)
        call->poll(call->context);
    if (tries > EAGER_TRIES)
        SYSCALL(sched_yield);
}

static void lock_take(struct commons_lock *lock, struct order_call *call)
{
    for (unsigned tries = 1;; tries++) {
        uint32_t holder = atomic_load_explicit(&lock->pid, memory_order_relaxed);
        if ((!holder || has_died(holder, tries)) &&
            atomic_compare_exchange_strong(&lock->pid, &holder, own_pid()))
            return;
        bide(call, tries);
    }
}

static void lock_release(struct commons_lock *lock)
{
    atomic_store_explicit(&lock->pid, 0, memory_order_release);
}

static struct order_commons *commons(void)
{
    return order_commons();
}

static struct commons_lock *turn_of(uint64_t key)
{
    return &commons()->turns[hash_bits(key, COMMONS_TURN_BITS)];
}

void remote_turn_begin(struct order_call *call, uint64_t key)
{
    remote_arrive(call);
    remote_block(call);
    explore_mark(call->thread, EXPLORER_RUNS); // it will not be long
    if (order_replays())
        return;
    lock_take(turn_of(key), call);
    order_take(call, &turn_of(key)->last_user);
}

// Addresses may differ in a replay, so all that look like one count as the same.
static uint64_t value_of(const void *fetched, size_t bytes)
{
    uint64_t value = 0;
    memcpy(&value, fetched, bytes);
    return value >> 40 && !(value >> 47) ? UINT64_C(1) << 40 : value;
}

void remote_turn_end(struct order_call *call, uint64_t key, const void *fetched, size_t bytes)
{
    order_resume(call);
    if (fetched && bytes <= sizeof(uint64_t) && (!order_replays() || commons()->spans_hosts))
        order_check(call, 0, "value (atomics from other hosts take no turns)",
                    value_of(fetched, bytes));
    order_end(call);
    if (!order_replays())
        lock_release(turn_of(key));
}

static struct hold_list *list_of(uint64_t window)
{
    return &commons()->lists[hash_bits(window, COMMONS_LIST_BITS)];
}

static bool is_for(const struct window_hold *hold, uint64_t window, uint32_t target)
{
    return hold->window == window && hold->target == target;
}

static void list_remove(struct hold_list *list, struct window_hold *hold)
{
    for (list->count--; hold < list->holds + list->count; hold++)
        hold[0] = hold[1];
}

// Locks are granted in the order of asking, or a rank that polls under one would starve the rest.
static bool list_join(struct remote_lock lock)
{
    struct hold_list *list = list_of(lock.window);
    lock_take(&list->lock, NULL);
    bool has_room = list->count < COMMONS_HOLDS;
    if (has_room)
        list->holds[list->count++] =
            (struct window_hold){lock.window, lock.target, own_pid(), lock.is_exclusive};
    lock_release(&list->lock);
    if (!has_room)
        agent_note(true, "a host's ranks wanted more than 2,047 locks of windows at one time, so "
                         "the order of some was not kept");
    return has_room;
}

// A second lock of a rank's own is an error, which is the library's to report.
static bool is_granted(struct remote_lock lock, unsigned tries)
{
    struct hold_list *list = list_of(lock.window);
    lock_take(&list->lock, NULL);
    struct window_hold *hold = list->holds, *end = hold + list->count;
    while (hold < end && !(is_for(hold, lock.window, lock.target) &&
                           (hold->is_exclusive || lock.is_exclusive || hold->pid == own_pid())))
        hold++;
    bool is_first = hold == end || hold->pid == own_pid();
    if (!is_first && has_died(hold->pid, tries))
        list_remove(list, hold);
    lock_release(&list->lock);
    return is_first;
}

bool remote_lock_begin(struct order_call *call, const struct remote_lock *lock)
{
    bool is_over = order_is_over(call);
    if (!is_over)
        remote_arrive(call);
    remote_block(call);
    if (lock && list_join(*lock))
        for (unsigned tries = 1; !is_granted(*lock, tries); tries++)
            bide(call, tries);
    return is_over;
}

void remote_lock_end(struct order_call *call, bool is_over, uint64_t key)
{
    order_resume(call);
    if (is_over)
        order_hold(call);
    order_take(call, order_object_of_host(key));
    order_end(call);
}

void remote_unlock(uint64_t window, uint32_t target)
{
    struct hold_list *list = list_of(window);
    lock_take(&list->lock, NULL);
    for (struct window_hold *hold = list->holds; hold < list->holds + list->count; hold++)
        if (is_for(hold, window, target) && hold->pid == own_pid()) {
            list_remove(list, hold);
            break;
        }
    lock_release(&list->lock);
}

// A loop often polls several things in turn. Its misses are one event if they all look alike.
static void begin_miss(struct order_call *miss, const struct order_call *call)
{
    order_begin_at(miss, call->thread, POINT_POLL, 0);
    miss->poll = call->poll;
    miss->context = call->context;
}

bool remote_poll_misses(struct order_call *call)
{
    if (!order_replays())
        return false;
    struct order_call miss;
    begin_miss(&miss, call);
    if (!order_misses(&miss)) {
        order_fetch(call);
        return false;
    }
    static _Atomic uint64_t polled_at;
    if (call->poll && (!call->thread->misses || cpu_cycles() - polled_at > POLL_CYCLES)) {
        call->poll(call->context);
        polled_at = cpu_cycles();
    }
    return true;
}

bool remote_poll_insists(struct order_call *call, bool has_found)
{
    if (!order_replays())
        return false;
    if (has_found)
        order_resume(call);
    else
        remote_block(call);
    return !has_found;
}

void remote_poll_end(struct order_call *call, bool has_found)
{
    explore_mark(call->thread, has_found ? EXPLORER_RUNS : EXPLORER_YIELDS);
    if (has_found) {
        order_end(call);
    } else {
        struct order_call miss;
        begin_miss(&miss, call);
        order_miss(&miss);
    }
}
