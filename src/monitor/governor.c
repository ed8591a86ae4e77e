#include "monitor/governor.h"

#include "monitor/modules.h"

#include <math.h>
#include <sched.h>
#include <sys/resource.h>

// Measured against the cost of reading the clock, which dominates them all.
#define EVENT_COST_IN_READS 1.4
#define MONITOR_COST_IN_READS 0.7
#define TALLY_COST_IN_READS 0.3
#define TIMED_COST_IN_READS 2.0

// Of the functions' share, after dropping probes, so that it is not soon needed again.
#define TARGET_SHARE 0.5

// Of what a thread earns. A dropped probe stays out, so a long start-up must not starve them all.
#define REPAYMENT_SHARE 0.75

// These count calls, not time.
#define RESERVE_CALLS 50000
#define MAX_CREDIT_CALLS 400000
#define GRACE_CALLS 2000      // after dropping probes, before the next verdict
#define MIN_CALLS_TO_DROP 256 // taking a probe out costs about as much as this many calls

#define WINDOW_TICKS (UINT64_C(1) << 27) // a fifth of a second or so

void governor_init(struct governor *governor)
{
    enum {
        ROUNDS = 8,
        READS = 64
    };
    uint64_t best = UINT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t first = __builtin_ia32_rdtsc(), last = first;
        for (int i = 0; i < READS; i++)
            last = __builtin_ia32_rdtsc();
        best = last - first < best ? last - first : best;
    }
    double read_ticks = (double)best / (READS << CYCLES_PER_TICK_BITS);
    *governor = (struct governor){.event_ticks = read_ticks * EVENT_COST_IN_READS,
                                  .call_ticks = 2 * read_ticks *
                                                (EVENT_COST_IN_READS + MONITOR_COST_IN_READS)};
    governor->reserve_ticks = RESERVE_CALLS * governor->call_ticks;
}

void governor_begin_thread(struct governor_thread *thread, uint64_t time)
{
    *thread = (struct governor_thread){.credited_until = time};
}

static void open_window(struct governor_process *process, uint64_t time)
{
    VECTOR_EACH (region, &process->called)
        process->functions.items[*region].calls = 0;
    process->called.count = 0;
    process->window++;
    process->window_begin = time;
    process->window_threads = 0;
}

static void mark_dropped(struct monitor *monitor, struct process *process, uint32_t region,
                         uint64_t time)
{
    vector_extend(&process->governor.functions, region + 1);
    process->governor.functions.items[region].dropped = true;
    defs_add(&monitor->defs, DEFS_DROPPED, &(struct def_dropped){process->def, region, time});
}

static int by_calls_descending(const void *left, const void *right, void *functions)
{
    const struct function_use *uses = functions;
    uint32_t a = uses[*(const uint32_t *)left].calls, b = uses[*(const uint32_t *)right].calls;
    return (a < b) - (a > b);
}

static void drop_hottest(struct monitor *monitor, struct process *process, double share,
                         uint64_t time)
{
    struct governor_process *state = &process->governor;
    struct function_use *uses = state->functions.items;
    qsort_r(state->called.items, state->called.count, sizeof(uint32_t), by_calls_descending, uses);
    double calls = 0;
    VECTOR_EACH (region, &state->called)
        calls += uses[*region].calls;
    double elapsed = time > state->window_begin ? (double)(time - state->window_begin) : 0;
    double affordable =
        TARGET_SHARE * share * elapsed * state->window_threads / monitor->governor.call_ticks;

    size_t dropped = 0;
    for (; dropped < state->called.count && (!dropped || calls > affordable); dropped++) {
        uint32_t region = state->called.items[dropped];
        if (uses[region].calls < MIN_CALLS_TO_DROP)
            break;
        calls -= uses[region].calls;
        uses[region].calls = 0; // or the next round in this window would drop it again
        modules_remove_probe(process, monitor->region_origins.items[region]);
        mark_dropped(monitor, process, region, time);
    }
    modules_give_pokes(process);
}

// Returns the calls of functions that still have their probes.
static size_t count_calls(const struct monitor *monitor, struct governor_process *state,
                          const struct event_batch *batch)
{
    vector_extend(&state->functions, monitor->region_origins.count);
    size_t calls = 0;
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        if ((event->kind != EVENT_ENTER && event->kind != EVENT_CALL) ||
            !monitor->region_origins.items[event->id].file)
            continue;
        struct function_use *use = &state->functions.items[event->id];
        if (use->dropped)
            continue;
        if (!use->calls++)
            vector_push(&state->called, event->id);
        calls++;
    }
    return calls;
}

