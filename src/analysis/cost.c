// What Weft cost, and what more budget would buy. No selection changes these.
#include "analysis/pass.h"

#define MAX_BUDGET 10.0
#define MAX_TIMELINE_ROWS 4096

static const char *const source_words[COST_SOURCE_LIMIT] = {
    "tracing",  "counting", "adapters", "samples", "counters",
    "patching", "start_up", "monitor",  "finish",
};

double trace_cost_of(const struct analysis *analysis, const struct def_region *region, double calls)
{
    struct tick_prices price = tick_prices_of(analysis);
    double each = region->role == ROLE_FUNCTION ? price.inside + price.outside : 2 * price.event;
    double base = (double)defs_run(analysis->defs)->base_ticks;
    return each > 0 && base > 0 ? calls * each / base : NAN;
}

static void add_prices(struct analysis *analysis)
{
    const struct def_price *price = vector_last(&analysis->defs->prices);
    double unit_s = analysis->defs->prices.count > 1 ? 1e-12 : NAN;
    analysis->report->cost.prices = (struct price_row){
        .calibrated = price->calibrated,
        .inside_s = (double)price->inside_ps * unit_s,
        .outside_s = (double)price->outside_ps * unit_s,
        .counted_s = (double)price->counted_ps * unit_s,
        .event_s = (double)price->event_ps * unit_s,
        .sample_s = (double)price->sample_ps * unit_s,
        .monitor_s = (double)price->monitor_ps * unit_s,
    };
}

static int compare_sources(const void *left, const void *right)
{
    const struct source_row *a = left, *b = right;
    int sign = compare_descending(a->delay_s, b->delay_s);
    sign = sign ? sign : compare_descending(a->time_s, b->time_s);
    return sign ? sign : strcmp(a->source, b->source);
}

// The observed slowdown is shared out as the delays are.
static void add_sources(struct analysis *analysis)
{
    struct cost_row *cost = &analysis->report->cost;
    double delay = 0;
    VECTOR_EACH (row, &analysis->defs->costs)
        delay += (double)row->delay_ticks;
    cost->fixed = delay > 0 ? 0 : NAN;
    VECTOR_EACH (row, &analysis->defs->costs) {
        if (row->source >= COST_SOURCE_LIMIT || !(row->ticks || row->delay_ticks))
            continue;
        double slowdown = delay > 0 ? cost->observed * (double)row->delay_ticks / delay : NAN;
        vector_push(&cost->sources,
                    (struct source_row){source_words[row->source], row->source,
                                        seconds(analysis, row->ticks),
                                        seconds(analysis, row->delay_ticks), slowdown});
        if (row->source == COST_START_UP || row->source == COST_FINISH)
            cost->fixed += slowdown;
    }
    vector_sort(&cost->sources, compare_sources);
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread_cost_row *a = left, *b = right;
    int sign = compare_descending(a->observed_s, b->observed_s);
    if (!sign && a->id.pid != b->id.pid)
        return a->id.pid < b->id.pid ? -1 : 1;
    return sign ? sign : (a->id.number > b->id.number) - (a->id.number < b->id.number);
}

static struct thread_cost_row *thread_row(struct analysis *analysis, struct map *numbers,
                                          uint64_t thread)
{
    struct report *report = analysis->report;
    if (!map_get(numbers, thread)) {
        const struct total_threads *times = TABLE_FIND(analysis->whole, threads, thread, 0);
        double lasted = times && thread ? (double)times->end - (double)times->begin : NAN;
        vector_push(&report->thread_costs,
                    (struct thread_cost_row){.id = thread_name_of(analysis, thread),
                                             .lasted_s = lasted * analysis->tick_s,
                                             .predicted_s = NAN});
        map_put(numbers, thread, report->thread_costs.count);
    }
    return &report->thread_costs.items[map_get(numbers, thread) - 1];
}

