#include "monitor/governor.h"

#include "monitor/counters.h"
#include "monitor/memory/loads.h"
#include "monitor/review.h"
#include "monitor/search/search.h"

#include <math.h>

// Shares of the budget. With the samples' they leave a margin for fixed costs and wrong prices.
#define PROBE_SHARE 0.28
#define TURNS_SHARE 0.27 // which goes to the probes while none takes turns
#define ALLOWANCE_SHARE 0.12
#define MOST_SEARCH_CUT 0.5 // of the probes' share, which pays for the search's experiments
#define RUN_SHARE 0.8       // what all costs together are steered to
// --memory keeps its samples however deep the debt, so the rest is cut sooner and further.
#define MEMORY_RUN_SHARE 0.65
// More than this buys estimates little, and makes the cost itself less certain.
#define MOST_TURNS_PACE 0.02
#define MOST_ALLOWANCE_PACE 0.015

#define REPAYMENT_NS 1000e6
#define LEAST_THROTTLE 0.25
#define LEAST_TURNS_THROTTLE 0.5
// A sample costs the monitor about as much as its thread. Where that comes out of the program too,
// a run that is in debt takes half as many, until the debt is repaid.
#define CROWDED_COMPETITION 0.5
#define DEBT_THROTTLE 0.3
#define ALLOWANCE_CALL_EVENTS 6 // a traced lock and its release

#define PRICED_EVENTS 2000 // the weight of the monitor's price against what is measured of it
#define MOST_MONITOR_FACTOR 8
#define DRAIN_KEPT 0.95

#define PRICED_SAMPLES 8 // the weight of a cell's price against the samples
#define MOST_CELL_FACTOR 8.0
#define CELL_MEMORY_NS 2000e6
#define STUB_SHARE 0.3 // of a traced call, whose stub lies among the cells

#define TICK_NS 20e6
#define EARLY_NS 150e6
#define MOST_TICK_NS 120e6
#define WAKE_NS 150e3   // in cold caches, with reading the rings
#define LOOK_SHARE 0.05 // of the budget
#define LEAST_LOOK_COMPETITION 0.1
#define SAMPLES_A_LOOK 32

static double budget_of(const struct monitor *monitor)
{
    return monitor->options->budget_ppm / 1e6;
}

static void update_prices(struct monitor *monitor, const struct prices *prices)
{
    struct governor *governor = &monitor->governor;
    governor->prices = *prices;
    governor->ticks_per_ns = clock_ticks_per_ns(monitor->clock);
    // Mixed events in cold caches cost the monitor several times what the calibration's do.
    double least = prices->monitor_ns * governor->ticks_per_ns;
    double each = (governor->drain_ticks + least * PRICED_EVENTS) /
                  (governor->drained_events + PRICED_EVENTS);
    governor->monitor_ticks = fmin(fmax(each, least), MOST_MONITOR_FACTOR * least);
    governor->drain_ticks *= DRAIN_KEPT;
    governor->drained_events *= DRAIN_KEPT;
    governor->reading_ticks = counters_read_ns(monitor) * governor->ticks_per_ns;
}

void governor_start(struct monitor *monitor)
{
    monitor->governor.pricing = pricing_start(monitor->agent_path);
    monitor->governor.throttle = 1;
    monitor->governor.gap_ns = TICK_NS;
    search_start(monitor);
    defs_run(&monitor->defs)->probe_share_ppm = (uint64_t)(1e6 * PROBE_SHARE * REVIEW_TARGET);
}

// Threads keep to the allowance each by itself, so it is corrected by what they then cost together.
static void set_allowance(struct monitor *monitor, struct process *process, double ticks)
{
    const struct governor *governor = &monitor->governor;
    struct governor_process *state = &process->governor;
    double pace =
        fmin(ALLOWANCE_SHARE * budget_of(monitor), MOST_ALLOWANCE_PACE) * governor->throttle;
    double event = governor->prices.event_ns * governor->ticks_per_ns;
    double whole_event = event + governor->monitor_ticks * monitor->ledger.competition;
    double call = 2 * governor->reading_ticks + ALLOWANCE_CALL_EVENTS * whole_event;
    double least = call * (1 << CYCLES_PER_TICK_BITS) / pace;
    double used =
        ticks > 0 ? state->event_ticks * whole_event / event / (ticks * pace * state->cpus) : 1;
    double most = least * fmax((double)process->streams.count / fmin(state->cpus, 1), 1);
    state->allowance_cycles =
        fmin(fmax(state->allowance_cycles * fmin(fmax(used, 0.8), 2), least), most);
    process->channel->allowance_cycles = (uint64_t)state->allowance_cycles;
}

