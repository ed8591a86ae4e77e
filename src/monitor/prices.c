// Calibration goes in trials of a few milliseconds, each on a thread of its own. A machine's speed
// wanders, so prices are the mean of several trials, far apart and perhaps in different runs.
//
// The first is made at once, as the program starts. It leaves samples out, because a machine's
// first perf event blocks for tens of milliseconds, in which the monitor could not even exit.
#include "monitor/prices.h"

#include "monitor/calibration.h"
#include "monitor/clock.h"
#include "monitor/prices_file.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#define TRIALS 6
#define FIRST_GAP_NS (200 * MILLISECONDS)
#define GAP_NS (1000 * MILLISECONDS)
#define PATIENT_GAP_US 10000
#define STACK_BYTES (512 << 10) // the default follows a limit that is meant for the program

struct pricing {
    char *agent_path;
    struct cache_key key;
    struct prices current;
    uint64_t due_ns; // of the next trial
    bool stopped;

    int runner_pid; // while a trial runs. A copy of the monitor in the background lacks its thread.
    pthread_t runner;
    atomic_bool done;
    // These are the runner's until it is done.
    struct dated_prices draft;
    bool with_samples, probes_failed, samples_failed;
};

static double clock_read_ns(void)
{
    enum {
        ROUNDS = 4,
        READS = 64
    };
    uint64_t best = UINT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t began = clock_ns(CLOCK_MONOTONIC);
        for (int i = 0; i < READS; i++)
            __builtin_ia32_rdtsc();
        uint64_t took = clock_ns(CLOCK_MONOTONIC) - began;
        best = took < best ? took : best;
    }
    return (double)best / READS;
}

// Reading the clock is most of an event's cost. The rest is typical of a virtual machine.
static struct prices guess(void)
{
    double read_ns = clock_read_ns();
    struct prices prices = {.inside_ns = 1.3 * read_ns,
                            .outside_ns = 1.7 * read_ns,
                            .counted_ns = 1.9,
                            .bypassed_ns = 1.3,
                            .scattered_ns = 2,
                            .timed_ns = 3 * read_ns,
                            .event_ns = 1.4 * read_ns,
                            .sample_ns = 9000,
                            .switch_ns = 3000,
                            .monitor_ns = 15};
    for (int group = 0; group < GROUP_LIMIT; group++)
        prices.hooked_ns[group] = 6;
    return prices;
}

static bool wants_probes(const struct pricing *pricing)
{
    return pricing->draft.trials < TRIALS && !pricing->probes_failed;
}

static bool wants_samples(const struct pricing *pricing)
{
    return !pricing->samples_failed &&
           (wants_probes(pricing) || !pricing->draft.prices.samples_calibrated);
}

static bool wants_trial(const struct pricing *pricing)
{
    return !pricing->stopped && (wants_probes(pricing) || wants_samples(pricing));
}

static bool try_probes(struct pricing *pricing)
{
    struct dated_prices *draft = &pricing->draft;
    struct prices found = draft->prices;
    pricing->probes_failed =
        !calibrate_probes(pricing->agent_path, &found) || !prices_are_plausible(&found);
    if (pricing->probes_failed)
        return false;
    prices_blend(&draft->prices, &found, 1 / (double)++draft->trials);
    draft->prices.calibrated = true;
    return true;
}

static bool try_samples(struct pricing *pricing)
{
    struct dated_prices *draft = &pricing->draft;
    struct prices found = draft->prices;
    pricing->samples_failed = !calibrate_samples(&found) || !prices_are_plausible(&found);
    if (pricing->samples_failed)
        return false;
    bool first = !draft->prices.samples_calibrated;
    prices_blend(&draft->prices, &found, first ? 1 : 1 / (double)draft->trials);
    draft->prices.samples_calibrated = true;
    return true;
}

static void *run_trial(void *argument)
{
    struct pricing *pricing = argument;
    bool learnt = pricing->with_samples && wants_samples(pricing) && try_samples(pricing);
    learnt |= wants_probes(pricing) && try_probes(pricing);
    if (learnt && pricing->draft.prices.calibrated)
        prices_store(pricing->key, &pricing->draft);
    pricing->done = true;
    return NULL;
}

static void begin_trial(struct pricing *pricing, bool with_samples)
{
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pricing->with_samples = with_samples;
    pricing->done = false;
    pthread_attr_t kind;
    pthread_attr_init(&kind);
    pthread_attr_setstacksize(&kind, STACK_BYTES);
    pricing->stopped = pthread_create(&pricing->runner, &kind, run_trial, pricing) != 0;
    pthread_attr_destroy(&kind);
    pricing->runner_pid = pricing->stopped ? 0 : getpid();
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void end_trial(struct pricing *pricing)
{
    if (!pricing->runner_pid)
        return;
    if (pricing->runner_pid == getpid())
        pthread_join(pricing->runner, NULL);
    else
        pricing->stopped = true;
    if (pricing->done)
        pricing->current = pricing->draft.prices;
    pricing->runner_pid = 0;
}

static struct pricing *start(const char *agent_path, bool use_cache)
{
    struct pricing *pricing = NEW(struct pricing);
    pricing->agent_path = memory_text(agent_path);
    pricing->key = prices_key(agent_path);
    pricing->due_ns = clock_ns(CLOCK_MONOTONIC) + FIRST_GAP_NS;
    if (!use_cache || !prices_load(pricing->key, &pricing->draft))
        pricing->draft = (struct dated_prices){guess(), .unix_s = (uint64_t)time(NULL)};
    pricing->current = pricing->draft.prices;
    if (!pricing->current.calibrated)
        begin_trial(pricing, false);
    return pricing;
}

struct pricing *pricing_start(const char *agent_path)
{
    return start(agent_path, true);
}

struct pricing *pricing_start_afresh(const char *agent_path)
{
    return start(agent_path, false);
}

const struct prices *pricing_current(struct pricing *pricing)
{
    if (pricing->done)
        end_trial(pricing);
    if (!pricing->runner_pid && wants_trial(pricing) &&
        clock_ns(CLOCK_MONOTONIC) >= pricing->due_ns) {
        pricing->due_ns = clock_ns(CLOCK_MONOTONIC) + GAP_NS;
        begin_trial(pricing, true);
    }
    return &pricing->current;
}

const struct prices *pricing_finish(struct pricing *pricing, bool patient)
{
    end_trial(pricing);
    while (patient && wants_trial(pricing)) {
        usleep(PATIENT_GAP_US);
        begin_trial(pricing, true);
        end_trial(pricing);
    }
    pricing->stopped = true;
    return &pricing->current;
}

void pricing_free(struct pricing *pricing)
{
    if (!pricing)
        return;
    end_trial(pricing);
    free(pricing->agent_path);
    free(pricing);
}
