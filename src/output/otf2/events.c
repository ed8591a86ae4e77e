// The third replay: writes each location's events.
//
// libotf2 keeps a buffer and a descriptor for each location that is being written. So the threads
// go in batches: many short ones, whose plans are read in advance, and then one long one.
#include "output/otf2/lane.h"

#define BATCH_THREADS 128
#define SHORT_EVENTS 4096 // these stay in the buffer until the thread ends

struct batch {
    struct archive *archive;
    bool *wanted;      // by thread
    uint32_t *lane_of; // likewise
    struct lane lanes[BATCH_THREADS];
    size_t count;
};

// The next record that is planned for the event at hand, or NULL.
static const struct planned *plan_peek(struct lane *lane)
{
    const struct planned *next = lane->reads_sorter ? sorter_peek(&lane->archive->plan)
                                 : lane->plan_used < lane->plan.count
                                     ? &lane->plan.items[lane->plan_used]
                                     : NULL;
    return next && next->spot == lane->spot ? next : NULL;
}

static void plan_pop(struct lane *lane)
{
    if (lane->reads_sorter)
        sorter_pop(&lane->archive->plan);
    else
        lane->plan_used++;
}

static void write_plan(struct lane *lane)
{
    for (const struct planned *record; (record = plan_peek(lane)); plan_pop(lane))
        record_write_planned(lane, record);
}

static void write_enter(struct lane *lane, const struct frame *frame, bool resumed)
{
    metric_write_reading(lane);
    region_add_call_site(lane->archive, frame->row);
    if (frame->row != lane->archive->regions[frame->row].same)
        detail_add_field(lane->archive, "region", FIELD_REGION, frame->row);
    if (frame->is_untimed)
        detail_add_record(lane->archive, EVENT_CALL, NULL);
    if (resumed)
        OTF2_AttributeList_AddUint8(lane->archive->attributes, ATTRIBUTE_RESUMED, 1);
    OTF2_EvtWriter_Enter(AT(lane), frame->region);
}

static void write_leave(struct lane *lane, const struct frame *frame, bool suspends)
{
    metric_write_reading(lane);
    if (suspends)
        detail_add_record(lane->archive, EVENT_SUSPEND, NULL);
    OTF2_EvtWriter_Leave(AT(lane), frame->region);
}

static void write_hidden(struct lane *lane, enum event_kind kind, uint32_t row)
{
    if (!archive_has_details(lane->archive))
        return;
    metric_write_reading(lane);
    detail_add_record(lane->archive, kind, NULL);
    detail_add_field(lane->archive, "region", FIELD_REGION, row);
    detail_write_rest(lane, row ? "ENTER" : "LEAVE");
}

// In OTF2 a parallel region lies inside its team, and that between the fork and the join.
static void begin_team(struct lane *lane, struct frame *frame)
{
    detail_add_field(lane->archive, "team", FIELD_NUMBER, frame->team_number);
    OTF2_EvtWriter_ThreadTeamBegin(AT(lane), frame->team);
    write_enter(lane, frame, false);
    frame->stage = FRAME_IN_TEAM;
    frame->hides_inner = false;
}

static void end_team(struct lane *lane, struct frame *frame)
{
    write_leave(lane, frame, false);
    OTF2_EvtWriter_ThreadTeamEnd(AT(lane), frame->team);
    frame->stage = FRAME_JOINING;
}

static void switch_task(struct lane *lane, const struct frame *frame)
{
    OTF2_EvtWriter_ThreadTaskSwitch(AT(lane), frame->team, frame->task.creator,
                                    frame->task.generation);
}

static void enter_team(struct lane *lane, struct frame *frame, const struct planned *member)
{
    frame->team = member->ref;
    frame->team_number = member->id;
    frame->task = (struct task){member->peer, 0};
    frame->forks = member->flags;
    if (!frame->forks) {
        begin_team(lane, frame);
        return;
    }
    metric_write_reading(lane);
    detail_add_field(lane->archive, "team", FIELD_NUMBER, frame->team_number);
    detail_add_field(lane->archive, "region", FIELD_REGION, frame->row);
    OTF2_EvtWriter_ThreadFork(AT(lane), OTF2_PARADIGM_OPENMP, member->tag);
    frame->stage = FRAME_FORKING;
    frame->hides_inner = true;
}