static void set_paces(const struct monitor *monitor, struct process *process)
{
    struct governor_process *state = &process->governor;
    // A process that mostly waits still has its share of the wall time.
    double cpus = fmax(process->ledger.busy_cpus, 1 / fmax((double)monitor->measured_count, 1));
    state->cpus = fmin(cpus, fmax(process->ledger.spread, 1));
    double budget = budget_of(monitor), scale = monitor->governor.throttle * state->cpus;
    double least = monitor->options->memory.on ? LEAST_THROTTLE : LEAST_TURNS_THROTTLE;
    state->turns_pace = fmin(TURNS_SHARE * budget, MOST_TURNS_PACE) * state->cpus *
                        fmax(monitor->governor.throttle, least);
    state->pace = (PROBE_SHARE + (process->probes.in_turns ? 0 : TURNS_SHARE)) * budget * scale;
    state->pace -= fmin(monitor->governor.search_cost * state->cpus, MOST_SEARCH_CUT * state->pace);
}

void governor_begin_process(struct monitor *monitor, struct process *process, uint64_t time)
{
    update_prices(monitor, pricing_current(monitor->governor.pricing));
    monitor->measured_count++;
    process->governor.window_factor = process->governor.cell_factor = 1;
    process->ledger.busy_cpus = process->ledger.spread = 1;
    process->governor.reviewed_at = process->governor.promoted_at = time;
    set_paces(monitor, process);
    review_set_prices(monitor, process);
    if (!monitor->options->budget_ppm)
        return;
    set_allowance(monitor, process, 0);
    levers_open_memory(process);
}

static void read_counts(struct monitor *monitor, struct process *process)
{
    VECTOR_EACH (stream, &process->streams)
        counts_read(monitor, *stream);
}

// A thread that makes counted calls would not come by the agent for a long time.
static void pass_orders_on(struct monitor *monitor, struct process *process)
{
    if (levers_commit(process))
        gaps_publish(process);
    if (process->levers.has_news)
        probes_settle(monitor, process, clock_ticks(monitor->clock));
    if (levers_are_waiting(&process->levers))
        VECTOR_EACH (stream, &process->streams)
            counts_set_fuel(*stream, 0);
}

void governor_take_answers(struct monitor *monitor, struct process *process)
{
    if (levers_settle(process)) {
        uint64_t now = clock_ticks(monitor->clock);
        uint64_t time = clock_ticks_at(monitor->clock, process->channel->orders_cycles);
        read_counts(monitor, process);
        probes_settle(monitor, process, time < now ? time : now);
    }
}

void governor_tend(struct monitor *monitor, struct process *process)
{
    if (!monitor->options->budget_ppm)
        return;
    governor_take_answers(monitor, process);
    VECTOR_EACH (stream, &process->streams)
        if ((*stream)->tid && (*stream)->counts.refuels != (*stream)->ring->refuels)
            counts_read(monitor, *stream);
    heap_pace_review(monitor, process, clock_ticks(monitor->clock));
    if (review_is_urgent(process, clock_ticks(monitor->clock))) {
        read_counts(monitor, process);
        review_process(monitor, process, clock_ticks(monitor->clock));
    }
    pass_orders_on(monitor, process);
}

static void look_after(struct monitor *monitor, struct process *process, double ticks)
{
    set_paces(monitor, process);
    VECTOR_EACH (each, &process->streams) {
        struct stream *stream = *each;
        counts_read(monitor, stream);
        if (stream->tid)
            sampler_review(monitor, stream, clock_ns(CLOCK_MONOTONIC));
        if (!process->window.is_open)
            counts_set_fuel(stream, RING_FUEL + fmin(2 * stream->counts.calls,
                                                     2 * process->governor.pace * ticks /
                                                         process->governor.counted_ticks));
        stream->counts.calls = 0;
    }
    if (monitor->options->budget_ppm) {
        review_process(monitor, process, clock_ticks(monitor->clock));
        heap_pace_review(monitor, process, clock_ticks(monitor->clock));
        set_allowance(monitor, process, ticks);
        pass_orders_on(monitor, process);
    }
}

