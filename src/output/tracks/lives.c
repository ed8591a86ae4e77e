// Joins the pieces of each thread and task into one stream, and spools what lies in the window.
#include "output/tracks/steps.h"

// The parts of a recording have their times moved onto one clock, and their durations only scaled.
#define MERGED_SLACK_TICKS 2
#define MERGED_SLACK_SHARE 64

struct opened {
    uint32_t kind, region;
};

struct joiner { // one thread or task
    struct making *making;
    struct life life;
    uint64_t time;    // of its latest step
    struct step step; // the one that is being read
    bool has_begun, is_shown, is_cut, is_off;
    VECTOR(struct opened) open;
    uint64_t marks[TRACK_AWAY - TRACK_LIFE + 1][RECORD_MAX_FIELDS]; // the fields of those open

    struct record_TRACK_LIFE name;
    struct record_TRACK_PLACE place;
    struct record_TASK_OUT out; // its latest
    uint64_t made_at;
    bool was_made;
    size_t matched, to_match; // of its regions, as it comes in
};

static void write_step(struct joiner *joiner, uint64_t time, uint32_t kind, const uint64_t *fields)
{
    uint64_t ticks = kind == STEP_RESTART ? time : time - joiner->life.end;
    joiner->life.end = time;
    spool_step(joiner->making->tracks, &joiner->making->spool, ticks, kind, fields);
}

static void show_start(struct joiner *joiner, uint64_t time)
{
    joiner->is_shown = true;
    joiner->life.begin = time;
    joiner->life.offset = joiner->making->spool.bytes;
    write_step(joiner, time, STEP_RESTART, NULL);
    if (joiner->has_begun && !joiner->life.task)
        write_step(joiner, time, EVENT_THREAD_BEGIN, FIELDS_OF(THREAD_BEGIN, 0));
    if (joiner->is_off)
        write_step(joiner, time, EVENT_MEASURE_OFF, NULL);
    VECTOR_EACH (opened, &joiner->open) {
        if (opened->kind < TRACK_LIFE) {
            write_step(joiner, time, EVENT_RESUME, (const uint64_t[]){opened->region});
        } else {
            joiner->marks[opened->kind - TRACK_LIFE][0] = 1;
            write_step(joiner, time, opened->kind, joiner->marks[opened->kind - TRACK_LIFE]);
        }
    }
    if (joiner->place.thread)
        write_step(joiner, time, TRACK_PLACE, (const uint64_t *)&joiner->place);
}

static void show_end(struct joiner *joiner, uint64_t time)
{
    for (size_t i = 0; i < joiner->open.count; i++)
        write_step(joiner, time, EVENT_SUSPEND, NULL);
    if (joiner->is_off)
        write_step(joiner, time, EVENT_MEASURE_ON, NULL);
    if (!joiner->life.task)
        write_step(joiner, time, EVENT_THREAD_END, NULL);
}

static void follow(struct joiner *joiner, uint32_t kind, const uint64_t *fields)
{
    if (kind == EVENT_LEAVE || kind == EVENT_SUSPEND) {
        joiner->open.count--;
    } else if (kind == EVENT_MEASURE_OFF || kind == EVENT_MEASURE_ON) {
        joiner->is_off = kind == EVENT_MEASURE_OFF;
    } else if (fields && (kind == EVENT_ENTER || kind == EVENT_RESUME)) {
        vector_push(&joiner->open, (struct opened){kind, (uint32_t)fields[0]});
    } else if (fields && kind >= TRACK_LIFE && kind <= TRACK_AWAY) {
        vector_push(&joiner->open, (struct opened){kind, 0});
        if (!joiner->is_shown)
            memcpy(joiner->marks[kind - TRACK_LIFE], fields,
                   step_field_count(kind) * sizeof *fields);
    }
    joiner->has_begun = true;
}

static void put(struct joiner *joiner, uint64_t time, uint32_t kind, const uint64_t *fields)
{
    const struct track_choice *choice = &joiner->making->tracks->choice;
    time = joiner->time = time > joiner->time ? time : joiner->time;
    if (!joiner->is_shown && !joiner->is_cut && time >= choice->begin &&
        (joiner->has_begun || time < choice->end))
        show_start(joiner, joiner->has_begun ? choice->begin : time);
    if (time >= choice->end && !joiner->is_cut) {
        joiner->is_cut = true;
        if (joiner->is_shown)
            show_end(joiner, choice->end);
    }
    if (joiner->is_shown && !joiner->is_cut)
        write_step(joiner, time, kind, fields);
    follow(joiner, kind, fields);
}

