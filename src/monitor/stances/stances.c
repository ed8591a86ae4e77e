// When a thread is looked at, and how the rows reach the definitions.
#include "monitor/stances/outside.h"

#include "base/hash.h"
#include "format/schema.h"
#include "monitor/procfs.h"
#include "monitor/stream.h"

#include <math.h>

#define LOOK_NS 100e6
#define PATIENCE_NS 250e6 // before a thread is examined while others of its process move on
#define MOST_GAP_NS 2000e6
#define LOOK_SHARE 0.1 // of the budget, for examining; the rest of the threads have to wait
#define LEAST_WORK_NS 500e3
#define STILL_WORK_NS 10e6
#define NEWS_NS 500e6
#define MOST_KEPT 65536
#define MOST_KEPT_UNLESS_WAITING 1024
#define PROCFS_THREADS 20

static double ticks_of(const struct monitor *monitor, double ns)
{
    return ns * monitor->governor.ticks_per_ns;
}

static bool is_c_library(const struct monitor *monitor, uint32_t region)
{
    uint64_t model = monitor->defs.regions.items[region].model;
    return model == MODEL_POSIX || model == MODEL_PTHREAD || model == MODEL_TOOL;
}

void stances_see_batch(const struct monitor *monitor, struct stream *stream,
                       const struct event_batch *batch)
{
    if (!monitor->defs.processes.items[stream->process->def].ranks)
        return;
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        if ((event->kind == EVENT_ENTER || event->kind == EVENT_CALL) &&
            !is_c_library(monitor, event->id)) {
            stream->stance.own_batches++;
            return;
        }
    }
}

static uint64_t mix(const uint64_t *words, size_t count)
{
    uint64_t mixed = 0;
    for (size_t i = 0; i < count; i++)
        mixed = hash_bits(mixed + words[i], 64);
    return mixed;
}

static uint64_t exchanges_of(const struct stream *stream)
{
    return stream->ring->loop.count ? stream->ring->loop.began : stream->counts.exchanges;
}

// It changes with every call that is seen, but for the polls of one loop.
static uint64_t progress_of(const struct stream *stream)
{
    const uint64_t words[] = {stream->block,
                              stream->slot,
                              stream->ring->freed,
                              stream->counts.functions,
                              stream->counts.tallies_read,
                              exchanges_of(stream)};
    return mix(words, COUNT_OF(words));
}

// The same without the calls of the C library. 0 unless the process is a rank.
static uint64_t own_progress_of(const struct monitor *monitor, const struct stream *stream)
{
    if (!monitor->defs.processes.items[stream->process->def].ranks)
        return 0;
    const struct frame *top = vector_last(&stream->stack.open);
    while (top->region && is_c_library(monitor, top->region))
        top--;
    const uint64_t words[] = {stream->stance.own_batches, top->sp, top->region,
                              stream->counts.functions, exchanges_of(stream)};
    return mix(words, COUNT_OF(words)) | 1;
}

static bool communicates(const struct thread_stance *stance)
{
    return stance->is_examined && stance->row.flags & STANCE_COMMUNICATES;
}

// Whether its row still holds.
static bool stays(const struct monitor *monitor, const struct stream *stream)
{
    const struct thread_stance *stance = &stream->stance;
    if (communicates(stance) && stance->own_progress)
        return own_progress_of(monitor, stream) == stance->own_progress;
    return stance->is_examined && !stance->is_veiled && progress_of(stream) == stance->progress;
}

static bool follow_progress(const struct monitor *monitor, struct stream *stream, uint64_t now)
{
    struct thread_stance *stance = &stream->stance;
    uint64_t progress = progress_of(stream), own = own_progress_of(monitor, stream);
    bool is_quiet = progress == stance->progress, keeps_own = own && own == stance->own_progress;
    // A row from before the veil fell or was lifted holds only if it is of such a runtime's call.
    bool is_veiled = keeps_own && (!is_quiet || (stance->is_veiled && communicates(stance)));
    bool has_changed = is_veiled != stance->is_veiled && !communicates(stance);
    stance->is_still = stance->still_since && (is_quiet || is_veiled) && !has_changed;
    stance->is_veiled = is_veiled;
    stance->progress = progress;
    stance->own_progress = own;
    if (!stance->is_still) {
        stance->still_since = now;
        stance->is_examined = false;
        stance->due = 0;
        glimpse_end(stance);
    }
    return stance->is_still;
}