// Cells that crowd each other out of the CPU's caches cost more than any trial shows.
static void check_cell_price(const struct monitor *monitor, struct process *process, double ticks)
{
    const struct governor *governor = &monitor->governor;
    struct governor_process *state = &process->governor;
    VECTOR_EACH (stream, &process->streams) {
        const double *fresh = (*stream)->ledger.fresh;
        if ((*stream)->sampler.ring)
            state->cells_priced +=
                fresh[COST_COUNTING] / state->cell_factor + STUB_SHARE * fresh[COST_TRACING];
    }
    double prior = PRICED_SAMPLES * (double)sampler_period_ns(monitor) * governor->ticks_per_ns;
    state->cell_factor = fmin(
        fmax((state->cells_sampled + prior) / (state->cells_priced + prior), 1), MOST_CELL_FACTOR);
    double kept = exp(-ticks / (CELL_MEMORY_NS * governor->ticks_per_ns));
    state->cells_sampled *= kept;
    state->cells_priced *= kept;
}

// The costs that the governor has no plan for are expected to go on as they were.
static void forecast(const struct monitor *monitor, struct process *process, double ticks)
{
    struct governor_process *state = &process->governor;
    double sampled = 0, untraced = 0;
    VECTOR_EACH (stream, &process->streams) {
        sampled += (*stream)->sampler.ring != NULL;
        untraced += (*stream)->ledger.fresh[COST_TRACING] + (*stream)->ledger.fresh[COST_COUNTERS];
    }
    double samples = fmin(sampled, process->ledger.busy_cpus) * monitor->governor.prices.sample_ns /
                     (double)sampler_period_ns(monitor);
    double probes = monitor->options->budget_ppm ? state->planned_cost : untraced / ticks;
    state->next_forecast = probes + process->turns.forecast + samples + state->event_ticks / ticks;
    state->next_forecast +=
        heap_pace_forecast(process, ticks) + loads_take_forecast(process) / ticks;
    state->event_ticks = 0;
}

// Where the monitor takes its time from the program, it looks less often. A thread that turns hot
// rings the bell in any case, but the samples must not overflow their rings.
static double look_gap_ns(const struct monitor *monitor)
{
    const struct governor *governor = &monitor->governor;
    if (!monitor->options->budget_ppm)
        return TICK_NS;
    // A short run has few samples to show its sharing with, so they must begin at once.
    if (monitor->options->memory.on &&
        (double)(clock_ns(CLOCK_MONOTONIC) - monitor->clock.start_ns) < EARLY_NS)
        return TICK_NS;
    double look_ns = WAKE_NS + governor->work_ticks / governor->ticks_per_ns;
    double gap_ns = look_ns * fmax(monitor->ledger.competition, LEAST_LOOK_COMPETITION) /
                    (LOOK_SHARE * budget_of(monitor));
    double longest_ns = fmin(MOST_TICK_NS, SAMPLES_A_LOOK * (double)sampler_period_ns(monitor));
    return fmax(fmin(gap_ns, longest_ns), TICK_NS);
}

static double debt_at(const struct monitor *monitor, uint64_t now)
{
    double delay = ledger_delay(&monitor->ledger);
    double share = monitor->options->memory.on ? MEMORY_RUN_SHARE : RUN_SHARE;
    return delay + ledger_start_delay(monitor) - share * budget_of(monitor) * ((double)now - delay);
}

void governor_set_budget(struct monitor *monitor, uint32_t budget_ppm)
{
    monitor->options->budget_ppm = monitor->shared.session->budget_ppm = budget_ppm;
    monitor->governor.forgone = -debt_at(monitor, clock_ticks(monitor->clock));
    VECTOR_EACH (process, &monitor->living)
        VECTOR_EACH (probe, &(*process)->probes.all)
            probe->demotions = 0;
}

