// Plans locks, teams, barriers and tasks. Readers replay these and wait for each partner, so one
// that lacks a partner is left out.
#include "output/otf2/plan.h"

static void add(struct planner *planner, struct fact *fact, enum subject subject, uint64_t scope,
                uint64_t first, uint64_t second)
{
    fact->key[0] = subject_key(subject, scope);
    fact->key[1] = first;
    fact->key[2] = second;
    fact->key[3] = planner->spot;
    sorter_add(&planner->archive->subjects, fact);
}

// OpenMP's unnamed critical section and its lock for atomics have no address.
static bool is_one_lock(const struct def_object *object)
{
    return object->address || object->type == OBJECT_CRITICAL || object->type == OBJECT_ATOMIC;
}

static void plan_hold(struct planner *planner, const struct record_LOCK_HOLD *hold,
                      struct fact *fact)
{
    struct archive *archive = planner->archive;
    if (hold->shared || !is_one_lock(&archive->defs->objects.items[hold->object])) {
        archive->omitted[OMITTED_HOLDS]++;
        return;
    }
    uint32_t index = ref_get(&planner->holds, hold->object);
    archive->omitted[OMITTED_HOLDS] += index != NO_REF; // the earlier one's release was not seen
    if (index == NO_REF) {
        index = ref_put(&planner->holds, hold->object, planner->held.count);
        vector_extend(&planner->held, (size_t)index + 1);
    }
    fact->start = planner->spot;
    fact->record.ref = (uint32_t)hold->object;
    planner->held.items[index] = *fact;
}

static void plan_release(struct planner *planner, uint64_t object)
{
    uint32_t index = ref_get(&planner->holds, object);
    if (index == NO_REF)
        return;
    struct fact *hold = &planner->held.items[index];
    hold->end = planner->spot;
    add(planner, hold, SUBJECT_LOCK, object, hold->time, 0);
    *hold = planner->held.items[--planner->held.count];
    ref_put(&planner->holds, hold->record.ref, index);
    map_remove(&planner->holds, object);
}

void planner_drop_holds(struct planner *planner)
{
    planner->archive->omitted[OMITTED_HOLDS] += planner->held.count;
    map_fini(&planner->holds);
    vector_fini(&planner->held);
}

void lock_join(struct archive *archive)
{
    const struct fact *hold = sorter_peek(&archive->subjects);
    uint32_t order = 0;
    for (uint64_t subject = hold->key[0]; hold && hold->key[0] == subject;
         sorter_pop(&archive->subjects), hold = sorter_peek(&archive->subjects)) {
        struct planned record = hold->record;
        record.tag = ++order;
        plan_add(archive, hold->start, PLANNED_ACQUIRE, &record);
        plan_add(archive, hold->end, PLANNED_RELEASE, &record);
    }
}

static bool has_role(const struct planner *planner, const struct call *call, enum region_role role)
{
    return planner->archive->defs->regions.items[call->region].role == role;
}

static void plan_member(struct planner *planner, const struct record_TEAM_BEGIN *begin,
                        struct fact *fact)
{
    struct call *call = vector_last(&planner->calls);
    if (!has_role(planner, call, ROLE_PARALLEL) || call->is_claimed ||
        begin->size > MAX_LOCATIONS || begin->index >= begin->size)
        return;
    call->is_claimed = true;
    call->team = begin->team;
    call->team_index = (uint32_t)begin->index;
    call->team_size = (uint32_t)begin->size;
    fact->start = call->spot;
    fact->record.id = begin->team;
    fact->record.peer = call->team_index;
    fact->record.tag = call->requested ? call->requested : call->team_size;
    fact->record.bytes = begin->size;
    fact->record.flags = call->forks;
    add(planner, fact, SUBJECT_TEAM, planner->process, begin->team, begin->index);
}

void team_join(struct archive *archive, struct facts *scratch)
{
    facts_take_group(&archive->subjects, 2, scratch);
    WEFT_SCOPED(memory_drop) uint64_t *locations = memory_zeroed(scratch->count, sizeof *locations);
    bool whole = scratch->count <= archive->locations.count;
    for (size_t i = 0; i < scratch->count; i++) {
        const struct fact *member = &scratch->items[i];
        whole &= member->record.peer == i && member->record.bytes == scratch->count &&
                 member->record.flags == !i;
        locations[i] = archive->threads[spot_thread(member->start)].location;
    }
    uint32_t team =
        whole ? communicator_of_threads(archive, OTF2_PARADIGM_OPENMP, locations, scratch->count)
              : NO_REF;
    archive->omitted[OMITTED_TEAMS] += team == NO_REF;
    for (size_t i = 0; team != NO_REF && i < scratch->count; i++) {
        scratch->items[i].record.ref = team;
        plan_add(archive, scratch->items[i].start, PLANNED_TEAM, &scratch->items[i].record);
    }
}

