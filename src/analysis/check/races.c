// Keeps each window's accesses for as long as a later one could conflict with them.
#include "analysis/check/races.h"

#define MOST_RANKS 4096 // each has a clock with a place for every other
#define MOST_KEPT 4000000
#define SWEEP_STEP 16384
#define FLAG_BYTES 64 // a longer fetch is taken for data, and orders nothing
#define MOST_GLANCES 64

static bool has_plain_accesses(const struct report *report)
{
    VECTOR_EACH (pair, &report->communication.rma)
        if (strcmp(pair->op, access_word(ACCESS_ATOMIC)) != 0)
            return true;
    return false;
}

struct races *races_new(struct inspection *inspection)
{
    size_t count = inspection->analysis.roster.ranks.count;
    if (!has_plain_accesses(inspection->report))
        return NULL;
    if (count > MOST_RANKS) {
        inspection_doubt(inspection, CHECK_RMA, "accesses are compared among 4,096 ranks at most");
        return NULL;
    }
    struct races *races = NEW(struct races);
    *races = (struct races){inspection, count, memory_zeroed(count, sizeof *races->actors),
                            .next_sweep = SWEEP_STEP};
    for (uint32_t rank = 0; rank < count; rank++)
        races->actors[rank].knows = (struct knowledge){NULL, 1, rank};
    return races;
}

// With calls missing, nearly every access would seem to conflict.
void races_begin(struct inspection *inspection)
{
    inspection->races->is_off =
        inspection->lacks.groups & GROUPS_OF_EXCHANGES || *defs_run(inspection->defs)->tool;
    if (inspection->lacks.holes)
        inspection->races->doubt = inspection_printf(
            inspection, "a call that was not seen may order them: %s", inspection->lacks.holes);
}

uint32_t races_rank(const struct races *races, uint32_t own, uint64_t peer)
{
    const struct roster *roster = &races->inspection->analysis.roster;
    const struct rank *rank = roster_peer(roster, &roster->ranks.items[own], peer_key(peer));
    return rank ? (uint32_t)(rank - roster->ranks.items) : NO_RANK;
}

struct part *races_part(struct races *races, uint64_t window, uint32_t rank)
{
    struct part *part = (struct part *)map_get(&races->parts, window << 32 | rank);
    if (!part) {
        part = NEW(struct part);
        *part = (struct part){.window = (uint32_t)window, .rank = rank};
        map_put(&races->parts, window << 32 | rank, (uintptr_t)part);
    }
    return part;
}

void races_free_access(struct access *access)
{
    if (!access)
        return;
    knowledge_fini(&access->knows);
    endings_drop(access->marks[0]);
    endings_drop(access->marks[1]);
    free(access);
}

struct sweep {
    struct races *races;
    struct access everybody; // a made-up one, by no rank, that knows what all of them know
    struct span *kept;
};

static void sweep_access(void *state, struct span *span)
{
    struct sweep *sweep = state;
    struct access *access = (struct access *)span;
    const struct actor *origin = &sweep->races->actors[access->knows.rank];
    struct access next = {.knows = origin->knows,
                          .heard_at = origin->heard_at,
                          .effect = EFFECT_READ,
                          .channel = access->channel};
    next.knows.now++;
    if (conflicts_is_before(access, &sweep->everybody) && conflicts_is_before(access, &next)) {
        races_free_access(access);
        sweep->races->kept--;
    } else {
        spans_put(&sweep->kept, span);
    }
}

static void sweep_all(struct races *races)
{
    size_t count = races->rank_count;
    WEFT_SCOPED(memory_drop)
    struct clock *common = memory_zeroed(1, sizeof *common + count * sizeof *common->times);
    memset(common->times, 0xff, count * sizeof *common->times);
    for (const struct actor *actor = races->actors; actor < races->actors + count; actor++)
        for (uint32_t rank = 0; rank < count; rank++)
            if (knowledge_of(&actor->knows, rank) < common->times[rank])
                common->times[rank] = knowledge_of(&actor->knows, rank);
    struct sweep sweep = {races, {.knows = {common, 0, NO_RANK}}, NULL};
    MAP_EACH (entry, &races->parts)
        for (enum effect effect = 0; effect < EFFECT_LIMIT; effect++) {
            struct span **root = &((struct part *)entry->value)->accesses[effect];
            sweep.kept = NULL;
            spans_drain(root, sweep_access, &sweep);
            *root = sweep.kept;
        }
    races->next_sweep = 2 * races->kept + SWEEP_STEP + count * count / 16;
}

