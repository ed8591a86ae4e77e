// Which events a rule's patterns fit.
#include "analysis/check/judge.h"

#include "base/words.h"

_Static_assert(sizeof(struct hit) <= sizeof((struct step){0}.fields), "a step holds a hit");
_Static_assert(RULE_MAX_PARTS <= 32, "each alternative has a bit");

// "" for a thing that has none.
static const char *name_of(const struct defs *defs, enum defs_table table, uint32_t id)
{
    return table == DEFS_REGION         ? defs->regions.items[id].name
           : table == DEFS_OBJECT       ? defs->objects.items[id].name
           : table == DEFS_WINDOW       ? defs->windows.items[id].name
           : table == DEFS_COMMUNICATOR ? defs->communicators.items[id].name
           : table == DEFS_TEXT         ? defs->texts.items[id].text
                                        : "";
}

bool sightings_name_fits(struct inspection *inspection, const char *glob, enum defs_table table,
                         uint32_t id)
{
    uint64_t key = KEY_OF((uintptr_t)glob, table, id),
             known = map_get(&inspection->judge->fits, key);
    if (!known) {
        known = selection_glob_matches(glob, name_of(inspection->defs, table, id)) ? 1 : 2;
        map_put(&inspection->judge->fits, key, known);
    }
    return known == 1;
}

static double rank_or_nan(uint64_t peer)
{
    return peer < RANK_LIMIT ? (double)peer : NAN;
}

static void name(struct occurrence *out, enum verb verb, enum defs_table table, uint64_t id)
{
    out->verb = verb;
    out->table = table;
    out->id = (uint32_t)id;
}

static void read_traffic(const struct event_batch *batch, const struct event *event,
                         struct occurrence *out)
{
    const struct record_SEND *message = EVENT_FIELDS(batch, event, SEND);
    const struct record_COLLECTIVE *collective = EVENT_FIELDS(batch, event, COLLECTIVE);
    const struct record_RMA_ACCESS *access = EVENT_FIELDS(batch, event, RMA_ACCESS);
    const struct record_RMA_LOCK *lock = EVENT_FIELDS(batch, event, RMA_LOCK);
    if ((event->kind == EVENT_SEND || event->kind == EVENT_RECEIVE) && !message->inner) {
        name(out, event->kind == EVENT_SEND ? VERB_SEND : VERB_RECEIVE, DEFS_COMMUNICATOR,
             message->communicator);
        out->traits[TRAIT_PEER] = rank_or_nan(message->peer);
        out->traits[TRAIT_TAG] = (double)message->tag;
        out->traits[TRAIT_BYTES] = (double)message->bytes;
    } else if (event->kind == EVENT_COLLECTIVE && !collective->inner) {
        name(out, VERB_COLLECTIVE, collective->window ? DEFS_WINDOW : DEFS_COMMUNICATOR,
             collective->window ? collective->window : collective->communicator);
        out->traits[TRAIT_BYTES] = fmax((double)collective->sent, (double)collective->received);
    } else if (event->kind == EVENT_RMA_ACCESS && !access->inner) {
        name(out,
             access->operation == RMA_PUT   ? VERB_PUT
             : access->operation == RMA_GET ? VERB_GET
                                            : VERB_ATOMIC,
             DEFS_WINDOW, access->window);
        out->traits[TRAIT_PEER] = rank_or_nan(access->target);
        out->traits[TRAIT_OFFSET] = (double)access->offset;
        out->traits[TRAIT_BYTES] = (double)access->bytes;
    } else if (event->kind == EVENT_RMA_LOCK && lock->step != RMA_LOCK_FAIL) {
        name(out, lock->step == RMA_LOCK_RELEASE ? VERB_UNLOCK : VERB_LOCK, DEFS_WINDOW,
             lock->window);
    }
}

// The verb stays VERB_LIMIT if rules cannot name the event.
static void read_event(const struct inspection *inspection, const struct open_call *call,
                       const struct event_batch *batch, const struct event *event,
                       struct occurrence *out)
{
    const uint64_t *fields = batch->fields + event->id;
    switch (event->kind) {
    case EVENT_ENTER:
    case EVENT_CALL:
        name(out, VERB_ENTER, DEFS_REGION, event->id);
        break;
    case EVENT_LEAVE:
        name(out, VERB_LEAVE, DEFS_REGION, call->region);
        if (!call->resumed)
            out->traits[TRAIT_DURATION] = seconds(&inspection->analysis, event->time - call->began);
        break;
    case EVENT_LOCK_HOLD:
    case EVENT_LOCK_RELEASE:
        name(out, event->kind == EVENT_LOCK_HOLD ? VERB_LOCK : VERB_UNLOCK, DEFS_OBJECT, fields[0]);
        break;
    case EVENT_WAIT_BEGIN:
    case EVENT_NOTIFY:
        name(out, event->kind == EVENT_NOTIFY ? VERB_NOTIFY : VERB_WAIT, DEFS_OBJECT, fields[0]);
        break;
    case EVENT_IO:
        name(out, fields[0] == IO_READ ? VERB_READ : VERB_WRITE, 0, 0);
        out->traits[TRAIT_DESCRIPTOR] = (double)EVENT_FIELDS(batch, event, IO)->descriptor;
        out->traits[TRAIT_BYTES] = (double)EVENT_FIELDS(batch, event, IO)->bytes;
        break;
    case EVENT_VALUE:
        name(out, VERB_VALUE, DEFS_TEXT, fields[0]);
        memcpy(&out->traits[TRAIT_VALUE], &fields[1], sizeof(double));
        break;
    case EVENT_RMA_LOCK:
        if (call->models & (call->models - 1)) // an outer model's business
            break;
        // fall through
    default:
        if (event->kind >= EVENT_FIRST_RECORD)
            read_traffic(batch, event, out);
    }
}

