// Cuts each thread's stream into the thread's own steps and those of the tasks that it ran.
//
// Nothing here takes the records of tasks at their word. A switch may lack either half, and a task
// may be said to run in two places; the steps of each owner still nest.
#include "output/tracks/steps.h"
#include "trace/match/match.h"

struct pen {
    union {
        struct piece piece;
        // A step is written in place, and only then found to be one too many.
        uint8_t room[sizeof(struct piece) + STEP_MAX_BYTES];
    };
    bool is_ranked;
};

struct splitter { // one thread
    struct making *making;
    uint32_t thread, process;
    uint64_t time, numbered, serial;
    struct pen own, stretch;

    struct id_list open;  // the regions, as recorded
    struct id_list shown; // those that are open on its own track, below any TRACK_RUN
    size_t agreed;        // so many have stayed open since its own track was last in step
    size_t base;          // so many are not the running task's
    size_t floor;         // the fewest that were open during this switch
    bool is_switching, hooks_are_out, has_track;

    struct record_TRACK_RUN run; // its task is 0 if none runs
    uint64_t run_time;
    uint64_t run_serial; // the place that is kept for it among the pieces, or 0

    // A construct's regions and records stay with the thread, whose team it is of. Its own track,
    // which `stretch` then writes, has its states and values.
    uint64_t construct;

    // A task with no stack runs on top of the regions of the one before it.
    uint64_t host;
    size_t host_base;
};

struct splitting {
    struct making *making;
    struct splitter **splitters; // by thread; NULL unless it is live
};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static uint64_t trackless_key(uint32_t process, uint64_t task)
{
    return task_key(process, task / 64);
}

void trackless_add(struct making *making, uint32_t process, uint64_t task)
{
    uint64_t key = trackless_key(process, task);
    map_put(&making->trackless, key, map_get(&making->trackless, key) | UINT64_C(1) << task % 64);
}

static bool has_track(const struct splitter *splitter, uint64_t task)
{
    const struct making *making = splitter->making;
    if (!task || !making->tracks->choice.most)
        return false;
    return !making->trackless.count ||
           !(map_get(&making->trackless, trackless_key(splitter->process, task)) >> task % 64 & 1);
}

static void set_rank(const struct splitter *splitter, struct pen *pen, enum piece_rank rank)
{
    if (!pen->is_ranked)
        pen->piece.rank = (uint64_t)rank << 32 | splitter->thread;
    pen->is_ranked = true;
}

static void flush(struct splitter *splitter, struct pen *pen)
{
    if (!pen->piece.size)
        return;
    set_rank(splitter, pen, RANK_STRETCH);
    pen->piece.serial = ++splitter->serial;
    sorter_add(&splitter->making->pieces, &pen->piece);
    pen->piece.size = 0;
    pen->piece.last = 0;
}

// The bytes stay as they were, which the sorter packs best.
static void begin_piece(const struct splitter *splitter, struct pen *pen, uint64_t task,
                        uint64_t time)
{
    struct piece *piece = &pen->piece;
    piece->process = splitter->process;
    piece->task = task;
    piece->time = time;
    piece->last = piece->size = 0;
    pen->is_ranked = false;
}

static void write_step(struct splitter *splitter, struct pen *pen, uint64_t time, uint32_t kind,
                       const uint64_t *fields)
{
    struct piece *piece = &pen->piece;
    if (!piece->task && splitter->making->tracks->wants_only_tasks)
        return;
    for (;; flush(splitter, pen)) {
        size_t size = piece->size;
        size += step_encode(pen->room + offsetof(struct piece, bytes) + size, time - piece->last,
                            kind, fields);
        if (size <= sizeof piece->bytes) {
            piece->size = (uint8_t)size;
            piece->last = time;
            return;
        }
    }
}

// TRACK_RUN is written when it ends, since only then are its entry and its doubts known.
static void put_own(struct splitter *splitter, uint32_t kind, const uint64_t *fields)
{
    if (splitter->run.task && !splitter->run_serial &&
        !splitter->making->tracks->wants_only_tasks) {
        flush(splitter, &splitter->own);
        splitter->run_serial = ++splitter->serial;
    }
    write_step(splitter, &splitter->own, splitter->time, kind, fields);
}

static void end_run(struct splitter *splitter, uint32_t kind)
{
    const uint64_t *fields = (const uint64_t *)&splitter->run;
    if (splitter->run_serial) {
        struct piece piece = splitter->own.piece;
        piece.serial = splitter->run_serial;
        piece.last = splitter->run_time;
        piece.size = (uint8_t)step_encode(piece.bytes, splitter->run_time, TRACK_RUN, fields);
        sorter_add(&splitter->making->pieces, &piece);
    } else {
        write_step(splitter, &splitter->own, splitter->run_time, TRACK_RUN, fields);
    }
    write_step(splitter, &splitter->own, splitter->time, kind, NULL);
    splitter->run_serial = 0;
}

