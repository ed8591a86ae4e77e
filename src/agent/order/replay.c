// Following a thread's log. A thread waits only for the events that its edges name, so all else
// still runs in parallel.
#include "agent/order/internal.h"
#include "base/hash.h"

#include <signal.h>

#define BELL_WORDS (LANE_WORDS / 4)
#define SPINS 256 // a few microseconds, in which a running thread usually gets there
#define YIELDS 16 // for one that only lacks a CPU
#define NAP_NS 50000

void order_doze(_Atomic uint32_t *word, uint32_t seen)
{
    if (!futex_wait(word, seen, LIFE_CHECK_MS) && !link_monitor_lives())
        order_raise(SIGKILL);
}

static _Noreturn void sleep_for_ever(void)
{
    for (_Atomic uint32_t never = 0;;)
        order_doze(&never, 0);
}

static void run_on(const struct order_call *call)
{
    atomic_store_explicit(&call->thread->lane->state, LANE_RUNNING, memory_order_relaxed);
}

static void poll_once(struct order_call *call, uint64_t round)
{
    if (call->poll)
        call->poll(call->context);
    if (round < SPINS)
        cpu_relax();
    else if (round < SPINS + YIELDS || (call->poll && round % 1024))
        SYSCALL(sched_yield);
    else
        SYSCALL(nanosleep, (&(struct timespec){0, NAP_NS}));
    if (round % 1024 == 1023 && !link_monitor_lives())
        order_raise(SIGKILL);
}

void order_wait(struct order_call *call, bool (*ready)(void *context), void *context)
{
    bool was_busy = order_set_busy(call->thread, true);
    call->thread->lane->awaited = 0;
    order_show(call, call->poll ? LANE_POLLS : LANE_WAITS);
    for (uint64_t round = 0; !ready(context); round++)
        poll_once(call, round);
    run_on(call);
    order_set_busy(call->thread, was_busy);
}

static void sleep_until(struct order_lane *other, uint64_t count)
{
    uint32_t bell = other->bell;
    uint64_t wanted = other->wanted;
    while ((!wanted || wanted > count) &&
           !atomic_compare_exchange_weak(&other->wanted, &wanted, count))
        continue;
    if (other->done < count)
        order_doze(&other->bell, bell);
}

void order_await(struct order_call *call, uint32_t lane, uint64_t count)
{
    struct order_lane *other = &order_hub->lanes[lane % ORDER_MAX_LANES];
    if (other->done >= count)
        return;
    if (call) {
        call->thread->lane->awaited = order_stamp(lane, count);
        order_show(call, LANE_WAITS);
    }
    for (uint64_t round = 0; other->done < count; round++)
        if (call && (call->poll || round < SPINS + YIELDS))
            poll_once(call, round);
        else
            sleep_until(other, count);
    if (call)
        run_on(call);
}

void order_publish(struct order_thread *thread)
{
    struct order_lane *lane = thread->lane;
    lane->done = ++thread->count;
    uint64_t wanted = lane->wanted;
    if (wanted && wanted <= thread->count) {
        lane->wanted = 0;
        lane->bell++;
        futex_wake(&lane->bell);
    }
}

static uint64_t word_at(const struct order_thread *thread, unsigned offset)
{
    return thread->ring[(thread->at + offset) % LANE_WORDS];
}

static __attribute__((noinline)) void await_words(struct order_thread *thread)
{
    struct order_lane *lane = thread->lane;
    if (thread->end)
        link_ring_bell();
    for (;;) {
        uint32_t bell = lane->bell;
        lane->starves = true;
        if (lane->filled > thread->at)
            break;
        link_ring_bell();
        order_doze(&lane->bell, bell);
    }
    lane->starves = false;
    uint64_t filled = lane->filled;
    thread->end = filled < thread->at + BELL_WORDS ? filled : thread->at + BELL_WORDS;
}

static void move_on(struct order_thread *thread, uint64_t head)
{
    thread->at += order_head_words(head);
    atomic_store_explicit(&thread->lane->emptied, thread->at, memory_order_release);
}

// 0 at the end of the log. The monitor has applied the amendments.
static uint64_t next_head(struct order_thread *thread)
{
    while (thread->count < thread->limit) {
        if (thread->at >= thread->end)
            await_words(thread);
        uint64_t head = word_at(thread, 0);
        if (order_head_point(head) != POINT_AMENDMENT || thread->misses)
            return head;
        move_on(thread, head);
        order_publish(thread);
    }
    return 0;
}

static void read_values(struct order_call *call, uint64_t head)
{
    call->values[0] = 0;
    call->is_same_build = order_site_key(order_head_site(head)) == order_site_key(call->site);
    call->value_count = order_head_values(head);
    for (unsigned i = 0; i < call->value_count; i++)
        call->values[i] = word_at(call->thread, 1 + order_head_edges(head) + i);
}

// The monitor first tells the user, since a terminal suspends it along with its command.
static __attribute__((noinline)) void stop_for_debugger(void)
{
    long tid = SYSCALL(gettid);
    order_hub->stopped_tid = tid;
    link_ring_bell();
    while (order_hub->stop_count)
        order_doze(&order_hub->stopped_tid, tid);
    order_raise(SIGSTOP);
}

