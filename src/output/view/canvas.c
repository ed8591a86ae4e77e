// Draws the tracks' events into lines, series and arrows. Events may lie outside the scene.
#include "output/view/canvas.h"

#include "format/traffic.h"

#define NO_LABEL UINT64_MAX

// A line's weight, and the labels that its summaries keep. States keep all, so their sums are
// exact.
#define STATE_LINE 6, SPAN_MAX_PARTS
#define INNERMOST_LINE 4, 5
#define CALL_LINE 1, 3

void canvas_add(const struct canvas *canvas, struct line *line, const struct frame *span,
                uint64_t end)
{
    if (span->begin >= canvas->end || (end <= canvas->begin && span->begin < canvas->begin))
        return;
    bool early = span->begin < canvas->begin;
    bool late = end > canvas->end;
    line_add(line, early ? canvas->begin : span->begin, late ? canvas->end : end, span->label,
             span->detail, span->is_resumed || early || late);
}

static struct lane *lane_new(struct canvas *canvas, uint32_t track, uint64_t time)
{
    struct lane *lane = NEW(struct lane);
    *lane = (struct lane){
        .track = track,
        .thread = track,
        .states = line_new(&canvas->lines, STATE_LINE),
        .innermost = line_new(&canvas->lines, INNERMOST_LINE),
        .state.label = NO_LABEL,
        .self.label = NO_LABEL,
        .groups_out = canvas->view->tracks.all.items[track].groups_out,
        .unhooked_since = time,
        .costs = {time, time},
        .sums = {time, time},
        .counts = {time, time},
    };
    return lane;
}

void lane_free(struct lane *lane)
{
    if (lane) {
        vector_fini(&lane->calls);
        vector_fini(&lane->stack);
    }
    free(lane);
}

static inline void change(const struct canvas *canvas, struct line *line, struct lasting *lasting,
                          uint64_t time, uint64_t label)
{
    if (label == lasting->label)
        return;
    if (lasting->label != NO_LABEL && time > lasting->since)
        canvas_add(canvas, line, &(struct frame){.begin = lasting->since, .label = lasting->label},
                   time);
    *lasting = (struct lasting){time, label};
}

static inline void settle(const struct canvas *canvas, struct lane *lane, uint64_t time)
{
    uint64_t state = NO_LABEL, self = NO_LABEL;
    if (lane->stack.count) {
        const struct frame *top = vector_last(&lane->stack);
        bool is_away = top->state % SHOWN_UNSURE >= STATE_LIMIT;
        state = top->state | (lane->is_unsure && !is_away ? SHOWN_UNSURE : 0);
        self = is_away ? NO_LABEL : top->label;
    } else if (lane->is_off) {
        state = SHOWN_OFF;
    } else if (lane->is_alive) {
        state = STATE_RUNNING;
        self = label_of(LABEL_REGION, 0);
    }
    change(canvas, lane->states, &lane->state, time, state);
    change(canvas, lane->innermost, &lane->self, time, self);
}

static void close_frame(struct canvas *canvas, struct lane *lane, const struct event *event)
{
    size_t depth = --lane->stack.count;
    struct frame *frame = &lane->stack.items[depth];
    if (event->time < canvas->begin || frame->begin >= canvas->end)
        return;
    frame->is_resumed |= event->kind == EVENT_SUSPEND;
    lane->depth = depth < lane->depth ? lane->depth : depth + 1;
    if (depth < canvas->most_depth) {
        while (lane->calls.count <= depth)
            vector_push(&lane->calls, line_new(&canvas->lines, CALL_LINE));
        canvas_add(canvas, lane->calls.items[depth], frame, event->time);
    }
    if (canvas->durations && !frame->is_resumed && frame->begin >= canvas->begin &&
        event->time <= canvas->end && frame->label % LABEL_KIND_LIMIT == LABEL_REGION)
        durations_add(canvas->durations, (uint32_t)(frame->label / LABEL_KIND_LIMIT),
                      canvas->view->places[lane->track] - 1,
                      (struct timed_call){frame->begin, event->time - frame->begin, lane->track});
}