static bool has_tie(const struct thread_stance *stance, enum tie_kind kind)
{
    return stance->ties.count && stance->ties.items[0].kind == kind;
}

// With no hook's word, it has stayed only if a second look finds it in the same place.
static void examine(struct monitor *monitor, struct stream *stream, const struct system_call *call,
                    const struct timer_sample *sample, bool has_run)
{
    struct thread_stance *stance = &stream->stance;
    struct def_stance before = stance->row;
    tie_rows ties = stance->ties;
    stance->ties = (tie_rows){0};
    bool is_blurred = !waits_examine(monitor, stream, call, sample) && sample;
    struct def_stance *row = &stance->row;
    has_run &= !stance->is_veiled;
    if (stance->is_veiled && !(row->flags & STANCE_COMMUNICATES))
        row->state = STANCE_RUNNING;
    bool differs = before.state != row->state || before.frame != row->frame || has_run ||
                   ties.count != stance->ties.count ||
                   (ties.count &&
                    memcmp(ties.items, stance->ties.items, ties.count * sizeof *ties.items) != 0);
    // Being killed wakes a thread and takes its memory away, which must not spoil the last look.
    if (stance->is_examined && differs && (is_blurred || outside_is_dying(stream))) {
        vector_fini(&stance->ties);
        stance->ties = ties;
        *row = before;
        return;
    }
    vector_fini(&ties);
    bool is_same = stance->is_examined && !has_run && before.frame == row->frame &&
                   before.call == row->call && before.state == row->state;
    if (!row->region) {
        row->since = is_same ? before.since : clock_ticks(monitor->clock);
        row->flags |= is_same ? 0 : STANCE_STALE;
    }
    stance->is_examined = true;
}

static bool follow_glimpse(struct monitor *monitor, struct stream *stream)
{
    struct timer_sample sample;
    if (!glimpse_read(stream, &sample))
        return false;
    glimpse_end(&stream->stance);
    examine(monitor, stream, &(struct system_call){0}, &sample, false);
    ledger_charge(&stream->ledger, COST_SAMPLES,
                  ticks_of(monitor, monitor->governor.prices.sample_ns));
    return true;
}

static void set_due(const struct monitor *monitor, struct thread_stance *stance, uint64_t now)
{
    const struct def_stance *row = &stance->row;
    double age =
        (double)now - (double)(row->state == STANCE_RUNNING ? stance->still_since : row->since);
    stance->due = stance->glimpse.page
                      ? 0
                      : now + whole_number(fmin(age / 2, ticks_of(monitor, MOST_GAP_NS)));
}

static bool is_seen_waiting(const struct thread_stance *stance)
{
    return stance->is_examined &&
           (stance->row.state == STANCE_WAITING || stance->row.state == STANCE_POLLING);
}

static bool is_frozen(const struct monitor *monitor)
{
    return monitor->stances.due == UINT64_MAX;
}

static void doubt_wait(struct thread_stance *stance)
{
    stance->row.state = STANCE_RUNNING;
    stance->row.flags |= STANCE_STALE;
    stance->ties.count = 0;
}

// A hook speaks only when its call returns, which on a busy machine can be long after the wake-up.
static bool has_been_woken(const struct monitor *monitor, const struct stream *stream)
{
    const struct thread_stance *stance = &stream->stance;
    const struct def_stance *row = &stance->row;
    if (!row->region)
        return stance->was_blocked &&
               (outside_is_awake(stream) || outside_switches(stream) != stance->switches);
    bool sleeps = is_c_library(monitor, (uint32_t)row->region) && !NAME_HAS(row->call, "spin");
    return (sleeps && outside_is_awake(stream)) || !stream_is_all_read(stream);
}

static void confirm_wait(const struct monitor *monitor, struct stream *stream)
{
    struct thread_stance *stance = &stream->stance;
    if (is_seen_waiting(stance) && !communicates(stance) && has_been_woken(monitor, stream) &&
        !outside_is_dying(stream))
        doubt_wait(stance);
}

// Each row is from a moment of its own, so the last thread to wait may have woken one of the
// others. While any thread goes on by itself, no deadlock rests on that.
static void confirm_standstill(const struct monitor *monitor, struct process *process)
{
    VECTOR_EACH (stream, &process->streams) {
        const struct thread_stance *stance = &(*stream)->stance;
        bool depends = stance->row.state == STANCE_IDLE ||
                       (is_seen_waiting(stance) && !(stance->row.flags & STANCE_TIMED));
        if ((*stream)->tid && !(*stream)->ending && !(depends && stays(monitor, *stream)))
            return;
    }
    VECTOR_EACH (stream, &process->streams)
        if ((*stream)->tid)
            confirm_wait(monitor, *stream);
}

