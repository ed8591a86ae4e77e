#include "agent/order/remote.h"

#include "agent/link.h"
#include "agent/order/explore.h"
#include "base/hash.h"
#include "protocol/commons.h"

#include <errno.h>
#include <time.h>

#define EAGER_TRIES 64
#define TRIES_A_CHECK 4096 // of whether a holder lives
// Between two polls for progress within a run of misses. Each may give up the CPU, which the
// recorded ones need not have done.
#define POLL_CYCLES 200000
// A library may put off a lock that Weft waits for, so a correct program may have a cycle of such
// waits. One that lasts this long is given up, and later ones ever sooner.
#define FIRST_PATIENCE_NS 2000000000
#define LEAST_PATIENCE_NS 10000000
#define LONGEST_TRY_NS 100000000 // beyond that the process was stopped, or had no CPU

struct vigil {
    uint32_t holder;
    uint64_t looked_ns, waited_ns;
};

static _Atomic uint64_t patience_ns = FIRST_PATIENCE_NS;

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

// True each time that one holder has been waited for through the whole patience.
static bool has_tired(struct vigil *vigil, uint32_t holder, unsigned tries)
{
    if (tries <= EAGER_TRIES)
        return false;
    struct timespec now = {0};
    SYSCALL(clock_gettime, CLOCK_MONOTONIC, &now);
    uint64_t now_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    uint64_t try_ns = now_ns - vigil->looked_ns;
    uint64_t waited_ns = vigil->waited_ns + (try_ns < LONGEST_TRY_NS ? try_ns : LONGEST_TRY_NS);
    bool is_same = holder == vigil->holder, is_tired = is_same && waited_ns > patience_ns;
    *vigil = (struct vigil){holder, now_ns, is_same && !is_tired ? waited_ns : 0};
    return is_tired;
}

static void give_up(void)
{
    uint64_t shorter_ns = patience_ns / 4;
    patience_ns = shorter_ns > LEAST_PATIENCE_NS ? shorter_ns : LEAST_PATIENCE_NS;
    agent_note(false, "a window was locked for so long that a rank stopped waiting for its turn, "
                      "so a replay may not repeat the order there");
}

static bool lock_try(struct commons_lock *lock, unsigned tries)
{
    uint32_t holder = atomic_load_explicit(&lock->pid, memory_order_relaxed);
    return (!holder || has_died(holder, tries)) &&
           atomic_compare_exchange_strong(&lock->pid, &holder, own_pid());
}

static void lock_take(struct commons_lock *lock)
{
    for (unsigned tries = 1; !lock_try(lock, tries); tries++)
        bide(NULL, tries);
}

// A turn may have been taken away.
static void lock_release(struct commons_lock *lock)
{
    atomic_compare_exchange_strong(&lock->pid, &(uint32_t){own_pid()}, 0);
}

static struct order_commons *commons(void)
{
    return order_commons();
}

static struct commons_lock *turn_of(uint64_t key)
{
    return &commons()->turns[hash_bits(key, COMMONS_TURN_BITS)];
}

static bool is_any_lock_exclusive(void)
{
    bool is_exclusive = false;
    struct hold_list *lists = commons()->lists;
    for (struct hold_list *list = lists; list < lists + (1 << COMMONS_LIST_BITS); list++) {
        lock_take(&list->lock);
        for (uint32_t i = 0; i < list->count; i++)
            is_exclusive |= list->holds[i].is_exclusive;
        lock_release(&list->lock);
    }
    return is_exclusive;
}

// Within its turn the holder may be waiting for an MPI_Win_lock_all that the library has put off,
// and so for this rank. Otherwise it only waits for a busy target.
static void turn_take(struct commons_lock *turn, struct order_call *call)
{
    struct vigil vigil = {0};
    for (unsigned tries = 1; !lock_try(turn, tries); tries++) {
        if (has_tired(&vigil, turn->pid, tries) && is_any_lock_exclusive() &&
            atomic_compare_exchange_strong(&turn->pid, &vigil.holder, own_pid())) {
            turn->last_user = 0; // that event has not ended
            give_up();
            return;
        }
        bide(call, tries);
    }
}

void remote_turn_begin(struct order_call *call, uint64_t key)
{
    remote_arrive(call);
    remote_block(call);
    explore_mark(call->thread, EXPLORER_RUNS); // it will not be long
    if (order_replays())
        return;
    turn_take(turn_of(key), call);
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
    lock_take(&list->lock);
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

// The process that the lock waits for, or 0. A second lock of a rank's own is an error, which is
// the library's to report.
static uint32_t find_holder(struct remote_lock lock, unsigned tries)
{
    struct hold_list *list = list_of(lock.window);
    lock_take(&list->lock);
    struct window_hold *hold = list->holds, *end = hold + list->count;
    while (hold < end && !(is_for(hold, lock.window, lock.target) &&
                           (hold->is_exclusive || lock.is_exclusive || hold->pid == own_pid())))
        hold++;
    uint32_t holder = hold == end || hold->pid == own_pid() ? 0 : hold->pid;
    if (holder && has_died(holder, tries))
        list_remove(list, hold);
    lock_release(&list->lock);
    return holder;
}

// The event has a value if the wait was given up, and a replay then does not wait either.
static void await_grant(struct order_call *call, struct remote_lock lock, bool is_over)
{
    bool is_replayed = order_replays() && !is_over;
    if (is_replayed && call->values[0])
        return;
    struct vigil vigil = {0};
    for (uint32_t tries = 1, holder; (holder = find_holder(lock, tries)); tries++) {
        if (!is_replayed && has_tired(&vigil, holder, tries)) {
            order_value(call, true);
            give_up();
            return;
        }
        bide(call, tries);
    }
}

bool remote_lock_begin(struct order_call *call, const struct remote_lock *lock)
{
    bool is_over = order_is_over(call);
    if (!is_over)
        remote_arrive(call);
    remote_block(call);
    if (lock && list_join(*lock))
        await_grant(call, *lock, is_over);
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
    lock_take(&list->lock);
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
    // On a busy machine a poll may lose a whole time slice, so they get at most half of the time.
    static _Atomic uint64_t due;
    uint64_t began = cpu_cycles();
    if (call->poll && (!call->thread->misses || began >= due)) {
        call->poll(call->context);
        uint64_t ended = cpu_cycles();
        due = ended + POLL_CYCLES + (ended - began);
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