static void add_arrow(struct canvas *canvas, const struct view_link *link)
{
    if (view_shows_link(canvas->view, link))
        arrows_add(&canvas->arrows, link);
}

static struct frame frame_of_absence(uint64_t time, const struct record_TRACK_AWAY *away)
{
    uint8_t state = away->state == TASK_READY     ? SHOWN_READY
                    : away->state == TASK_BLOCKED ? SHOWN_BLOCKED
                                                  : SHOWN_UNKNOWN;
    uint64_t label = state == SHOWN_BLOCKED ? label_of(LABEL_BLOCKED, away->object)
                                            : label_of(LABEL_AWAY, state);
    return (struct frame){time, label, away->is_woken ? away->waker : 0,
                          state | (away->unsure ? SHOWN_UNSURE : 0), away->resumed};
}

// A blocked task's detail is its waker, which woke it as that state ends.
static void draw_wake_up(struct canvas *canvas, const struct lane *lane, uint64_t time)
{
    const struct frame *frame = vector_last(&lane->stack);
    if (frame->state != SHOWN_BLOCKED || !frame->detail)
        return;
    const struct tracks *tracks = &canvas->view->tracks;
    uint32_t waker = tracks_find(tracks, tracks->all.items[lane->track].process, frame->detail);
    add_arrow(canvas, &(struct view_link){time, time, time - frame->begin, waker, lane->track,
                                          LINK_WAKE, 0});
}

static void draw_access(struct canvas *canvas, const struct lane *lane, uint64_t time,
                        const struct record_RMA_ACCESS *access)
{
    if (access->inner)
        return;
    uint32_t target = view_track_of_peer(canvas->view, lane->track, access->target);
    uint64_t began = lane->stack.count ? vector_last(&lane->stack)->begin : time;
    bool is_get = access->operation == RMA_GET;
    add_arrow(canvas, &(struct view_link){began, time, access->bytes, is_get ? target : lane->track,
                                          is_get ? lane->track : target, LINK_ACCESS,
                                          (uint16_t)access->operation});
}

static uint64_t before(uint64_t time, uint64_t ticks)
{
    return time > ticks ? time - ticks : 0;
}

// The records of one period have one time. `ticks` of it is the least that it can have lasted.
static void spread(struct canvas *canvas, const struct lane *lane, enum series_kind kind,
                   struct period *period, uint64_t time, uint64_t ticks, double amount)
{
    if (time > period->end)
        *period = (struct period){period->end, time};
    uint64_t begin = period->begin < before(time, ticks) ? period->begin : before(time, ticks);
    series_spread(&canvas->series, (struct series_key){kind, lane->track, 0}, begin, time, amount);
}

static void draw_calls(struct canvas *canvas, struct lane *lane, uint64_t time,
                       const struct record_CALLS *calls)
{
    if (calls->inner)
        return;
    uint64_t end = before(time, calls->ago);
    struct period loop = {before(end, calls->span), end};
    bool is_loop = calls->span >= calls->ticks;
    spread(canvas, lane, SERIES_SUMMED, is_loop ? &loop : &lane->sums, is_loop ? end : time,
           calls->ticks, (double)calls->ticks);
}

static void set_groups_out(struct canvas *canvas, struct lane *lane, uint64_t time, uint32_t groups)
{
    if (lane->groups_out && time > lane->unhooked_since)
        series_spread(&canvas->series, (struct series_key){SERIES_UNHOOKED, lane->track, 0},
                      lane->unhooked_since, time, (double)(time - lane->unhooked_since));
    lane->groups_out = groups;
    lane->unhooked_since = time;
}

