#include "monitor/ruler.h"

#include <math.h>

#define FIRST_SCATTER 0.7 // of one window's calls, until more windows have shown it
#define PRICE_SCATTER 0.4 // of a price, before any measurement
#define DOUBTFUL_SURPRISE 2.2
#define CERTAIN_SURPRISE 3.0
#define LEAST_FACTOR 0.25
#define MOST_FACTOR 20.0

void ruler_add(struct ruler *ruler, struct ruler_reading reading)
{
    // Going by either alone would pick the windows in which it happened to be high.
    if (!(reading.expected + reading.seen >= RULER_LEAST_CALLS))
        return;
    double surprise = reading.expected - reading.priced - reading.seen;
    ruler->sum.expected += reading.expected;
    ruler->sum.seen += reading.seen;
    ruler->sum.priced += reading.priced;
    ruler->sum.applied += reading.applied;
    ruler->seen_squares += reading.seen * reading.seen;
    ruler->expected_squares += reading.expected * reading.expected;
    ruler->products += reading.seen * reading.expected;
    ruler->surprise_squares += surprise * surprise;
    ruler->windows++;
}

// The standard error of the speed in windows, which is `seen` over `expected`.
static double speed_error(const struct ruler *ruler)
{
    double speed = ruler->sum.seen / ruler->sum.expected;
    double residuals =
        ruler->seen_squares - 2 * speed * ruler->products + speed * speed * ruler->expected_squares;
    // One burst that outweighs the other windows would leave no residual.
    double largest = ruler->expected_squares / ruler->sum.expected;
    double first = FIRST_SCATTER * largest * fmax(speed, 0.5);
    return sqrt(fmax(residuals, 0) + first * first + ruler->sum.seen) / ruler->sum.expected;
}

// A price is seldom far off, but when it is, it can be off by any amount. Surprises are measured
// against their own size, so that it takes many on one side, and no single burst will do.
static double trust_of(const struct ruler *ruler)
{
    const struct ruler_reading *sum = &ruler->sum;
    if (!(sum->seen > 0 && sum->expected > 0))
        return 0;
    double error = speed_error(ruler), prior = PRICE_SCATTER * sum->priced / sum->expected;
    double surprise = fabs(sum->expected - sum->priced - sum->seen) / sqrt(ruler->surprise_squares);
    double certainty = (surprise - DOUBTFUL_SURPRISE) / (CERTAIN_SURPRISE - DOUBTFUL_SURPRISE);
    return fmin(fmax(prior * prior / (prior * prior + error * error), certainty), 1);
}

double ruler_price_factor(const struct ruler *ruler)
{
    if (!(ruler->sum.priced > 0))
        return 1;
    double measured = (ruler->sum.expected - ruler->sum.seen) / ruler->sum.priced;
    return fmin(fmax(1 + trust_of(ruler) * (measured - 1), LEAST_FACTOR), MOST_FACTOR);
}

struct correction ruler_correction(const struct ruler *ruler)
{
    const struct ruler_reading *sum = &ruler->sum;
    double trust = trust_of(ruler);
    if (!(trust > 0))
        return (struct correction){1, 0, 0};
    double left = trust * sum->seen + (1 - trust) * (sum->expected - sum->priced);
    return (struct correction){(sum->expected - sum->applied) / left, trust,
                               2 * speed_error(ruler) * sum->expected / sum->seen +
                                   ruler->own_doubt};
}
