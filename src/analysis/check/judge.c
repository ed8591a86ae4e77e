// The verdict on each rule. A rule is broken only by events that are there, or by the absence of
// events that could not have been missed; it holds on the same terms; and else it is unknown.
#include "analysis/check/judge.h"

#include "base/words.h"

struct state {            // of one rule, for the events that have one key
    struct sighting kept; // the latest OTHER; in FORM_FOLLOWS, the first SUBJECT that has no answer
    uint64_t open;        // how many such there are
    size_t fault;         // 1 + one that the next OTHER is to be added to
};

struct judge *judge_new(const struct rules *rules)
{
    struct judge *judge = NEW(struct judge);
    judge->rules = rules;
    judge->states = memory_zeroed(rules->all.count, sizeof *judge->states);
    judge->seen = memory_zeroed(rules->all.count, sizeof *judge->seen);
    judge->doubts = memory_zeroed(rules->all.count, sizeof *judge->doubts);
    VECTOR_EACH (rule, &rules->all)
        for (size_t side = 0; side < SIDE_LIMIT; side++)
            VECTOR_EACH (pattern, &rule->sides[side].patterns)
                judge->uses[pattern->verb] = true;
    return judge;
}

static const char *either(const char *first, const char *second)
{
    return first ? first : second;
}

void judge_begin(struct inspection *inspection)
{
    struct judge *judge = inspection->judge;
    for (size_t number = 0; number < judge->rules->all.count; number++) {
        const struct rule *rule = &judge->rules->all.items[number];
        struct blind_spots spots[SIDE_LIMIT] = {0};
        for (size_t side = 0; side < SIDE_LIMIT; side++)
            if (rule->sides[side].patterns.count)
                spots[side] = blind_spots_of(inspection, &rule->sides[side]);
        // More SUBJECTs can only break a rule. More of what excuses them can only keep it.
        bool has_opener = rule->form == FORM_BETWEEN;
        struct blind_spots excuse = spots[has_opener ? SIDE_CLOSER : SIDE_OTHER];
        struct blind_spots opener = has_opener ? spots[SIDE_OTHER] : (struct blind_spots){0};
        judge->doubts[number] = (struct rule_doubts){
            either(spots[SIDE_SUBJECT].excess, either(opener.excess, excuse.misses)),
            either(spots[SIDE_SUBJECT].misses, either(opener.misses, excuse.excess))};
    }
}

static void add_sighting(struct inspection *inspection, struct fault_row *fault,
                         const struct sighting *sighting, const char *remark)
{
    const char *text = sightings_describe(inspection, sighting);
    inspection_step(inspection, fault, &sighting->at,
                    remark ? inspection_printf(inspection, "%s, %s", text, remark) : text);
}

// `before` may be NULL.
static struct fault_row *add_breach(struct inspection *inspection, const struct sighting *before,
                                    const struct sighting *subject, const char *doubt)
{
    const struct judge *judge = inspection->judge;
    uint32_t number = subject->hit.rule;
    struct fault_row *fault =
        inspection_fault(inspection, CHECK_FIRST_RULE + number, "rule",
                         KEY_OF(inspection_place(inspection, &subject->at), subject->at.region),
                         either(doubt, judge->doubts[number].breach));
    if (!fault)
        return NULL;
    if (before)
        add_sighting(inspection, fault, before, NULL);
    add_sighting(inspection, fault, subject, NULL);
    fault->at = vector_last(&fault->steps)->at;
    return fault;
}

static double seconds_between(const struct inspection *inspection, uint64_t from, uint64_t to)
{
    return seconds(&inspection->analysis, to > from ? to - from : 0);
}

static void judge_before(struct inspection *inspection, const struct rule *rule,
                         struct state *state, const struct sighting *sighting)
{
    const char *subject = rule->sides[SIDE_SUBJECT].text, *other = rule->sides[SIDE_OTHER].text;
    if (sighting->hit.side == SIDE_OTHER) {
        if (state->fault)
            add_sighting(inspection, &inspection->checks->faults.items[state->fault - 1], sighting,
                         "only now");
        *state = (struct state){*sighting, 1, 0};
        return;
    }
    double gap_s = seconds_between(inspection, state->kept.at.time, sighting->at.time);
    if (state->open && gap_s <= rule->within_s)
        return;
    struct fault_row *fault =
        add_breach(inspection, state->open ? &state->kept : NULL, sighting, NULL);
    if (fault && state->open) {
        fault->text = inspection_printf(inspection, "'%s' came %s after the last '%s'.", subject,
                                        word_seconds(gap_s).text, other);
    } else if (fault) {
        fault->text = inspection_printf(inspection, "'%s' came before any '%s'.", subject, other);
        state->fault = state->fault ? state->fault : inspection->checks->faults.count;
    }
}

static void judge_follows(struct inspection *inspection, const struct rule *rule,
                          struct state *state, const struct sighting *sighting)
{
    if (sighting->hit.side == SIDE_SUBJECT) {
        state->kept = state->open++ ? state->kept : *sighting;
        return;
    }
    double gap_s = seconds_between(inspection, state->kept.at.time, sighting->at.time);
    struct fault_row *fault = state->open && gap_s > rule->within_s
                                  ? add_breach(inspection, NULL, &state->kept, NULL)
                                  : NULL;
    if (fault) {
        fault->text = inspection_printf(inspection, "'%s' followed '%s' only after %s.",
                                        rule->sides[SIDE_OTHER].text,
                                        rule->sides[SIDE_SUBJECT].text, word_seconds(gap_s).text);
        add_sighting(inspection, fault, sighting, NULL);
    }
    state->open = 0;
}