static void draw_counters(struct canvas *canvas, const struct lane *lane, uint64_t time,
                          const struct record_COUNTERS *reading)
{
    const uint64_t counts[] = {reading->count1, reading->count2, reading->count3, reading->count4,
                               reading->count5, reading->count6, reading->count7, reading->count8};
    // The events had the hardware for only a part of the time.
    double scale =
        reading->missed_ns < reading->enabled_ns
            ? (double)reading->enabled_ns / (double)(reading->enabled_ns - reading->missed_ns)
            : 1;
    for (uint32_t id = 1;
         reading->ticks && id < canvas->defs->counters.count && id <= COUNT_OF(counts); id++)
        series_spread(&canvas->series, (struct series_key){SERIES_COUNTER, lane->thread, id},
                      before(time, reading->ticks), time, (double)counts[id - 1] * scale);
}

static void draw_sample(struct canvas *canvas, struct lane *lane, uint64_t time,
                        const struct record_SAMPLE *sample)
{
    if (!lane->samples)
        lane->samples = line_new(&canvas->lines, CALL_LINE);
    canvas_add(canvas, lane->samples,
               &(struct frame){.begin = before(time, sample->ticks),
                               .label = label_of(LABEL_REGION, sample->function)},
               time);
}

static void draw_value(struct canvas *canvas, const struct lane *lane, uint64_t time,
                       const struct record_VALUE *record)
{
    double value;
    memcpy(&value, &record->bits, sizeof value);
    series_add_value(&canvas->series,
                     (struct series_key){SERIES_VALUE, lane->track, (uint32_t)record->name}, time,
                     value);
}

static void draw_record(struct canvas *canvas, struct lane *lane, const struct event_batch *batch,
                        const struct event *event)
{
#define FIELDS(name) EVENT_FIELDS(batch, event, name)
    uint64_t time = event->time;
    switch (event->kind) {
    case EVENT_THREAD_BEGIN:
        lane->is_alive = true;
        break;
    case EVENT_THREAD_END:
        lane->is_alive = lane->is_off = false;
        set_groups_out(canvas, lane, time, 0);
        break;
    case EVENT_MEASURE_OFF:
    case EVENT_MEASURE_ON:
        lane->is_off = event->kind == EVENT_MEASURE_OFF;
        break;
    case TRACK_LIFE:
        vector_push(&lane->stack,
                    (struct frame){time, label_of(LABEL_ENTRY, FIELDS(TRACK_LIFE)->entry),
                                   FIELDS(TRACK_LIFE)->task, STATE_RUNNING,
                                   FIELDS(TRACK_LIFE)->resumed});
        break;
    case TRACK_RUN:
        vector_push(&lane->stack,
                    (struct frame){time, label_of(LABEL_ENTRY, FIELDS(TRACK_RUN)->entry),
                                   FIELDS(TRACK_RUN)->task,
                                   FIELDS(TRACK_RUN)->unsure ? SHOWN_UNSURE : STATE_RUNNING,
                                   FIELDS(TRACK_RUN)->resumed});
        break;
    case TRACK_AWAY:
        vector_push(&lane->stack, frame_of_absence(time, FIELDS(TRACK_AWAY)));
        break;
    case TRACK_PLACE:
        lane->thread = (uint32_t)FIELDS(TRACK_PLACE)->thread;
        lane->is_unsure = FIELDS(TRACK_PLACE)->unsure;
        break;
    case EVENT_HOOKS_OUT:
    case EVENT_HOOKS_IN: {
        uint64_t group = FIELDS(HOOKS_IN)->group;
        uint32_t bit = group < GROUP_LIMIT ? 1u << group : 0;
        set_groups_out(canvas, lane, time,
                       event->kind == EVENT_HOOKS_OUT ? lane->groups_out | bit
                                                      : lane->groups_out & ~bit);
        break;
    }
    case EVENT_COST:
        spread(canvas, lane, SERIES_COST, &lane->costs, time, FIELDS(COST)->ticks,
               (double)FIELDS(COST)->ticks);
        break;
    case EVENT_CALL:
        spread(canvas, lane, SERIES_UNTRACED, &(struct period){time, time}, time, 0, 1);
        break;
    case EVENT_UNTRACED:
        spread(canvas, lane, SERIES_UNTRACED, &lane->counts, time, 0,
               (double)FIELDS(UNTRACED)->calls);
        break;
    case EVENT_LOCK_BRIEF:
        spread(canvas, lane, SERIES_SUMMED, &lane->sums, time, FIELDS(LOCK_BRIEF)->ticks,
               (double)FIELDS(LOCK_BRIEF)->ticks);
        break;
    case EVENT_CALLS:
        draw_calls(canvas, lane, time, FIELDS(CALLS));
        break;
    case EVENT_COUNTERS:
        draw_counters(canvas, lane, time, FIELDS(COUNTERS));
        break;
    case EVENT_SAMPLE:
        draw_sample(canvas, lane, time, FIELDS(SAMPLE));
        break;
    case EVENT_VALUE:
        draw_value(canvas, lane, time, FIELDS(VALUE));
        break;
    case EVENT_HEAP_ALLOC: // which begins with the same fields
    case EVENT_HEAP_FREE:
        if (FIELDS(HEAP_FREE)->block)
            series_add_value(&canvas->series, (struct series_key){SERIES_HEAP, lane->thread, 0},
                             time, (double)FIELDS(HEAP_FREE)->in_use);
        break;
    case EVENT_RMA_ACCESS:
        draw_access(canvas, lane, time, FIELDS(RMA_ACCESS));
        break;
    default:
        break;
    }
#undef FIELDS
}

