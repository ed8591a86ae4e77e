#include "monitor/charges.h"

#include "monitor/state.h"

#include <math.h>

// What a run may trace before it has earned anything, so that a short one is exact.
#define RESERVE_CALLS 50000
#define FULL_RESERVE_PPM 50000.0 // a smaller budget gets less, down to a fifth
#define MOST_RESERVE_NS 5e6
// As much work for the monitor as the records of a switch, and as those of a task's whole life.
#define TASK_SWITCH_EVENTS 6
#define TASK_LIFE_EVENTS 12
#define RANGE_EVENTS 2             // and as counting a range of granules
#define LEAST_TASK_COMPETITION 0.1 // a thread that outruns the monitor waits for it

void charge_credit(struct monitor *monitor, struct process *process, enum probe_state state,
                   double ticks)
{
    struct governor *governor = &monitor->governor;
    struct governor_process *own = &process->governor;
    own->spent[state] += ticks;
    own->credit -= ticks;
    double share = fmin(fmax(monitor->options->budget_ppm / FULL_RESERVE_PPM, 0.2), 1);
    double reserve =
        share * fmin(RESERVE_CALLS * own->traced_ticks, MOST_RESERVE_NS * governor->ticks_per_ns);
    double drawn = fmin(fmax(-own->credit, 0), fmax(reserve - governor->reserve_used, 0));
    governor->reserve_used += drawn;
    own->credit += drawn;
}

void charge_window(struct stream *stream, enum cost_source source, double ticks)
{
    ledger_charge(&stream->ledger, source, ticks * stream->process->governor.window_factor);
    stream->counts.turn_ticks += ticks;
}

static void charge_hooks(struct monitor *monitor, struct stream *stream, uint32_t region,
                         uint64_t calls, double ns)
{
    struct process *process = stream->process;
    enum hook_group group = monitor->defs.regions.items[region].group;
    double ticks = ns * monitor->governor.ticks_per_ns;
    if (monitor->options->budget_ppm)
        probes_add_tallied(monitor, process, region, calls, ticks);
    if (probes_group_takes_turns(&process->probes, group)) {
        charge_window(stream, COST_ADAPTERS, ticks);
    } else {
        ledger_charge(&stream->ledger, COST_ADAPTERS, ticks);
        if (group_keeps_books(group))
            process->governor.exchange_spent += ticks;
        else
            charge_credit(monitor, process, PROBE_COUNTED, ticks);
    }
}

// The monitor's part is paid for by the group, or by its windows. The ledger has it from the
// scheduler.
static void charge_tasks(struct monitor *monitor, struct stream *stream, size_t makes)
{
    struct process *process = stream->process;
    uint32_t region = stream->work.tasks[makes].region;
    double events = stream->work.tasks[makes].events, calls = stream->work.tasks[makes].calls;
    charge_hooks(monitor, stream, region, 0, (events - calls) * monitor->governor.prices.event_ns);
    if (!monitor->options->budget_ppm)
        return;
    double stored = events + (makes ? calls * TASK_LIFE_EVENTS
                                    : calls * TASK_SWITCH_EVENTS + 2 * stream->work.task_frames);
    double theirs = stored * monitor->governor.monitor_ticks *
                    fmax(monitor->ledger.competition, LEAST_TASK_COMPETITION);
    probes_add_tallied(monitor, process, region, 0, theirs);
    if (probes_group_takes_turns(&process->probes, monitor->defs.regions.items[region].group))
        process->window.cost_ticks += theirs;
    else if (makes) // unlike communication's books, these are cut while the run is in debt
        process->governor.exchange_spent += theirs / monitor->governor.throttle;
    else
        charge_credit(monitor, process, PROBE_COUNTED, theirs);
}

void charge_batch(struct monitor *monitor, struct stream *stream, const struct event_batch *batch)
{
    const struct governor *governor = &monitor->governor;
    struct process *process = stream->process;
    struct stream_work *work = &stream->work;
    double events =
        (double)work->adapter_events * governor->prices.event_ns * governor->ticks_per_ns;
    ledger_charge(&stream->ledger, COST_TRACING,
                  (double)work->function_events * process->governor.event_ticks_each);
    ledger_charge(&stream->ledger, COST_ADAPTERS, events);
    ledger_charge(&stream->ledger, COST_COUNTERS, (double)work->readings * governor->reading_ticks);
    process->governor.event_ticks += events;
    monitor->governor.drained_events += (double)batch->count;
    stream->counts.turn_ticks +=
        (double)work->turn_events * governor->prices.event_ns * governor->ticks_per_ns;
    for (size_t i = 0; i < COUNT_OF(work->tasks); i++)
        if (work->tasks[i].events)
            charge_tasks(monitor, stream, i);
    *work = (struct stream_work){.group = work->group};
    if (!monitor->options->budget_ppm)
        return;
    size_t calls = probes_add_events(monitor, process, batch);
    charge_credit(monitor, process, PROBE_TRACED, (double)calls * process->governor.traced_ticks);
}

void charge_tallied(struct monitor *monitor, struct stream *stream, uint32_t region, uint64_t calls)
{
    const struct prices *prices = &monitor->governor.prices;
    const struct def_region *def = &monitor->defs.regions.items[region];
    double each_ns = def->model == MODEL_TASKS ? prices->event_ns : prices->hooked_ns[def->group];
    charge_hooks(monitor, stream, region, calls, (double)calls * each_ns);
}

void charge_timed(struct monitor *monitor, struct stream *stream, uint32_t region, uint64_t calls)
{
    charge_hooks(monitor, stream, region, 0, (double)calls * monitor->governor.prices.timed_ns);
}

void charge_exchanged(struct monitor *monitor, struct stream *stream, uint32_t region,
                      uint64_t calls, uint64_t delaying)
{
    const struct prices *prices = &monitor->governor.prices;
    enum hook_group group = monitor->defs.regions.items[region].group;
    charge_hooks(monitor, stream, region, calls,
                 (double)delaying * (prices->hooked_ns[group] + prices->timed_ns));
}

void charge_touches(struct monitor *monitor, struct stream *stream, double stripes, double ranges)
{
    struct process *process = stream->process;
    struct governor *governor = &monitor->governor;
    double events = stripes + ranges * RANGE_EVENTS;
    double own = stripes * governor->prices.event_ns * governor->ticks_per_ns;
    double theirs = events * governor->monitor_ticks *
                    fmax(monitor->ledger.competition, LEAST_TASK_COMPETITION);
    governor->drained_events += events;
    if (process->probes.all.count > GROUP_RMA)
        process->probes.all.items[GROUP_RMA].seen_cost += own + theirs;
    if (probes_group_takes_turns(&process->probes, GROUP_RMA)) {
        charge_window(stream, COST_ADAPTERS, own);
        process->window.cost_ticks += theirs;
    } else {
        ledger_charge(&stream->ledger, COST_ADAPTERS, own);
        process->governor.exchange_spent += own + theirs;
    }
}

void charge_spread(struct process *process, enum cost_source source, double ticks)
{
    size_t counting = 0;
    VECTOR_EACH (stream, &process->streams)
        counting += (*stream)->tid && (*stream)->counts.refuels;
    VECTOR_EACH (stream, &process->streams)
        if ((*stream)->tid && (*stream)->counts.refuels)
            ledger_charge(&(*stream)->ledger, source, ticks / (double)counting);
}
