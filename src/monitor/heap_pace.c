#include "monitor/heap_pace.h"

#include "monitor/charges.h"
#include "monitor/memory/loads.h"
#include "monitor/state.h"

#include <math.h>

// Shares of the budget. They come on top of the others, which the run's debt then cuts.
#define WRAPPER_SHARE 0.5
#define JOINT_SHARE 0.55 // records get what the wrappers leave of this, within the next two
#define LEAST_RECORD_SHARE 0.1
#define MOST_RECORD_SHARE 0.3
#define NAMES_SHARE 0.06   // under --memory alone, for which large blocks matter most
#define LEAST_THROTTLE 0.7 // the user asked for the heap, so the others repay most of a debt

#define WINDOW_RECORD_SHARE 0.04 // of a window's time, which the turns pay for
#define LEAST_WINDOW_SHIFT 10
#define LEAST_WINDOW_CALLS 1000

#define RESERVE_NS 5e6 // that a run may spend before it has earned anything
#define NAMES_RESERVE_NS 1.5e6
#define FULL_RESERVE_PPM 50000.0
#define MOST_CREDIT_NS 3e6
#define GRACE_NS 100e3 // of cost, between one choice and the next
#define CHOICE_GAP_NS 100e6
#define LEAST_RECORDS 16 // that a choice in between needs
#define MOST_SHIFT_DROP 2
// The widest interval of a run sets its errors, so a burst may go this many bits above the pace.
#define BURST_BITS 2
#define MIX_MEMORY_NS 400e6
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
    pace->fresh.sizes[power < HEAP_MOST_SHIFT ? power : HEAP_MOST_SHIFT] +=
        heap_weight(bytes, shift);
    pace->fresh.records++;
    pace->fresh.record_ticks += ticks;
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
    pace->fresh.wrapper_ticks += ticks;
    pace->wrapper_debt += ticks;
}

static double records_under(const struct heap_mix *mix, unsigned shift)
{
    double records = 0;
    for (unsigned power = 0; power <= HEAP_MOST_SHIFT; power++)
        records += mix->sizes[power] * fmin(ldexp(1.5, (int)power - (int)shift), 1);
    return records;
}

// The least under which the same again would cost no more than `rate` for each tick, and `credit`.
static unsigned affordable_shift(const struct monitor *monitor, const struct process *process,
                                 const struct heap_mix *mix, double rate, double credit)
{
    unsigned now = process->heap.shift, shift = now > MOST_SHIFT_DROP ? now - MOST_SHIFT_DROP : 0;
    // A block's free comes with it, and recording hides some of the program's own speed.
    double each = mix->record_ticks / fmax(mix->records, 1) + event_ticks(monitor) +
                  2 * monitor_ticks(monitor);
    double own = fmax(mix->ticks - mix->records * each / fmax(process->governor.cpus, 1),
                      LEAST_OWN_SHARE * mix->ticks);
    while (shift < HEAP_MOST_SHIFT && records_under(mix, shift) * each > rate * own + credit)
        shift++;
    return shift;
}

static void mix_add(struct heap_mix *sum, double kept, const struct heap_mix *more)
{
    for (unsigned power = 0; power <= HEAP_MOST_SHIFT; power++)
        sum->sizes[power] = kept * sum->sizes[power] + more->sizes[power];
    sum->records = kept * sum->records + more->records;
    sum->record_ticks = kept * sum->record_ticks + more->record_ticks;
    sum->ticks = kept * sum->ticks + more->ticks;
    sum->wrapper_ticks = kept * sum->wrapper_ticks + more->wrapper_ticks;
}

// What records may cost for each tick.
static double record_rate(const struct monitor *monitor, const struct process *process)
{
    const struct heap_mix *past = &process->heap.pace.past;
    double whole = monitor->options->budget_ppm / 1e6 * process->governor.cpus;
    double left = JOINT_SHARE * whole - past->wrapper_ticks / fmax(past->ticks, 1);
    if (!monitor->options->heap)
        return NAMES_SHARE * whole * monitor->governor.throttle;
    return fmin(fmax(left, LEAST_RECORD_SHARE * whole), MOST_RECORD_SHARE * whole) *
           fmax(monitor->governor.throttle, LEAST_THROTTLE);
}

static unsigned choose_shift(const struct monitor *monitor, struct process *process)
{
    struct heap_pace *pace = &process->heap.pace;
    double kept = exp(-pace->fresh.ticks / (MIX_MEMORY_NS * monitor->governor.ticks_per_ns));
    mix_add(&pace->past, kept, &pace->fresh);
    if (!process->heap.shift && pace->credit >= 0)
        return 0;
    double rate = record_rate(monitor, process), credit = fmax(pace->credit, 0) / 2;
    unsigned steady = affordable_shift(monitor, process, &pace->past, rate, credit);
    unsigned burst = affordable_shift(monitor, process, &pace->fresh, rate, credit);
    return burst > steady + BURST_BITS ? burst - BURST_BITS : steady;
}

