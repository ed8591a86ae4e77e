// Lock-order inversions: follows what each thread holds, and describes the cycles in that order.
#include "analysis/check/lock_graph.h"

#define MOST_NESTINGS (1u << 20)
#define MOST_OUTER 16 // of the locks held, so many of the latest are paired with a new one
#define MOST_HELD 4096
#define MOST_STEPS 32

struct hold {
    struct claim claim;
    struct scene at;
};

struct holder {
    VECTOR(struct hold) holds;
    uint32_t asked;      // the lock that it waits for, which has its nestings already
    uint32_t groups_out; // whose holds it cannot follow now
    uint64_t untraced;   // the number of objects that it took unseen
    bool was_blind;
};

struct lock_order {
    struct holder *holders; // by thread
    struct life {
        uint32_t lock, holder;
    } * lives; // by object: the lock that is at its address now, and its last exclusive holder
    struct map at_address; // process and address -> the latest object there
    struct map untraced;   // thread and object
    struct map known;      // a nesting's key -> its number
    nestings nestings;
    uint32_t lock_count;
    uint64_t acquisitions;
    bool lacks_renewals;
    const char *limit; // that was passed
    int8_t *gives_up;  // by region: 1 if it is a try or has a time limit, -1 if not
};

struct lock_order *lock_order_new(const struct inspection *inspection)
{
    const struct defs *defs = inspection->defs;
    struct lock_order *locks = NEW(struct lock_order);
    locks->holders = memory_zeroed(defs->threads.count, sizeof *locks->holders);
    locks->lives = memory_zeroed(defs->objects.count, sizeof *locks->lives);
    locks->gives_up = memory_zeroed(defs->regions.count, sizeof *locks->gives_up);
    return locks;
}

// No record says so, but every interface names such calls in the same few ways.
static bool gives_up(const struct inspection *inspection, uint32_t id)
{
    const struct def_region *region = &inspection->defs->regions.items[id];
    int8_t *known = &inspection->locks->gives_up[id];
    if (!*known)
        *known = region->role == ROLE_CALL && region->group != GROUP_CONDITION &&
                         (strstr(region->name, "_try") || strstr(region->name, "_test_") ||
                          strstr(region->name, "_timed") || strstr(region->name, "_clock"))
                     ? 1
                     : -1;
    return *known > 0;
}

static uint32_t lock_of(struct inspection *inspection, uint32_t object)
{
    struct lock_order *locks = inspection->locks;
    const struct def_object *row = &inspection->defs->objects.items[object];
    if (!locks->lives[object].lock) {
        locks->lives[object].lock = ++locks->lock_count;
        map_put(&locks->at_address, KEY_OF(row->process, row->address), object);
    }
    return locks->lives[object].lock;
}

static void nest(struct inspection *inspection, const struct holder *holder, size_t outer,
                 const struct hold *inner)
{
    struct lock_order *locks = inspection->locks;
    const struct hold *holds = holder->holds.items;
    struct nesting nesting = {holds[outer].claim, inner->claim, holds[outer].at, inner->at,
                              .count = 1};
    uint64_t key = KEY_OF(nesting.outer.lock, nesting.inner.lock, nesting.outer.shared,
                          nesting.inner.shared, inspection_place(inspection, &nesting.outer_at),
                          inspection_place(inspection, &nesting.inner_at));
    for (size_t i = 0; i < holder->holds.count && nesting.guard_count < NESTING_GUARDS; i++)
        if (i != outer) {
            nesting.guards[nesting.guard_count++] = holds[i].claim;
            key = KEY_OF(key, holds[i].claim.lock, holds[i].claim.shared);
        }
    uint64_t number = map_get(&locks->known, key);
    if (number) {
        struct nesting *same = &locks->nestings.items[number - 1];
        same->count++;
        if (!same->other_inner_at.thread && same->inner_at.thread != inner->at.thread) {
            same->other_outer_at = nesting.outer_at;
            same->other_inner_at = nesting.inner_at;
        }
    } else if (locks->nestings.count == MOST_NESTINGS) {
        locks->limit = "locks were nested in more than a million ways";
    } else {
        vector_push(&locks->nestings, nesting);
        map_put(&locks->known, key, locks->nestings.count);
    }
}

static void ask(struct inspection *inspection, const struct holder *holder, const struct hold *hold)
{
    size_t count = holder->holds.count;
    if (gives_up(inspection, hold->at.region))
        return;
    if (count > MOST_OUTER)
        inspection->locks->limit = "a thread held more than 16 locks at once";
    for (size_t i = count > MOST_OUTER ? count - MOST_OUTER : 0; i < count; i++)
        if (holder->holds.items[i].claim.lock != hold->claim.lock)
            nest(inspection, holder, i, hold);
}

