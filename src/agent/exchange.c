// A thread earns credit with time, and traces calls until it is spent. It then waits for the next
// spell. In between, a call's entry is deferred, so that one which lasts long, or in which
// anything else is recorded, is traced after all.
#include "agent/exchange.h"

#include "agent/allowance.h"
#include "agent/ring.h"

#define BUCKET_CALLS (counters_on ? 1024 : 8192)
#define RARE_PERIODS 256 // a site that has been quiet for this long is traced on credit
#define SITED_SUMS (CALL_SUMS * 3 / 4)
#define FUEL_CALLS 64
#define SPIN_CYCLES 300 // between two polls, with next to nothing of the program's
// Models whose calls only pass work down, so that the traffic is the next layer's.
#define PASSIVE_MODELS (1u << MODEL_GA)

static AGENT_TLS struct {
    uint32_t models; // a bit for each that it is in
    uint16_t sums_used;
    uint8_t unfuelled;
    bool has_budget, in_untraced;
    uint32_t attachment;
    struct ring *ring; // that the rest is about
    uint64_t filled_at, hungry_until, period;
    int64_t credit_cycles;
    uint64_t next_request;
} self;

AGENT_TLS uintptr_t exchange_frame;
static struct call_sum forsaken; // of the calls that began in an earlier recording

static __attribute__((noinline)) struct call_sum *sum_search(struct ring *ring, uint64_t key)
{
    for (unsigned i = 0, home = (unsigned)hash_bits(key, CALL_SUM_BITS); i < CALL_SUMS; i++) {
        struct call_sum *sum = &ring->call_sums[(home + i) % CALL_SUMS];
        if (sum->key == key)
            return sum;
        if (sum->key)
            continue;
        if (key & RAW_WORD_MASK && self.sums_used >= SITED_SUMS)
            return sum_search(ring, key & ~RAW_WORD_MASK);
        self.sums_used++;
        sum->key = key;
        atomic_store_explicit(&ring->exchanged, 1, memory_order_release);
        return sum;
    }
    return NULL;
}

static inline struct call_sum *sum_of(const struct exchange *x)
{
    uint64_t key = call_key_of(api_id(x->api), x->inner, x->site);
    struct call_sum *sum = &self.ring->call_sums[hash_bits(key, CALL_SUM_BITS)];
    return __builtin_expect(sum->key == key, 1) ? sum : sum_search(self.ring, key);
}

// Each spell's burst starts at a moment of its own, so as not to fall into step with the program.
static uint64_t next_burst(uint64_t now)
{
    const struct spells *spells = &link_state.session->spells;
    uint64_t start = spells->cycles, number = spells->number, length = spells->length_cycles;
    if (!length || now < start)
        return now + self.period;
    for (uint64_t ahead = (now - start) / length;; ahead++) {
        uint64_t burst = start + ahead * length + (hash_bits(number + ahead, 8) * length >> 8);
        if (burst > now)
            return burst;
    }
}

static __attribute__((noinline)) bool draw_credit(uint64_t now, bool is_rare)
{
    int64_t period = (int64_t)allowance_period_cycles(), full = BUCKET_CALLS * period;
    if (self.period && (int64_t)self.period != period) // it keeps the calls that it has saved
        self.credit_cycles = self.credit_cycles / (int64_t)self.period * period;
    self.period = (uint64_t)period;
    self.credit_cycles += self.filled_at ? (int64_t)(now - self.filled_at) : full;
    self.credit_cycles = self.credit_cycles < full ? self.credit_cycles : full;
    self.filled_at = now;
    if (self.credit_cycles >= (is_rare ? -full : period)) {
        self.credit_cycles -= period;
        return true;
    }
    self.hungry_until = next_burst(now);
    return false;
}

static inline bool admit(struct call_sum *sum, uint64_t now)
{
    bool is_rare = now - sum->last_call > RARE_PERIODS * self.period;
    sum->last_call = now;
    return (is_rare || now >= self.hungry_until) && draw_credit(now, is_rare);
}

static inline void put_entry(struct emit *e, const struct exchange *x)
{
    e->slots[e->count++] = raw_event(x->began, RAW_SITED_ENTER, api_id(x->api), x->frame);
    emit_words(e, x->site, 0);
}

static __attribute__((noinline)) void end_loop(uint64_t now)
{
    struct polling *loop = &self.ring->loop;
    for (unsigned i = 0; i < loop->count; i++) {
        const struct call_sum *sum = &self.ring->call_sums[loop->sums[i]];
        struct emit e;
        emit_begin_at(&e, now);
        emit_raw(&e, RAW_CALLS, loop->sums[i], 0);
        emit_words(&e, sum->calls, sum->cycles);
        emit_words(&e, loop->ended - loop->began, now - loop->ended);
        emit_commit(&e);
    }
    loop->count = 0;
}

