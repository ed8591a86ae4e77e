#include "agent/order/explore.h"

#include "agent/order/internal.h"
#include "protocol/commons.h"

#include <time.h>

#define NAP_NS 30000
// A thread that has just been woken still looks blocked.
#define GRACE_NS 300000
#define FIRST_GRACE_SHARE 50 // of the patience, for one that may lack a CPU
#define FIRST_GRACES 4
// Threads are held back for at most this long, and half of the run. When that is used up they run
// freely for a while, so that a long run is perturbed throughout.
#define ALLOWANCE_NS 1000000000
#define REST_NS 400000000
#define PRIORITY_BITS 40

static struct exploration *table(void)
{
    return &((struct order_commons *)order_commons())->exploration;
}

static uint64_t now_ns(void)
{
    struct timespec now = {0};
    SYSCALL(clock_gettime, CLOCK_REALTIME, &now); // which time namespaces do not shift
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint32_t explore_choose(struct order_thread *thread, uint32_t count)
{
    return (uint32_t)(explore_draw(&thread->explorer->random) % count);
}

void explore_start(struct order_thread *thread, bool is_expected)
{
    struct exploration *all = table();
    if (!all->plan.depth)
        return;
    atomic_compare_exchange_strong(&all->began_ns, &(uint64_t){0}, now_ns());
    for (uint32_t i = 0; i < EXPLORE_MAX_THREADS && !thread->explorer; i++) {
        struct explorer *self = &all->explorers[i];
        if (!atomic_compare_exchange_strong(&self->state, &(uint32_t){EXPLORER_FREE},
                                            EXPLORER_RUNS))
            continue;
        self->random = all->plan.seed ^ thread->identity;
        self->priority = EXPLORE_MAX_DEPTH + (explore_draw(&self->random) >> (64 - PRIORITY_BITS));
        for (uint32_t limit = all->explorer_limit; limit <= i;)
            atomic_compare_exchange_weak(&all->explorer_limit, &limit, i + 1);
        thread->explorer = self;
    }
    for (int32_t unborn = all->unborn; is_expected && unborn > 0;)
        if (atomic_compare_exchange_weak(&all->unborn, &unborn, unborn - 1))
            break;
}

void explore_end(struct order_thread *thread)
{
    explore_mark(thread, EXPLORER_FREE);
    thread->explorer = NULL;
}

void explore_expect_child(void)
{
    table()->unborn++;
}

// A drop at a thread's start, or before it waits for another's end, would only repeat what the
// drawn priorities do.
static void count_step(struct exploration *all, struct explorer *self, enum order_point point)
{
    all->moves++;
    if (point == POINT_THREAD || point == POINT_CREATE || point == POINT_JOIN ||
        point == POINT_EXIT)
        return;
    uint64_t step = all->steps++, random = all->plan.seed;
    for (uint32_t change = 1; all->plan.steps && change < all->plan.depth; change++)
        if (explore_draw(&random) % all->plan.steps == step)
            self->priority = change;
}

#define EACH_ABOVE(other, self, all)                                                       \
    for (struct explorer *other = (all)->explorers, *end_ = other + (all)->explorer_limit; \
         other < end_; other++)                                                            \
        if (other->priority > (self)->priority)

static bool has_rival(struct exploration *all, const struct explorer *self)
{
    EACH_ABOVE(other, self, all)
    {
        uint32_t state = other->state;
        if (state == EXPLORER_RUNS || state == EXPLORER_IS_DUE)
            return true;
    }
    return all->unborn;
}

// One that stays blocked gets ever fewer graces, or every step of the others would be slow.
static uint64_t grace_ns(struct exploration *all, const struct explorer *self, uint64_t patience_ns)
{
    uint64_t longest_ns = 0;
    EACH_ABOVE(other, self, all)
    {
        if (other->state == EXPLORER_FREE)
            continue;
        uint32_t earlier = other->graces++;
        uint64_t owed_ns = earlier < FIRST_GRACES || !(earlier & (earlier - 1)) ? GRACE_NS : 0;
        owed_ns += earlier ? 0 : patience_ns / FIRST_GRACE_SHARE;
        longest_ns = owed_ns > longest_ns ? owed_ns : longest_ns;
    }
    return longest_ns;
}

// Those that still run may be blocked unseen, or dead. If they only keep taking steps, they may
// spin for this thread, which therefore goes above them.
static void give_up(struct exploration *all, struct explorer *self, bool have_stepped)
{
    all->unborn = 0;
    if (have_stepped) {
        self->priority = (UINT64_C(2) << PRIORITY_BITS) + all->top_priority++;
        return;
    }
    EACH_ABOVE(other, self, all)
    for (uint32_t state = EXPLORER_RUNS; state <= EXPLORER_IS_DUE; state++)
        atomic_compare_exchange_strong(&other->state, &(uint32_t){state}, EXPLORER_STALLED);
}

// False once the allowance is used up.
static bool charge(struct exploration *all, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t charged_ns = atomic_exchange(&all->held_until_ns, to_ns);
    from_ns = charged_ns > from_ns ? charged_ns : from_ns;
    all->held_ns += to_ns > from_ns ? to_ns - from_ns : 0;
    if (all->held_ns > ALLOWANCE_NS + (to_ns - all->began_ns) / 2)
        all->rests_until_ns = to_ns + REST_NS;
    return to_ns >= all->rests_until_ns;
}

static void await_turn(struct exploration *all, struct explorer *self, struct order_call *call)
{
    uint64_t began_ns = now_ns(), patience_ns = (uint64_t)all->plan.patience_us * 1000;
    uint64_t moves = all->moves, stepped_ns = began_ns, grace_ends_ns = 0;
    for (uint64_t at_ns = began_ns, before_ns = at_ns; charge(all, before_ns, at_ns);) {
        if (all->moves != moves) {
            moves = all->moves;
            stepped_ns = at_ns;
        }
        if (!has_rival(all, self)) {
            if (!grace_ends_ns)
                grace_ends_ns = at_ns + grace_ns(all, self, patience_ns);
            if (at_ns >= grace_ends_ns)
                return;
        } else if (at_ns - stepped_ns > patience_ns || at_ns - began_ns > 4 * patience_ns) {
            give_up(all, self, at_ns - stepped_ns <= patience_ns);
            stepped_ns = at_ns;
        } else {
            grace_ends_ns = 0;
        }
        if (call->poll)
            call->poll(call->context);
        SYSCALL(nanosleep, (&(struct timespec){0, NAP_NS}), NULL);
        before_ns = at_ns;
        at_ns = now_ns();
    }
}

void explore_step(struct order_call *call)
{
    struct explorer *self = call->thread->explorer;
    uint64_t head = order_head(call->point, 0, 0, call->site);
    if (self->state == EXPLORER_YIELDS && self->last_step == head) // a loop of tries is one step
        return;
    self->last_step = head;
    struct exploration *all = table();
    bool was_busy = order_set_busy(call->thread, true); // a signal handler takes no step
    self->state = EXPLORER_IS_DUE;
    count_step(all, self, call->point);
    await_turn(all, self, call);
    self->state = EXPLORER_RUNS;
    order_set_busy(call->thread, was_busy);
}