static bool let_go(struct holder *holder, uint32_t object)
{
    struct hold *holds = holder->holds.items;
    for (size_t i = holder->holds.count; i--;)
        if (holds[i].claim.object == object) {
            memmove(holds + i, holds + i + 1, (--holder->holds.count - i) * sizeof *holds);
            return true;
        }
    return false;
}

// LOCK_ASK and LOCK_HOLD begin with the same fields.
static void take(struct inspection *inspection, const struct step *step)
{
    struct lock_order *locks = inspection->locks;
    struct holder *holder = &locks->holders[step->at.thread];
    const struct record_LOCK_HOLD *record = STEP_FIELDS(step, LOCK_HOLD);
    uint32_t object = (uint32_t)record->object;
    const struct def_object *row = &inspection->defs->objects.items[object];
    if (!row->address && row->type != OBJECT_CRITICAL) {
        locks->limit = row->type == OBJECT_ATOMIC || row->type == OBJECT_ORDERED
                           ? locks->limit
                           : "the run had too many locks to tell them apart";
        return;
    }
    struct hold hold = {{lock_of(inspection, object), object, record->shared != 0}, step->at};
    hold.at.site = (uint32_t)record->site;
    if (holder->asked != hold.claim.lock && !holder->groups_out)
        ask(inspection, holder, &hold);
    holder->asked = step->kind == EVENT_LOCK_ASK ? hold.claim.lock : 0;
    if (step->kind == EVENT_LOCK_ASK)
        return;
    locks->acquisitions++;
    if (!record->shared) {
        let_go(holder, object); // its release went unseen
        locks->lives[object].holder = step->at.thread;
    }
    if (holder->holds.count < MOST_HELD && !holder->groups_out)
        vector_push(&holder->holds, hold);
}

static void renew(struct inspection *inspection, const struct step *step)
{
    struct lock_order *locks = inspection->locks;
    uint64_t key = KEY_OF(inspection_process(inspection, step->at.thread), step->fields[0]);
    uint32_t object = (uint32_t)map_remove(&locks->at_address, key);
    let_go(&locks->holders[locks->lives[object].holder], object);
    locks->lives[object] = (struct life){0};
}

static void count_untraced(struct inspection *inspection, const struct step *step)
{
    struct lock_order *locks = inspection->locks;
    uint64_t object = STEP_FIELDS(step, UNTRACED)->object, key = KEY_OF(step->at.thread, object);
    if (object && object_is_lock(inspection->defs->objects.items[object].type) &&
        !map_get(&locks->untraced, key)) {
        map_put(&locks->untraced, key, 1);
        locks->holders[step->at.thread].untraced++;
    }
}

void lock_order_step(struct inspection *inspection, const struct step *step)
{
    struct lock_order *locks = inspection->locks;
    struct holder *holder = &locks->holders[step->at.thread];
    uint64_t first = step->field_count ? step->fields[0] : 0;
    uint32_t group =
        first < GROUP_LIMIT ? (GROUPS_OF_LOCKS | GROUP_BIT(CONDITION)) & 1u << first : 0;
    switch (step->kind) {
    case EVENT_LOCK_ASK:
    case EVENT_LOCK_HOLD:
        take(inspection, step);
        break;
    case EVENT_LOCK_RELEASE:
        if (!let_go(holder, (uint32_t)first)) // on its holder's behalf
            let_go(&locks->holders[locks->lives[first].holder], (uint32_t)first);
        break;
    case EVENT_LOCK_RENEW:
        renew(inspection, step);
        break;
    case EVENT_UNTRACED:
        count_untraced(inspection, step);
        break;
    case EVENT_HOOKS_OUT:
        holder->groups_out |= group;
        holder->was_blind |= group != 0;
        holder->holds.count = group ? 0 : holder->holds.count;
        break;
    case EVENT_HOOKS_IN:
        holder->groups_out &= ~group;
        break;
    case EVENT_MEASURE_OFF:
    case EVENT_THREAD_END:
        vector_fini(&holder->holds);
        break;
    default:
        break;
    }
}

uint32_t lock_order_held(const struct lock_order *locks, uint32_t thread, size_t index)
{
    const struct holder *holder = &locks->holders[thread];
    return index < holder->holds.count ? holder->holds.items[index].claim.object : 0;
}

static bool lacks_renewals(const struct inspection *inspection)
{
    const struct defs *defs = inspection->defs;
    for (size_t id = 1; id < defs->regions.count; id++) {
        const struct def_region *region = &defs->regions.items[id];
        if (inspection->lacks.regions[id] && GROUPS_OF_LOCKS >> region->group & 1 &&
            (strstr(region->name, "_init") || strstr(region->name, "_destroy")))
            return true;
    }
    return false;
}

