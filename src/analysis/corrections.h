// What stands between the measured figures and the reported ones. Private to this layer, and
// included by pass.h. Times are ticks.
#pragma once

#include "analysis/report.h"
#include "totals/tables.h"

#define Z_95 1.96
#define FULL_COVERAGE 0.9 // with less, the samples give only a lower bound
#define PRICE_ERROR 0.25  // of a price

struct analysis;
struct subject;

struct call_estimate { // of the calls that no event has
    double calls;
    double squares, doubt; // its error: the part that adds in quadrature, squared, and the rest
    bool estimated, lacking;
};

struct correction {        // of a row of the profile, or of several
    double lent, borrowed; // self time that went to untraced callees, and that came from callers
    double self_removed, total_removed;
    double traced_removed; // the part of `self_removed` for traced calls and records
    double self_variance, total_variance;
    double self_doubt;   // what of the self time may be an untraced callee's by chance
    double excess;       // and what may be for want of samples
    double summed_doubt; // how far the time that it gave to summed calls may be off
    double samples;
    double above; // of its total, the part that traced callees of its untraced calls have
    double user, user_variance; // the CPU time of the samples that it owns
    double weight, covered;     // its untraced calls, and how far samples reach them
    struct call_estimate unseen;
};

struct path_amounts {       // what a subject's call paths have to share out
    double measured, moved; // its self time before and after the samples have moved it
    double lent, traced, diffuse;
};

struct path_times {
    double self, removed, lent, borrowed;
    double inflow; // what it and the paths below it got from those above
};

struct tick_prices {
    double inside, outside, counted, event, sample;
};

struct doubts { // about a time
    double variance, doubt, excess, removed, untraced;
    bool may_lack, may_exceed;
    bool sampled; // where it began and ended was found late, by samples or by calls
};

static inline double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

// Whether samples time all of its calls that nothing else does.
static inline bool samples_make_up(const struct correction *correction)
{
    return ratio(correction->covered, correction->weight) >= FULL_COVERAGE;
}

static inline uint64_t ticks_from(double ticks)
{
    if (!(ticks > 0))
        return 0;
    return ticks < 0x1p63 ? (uint64_t)(ticks + 0.5) : UINT64_MAX;
}

static inline uint64_t probe_key(uint64_t process, uint64_t region)
{
    return process << 32 | region;
}

// counts.c
void counts_estimate(struct analysis *analysis);
// Half a 95% interval for a probe's unseen calls, from where its windows happened to fall.
double counts_scatter_error(const struct def_probe *probe);
struct call_estimate counts_of_row(const struct analysis *analysis,
                                   const struct total_profile *row);
void call_estimate_add(struct call_estimate *sum, struct call_estimate more);
double process_lifetime(const struct defs *defs, uint64_t id);

// corrections.c: fills `corrected` and `corrections`, and points `totals` at the former.
void corrections_apply(struct analysis *analysis);
void correction_add(struct correction *sum, const struct correction *more, double share);
struct tick_prices tick_prices_of(const struct analysis *analysis);

// derived.c
void corrections_pass_on(struct analysis *analysis);

// path_times.c: by the paths of `by_subject`, counted from 1. The caller frees them.
struct path_times *corrections_of_paths(const struct analysis *analysis);

// accuracy.c
enum accuracy accuracy_of(bool estimated, bool may_lack, bool may_exceed);
bool removal_is_material(double removed, double left);
struct verdict verdict_on(const struct analysis *analysis, double ticks, struct doubts doubts);
// Adds the unseen calls to figures that hold the counts and times, and fills in their marks.
void figures_judge(const struct analysis *analysis, const struct subject *subject,
                   const struct correction *correction, struct figures *figures);

// cost.c: the slowdown from tracing that many calls, or NAN without prices.
double trace_cost_of(const struct analysis *analysis, const struct def_region *region,
                     double calls);
