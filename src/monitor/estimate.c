#include "monitor/estimate.h"

#include <math.h>

// A counted call's true cost moves with the code around it by about this share of its price.
#define PRICE_DOUBT 0.5
// The program runs a little differently while the monitor comes and goes.
#define WINDOW_DOUBT 0.04

void estimate_begin(struct estimate *estimate, double time, double rate, double lasted)
{
    estimate->until = time;
    estimate->rate = lasted < 0 ? 0 : rate;
    estimate->rate_doubt = PRICE_DOUBT;
    estimate->reach = lasted;
    estimate->peak = fmax(estimate->peak, estimate->rate);
}

double estimate_price_doubt(double slowdown)
{
    return PRICE_DOUBT * slowdown;
}

double estimate_window_doubt(struct window window)
{
    return WINDOW_DOUBT + estimate_price_doubt(fmax(window.slowdown, window.priced_slowdown));
}

static void add_stretch(struct estimate *estimate, double calls, double doubt)
{
    estimate->calls += calls;
    estimate->doubt += calls * doubt;
}

// A function is limited at its hottest, so the rate from before the turns is not stretched further
// than it had lasted.
void estimate_add(struct estimate *estimate, struct window window)
{
    double gap = fmax(window.begin - estimate->until, 0);
    double rate = window.calls / (window.end - window.begin);
    double doubt = estimate_window_doubt(window);
    double earlier = fmin(gap / 2, fmax(estimate->reach, 0));
    add_stretch(estimate, earlier * estimate->rate, estimate->rate_doubt);
    add_stretch(estimate, (gap - earlier) * rate, doubt);
    estimate->calls += window.calls;

    // Neighbours differ by twice the variance of one window about the local rate.
    double step = gap * (rate - estimate->rate);
    estimate->variance += step * step / 2;
    estimate->until = window.end;
    estimate->rate = rate;
    estimate->rate_doubt = doubt;
    estimate->reach = INFINITY;
    estimate->peak = fmax(estimate->peak, rate);
    estimate->gap_sum += gap;
    estimate->windows++;
}

bool estimate_end(struct estimate *estimate, double time)
{
    double gap = fmax(time - estimate->until, 0), reach = estimate->reach;
    add_stretch(estimate, fmin(gap, fmax(reach, 0)) * estimate->rate, estimate->rate_doubt);
    double most = gap * estimate->rate;
    estimate->variance += most * most / 4;
    estimate->until = time;
    return reach >= 0;
}

// Windows that agree do not show that nothing happened between them, so one gap is always in doubt.
double estimate_scatter(const struct estimate *estimate)
{
    double burst = estimate->windows ? estimate->peak * estimate->gap_sum / estimate->windows : 0;
    return sqrt(estimate->variance + burst * burst);
}

double estimate_doubt(const struct estimate *estimate, double trust, double measured_doubt)
{
    return (1 - trust) * estimate->doubt +
           trust * (WINDOW_DOUBT + measured_doubt) * estimate->calls;
}