void races_enter(struct races *races, struct access *access)
{
    struct part *part = races_part(races, access->channel->window, access->channel->target);
    conflicts_find(races, part, access);
    if (races->kept >= MOST_KEPT) {
        races->limit = "more than 4 million accesses were open at once";
        races_free_access(access);
        return;
    }
    part->has_news |= access->effect == EFFECT_ATOMIC_WRITE && access->bytes <= FLAG_BYTES;
    // What conflicts with the older of two equal accesses conflicts with the newer too.
    access->span.key = KEY_OF((uintptr_t)access->channel, access->cover, access->bytes,
                              access->is_done, access->shape.stride);
    struct span *older = spans_put(&part->accesses[access->effect], &access->span);
    races_free_access((struct access *)older);
    races->kept += !older;
}

struct observer {
    struct races *races;
    uint32_t rank;
    bool any_size;
};

static void observe_access(void *state, struct span *span)
{
    const struct observer *observer = state;
    struct access *access = (struct access *)span;
    if (!observer->any_size && access->bytes > FLAG_BYTES)
        return;
    access->is_seen |= access->knows.rank != observer->rank;
    synchronisation_learn(observer->races, observer->rank, &access->knows);
}

void races_observe(struct races *races, uint32_t rank, struct glance glance, bool plain_too)
{
    struct observer observer = {races, rank, plain_too};
    spans_visit(glance.part->accesses[EFFECT_ATOMIC_WRITE], glance.begin, glance.end,
                observe_access, &observer);
    if (plain_too)
        spans_visit(glance.part->accesses[EFFECT_WRITE], glance.begin, glance.end, observe_access,
                    &observer);
}

// Fills in where it goes. NULL if that is not known.
static struct part *place_access(struct races *races, uint32_t rank,
                                 const struct record_RMA_ACCESS *record, struct access *access)
{
    uint32_t target = races_rank(races, rank, record->target);
    if (target == NO_RANK || !record->window ||
        races->inspection->defs->windows.items[record->window].kind == RMA_WINDOW_OPAQUE) {
        races->limit = "the recording lacks where some accesses went";
        return NULL;
    }
    struct part *part = races_part(races, record->window, target);
    uint64_t unit = races_part(races, record->window, rank)->unit;
    uint64_t extent = record->extent > record->bytes ? record->extent : record->bytes;
    access->is_rescaled = unit && part->unit && unit != part->unit && record->offset;
    access->span.begin = access->is_rescaled ? record->offset / unit * part->unit : record->offset;
    access->span.end = access->span.begin + extent;
    if (access->span.begin > INT64_MAX / 2 || extent > INT64_MAX / 2) {
        races->limit = "some accesses lie outside their window";
        return NULL;
    }
    return part;
}

static enum effect effect_of(uint64_t operation)
{
    return operation == RMA_GET     ? EFFECT_READ
           : operation == RMA_PUT   ? EFFECT_WRITE
           : operation == RMA_FETCH ? EFFECT_ATOMIC_READ
                                    : EFFECT_ATOMIC_WRITE;
}

static void end_access(struct races *races, uint32_t rank, const struct record_RMA_ACCESS *record,
                       struct glance glance)
{
    struct actor *actor = &races->actors[rank];
    if (record->operation <= RMA_INCREMENT || record->bytes > FLAG_BYTES)
        return;
    if (record->done == RMA_ISSUED && actor->glances.count < MOST_GLANCES)
        vector_push(&actor->glances, glance);
    else
        races_observe(races, rank, glance, false);
}

static void begin_access(struct races *races, const struct step *step, const struct access *made,
                         const struct part *part)
{
    struct access *access = memcpy(NEW(struct access), made, sizeof *made);
    access->knows = knowledge_copy(&made->knows);
    endings_open(races, access, step, part->rank);
    if (synchronisation_admit(races, access))
        races_enter(races, access);
}

static bool stripes_fit(const struct actor *actor, const struct access *whole)
{
    unsigned __int128 bytes = 0;
    VECTOR_EACH (stripe, &actor->stripes) {
        unsigned __int128 end =
            (unsigned __int128)(stripe->count - 1) * stripe->stride + stripe->from + stripe->bytes;
        if (!stripe->bytes || !stripe->count || end > whole->span.end - whole->span.begin ||
            (stripe->count > 1 && stripe->stride < stripe->bytes))
            return false;
        bytes += (unsigned __int128)stripe->bytes * stripe->count;
    }
    return bytes == whole->bytes;
}