static bool is_inside(struct inspection *inspection, const struct walker *walker, size_t depth,
                      const char *glob)
{
    for (size_t i = 0; i < depth; i++)
        if (sightings_name_fits(inspection, glob, DEFS_REGION, walker->calls.items[i].region))
            return true;
    return false;
}

static bool fits(struct inspection *inspection, const struct walker *walker,
                 const struct pattern *pattern, const struct occurrence *occurrence)
{
    if (pattern->verb != occurrence->verb ||
        (pattern->glob &&
         !sightings_name_fits(inspection, pattern->glob, occurrence->table, occurrence->id)))
        return false;
    // A call is not inside itself, so that "enter f in f" finds recursion.
    size_t depth = walker->calls.count - (occurrence->table == DEFS_REGION && walker->calls.count);
    VECTOR_EACH (condition, &pattern->conditions) {
        double value = occurrence->traits[condition->trait];
        unsigned relation = (value < condition->number ? RELATION_LESS : 0) |
                            (value == condition->number ? RELATION_EQUAL : 0) |
                            (value > condition->number ? RELATION_GREATER : 0);
        bool is_unequal = condition->relation == (RELATION_LESS | RELATION_GREATER);
        if (condition->kind == CONDITION_WHERE && !(relation & condition->relation) &&
            (relation || !is_unequal))
            return false;
        if (condition->kind == CONDITION_IN &&
            is_inside(inspection, walker, depth, condition->glob) == condition->negated)
            return false;
    }
    return true;
}

static uint64_t key_of(const struct inspection *inspection, const struct rule *rule,
                       uint32_t thread, const struct occurrence *occurrence)
{
    const struct rank *rank = inspection_rank(inspection, thread);
    uint64_t process = inspection_process(inspection, thread);
    uint64_t key = rule->per >> TRAIT_THREAD & 1    ? thread
                   : rule->per >> TRAIT_PROCESS & 1 ? process
                   : rule->per >> TRAIT_RANK & 1    ? (rank ? rank->process : process)
                                                    : 0;
    for (enum trait trait = TRAIT_PEER; trait < TRAIT_NAME; trait++) {
        uint64_t bits;
        memcpy(&bits, &occurrence->traits[trait], sizeof bits);
        key = rule->per >> trait & 1 ? KEY_OF(key, bits) : key;
    }
    if (!(rule->per >> TRAIT_NAME & 1))
        return key;
    // A call has a region for each place that makes it, and two objects may have one name.
    const char *text = name_of(inspection->defs, occurrence->table, occurrence->id);
    return occurrence->table == DEFS_REGION ? XXH3_64bits_withSeed(text, strlen(text), key)
                                            : KEY_OF(key, occurrence->table, occurrence->id);
}

static void put_hit(struct inspection *inspection, struct step *step, struct hit hit,
                    const struct occurrence *occurrence)
{
    const double *traits = occurrence->traits;
    hit.key = key_of(inspection, &inspection->judge->rules->all.items[hit.rule], step->at.thread,
                     occurrence);
    hit.id = occurrence->id;
    hit.verb = (uint8_t)occurrence->verb;
    hit.table = (uint8_t)occurrence->table;
    hit.peer = traits[TRAIT_PEER];
    hit.tag = traits[TRAIT_TAG];
    hit.amount = occurrence->verb == VERB_LEAVE   ? traits[TRAIT_DURATION]
                 : occurrence->verb == VERB_VALUE ? traits[TRAIT_VALUE]
                                                  : traits[TRAIT_BYTES];
    memcpy(step->fields, &hit, sizeof hit);
    walk_put(inspection, step);
}