static double slowdown_in(double time, double cost, double observed)
{
    return time > observed ? cost / (time - observed) : NAN;
}

static void add_threads(struct analysis *analysis)
{
    WEFT_SCOPED(map_fini) struct map numbers = {0};
    TABLE_EACH (cost, analysis->whole, costs) {
        if (cost->source >= COST_SOURCE_LIMIT)
            continue;
        struct thread_cost_row *row = thread_row(analysis, &numbers, cost->thread);
        row->sources_s[cost->source] += seconds(analysis, cost->ticks);
        row->observed_s += seconds(analysis, cost->ticks);
    }
    TABLE_EACH (prediction, analysis->whole, predictions)
        thread_row(analysis, &numbers, prediction->thread)->predicted_s =
            seconds(analysis, prediction->ticks);
    VECTOR_EACH (row, &analysis->report->thread_costs)
        row->observed = slowdown_in(row->lasted_s, row->observed_s, row->observed_s);
    vector_sort(&analysis->report->thread_costs, compare_threads);
}

// Merged totals may have buckets of several widths, and the widest wins.
static void add_timeline(struct analysis *analysis)
{
    struct report *report = analysis->report;
    uint64_t shift = 0;
    TABLE_EACH (bucket, analysis->whole, timeline)
        if (bucket->shift < 64 && bucket->shift > shift)
            shift = bucket->shift;
    double width_s = ldexp(analysis->tick_s, (int)shift);
    TABLE_EACH (bucket, analysis->whole, timeline) {
        if (bucket->shift > shift || bucket->bucket >> (shift - bucket->shift) >= MAX_TIMELINE_ROWS)
            continue;
        size_t index = bucket->bucket >> (shift - bucket->shift);
        vector_extend(&report->cost_over_time, index + 1);
        struct interval_row *row = &report->cost_over_time.items[index];
        row->observed_s += seconds(analysis, bucket->observed);
        row->predicted_s += seconds(analysis, bucket->predicted);
        row->busy_s += seconds(analysis, bucket->busy);
    }
    double wall_s = seconds(analysis, defs_run(analysis->defs)->end);
    VECTOR_EACH (row, &report->cost_over_time) {
        row->begin_s = (double)(row - report->cost_over_time.items) * width_s;
        row->end_s = row->begin_s + width_s;
        row->end_s = wall_s > row->begin_s ? fmin(row->end_s, wall_s) : row->end_s;
        interval_set_slowdowns(row);
    }
}

void interval_set_slowdowns(struct interval_row *row)
{
    double time_s = fmax(row->busy_s, row->end_s - row->begin_s);
    row->observed = slowdown_in(time_s, row->observed_s, row->observed_s);
    row->predicted = slowdown_in(time_s, row->predicted_s, row->observed_s);
}

struct need { // of one subject, over all processes
    double traced, counted, unseen;
    bool limited;
};

struct upgrade {
    double cost; // more than the subject had
    double rank; // what it costs in all, by which the cheapest come first
    bool traces;
};
typedef VECTOR(struct upgrade) upgrades;

static int compare_upgrades(const void *left, const void *right)
{
    const struct upgrade *a = left, *b = right;
    return a->traces != b->traces ? a->traces - b->traces : compare_descending(b->rank, a->rank);
}

static struct need *find_needs(const struct analysis *analysis)
{
    struct need *needs = memory_zeroed(analysis->subjects.count, sizeof *needs);
    TABLE_EACH (row, analysis->whole, profile) {
        struct need *need = &needs[analysis->subject_ids[row->region]];
        need->traced += (double)row->calls + (double)row->untimed;
        need->counted += (double)row->untraced;
    }
    VECTOR_EACH (probe, &analysis->defs->probes) {
        struct need *need = &needs[analysis->subject_ids[probe->region]];
        need->unseen += (double)probe->unseen_calls;
        need->limited = true;
    }
    return needs;
}

