#include "monitor/search/consultant.h"

#include <math.h>

// Paradyn's, and the same for the two that it lacks.
static const double thresholds[HYPOTHESIS_LIMIT] = {0.3, 0.2, 0.2, 0.2, 0.2};

#define HYSTERESIS 0.05  // of its threshold, by which a verdict's 95% interval may cross it
#define PATIENCE 48      // readings, after which an experiment without a verdict says so
#define COUNT_DOUBT 0.25 // of a rate of calls, which counting them disturbs
#define SETTLED_GAP 4    // slices between two looks at an experiment that has its verdict
#define LEAST_PHASE 4    // slices
#define BRIEF_PHASE_HOLDS 4
#define MOST_PHASES 200

static uint64_t child_key(uint32_t parent, enum axis axis, uint32_t place)
{
    return (uint64_t)parent << 40 | (uint64_t)axis << 32 | place;
}

struct experiment *consultant_child(const struct consultant *consultant,
                                    const struct experiment *parent, enum axis axis, uint32_t place)
{
    uint64_t id = map_get(&consultant->children, child_key(parent->id, axis, place));
    return id ? consultant->experiments.items[id - 1] : NULL;
}

static struct experiment *add_experiment(struct consultant *consultant, enum hypothesis hypothesis,
                                         double threshold)
{
    struct experiment *experiment = NEW(struct experiment);
    *experiment = (struct experiment){.id = (uint32_t)consultant->experiments.count + 1,
                                      .hypothesis = hypothesis,
                                      .threshold = threshold,
                                      .proposed_in = consultant->slice,
                                      .proposed = consultant->now,
                                      .decided = consultant->now};
    vector_push(&consultant->experiments, experiment);
    return experiment;
}

struct experiment *consultant_propose(struct consultant *consultant,
                                      const struct experiment *parent, enum axis axis,
                                      uint32_t place, double threshold)
{
    struct experiment *child = add_experiment(consultant, parent->hypothesis, threshold);
    child->parent = parent->id;
    child->axis = axis;
    child->busiest = parent->busiest;
    memcpy(child->focus, parent->focus, sizeof child->focus);
    child->focus[axis] = place;
    map_put(&consultant->children, child_key(parent->id, axis, place), child->id);
    return child;
}

void consultant_set_state(struct consultant *consultant, struct experiment *experiment,
                          enum trial_state state)
{
    if (state == experiment->state)
        return;
    if (state == TRIAL_TRUE && !experiment->found)
        experiment->found = consultant->now;
    if (state == TRIAL_FALSE && !experiment->refuted)
        experiment->refuted = consultant->now;
    experiment->state = state;
    experiment->decided = state == TRIAL_TRUE    ? experiment->found
                          : state == TRIAL_FALSE ? experiment->refuted
                                                 : consultant->now;
}

void consultant_defer(struct consultant *consultant, struct experiment *experiment,
                      enum trial_state reason)
{
    admission_stop(consultant, experiment);
    consultant_set_state(consultant, experiment, reason);
}

static void begin_phase(struct consultant *consultant, uint32_t slice, uint64_t begin)
{
    consultant->phase = (struct phase){consultant->phase.number + 1, slice, begin, 0};
    for (enum hypothesis each = 0; each < HYPOTHESIS_LIMIT; each++) {
        struct experiment *root = add_experiment(consultant, each, thresholds[each]);
        root->is_running = true; // they need no probes, and they tell when the phase ends
        root->proposed = begin;
        root->proposed_in = slice;
    }
}

void consultant_start(struct consultant *consultant, uint64_t now)
{
    consultant->now = now;
    begin_phase(consultant, 0, now);
}

static bool is_in_scope(const struct experiment *experiment, const struct observation *seen)
{
    const uint32_t *focus = experiment->focus;
    return (!focus[AXIS_PROCESS] || focus[AXIS_PROCESS] == seen->at[AXIS_PROCESS]) &&
           (!focus[AXIS_THREAD] || focus[AXIS_THREAD] == seen->at[AXIS_THREAD]);
}

static bool is_in_focus(const struct consultant *consultant, const struct experiment *experiment,
                        const struct observation *seen)
{
    static const enum axis plain[] = {AXIS_FUNCTION, AXIS_MODULE, AXIS_OBJECT, AXIS_CAUSE,
                                      AXIS_TASK};
    const uint32_t *focus = experiment->focus;
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        if (focus[plain[i]] && focus[plain[i]] != seen->at[plain[i]])
            return false;
    return (!focus[AXIS_PATH] ||
            paths_begin_with(consultant->paths, seen->at[AXIS_PATH], focus[AXIS_PATH])) &&
           (!focus[AXIS_LINE] ||
            focus[AXIS_LINE] == consultant->line_of(consultant->context, seen->at[AXIS_LINE]));
}