static struct step step_of(struct inspection *inspection, struct walker *walker,
                           const struct event_batch *batch, const struct event *event,
                           enum verb verb)
{
    // What a call starts, it starts when it begins.
    bool starts =
        verb == VERB_SEND || (verb >= VERB_PUT && verb <= VERB_ATOMIC) || verb == VERB_NOTIFY;
    uint64_t time =
        starts && walker->calls.count ? vector_last(&walker->calls)->began : event->time;
    struct step step = {walk_scene(inspection, walker, time),
                        STEP_RULE,
                        PHASE_END,
                        (sizeof(struct hit) + 7) / 8,
                        {0}};
    if (event->kind == EVENT_LOCK_HOLD)
        step.at.site = (uint32_t)EVENT_FIELDS(batch, event, LOCK_HOLD)->site;
    else if (event->kind == EVENT_WAIT_BEGIN)
        step.at.site = (uint32_t)EVENT_FIELDS(batch, event, WAIT_BEGIN)->site;
    return step;
}

void judge_see(struct inspection *inspection, struct walker *walker,
               const struct event_batch *batch, const struct event *event)
{
    const struct judge *judge = inspection->judge;
    struct occurrence occurrence = {
        VERB_LIMIT, 0, 0, {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN}};
    read_event(inspection,
               walker->calls.count ? vector_last(&walker->calls) : &(struct open_call){0}, batch,
               event, &occurrence);
    if (occurrence.verb == VERB_LIMIT || !judge->uses[occurrence.verb] ||
        (occurrence.table == DEFS_REGION &&
         inspection->defs->regions.items[occurrence.id].model == MODEL_TOOL))
        return;
    const struct rank *rank = inspection_rank(inspection, walker->thread);
    occurrence.traits[TRAIT_RANK] = rank ? (double)rank->rank : NAN;
    occurrence.traits[TRAIT_THREAD] =
        (double)inspection->defs->threads.items[walker->thread].number;
    for (uint32_t number = 0; number < judge->rules->all.count; number++)
        for (unsigned turn = 0; turn < SIDE_LIMIT; turn++) {
            // No event follows itself or comes before itself.
            unsigned side =
                judge->rules->all.items[number].form == FORM_FOLLOWS ? SIDE_LIMIT - 1 - turn : turn;
            const struct event_choice *choice = &judge->rules->all.items[number].sides[side];
            struct hit hit = {.rule = number, .side = (uint8_t)side};
            for (size_t i = 0; i < choice->patterns.count; i++)
                hit.patterns |=
                    (uint32_t)fits(inspection, walker, &choice->patterns.items[i], &occurrence)
                    << i;
            if (!hit.patterns)
                continue;
            struct step step = step_of(inspection, walker, batch, event, occurrence.verb);
            put_hit(inspection, &step, hit, &occurrence);
        }
}

static bool is_holding(struct inspection *inspection, uint32_t thread, const char *glob)
{
    uint32_t object;
    for (size_t i = 0; (object = lock_order_held(inspection->locks, thread, i)); i++)
        if (sightings_name_fits(inspection, glob, DEFS_OBJECT, object))
            return true;
    return false;
}

bool sightings_confirm(struct inspection *inspection, const struct sighting *sighting)
{
    const struct hit *hit = &sighting->hit;
    const struct event_choice *choice =
        &inspection->judge->rules->all.items[hit->rule].sides[hit->side];
    for (size_t i = 0; i < choice->patterns.count; i++) {
        bool applies = hit->patterns >> i & 1;
        VECTOR_EACH (condition, &choice->patterns.items[i].conditions)
            applies = applies && (condition->kind != CONDITION_HOLDING ||
                                  is_holding(inspection, sighting->at.thread, condition->glob) !=
                                      condition->negated);
        if (applies)
            return true;
    }
    return false;
}

const char *sightings_describe(struct inspection *inspection, const struct sighting *sighting)
{
    const struct hit *hit = &sighting->hit;
    const char *what = hit->table == DEFS_OBJECT   ? inspection_object(inspection, hit->id)
                       : hit->table == DEFS_WINDOW ? inspection_window(inspection, hit->id)
                       : hit->table == DEFS_COMMUNICATOR
                           ? communicator_label(&inspection->analysis, hit->id)
                           : name_of(inspection->defs, hit->table, hit->id);
    const char *text =
        inspection_printf(inspection, "%s%s%s", verb_rows[hit->verb].word, *what ? " " : "", what);
    if (hit->verb == VERB_VALUE)
        return inspection_printf(inspection, "%s = %.15g", text, hit->amount);
    if (isfinite(hit->amount))
        text = inspection_printf(
            inspection, hit->verb == VERB_LEAVE ? "%s after %s" : "%s: %s", text,
            hit->verb == VERB_LEAVE ? word_seconds(hit->amount).text
                                    : word_bytes((uint64_t)fmin(hit->amount, 0x1p63)).text);
    if (isfinite(hit->peer))
        text = inspection_printf(inspection, "%s, peer %.0f", text, hit->peer);
    if (isfinite(hit->tag))
        text = inspection_printf(inspection, "%s, tag %.0f", text, hit->tag);
    return hit->verb < VERB_SEND || !sighting->at.region
               ? text
               : inspection_printf(inspection, "%s, by %s", text,
                                   inspection_call(inspection, &sighting->at));
}
