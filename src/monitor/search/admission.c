// An experiment starts when its predicted cost fits beside the others'. True ones keep their
// probes, so that their shares cover the whole phase, but give way to one that has yet to be
// tested. They go on when there is room again.
#include "monitor/search/consultant.h"

#define OVERRUN 1.5 // of the room; beyond it, as when the budget is cut, experiments are stopped

// Only the stack of a thread that waits tells which untraced function it waits in.
static bool needs_stacks(const struct experiment *experiment)
{
    return experiment->parent && experiment->hypothesis != HYPOTHESIS_CPU;
}

static double own_cost(const struct consultant *consultant, const struct experiment *experiment,
                       const struct tariff *tariff)
{
    return tariff->reading + (experiment->axis == AXIS_CALLS
                                  ? consultant->price_count(consultant->context, experiment)
                                  : 0);
}

// Returns how many are running.
static size_t add_up(struct consultant *consultant, const struct tariff *tariff)
{
    size_t running = 0;
    consultant->cost = 0;
    consultant->wants_stacks = false;
    VECTOR_EACH (each, &consultant->experiments) {
        if (!(*each)->is_running)
            continue;
        running++;
        consultant->cost += own_cost(consultant, *each, tariff);
        consultant->wants_stacks |= needs_stacks(*each);
    }
    consultant->cost += consultant->wants_stacks ? tariff->stacks : 0;
    return running;
}

void admission_stop(struct consultant *consultant, struct experiment *experiment)
{
    experiment->is_running = false;
    experiment->stopped_in = consultant->slice;
    hints_fini(&experiment->hints);
}

static bool is_waiting(const struct experiment *experiment)
{
    return !experiment->is_running &&
           (experiment->state == TRIAL_TESTING || experiment->state == TRIAL_NO_ROOM ||
            experiment->state == TRIAL_TOO_MANY);
}

// Stops the experiment that has had the longest say, since a newer one has yet to be refined. With
// `any` it stops the newest of all.
static bool stop_one(struct consultant *consultant, bool any)
{
    struct experiment *chosen = NULL;
    for (size_t i = HYPOTHESIS_LIMIT; i < consultant->experiments.count; i++) {
        struct experiment *experiment = consultant->experiments.items[i];
        if (experiment->is_running &&
            (any || (experiment->state != TRIAL_TESTING &&
                     (!chosen || experiment->started_in < chosen->started_in))))
            chosen = experiment;
    }
    if (!chosen)
        return false;
    admission_stop(consultant, chosen);
    chosen->has_given_way = chosen->state != TRIAL_TESTING;
    if (chosen->state == TRIAL_TESTING)
        consultant_set_state(consultant, chosen, TRIAL_NO_ROOM);
    return true;
}

// The one that has been stopped for longest goes on, if that takes nothing from the others.
static void resume_one(struct consultant *consultant, const struct tariff *tariff)
{
    struct experiment *chosen = NULL;
    if (add_up(consultant, tariff) >= CONSULTANT_MOST_RUNNING)
        return;
    VECTOR_EACH (each, &consultant->experiments) {
        if (!(*each)->has_given_way || (chosen && chosen->stopped_in <= (*each)->stopped_in))
            continue;
        double stacks = needs_stacks(*each) && !consultant->wants_stacks ? tariff->stacks : 0;
        if (consultant->cost + own_cost(consultant, *each, tariff) + stacks <= tariff->room)
            chosen = *each;
    }
    if (!chosen)
        return;
    chosen->is_running = true;
    chosen->has_given_way = false;
    chosen->started_in = consultant->slice;
}

static void consider(struct consultant *consultant, struct experiment *experiment,
                     const struct tariff *tariff)
{
    double own = own_cost(consultant, experiment, tariff);
    experiment->cost = own + (needs_stacks(experiment) ? tariff->stacks : 0);
    // It would gain nothing from stopping the others if those that must go on leave it no room.
    double firm = 0;
    bool needs = needs_stacks(experiment);
    VECTOR_EACH (each, &consultant->experiments) {
        bool is_firm = (*each)->is_running && (!(*each)->parent || (*each)->state == TRIAL_TESTING);
        firm += is_firm ? own_cost(consultant, *each, tariff) : 0;
        needs |= is_firm && needs_stacks(*each);
    }
    bool could_fit =
        !tariff->is_in_debt && firm + own + (needs ? tariff->stacks : 0) <= tariff->room;
    enum trial_state state = TRIAL_NO_ROOM;
    while (could_fit) {
        size_t running = add_up(consultant, tariff);
        double more = consultant->wants_stacks ? own : experiment->cost;
        state = consultant->cost + more > tariff->room ? TRIAL_NO_ROOM
                : running >= CONSULTANT_MOST_RUNNING   ? TRIAL_TOO_MANY
                                                       : TRIAL_TESTING;
        if (state == TRIAL_TESTING || !stop_one(consultant, false))
            break;
    }
    consultant_set_state(consultant, experiment, state);
    experiment->is_running = state == TRIAL_TESTING;
    experiment->started_in = consultant->slice;
}

void admission_review(struct consultant *consultant, const struct tariff *tariff)
{
    do
        add_up(consultant, tariff);
    while (consultant->cost > OVERRUN * tariff->room &&
           (stop_one(consultant, false) || stop_one(consultant, true)));

    for (size_t i = 0; i < HYPOTHESIS_LIMIT; i++)
        consultant->experiments.items[i]->cost = tariff->reading;
    bool any_waits = false, tests_code = false;
    VECTOR_EACH (each, &consultant->experiments) {
        struct experiment *experiment = *each;
        if (is_waiting(experiment))
            consider(consultant, experiment, tariff);
        any_waits |= is_waiting(experiment);
        tests_code |= experiment->is_running && experiment->state == TRIAL_TESTING &&
                      experiment->hypothesis == HYPOTHESIS_CPU && experiment->parent &&
                      experiment->axis != AXIS_CALLS;
    }
    if (!tariff->is_in_debt && !any_waits)
        resume_one(consultant, tariff);
    add_up(consultant, tariff);
    consultant->wants_samples = tests_code && !any_waits && !tariff->is_in_debt &&
                                consultant->cost + tariff->samples <= tariff->room;
    consultant->cost += consultant->wants_samples ? tariff->samples : 0;
}