// A worker that is in no team is idle, with no region to say so.
static bool is_idling(const struct def_region *row)
{
    return row->role == ROLE_PSEUDO && row->state == STATE_IDLE;
}

static void enter(struct lane *lane, uint32_t region, enum event_kind kind)
{
    record_end_collective(lane);
    const struct def_region *row = &lane->archive->defs->regions.items[region];
    const struct frame *outer = vector_last(&lane->frames);
    struct frame frame = {region, .team = outer->team, .task = outer->task,
                          .is_untimed = kind == EVENT_CALL, .hides_inner = outer->hides_inner};
    struct planned mark = {.kind = PLANNED_MPI_BEGIN};
    for (const struct planned *next; (next = plan_peek(lane)) && next->kind < PLANNED_MPI_BEGIN;
         plan_pop(lane))
        mark = *next;

    if (mark.kind == PLANNED_TEAM) {
        frame.region = region_ref(lane->archive, region, false);
        enter_team(lane, &frame, &mark);
    } else if (frame.hides_inner || is_idling(row)) {
        frame.stage = FRAME_HIDDEN;
        write_hidden(lane, kind == EVENT_RESUME ? kind : EVENT_ENTER, region);
    } else {
        bool in_team = frame.team != NO_REF;
        bool alone = row->role == ROLE_PARALLEL ||
                     (row->role == ROLE_BARRIER && (!in_team || mark.kind != PLANNED_BARRIER));
        frame.region = region_ref(lane->archive, region, alone);
        if (mark.kind == PLANNED_TASK && in_team) {
            frame.task = (struct task){mark.peer, mark.tag};
            frame.switches_task = true;
            frame.ends_task = mark.flags;
            switch_task(lane, &frame);
        }
        write_enter(lane, &frame, kind == EVENT_RESUME);
    }
    vector_push(&lane->frames, frame);
}

static void enter_of_tasks(struct lane *lane, const struct event_batch *batch,
                           const struct event *event)
{
    record_end_collective(lane);
    metric_write_reading(lane);
    const struct frame *outer = vector_last(&lane->frames);
    struct frame frame = {0, task_region_prepare(lane, batch, event), .team = outer->team,
                          .task = outer->task, .hides_inner = outer->hides_inner};
    write_enter(lane, &frame, batch->fields[event->id]);
    vector_push(&lane->frames, frame);
}

static void leave(struct lane *lane, enum event_kind kind)
{
    record_end_collective(lane);
    if (lane->frames.count < 2)
        return;
    struct frame *frame = &lane->frames.items[--lane->frames.count];
    if (frame->stage == FRAME_FORKING)
        begin_team(lane, frame);
    if (frame->stage == FRAME_IN_TEAM)
        end_team(lane, frame);
    if (frame->stage == FRAME_SHOWN)
        write_leave(lane, frame, kind == EVENT_SUSPEND);
    if (frame->stage == FRAME_HIDDEN)
        write_hidden(lane, kind, 0);
    if (frame->forks) {
        metric_write_reading(lane);
        OTF2_EvtWriter_ThreadJoin(AT(lane), OTF2_PARADIGM_OPENMP);
    }
    if (frame->ends_task)
        OTF2_EvtWriter_ThreadTaskComplete(AT(lane), frame->team, frame->task.creator,
                                          frame->task.generation);
    if (frame->switches_task)
        switch_task(lane, frame - 1);
}

static uint32_t contingent_of(struct archive *archive, uint32_t thread)
{
    struct process *process = &archive->processes[process_of(archive, thread)];
    if (process->contingent == NO_REF) {
        const struct location_group *group = &archive->location_groups.items[process->group];
        WEFT_SCOPED(memory_drop) uint64_t *all = memory_zeroed(group->count, sizeof *all);
        for (uint32_t i = 0; i < group->count; i++)
            all[i] = group->first + i;
        process->contingent =
            communicator_of_threads(archive, OTF2_PARADIGM_PTHREAD, all, group->count);
    }
    return process->contingent;
}

static bool was_created(const struct archive *archive, uint32_t thread)
{
    return creation_is_shown(archive, thread, archive->threads[thread].creation);
}

static struct otf2_location *location_of(const struct lane *lane)
{
    return &lane->archive->locations.items[lane->archive->threads[lane->thread].location];
}