static void watch_crowding(struct process *process)
{
    struct heap_pace *pace = &process->heap.pace;
    size_t live = heap_blocks_count(&process->heap.blocks);
    live = live > loads_named_blocks(process) ? live : loads_named_blocks(process);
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
    double reserve = (monitor->options->heap ? RESERVE_NS : NAMES_RESERVE_NS) *
                     monitor->governor.ticks_per_ns *
                     fmin(fmax(monitor->options->budget_ppm / FULL_RESERVE_PPM, 0.2), 1);
    double drawn = fmin(fmax(-pace->credit, 0), fmax(reserve - monitor->heap.reserve_used, 0));
    monitor->heap.reserve_used += drawn;
    pace->credit += drawn;
}

static void review_records(struct monitor *monitor, struct process *process, uint64_t now)
{
    struct heap_pace *pace = &process->heap.pace;
    double per_ns = monitor->governor.ticks_per_ns;
    unsigned shift = process->heap.shift;
    if (!shift)
        draw_on_reserve(monitor, pace);
    pace->fresh.ticks = fmax((double)now - (double)pace->chosen_at, 0);
    bool chooses = pace->fresh.ticks > CHOICE_GAP_NS * per_ns ||
                   (pace->credit < 0 && pace->fresh.records >= LEAST_RECORDS);
    if (chooses)
        shift = choose_shift(monitor, process);
    watch_crowding(process);
    shift = shift > pace->least_shift ? shift : pace->least_shift;
    if (shift != process->heap.shift && pace->fresh.records > 0)
        pace->fresh_records *=
            records_under(&pace->fresh, shift) / records_under(&pace->fresh, process->heap.shift);
    heap_set_shift(monitor, process, shift);
    if (!chooses)
        return;
    pace->chosen_at = now;
    pace->fresh = (struct heap_mix){0};
    pace->credit = fmax(pace->credit, GRACE_NS * per_ns);
}

static void stop(struct monitor *monitor, struct process *process, uint64_t now)
{
    if (process->probes.all.count <= GROUP_HEAP)
        return;
    probe_change(monitor, process, &process->probes.all.items[GROUP_HEAP], PROBE_TURNS, true, now);
    heap_stop(monitor, process);
    if (!monitor->options->heap)
        return;
    monitor_note(
        monitor, NOTE_MISSING,
        "the allocator was called too often for the budget, so its hooks took turns: peaks "
        "are lower bounds, and what was never freed is not known; a larger --budget keeps "
        "them in");
}

static double window_rate(const struct process *process)
{
    return WINDOW_RECORD_SHARE * fmax(process->governor.cpus, 1);
}

static void prepare_window(struct monitor *monitor, struct process *process, double shift)
{
    heap_set_shift(monitor, process, (unsigned)fmax(shift, LEAST_WINDOW_SHIFT));
    process->heap.pace.fresh = (struct heap_mix){0};
}

void heap_pace_begin_turns(struct monitor *monitor, struct process *process)
{
    double gain = window_rate(process) / fmax(record_rate(monitor, process), 1e-9);
    prepare_window(monitor, process, process->heap.shift - floor(log2(fmax(gain, 1))));
}

void heap_pace_end_window(struct monitor *monitor, struct process *process, double ticks)
{
    struct heap_mix *mix = &process->heap.pace.fresh;
    mix->ticks = ticks;
    unsigned shift = affordable_shift(monitor, process, mix, window_rate(process), 0);
    // A quiet window says little about the next, which a low shift would slow down many times over.
    bool is_quiet = mix->wrapper_ticks < LEAST_WINDOW_CALLS * heap_pace_call_ticks(monitor);
    prepare_window(monitor, process, is_quiet ? fmax(shift, process->heap.shift) : shift);
}

void heap_pace_review(struct monitor *monitor, struct process *process, uint64_t now)
{
    struct heap_pace *pace = &process->heap.pace;
    if (!heap_is_hooked(monitor) || process->heap.flags & HEAP_STOPPED)
        return;
    if (!pace->credited_at)
        pace->credited_at = pace->chosen_at = monitor->defs.processes.items[process->def].begin;
    double budget = monitor->options->budget_ppm / 1e6, per_ns = monitor->governor.ticks_per_ns;
    double ticks = fmax((double)now - (double)pace->credited_at, 0);
    pace->credited_at = now;

    pace->credit =
        fmin(pace->credit + record_rate(monitor, process) * ticks, MOST_CREDIT_NS * per_ns);
    review_records(monitor, process, now);

    double rate = WRAPPER_SHARE * budget * fmax(process->governor.cpus, 1);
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
