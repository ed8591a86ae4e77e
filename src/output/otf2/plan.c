// The second replay: plans the records that lie inside regions, and joins the facts about them.
#include "output/otf2/plan.h"

struct planning {
    struct archive *archive;
    struct planner *planners; // by thread
};

void plan_add(struct archive *archive, uint64_t spot, enum planned_kind kind,
              const struct planned *record)
{
    struct planned planned = *record;
    planned.spot = spot;
    planned.kind = kind;
    planned.order = (uint64_t)kind << 56 | (record->order & ((UINT64_C(1) << 56) - 1));
    archive->threads[spot_thread(spot)].planned++;
    sorter_add(&archive->plan, &planned);
}

static void plan_transfer(struct planner *planner, const struct record_IO *io)
{
    struct archive *archive = planner->archive;
    struct planned record = {.order = planner->spot,
                             .id = ++archive->transfers,
                             .bytes = io->bytes,
                             .ref = handle_of(archive, planner->thread, io->descriptor),
                             .operation = io->operation == IO_READ ? OTF2_IO_OPERATION_MODE_READ
                                                                   : OTF2_IO_OPERATION_MODE_WRITE};
    archive->handles.items[record.ref].reads |= io->operation == IO_READ;
    archive->handles.items[record.ref].writes |= io->operation != IO_READ;
    if (archive->defs->regions.items[vector_last(&planner->calls)->region].state == STATE_IO)
        planner_learn_role(planner, OTF2_REGION_ROLE_FILE_IO); // not a wait for any kind of request
    plan_add(archive, planner_start(planner), PLANNED_IO_BEGIN, &record);
    plan_add(archive, planner->spot, PLANNED_IO_END, &record);
}

static void plan_opening(struct planner *planner, const struct record_FILE_OPEN *open)
{
    planner_learn_role(planner, OTF2_REGION_ROLE_FILE_IO_METADATA);
    plan_add(planner->archive, planner->spot, PLANNED_IO_OPEN,
             &(struct planned){.ref = handle_open(planner->archive, planner->thread, open),
                               .operation = access_mode(open->reads, open->writes)});
}

static void plan_closing(struct planner *planner, const struct record_FILE_CLOSE *close)
{
    planner_learn_role(planner, OTF2_REGION_ROLE_FILE_IO_METADATA);
    plan_add(
        planner->archive, planner->spot, PLANNED_IO_CLOSE,
        &(struct planned){.ref = handle_of(planner->archive, planner->thread, close->descriptor)});
}

static void enter(struct planner *planner, uint32_t region)
{
    const struct call *outer = vector_last(&planner->calls);
    struct call call = {planner->spot, region, .team = outer->team, .team_index = outer->team_index,
                        .team_size = outer->team_size};
    vector_push(&planner->calls, call);
    if (region != planner->poll_region)
        planner->poll_spot = 0;
}

static void leave(struct planner *planner)
{
    const struct call *call = vector_last(&planner->calls);
    planner->calls.count -= planner->calls.count > 1;
    if (call->region == planner->poll_region || !call->region) // polls in a task are not its own
        planner->poll_spot = 0;
}

// Failed polls do not say what they asked about. With one request open, there is no doubt.
static void note_polls(struct planner *planner, const struct record_CALLS *calls)
{
    if (calls->span && archive_sees_all(planner->archive) && planner->open_requests == 1) {
        planner->poll_spot = planner->spot;
        planner->poll_region = (uint32_t)calls->region;
    }
}

static void planner_fini(struct planner *planner)
{
    planner_drop_holds(planner);
    vector_fini(&planner->calls);
}

static void take_event(struct planner *planner, const struct event_batch *batch,
                       const struct event *event)
{
    switch (event->kind) {
    case EVENT_ENTER:
    case EVENT_RESUME:
        enter(planner, event->id);
        break;
    case TRACK_LIFE:
        planner_drop_holds(planner); // of the task that had the track before
        enter(planner, 0);
        break;
    case TRACK_RUN:
    case TRACK_AWAY:
        enter(planner, 0);
        break;
    case TRACK_ORIGIN:
        planner->origin = *EVENT_FIELDS(batch, event, TRACK_ORIGIN);
        break;
    case EVENT_LEAVE:
    case EVENT_SUSPEND:
        leave(planner);
        break;
    case EVENT_IO:
        plan_transfer(planner, EVENT_FIELDS(batch, event, IO));
        break;
    case EVENT_FILE_OPEN:
        plan_opening(planner, EVENT_FIELDS(batch, event, FILE_OPEN));
        break;
    case EVENT_FILE_CLOSE:
        plan_closing(planner, EVENT_FIELDS(batch, event, FILE_CLOSE));
        break;
    case EVENT_CALLS:
        note_polls(planner, EVENT_FIELDS(batch, event, CALLS));
        break;
    default:
        plan_threading(planner, batch, event);
        plan_message(planner, batch, event);
        plan_access(planner, batch, event);
    }
}

static void consume(void *state, const struct event_batch *batch)
{
    const struct planning *planning = state;
    struct archive *archive = planning->archive;
    if (archive_failed(archive) || archive->threads[batch->thread].location == NO_REF)
        return;
    struct planner *planner = &planning->planners[batch->thread];
    if (!planner->archive)
        *planner =
            (struct planner){archive, batch->thread, process_of(archive, batch->thread),
                             .spot = spot_at(batch->thread, 0), .origin.thread = batch->thread};
    if (!planner->calls.count)
        vector_push(&planner->calls, (struct call){0});
    for (size_t i = 0; i < batch->count; i++, planner->spot++) {
        planner->time = batch->events[i].time;
        take_event(planner, batch, &batch->events[i]);
    }
    if (batch->count && batch->events[batch->count - 1].kind == EVENT_THREAD_END)
        planner_fini(planner);
}

void facts_take_group(struct sorter *sorter, size_t words, struct facts *out)
{
    out->count = 0;
    for (const struct fact *fact; (fact = sorter_peek(sorter)); sorter_pop(sorter)) {
        if (out->count && memcmp(fact->key, out->items->key, words * sizeof *fact->key) != 0)
            return;
        if (out->count <= MAX_LOCATIONS)
            vector_push(out, *fact);
    }
}

static void join_subjects(struct archive *archive)
{
    struct facts scratch = {0};
    for (const struct fact *next;
         !archive_failed(archive) && (next = sorter_peek(&archive->subjects));) {
        switch ((enum subject)(next->key[0] >> 32)) {
        case SUBJECT_COLLECTIVE:
            collective_join(archive, &scratch);
            break;
        case SUBJECT_ACCESSES:
            accesses_join(archive);
            break;
        case SUBJECT_LOCK:
            lock_join(archive);
            break;
        case SUBJECT_TEAM:
            team_join(archive, &scratch);
            break;
        case SUBJECT_BARRIER:
            barrier_join(archive, &scratch);
            break;
        case SUBJECT_TASK:
            task_join(archive, &scratch);
            break;
        }
    }
    vector_fini(&scratch);
}

void plan_make(struct archive *archive)
{
    size_t threads = archive->tracks.all.count;
    struct planning planning = {archive, memory_zeroed(threads, sizeof(struct planner))};
    tracks_replay(&archive->tracks, NULL, consume, &planning);
    for (size_t id = 0; id < threads; id++)
        if (planning.planners[id].archive)
            planner_fini(&planning.planners[id]);
    free(planning.planners);

    requests_join(archive);
    sorter_fini(&archive->requests);
    join_subjects(archive);
    sorter_fini(&archive->subjects);
}
