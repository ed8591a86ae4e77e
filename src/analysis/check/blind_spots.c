// Why a recording may not show an event that a rule names.
#include "analysis/check/judge.h"

#define GROUPS_OF_WAITS \
    (GROUP_BIT(CONDITION) | GROUP_BIT(BARRIER) | GROUP_BIT(SEMAPHORE) | GROUP_BIT(FUTEX))

static bool was_watched(const struct defs *defs, const char *glob)
{
    VECTOR_EACH (row, &defs->watched) {
        WEFT_SCOPED(memory_drop) char *names = memory_text(row->names);
        for (char *rest = names, *name; (name = strsep(&rest, "\n"));)
            if (*name && selection_glob_matches(glob, name))
                return true;
    }
    return false;
}

static const char *calls_missing(struct inspection *inspection, const char *glob, bool returns_too)
{
    const struct defs *defs = inspection->defs;
    const struct omissions *lacks = &inspection->lacks;
    bool is_known = false;
    for (uint32_t id = 1; id < defs->regions.count; id++) {
        const struct def_region *region = &defs->regions.items[id];
        if (!sightings_name_fits(inspection, glob, DEFS_REGION, id))
            continue;
        if (lacks->regions[id] || (region->group && lacks->groups_out >> region->group & 1))
            return inspection_printf(inspection, "some calls of %s have no events%s", region->name,
                                     defs_run(defs)->budget_ppm ? "; record with --budget off"
                                                                : "");
        if (returns_too && lacks->returns[id])
            return inspection_printf(inspection, "the returns of %s cannot be caught",
                                     region->name);
        is_known |= lacks->entered[id];
    }
    VECTOR_EACH (skipped, &defs->skipped)
        if (skipped > defs->skipped.items && selection_glob_matches(glob, skipped->name))
            return inspection_printf(inspection, "%s could not be probed: %s", skipped->name,
                                     skipped->reason);
    // A call that never showed may have been made while its hooks were out.
    if (is_known || (was_watched(defs, glob) && !lacks->groups_out))
        return NULL;
    return inspection_printf(
        inspection,
        "no function that matches '%s' is known to have had a probe: it may be "
        "misspelt or inlined, or need --functions%s",
        glob, defs_run(defs)->budget_ppm ? " and --budget off" : "");
}

// Only a global variable has a name, and only if the program has symbols.
static const char *name_missing(struct inspection *inspection, const char *glob,
                                const enum defs_table *tables)
{
    if (!glob || selection_glob_matches(glob, ""))
        return NULL;
    for (; *tables; tables++)
        for (uint32_t id = 1; id < defs_count(inspection->defs, *tables); id++)
            if (sightings_name_fits(inspection, glob, *tables, id))
                return NULL;
    return inspection_printf(inspection, "nothing that the run used is named '%s'", glob);
}

static const char *records_missing(struct inspection *inspection, enum verb verb, const char *glob)
{
    uint32_t groups = GROUPS_OF_EXCHANGES;
    enum defs_table tables[3] = {DEFS_OBJECT, DEFS_WINDOW, 0};
    const char *calls = "calls that communicate";
    if (verb == VERB_LOCK || verb == VERB_UNLOCK) {
        groups = GROUPS_OF_LOCKS | GROUP_BIT(CONDITION) | GROUP_BIT(RMA);
        calls = "calls on locks";
    } else if (verb == VERB_WAIT || verb == VERB_NOTIFY) {
        groups = GROUPS_OF_WAITS;
        calls = "waits and notifications";
    } else if (verb == VERB_READ || verb == VERB_WRITE) {
        groups = verb == VERB_READ ? GROUP_BIT(READ) : GROUP_BIT(WRITE);
        calls = "I/O calls";
    } else {
        groups = verb == VERB_VALUE ? 0 : groups;
        tables[0] = verb == VERB_VALUE ? DEFS_TEXT : DEFS_COMMUNICATOR;
    }
    const char *why = omissions_within(inspection, groups, calls);
    return why ? why : name_missing(inspection, glob, tables);
}

static void keep_first(const char **kept, const char *why)
{
    *kept = *kept ? *kept : why;
}

struct blind_spots blind_spots_of(struct inspection *inspection, const struct event_choice *event)
{
    struct blind_spots spots = {inspection->lacks.holes, NULL};
    VECTOR_EACH (pattern, &event->patterns) {
        keep_first(&spots.misses,
                   pattern->verb <= VERB_LEAVE
                       ? calls_missing(inspection, pattern->glob, pattern->verb == VERB_LEAVE)
                       : records_missing(inspection, pattern->verb, pattern->glob));
        VECTOR_EACH (condition, &pattern->conditions) {
            const char **kept = condition->negated ? &spots.excess : &spots.misses;
            if (condition->kind == CONDITION_WHERE)
                continue;
            keep_first(kept, inspection->lacks.holes);
            keep_first(kept, condition->kind == CONDITION_IN
                                 ? calls_missing(inspection, condition->glob, true)
                                 : records_missing(inspection, VERB_LOCK, condition->glob));
        }
    }
    return spots;
}