static void tick(struct monitor *monitor, uint64_t now)
{
    struct governor *governor = &monitor->governor;
    double ticks = fmax((double)now - (double)monitor->ledger.closed_at, 1);
    update_prices(monitor, pricing_current(governor->pricing));
    exchanges_publish_spells(monitor);
    VECTOR_EACH (process, &monitor->living) {
        if (!(*process)->def)
            continue;
        look_after(monitor, *process, ticks);
        forecast(monitor, *process, ticks);
        if (monitor->options->budget_ppm)
            check_cell_price(monitor, *process, ticks);
    }
    ledger_close(monitor, now);
    VECTOR_EACH (process, &monitor->living)
        (*process)->ledger.forecast = (*process)->governor.next_forecast;

    double debt = debt_at(monitor, now), budget = budget_of(monitor);
    // What an easy hour left unspent is not to be spent in the next minute.
    double horizon = fmax(budget, 1e-9) * REPAYMENT_NS * governor->ticks_per_ns;
    governor->forgone = fmax(governor->forgone, -debt - horizon);
    governor->throttle = fmin(fmax(1 - (debt + governor->forgone) / horizon, LEAST_THROTTLE), 1);
    if (governor->throttle >= 1)
        governor->halves_samples = false;
    else if (governor->throttle < DEBT_THROTTLE &&
             monitor->ledger.competition > CROWDED_COMPETITION)
        governor->halves_samples = true;

    governor->work_ticks +=
        ((double)(clock_ticks(monitor->clock) - now) - governor->work_ticks) / 4;
    governor->gap_ns = look_gap_ns(monitor);
    search_look(monitor, now);
    governor->due = now + (uint64_t)(governor->gap_ns * governor->ticks_per_ns);
}

bool governor_is_between_looks(const struct monitor *monitor)
{
    return clock_ticks(monitor->clock) < monitor->governor.due;
}

void governor_close_windows(struct monitor *monitor)
{
    VECTOR_EACH (process, &monitor->living)
        turns_close(monitor, *process);
}

uint64_t governor_run(struct monitor *monitor)
{
    struct governor *governor = &monitor->governor;
    bool in_window = false;
    VECTOR_EACH (process, &monitor->living)
        in_window |= (*process)->window.is_open;
    uint64_t now = clock_ticks(monitor->clock);
    if (now >= governor->due &&
        (!in_window || (double)(now - governor->due) > TICK_NS * governor->ticks_per_ns))
        tick(monitor, now);

    uint64_t due = search_tend(monitor);
    due = in_window || due < governor->due ? due : governor->due;
    VECTOR_EACH (process, &monitor->living) {
        uint64_t own = turns_open(monitor, *process);
        due = own < due ? own : due;
    }
    now = clock_ticks(monitor->clock);
    return due > now ? whole_number((double)(due - now) / governor->ticks_per_ns) : 0;
}

static uint64_t picoseconds(double ns)
{
    return whole_number(1000 * ns);
}

void governor_report(struct monitor *monitor, uint64_t end, bool finally)
{
    struct governor *governor = &monitor->governor;
    struct defs *defs = &monitor->defs;
    if (finally) {
        update_prices(monitor, pricing_finish(governor->pricing, false));
        ledger_close(monitor, end);
    }
    VECTOR_EACH (process, &monitor->living)
        probes_report(monitor, *process, end, false);
    search_report(monitor, end, finally);
    ledger_report(monitor, end);

    const struct prices *prices = &governor->prices;
    if (defs->prices.count == 1)
        defs_add(defs, DEFS_PRICE, &(struct def_price){0});
    struct def_price *row = &defs->prices.items[1];
    row->calibrated = prices->calibrated;
    row->inside_ps = picoseconds(prices->inside_ns);
    row->outside_ps = picoseconds(prices->outside_ns);
    row->counted_ps = picoseconds(prices->counted_ns);
    row->event_ps = picoseconds(prices->event_ns);
    row->sample_ps = picoseconds(prices->sample_ns);
    row->monitor_ps = picoseconds(prices->monitor_ns);
    defs_touch(defs, DEFS_PRICE, 1);
}
