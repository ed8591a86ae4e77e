#include "monitor/search/trend.h"

#include <math.h>

#define MOST_BATCHES 12
#define MOST_READINGS 512 // then the older half is merged in pairs
#define LEAST_CHANGE 0.2

// Student's t at 97.5% and 99.9%, by degrees of freedom from 1.
static const double quantiles[MOST_BATCHES - 1][2] = {
    {12.706, 318.31}, {4.303, 22.327}, {3.182, 10.215}, {2.776, 7.173},
    {2.571, 5.893},   {2.447, 5.208},  {2.365, 4.785},  {2.306, 4.501},
    {2.262, 4.297},   {2.228, 4.144},  {2.201, 4.025}};

static void reading_add(struct reading *sum, const struct reading *more)
{
    sum->amount += more->amount;
    sum->total += more->total;
    sum->doubt += more->doubt;
    sum->grain = fmax(sum->grain, more->grain);
    sum->ticks += more->ticks;
    sum->operations += more->operations;
    sum->bytes += more->bytes;
}

void trend_add(struct trend *trend, struct reading reading)
{
    if (!(reading.total > 0))
        return;
    struct reading *all = trend->readings.items;
    if (trend->readings.count == MOST_READINGS) {
        for (size_t i = 0; i < MOST_READINGS / 4; i++) {
            all[i] = all[2 * i];
            reading_add(&all[i], &all[2 * i + 1]);
        }
        memmove(all + MOST_READINGS / 4, all + MOST_READINGS / 2, MOST_READINGS / 2 * sizeof *all);
        trend->readings.count -= MOST_READINGS / 4;
    }
    vector_push(&trend->readings, reading);
}

static struct measure measure_of(const struct reading *readings, size_t count)
{
    struct measure out = {.error = 1, .low = -INFINITY, .high = INFINITY};
    for (size_t i = 0; i < count; i++)
        reading_add(&out.sum, &readings[i]);
    out.share = count ? out.sum.amount / out.sum.total : 0;
    if (count < 2)
        return out;

    size_t wanted = count < (size_t)2 * TREND_LEAST_READINGS ? count : count / 2, batches = 0;
    wanted = wanted < MOST_BATCHES ? wanted : MOST_BATCHES;
    double squares = 0, residual = 0, ticks = 0;
    for (size_t i = 0; i < count; i++) {
        residual += readings[i].amount - out.share * readings[i].total;
        ticks += readings[i].ticks;
        bool is_full = ticks * (double)wanted >= out.sum.ticks * (double)(batches + 1);
        if (i + 1 == count || (batches + 1 < wanted && (is_full || wanted == count))) {
            squares += residual * residual;
            residual = 0;
            batches++;
        }
    }
    if (batches < 2)
        return out;
    double variance = squares * (double)batches / (double)(batches - 1);
    double deviation = sqrt(variance + out.sum.grain * out.sum.grain) / out.sum.total;
    double doubt = out.sum.doubt / out.sum.total;
    out.error = quantiles[batches - 2][0] * deviation + doubt;
    if (count >= TREND_LEAST_READINGS) {
        out.low = out.share - quantiles[batches - 2][1] * deviation - doubt;
        out.high = out.share + quantiles[batches - 2][1] * deviation + doubt;
    }
    return out;
}

struct measure trend_measure(const struct trend *trend)
{
    return measure_of(trend->readings.items, trend->readings.count);
}

// The split among the latest readings that leaves the two sides most unlike, or 0.
static size_t likeliest_split(const struct reading *readings, size_t count, size_t lead,
                              size_t reach)
{
    struct reading all = {0}, after = {0};
    for (size_t i = 0; i < count; i++)
        reading_add(&all, &readings[i]);
    size_t best = 0;
    double most = 0;
    for (size_t at = count - 1; at >= lead && count - at <= reach; at--) {
        reading_add(&after, &readings[at]);
        double before = all.total - after.total;
        double step = after.amount / after.total - (all.amount - after.amount) / before;
        double score = step * step * before * after.total;
        if (score > most && fabs(step) >= LEAST_CHANGE) {
            most = score;
            best = at;
        }
    }
    return best;
}

uint32_t trend_find_change(const struct trend *trend, size_t lead, size_t hold)
{
    const struct reading *readings = trend->readings.items;
    size_t count = trend->readings.count;
    size_t at = count >= hold + lead ? likeliest_split(readings, count, lead, 3 * hold) : 0;
    if (!at || count - at < hold)
        return 0;
    // Each half of what follows must differ by itself, or one long pause would pass for a phase.
    size_t half = (count - at) / 2;
    struct measure before = measure_of(readings, at), first = measure_of(readings + at, half);
    struct measure second = measure_of(readings + at + half, count - at - half);
    double one = first.share - before.share, other = second.share - before.share;
    bool has_changed = one * other > 0 &&
                       fabs(one) > fmax(before.error + first.error, LEAST_CHANGE / 2) &&
                       fabs(other) > fmax(before.error + second.error, LEAST_CHANGE / 2);
    return has_changed ? readings[at].slice : 0;
}

void trend_cut(struct trend *trend, uint32_t slice, struct trend *rest)
{
    size_t kept = trend->readings.count;
    while (kept && trend->readings.items[kept - 1].slice >= slice)
        kept--;
    for (size_t i = kept; rest && i < trend->readings.count; i++)
        trend_add(rest, trend->readings.items[i]);
    trend->readings.count = kept;
}

void trend_fini(struct trend *trend)
{
    vector_fini(&trend->readings);
}