// A process's first thread also tells of the program, which outlasts all its threads.
static bool leads_process(const struct lane *lane)
{
    return location_of(lane)->id >> 32 == 0;
}

static void begin_thread(struct lane *lane, uint64_t time)
{
    struct archive *archive = lane->archive;
    const struct process *process = &archive->processes[process_of(archive, lane->thread)];
    if (leads_process(lane)) {
        const char *name = archive->defs->processes.items[process_of(archive, lane->thread)].name;
        lane->time = process->first_time;
        OTF2_EvtWriter_ProgramBegin(AT(lane), region_define_program(archive, name), 0, NULL);
    }
    lane->time = time;
    if (was_created(archive, lane->thread))
        OTF2_EvtWriter_ThreadBegin(AT(lane), contingent_of(archive, lane->thread),
                                   archive->threads[lane->thread].creation);
    metric_write_hooks(lane, archive->tracks.all.items[lane->thread].groups_out);
}

static void end_thread(struct lane *lane)
{
    struct archive *archive = lane->archive;
    const struct thread *thread = &archive->threads[lane->thread];
    record_end_collective(lane);
    metric_write_reading(lane);
    if (was_created(archive, lane->thread))
        OTF2_EvtWriter_ThreadEnd(AT(lane), contingent_of(archive, lane->thread),
                                 thread->joined ? thread->creation : OTF2_UNDEFINED_UINT64);
    const struct process *process = &archive->processes[process_of(archive, lane->thread)];
    if (leads_process(lane)) {
        const struct def_process *row =
            &archive->defs->processes.items[process_of(archive, lane->thread)];
        lane->time = process->last_time > lane->time ? process->last_time : lane->time;
        OTF2_EvtWriter_ProgramEnd(AT(lane), row->ending == ENDING_EXITED ? (int64_t)row->status
                                                                         : OTF2_UNDEFINED_INT64);
    }
}

static void take_record(struct lane *lane, const struct event_batch *batch,
                        const struct event *event)
{
    struct archive *archive = lane->archive;
    struct frame *frame = vector_last(&lane->frames);
    switch (event->kind) {
    case EVENT_THREAD_CREATE: {
        uint64_t creation = EVENT_FIELDS(batch, event, THREAD_CREATE)->creation;
        if (creation_is_shown(archive, lane->thread, creation))
            OTF2_EvtWriter_ThreadCreate(AT(lane), contingent_of(archive, lane->thread), creation);
        break;
    }
    case EVENT_THREAD_JOIN: {
        uint32_t other = (uint32_t)EVENT_FIELDS(batch, event, THREAD_JOIN)->thread;
        if (was_created(archive, other) && archive->threads[other].location != NO_REF)
            OTF2_EvtWriter_ThreadWait(AT(lane), contingent_of(archive, other),
                                      archive->threads[other].creation);
        break;
    }
    case EVENT_TEAM_BEGIN:
        if (frame->stage == FRAME_FORKING)
            begin_team(lane, frame);
        break;
    case EVENT_TEAM_END:
        if (frame->stage == FRAME_IN_TEAM)
            end_team(lane, frame);
        break;
    default:
        record_write(lane, batch, event);
        metric_write(lane, batch, event);
    }
}

static void take_event(struct lane *lane, const struct event_batch *batch,
                       const struct event *event)
{
    if (event->kind == EVENT_CALLS) { // what is planned here happened at the last poll
        uint64_t ago = EVENT_FIELDS(batch, event, CALLS)->ago;
        if (event->time > lane->time && ago < event->time - lane->time)
            lane->time = event->time - ago;
        write_plan(lane);
    }
    lane->time = event->time > lane->time ? event->time : lane->time;
    switch (event->kind) {
    case EVENT_ENTER:
    case EVENT_RESUME:
        enter(lane, event->id, event->kind);
        write_plan(lane);
        break;
    case TRACK_LIFE:
    case TRACK_RUN:
    case TRACK_AWAY:
        enter_of_tasks(lane, batch, event);
        break;
    case EVENT_CALL:
        enter(lane, event->id, EVENT_CALL);
        leave(lane, EVENT_LEAVE);
        break;
    case EVENT_LEAVE:
    case EVENT_SUSPEND:
        leave(lane, event->kind);
        break;
    default: {
        bool has_detail = detail_is_needed(event->kind);
        if (has_detail) {
            metric_write_reading(lane);
            detail_add_record(lane->archive, event->kind, batch->fields + event->id);
        }
        write_plan(lane);
        take_record(lane, batch, event);
        if (has_detail)
            detail_write_rest(lane, record_layout(event->kind)->name);
    }
    }
}