static void look_at(struct monitor *monitor, struct stream *stream)
{
    struct thread_stance *stance = &stream->stance;
    const struct def_stance *row = &stance->row;
    bool is_sure = stance->is_examined && !(row->flags & STANCE_STALE);
    if (stance->glimpse.page && follow_glimpse(monitor, stream))
        return;
    // A hooked call would say when it returns. Only its lock can change hands meanwhile.
    bool may_change = has_tie(stance, TIE_LOCK) || NAME_HAS(row->call ? row->call : "", "cond_");
    if (is_sure && row->region && row->state != STANCE_POLLING && !may_change)
        return;
    uint64_t switches = outside_switches(stream);
    bool has_run = switches != stance->switches;
    if (is_sure && switches && !has_run && !has_tie(stance, TIE_LOCK) &&
        row->state != STANCE_RUNNING)
        return;
    stance->switches = switches;
    bool has_waited = is_seen_waiting(stance);
    stream_report_stuck_call(monitor, stream);
    struct system_call call = outside_system_call(stream);
    if (call.is_blocked)
        glimpse_end(stance);
    if (call.is_blocked || !stance->is_examined || row->region || stream->ring->intents.lock)
        examine(monitor, stream, &call, NULL, has_run && call.is_blocked);
    else if (row->state != STANCE_RUNNING && stance->was_blocked && !stance->is_veiled)
        examine(monitor, stream, &call, NULL, true);
    stance->was_blocked = call.is_blocked;
    // A process that is being killed stands still wherever it was, and that can take long.
    if (!has_waited && is_seen_waiting(stance) && outside_is_dying(stream))
        doubt_wait(stance);
    confirm_wait(monitor, stream); // or one that has just got its lock would wait for itself
    // With no budget every hook is in, and would have told.
    if (!call.is_blocked && !row->region && !stance->glimpse.page &&
        (monitor->options->budget_ppm || stream->process->is_late))
        glimpse_begin(stream);
}

static bool is_watched(const struct process *process)
{
    return process->def && !process->silent && process->channel;
}

static bool follow_process(const struct monitor *monitor, struct process *process, uint64_t now)
{
    bool is_still = true;
    VECTOR_EACH (stream, &process->streams)
        if ((*stream)->tid)
            is_still &= follow_progress(monitor, *stream, now);
    return is_still;
}

// Pools of idle threads wait on conditions all day, which is no news while others work.
static bool seems_stuck(const struct monitor *monitor, const struct thread_stance *stance,
                        bool all_wait, uint64_t now)
{
    return stance->is_examined && stance->row.state == STANCE_WAITING &&
           !(stance->row.flags & STANCE_TIMED) &&
           (double)now - (double)stance->row.since > ticks_of(monitor, NEWS_NS) &&
           (all_wait || has_tie(stance, TIE_LOCK) || stance->row.flags & STANCE_COMMUNICATES);
}

static void look_for_news(struct monitor *monitor, struct process *process, uint64_t now)
{
    bool all_wait = true, is_stuck = false;
    VECTOR_EACH (stream, &process->streams) {
        const struct thread_stance *stance = &(*stream)->stance;
        all_wait &= !(*stream)->tid ||
                    (stance->is_examined &&
                     (stance->row.state == STANCE_WAITING || stance->row.state == STANCE_IDLE));
    }
    VECTOR_EACH (stream, &process->streams)
        is_stuck |=
            seems_stuck(monitor, &(*stream)->stance, all_wait, now) ||
            (all_wait && process->tasks.all.count &&
             (double)now - (double)(*stream)->stance.still_since > ticks_of(monitor, NEWS_NS));
    // Once for each process: a long wait that comes back again and again is no hang.
    monitor->stances.has_news |= is_stuck && !process->seemed_stuck;
    process->seemed_stuck |= is_stuck;
}