static void suspend_down_to(struct joiner *joiner, size_t count)
{
    while (joiner->open.count > count)
        put(joiner, joiner->time, EVENT_SUSPEND, NULL);
}

static void put_away(struct joiner *joiner, uint64_t ticks, const struct record_TRACK_AWAY *away)
{
    if (!ticks)
        return;
    put(joiner, joiner->time, TRACK_AWAY, (const uint64_t *)away);
    put(joiner, joiner->time + ticks, EVENT_LEAVE, NULL);
}

// The time that the durations leave over was lost, or not measured. Where in the absence that lay
// is not known, so the rest is then unsure too.
static void end_absence(struct joiner *joiner, uint64_t time, const struct record_TASK_IN *in)
{
    if (!joiner->has_begun)
        put(joiner, joiner->was_made ? joiner->made_at : time, TRACK_LIFE,
            (const uint64_t *)&joiner->name);
    uint64_t ticks = time > joiner->time ? time - joiner->time : 0;
    uint64_t ready = in->ready < ticks ? in->ready : ticks;
    uint64_t blocked = in->blocked < ticks - ready ? in->blocked : ticks - ready;
    uint64_t unknown = ticks - ready - blocked;
    if (trace_part_count(joiner->making->tracks->trace) && unknown < ticks &&
        unknown <= MERGED_SLACK_TICKS + ticks / MERGED_SLACK_SHARE) {
        *(blocked > ready ? &blocked : &ready) += unknown;
        unknown = 0;
    }
    bool unsure = unknown || in->flags & TASK_IN_UNSURE || !(in->flags & TASK_IN_SEEN);
    put_away(joiner, unknown, &(struct record_TRACK_AWAY){.state = TRACK_STATE_UNKNOWN});
    put_away(joiner, blocked,
             &(struct record_TRACK_AWAY){0, TASK_BLOCKED, in->object, unsure,
                                         (in->flags & TASK_IN_WOKEN) != 0, in->waker,
                                         in->waker_entry});
    put_away(joiner, ready, &(struct record_TRACK_AWAY){.state = TASK_READY, .unsure = unsure});
}

// A region that it comes back with simply goes on, if its track still has that open.
static void match_region(struct joiner *joiner, const uint64_t *region)
{
    if (joiner->matched == joiner->open.count ||
        joiner->open.items[joiner->matched].region != *region) {
        suspend_down_to(joiner, joiner->matched);
        put(joiner, joiner->time, EVENT_RESUME, region);
    }
    joiner->matched++;
    if (!--joiner->to_match)
        suspend_down_to(joiner, joiner->matched);
}

static void take_place(struct joiner *joiner, const struct step *step)
{
    if (!memcmp(&joiner->place, step->fields, sizeof joiner->place))
        return;
    put(joiner, step->time, TRACK_PLACE, step->fields);
    joiner->place = *STEP_FIELDS(step, TRACK_PLACE);
}

static void take_left(struct joiner *joiner, uint64_t time, const struct record_TASK_LEFT *left)
{
    if (joiner->out.state != TASK_ENDED)
        end_absence(
            joiner, time,
            &(struct record_TASK_IN){.blocked = left->blocked,
                                     .ready = left->ready,
                                     .object = left->object,
                                     .flags = (left->flags & TASK_IN_UNSURE) | TASK_IN_SEEN});
    joiner->out.state = TASK_ENDED;
}

static void learn_entry(struct joiner *joiner, uint64_t entry)
{
    if (!joiner->name.entry)
        joiner->name.entry = entry;
}

