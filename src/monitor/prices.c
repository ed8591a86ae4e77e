// Calibration has two steps, each on a thread of its own so that the program can start meanwhile.
// Probes take a few milliseconds. Samples wait until the run has lasted a while, because a
// machine's first perf event blocks for tens of milliseconds, and the monitor could not even exit.
#include "monitor/prices.h"

#include "monitor/calibration.h"
#include "monitor/clock.h"
#include "monitor/prices_file.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#define SAMPLES_AFTER_NS (200 * MILLISECONDS)

enum step {
    STEP_PROBES,
    STEP_SAMPLES,
    STEP_NONE,
};

struct pricing {
    char *agent_path;
    struct cache_key key;
    uint64_t began_ns;
    struct prices current;
    enum step next;

    int runner_pid; // while a step runs. A copy of the monitor in the background lacks its thread.
    pthread_t runner;
    struct dated_prices draft; // the runner's, until it is done
    atomic_bool done;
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

static void *run_step(void *argument)
{
    struct pricing *pricing = argument;
    struct prices found = pricing->draft.prices;
    bool measured = pricing->next == STEP_PROBES ? calibrate_probes(pricing->agent_path, &found)
                                                 : calibrate_samples(&found);
    if (measured && prices_are_plausible(&found)) {
        pricing->draft.prices = found;
        if (found.calibrated)
            prices_store(pricing->key, &pricing->draft);
    }
    pricing->done = true;
    return NULL;
}

static void begin_step(struct pricing *pricing)
{
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pricing->done = false;
    if (pthread_create(&pricing->runner, NULL, run_step, pricing))
        pricing->next = STEP_NONE;
    else
        pricing->runner_pid = getpid();
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void end_step(struct pricing *pricing)
{
    if (!pricing->runner_pid)
        return;
    bool own = pricing->runner_pid == getpid();
    if (own)
        pthread_join(pricing->runner, NULL);
    if (pricing->done)
        pricing->current = pricing->draft.prices;
    pricing->next = own ? pricing->next + 1 : STEP_NONE;
    pricing->runner_pid = 0;
}

static struct pricing *start(const char *agent_path, bool use_cache)
{
    struct pricing *pricing = NEW(struct pricing);
    pricing->agent_path = memory_text(agent_path);
    pricing->key = prices_key(agent_path);
    pricing->began_ns = clock_ns(CLOCK_MONOTONIC);
    if (use_cache && prices_load(pricing->key, &pricing->draft))
        pricing->next = pricing->draft.prices.samples_calibrated ? STEP_NONE : STEP_SAMPLES;
    else
        pricing->draft = (struct dated_prices){guess(), (uint64_t)time(NULL)};
    pricing->current = pricing->draft.prices;
    if (pricing->next == STEP_PROBES)
        begin_step(pricing);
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
        end_step(pricing);
    if (pricing->next == STEP_SAMPLES && !pricing->runner_pid &&
        clock_ns(CLOCK_MONOTONIC) - pricing->began_ns > SAMPLES_AFTER_NS)
        begin_step(pricing);
    return &pricing->current;
}

const struct prices *pricing_finish(struct pricing *pricing, bool patient)
{
    end_step(pricing);
    if (patient && pricing->next == STEP_SAMPLES) {
        begin_step(pricing);
        end_step(pricing);
    }
    pricing->next = STEP_NONE;
    return &pricing->current;
}

void pricing_free(struct pricing *pricing)
{
    if (!pricing)
        return;
    end_step(pricing);
    free(pricing->agent_path);
    free(pricing);
}