// A program that stands still loses nothing by the monitor's work, so it may have more of it.
static void look_at_process(struct monitor *monitor, struct process *process, uint64_t now,
                            uint64_t began_ns)
{
    bool is_still = follow_process(monitor, process, now);
    double most_ns =
        is_still ? STILL_WORK_NS
                 : fmax(LOOK_SHARE * monitor->options->budget_ppm / 1e6 * LOOK_NS, LEAST_WORK_NS);
    bool has_changed = false;
    VECTOR_EACH (stream, &process->streams) {
        struct thread_stance *stance = &(*stream)->stance;
        if (!(*stream)->tid || !stance->is_still || now < stance->due ||
            (!is_still && (double)(now - stance->still_since) < ticks_of(monitor, PATIENCE_NS)))
            continue;
        if ((double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) > most_ns)
            break;
        struct def_stance before = stance->is_examined ? stance->row : (struct def_stance){0};
        look_at(monitor, *stream);
        set_due(monitor, stance, now);
        has_changed |= before.state != stance->row.state || before.since != stance->row.since;
    }
    if (has_changed) // now, for it may be killed before the rows are next stored
        confirm_standstill(monitor, process);
    look_for_news(monitor, process, now);
}

void stances_look(struct monitor *monitor)
{
    struct stances *stances = &monitor->stances;
    uint64_t now = clock_ticks(monitor->clock);
    if (now < stances->due)
        return;
    stances->due = now + whole_number(ticks_of(monitor, LOOK_NS));
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    stances->first_process++;
    for (size_t i = 0; i < monitor->living.count; i++) {
        struct process *process =
            monitor->living.items[(stances->first_process + i) % monitor->living.count];
        if (is_watched(process))
            look_at_process(monitor, process, now, began_ns);
    }
}

// One that moves is where its latest events left it.
static struct def_stance moving_stance(struct monitor *monitor, struct stream *stream, uint64_t now)
{
    const struct frames *open = &stream->stack.open;
    const struct task *task = away_tasks_running(stream, 0);
    struct def_stance row = {.state = STANCE_RUNNING,
                             .thread = stream->stack.thread,
                             .task = task ? task->number : 0,
                             .entry = task && task->number ? task->label.entry : 0,
                             .since = now,
                             .call = "",
                             .frame = trail_of_regions(monitor, open, 0)};
    VECTOR_EACH (frame, open)
        if (monitor->defs.regions.items[frame->region].role == ROLE_PARALLEL)
            row.flags = STANCE_IN_TEAM;
    static const enum stance_state states[STATE_LIMIT] = {[STATE_SYNC] = STANCE_WAITING,
                                                          [STATE_IO] = STANCE_IO,
                                                          [STATE_SLEEP] = STANCE_SLEEPING,
                                                          [STATE_IDLE] = STANCE_IDLE};
    uint32_t top = vector_last(open)->region;
    const struct def_region *region = &monitor->defs.regions.items[top];
    if (states[region->state]) {
        row.state = states[region->state];
        row.call = region->name;
        row.region = top;
        row.frame = trail_of_regions(monitor, open, (uint32_t)region->site);
    }
    return row;
}

// Then the wait is in no cycle, and a crowd behind one lock need not be examined again.
static bool holder_goes_on(const struct process *process, const struct thread_stance *waiter)
{
    VECTOR_EACH (stream, &process->streams) {
        const struct thread_stance *stance = &(*stream)->stance;
        if ((*stream)->tid && (*stream)->stack.thread == waiter->ties.items[0].thread)
            return waiter->ties.count == 1 && !process->tasks.all.count &&
                   (!stance->is_examined || stance->row.state == STANCE_RUNNING ||
                    stance->row.state == STANCE_IO || stance->row.state == STANCE_SLEEPING);
    }
    return false;
}

static void add_process(struct monitor *monitor, struct process *process, struct stance_rows *rows)
{
    uint64_t now = clock_ticks(monitor->clock);
    size_t first = rows->stances.count, first_tie = rows->ties.count;
    bool is_still = true, any_still = false;
    VECTOR_EACH (each, &process->streams) {
        struct stream *stream = *each;
        struct thread_stance *stance = &stream->stance;
        if (!stream->tid || stream->ending)
            continue;
        bool holds = stays(monitor, stream);
        // So that all the holders in a cycle were seen at one moment.
        if (holds && !process->is_gone && !is_frozen(monitor) && has_tie(stance, TIE_LOCK) &&
            !holder_goes_on(process, stance))
            look_at(monitor, stream);
        is_still &= holds;
        any_still |= holds;
        vector_push(&rows->stances, holds ? stance->row : moving_stance(monitor, stream, now));
        for (size_t i = 0; holds && i < stance->ties.count; i++) {
            vector_push(&rows->ties, stance->ties.items[i]);
            vector_last(&rows->ties)->stance = rows->stances.count;
        }
    }
    size_t threads = rows->stances.count - first;
    if (any_still && !process->is_gone && !is_frozen(monitor)) {
        process->is_stopped = outside_is_stopped(process);
        process->has_strangers = procfs_stat_field(process->pid, PROCFS_THREADS) > (long)threads;
    }
    if (threads)
        away_tasks_add(monitor, process, is_still, rows);
    for (size_t i = first; any_still && process->is_stopped && i < first + threads; i++)
        rows->stances.items[i].state = STANCE_STOPPED;
    for (struct def_tie *tie = rows->ties.items + first_tie;
         process->has_strangers && tie < rows->ties.items + rows->ties.count; tie++)
        tie->flags |= tie->kind == TIE_NOTICE || tie->kind == TIE_BARRIER ? TIE_GUESSED : 0;
}