void governor_charge(struct monitor *monitor, struct stream *stream,
                     const struct event_batch *batch)
{
    struct governor *governor = &monitor->governor;
    struct governor_thread *thread = &stream->governor;
    thread->cost_ticks += (uint64_t)((double)batch->count * governor->event_ticks);
    if (!monitor->options->budget_ppm)
        return;

    struct governor_process *state = &stream->process->governor;
    uint64_t time = batch->events[batch->count - 1].time;
    if (!state->window || batch->events[0].time > state->window_begin + WINDOW_TICKS)
        open_window(state, batch->events[0].time);
    size_t calls = count_calls(monitor, state, batch);
    if (calls && thread->window != state->window) {
        thread->window = state->window;
        state->window_threads++;
    }

    double share = FUNCTION_SHARE * monitor->options->budget_ppm / 1e6;
    double earned = share * (double)(time - thread->credited_until);
    double repaid = fmin(thread->debt_ticks, REPAYMENT_SHARE * earned);
    thread->debt_ticks -= repaid;
    double credit = thread->credit_ticks + earned - repaid;
    double most = MAX_CREDIT_CALLS * governor->call_ticks;
    credit = (credit < most ? credit : most) - (double)calls * governor->call_ticks;
    if (credit < 0) {
        double drawn = -credit < governor->reserve_ticks ? -credit : governor->reserve_ticks;
        governor->reserve_ticks -= drawn;
        credit += drawn;
    }
    if (credit < 0 && calls) {
        drop_hottest(monitor, stream->process, share, time);
        credit = GRACE_CALLS * governor->call_ticks;
    }
    thread->credit_ticks = credit;
    thread->credited_until = time;
}

static void charge_reads(const struct monitor *monitor, struct stream *stream, double reads)
{
    double read_ticks = monitor->governor.event_ticks / EVENT_COST_IN_READS;
    stream->governor.cost_ticks += (uint64_t)(reads * read_ticks);
}

void governor_charge_tallied(struct monitor *monitor, struct stream *stream, uint64_t calls)
{
    charge_reads(monitor, stream, (double)calls * TALLY_COST_IN_READS);
}

void governor_charge_timed(struct monitor *monitor, struct stream *stream, uint64_t calls)
{
    charge_reads(monitor, stream, (double)calls * TIMED_COST_IN_READS);
}

void governor_charge_pause(struct governor *governor, struct governor_thread *thread,
                           uint64_t ticks)
{
    governor->paused_ticks += ticks;
    thread->cost_ticks += ticks;
    thread->debt_ticks += (double)ticks;
}

void governor_end_thread(struct stream *stream)
{
    struct governor_process *state = &stream->process->governor;
    uint64_t cost = stream->governor.cost_ticks;
    state->cost_ticks += cost;
    state->worst_thread_ticks = cost > state->worst_thread_ticks ? cost : state->worst_thread_ticks;
}

void governor_inherit(struct monitor *monitor, struct process *child, const struct process *parent,
                      uint64_t time)
{
    for (size_t region = 0; region < parent->governor.functions.count; region++)
        if (parent->governor.functions.items[region].dropped)
            mark_dropped(monitor, child, region, time);
}

void governor_end_process(struct monitor *monitor, struct process *process, uint64_t lifetime)
{
    monitor->governor.cost_ticks += process->governor.cost_ticks;
    monitor->governor.critical_ticks += process->governor.worst_thread_ticks;
    monitor->governor.process_ticks += lifetime;
    vector_fini(&process->governor.called);
}

static double cpu_ns_of(int who)
{
    struct rusage used = {0};
    getrusage(who, &used);
    return (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1e9 +
           (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1e3;
}

// The delay from the monitor's own CPU time, which is the program's loss for as much of the run as
// it leaves no core free. The program's CPU time is known only once it has ended.
static double competition_ticks(const struct monitor *monitor, uint64_t end)
{
    cpu_set_t allowed;
    double cpus =
        sched_getaffinity(0, sizeof allowed, &allowed) ? CPU_SETSIZE : CPU_COUNT(&allowed);
    double ticks_per_ns = clock_ticks_per_ns(monitor->clock);
    double busy_cpus = end ? cpu_ns_of(RUSAGE_CHILDREN) * ticks_per_ns / (double)end : 0;
    double own = cpu_ns_of(RUSAGE_SELF) * ticks_per_ns - (double)monitor->governor.paused_ticks -
                 (double)(clock_ticks(monitor->clock) - end);
    return fmax(own, 0) * fmin(fmax(busy_cpus - (cpus - 1), 0), 1) / cpus;
}

// Threads run side by side, so a process is delayed by its most burdened thread. Processes that
// follow one another add their delays up, and those that overlap share them.
void governor_report(struct monitor *monitor, uint64_t now)
{
    struct governor sums = monitor->governor;
    VECTOR_EACH (each, &monitor->living) {
        const struct process *process = *each;
        uint64_t worst = process->governor.worst_thread_ticks;
        sums.cost_ticks += process->governor.cost_ticks;
        VECTOR_EACH (stream, &process->streams) {
            uint64_t cost = (*stream)->governor.cost_ticks;
            sums.cost_ticks += cost;
            worst = cost > worst ? cost : worst;
        }
        sums.critical_ticks += worst;
        if (process->def)
            sums.process_ticks += now - monitor->defs.processes.items[process->def].begin;
    }
    double span = (double)(sums.process_ticks > now ? sums.process_ticks : now);
    double inside = span > 0 ? (double)sums.critical_ticks / span * (double)now : 0;
    inside = fmin(inside + competition_ticks(monitor, now), 0.99 * (double)now);
    double after = (double)(clock_ticks(monitor->clock) - now); // finishing the recording
    struct def_run *run = defs_run(&monitor->defs);
    run->cost_ticks = sums.cost_ticks;
    run->cost_ppm = now ? (uint64_t)(1e6 * (inside + after) / ((double)now - inside)) : 0;
}

void governor_forget_file(const struct monitor *monitor, struct process *process,
                          const struct module_file *file)
{
    for (size_t region = 0; region < process->governor.functions.count; region++)
        if (monitor->region_origins.items[region].file == file)
            process->governor.functions.items[region].dropped = false;
}