// For whoever is running.
static void put(struct splitter *splitter, uint32_t kind, const uint64_t *fields)
{
    if (splitter->has_track)
        write_step(splitter, &splitter->stretch, splitter->time, kind, fields);
    else
        put_own(splitter, kind, fields);
}

// For a task that need not be running. The piece is sorted as if it were of `key_time`.
static void put_note(struct splitter *splitter, uint64_t key_time, enum piece_rank rank,
                     uint32_t kind, const uint64_t *fields)
{
    if (!has_track(splitter, fields[0]))
        return;
    struct pen pen = {.piece = {.process = splitter->process, .task = fields[0], .time = key_time}};
    set_rank(splitter, &pen, rank);
    write_step(splitter, &pen, splitter->time, kind, fields);
    flush(splitter, &pen);
}

static void put_place(struct splitter *splitter)
{
    if (splitter->has_track)
        put(splitter, TRACK_PLACE, FIELDS_OF(TRACK_PLACE, splitter->thread, splitter->run.unsure));
}

static void begin_construct(struct splitter *splitter, const struct record_TASK_IN *in)
{
    if (!has_track(splitter, in->task))
        return;
    struct pen *pen = &splitter->stretch;
    begin_piece(splitter, pen, in->task, splitter->time);
    splitter->construct = in->task;
    write_step(splitter, pen, splitter->time, EVENT_TASK_IN, (const uint64_t *)in);
    write_step(splitter, pen, splitter->time, STEP_FRAMES, (const uint64_t[]){0, 0});
    write_step(splitter, pen, splitter->time, TRACK_PLACE,
               FIELDS_OF(TRACK_PLACE, splitter->thread, 0));
}

static void end_stretch(struct splitter *splitter, uint64_t task, const struct record_TASK_OUT *out)
{
    write_step(splitter, &splitter->stretch, splitter->time, EVENT_TASK_OUT,
               out && out->task == task ? (const uint64_t *)out
                                        : FIELDS_OF(TASK_OUT, task, TRACK_STATE_UNKNOWN, 0, 0, 0));
    if (splitter->time == splitter->stretch.piece.time)
        set_rank(splitter, &splitter->stretch, RANK_INSTANT);
    flush(splitter, &splitter->stretch);
}

// `out` is NULL if nothing says why the running task stopped.
static void go_out(struct splitter *splitter, const struct record_TASK_OUT *out)
{
    uint64_t task = splitter->run.task;
    if (!splitter->is_switching)
        splitter->floor = splitter->open.count;
    splitter->is_switching = true;
    if (splitter->construct)
        end_stretch(splitter, splitter->construct, out);
    splitter->construct = 0;
    if (!task)
        return;
    if (splitter->has_track) {
        end_stretch(splitter, task, out);
        if (!splitter->host && splitter->open.count > splitter->base) {
            splitter->host = task;
            splitter->host_base = splitter->base;
        }
    } else {
        for (size_t i = splitter->base; i < splitter->open.count; i++)
            put_own(splitter, EVENT_SUSPEND, NULL);
    }
    end_run(splitter, EVENT_LEAVE);
    splitter->run.task = 0;
    splitter->has_track = false;
}

static void suspend_shown(struct splitter *splitter, size_t kept)
{
    for (; splitter->shown.count > kept; splitter->shown.count--)
        write_step(splitter, &splitter->own, splitter->time, EVENT_SUSPEND, NULL);
}

// As a rule the thread has the regions that it had before, and its track shows no change.
static void come_home(struct splitter *splitter)
{
    const struct id_list *open = &splitter->open, *shown = &splitter->shown;
    size_t same = splitter->agreed;
    while (same < least(open->count, shown->count) && open->items[same] == shown->items[same])
        same++;
    suspend_shown(splitter, same);
    for (; same < open->count; same++) {
        put_own(splitter, EVENT_RESUME, (const uint64_t[]){open->items[same]});
        vector_push(&splitter->shown, open->items[same]);
    }
    splitter->agreed = open->count;
    splitter->is_switching = false;
}

