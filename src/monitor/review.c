#include "monitor/review.h"

#include "monitor/allot.h"
#include "monitor/state.h"

#include <math.h>

#define RECENT_NS 200e6      // how long a call counts towards a rate
#define FIRST_RECENT_NS 20e6 // so that a burst at the start is not taken for a way of life
#define LEAST_OWN_SHARE 0.05 // of an interval that is believed to be the program's
#define MOST_CREDIT_NS 6e6
#define GRACE_NS 150e3 // of cost, between one verdict and the next

// Changing a probe costs about as much as this many of its calls. If that leaves too much cost,
// each further verdict asks for fewer.
#define CALLS_TO_COUNT 256.0
#define CALLS_TO_TAKE_TURNS 65536.0
#define LEAST_CALLS_TO_COUNT 8
#define LEAST_CALLS_TO_TAKE_TURNS 64
#define COUNTING_DEAR 0.5 // of the pace
#define MOST_PRESSURE 10
#define CALLS_FOR_A_PRICE 1000
#define FLOOD_FACTOR 4 // all calls over those of the named functions

// A probe comes back only if all then fit in this share of the pace, and after a wait that doubles
// each time that it is limited.
#define PROMOTION_TARGET 0.45
#define PROMOTION_THROTTLE 0.5
#define PROMOTION_GAP_NS 100e6
#define FIRST_HOLD_NS 50e6
#define MOST_HOLD_DOUBLINGS 10

// Users look at the functions that take the time, so one with 1% of it may cost four times as much.
#define HEAVY_WORTH 300.0
#define FEW_SAMPLES 100

// Communication's bookkeeping may take this much of the budget, and save that up for a while. A
// process starts with part of those savings, so that one burst does not decide a whole run.
#define BOOKS_SHARE 0.6
#define BOOKS_SAVED_NS 3000e6
#define BOOKS_ADVANCED_NS 600e6

#define SHUNT_SHARE 0.4 // of the pace, for functions that have no true gate
#define MISSED_RETURN_SHARE 2.0
#define FEW_FUNCTIONS 8.0
#define SCATTERED_FUNCTIONS 1000 // see struct prices

// How many functions, evenly used, would share the calls as these do.
struct diversity {
    double sum, squares;
};

static double scatter_of(struct diversity calls)
{
    double functions = calls.squares > 0 ? calls.sum * calls.sum / calls.squares : 1;
    return fmin(fmax(log(functions / FEW_FUNCTIONS), 0) / log(SCATTERED_FUNCTIONS / FEW_FUNCTIONS),
                1);
}

void review_set_prices(const struct monitor *monitor, struct process *process)
{
    const struct governor *governor = &monitor->governor;
    const struct prices *prices = &governor->prices;
    struct governor_process *state = &process->governor;
    struct diversity calls[PROBE_STATE_LIMIT] = {0};
    VECTOR_EACH (probe, &process->probes.all) {
        calls[probe->state].sum += probe->region ? probe->rate : 0;
        calls[probe->state].squares += probe->region ? probe->rate * probe->rate : 0;
    }
    double scattered = prices->scattered_ns * governor->ticks_per_ns;
    double traced = (prices->inside_ns + prices->outside_ns) * governor->ticks_per_ns +
                    scattered * scatter_of(calls[PROBE_TRACED]);
    double counted = prices->counted_ns * governor->ticks_per_ns;
    state->event_ticks_each = traced / 2;
    state->traced_ticks = traced + 2 * governor->reading_ticks +
                          2 * governor->monitor_ticks * monitor->ledger.competition;
    state->counted_ticks =
        (counted + scattered * scatter_of(calls[PROBE_COUNTED])) * state->cell_factor;
    // Among many functions the jump back misses too, and the cells crowd the program's own branches
    // out of the predictor. A sample finds both in the function.
    state->cell_reach = 1 + MISSED_RETURN_SHARE * scatter_of(calls[PROBE_COUNTED]);
    // A landing is one more jump, and a fork another.
    double jump = prices->bypassed_ns / 2 * governor->ticks_per_ns;
    state->gated_ticks = counted + jump;
    state->hook_call_ticks = counted + 2 * jump;
    state->window_call_ticks = counted + jump + scattered * scatter_of(calls[PROBE_TURNS]);
}