static __attribute__((noinline)) bool join(void)
{
    struct ring *ring = agent_measuring() ? thread_ring() : NULL;
    // The thread is new, or a fork's child, or in a new recording.
    if (ring && (ring != self.ring || self.attachment != agent_attachment())) {
        self.attachment = agent_attachment();
        self.filled_at = self.hungry_until = 0;
        self.sums_used = 0;
        self.ring = ring;
        self.has_budget = agent_budget_ppm();
    }
    return ring;
}

static inline uintptr_t true_site(uintptr_t return_address)
{
    return __builtin_expect(thunk_holds(return_address), 0) ? thunk_true_return(return_address)
                                                            : return_address;
}

// For a call that is traced from its start.
static inline bool begin_traced(struct exchange *x)
{
    x->sum = NULL;
    cpu_ring_put_pair(raw_event(x->began, RAW_SITED_ENTER, api_id(x->api), x->frame), x->site);
    return true;
}

static inline __attribute__((always_inline)) bool begin_any(struct exchange *x, bool polls)
{
    struct call_sum *sum = x->sum = polls || (x->api->group && self.has_budget) ? sum_of(x) : NULL;
    x->began = cpu_cycles();
    x->polls = polls;
    x->deferred = false;
    if (sum && self.in_untraced)
        return true;
    if (!sum || (!polls && admit(sum, x->began))) {
        if (self.ring->loop.count)
            end_loop(x->began);
        return begin_traced(x);
    }
    const union raw_slot entry[] = {raw_event(x->began, RAW_SITED_ENTER, api_id(x->api), x->frame),
                                    {.words = {x->site}}};
    x->deferred = allowance_defer_slots(entry, 2);
    self.in_untraced = x->deferred && !polls;
    return true;
}

static inline void describe(struct exchange *x, const struct api *api, struct caller caller,
                            uint32_t outer)
{
    self.models = outer | 1u << api->model;
    x->attachment = self.attachment;
    x->api = api;
    x->site = true_site(caller.return_address);
    x->frame = caller.frame;
    x->outer_models = outer;
    x->inner = outer & ~PASSIVE_MODELS;
}

static inline bool has_joined(void)
{
    return self.ring && self.ring == thread_self->ring && self.attachment == agent_attachment();
}

static __attribute__((noinline)) bool enter_slowly(struct exchange *x, const struct api *api,
                                                   struct caller caller, bool polls)
{
    uint32_t outer = caller_is_in_exchange(caller) ? self.models : 0;
    if (outer >> api->model & 1 || (!has_joined() && !join()))
        return false;
    if (!outer) {
        exchange_frame = caller.frame;
        self.in_untraced = false;
    }
    describe(x, api, caller, outer);
    return begin_any(x, polls);
}

static __attribute__((noinline)) bool begin_call(struct exchange *x)
{
    return begin_any(x, false);
}

static inline bool is_usual(void)
{
    return __builtin_expect(!exchange_frame && has_joined(), 1);
}

bool exchange_enter(struct exchange *x, const struct api *api, struct caller caller)
{
    if (!is_usual())
        return enter_slowly(x, api, caller, false);
    exchange_frame = caller.frame;
    describe(x, api, caller, 0);
    if (self.has_budget || self.ring->loop.count)
        return begin_call(x);
    x->began = cpu_cycles();
    return begin_traced(x);
}

bool exchange_enter_poll(struct exchange *x, const struct api *api, struct caller caller)
{
    if (!is_usual())
        return enter_slowly(x, api, caller, true);
    exchange_frame = caller.frame;
    describe(x, api, caller, 0);
    return begin_any(x, true);
}

bool exchange_enter_from_handler(struct exchange *x, const struct api *api, struct caller caller)
{
    if (!caller_is_in_exchange(caller) || !(self.models >> api->model & 1))
        return exchange_enter(x, api, caller);
    describe(x, api, caller, self.models);
    return has_joined() && begin_call(x);
}

void exchange_handler_access(struct exchange *x, const struct access *access)
{
    struct call_sum *sum = x->sum, as_outermost = {.key = sum ? sum->key & ~CALL_KEY_INNER : 0};
    x->inner = x->outer_models & ~(PASSIVE_MODELS | 1u << x->api->model);
    x->sum = sum && !x->inner ? &as_outermost : sum;
    exchange_access(x, access);
    x->sum = sum;
}

static inline void settle(struct exchange *x, bool missed)
{
    // The monitor shows a call that has long been deferred, so the clock is read after taking it
    // back.
    bool held = x->deferred && allowance_take_back();
    emit_begin(&x->e);
    uint64_t cycles = x->e.cycles - x->began;
    if (x->deferred) {
        self.in_untraced &= x->polls;
        if (!held) {
            x->sum = NULL;
            return;
        }
        // A poll that the scheduler interrupted is still a part of its loop.
        bool is_long = cycles >= BRIEF_MAX_CYCLES || (!missed && cycles >= self.period);
        if (is_long || (x->polls && !missed && admit(x->sum, x->e.cycles))) {
            if (self.ring->loop.count)
                end_loop(x->began);
            allowance_write_deferred();
            x->sum = NULL;
            return;
        }
        allowance_drop_deferred();
    } else if (x->polls && !missed && !self.in_untraced && admit(x->sum, x->e.cycles)) {
        put_entry(&x->e, x); // another model's poll had the place for a deferred call
        x->sum = NULL;
        return;
    }
    x->sum->cycles += cycles;
    x->sum->calls++;
    if (!missed)
        self.ring->loop.count = 0;
}

