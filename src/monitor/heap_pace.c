#include "monitor/heap_pace.h"

#include "monitor/charges.h"
#include "monitor/state.h"

#include <math.h>

// Shares of the budget. They come on top of the others, which the run's debt then cuts.
#define RECORD_SHARE 0.15
#define WRAPPER_SHARE 0.5

#define WINDOW_RECORD_SHARE 0.04 // of a window's time, which the turns pay for
#define LEAST_WINDOW_SHIFT 10
#define LEAST_WINDOW_CALLS 1000

#define RESERVE_NS 5e6 // that a run may spend before it has earned anything
#define FULL_RESERVE_PPM 50000.0
#define MOST_CREDIT_NS 3e6
#define GRACE_NS 100e3 // of cost, between one choice and the next
#define CHOICE_GAP_NS 100e6
#define LEAST_RECORDS 16 // that a choice in between needs
#define MOST_SHIFT_DROP 2
#define LEAST_OWN_SHARE 0.05
#define MONITOR_EVENTS 6 // what an event costs the monitor, in plain ones

#define WRAPPERS_SAVED_NS 3000e6
#define WRAPPERS_ADVANCED_NS 400e6

#define CROWDED_BLOCKS 65536
#define CROWDED_STEP 8192

static double event_ticks(const struct monitor *monitor)
{
    return monitor->governor.prices.event_ns * monitor->governor.ticks_per_ns;
}

// The ledger has this from the scheduler.
static double monitor_ticks(const struct monitor *monitor)
{
    return MONITOR_EVENTS * monitor->governor.monitor_ticks * monitor->ledger.competition;
}

double heap_pace_call_ticks(const struct monitor *monitor)
{
    return monitor->governor.prices.hooked_ns[GROUP_HEAP] * monitor->governor.ticks_per_ns;
}

static void charge(struct stream *stream, double ticks)
{
    if (stream->process->heap.turns.in_window)
        charge_window(stream, COST_ADAPTERS, ticks);
    else
        ledger_charge(&stream->ledger, COST_ADAPTERS, ticks);
}

static void charge_event(struct monitor *monitor, struct stream *stream, double ticks)
{
    struct heap_pace *pace = &stream->process->heap.pace;
    charge(stream, ticks);
    pace->fresh_records += ticks;
    pace->credit -= ticks + monitor_ticks(monitor);
}

void heap_pace_add_block(struct monitor *monitor, struct stream *stream, uint64_t bytes,
                         unsigned shift, uint64_t own_ticks)
{
    struct heap_pace *pace = &stream->process->heap.pace;
    unsigned power = 63 - __builtin_clzll(bytes + HEAP_DRAW_BYTES);
    double ticks = (double)own_ticks + event_ticks(monitor);
    pace->sizes[power < HEAP_MOST_SHIFT ? power : HEAP_MOST_SHIFT] += heap_weight(bytes, shift);
    pace->records++;
    pace->record_ticks += ticks;
    charge_event(monitor, stream, ticks);
    heap_pace_add_calls(monitor, stream, 1);
}

void heap_pace_add_step(struct monitor *monitor, struct stream *stream)
{
    charge_event(monitor, stream, event_ticks(monitor));
}

void heap_pace_add_calls(struct monitor *monitor, struct stream *stream, uint64_t calls)
{
    struct heap_pace *pace = &stream->process->heap.pace;
    double ticks = (double)calls * heap_pace_call_ticks(monitor);
    charge(stream, ticks);
    pace->fresh_wrappers += ticks;
    pace->wrapper_debt += ticks;
    pace->window_calls += stream->process->heap.turns.in_window ? calls : 0;
}

// How many of the latest allocations this shift would have recorded.
static double records_under(const struct heap_pace *pace, unsigned shift)
{
    double records = 0;
    for (unsigned power = 0; power <= HEAP_MOST_SHIFT; power++)
        records += pace->sizes[power] * fmin(ldexp(1.5, (int)power - (int)shift), 1);
    return records;
}

// The allocations since the last choice took `ticks`. So many again may cost `rate` and `credit`.
static unsigned affordable_shift(const struct monitor *monitor, const struct process *process,
                                 double ticks, double rate, double credit)
{
    const struct heap_pace *pace = &process->heap.pace;
    unsigned now = process->heap.shift, shift = now > MOST_SHIFT_DROP ? now - MOST_SHIFT_DROP : 0;
    // A block's free comes with it, and recording hides some of the program's own speed.
    double each = pace->record_ticks / fmax(pace->records, 1) + event_ticks(monitor) +
                  2 * monitor_ticks(monitor);
    double own = fmax(ticks - pace->records * each / fmax(process->governor.cpus, 1),
                      LEAST_OWN_SHARE * ticks);
    while (shift < HEAP_MOST_SHIFT && records_under(pace, shift) * each > rate * own + credit)
        shift++;
    return shift;
}

static void forget_sizes(struct heap_pace *pace)
{
    memset(pace->sizes, 0, sizeof pace->sizes);
    pace->records = pace->record_ticks = 0;
}