void canvas_draw(void *state, const struct event_batch *batch)
{
    struct canvas *canvas = state;
    if (!batch->count)
        return;
    if (!canvas->lanes[batch->thread])
        canvas->lanes[batch->thread] = lane_new(canvas, batch->thread, batch->events->time);
    struct lane *lane = canvas->lanes[batch->thread];
    const struct event *end = batch->events + batch->count;
    for (const struct event *event = batch->events; event < end; event++) {
        if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME) {
            uint8_t shown = (uint8_t)canvas->defs->regions.items[event->id].state;
            vector_push(&lane->stack, (struct frame){event->time, label_of(LABEL_REGION, event->id),
                                                     0, shown, event->kind == EVENT_RESUME});
        } else if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND) {
            if (event->kind == EVENT_LEAVE)
                draw_wake_up(canvas, lane, event->time);
            close_frame(canvas, lane, event);
        } else {
            draw_record(canvas, lane, batch, event);
        }
        if (event + 1 == end || event[1].time > event->time)
            settle(canvas, lane, event->time);
    }
}

void canvas_draw_probes(struct canvas *canvas)
{
    const struct defs *defs = canvas->defs;
    WEFT_SCOPED(memory_drop) bool *is_out = memory_zeroed(defs->probes.count, sizeof *is_out);
    struct outage {
        uint64_t probes, since;
    };
    WEFT_SCOPED(memory_drop)
    struct outage *outages = memory_zeroed(defs->processes.count, sizeof *outages);
    VECTOR_EACH (change, &defs->switches) {
        const struct def_probe *probe = &defs->probes.items[change->probe];
        bool goes_out = change->state >= PROBE_TURNS;
        if (defs->regions.items[probe->region].group || goes_out == is_out[change->probe])
            continue;
        is_out[change->probe] = goes_out;
        struct outage *outage = &outages[probe->process];
        if (goes_out && !outage->probes++)
            outage->since = change->time;
        else if (!goes_out && !--outage->probes && change->time > outage->since)
            series_spread(&canvas->series,
                          (struct series_key){SERIES_UNPROBED, 0, (uint32_t)probe->process},
                          outage->since, change->time, (double)(change->time - outage->since));
    }
    for (uint32_t id = 1; id < defs->processes.count; id++) {
        uint64_t end = defs->processes.items[id].end ? defs->processes.items[id].end : canvas->end;
        if (outages[id].probes && end > outages[id].since)
            series_spread(&canvas->series, (struct series_key){SERIES_UNPROBED, 0, id},
                          outages[id].since, end, (double)(end - outages[id].since));
    }
}