static void read_count(const struct consultant *consultant, struct experiment *experiment,
                       const struct reading *slice, double counted_ticks)
{
    struct call_count count = experiment->count;
    if (!count.process || !(slice->total > 0))
        return;
    experiment->count = (struct call_count){0};
    experiment->waiting += (count.waiting - experiment->waiting) / ++experiment->counts;
    // To drop the slices whose few samples missed the function would make its calls seem long.
    double amount =
        experiment->unmatched_calls + count.rate * slice->ticks * consultant->small_call_ticks;
    experiment->unmatched_calls = counted_ticks > 0 ? 0 : amount;
    trend_add(&experiment->calls, (struct reading){slice->slice, amount, counted_ticks,
                                                   COUNT_DOUBT * amount, .ticks = slice->ticks});
}

static struct reading take_reading(struct consultant *consultant, struct experiment *experiment,
                                   const struct observations *evidence, double ticks)
{
    struct reading reading = {consultant->slice, .ticks = ticks + experiment->unread_ticks};
    double in_counted = 0, lead = 0;
    const uint32_t *focus = experiment->focus;
    bool is_placed =
        experiment->hypothesis == HYPOTHESIS_CPU &&
        (focus[AXIS_MODULE] || focus[AXIS_FUNCTION] || focus[AXIS_PATH] || focus[AXIS_TASK]);
    VECTOR_EACH (seen, evidence) {
        if (!is_in_scope(experiment, seen))
            continue;
        bool is_of_kind = experiment->hypothesis == HYPOTHESIS_SMALL
                              ? seen->is_small
                              : cause_hypothesis(seen->at[AXIS_CAUSE]) == experiment->hypothesis;
        bool matches = is_of_kind && is_in_focus(consultant, experiment, seen);
        refine_note(consultant, experiment, seen, matches);
        if (seen->sighting == (is_placed ? SIGHTING_UNPLACED : SIGHTING_PLACED)) {
            // Its time is yet to come, and could all be here.
            reading.grain = is_placed ? fmax(reading.grain, seen->ticks) : reading.grain;
            continue;
        }
        reading.total += seen->ticks;
        // Samples only place running time. What is unsure of a wait may have been running instead.
        bool is_running = seen->at[AXIS_CAUSE] == CAUSE_RUNNING;
        if (is_running ? is_placed
                       : is_of_kind || experiment->hypothesis == HYPOTHESIS_CPU ||
                             experiment->hypothesis == HYPOTHESIS_SMALL)
            reading.grain = fmax(reading.grain, seen->grain);
        if (!matches)
            continue;
        reading.amount += seen->ticks;
        reading.doubt += seen->doubt;
        reading.operations += seen->operations;
        reading.bytes += seen->bytes;
        in_counted += seen->at[AXIS_PROCESS] == experiment->count.process ? seen->ticks : 0;
        // A running vote, which any process with most of the time wins.
        lead += seen->at[AXIS_PROCESS] == experiment->busiest ? seen->ticks : -seen->ticks;
        if (lead < 0) {
            lead = -lead;
            experiment->busiest = seen->at[AXIS_PROCESS];
        }
    }
    experiment->unread_ticks = reading.total > 0 ? 0 : reading.ticks;
    trend_add(&experiment->shares, reading);
    read_count(consultant, experiment, &reading, in_counted);
    return reading;
}

static enum trial_state verdict_on(const struct measure *measure, double threshold,
                                   enum trial_state before)
{
    if (measure->low >= threshold ||
        (before == TRIAL_TRUE && measure->share - measure->error >= (1 - HYSTERESIS) * threshold))
        return TRIAL_TRUE;
    if (measure->high < threshold ||
        (before == TRIAL_FALSE && measure->share + measure->error < (1 + HYSTERESIS) * threshold))
        return TRIAL_FALSE;
    return TRIAL_TESTING;
}

static enum trial_state judge(struct experiment *experiment, enum trial_state before)
{
    experiment->measure = trend_measure(&experiment->shares);
    struct measure *smallness = &experiment->smallness;
    *smallness = trend_measure(&experiment->calls);
    // Most windows may see no call and a few very many, so this bound is on a logarithmic scale.
    if (smallness->share > 0)
        smallness->low = smallness->share * exp(smallness->low / smallness->share - 1);
    enum trial_state state = verdict_on(&experiment->measure, experiment->threshold, before);
    size_t readings = experiment->shares.readings.count;
    if (experiment->axis == AXIS_CALLS && state != TRIAL_FALSE) {
        // A call is no larger for its waits for a CPU.
        enum trial_state calls =
            verdict_on(&experiment->smallness, 1 - experiment->waiting, before);
        state = calls == TRIAL_TRUE ? state : calls;
        readings = experiment->calls.readings.count;
    }
    bool had_verdict = experiment->found || experiment->refuted;
    return state == TRIAL_TESTING && (readings >= PATIENCE || had_verdict) ? TRIAL_TOO_CLOSE
                                                                           : state;
}

static bool has_verdict(enum trial_state state)
{
    return state == TRIAL_TRUE || state == TRIAL_FALSE;
}

static void review(struct consultant *consultant, struct experiment *experiment)
{
    if (has_verdict(experiment->state) && consultant->slice % SETTLED_GAP)
        return;
    enum trial_state state = judge(experiment, experiment->state);
    consultant_set_state(consultant, experiment, state);
    // A count is dear, and one that has told its story has no more to tell.
    if (experiment->parent &&
        (state == TRIAL_FALSE || (experiment->axis == AXIS_CALLS && state == TRIAL_TRUE)))
        admission_stop(consultant, experiment);
}