static void watch_crowding(struct process *process)
{
    struct heap_pace *pace = &process->heap.pace;
    size_t live = heap_blocks_count(&process->heap.blocks);
    if (live < CROWDED_BLOCKS) {
        pace->least_shift = 0;
        pace->crowded_at = 0;
    } else if (live >= pace->crowded_at) {
        pace->least_shift = process->heap.shift + (process->heap.shift < HEAP_MOST_SHIFT);
        pace->crowded_at = live + CROWDED_STEP;
    }
}

static void draw_on_reserve(struct monitor *monitor, struct heap_pace *pace)
{
    double reserve = RESERVE_NS * monitor->governor.ticks_per_ns *
                     fmin(fmax(monitor->options->budget_ppm / FULL_RESERVE_PPM, 0.2), 1);
    double drawn = fmin(fmax(-pace->credit, 0), fmax(reserve - monitor->heap.reserve_used, 0));
    monitor->heap.reserve_used += drawn;
    pace->credit += drawn;
}

static void review_records(struct monitor *monitor, struct process *process, uint64_t now,
                           double rate)
{
    struct heap_pace *pace = &process->heap.pace;
    double per_ns = monitor->governor.ticks_per_ns, ticks = (double)now - (double)pace->chosen_at;
    unsigned shift = process->heap.shift;
    if (!shift)
        draw_on_reserve(monitor, pace);
    bool chooses =
        ticks > CHOICE_GAP_NS * per_ns || (pace->credit < 0 && pace->records >= LEAST_RECORDS);
    if (chooses && (shift || pace->credit < 0))
        shift = affordable_shift(monitor, process, ticks, rate, fmax(pace->credit, 0) / 2);
    watch_crowding(process);
    shift = shift > pace->least_shift ? shift : pace->least_shift;
    if (shift != process->heap.shift && pace->records > 0)
        pace->fresh_records *=
            records_under(pace, shift) / records_under(pace, process->heap.shift);
    heap_set_shift(monitor, process, shift);
    if (!chooses)
        return;
    pace->chosen_at = now;
    forget_sizes(pace);
    pace->credit = fmax(pace->credit, GRACE_NS * per_ns);
}

static void stop(struct monitor *monitor, struct process *process, uint64_t now)
{
    if (process->probes.all.count <= GROUP_HEAP)
        return;
    probe_change(monitor, process, &process->probes.all.items[GROUP_HEAP], PROBE_TURNS, true, now);
    heap_stop(monitor, process);
    monitor_note(
        monitor, NOTE_MISSING,
        "the allocator was called too often for the budget, so its hooks took turns: peaks "
        "are lower bounds, and what was never freed is not known; a larger --budget keeps "
        "them in");
}

void heap_pace_begin_turns(struct monitor *monitor, struct process *process)
{
    double gain = WINDOW_RECORD_SHARE / (RECORD_SHARE * monitor->options->budget_ppm / 1e6);
    double shift = process->heap.shift - floor(log2(fmax(gain, 1)));
    heap_set_shift(monitor, process, (unsigned)fmax(shift, LEAST_WINDOW_SHIFT));
    forget_sizes(&process->heap.pace);
}

void heap_pace_end_window(struct monitor *monitor, struct process *process, double ticks)
{
    double rate = WINDOW_RECORD_SHARE * fmax(process->governor.cpus, 1);
    unsigned shift = affordable_shift(monitor, process, ticks, rate, 0);
    // A quiet window says little about the next, which a low shift would slow down many times over.
    if (shift < process->heap.shift && process->heap.pace.window_calls < LEAST_WINDOW_CALLS)
        shift = process->heap.shift;
    heap_set_shift(monitor, process, shift > LEAST_WINDOW_SHIFT ? shift : LEAST_WINDOW_SHIFT);
    forget_sizes(&process->heap.pace);
    process->heap.pace.window_calls = 0;
}

void heap_pace_review(struct monitor *monitor, struct process *process, uint64_t now)
{
    struct heap_pace *pace = &process->heap.pace;
    if (!monitor->options->heap || process->heap.flags & HEAP_STOPPED)
        return;
    if (!pace->credited_at)
        pace->credited_at = pace->chosen_at = monitor->defs.processes.items[process->def].begin;
    double budget = monitor->options->budget_ppm / 1e6, per_ns = monitor->governor.ticks_per_ns;
    double ticks = fmax((double)now - (double)pace->credited_at, 0);
    pace->credited_at = now;

    double rate = RECORD_SHARE * budget * process->governor.cpus * monitor->governor.throttle;
    pace->credit = fmin(pace->credit + rate * ticks, MOST_CREDIT_NS * per_ns);
    review_records(monitor, process, now, rate);

    rate = WRAPPER_SHARE * budget * fmax(process->governor.cpus, 1);
    pace->wrapper_debt = fmax(pace->wrapper_debt - rate * ticks,
                              (WRAPPERS_ADVANCED_NS - WRAPPERS_SAVED_NS) * per_ns * rate);
    if (pace->wrapper_debt > WRAPPERS_ADVANCED_NS * per_ns * rate)
        stop(monitor, process, now);
}

double heap_pace_forecast(struct process *process, double ticks)
{
    struct heap_pace *pace = &process->heap.pace;
    double cost = pace->fresh_records + pace->fresh_wrappers;
    pace->fresh_records = pace->fresh_wrappers = 0;
    return process->heap.flags & HEAP_STOPPED ? 0 : cost / ticks;
}