// A writer that has failed cannot be closed safely.
static void close_writer(struct archive *archive, OTF2_EvtWriter *writer,
                         struct otf2_location *location)
{
    OTF2_EvtWriter_GetNumberOfEvents(writer, &location->events);
    archive->job->events += location->events;
    if (!archive_failed(archive))
        OTF2_Archive_CloseEvtWriter(archive->otf2, writer);
}

static void consume(void *state, const struct event_batch *events)
{
    struct batch *batch = state;
    struct archive *archive = batch->archive;
    struct lane *lane = &batch->lanes[batch->lane_of[events->thread]];
    uint64_t first = spot_at(lane->thread, 0), end = first + archive->threads[lane->thread].events;
    if (archive_failed(archive))
        return;
    for (size_t i = 0; i < events->count && lane->spot < end && !archive->err->code; i++) {
        if (lane->spot == first) {
            lane->writer = OTF2_Archive_GetEvtWriter(archive->otf2, location_of(lane)->id);
            if (archive_failed(archive))
                return;
            begin_thread(lane, events->events[i].time);
        }
        take_event(lane, events, &events->events[i]);
        if (++lane->spot == end) {
            end_thread(lane);
            close_writer(archive, lane->writer, location_of(lane));
        }
    }
}

static void write_batch(struct batch *batch)
{
    struct archive *archive = batch->archive;
    if (batch->count && !archive_failed(archive))
        tracks_replay(&archive->tracks, batch->wanted, consume, batch);
    for (struct lane *lane = batch->lanes; lane < batch->lanes + batch->count; lane++) {
        if (!archive_failed(archive) &&
            lane->spot != spot_at(lane->thread, archive->threads[lane->thread].events))
            error_set(archive->err, WEFT_ERR_CORRUPT, "the recording changed while it was read");
        batch->wanted[lane->thread] = false;
        vector_fini(&lane->frames);
        vector_fini(&lane->plan);
        map_fini(&lane->sums);
        vector_fini(&lane->totals);
        vector_fini(&lane->callers);
    }
    batch->count = 0;
}

static void add_thread(struct batch *batch, uint32_t id)
{
    struct archive *archive = batch->archive;
    const struct thread *thread = &archive->threads[id];
    batch->wanted[id] = true;
    batch->lane_of[id] = (uint32_t)batch->count;
    struct lane *lane = &batch->lanes[batch->count++];
    *lane = (struct lane){archive, .thread = id, .spot = spot_at(id, 0),
                          .reads_sorter = thread->events + thread->planned > SHORT_EVENTS};
    vector_push(&lane->frames, (struct frame){.team = NO_REF});
    for (const struct planned *next; !lane->reads_sorter && (next = sorter_peek(&archive->plan)) &&
                                     spot_thread(next->spot) == id;
         sorter_pop(&archive->plan))
        vector_push(&lane->plan, *next);
    if (lane->reads_sorter || batch->count == BATCH_THREADS)
        write_batch(batch);
}

void events_write(struct archive *archive)
{
    size_t threads = archive->tracks.all.count;
    WEFT_SCOPED(memory_drop) struct batch *batch = NEW(struct batch);
    WEFT_SCOPED(memory_drop) bool *wanted = memory_zeroed(threads, sizeof *wanted);
    WEFT_SCOPED(memory_drop) uint32_t *lane_of = memory_zeroed(threads, sizeof *lane_of);
    batch->archive = archive;
    batch->wanted = wanted;
    batch->lane_of = lane_of;
    for (uint32_t id = 1; id < threads && !archive_failed(archive); id++)
        if (archive->threads[id].location != NO_REF)
            add_thread(batch, id);
    write_batch(batch);
    if (!archive_failed(archive) && sorter_peek(&archive->plan))
        error_set(archive->err, WEFT_ERR_CORRUPT, "the recording changed while it was read");

    VECTOR_EACH (location, &archive->locations)
        if (!location->thread && !archive_failed(archive))
            close_writer(archive, OTF2_Archive_GetEvtWriter(archive->otf2, location->id), location);
}