static void take_event(struct order_call *call, uint64_t head)
{
    struct order_thread *thread = call->thread;
    read_values(call, head);
    for (unsigned i = 0; i < order_head_edges(head); i++) {
        uint64_t edge = word_at(thread, 1 + i);
        order_await(call, thread->first_lane + order_stamp_lane(edge), order_stamp_count(edge));
    }
    move_on(thread, head);
    if (atomic_load_explicit(&order_hub->stop_count, memory_order_relaxed) == thread->count + 1 &&
        order_hub->stop_lane == thread->index)
        stop_for_debugger();
}

// A compiler may copy a call into both ways of a branch that has no bearing on the order. GCC
// gives many of its calls to OpenMP the line of whatever came before.
static __attribute__((noinline)) bool is_same_line(const struct order_call *call, uint64_t recorded)
{
    struct order_thread *thread = call->thread;
    uint64_t found = call->site;
    uint64_t pair = recorded * UINT64_C(0x9e3779b97f4a7c15) + found;
    struct site_pair *known = &thread->pairs[hash_bits(pair, 32) % ORDER_PAIR_CACHE];
    if (known->pair != pair) {
        struct order_request request = {.sites = {recorded, found},
                                        .ignores_lines = call->point >= POINT_OMP_REGION &&
                                                         call->point <= POINT_OMP_ORDERED};
        *known = (struct site_pair){pair, order_ask(&request) && request.is_known};
    }
    return known->is_same_line;
}

// Another build has other sites, so then only the kinds of call are compared.
static bool is_event_of(uint64_t head, const struct order_call *call)
{
    uint64_t site = order_head_site(head);
    return order_head_point(head) == call->point &&
           (site == call->site || order_site_key(site) != order_site_key(call->site) ||
            is_same_line(call, site));
}

static uint64_t pass_loose_events(struct order_thread *thread, const struct order_call *wanted)
{
    uint64_t head;
    while ((head = next_head(thread)) && order_point_is_loose(order_head_point(head)) &&
           !thread->misses && !(wanted && is_event_of(head, wanted))) {
        struct order_call loose;
        order_begin_at(&loose, thread, order_head_point(head), order_head_site(head));
        take_event(&loose, head);
        order_publish(thread);
    }
    return head;
}

static _Noreturn void report(struct order_call *call, enum difference_kind kind, const char *what,
                             uint64_t recorded, uint64_t found)
{
    struct order_thread *thread = call->thread;
    struct order_difference *difference = &order_hub->difference;
    order_set_busy(thread, true);
    order_show(call, LANE_HELD);
    if (!atomic_exchange(&difference->claimed, 1)) {
        difference->lane = thread->index;
        difference->count = thread->count + !thread->misses;
        difference->head = order_head(call->point, 0, 0, call->site);
        difference->recorded = recorded;
        difference->found = found;
        for (size_t i = 0; what[i] && i + 1 < sizeof difference->what; i++)
            difference->what[i] = what[i];
        difference->kind = kind;
        link_ring_bell();
    }
    sleep_for_ever();
}

void order_diverge(struct order_call *call, const char *what, uint64_t recorded, uint64_t found)
{
    report(call, DIFFERENCE_VALUE, what, recorded, found);
}

void order_hold(struct order_call *call)
{
    order_set_busy(call->thread, true);
    order_show(call, LANE_HELD);
    for (uint64_t round = SPINS + YIELDS; call->poll; round++)
        poll_once(call, round);
    sleep_for_ever();
}

bool order_is_over(struct order_call *call)
{
    if (!order_replays() || order_peek(call->thread) != POINT_NONE)
        return false;
    order_set_busy(call->thread, true);
    order_show(call, LANE_HELD);
    for (uint64_t round = SPINS + YIELDS; order_hub->phase == HUB_RUNS; round++)
        if (call->poll)
            poll_once(call, round);
        else
            order_doze(&order_hub->phase, HUB_RUNS);
    return true;
}

void order_fetch(struct order_call *call)
{
    struct order_thread *thread = call->thread;
    order_set_busy(thread, true);
    uint64_t head = pass_loose_events(thread, call);
    if (!head && !thread->misses)
        order_hold(call);
    if (thread->misses || !is_event_of(head, call))
        report(call, DIFFERENCE_CALL, "", 0, 0);
    take_event(call, head);
    order_set_busy(thread, false);
}

bool order_misses(struct order_call *call)
{
    struct order_thread *thread = call->thread;
    if (!order_replays())
        return false;
    if (!thread->misses && order_peek(thread) == POINT_MISSES) {
        struct order_call run;
        order_begin_at(&run, thread, POINT_MISSES, call->site);
        order_fetch(&run);
        order_end(&run);
        thread->miss_head = order_head(run.values[0] & 0xff, 0, 0, call->site);
        thread->misses = run.value_count > 1 ? run.values[1] : 0;
    }
    if (!thread->misses)
        return false;
    if (!is_event_of(thread->miss_head, call))
        report(call, DIFFERENCE_CALL, "", 0, 0);
    // The monitor takes any change here for progress.
    atomic_store_explicit(&thread->lane->misses, --thread->misses, memory_order_relaxed);
    return true;
}

bool order_is_next(struct order_call *call)
{
    bool was_busy = order_set_busy(call->thread, true);
    uint64_t head = next_head(call->thread);
    bool is_next = head && !call->thread->misses && is_event_of(head, call);
    if (is_next)
        read_values(call, head);
    order_set_busy(call->thread, was_busy);
    return is_next;
}

enum order_point order_peek(struct order_thread *thread)
{
    bool was_busy = order_set_busy(thread, true);
    uint64_t head = pass_loose_events(thread, NULL);
    order_set_busy(thread, was_busy);
    return thread->misses ? POINT_MISSES : order_head_point(head);
}