static void add_budget(struct report *report, const upgrades *steps, double budget, double share)
{
    struct budget_row row = {.budget = budget};
    double room = (budget - report->cost.budget) * share * (1 + 1e-9);
    VECTOR_EACH (step, steps) {
        if (step->cost > room)
            continue;
        room -= step->cost;
        row.more_traced += step->traces;
        row.more_counted += !step->traces;
    }
    vector_push(&report->larger_budgets, row);
}

// Like the governor, this spends the added budget on counting before tracing, and on the cheapest
// steps first. It takes each function's calls to come evenly.
static void add_budgets(struct analysis *analysis, const upgrades *steps)
{
    static const double factors[] = {2, 4, 10};
    struct cost_row *cost = &analysis->report->cost;
    double share = (double)defs_run(analysis->defs)->probe_share_ppm / 1e6, counting = 0, all = 0;
    VECTOR_EACH (step, steps) {
        counting += step->traces ? 0 : step->cost;
        all += step->cost;
    }
    if (!steps->count || !(share > 0) || !isfinite(cost->budget) || !isfinite(all))
        return;
    cost->budget_to_count = counting > 0 ? cost->budget + counting / share : NAN;
    cost->budget_to_trace = cost->budget + all / share;
    for (size_t i = 0; i < COUNT_OF(factors); i++)
        if (cost->budget * factors[i] < fmin(cost->budget_to_trace, MAX_BUDGET * (1 + 1e-9)))
            add_budget(analysis->report, steps, cost->budget * factors[i], share);
    add_budget(analysis->report, steps, cost->budget_to_trace, share);
}

static void add_outlook(struct analysis *analysis)
{
    struct cost_row *cost = &analysis->report->cost;
    WEFT_SCOPED(memory_drop) struct need *needs = find_needs(analysis);
    double counted =
        ratio(tick_prices_of(analysis).counted, (double)defs_run(analysis->defs)->base_ticks);
    upgrades steps = {0};
    cost->trace_all = trace_cost_of(analysis, analysis->defs->regions.items, 0);
    for (size_t id = 1; id < analysis->subjects.count; id++) {
        const struct def_region *region = analysis->subjects.items[id].region;
        const struct need *need = &needs[id];
        double untraced = need->counted + need->unseen;
        if (region->state != STATE_TOOL)
            cost->trace_all += fmax(trace_cost_of(analysis, region, need->traced + untraced), 0);
        if (!need->limited || region->role != ROLE_FUNCTION || !(untraced > 0))
            continue;
        double traced = trace_cost_of(analysis, region, untraced);
        if (need->unseen > 0)
            vector_push(&steps,
                        (struct upgrade){need->unseen * counted, untraced * counted, false});
        vector_push(&steps, (struct upgrade){fmax(traced - untraced * counted, 0), traced, true});
    }
    vector_sort(&steps, compare_upgrades);
    if (isfinite(cost->trace_all))
        add_budgets(analysis, &steps);
    vector_fini(&steps);
}

void pass_cost(struct analysis *analysis)
{
    const struct def_run *run = defs_run(analysis->defs);
    // A run that was cut off before its first estimate has no cost, which is not a cost of zero.
    bool known = !text_or_null(run->tool) && (run->finished || run->cost_ticks || run->cost_ppm);
    analysis->report->cost = (struct cost_row){
        .budget = run->budget_ppm ? (double)run->budget_ppm / 1e6 : NAN,
        .observed = known ? (double)run->cost_ppm / 1e6 : NAN,
        .predicted = run->predicted_ppm ? (double)run->predicted_ppm / 1e6 : NAN,
        .added_s = known ? seconds(analysis, run->cost_ticks) : NAN,
        .last_budget = NAN,
        .estimate = true,
        .budget_to_count = NAN,
        .budget_to_trace = NAN,
    };
    add_prices(analysis);
    add_sources(analysis);
    add_threads(analysis);
    add_timeline(analysis);
    add_outlook(analysis);
}
