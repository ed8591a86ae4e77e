// Follows each thread's open regions and each rank's losses, and decides when to sweep.
#include "trace/match/state.h"

#include <math.h>

#define GRACE_S 2.0     // a monitor stores every thread's events once a second
#define PATIENCE_S 10.0 // for a request that may have ended in a call with no events
#define SWEEP_STEP 4096
#define HELD_LIMIT (1u << 18)

struct opened {
    uint64_t time;
    uint32_t region;
    bool resumed;
};

struct track {
    VECTOR(struct opened) open;
    uint64_t numbered;
    struct rank *rank;
};

static uint64_t ticks_in(const struct defs *defs, double seconds)
{
    return (uint64_t)fmin(seconds / defs_seconds_per_tick(defs), 0x1p62);
}

static void find_ranks(struct matcher *matcher)
{
    const struct defs *defs = matcher->defs;
    WEFT_SCOPED(map_fini) struct map found = {0}; // job -> how many of its ranks
    for (size_t thread = 1; thread < defs->threads.count; thread++) {
        const struct def_process *row = &defs->processes.items[defs->threads.items[thread].process];
        if (!row->ranks || row->rank >= RANK_LIMIT)
            continue;
        uint64_t key = KEY_OF(row->job, row->rank);
        struct rank *rank = map_pointer(&matcher->ranks, key);
        if (!rank) {
            rank = NEW(struct rank);
            // One that was joined in mid-run, or left running, lacks the messages before and after.
            bool is_cut = row->attached || row->ending == ENDING_DETACHED;
            *rank =
                (struct rank){.job = row->job, .number = (uint32_t)row->rank, .thinned = is_cut};
            matcher->incomplete |= is_cut;
            map_put(&matcher->ranks, key, (uintptr_t)rank);
            map_put(&found, row->job, map_get(&found, row->job) + 1);
        }
        matcher->tracks[thread].rank = rank;
    }
    VECTOR_EACH (row, &defs->processes)
        matcher->incomplete |= row->ranks > map_get(&found, row->job);
}

struct matcher *matcher_new(const struct defs *defs, const struct match_listener *listener)
{
    struct matcher *matcher = NEW(struct matcher);
    *matcher = (struct matcher){
        .defs = defs,
        .listener = *listener,
        .tracks = memory_zeroed(defs->threads.count, sizeof(struct track)),
        .grace_ticks = ticks_in(defs, GRACE_S),
        .patience_ticks = ticks_in(defs, PATIENCE_S),
        .lossy = defs_run(defs)->events_until != 0,
        .next_sweep = SWEEP_STEP,
    };
    VECTOR_EACH (note, &defs->notes)
        matcher->lossy |= note->level == NOTE_LOST;
    matcher->incomplete = matcher->lossy;
    find_ranks(matcher);
    return matcher;
}

size_t matcher_held(const struct matcher *matcher)
{
    return matcher->ends.count + matcher->highest.count + matcher->requests.count +
           matcher->members + matcher->seats;
}

static uint64_t sweep_all(struct matcher *matcher, struct sweep sweep)
{
    uint64_t message = messages_sweep(matcher, sweep), member = collectives_sweep(matcher, sweep);
    return message < member ? message : member;
}

// Some records are never overtaken, as when each message has a tag of its own. Past the limit, the
// older half goes.
static void make_room(struct matcher *matcher)
{
    uint64_t oldest = sweep_all(matcher, (struct sweep){0});
    if (matcher_held(matcher) > HELD_LIMIT && matcher->incomplete && oldest < matcher->now &&
        matcher->now - oldest > matcher->grace_ticks) {
        uint64_t age = (matcher->now - oldest) / 2;
        age = age > matcher->grace_ticks ? age : matcher->grace_ticks;
        sweep_all(matcher, (struct sweep){.forced_before = matcher->now - age});
    }
    matcher->next_sweep = matcher_held(matcher) / 4 * 5 + SWEEP_STEP;
}

static void thin(struct matcher *matcher, struct rank *rank, uint64_t time, bool messages)
{
    matcher->incomplete = true;
    if (rank && messages && time >= rank->thinned)
        rank->thinned = time + 1;
}

