// The prices of functions' probes: each is a patched function's time less a plain one's.
#include "monitor/calibration.h"

#include "base/error.h"
#include "monitor/calibration_code.h"
#include "monitor/clock.h"
#include "protocol/session.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>

#define TIGHT_TURNS 256
#define TRACED_CALLS 192
#define SCATTERED_TURNS 2
#define WARMING_TURNS 4
#define LEAST_NS 0.1 // a few jumps can hide in the time of the call

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double calibration_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

static double turn_cycles(trial_loop *loop, unsigned turns)
{
    double rounds[CALIBRATION_ROUNDS];
    loop(WARMING_TURNS);
    for (size_t i = 0; i < COUNT_OF(rounds); i++) {
        uint64_t began = clock_cycles();
        loop(turns);
        rounds[i] = (double)(clock_cycles() - began) / turns;
    }
    return calibration_median(rounds, COUNT_OF(rounds));
}

static void price_cells(const struct trial_code *code, double ns_per_cycle, struct prices *prices)
{
    double ns[TRIAL_TRACED] = {0};
    for (size_t placing = 0; placing < TRIAL_PLACINGS; placing++)
        for (size_t patch = 0; patch < TRIAL_TRACED; patch++)
            ns[patch] += turn_cycles(code->tight[placing][patch], TIGHT_TURNS) * ns_per_cycle /
                         TRIAL_PLACINGS;
    prices->bypassed_ns = fmax(ns[TRIAL_BYPASSED] - ns[TRIAL_PLAIN], LEAST_NS);
    prices->counted_ns = fmax(ns[TRIAL_COUNTED] - ns[TRIAL_PLAIN], prices->bypassed_ns);
    double scattered = turn_cycles(code->scattered_counted, SCATTERED_TURNS) -
                       turn_cycles(code->scattered_plain, SCATTERED_TURNS);
    prices->scattered_ns = fmax(scattered * ns_per_cycle / TRIAL_SCATTERED - prices->counted_ns, 0);
}

static double call_cycles(const struct trial_agent *agent, trial_function *function)
{
    uint64_t began = clock_cycles();
    agent->repeat(function, TRACED_CALLS);
    return (double)(clock_cycles() - began) / TRACED_CALLS;
}

static bool price_tracing(const struct trial_agent *agent, const struct trial_code *code,
                          double ns_per_cycle, struct prices *prices)
{
    double added[2 * CALIBRATION_ROUNDS + 1], inside[COUNT_OF(added)];
    for (size_t round = 0; round < COUNT_OF(added); round++) {
        added[round] = call_cycles(agent, code->traced) - call_cycles(agent, code->plain);
        const union raw_slot *slot;
        if (agent->rewind(&slot) != (size_t)2 * TRACED_CALLS)
            return false;
        uint64_t cycles = 0;
        for (size_t i = 0; i < TRACED_CALLS; i++, slot += 2)
            cycles += slot[1].cycles_low - slot[0].cycles_low;
        inside[round] = (double)cycles / TRACED_CALLS;
    }
    prices->inside_ns = calibration_median(inside, COUNT_OF(inside)) * ns_per_cycle;
    prices->outside_ns =
        calibration_median(added, COUNT_OF(added)) * ns_per_cycle - prices->inside_ns;
    return true;
}

// The agent does nothing as it loads, unless it finds its variable.
static bool open_agent(const char *path, struct trial_agent *agent)
{
    void *library = getenv(SESSION_VARIABLE) ? NULL : dlopen(path, RTLD_NOW | RTLD_LOCAL);
    trial_open *open_trial = library ? (trial_open *)dlsym(library, TRIAL_OPEN_SYMBOL) : NULL;
    return open_trial && open_trial(agent);
}

// Both clocks at one instant: the tightest of a few tries, in case one is interrupted.
static struct clock read_clocks(void)
{
    struct clock best = {0};
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        struct clock now = {.start_cycles = clock_cycles()};
        now.start_ns = clock_ns(CLOCK_MONOTONIC);
        uint64_t spread = clock_cycles() - now.start_cycles;
        best = spread < tightest ? now : best;
        tightest = spread < tightest ? spread : tightest;
    }
    return best;
}

bool calibrate_probes(const char *agent_path, struct prices *prices)
{
    struct clock began = read_clocks();
    struct trial_agent agent;
    WEFT_SCOPED(trial_code_fini) struct trial_code code = {0};
    if (!open_agent(agent_path, &agent) || !trial_code_init(&code, &agent))
        return false;
    double event_cycles = calibrate_monitor_cycles();
    struct clock now = read_clocks();
    double ns_per_cycle =
        (double)(now.start_ns - began.start_ns) / (double)(now.start_cycles - began.start_cycles);
    prices->monitor_ns = event_cycles * ns_per_cycle;
    price_cells(&code, ns_per_cycle, prices);
    prices->calibrated = price_tracing(&agent, &code, ns_per_cycle, prices) &&
                         calibrate_wrappers(&agent, &code, ns_per_cycle, prices);
    return prices->calibrated;
}
