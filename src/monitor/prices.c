#include "monitor/prices.h"

#include "base/memory.h"
#include "monitor/clock.h"

#include <stdlib.h>

struct pricing {
    struct prices prices;
};

static double clock_read_ns(void)
{
    enum {
        ROUNDS = 8,
        READS = 256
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

struct pricing *pricing_start(const char *agent_path)
{
    (void)agent_path;
    double read_ns = clock_read_ns();
    struct pricing *pricing = NEW(struct pricing);
    pricing->prices = (struct prices){.inside_ns = 1.3 * read_ns,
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
        pricing->prices.hooked_ns[group] = 6;
    return pricing;
}

const struct prices *pricing_current(struct pricing *pricing)
{
    return &pricing->prices;
}

const struct prices *pricing_finish(struct pricing *pricing, bool patient)
{
    (void)patient;
    return &pricing->prices;
}

void pricing_free(struct pricing *pricing)
{
    free(pricing);
}
