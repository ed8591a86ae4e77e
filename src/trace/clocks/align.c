// Each pass over the events checks the warps against every message, and samples the tightest ones
// for the next fit. Two passes are usual: one to learn, and one that finds nothing wrong.
#include "trace/clocks/align.h"

#include "trace/clocks/fit.h"

#include <inttypes.h>
#include <math.h>

#define MOST_FITS 8
#define FIRST_SAMPLES (1u << 14)
#define MOST_SAMPLES (1u << 18)

struct aligning {
    struct trace *trace;
    uint32_t *clocks; // by thread
    bool *threads;    // those of ranks
    struct warp *warps;
    struct fitted *fitted;
    struct precedences precedences;
    uint64_t span;
    uint64_t violations, worst_ticks; // in the last pass
};

static void aligning_fini(struct aligning *aligning)
{
    for (size_t i = 0; i < aligning->trace->clocks.count; i++)
        vector_fini(&aligning->warps[i]);
    vector_fini(&aligning->precedences);
    free(aligning->clocks);
    free(aligning->threads);
    free(aligning->warps);
    free(aligning->fitted);
}

// False unless ranks ran under at least two clocks.
static bool find_ranks(struct aligning *aligning)
{
    const struct trace *trace = aligning->trace;
    const struct defs *defs = trace->defs;
    const struct host_clock *one = NULL;
    bool several = false;
    VECTOR_EACH (each, &trace->parts) {
        const struct part *part = *each;
        uint64_t end = clock_base(part->clock, 0, part->clock->length);
        aligning->span = end > aligning->span ? end : aligning->span;
        for (size_t own = 1; own < part->defs.threads.count; own++) {
            uint32_t thread = part->ids[DEFS_THREAD][own];
            aligning->clocks[thread] = (uint32_t)(part->clock - trace->clocks.items);
            if (defs->processes.items[defs->threads.items[thread].process].ranks < 2)
                continue;
            aligning->threads[thread] = true;
            several |= one && one != part->clock;
            one = part->clock;
        }
    }
    return several;
}

// The trace's own warps are still empty, so the replay gives base times.
static bool take_pass(struct aligning *aligning, size_t samples, struct weft_error *err)
{
    struct trace *trace = aligning->trace;
    WEFT_SCOPED(evidence_fini)
    struct evidence evidence = {trace->defs, aligning->clocks, aligning->warps, samples,
                                .span = aligning->span};
    struct match_listener listener = evidence_listener(&evidence);
    struct matcher *matcher = matcher_new(trace->defs, &listener);
    bool done = replay_parts(trace, &(struct trace_window){0, UINT64_MAX, aligning->threads},
                             matcher_add_events, matcher, err);
    matcher_finish(matcher);
    matcher_free(matcher);
    evidence_take(&evidence, &aligning->precedences);
    aligning->violations = evidence.violations;
    aligning->worst_ticks = evidence.worst_ticks;
    return done;
}

static void tell(struct trace *trace, size_t index, const struct fitted *fitted)
{
    struct trace_clock *told = &trace->clocks.items[index].told;
    double tick_s = defs_seconds_per_tick(trace->defs);
    told->offset_s -= fitted->shift * tick_s;
    if (isnan(fitted->uncertainty)) { // its messages go one way at most
        told->uncertainty_s += fabs(fitted->shift) * tick_s;
        told->basis = fabs(fitted->shift) >= 1 ? CLOCK_BY_MESSAGES : told->basis;
        return;
    }
    told->basis = CLOCK_BY_MESSAGES;
    told->drift = -fitted->slope / (1 + fitted->slope);
    told->drift_error = fitted->slope_error;
    told->wander_s = fitted->wander * tick_s;
    told->uncertainty_s =
        fitted->uncertainty * tick_s + trace->clocks.items[fitted->root].told.uncertainty_s;
}

static void adopt(struct aligning *aligning)
{
    struct trace *trace = aligning->trace;
    for (size_t i = 0; i < trace->clocks.count; i++) {
        trace->clocks.items[i].warp = aligning->warps[i];
        aligning->warps[i] = (struct warp){0};
        tell(trace, i, &aligning->fitted[i]);
    }
    if (aligning->violations)
        defs_note(trace->defs, NOTE_MISSING,
                  "no setting of the hosts' clocks explains all messages and collectives: %" PRIu64
                  " still seem to arrive before they were sent, by up to %.6f s",
                  aligning->violations,
                  (double)aligning->worst_ticks * defs_seconds_per_tick(trace->defs));
}

bool clocks_align(struct trace *trace, struct weft_error *err)
{
    size_t count = trace->clocks.count, samples = FIRST_SAMPLES;
    WEFT_SCOPED(aligning_fini)
    struct aligning aligning = {
        .trace = trace,
        .clocks = memory_zeroed(trace->defs->threads.count, sizeof(uint32_t)),
        .threads = memory_zeroed(trace->defs->threads.count, sizeof(bool)),
        .warps = memory_zeroed(count, sizeof(struct warp)),
        .fitted = memory_zeroed(count, sizeof(struct fitted)),
    };
    if (!find_ranks(&aligning))
        return true;
    if (!take_pass(&aligning, samples, err))
        return false;
    if (!aligning.precedences.count)
        return true;
    for (int fits = 1;; fits++) {
        for (size_t i = 0; i < count; i++)
            aligning.warps[i].count = 0;
        bool consistent = clocks_fit(trace->clocks.items, count, &aligning.precedences,
                                     aligning.warps, aligning.fitted);
        uint64_t before = aligning.violations;
        samples = samples < MOST_SAMPLES ? 2 * samples : samples;
        if (!take_pass(&aligning, samples, err))
            return false;
        if (!aligning.violations || fits == MOST_FITS ||
            (!consistent && fits > 1 && aligning.violations >= before))
            break;
    }
    adopt(&aligning);
    return true;
}