static void judge_never(struct inspection *inspection, const struct rule *rule, struct state *state,
                        const struct sighting *sighting)
{
    bool is_bounded = rule->form == FORM_BETWEEN;
    if (sighting->hit.side != SIDE_SUBJECT)
        *state = (struct state){*sighting, sighting->hit.side == SIDE_OTHER, 0};
    struct fault_row *fault =
        sighting->hit.side == SIDE_SUBJECT && (state->open || !is_bounded)
            ? add_breach(inspection, is_bounded ? &state->kept : NULL, sighting, NULL)
            : NULL;
    if (fault && is_bounded)
        fault->text = inspection_printf(
            inspection, "'%s' came after '%s' and before any '%s'.", rule->sides[SIDE_SUBJECT].text,
            rule->sides[SIDE_OTHER].text, rule->sides[SIDE_CLOSER].text);
    else if (fault)
        fault->text =
            inspection_printf(inspection, "'%s' happened.", rule->sides[SIDE_SUBJECT].text);
}

void judge_step(struct inspection *inspection, const struct step *step)
{
    struct judge *judge = inspection->judge;
    struct sighting sighting = {.at = step->at};
    memcpy(&sighting.hit, step->fields, sizeof sighting.hit);
    if (!sightings_confirm(inspection, &sighting))
        return;
    const struct rule *rule = &judge->rules->all.items[sighting.hit.rule];
    struct map *states = &judge->states[sighting.hit.rule];
    struct state *known = (struct state *)map_get(states, sighting.hit.key), fresh = {0};
    struct state *state = known ? known : &fresh;
    judge->seen[sighting.hit.rule][sighting.hit.side]++;
    if (rule->form == FORM_BEFORE)
        judge_before(inspection, rule, state, &sighting);
    else if (rule->form == FORM_FOLLOWS)
        judge_follows(inspection, rule, state, &sighting);
    else
        judge_never(inspection, rule, state, &sighting);
    if (known && !state->open && !state->fault)
        free((void *)map_remove(states, sighting.hit.key));
    else if (!known && (fresh.open || fresh.fault))
        map_put(states, sighting.hit.key,
                (uintptr_t)memcpy(NEW(struct state), &fresh, sizeof fresh));
}

// Why an answer may have come after the last stored event; and when that was.
static const char *find_end(struct inspection *inspection, const struct rule *rule, uint32_t thread,
                            uint64_t *end)
{
    const struct defs *defs = inspection->defs;
    const struct def_run *run = defs_run(defs);
    uint64_t own = inspection_process(inspection, thread);
    bool is_local = rule->per & (1u << TRAIT_THREAD | 1u << TRAIT_PROCESS);
    const char *cut = NULL;
    *end = is_local && defs->processes.items[own].end ? defs->processes.items[own].end : run->end;
    for (uint64_t process = is_local ? own : 1;
         process < (is_local ? own + 1 : defs->processes.count) && !cut; process++)
        cut = omissions_of_end(inspection, process);
    // The threads of a recording that is not finished reach unequally far.
    *end = !run->finished                                  ? 0
           : run->events_until && run->events_until < *end ? run->events_until
                                                           : *end;
    return cut;
}

static int compare_states(const void *left, const void *right)
{
    const struct scene *a = &((const struct state *)left)->kept.at;
    const struct scene *b = &((const struct state *)right)->kept.at;
    return a->time == b->time ? compare_numbers(a->thread, b->thread)
                              : compare_numbers(a->time, b->time);
}

static void judge_unanswered(struct inspection *inspection, const struct rule *rule,
                             const struct map *states)
{
    VECTOR(struct state) left = {0};
    MAP_EACH (entry, states)
        vector_push(&left, *(const struct state *)entry->value);
    vector_sort(&left, compare_states);
    VECTOR_EACH (state, &left) {
        uint64_t end;
        const char *cut = find_end(inspection, rule, state->kept.at.thread, &end);
        double gap_s = seconds_between(inspection, state->kept.at.time, end);
        const char *doubt = cut && gap_s <= rule->within_s
                                ? inspection_printf(inspection, "it might yet have, but %s", cut)
                                : NULL;
        struct fault_row *fault = add_breach(inspection, NULL, &state->kept, doubt);
        if (fault)
            fault->text = inspection_printf(
                inspection, "No '%s' followed '%s'%s%s%s.", rule->sides[SIDE_OTHER].text,
                rule->sides[SIDE_SUBJECT].text, end ? " in the " : "",
                end ? word_seconds(gap_s).text : "", end ? " that were left" : "");
    }
    vector_fini(&left);
}

void judge_conclude(struct inspection *inspection)
{
    struct judge *judge = inspection->judge;
    for (size_t number = 0; number < judge->rules->all.count; number++) {
        const struct rule *rule = &judge->rules->all.items[number];
        size_t check = CHECK_FIRST_RULE + number;
        if (rule->form == FORM_FOLLOWS)
            judge_unanswered(inspection, rule, &judge->states[number]);
        inspection_doubt(inspection, check,
                         either(judge->doubts[number].pass, inspection->lacks.ending));
        enum rule_side counted = rule->form == FORM_BETWEEN ? SIDE_OTHER : SIDE_SUBJECT;
        const char *text = rule->sides[counted].text;
        inspection_count(inspection, check, judge->seen[number][counted],
                         inspection_printf(inspection, "event of '%s'", text),
                         inspection_printf(inspection, "events of '%s'", text));
        MAP_EACH (entry, &judge->states[number])
            free((void *)entry->value);
        map_fini(&judge->states[number]);
    }
    map_fini(&judge->fits);
    free(judge->states);
    free(judge->seen);
    free(judge->doubts);
    free(judge);
}