// The program's own time since the last review.
static double own_ticks(const struct governor_process *state, uint64_t now)
{
    double ticks = fmax((double)now - (double)state->reviewed_at, 1);
    double spent = state->spent[PROBE_TRACED] + state->spent[PROBE_COUNTED];
    return fmax(ticks - spent / fmax(state->cpus, 1), LEAST_OWN_SHARE * ticks);
}

static double credit_at(const struct process *process, uint64_t now)
{
    const struct governor_process *state = &process->governor;
    return state->credit + state->pace * own_ticks(state, now);
}

bool review_is_urgent(const struct process *process, uint64_t now)
{
    return credit_at(process, now) < 0;
}

static double shunt_ticks(const struct monitor *monitor, const struct probe *probe)
{
    const struct prices *prices = &monitor->governor.prices;
    return (prices->bypassed_ns + (probe_weight(probe) - 1) * prices->counted_ns) *
           monitor->governor.ticks_per_ns;
}

// Rates are by the program's own time: a probe that slows it tenfold hides nine tenths of its
// calls.
static void update_rates(const struct monitor *monitor, struct process *process, double own)
{
    struct governor_process *state = &process->governor;
    double per_ns = monitor->governor.ticks_per_ns;
    double shunted = 0;
    double kept = exp(-own / (RECENT_NS * per_ns));
    state->recent_ticks = fmax(state->recent_ticks * kept + own, FIRST_RECENT_NS * per_ns);
    VECTOR_EACH (probe, &process->probes.all) {
        bool in_turns = probe->state == PROBE_TURNS;
        double calls = in_turns ? probe->window_rate * own : probe->calls;
        probe->recent = probe->recent * kept + calls;
        probe->recent = probe->recent > 1e-3 ? probe->recent : 0;
        probe->rate = probe->recent / state->recent_ticks;
        probe->burst_rate = calls / own;
        probe->calls = 0;
        if (probe->seen_calls > CALLS_FOR_A_PRICE) {
            probe->seen_calls *= kept;
            probe->seen_cost *= kept;
        }
        shunted += in_turns && probe->is_shunted ? calls * shunt_ticks(monitor, probe) : 0;
    }
    charge_spread(process, COST_COUNTING, shunted);
}

static struct claim claim_of(const struct monitor *monitor, const struct process *process,
                             const struct probe *probe, double rate)
{
    const struct governor_process *state = &process->governor;
    struct claim claim = {.id = probe - process->probes.all.items,
                          .kind = !probe->region ? CLAIM_GROUP
                                  : probe->named ? CLAIM_NAMED
                                                 : CLAIM_FUNCTION};
    double hooked = probe->seen_cost / fmax(probe->seen_calls, 1) *
                    fmax(ruler_price_factor(&process->probes.rulers[true]), 1);
    claim.cost[PROBE_TRACED] = rate * (probe->region ? state->traced_ticks : hooked);
    claim.cost[PROBE_COUNTED] =
        rate * (probe->region ? state->counted_ticks * probe_weight(probe) : hooked);
    if (probe->state == PROBE_TURNS && probe->is_shunted)
        claim.cost[PROBE_TURNS] = rate * shunt_ticks(monitor, probe);
    claim.worth = 1 + HEAVY_WORTH * probe->samples / fmax(process->probes.samples, FEW_SAMPLES);
    claim.best = claim.worst = probe->leaving ? PROBE_TURNS : probe->state;
    return claim;
}

// A group has no state between being in and taking turns.
static enum probe_state step_from(const struct probe *probe, int direction)
{
    if (!probe->region)
        return direction > 0 ? PROBE_TURNS : PROBE_TRACED;
    return (enum probe_state)((int)probe->state + direction);
}