static struct origin origin_of(const struct matcher *matcher, uint32_t thread,
                               const struct event *event)
{
    const struct track *track = &matcher->tracks[thread];
    struct opened top =
        track->open.count ? *vector_last(&track->open) : (struct opened){event->time, 0, true};
    struct match_call call = {thread,      top.region,      top.time,
                              event->time, track->numbered, top.resumed};
    return (struct origin){call, matcher->defs->threads.items[thread].process, track->rank};
}

static void take_record(struct matcher *matcher, const struct event_batch *batch,
                        const struct event *event)
{
    struct track *track = &matcher->tracks[batch->thread];
    struct origin origin;
    uint64_t which;
    switch (event->kind) {
    case EVENT_SEND:
    case EVENT_RECEIVE:
    case EVENT_RECEIVE_POST:
    case EVENT_RECEIVE_NUMBER:
    case EVENT_REQUEST_END:
        if (matcher->listener.message) {
            origin = origin_of(matcher, batch->thread, event);
            messages_add(matcher, &origin, event->kind, batch->fields + event->id);
        }
        break;
    case EVENT_COLLECTIVE:
        origin = origin_of(matcher, batch->thread, event);
        collectives_add(matcher, &origin, EVENT_FIELDS(batch, event, COLLECTIVE));
        break;
    case EVENT_TRAFFIC:
        which = EVENT_FIELDS(batch, event, TRAFFIC)->kind;
        if (which != TRAFFIC_ACCESS)
            thin(matcher, track->rank, event->time, which != TRAFFIC_COLLECTIVE);
        break;
    case EVENT_HOOKS_OUT:
    case EVENT_HOOKS_IN:
        which = batch->fields[event->id];
        if (which == GROUP_MESSAGE || which == GROUP_COLLECTIVE)
            thin(matcher, track->rank, event->time, which == GROUP_MESSAGE);
        break;
    case EVENT_MEASURE_OFF:
    case EVENT_MEASURE_ON:
        thin(matcher, track->rank, event->time, true);
        break;
    case EVENT_THREAD_BEGIN:
        if (track->rank) {
            track->rank->began = true;
            track->rank->live_threads++;
        }
        break;
    case EVENT_THREAD_END:
        if (track->rank)
            track->rank->live_threads--;
        vector_fini(&track->open);
        break;
    default:
        break;
    }
    track->numbered += match_is_numbered(event->kind);
}

void matcher_add_events(void *state, const struct event_batch *batch)
{
    struct matcher *matcher = state;
    struct track *track = &matcher->tracks[batch->thread];
    if (batch->count && batch->events->time > matcher->now)
        matcher->now = batch->events->time;
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME)
            vector_push(&track->open,
                        (struct opened){event->time, event->id, event->kind == EVENT_RESUME});
        else if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND)
            track->open.count -= track->open.count > 0;
        else if (event->kind >= EVENT_FIRST_RECORD)
            take_record(matcher, batch, event);
    }
    if (matcher_held(matcher) >= matcher->next_sweep)
        make_room(matcher);
}

void matcher_finish(struct matcher *matcher)
{
    sweep_all(matcher, (struct sweep){.final = true});
}

static void spares_fini(struct spares *spares)
{
    VECTOR_EACH (block, spares)
        free(*block);
    free((void *)spares->items);
}

void matcher_free(struct matcher *matcher)
{
    if (!matcher)
        return;
    matcher->listener = (struct match_listener){0};
    matcher_finish(matcher);
    for (size_t thread = 0; thread < matcher->defs->threads.count; thread++)
        vector_fini(&matcher->tracks[thread].open);
    MAP_EACH (entry, &matcher->ranks)
        free((void *)entry->value);
    map_fini(&matcher->ranks);
    spares_fini(&matcher->spare_ends);
    spares_fini(&matcher->spare_requests);
    free(matcher->tracks);
    free(matcher);
}

bool match_replay(struct trace *trace, const struct trace_window *window,
                  const struct match_listener *listener, struct weft_error *err)
{
    struct matcher *matcher = matcher_new(trace_defs(trace), listener);
    bool done = trace_replay(trace, window, matcher_add_events, matcher, err);
    if (done)
        matcher_finish(matcher);
    matcher_free(matcher);
    return done;
}
