#include "monitor/memory/savings.h"

#include "monitor/state.h"

#include <math.h>

#define USUAL_BUDGET 0.05

void savings_fill(struct savings *savings, const struct monitor *monitor, struct savings_plan plan)
{
    const struct governor *governor = &monitor->governor;
    bool has_budget = monitor->options->budget_ppm;
    double budget = has_budget ? monitor->options->budget_ppm / 1e6 : 1;
    double pace = plan.share * budget * (has_budget ? governor->throttle : 1);
    uint64_t now = clock_ticks(monitor->clock);
    savings->ticks += savings->filled_at
                          ? (double)(now - savings->filled_at) * pace
                          : plan.first_ns * governor->ticks_per_ns * fmin(budget / USUAL_BUDGET, 1);
    savings->ticks = fmin(savings->ticks, plan.most_ns * governor->ticks_per_ns);
    savings->filled_at = now;
}
