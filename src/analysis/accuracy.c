// How each figure stands to the truth, and its error.
#include "analysis/pass.h"

#define MATERIAL_SHARE 0.05 // of a figure: with less taken out, its error is about 1% at most

const char *accuracy_word(enum accuracy accuracy)
{
    static const char *const words[] = {"exact", "at_least", "at_most", "estimate", "unbounded"};
    return words[accuracy];
}

enum accuracy accuracy_of(bool estimated, bool may_lack, bool may_exceed)
{
    if (may_exceed)
        return may_lack ? ACCURACY_UNBOUNDED : ACCURACY_AT_MOST;
    if (may_lack)
        return ACCURACY_AT_LEAST;
    return estimated ? ACCURACY_ESTIMATE : ACCURACY_EXACT;
}

bool removal_is_material(double removed, double left)
{
    return removed > MATERIAL_SHARE * left;
}

// A time that may hold a little of untraced calls into runtimes is still a fair estimate.
static struct doubts weigh_untraced(double ticks, struct doubts doubts)
{
    if (doubts.untraced > MATERIAL_SHARE * ticks)
        doubts.may_exceed = true;
    else
        doubts.doubt += doubts.untraced;
    return doubts;
}

struct verdict verdict_on(const struct analysis *analysis, double ticks, struct doubts doubts)
{
    doubts = weigh_untraced(ticks, doubts);
    if (doubts.sampled)
        doubts.variance += (ticks + analysis->sample_period) * analysis->sample_period;
    bool has_error = !doubts.sampled || analysis->sample_period > 0;
    bool estimated = doubts.sampled || doubts.variance > 0 || doubts.doubt > 0 ||
                     doubts.excess > 0 || removal_is_material(doubts.removed, ticks);
    double error = Z_95 * sqrt(fmax(doubts.variance, 0)) + doubts.doubt + doubts.excess +
                   PRICE_ERROR * doubts.removed;
    return (struct verdict){
        .accuracy =
            accuracy_of(estimated, doubts.may_lack, doubts.may_exceed || doubts.excess > ticks / 2),
        .error_s = estimated && has_error ? error * analysis->tick_s : NAN,
        .removed_s = doubts.removed >= 1 ? doubts.removed * analysis->tick_s : NAN};
}

void figures_judge(const struct analysis *analysis, const struct subject *subject,
                   const struct correction *correction, struct figures *figures)
{
    const struct call_estimate *unseen = &correction->unseen;
    bool lacks_calls = unseen->lacking || subject->cut || analysis->scope->has_losses;
    figures->unseen_calls = ticks_from(unseen->calls);
    figures->calls += figures->unseen_calls;
    lacks_calls |= unseen->estimated && !figures->unseen_calls; // only the calls that were seen
    figures->calls_accuracy = accuracy_of(unseen->estimated, lacks_calls, false);
    figures->calls_exact = figures->calls_accuracy == ACCURACY_EXACT;
    figures->calls_error = unseen->estimated ? sqrt(unseen->squares) + unseen->doubt : NAN;
    uint64_t without_time = figures->untimed_calls + figures->untraced_calls -
                            figures->summed_calls + figures->unseen_calls;
    figures->time_coverage = without_time ? 1 - (double)without_time / (double)figures->calls : NAN;
    figures->all_timed =
        figures->calls_exact && !without_time && !subject->total_short && !(correction->weight > 0);

    // Samples make up for a function's untraced calls, as far as they reach.
    figures->samples = ticks_from(correction->samples);
    figures->sample_coverage =
        correction->weight > 0 ? correction->covered / correction->weight : NAN;
    bool may_lack = !figures->all_timed;
    if (figures->sample_coverage >= FULL_COVERAGE)
        may_lack = analysis->scope->has_losses || subject->total_short || figures->untimed_calls;

    struct verdict self =
        verdict_on(analysis, figures->self_s / analysis->tick_s,
                   (struct doubts){.variance = correction->self_variance,
                                   .doubt = correction->self_doubt + correction->summed_doubt,
                                   .excess = correction->excess,
                                   .removed = correction->self_removed,
                                   .may_lack = may_lack,
                                   .sampled = subject->switched_unseen,
                                   .untraced = subject->untraced_inside});
    struct verdict total = verdict_on(analysis, figures->total_s / analysis->tick_s,
                                      (struct doubts){.variance = correction->total_variance,
                                                      .removed = correction->total_removed,
                                                      .may_lack = may_lack,
                                                      .sampled = subject->switched_unseen});
    figures->self_verdict = self;
    figures->total_verdict = total;
    figures->total_exact = total.accuracy == ACCURACY_EXACT;
    figures->times_exact = figures->total_exact && self.accuracy == ACCURACY_EXACT;
}