// A call whose deferred entry has been written is traced.
void exchange_trace_anyway(const struct exchange *x)
{
    if (x->sum && x->deferred && x->attachment == agent_attachment() && allowance_take_back())
        allowance_write_deferred();
}

// What its adapter knew of it is stale, so only its end is told.
static __attribute__((noinline)) void forsake(struct exchange *x)
{
    emit_begin(&x->e);
    emit_leave(&x->e, x->frame);
    x->sum = &forsaken;
    self.in_untraced = false;
}

void exchange_return_untraced(struct exchange *x)
{
    if (__builtin_expect(x->attachment != agent_attachment(), 0))
        forsake(x);
    else
        settle(x, false);
}

static inline void make_room(struct exchange *x, unsigned slots)
{
    if (x->e.count + slots > EMIT_MAX_SLOTS) {
        cpu_ring_put(x->e.slots, x->e.count);
        x->e.count = 0;
    }
}

static __attribute__((noinline)) void leave_slowly(struct exchange *x)
{
    if (!x->sum) {
        make_room(x, 1);
        emit_leave(&x->e, x->frame);
    } else if (self.unfuelled % FUEL_CALLS == 0 && self.has_budget) {
        ring_spend_fuel(FUEL_CALLS);
    }
    cpu_ring_put(x->e.slots, x->e.count);
}

void exchange_leave(struct exchange *x)
{
    self.models = x->outer_models;
    exchange_frame = x->outer_models ? exchange_frame : 0;
    if (!x->sum && x->e.count < EMIT_MAX_SLOTS) {
        x->e.slots[x->e.count] = raw_event(x->e.cycles, RAW_LEAVE, 0, x->frame);
        cpu_ring_put(x->e.slots, x->e.count + 1);
    } else if (!x->sum || x->e.count || ++self.unfuelled % FUEL_CALLS == 0) {
        leave_slowly(x);
    }
}

void exchange_missed(struct exchange *x)
{
    if (__builtin_expect(x->attachment != agent_attachment(), 0)) {
        forsake(x);
        exchange_leave(x);
        return;
    }
    if (x->sum)
        settle(x, true);
    else
        emit_begin(&x->e);
    struct polling *loop = &self.ring->loop;
    if (x->sum && !self.in_untraced) {
        unsigned index = (unsigned)(x->sum - self.ring->call_sums), at = 0;
        while (at < loop->count && loop->sums[at] != index)
            at++;
        x->sum->spins += loop->count && x->began - loop->ended < SPIN_CYCLES;
        loop->began = loop->count ? loop->began : x->began;
        loop->ended = x->e.cycles;
        if (at == loop->count && at < POLLING_SUMS)
            loop->sums[loop->count++] = (uint16_t)index;
    }
    exchange_leave(x);
}

void exchange_record(struct exchange *x, enum event_kind kind, const uint64_t *fields,
                     unsigned count)
{
    if (x->sum == &forsaken)
        return;
    make_room(x, 1 + (count + 1) / 2);
    emit_record(&x->e, kind, fields, count);
}

uint64_t exchange_new_request(void)
{
    enum {
        BLOCK = 1 << 16
    };
    static _Atomic uint64_t taken;
    if (self.next_request % BLOCK == 0)
        self.next_request = atomic_fetch_add(&taken, BLOCK) + 1;
    return self.next_request++;
}

bool exchange_begin_aside(struct exchange *x, enum region_model model, uintptr_t frame)
{
    x->outer_models = frame < exchange_frame ? self.models : 0;
    if (x->outer_models >> model & 1 || !agent_measuring() || (!has_joined() && !join()))
        return false;
    exchange_frame = x->outer_models ? exchange_frame : frame;
    self.models = x->outer_models | 1u << model;
    return true;
}

void exchange_end_aside(const struct exchange *x)
{
    self.models = x->outer_models;
    exchange_frame = x->outer_models ? exchange_frame : 0;
}

void currency_renew(struct currency *currency, enum region_model model, uintptr_t frame,
                    void (*renew)(void))
{
    struct exchange x;
    if (!exchange_begin_aside(&x, model, frame))
        return;
    uint32_t attachment = agent_attachment();
    spin_take(&currency->lock);
    if (currency->attachment != attachment)
        cpu_call_keeping_floats(renew);
    currency->attachment = attachment;
    spin_release(&currency->lock);
    exchange_end_aside(&x);
}
