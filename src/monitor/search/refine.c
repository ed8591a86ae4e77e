// Refining along every axis at once would test each combination of places, and say the same thing
// many times. So the axes form chains, and time passes on to a later axis only where no place on an
// earlier one accounts for it.
#include "monitor/search/consultant.h"

#include <math.h>

#define THRESHOLD 0.1 // of every place but a process or a thread
// Of that: the share that makes a place worth a test, and the one that does so after a few slices.
#define WORTH_TESTING 0.7
#define PLAIN_TO_SEE 2.0
// A process or a thread must exceed the share of all by this part of it, and by THRESHOLD.
#define STANDING_OUT 0.25
#define MOST_THRESHOLD 0.97
#define LEAST_PRESENCE 0.4 // of the time, for which it must have been observed
#define LEAST_SLICES 3
#define ENOUGH_SLICES 6
#define MOST_SLICES 24
#define MOST_OUTLIERS 4 // that are proposed at one time
#define MOST_EXPERIMENTS 1000
#define RETRIAL_SLICES 8

#define BIT(axis) (1u << (axis))
#define CHAIN (BIT(AXIS_CAUSE) | BIT(AXIS_OBJECT) | BIT(AXIS_MODULE) | BIT(AXIS_FUNCTION))
#define MACHINE (BIT(AXIS_PROCESS) | BIT(AXIS_THREAD))

// Those along which it is refined if it is true.
static unsigned axes_of(const struct experiment *experiment)
{
    const uint32_t *focus = experiment->focus;
    unsigned machine = focus[AXIS_THREAD] ? 0 : focus[AXIS_PROCESS] ? BIT(AXIS_THREAD) : MACHINE;
    unsigned chain = experiment->hypothesis == HYPOTHESIS_CPU
                         ? BIT(AXIS_MODULE) | BIT(AXIS_FUNCTION) | BIT(AXIS_PATH)
                         : CHAIN | BIT(AXIS_PATH);
    if (!experiment->parent || experiment->is_lead)
        return chain | machine | BIT(AXIS_TASK);
    if (experiment->axis == AXIS_FUNCTION)
        return BIT(AXIS_PATH) | BIT(AXIS_LINE) | machine | BIT(AXIS_TASK);
    if (experiment->axis < AXIS_FUNCTION)
        return chain & ~(BIT(experiment->axis + 1) - 1);
    return experiment->axis == AXIS_PROCESS ? machine : 0;
}

static struct hint *hint_at(struct hints *hints, enum axis axis, uint32_t place)
{
    uint64_t key = (uint64_t)axis << 32 | place, index = map_get(&hints->by_place, key);
    if (!index) {
        vector_push(&hints->all, (struct hint){axis, place, 0, 0});
        map_put(&hints->by_place, key, index = hints->all.count);
    }
    return &hints->all.items[index - 1];
}

static bool accounts_for_its_time(const struct experiment *child)
{
    return child && child->state != TRIAL_FALSE &&
           (child->state != TRIAL_TOO_CLOSE ||
            child->measure.share > PLAIN_TO_SEE * child->threshold);
}

// Returns whether a child accounts for the time.
static bool note(const struct consultant *consultant, struct experiment *experiment, enum axis axis,
                 uint32_t place, double amount, double total)
{
    if (!place)
        return false;
    struct hint *hint = hint_at(&experiment->hints, axis, place);
    hint->amount += amount;
    hint->total += total;
    return accounts_for_its_time(consultant_child(consultant, experiment, axis, place));
}

static void note_path(const struct consultant *consultant, struct experiment *experiment,
                      uint32_t path, double ticks)
{
    // A path of one function says no more than the thread's start does.
    for (; paths_get(consultant->paths, path).depth > 1;
         path = paths_get(consultant->paths, path).parent)
        if (note(consultant, experiment, AXIS_PATH, path, ticks, 0))
            return;
}

void refine_note(struct consultant *consultant, struct experiment *experiment,
                 const struct observation *seen, bool matches)
{
    unsigned axes = axes_of(experiment);
    if (experiment->state == TRIAL_FALSE)
        axes &= MACHINE;
    if (seen->sighting == (experiment->focus[AXIS_FUNCTION] ? SIGHTING_UNPLACED : SIGHTING_PLACED))
        axes &= ~MACHINE;
    for (enum axis axis = AXIS_PROCESS; axis <= AXIS_THREAD; axis++)
        if (axes & BIT(axis) && note(consultant, experiment, axis, seen->at[axis],
                                     matches ? seen->ticks : 0, seen->ticks))
            break;
    if (!matches || seen->sighting == SIGHTING_UNPLACED)
        return;
    if (axes & BIT(AXIS_TASK))
        note(consultant, experiment, AXIS_TASK, seen->at[AXIS_TASK], seen->ticks, 0);
    if (axes & BIT(AXIS_LINE) && experiment->state == TRIAL_TRUE)
        note(consultant, experiment, AXIS_LINE,
             consultant->line_of(consultant->context, seen->at[AXIS_LINE]), seen->ticks, 0);
    for (enum axis axis = AXIS_CAUSE; axis <= AXIS_FUNCTION; axis++)
        if (axes & BIT(axis) && note(consultant, experiment, axis, seen->at[axis], seen->ticks, 0))
            return;
    experiment->hints.rest += seen->ticks;
    if (axes & BIT(AXIS_PATH))
        note_path(consultant, experiment, seen->at[AXIS_PATH], seen->ticks);
}