static bool has_earned_demotion(const struct governor_process *state, const struct probe *probe)
{
    if (!probe->region)
        return probe->recent >= LEAST_CALLS_TO_TAKE_TURNS;
    // Reading counters makes a traced call a hundred times dearer.
    double dearness = state->traced_ticks / (2 * state->event_ticks_each);
    if (probe->state == PROBE_TRACED)
        return probe->recent >= 1.5 &&
               probe->recent * dearness >=
                   fmax(ldexp(CALLS_TO_COUNT, -2 * (int)state->pressure[PROBE_TRACED]),
                        LEAST_CALLS_TO_COUNT);
    return probe->recent >= fmax(ldexp(CALLS_TO_TAKE_TURNS, -(int)state->pressure[PROBE_COUNTED]),
                                 LEAST_CALLS_TO_TAKE_TURNS);
}

typedef VECTOR(struct claim) claims;

// A flood of other traced calls makes the named functions' rates seem far too high. They are judged
// once it is over.
static bool others_flood(const struct process *process, uint64_t now)
{
    const struct governor_process *state = &process->governor;
    double named = 0, all = 0;
    VECTOR_EACH (probe, &process->probes.all) {
        all += probe->region && probe->state < PROBE_TURNS ? probe->burst_rate : 0;
        named += probe->named && probe->state == PROBE_TRACED ? probe->burst_rate : 0;
    }
    double cost = named * own_ticks(state, now) * state->traced_ticks;
    return all > FLOOD_FACTOR * named && state->spent[PROBE_TRACED] > FLOOD_FACTOR * cost;
}

static void demote(struct monitor *monitor, struct process *process, uint64_t now)
{
    struct governor_process *state = &process->governor;
    // After a flood of traced calls the rates are much too high, and counting is not what is dear.
    bool counting_is_dear =
        state->spent[PROBE_COUNTED] >
        COUNTING_DEAR * state->pace * ((double)now - (double)state->reviewed_at);
    claims wanted = {0};
    VECTOR_EACH (probe, &process->probes.all) {
        if (!(probe->recent > 0) || probe->state == PROBE_OUT ||
            group_keeps_books(probe - process->probes.all.items))
            continue;
        struct claim claim =
            claim_of(monitor, process, probe, fmax(probe->rate, probe->burst_rate));
        claim.worst = probe->worst > claim.worst ? probe->worst : claim.worst;
        vector_push(&wanted, claim);
    }
    allot(wanted.items, wanted.count, REVIEW_TARGET * state->pace);

    bool spares_named = others_flood(process, now);
    double shunts = 0, spared[PROBE_TURNS] = {0};
    VECTOR_EACH (claim, &wanted)
        shunts += claim->cost[PROBE_TURNS];
    VECTOR_EACH (claim, &wanted) {
        struct probe *probe = &process->probes.all.items[claim->id];
        if (claim->state == claim->best ||
            (spares_named && claim->kind == CLAIM_NAMED && claim->best == PROBE_TRACED) ||
            (step_from(probe, 1) == PROBE_TURNS && !counting_is_dear))
            continue;
        if (!has_earned_demotion(state, probe)) {
            spared[claim->best] += claim_of(monitor, process, probe, probe->rate).cost[claim->best];
            continue;
        }
        probe->rate = fmax(probe->rate, probe->burst_rate);
        double shunt = probe->rate * shunt_ticks(monitor, probe);
        probe_change(monitor, process, probe, step_from(probe, 1),
                     shunts + shunt < SHUNT_SHARE * state->pace, now);
        shunts += probe->leaving && probe->is_shunted ? shunt : 0;
    }
    vector_fini(&wanted);

    // Tracing is dear and soon given back. The end of counting costs the exact count for good.
    state->pressure[PROBE_TRACED] +=
        spared[PROBE_TRACED] > 0 && state->pressure[PROBE_TRACED] < MOST_PRESSURE;
    state->pressure[PROBE_COUNTED] +=
        spared[PROBE_COUNTED] > state->pace && state->pressure[PROBE_COUNTED] < MOST_PRESSURE;
}

