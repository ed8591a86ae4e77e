// The changes that the user asked about.
#include "analysis/diagnosis/inquiry.h"
#include "base/words.h"

#include <inttypes.h>
#include <stdio.h>

_Static_assert(MOST_CHANGES <= CONTEXT_OWN_BITS && MOST_CHANGES < LANES,
               "each change has a bit of the context and a lane");

bool predictions_mark_regions(const struct inquiry *inquiry, uint8_t *contexts,
                              struct weft_error *err)
{
    const struct diagnosis_options *options = inquiry->options;
    if (options->change_count > MOST_CHANGES)
        return weft_fail(err, WEFT_ERR_USAGE, "at most %d changes can be tried at once",
                         MOST_CHANGES);
    for (size_t i = 0; i < options->change_count; i++) {
        const struct change *change = &options->changes[i];
        if (change->kind != CHANGE_FASTER && change->kind != CHANGE_BALANCE)
            continue;
        bool found = false;
        for (size_t region = 1; region < inquiry->defs->regions.count; region++) {
            if (selection_region_matches(inquiry->defs, change->glob, region)) {
                contexts[region] |= (uint8_t)(1u << i);
                found = true;
            }
        }
        if (!found)
            return weft_fail(err, WEFT_ERR_USAGE,
                             "no function or region matches '%s'; 'weft report --show "
                             "functions,regions' lists them",
                             change->glob);
    }
    return true;
}

// A lock goes by its name, its address or its type, and a window's by the word "window".
static bool lock_matches(const struct inquiry *inquiry, const char *glob, uint32_t object)
{
    if (object >= OBJECT_OF_WINDOW)
        return selection_glob_matches(glob, "window") ||
               selection_glob_matches(
                   glob,
                   text_or_null(inquiry->defs->windows.items[object - OBJECT_OF_WINDOW].name));
    const struct def_object *row = &inquiry->defs->objects.items[object];
    char address[24];
    snprintf(address, sizeof address, "0x%" PRIx64, row->address);
    return object_is_lock(row->type) && (selection_glob_matches(glob, text_or_null(row->name)) ||
                                         selection_glob_matches(glob, address) ||
                                         selection_glob_matches(glob, object_word(row->type)));
}

static bool free_locks(const struct inquiry *inquiry, const char *glob, struct scenario *scenario,
                       struct weft_error *err)
{
    for (uint32_t object = 1; object < inquiry->defs->objects.count; object++)
        if (lock_matches(inquiry, glob, object))
            map_put(&scenario->free_locks, object, 1);
    for (uint32_t window = 1; window < inquiry->defs->windows.count; window++)
        if (lock_matches(inquiry, glob, OBJECT_OF_WINDOW + window))
            map_put(&scenario->free_locks, OBJECT_OF_WINDOW + window, 1);
    return scenario->free_locks.count ||
           weft_fail(err, WEFT_ERR_USAGE,
                     "no lock matches '%s'; 'weft report --show locks' lists them", glob);
}

// A runtime's call inside a function gets faster only if it is named itself.
static void choose_activities(const struct inquiry *inquiry, size_t index,
                              struct scenario *scenario)
{
    const struct change *change = &inquiry->options->changes[index];
    size_t count = inquiry->course.activities.count;
    scenario->activities = memory_zeroed(count, sizeof(bool));
    for (uint32_t id = 0; id < count; id++) {
        const struct activity *activity = activity_of(inquiry, id);
        scenario->activities[id] =
            activity->context >> index & 1 && activity->context & CONTEXT_SELECTED &&
            (effort_is_useful(activity->effort) ||
             (change->kind == CHANGE_FASTER &&
              selection_glob_matches(change->glob,
                                     inquiry->defs->regions.items[activity->leaf].name)));
    }
}

bool predictions_plan(struct inquiry *inquiry, struct scenario *scenarios, struct weft_error *err)
{
    for (size_t i = 0; i < inquiry->options->change_count; i++) {
        const struct change *change = &inquiry->options->changes[i];
        struct scenario *scenario = &scenarios[1 + i];
        scenario->ideal_network = change->kind == CHANGE_IDEAL_NETWORK;
        if (change->kind == CHANGE_FREE_LOCK && !free_locks(inquiry, change->glob, scenario, err))
            return false;
        if (change->kind == CHANGE_FASTER || change->kind == CHANGE_BALANCE)
            choose_activities(inquiry, i, scenario);
        if (change->kind == CHANGE_FASTER) {
            scenario_scale(inquiry, scenario, 1 - change->percent / 100);
        } else if (change->kind == CHANGE_BALANCE) {
            WEFT_SCOPED(sharing_fini)
            struct sharing sharing = sharing_of(inquiry, inquiry->loads.items, inquiry->loads.count,
                                                scenario->activities);
            scenario_balance(inquiry, scenario, &sharing);
        }
    }
    return true;
}

static const char *describe(struct report *report, const struct change *change)
{
    switch (change->kind) {
    case CHANGE_FASTER:
        return report_printf(report, "%s takes %g%% less time", change->glob, change->percent);
    case CHANGE_BALANCE:
        return report_printf(report, "%s is balanced", change->glob);
    case CHANGE_FREE_LOCK:
        return report_printf(report, "nobody waits for %s", change->glob);
    default:
        return "the network is ideal";
    }
}

void predictions_fill(struct inquiry *inquiry, const struct scenario *scenarios)
{
    static const char *const words[] = {[CHANGE_FASTER] = "faster",
                                        [CHANGE_BALANCE] = "balance",
                                        [CHANGE_FREE_LOCK] = "free_lock",
                                        [CHANGE_IDEAL_NETWORK] = "ideal_network"};
    struct report *report = inquiry->report;
    struct baseline baseline = baseline_of(inquiry, &scenarios[LANE_AS_IS]);
    for (size_t i = 0; i < inquiry->options->change_count; i++) {
        const struct change *change = &inquiry->options->changes[i];
        double gain_s = (scenarios[LANE_AS_IS].end - scenarios[1 + i].end) * baseline.tick_s;
        vector_push(
            &report->diagnosis.predictions,
            (struct prediction_row){
                .change = words[change->kind],
                .subject = change->glob ? report_keep(report, memory_text(change->glob)) : NULL,
                .text = describe(report, change),
                .percent = change->kind == CHANGE_FASTER ? change->percent : NAN,
                .baseline_s = baseline.run_s,
                .predicted_s = baseline.run_s - gain_s,
                .gain_s = gain_s});
    }
}