static void come_in(struct splitter *splitter, const struct record_TASK_IN *in)
{
    go_out(splitter, NULL);
    if (!in->task || in->flags & TASK_IN_NESTED) {
        come_home(splitter);
        begin_construct(splitter, in);
        return;
    }
    size_t depth = least(in->depth, splitter->open.count - splitter->floor);
    size_t first = splitter->open.count - depth;
    splitter->base = splitter->host == in->task ? splitter->host_base : first;
    splitter->host = splitter->host == in->task ? 0 : splitter->host;
    splitter->is_switching = false;
    splitter->has_track = has_track(splitter, in->task);
    splitter->run = (struct record_TRACK_RUN){
        0,         in->task,      in->entry, splitter->hooks_are_out || !(in->flags & TASK_IN_SEEN),
        in->flags, splitter->base};
    splitter->run_time = splitter->time;
    if (splitter->has_track) {
        begin_piece(splitter, &splitter->stretch, in->task, splitter->time);
        put(splitter, EVENT_TASK_IN, (const uint64_t *)in);
        put(splitter, STEP_FRAMES, (const uint64_t[]){first - splitter->base, depth});
    }
    for (size_t i = first; i < splitter->open.count; i++)
        put(splitter, EVENT_RESUME, (const uint64_t[]){splitter->open.items[i]});
    put_place(splitter);
}

static void open_region(struct splitter *splitter, uint32_t kind, uint32_t region)
{
    vector_push(&splitter->open, region);
    if (splitter->is_switching)
        return;
    put(splitter, kind, (const uint64_t[]){region});
    if (!splitter->run.task) {
        vector_push(&splitter->shown, region);
        splitter->agreed = splitter->open.count;
    }
}

// A task that has no stack can return from a function that the thread called.
static void leave_below_run(struct splitter *splitter, size_t index)
{
    end_run(splitter, EVENT_SUSPEND);
    suspend_shown(splitter, index + 1);
    write_step(splitter, &splitter->own, splitter->time, EVENT_LEAVE, NULL);
    splitter->shown.count = index;
    splitter->run.resumed = 1;
    splitter->run_time = splitter->time;
}

static void close_region(struct splitter *splitter, uint32_t kind)
{
    size_t index = --splitter->open.count;
    if (splitter->is_switching) {
        splitter->floor = least(splitter->floor, index);
    } else if (!splitter->run.task || index >= splitter->base) {
        put(splitter, kind, NULL);
        splitter->shown.count -= !splitter->run.task;
    } else {
        splitter->base = index;
        if (kind == EVENT_LEAVE && index < splitter->agreed)
            leave_below_run(splitter, index);
    }
    splitter->agreed = least(splitter->agreed, index);
    splitter->host = index > splitter->host_base ? splitter->host : 0;
}

static bool turns_switches(uint32_t kind, const uint64_t *fields)
{
    return (kind == EVENT_HOOKS_OUT || kind == EVENT_HOOKS_IN) && fields[0] == GROUP_TASK_SWITCH;
}

// These cover the time since the thread's last such record, whichever tasks ran in it.
static bool is_of_thread(uint32_t kind)
{
    return kind == EVENT_UNTRACED || kind == EVENT_LOCK_BRIEF || kind == EVENT_COST ||
           kind == EVENT_COST_PREDICTED || kind == EVENT_HOOKS_OUT || kind == EVENT_HOOKS_IN ||
           kind == EVENT_COUNTERS_END || kind == EVENT_CALLS || kind == EVENT_TRAFFIC ||
           (kind >= EVENT_MEMORY_COUNT && kind <= EVENT_MEMORY_PAGE) ||
           (kind >= EVENT_HEAP_UNRECORDED && kind <= EVENT_HEAP_TURN);
}

static void take_record(struct splitter *splitter, uint32_t kind, const uint64_t *fields)
{
    const struct track_choice *choice = &splitter->making->tracks->choice;
    if (turns_switches(kind, fields)) {
        splitter->hooks_are_out = kind == EVENT_HOOKS_OUT;
        splitter->run.unsure = 1;
        put_place(splitter);
    }
    if (splitter->time < choice->begin || splitter->time >= choice->end)
        return;
    if (match_is_numbered(kind))
        put(splitter, TRACK_ORIGIN,
            FIELDS_OF(TRACK_ORIGIN, splitter->thread, splitter->numbered++));
    if (is_of_thread(kind))
        put_own(splitter, kind, fields);
    else if (kind == EVENT_VALUE && splitter->construct)
        write_step(splitter, &splitter->stretch, splitter->time, kind, fields);
    else
        put(splitter, kind, fields);
}

