#include "totals/costs.h"

static void widen(struct timeline *timeline)
{
    struct timeline wider = {.doublings = timeline->doublings + 1};
    for (size_t i = 0; i < TIMELINE_BUCKETS; i++) {
        wider.buckets[i / 2].observed += timeline->buckets[i].observed;
        wider.buckets[i / 2].predicted += timeline->buckets[i].predicted;
        wider.buckets[i / 2].busy += timeline->buckets[i].busy;
    }
    *timeline = wider;
}

// Evenly over the ticks after `from`, up to and including `to`.
static void spread(struct timeline *timeline, uint64_t from, uint64_t to,
                   struct timeline_bucket amounts)
{
    uint64_t last = to ? to - 1 : 0, first = from < last ? from : last;
    while (last >> (TIMELINE_FIRST_SHIFT + timeline->doublings) >= TIMELINE_BUCKETS)
        widen(timeline);
    unsigned shift = TIMELINE_FIRST_SHIFT + timeline->doublings;
    for (uint64_t index = first >> shift; index <= last >> shift; index++) {
        uint64_t low = index << shift, high = low + ((UINT64_C(1) << shift) - 1);
        uint64_t inside = (high < last ? high : last) - (low > first ? low : first) + 1;
        double share = (double)inside / (double)(last - first + 1);
        timeline->buckets[index].observed += share * amounts.observed;
        timeline->buckets[index].predicted += share * amounts.predicted;
        timeline->buckets[index].busy += share * amounts.busy;
    }
}

void costs_add_record(const struct tally *tally, struct timeline *timeline,
                      const struct event_batch *batch, const struct event *event)
{
    struct strand *strand = tally->strand;
    struct timeline_bucket amounts = {0};
    // The records of one moment are of the same stretch of time.
    if (strand->now != strand->costs_until) {
        uint64_t busy = strand->states[STATE_RUNNING] + strand->states[STATE_OVERHEAD] +
                        strand->states[STATE_TOOL];
        amounts.busy = busy > strand->costs_busy ? (double)(busy - strand->costs_busy) : 0;
        strand->costs_busy = busy;
        strand->costs_from = strand->costs_until;
        strand->costs_until = strand->now;
    }
    if (event->kind == EVENT_COST) {
        const struct record_COST *cost = EVENT_FIELDS(batch, event, COST);
        if (cost->source < COST_SOURCE_LIMIT)
            TABLE_ROW(tally->tables, costs, strand->thread, cost->source)->ticks += cost->ticks;
        amounts.observed = (double)cost->ticks;
    } else {
        uint64_t ticks = EVENT_FIELDS(batch, event, COST_PREDICTED)->ticks;
        TABLE_ROW(tally->tables, predictions, strand->thread, 0)->ticks += ticks;
        amounts.predicted = (double)ticks;
    }
    spread(timeline, strand->costs_from, strand->costs_until, amounts);
}

static uint64_t rounded(double ticks)
{
    return ticks < 0x1p63 ? (uint64_t)(ticks + 0.5) : UINT64_MAX;
}

void costs_store(const struct timeline *timeline, struct tables *out)
{
    for (size_t i = 0; i < TIMELINE_BUCKETS; i++) {
        const struct timeline_bucket *bucket = &timeline->buckets[i];
        struct total_timeline row = {TIMELINE_FIRST_SHIFT + timeline->doublings, i,
                                     rounded(bucket->observed), rounded(bucket->predicted),
                                     rounded(bucket->busy)};
        if (row.observed || row.predicted || row.busy)
            tables_add(out, TABLE_timeline, &row);
    }
}