// The phase's verdicts are those that its own slices bear out, up to the one `cut`.
static void end_phase(struct consultant *consultant, uint32_t cut, uint64_t end,
                      enum trial_state unfinished, struct trend later[HYPOTHESIS_LIMIT])
{
    consultant->phase.end = end;
    VECTOR_EACH (each, &consultant->experiments) {
        struct experiment *experiment = *each;
        trend_cut(&experiment->shares, cut,
                  later && !experiment->parent ? &later[experiment->hypothesis] : NULL);
        trend_cut(&experiment->calls, cut, NULL);
        experiment->is_withdrawn = experiment->parent && experiment->proposed_in >= cut;
        enum trial_state before = experiment->found && experiment->found <= end ? TRIAL_TRUE
                                  : experiment->refuted && experiment->refuted <= end
                                      ? TRIAL_FALSE
                                      : TRIAL_TESTING;
        enum trial_state state = judge(experiment, before);
        if (experiment->shares.readings.count < TREND_LEAST_READINGS)
            state = TRIAL_TESTING;
        if (state == TRIAL_TESTING)
            state = experiment->state > TRIAL_FALSE ? experiment->state : unfinished;
        consultant_set_state(consultant, experiment, state);
        experiment->decided = experiment->decided < end ? experiment->decided : end;
        experiment->is_running = false;
    }
    consultant->end_phase(consultant->context);
    VECTOR_EACH (each, &consultant->experiments) {
        trend_fini(&(*each)->shares);
        trend_fini(&(*each)->calls);
        hints_fini(&(*each)->hints);
        free(*each);
    }
    vector_fini(&consultant->experiments);
    map_fini(&consultant->children);
}

// Work that moves from one thread to another is no new phase.
static uint32_t find_change(const struct consultant *consultant, size_t hold)
{
    VECTOR_EACH (each, &consultant->experiments) {
        const struct experiment *experiment = *each;
        if (!experiment->is_running || (experiment->parent && !experiment->found) ||
            experiment->axis > AXIS_FUNCTION || experiment->focus[AXIS_PROCESS] ||
            experiment->focus[AXIS_THREAD])
            continue;
        uint32_t slice = trend_find_change(
            &experiment->shares, consultant->is_wary ? consultant->hold : LEAST_PHASE, hold);
        if (slice && consultant->slice - slice < COUNT_OF(consultant->slice_begins))
            return slice;
    }
    return 0;
}

static void start_again(struct consultant *consultant, uint32_t slice)
{
    uint64_t begin = consultant->slice_begins[slice % COUNT_OF(consultant->slice_begins)];
    // Phases that come and go like this are more likely the steps of one loop.
    if (consultant->phase.number > 1 &&
        slice - consultant->phase.first_slice < BRIEF_PHASE_HOLDS * consultant->hold) {
        consultant->hold = 2 * consultant->hold < CONSULTANT_MOST_HOLD ? 2 * consultant->hold
                                                                       : CONSULTANT_MOST_HOLD;
        consultant->is_wary = true;
    }
    struct trend later[HYPOTHESIS_LIMIT] = {0};
    end_phase(consultant, slice, begin, TRIAL_PHASE_ENDED, later);
    begin_phase(consultant, slice, begin);
    for (enum hypothesis each = 0; each < HYPOTHESIS_LIMIT; each++) {
        consultant->experiments.items[each]->shares = later[each];
        review(consultant, consultant->experiments.items[each]);
    }
}

void consultant_step(struct consultant *consultant, const struct observations *evidence,
                     const struct tariff *tariff, uint64_t now)
{
    double ticks = fmax((double)now - (double)consultant->now, 1);
    consultant->slice_begins[++consultant->slice % COUNT_OF(consultant->slice_begins)] =
        consultant->now;
    consultant->now = now;
    // A place is tested only on slices after those that suggested it.
    for (size_t i = 0, count = consultant->experiments.count; i < count; i++) {
        struct experiment *experiment = consultant->experiments.items[i];
        if (!experiment->is_running)
            continue;
        struct reading reading = take_reading(consultant, experiment, evidence, ticks);
        review(consultant, experiment);
        if (experiment->is_running)
            refine_propose(consultant, experiment, &reading);
    }
    bool may_change = consultant->slice % 2 == 0 && consultant->phase.number < MOST_PHASES;
    uint32_t change = may_change ? find_change(consultant, consultant->hold) : 0;
    if (change)
        start_again(consultant, change);
    admission_review(consultant, tariff);
}

void consultant_finish(struct consultant *consultant, uint64_t now)
{
    // No later slice will show whether a last change was to last.
    uint32_t change = consultant->is_wary ? 0 : find_change(consultant, TREND_LEAST_READINGS);
    if (change)
        start_again(consultant, change);
    consultant->now = now;
    end_phase(consultant, UINT32_MAX, now, TRIAL_RUN_ENDED, NULL);
    consultant->cost = 0;
    consultant->wants_stacks = consultant->wants_samples = false;
}