static void take_event(struct splitter *splitter, const struct event_batch *batch,
                       const struct event *event)
{
    uint32_t kind = event->kind;
    const uint64_t *fields = kind >= EVENT_FIRST_RECORD ? batch->fields + event->id : NULL;
    if (splitter->is_switching && kind != EVENT_SUSPEND && kind != EVENT_RESUME &&
        kind != EVENT_TASK_IN && kind != EVENT_TASK_NAME && !is_of_thread(kind))
        come_home(splitter);
    switch (kind) {
    case EVENT_ENTER:
    case EVENT_RESUME:
        open_region(splitter, kind, event->id);
        break;
    case EVENT_LEAVE:
    case EVENT_SUSPEND:
        close_region(splitter, kind);
        break;
    case EVENT_CALL:
        take_record(splitter, kind, (const uint64_t[]){event->id});
        break;
    case EVENT_THREAD_BEGIN:
    case EVENT_THREAD_END:
    case EVENT_MEASURE_OFF:
    case EVENT_MEASURE_ON:
        go_out(splitter, NULL);
        come_home(splitter);
        put_own(splitter, kind, fields);
        break;
    case EVENT_TASK_NEW:
        put_note(splitter, event->time, RANK_NOTE, kind, fields);
        break;
    case EVENT_TASK_NAME:
        if (EVENT_FIELDS(batch, event, TASK_NAME)->task == splitter->run.task)
            splitter->run.entry = EVENT_FIELDS(batch, event, TASK_NAME)->entry;
        put_note(splitter, 0, RANK_NOTE, kind, fields);
        break;
    case EVENT_TASK_LEFT:
        put_note(splitter, event->time, RANK_LEFT, kind, fields);
        break;
    case EVENT_TASK_LEFT_IN: // the track has those regions open already
        break;
    case EVENT_TASK_OUT:
        go_out(splitter, EVENT_FIELDS(batch, event, TASK_OUT));
        break;
    case EVENT_TASK_IN:
        come_in(splitter, EVENT_FIELDS(batch, event, TASK_IN));
        break;
    default:
        take_record(splitter, kind, fields);
    }
}

static void splitter_free(struct splitter **splitter)
{
    if (!*splitter)
        return;
    flush(*splitter, &(*splitter)->own);
    vector_fini(&(*splitter)->open);
    vector_fini(&(*splitter)->shown);
    free(*splitter);
    *splitter = NULL;
}

static void split(void *state, const struct event_batch *batch)
{
    const struct splitting *splitting = state;
    struct making *making = splitting->making;
    if (!batch->count || tracks_failed(making->tracks))
        return;
    uint32_t process = making->tracks->all.items[batch->thread].process;
    struct splitter *splitter = splitting->splitters[batch->thread];
    if (!splitter) {
        splitter = splitting->splitters[batch->thread] = NEW(struct splitter);
        *splitter = (struct splitter){
            making, batch->thread, process,
            .own = {.piece = {.thread = batch->thread, .process = process}, .is_ranked = true}};
    }
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        splitter->time = event->time;
        take_event(splitter, batch, event);
    }
    if (splitter->time > making->ends[process])
        making->ends[process] = splitter->time;
    if (batch->events[batch->count - 1].kind == EVENT_THREAD_END)
        splitter_free(&splitting->splitters[batch->thread]);
}

void threads_split(struct making *making)
{
    struct tracks *tracks = making->tracks;
    size_t count = trace_defs(tracks->trace)->threads.count;
    WEFT_SCOPED(memory_drop) bool *wanted = memory_zeroed(count, sizeof *wanted);
    struct splitting splitting = {making, memory_zeroed(count, sizeof(struct splitter *))};
    for (size_t id = 0; id < count; id++)
        wanted[id] = tracks->all.items[id].is_spooled;
    threads_replay(tracks, &(struct trace_window){0, UINT64_MAX, wanted}, split, &splitting);
    for (size_t id = 0; id < count; id++)
        splitter_free(&splitting.splitters[id]);
    free(splitting.splitters);
}

static void follow_turns(void *state, const struct event_batch *batch)
{
    struct track *track = &((struct tracks *)state)->all.items[batch->thread];
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        if ((event->kind == EVENT_HOOKS_OUT || event->kind == EVENT_HOOKS_IN) &&
            batch->fields[event->id] < GROUP_LIMIT) {
            uint32_t bit = 1u << batch->fields[event->id];
            track->groups_out =
                event->kind == EVENT_HOOKS_OUT ? track->groups_out | bit : track->groups_out & ~bit;
        }
    }
}

void threads_survey(struct tracks *tracks)
{
    size_t count = trace_defs(tracks->trace)->threads.count;
    WEFT_SCOPED(memory_drop) bool *found = memory_zeroed(count, sizeof *found);
    if (!trace_find_threads_with(tracks->trace, EVENT_TASK_NEW, EVENT_TASK_LEFT, found,
                                 tracks->err))
        return;
    for (size_t id = 0; id < count; id++) {
        tracks->all.items[id].is_spooled =
            found[id] && (!tracks->choice.threads || tracks->choice.threads[id]);
        tracks->has_tasks |= tracks->all.items[id].is_spooled;
        found[id] = false;
    }
    if (tracks->choice.begin &&
        trace_find_threads_with(tracks->trace, EVENT_HOOKS_OUT, EVENT_HOOKS_IN, found, tracks->err))
        threads_replay(tracks, &(struct trace_window){0, tracks->choice.begin, found}, follow_turns,
                       tracks);
}