static void take_task_step(struct joiner *joiner, const struct step *step)
{
    switch (step->kind) {
    case EVENT_TASK_NAME: {
        const struct record_TASK_NAME *name = STEP_FIELDS(step, TASK_NAME);
        joiner->name = (struct record_TRACK_LIFE){
            0,          name->task,   name->entry,    name->name,         name->parent,
            name->site, name->origin, name->function, name->parent_entry, name->thread};
        break;
    }
    case EVENT_TASK_NEW:
        joiner->made_at = step->time;
        joiner->was_made = true;
        break;
    case EVENT_TASK_IN:
        learn_entry(joiner, STEP_FIELDS(step, TASK_IN)->entry);
        end_absence(joiner, step->time, STEP_FIELDS(step, TASK_IN));
        break;
    case EVENT_TASK_LEFT:
        learn_entry(joiner, STEP_FIELDS(step, TASK_LEFT)->entry);
        take_left(joiner, step->time, STEP_FIELDS(step, TASK_LEFT));
        break;
    case EVENT_TASK_OUT:
        joiner->out = *STEP_FIELDS(step, TASK_OUT);
        joiner->time = step->time > joiner->time ? step->time : joiner->time;
        break;
    case STEP_FRAMES: // the first that is open is its TRACK_LIFE
        joiner->matched =
            step->fields[0] < joiner->open.count ? step->fields[0] + 1 : joiner->open.count;
        joiner->to_match = step->fields[1];
        if (!joiner->to_match)
            suspend_down_to(joiner, joiner->matched);
        break;
    case TRACK_PLACE:
        take_place(joiner, step);
        break;
    default:
        if (joiner->to_match)
            match_region(joiner, step->fields);
        else if (joiner->open.count > 1 ||
                 (step->kind != EVENT_LEAVE && step->kind != EVENT_SUSPEND))
            put(joiner, step->time, step->kind, step->fields);
    }
}

// With no record of its end, the recording was cut short. It may have been woken before that.
static void end_task(struct joiner *joiner)
{
    const struct record_TASK_OUT *out = &joiner->out;
    uint64_t end = joiner->making->ends[joiner->life.process];
    if ((out->state == TASK_READY || out->state == TASK_BLOCKED) && end > joiner->time)
        put_away(joiner, end - joiner->time,
                 &(struct record_TRACK_AWAY){0, out->state, out->object, .unsure = 1});
    suspend_down_to(joiner, 1);
    put(joiner, joiner->time, out->state == TASK_ENDED ? EVENT_LEAVE : EVENT_SUSPEND, NULL);
    joiner->life.entry = (uint32_t)joiner->name.entry;
    joiner->life.name = (uint32_t)joiner->name.name;
    joiner->life.is_inferred = joiner->name.origin == TASK_INFERRED;
}

static void take_steps(struct joiner *joiner, const struct piece *piece)
{
    struct step *step = &joiner->step;
    step->time = 0;
    for (const uint8_t *at = piece->bytes, *end = at + piece->size; at < end;) {
        step->kind = step_decode(&at, &step->time, step->fields);
        if (joiner->life.task)
            take_task_step(joiner, step);
        else
            put(joiner, step->time, step->kind, step->fields);
    }
}

// A thread's steps are in order already. Where no end of the window can come, only the first of a
// piece changes, whose time counts from 0.
static void copy_steps(struct joiner *joiner, const struct piece *piece)
{
    const uint8_t *at = piece->bytes;
    uint64_t time = 0;
    uint32_t kind = step_decode(&at, &time, joiner->step.fields);
    write_step(joiner, time, kind, joiner->step.fields);
    spool_append(joiner->making->tracks, &joiner->making->spool, at,
                 (size_t)(piece->bytes + piece->size - at));
    joiner->life.end = piece->last;
}

static void join_next(struct making *making, const struct piece *piece)
{
    uint32_t thread = piece->thread;
    struct joiner joiner = {
        making, {.task = piece->task, .process = piece->process}, .name.task = piece->task};
    struct life *life = &joiner.life;
    for (; piece && piece->thread == thread && piece->process == life->process &&
           piece->task == life->task && !tracks_failed(making->tracks);
         sorter_pop(&making->pieces), piece = sorter_peek(&making->pieces)) {
        if (!life->task && joiner.is_shown && making->tracks->choice.end == UINT64_MAX)
            copy_steps(&joiner, piece);
        else
            take_steps(&joiner, piece);
    }
    if (life->task && joiner.has_begun)
        end_task(&joiner);
    vector_fini(&joiner.open);
    if (!joiner.is_shown)
        return;
    life->bytes = making->spool.bytes - life->offset;
    life->order[0] = life->task ? life->begin : thread;
    life->order[1] = life->offset;
    sorter_add(life->task ? &making->lives : &making->seated, life);
}

void lives_join(struct making *making)
{
    for (const struct piece *next;
         !tracks_failed(making->tracks) && (next = sorter_peek(&making->pieces));)
        join_next(making, next);
}