static void plan_barrier(struct planner *planner, const struct record_TEAM_BARRIER *barrier,
                         struct fact *fact)
{
    struct call *call = vector_last(&planner->calls);
    if (!has_role(planner, call, ROLE_BARRIER) || call->is_claimed || call->team != barrier->team)
        return;
    call->is_claimed = true;
    fact->start = call->spot;
    fact->record.bytes = call->team_size;
    add(planner, fact, SUBJECT_BARRIER, planner->process, barrier->team, barrier->sequence);
}

void barrier_join(struct archive *archive, struct facts *scratch)
{
    facts_take_group(&archive->subjects, 3, scratch);
    if (scratch->count != scratch->items->record.bytes) {
        archive->omitted[OMITTED_BARRIERS]++;
        return;
    }
    VECTOR_EACH (arrival, scratch)
        plan_add(archive, arrival->start, PLANNED_BARRIER, &arrival->record);
}

// OTF2 knows a task by its team, the member that made it, and how many that one has made.
static void plan_task(struct planner *planner, uint64_t task, struct fact *fact)
{
    const struct call *call = vector_last(&planner->calls);
    if (fact->event == EVENT_TASK_CREATE) {
        if (!has_role(planner, call, ROLE_TASK_LOOP))
            planner_learn_role(planner, OTF2_REGION_ROLE_TASK_CREATE);
        fact->record.peer = call->team_index;
        fact->record.tag = ++planner->generation;
    } else if (!has_role(planner, call, ROLE_TASK)) {
        return;
    }
    fact->start = call->spot;
    fact->team = call->team;
    add(planner, fact, SUBJECT_TASK, planner->process, task, fact->event);
}

void task_join(struct archive *archive, struct facts *scratch)
{
    facts_take_group(&archive->subjects, 2, scratch);
    const struct fact *create = scratch->items, *begin = create + 1, *end = create + 2;
    if (scratch->count != 3 || create->event != EVENT_TASK_CREATE ||
        begin->event != EVENT_TASK_BEGIN || end->event != EVENT_TASK_END || !create->team ||
        begin->team != create->team || end->team != create->team) {
        archive->omitted[OMITTED_TASKS]++;
        return;
    }
    struct planned record = create->record;
    plan_add(archive, create->end, PLANNED_TASK_CREATE, &record);
    if (begin->start != end->start) // an untied task goes on in another region
        plan_add(archive, begin->start, PLANNED_TASK, &record);
    record.flags = 1;
    plan_add(archive, end->start, PLANNED_TASK, &record);
}

void plan_threading(struct planner *planner, const struct event_batch *batch,
                    const struct event *event)
{
    if (event->kind < EVENT_FIRST_RECORD || event->kind > EVENT_TASK_END)
        return;
    struct fact fact = planner_fact(planner, event);
    struct call *call = vector_last(&planner->calls);
    switch (event->kind) {
    case EVENT_THREAD_CREATE:
        planner_learn_role(planner, OTF2_REGION_ROLE_THREAD_CREATE);
        break;
    case EVENT_THREAD_JOIN:
        planner_learn_role(planner, OTF2_REGION_ROLE_THREAD_WAIT);
        break;
    case EVENT_MEASURE_OFF:
        planner_drop_holds(planner);
        break;
    case EVENT_LOCK_HOLD:
        plan_hold(planner, EVENT_FIELDS(batch, event, LOCK_HOLD), &fact);
        break;
    case EVENT_LOCK_RELEASE:
        plan_release(planner, EVENT_FIELDS(batch, event, LOCK_RELEASE)->object);
        break;
    case EVENT_TEAM_FORK:
        call->forks = true;
        call->requested = (uint32_t)EVENT_FIELDS(batch, event, TEAM_FORK)->requested;
        break;
    case EVENT_TEAM_BEGIN:
        plan_member(planner, EVENT_FIELDS(batch, event, TEAM_BEGIN), &fact);
        break;
    case EVENT_TEAM_BARRIER:
        plan_barrier(planner, EVENT_FIELDS(batch, event, TEAM_BARRIER), &fact);
        break;
    case EVENT_TASK_CREATE:
    case EVENT_TASK_BEGIN:
    case EVENT_TASK_END:
        plan_task(planner, batch->fields[event->id], &fact);
        break;
    default:
        break;
    }
}