static struct access stripe_of(const struct access *whole, const struct record_RMA_STRIPE *stripe)
{
    struct access access = *whole;
    access.bytes = stripe->bytes * stripe->count;
    access.span.begin += stripe->from;
    access.span.end = access.span.begin + (stripe->count - 1) * stripe->stride + stripe->bytes;
    access.shape.block = stripe->bytes;
    access.shape.stride = stripe->stride;
    return access;
}

static void take_access(struct races *races, uint32_t rank, const struct step *step)
{
    const struct record_RMA_ACCESS *record = STEP_FIELDS(step, RMA_ACCESS);
    struct actor *actor = &races->actors[rank];
    struct access whole = {.at = step->at,
                           .knows = actor->knows,
                           .bytes = record->bytes,
                           .heard_at = actor->heard_at,
                           .effect = effect_of(record->operation),
                           .cover = synchronisation_cover(actor, record->window, record->target)};
    struct part *part = record->bytes ? place_access(races, rank, record, &whole) : NULL;
    if (part && step->phase == PHASE_END) {
        end_access(races, rank, record, (struct glance){part, whole.span.begin, whole.span.end});
    } else if (part && !stripes_fit(actor, &whole)) {
        begin_access(races, step, &whole, part);
    } else if (part) {
        VECTOR_EACH (stripe, &actor->stripes) {
            struct access access = stripe_of(&whole, stripe);
            begin_access(races, step, &access, part);
        }
    }
    actor->stripes.count = step->phase == PHASE_BEGIN ? 0 : actor->stripes.count;
    if (races->kept >= races->next_sweep)
        sweep_all(races);
}

void races_step(struct inspection *inspection, const struct step *step)
{
    struct races *races = inspection->races;
    const struct rank *own = inspection_rank(inspection, step->at.thread);
    if (!own || races->is_off)
        return;
    uint32_t rank = (uint32_t)(own - inspection->analysis.roster.ranks.items);
    races->actors[rank].knows.now++;
    if (step->kind == EVENT_RMA_ACCESS)
        take_access(races, rank, step);
    else if (step->kind == EVENT_RMA_STRIPE)
        vector_push(&races->actors[rank].stripes, *STEP_FIELDS(step, RMA_STRIPE));
    else if (step->kind == EVENT_WINDOW_CREATE)
        races_part(races, step->fields[0], rank)->unit = STEP_FIELDS(step, WINDOW_CREATE)->unit;
    else
        synchronisation_step(races, rank, step);
}

static void drop_access(void *state, struct span *span)
{
    (void)state;
    races_free_access((struct access *)span);
}

static void races_free(struct races *races)
{
    MAP_EACH (entry, &races->parts) {
        for (enum effect effect = 0; effect < EFFECT_LIMIT; effect++)
            spans_drain(&((struct part *)entry->value)->accesses[effect], drop_access, NULL);
        free((void *)entry->value);
    }
    map_fini(&races->parts);
    synchronisation_fini(races);
    endings_fini(races);
    for (struct actor *actor = races->actors; actor < races->actors + races->rank_count; actor++) {
        knowledge_fini(&actor->knows);
        free((void *)actor->channels.items);
        vector_fini(&actor->holds);
        vector_fini(&actor->glances);
        vector_fini(&actor->stripes);
    }
    free(races->actors);
    free(races);
}

void races_conclude(struct inspection *inspection)
{
    struct races *races = inspection->races;
    // The totals tell exactly whether there were any puts and gets, however they were recorded.
    uint32_t groups = races ? GROUPS_OF_EXCHANGES : inspection->lacks.groups_out & GROUP_BIT(RMA);
    uint64_t count = 0;
    VECTOR_EACH (pair, &inspection->report->communication.rma)
        count += pair->volume.count;
    inspection_doubt(inspection, CHECK_RMA,
                     omissions_of(inspection, groups, "calls that communicate"));
    VECTOR_EACH (process, &inspection->defs->processes)
        if (process->hidden)
            inspection_doubt(inspection, CHECK_RMA, "the runtime makes some accesses with no call");
    inspection_doubt(inspection, CHECK_RMA, races ? races->limit : NULL);
    inspection_count(inspection, CHECK_RMA, count, races ? "access" : "access, which is atomic",
                     races || !count ? "accesses" : "accesses, all of them atomic");
    if (races)
        races_free(races);
}
