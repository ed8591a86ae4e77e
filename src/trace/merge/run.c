// The run's row, its costs and its prices.
//
// Parts that run side by side delay the job as much as the one that is delayed most, just as the
// threads of one part do. Parts that follow one another add up. So the job's delay is that of the
// heaviest chain of parts that do not overlap.
#include "trace/merge/merge.h"

#include <math.h>

struct stint {
    const struct part *part;
    uint64_t begin, end;
    double delay;  // of the heaviest chain that ends with it
    size_t before; // in that chain, counted from 1
    size_t best;   // which of the stints up to this one ends the heaviest chain, from 1
};

static uint64_t whole(double number)
{
    return (uint64_t)fmin(fmax(number + 0.5, 0), 0x1p63);
}

static double delay_of(const struct part *part, bool with_finish)
{
    double ticks = 0;
    VECTOR_EACH (cost, &part->defs.costs)
        if (with_finish || cost->source != COST_FINISH)
            ticks += (double)cost->delay_ticks;
    return ticks * part->clock->rate;
}

static int compare_stints(const void *left, const void *right)
{
    const struct stint *a = left, *b = right;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return (a->part->number > b->part->number) - (a->part->number < b->part->number);
}

// Returns the last stint of the heaviest chain, counted from 1.
static size_t find_chain(struct stint *stints, size_t count)
{
    qsort(stints, count, sizeof *stints, compare_stints);
    for (size_t i = 0; i < count; i++) {
        size_t low = 0, high = i; // how many end before this one begins
        while (low < high) {
            size_t middle = low + (high - low) / 2;
            if (stints[middle].end <= stints[i].begin)
                low = middle + 1;
            else
                high = middle;
        }
        struct stint *stint = &stints[i];
        stint->before = low ? stints[low - 1].best : 0;
        stint->delay = delay_of(stint->part, true) + (low ? stints[stint->before - 1].delay : 0);
        size_t rival = i ? stints[i - 1].best : 0;
        stint->best = rival && stints[rival - 1].delay >= stint->delay ? rival : i + 1;
    }
    return stints[count - 1].best;
}

static void merge_costs(struct trace *trace)
{
    struct defs *defs = trace->defs;
    struct def_run *run = defs_run(defs);
    double ticks[COST_SOURCE_LIMIT] = {0}, delays[COST_SOURCE_LIMIT] = {0};
    WEFT_SCOPED(memory_drop)
    struct stint *stints = memory_zeroed(trace->parts.count, sizeof *stints);
    for (size_t i = 0; i < trace->parts.count; i++) {
        const struct part *part = trace->parts.items[i];
        stints[i] = (struct stint){part, part_time(part, 0),
                                   .end = part_time(part, defs_run(&part->defs)->end)};
        VECTOR_EACH (cost, &part->defs.costs)
            ticks[cost->source] += (double)cost->ticks * part->clock->rate;
    }
    double inside = 0, observed = 0, predicted = 0;
    for (size_t at = find_chain(stints, trace->parts.count); at; at = stints[at - 1].before) {
        const struct part *part = stints[at - 1].part;
        const struct def_run *own = defs_run(&part->defs);
        double alone = (double)own->end * part->clock->rate - delay_of(part, false);
        inside += delay_of(part, false);
        observed += (double)own->cost_ppm * alone;
        predicted += (double)own->predicted_ppm * alone;
        VECTOR_EACH (cost, &part->defs.costs)
            delays[cost->source] += (double)cost->delay_ticks * part->clock->rate;
    }
    double alone = fmax((double)run->end - inside, 1);
    run->cost_ppm = whole(observed / alone);
    run->predicted_ppm = whole(predicted / alone);
    defs->costs.count = 1;
    for (enum cost_source source = 0; source < COST_SOURCE_LIMIT; source++)
        if (ticks[source] > 0 || delays[source] > 0)
            defs_add(defs, DEFS_COST,
                     &(struct def_cost){source, whole(ticks[source]), whole(delays[source])});
}

// A mean by events, so that the corrections of all hosts together are right.
static void merge_prices(struct trace *trace)
{
    const struct schema *schema = schema_of(DEFS_PRICE);
    double sums[sizeof(struct def_price) / sizeof(uint64_t)] = {0}, weights = 0;
    bool calibrated = true;
    VECTOR_EACH (part, &trace->parts) {
        const struct defs *own = &(*part)->defs;
        if (own->prices.count < 2)
            continue;
        double weight = (double)defs_run(own)->events + 1e-6;
        weights += weight;
        calibrated &= vector_last(&own->prices)->calibrated || !defs_run(own)->events;
        for (size_t i = 0; i < COUNT_OF(sums); i++)
            sums[i] +=
                weight * (double)*column_number(&schema->columns[i], vector_last(&own->prices));
    }
    trace->defs->prices.count = 1;
    if (!(weights > 0))
        return;
    struct def_price price = {0};
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        *column_number(&schema->columns[i], &price) = whole(sums[i] / weights);
    price.calibrated = calibrated && price.calibrated;
    defs_add(trace->defs, DEFS_PRICE, &price);
}

static unsigned gravity(const struct def_run *run)
{
    if (run->ending == ENDING_EXITED)
        return run->status ? 2 : 0;
    return run->ending == ENDING_SIGNALED ? 3 : 1;
}

static void add_part(struct def_run *run, const struct part *part)
{
    const struct def_run *own = defs_run(&part->defs);
    uint64_t end = part_time(part, own->end), until = part_time(part, own->events_until);
    run->end = end > run->end ? end : run->end;
    if (own->events_until && (!run->events_until || until < run->events_until))
        run->events_until = until ? until : 1;
    if (run->for_ranks && gravity(own) > gravity(run)) { // or else the launcher has told
        run->ending = own->ending;
        run->status = own->status;
    }
    // The budget that all parts kept to is the loosest one.
    if (run->budget_ppm && (!own->budget_ppm || own->budget_ppm > run->budget_ppm))
        run->budget_ppm = own->budget_ppm;
    run->finished = run->finished && own->finished;
    run->totals_only = run->totals_only && own->totals_only;
    run->events += own->events;
    run->cost_ticks += clock_span(part->clock, own->cost_ticks);
    run->base_ticks += clock_span(part->clock, own->base_ticks);
}

void merge_run(struct trace *trace)
{
    struct defs *defs = trace->defs;
    struct def_run *run = defs_run(defs);
    // The parts' strings last as long as the merged defs.
    *run = *defs_run(&trace->parts.items[0]->defs);
    run->end = run->events = run->events_until = run->cost_ticks = run->base_ticks = 0;
    run->start_cycles = 0;
    VECTOR_EACH (part, &trace->parts)
        add_part(run, *part);

    const struct host_clock *reference = trace->clocks.items;
    double lead_ns = 1e9 * defs_seconds_per_tick(defs) *
                     (double)warp_at(&reference->warp, clock_base(reference, 0, 0));
    run->started_unix_ns =
        reference->unix_ns > whole(lead_ns) ? reference->unix_ns - whole(lead_ns) : 0;
    merge_costs(trace);
    merge_prices(trace);
}