// Only the rows that differ are stored again. Those that are left over become blank.
static void store(struct defs *defs, enum defs_table table, const void *rows, size_t count)
{
    static const union def_row blank;
    size_t size = schema_of(table)->row_size;
    for (size_t id = 1; id <= count || id < defs_count(defs, table); id++) {
        const void *row = id <= count ? (const char *)rows + (id - 1) * size : (const void *)&blank;
        if (id == defs_count(defs, table)) {
            defs_add(defs, table, row);
        } else if (id <= count ? memcmp(defs_row(defs, table, id), row, size) != 0
                               : *(uint64_t *)defs_row(defs, table, id) != 0) {
            memcpy(defs_row(defs, table, id), row, size);
            if (table == DEFS_STANCE && id > count)
                defs->stances.items[id].call = "";
            defs_touch(defs, table, (uint32_t)id);
        }
    }
}
_Static_assert(!offsetof(struct def_stance, state) && !offsetof(struct def_tie, kind),
               "the first column tells a blank row");

void stances_report(struct monitor *monitor)
{
    struct stance_rows *rows = &monitor->stances.kept;
    size_t stances = rows->stances.count, ties = rows->ties.count;
    VECTOR_EACH (process, &monitor->living) {
        if (!is_watched(*process))
            continue;
        if (!is_frozen(monitor))
            confirm_standstill(monitor, *process);
        add_process(monitor, *process, rows);
    }
    store(&monitor->defs, DEFS_STANCE, rows->stances.items, rows->stances.count);
    store(&monitor->defs, DEFS_TIE, rows->ties.items, rows->ties.count);
    rows->stances.count = stances;
    rows->ties.count = ties;
}

void stances_end_process(struct monitor *monitor, struct process *process, enum run_ending ending,
                         int status)
{
    struct stance_rows *kept = &monitor->stances.kept;
    if (!is_watched(process) || ending == ENDING_REPLACED || (ending == ENDING_EXITED && !status) ||
        kept->stances.count > MOST_KEPT)
        return;
    process->is_gone = ending == ENDING_EXITED || ending == ENDING_SIGNALED;
    VECTOR_EACH (each, &process->streams) {
        struct stream *stream = *each;
        if (!stream->tid || stays(monitor, stream))
            continue;
        stream_report_stuck_call(monitor, stream);
        // The time since its last event may all have gone on the process's end.
        follow_progress(monitor, stream,
                        is_seen_waiting(&stream->stance) ? stream->stack.time
                                                         : clock_ticks(monitor->clock));
        stream->stance.is_veiled = stream->stance.is_examined = false;
        struct system_call call = outside_system_call(stream);
        examine(monitor, stream, &call, NULL, true);
    }
    size_t stances = kept->stances.count, ties = kept->ties.count;
    add_process(monitor, process, kept);
    bool matters = monitor->defs.processes.items[process->def].ranks ||
                   (ending != ENDING_EXITED && stances < MOST_KEPT_UNLESS_WAITING);
    for (size_t i = ties; i < kept->ties.count; i++)
        matters |= ending != ENDING_EXITED || kept->ties.items[i].kind == TIE_LOCK;
    if (!matters) {
        kept->stances.count = stances;
        kept->ties.count = ties;
    }
}

void stances_freeze(struct monitor *monitor)
{
    stances_report(monitor);
    monitor->stances.due = UINT64_MAX;
}

void stances_before_fork(struct monitor *monitor)
{
    VECTOR_EACH (process, &monitor->living)
        VECTOR_EACH (stream, &(*process)->streams)
            glimpse_end(&(*stream)->stance);
}

void stances_end_thread(struct thread_stance *stance)
{
    glimpse_end(stance);
    vector_fini(&stance->ties);
}