static void review_books(struct monitor *monitor, struct process *process, uint64_t now)
{
    struct governor_process *state = &process->governor;
    double pace = BOOKS_SHARE * monitor->options->budget_ppm / 1e6 * fmax(state->cpus, 1);
    double per_ns = pace * monitor->governor.ticks_per_ns;
    state->exchange_spent = fmax(state->exchange_spent - pace * own_ticks(state, now),
                                 (BOOKS_ADVANCED_NS - BOOKS_SAVED_NS) * per_ns);
    if (state->exchange_spent < BOOKS_ADVANCED_NS * per_ns)
        return;
    struct probe *dearest = NULL;
    double most = 0;
    for (size_t group = 0; group < GROUP_LIMIT && group < process->probes.all.count; group++) {
        struct probe *probe = &process->probes.all.items[group];
        double cost = claim_of(monitor, process, probe, fmax(probe->rate, probe->burst_rate))
                          .cost[PROBE_TRACED];
        if (group_keeps_books(group) && probe->state < probe->worst && !probe->leaving &&
            cost > most) {
            dearest = probe;
            most = cost;
        }
    }
    state->exchange_spent = (BOOKS_ADVANCED_NS - RECENT_NS) * per_ns;
    if (!dearest)
        return;
    // Its adapter must know before the first call goes unseen.
    process->channel->comebacks[dearest - process->probes.all.items]++;
    probe_change(monitor, process, dearest, PROBE_TURNS, true, now);
}

static bool has_waited(const struct monitor *monitor, const struct probe *probe, uint64_t now)
{
    int doublings = probe->demotions < MOST_HOLD_DOUBLINGS ? probe->demotions : MOST_HOLD_DOUBLINGS;
    return probe->state > probe->best && !probe->leaving && probe->pin != PIN_OFF &&
           (double)now - (double)probe->changed_at >
               ldexp(FIRST_HOLD_NS, doublings) * monitor->governor.ticks_per_ns;
}

static void promote(struct monitor *monitor, struct process *process, uint64_t now)
{
    claims wanted = {0};
    bool any = false;
    VECTOR_EACH (probe, &process->probes.all) {
        bool may = has_waited(monitor, probe, now);
        size_t index = probe - process->probes.all.items;
        bool is_apart = (group_keeps_books(index) && !may) || index == GROUP_HEAP;
        if (probe->state == PROBE_OUT || is_apart || !(may || probe->recent > 0))
            continue;
        struct claim claim =
            claim_of(monitor, process, probe, fmax(probe->rate, probe->burst_rate));
        claim.best = may ? step_from(probe, -1) : claim.best;
        any |= may;
        vector_push(&wanted, claim);
    }
    double limit = PROMOTION_TARGET * process->governor.pace;
    if (any)
        allot(wanted.items, wanted.count, limit);
    VECTOR_EACH (claim, &wanted)
        if (any && claim->state != claim->worst)
            probe_change(monitor, process, &process->probes.all.items[claim->id], claim->state,
                         false, now);
    vector_fini(&wanted);
}

static double planned_cost(const struct monitor *monitor, const struct process *process)
{
    double cost = 0;
    VECTOR_EACH (probe, &process->probes.all) {
        if (probe->state == PROBE_OUT || !(probe->burst_rate > 0))
            continue;
        struct claim claim = claim_of(monitor, process, probe, probe->burst_rate);
        cost += claim.cost[claim.worst];
    }
    return cost / (1 + cost / fmax(process->governor.cpus, 1));
}

void review_process(struct monitor *monitor, struct process *process, uint64_t now)
{
    struct governor_process *state = &process->governor;
    double per_ns = monitor->governor.ticks_per_ns;
    double credit = credit_at(process, now);
    update_rates(monitor, process, own_ticks(state, now));
    review_set_prices(monitor, process);
    review_books(monitor, process, now);

    if (credit < 0) {
        demote(monitor, process, now);
        credit = GRACE_NS * per_ns;
    } else if (credit > state->credit_before) {
        state->pressure[PROBE_TRACED] /= 2;
        state->pressure[PROBE_COUNTED] /= 2;
        if ((double)now - (double)state->promoted_at > PROMOTION_GAP_NS * per_ns &&
            !process->window.is_open && monitor->governor.throttle > PROMOTION_THROTTLE) {
            state->promoted_at = now;
            promote(monitor, process, now);
        }
    }
    state->credit = fmin(credit, MOST_CREDIT_NS * per_ns);
    state->credit_before = state->credit - 1;
    state->spent[PROBE_TRACED] = state->spent[PROBE_COUNTED] = 0;
    state->reviewed_at = now;
    state->planned_cost = planned_cost(monitor, process);
}