// A lock that guards the whole cycle would be among those that its threads took unseen.
static const char *doubt_about(struct inspection *inspection, const struct nesting *const *cycle,
                               size_t length)
{
    const struct lock_order *locks = inspection->locks;
    for (size_t i = 0; i < length; i++) {
        uint32_t thread = cycle[i]->inner_at.thread;
        uint64_t others = locks->holders[thread].untraced;
        for (size_t k = 0; k < length && others; k++)
            others -= map_get(&locks->untraced, KEY_OF(thread, cycle[k]->outer.object));
        if (others || locks->holders[thread].was_blind)
            return "a lock that the budget left untraced may guard both orders; record with "
                   "--budget off";
        if (locks->lacks_renewals && !*inspection->defs->objects.items[cycle[i]->outer.object].name)
            return "the budget left the making of some locks untraced, so two at one address may "
                   "have been taken for one; record with --budget off";
    }
    return defs_run(inspection->defs)->totals_only || !inspection->lacks.holes
               ? NULL
               : inspection_printf(inspection, "a lock that was not seen may guard both orders: %s",
                                   inspection->lacks.holes);
}

static void add_claim(struct inspection *inspection, struct fault_row *fault, struct claim claim,
                      const struct scene *at, const char *verb)
{
    inspection_step(inspection, fault, at,
                    inspection_printf(inspection, "%s %s%s", verb,
                                      inspection_object(inspection, claim.object),
                                      claim.shared ? " to read" : ""));
}

static void describe(void *state, const struct nesting *const *cycle, size_t length, bool alone)
{
    struct inspection *inspection = state;
    // A remark on code that the user has no lines of, such as libgfortran's, would only be noise.
    if (alone && !inspection->defs->sites.items[cycle[0]->inner_at.site].line)
        return;
    uint64_t key = 0;
    for (size_t i = 0; i < length; i++)
        key += KEY_OF(inspection_place(inspection, &cycle[i]->outer_at),
                      inspection_place(inspection, &cycle[i]->inner_at));
    struct fault_row *fault =
        inspection_fault(inspection, CHECK_LOCK_ORDER, "lock_order", key,
                         alone ? "only one thread took them so, and it takes two to deadlock"
                               : doubt_about(inspection, cycle, length));
    if (!fault)
        return;
    fault->harmless = alone;
    const char *first = inspection_object(inspection, cycle[0]->outer.object);
    fault->text =
        length == 2
            ? inspection_printf(inspection, "The %s and the %s are taken in both orders.", first,
                                inspection_object(inspection, cycle[0]->inner.object))
            : inspection_printf(inspection,
                                "%zu locks are taken in a cycle, from the %s back to itself.",
                                length, first);
    fault->remedy = "Take them in one order everywhere, or try the inner one and back off.";
    bool are_same = cycle[0]->inner_at.thread == cycle[1]->inner_at.thread && !alone;
    const struct nesting *shown_other = !are_same                         ? NULL
                                        : cycle[1]->other_inner_at.thread ? cycle[1]
                                                                          : cycle[0];
    for (size_t i = 0; i < length && i < MOST_STEPS; i++) {
        const struct nesting *each = cycle[i];
        bool other = each == shown_other;
        add_claim(inspection, fault, each->outer, other ? &each->other_outer_at : &each->outer_at,
                  "holds");
        add_claim(inspection, fault, each->inner, other ? &each->other_inner_at : &each->inner_at,
                  "then takes");
    }
    fault->at = vector_last(&fault->steps)->at;
}

void lock_order_conclude(struct inspection *inspection)
{
    struct lock_order *locks = inspection->locks;
    locks->lacks_renewals = lacks_renewals(inspection);
    if (inspection_row(inspection, CHECK_LOCK_ORDER)->chosen &&
        !lock_graph_search(inspection, &locks->nestings, (size_t)locks->lock_count + 1,
                           (struct cycle_listener){describe, inspection}))
        locks->limit = "the order of the locks is too tangled to search in full";
    inspection_doubt(inspection, CHECK_LOCK_ORDER,
                     omissions_of(inspection, GROUPS_OF_LOCKS, "calls on locks"));
    inspection_doubt(inspection, CHECK_LOCK_ORDER, locks->limit);
    inspection_count(inspection, CHECK_LOCK_ORDER, locks->acquisitions, "acquisition",
                     "acquisitions");
    for (size_t thread = 0; thread < inspection->defs->threads.count; thread++)
        vector_fini(&locks->holders[thread].holds);
    free(locks->holders);
    free(locks->lives);
    free(locks->gives_up);
    map_fini(&locks->at_address);
    map_fini(&locks->untraced);
    map_fini(&locks->known);
    vector_fini(&locks->nestings);
    free(locks);
}