// A false one gets another trial if it now looks true, after a wait that doubles each time.
static struct experiment *offer(struct consultant *consultant, const struct experiment *parent,
                                const struct hint *hint, double share, double threshold)
{
    struct experiment *child = consultant_child(consultant, parent, hint->axis, hint->place);
    if (!child)
        return consultant->experiments.count < MOST_EXPERIMENTS
                   ? consultant_propose(consultant, parent, hint->axis, hint->place, threshold)
                   : NULL;
    if (child->state != TRIAL_FALSE || share < child->threshold ||
        consultant->slice - child->stopped_in < ldexp(RETRIAL_SLICES, (int)child->retrials))
        return NULL;
    child->retrials++;
    child->refuted = 0;
    trend_fini(&child->shares);
    consultant_set_state(consultant, child, TRIAL_TESTING);
    return child;
}

// Of the paths that pass, only the longest are worth a test.
static void drop_shorter_paths(const struct consultant *consultant, struct hints *hints)
{
    VECTOR_EACH (hint, &hints->all) {
        if (hint->axis != AXIS_PATH || fabs(hint->amount) < THRESHOLD * hints->sum.total)
            continue;
        uint64_t key = (uint64_t)AXIS_PATH << 32 | paths_get(consultant->paths, hint->place).parent;
        uint64_t index = map_get(&hints->by_place, key);
        if (index)
            hints->all.items[index - 1].amount = -fabs(hints->all.items[index - 1].amount);
    }
}

static bool propose_places(struct consultant *consultant, struct experiment *experiment,
                           enum axis axis)
{
    struct hints *hints = &experiment->hints;
    // A path includes its callees, so one that leads to the functions found says nothing new.
    if (axis == AXIS_PATH && hints->rest < hints->sum.amount / 2)
        return false;
    if (axis == AXIS_PATH)
        drop_shorter_paths(consultant, hints);
    bool any = false;
    VECTOR_EACH (hint, &hints->all) {
        if (hint->axis != axis)
            continue;
        double share = hint->amount / hints->sum.total;
        hint->amount = fabs(hint->amount);
        if (share >= THRESHOLD * (hints->slices < ENOUGH_SLICES ? PLAIN_TO_SEE
                                  : axis == AXIS_PATH           ? 1
                                                                : WORTH_TESTING))
            any |= offer(consultant, experiment, hint, share, THRESHOLD) != NULL;
    }
    return any;
}

static bool propose_outliers(struct consultant *consultant, struct experiment *experiment,
                             enum axis axis, const struct reading *latest)
{
    const struct hints *hints = &experiment->hints;
    double usual = fmax(hints->sum.amount / hints->sum.total, experiment->measure.share);
    // If the hypothesis has just come to hold in general, a new thread only seems to stand out.
    if (experiment->state == TRIAL_FALSE && latest->amount > experiment->threshold * latest->total)
        return false;
    double threshold = fmax(usual + fmax(STANDING_OUT * usual, THRESHOLD), experiment->threshold);
    size_t count = 0;
    VECTOR_EACH (hint, &hints->all) {
        if (hint->axis != axis || count == MOST_OUTLIERS || threshold > MOST_THRESHOLD ||
            hint->total < LEAST_PRESENCE * hints->sum.ticks ||
            hint->amount < threshold * hint->total)
            continue;
        struct experiment *child =
            offer(consultant, experiment, hint, hint->amount / hint->total, threshold);
        if (child) {
            child->is_lead = experiment->state == TRIAL_FALSE;
            count++;
        }
    }
    return count;
}

void refine_propose(struct consultant *consultant, struct experiment *experiment,
                    const struct reading *latest)
{
    struct hints *hints = &experiment->hints;
    hints->sum.amount += latest->amount;
    hints->sum.total += latest->total;
    hints->sum.ticks += latest->total > 0 ? latest->ticks : 0;
    hints->slices += latest->total > 0;
    enum trial_state state = experiment->state;
    // A hypothesis that is near its threshold may well have a place that is over its lower one.
    bool is_refined = state == TRIAL_TRUE || (state == TRIAL_TOO_CLOSE && !experiment->parent);
    // One that is well on its way to being true need not hold up its children.
    is_refined |= state == TRIAL_TESTING &&
                  experiment->measure.share - experiment->measure.error >= experiment->threshold;
    bool is_stale = hints->slices >= MOST_SLICES;
    if (hints->slices >= LEAST_SLICES && state != TRIAL_TESTING &&
        (is_refined || state == TRIAL_FALSE))
        is_stale |= propose_outliers(consultant, experiment, AXIS_PROCESS, latest) ||
                    propose_outliers(consultant, experiment, AXIS_THREAD, latest);
    if (hints->slices >= LEAST_SLICES && is_refined) {
        bool has_proposed = false;
        for (enum axis axis = AXIS_CAUSE; axis <= AXIS_PATH && !has_proposed; axis++)
            has_proposed = propose_places(consultant, experiment, axis);
        is_stale |= has_proposed;
        is_stale |= propose_places(consultant, experiment, AXIS_LINE);
        is_stale |= propose_places(consultant, experiment, AXIS_TASK);
        if (state == TRIAL_TRUE && experiment->axis == AXIS_FUNCTION &&
            experiment->hypothesis == HYPOTHESIS_CPU &&
            !consultant_child(consultant, experiment, AXIS_CALLS, 1))
            consultant_propose(consultant, experiment, AXIS_CALLS, 1, THRESHOLD);
    }
    if (is_stale)
        hints_fini(hints);
}

void hints_fini(struct hints *hints)
{
    vector_fini(&hints->all);
    map_fini(&hints->by_place);
    *hints = (struct hints){0};
}
