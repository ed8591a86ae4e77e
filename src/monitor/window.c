#include "monitor/window.h"

#include "monitor/briefs.h"
#include "monitor/drain.h"

#include <math.h>

// The most slowdown that is believed of prices, and of a ruler. No call is much quicker than its
// cell.
#define MOST_SLOWDOWN 1.8
#define MOST_GROUP_SLOWDOWN 2.5
#define MOST_MEASURED_SLOWDOWN 5.0
#define MOST_SERIAL_SHARE 0.2

// A price holds in full while a window lasts up to this many times its calls' price.
#define TIGHT_RATIO 2.0
#define EXPOSURE_SLOPE 0.45
#define LEAST_EXPOSURE 0.5

static bool is_for_groups(const struct open_window *window)
{
    return window->kind <= WINDOW_GROUPS;
}

// A probe can stop taking turns in the middle of its window, as when its library goes.
#define EACH_ON_DUTY(probe, process)                                             \
    VECTOR_EACH (probe##_index, &(process)->window.probes)                       \
        for (struct probe *probe = &(process)->probes.all.items[*probe##_index]; \
             probe && probe->state == PROBE_TURNS; probe = NULL)

// Reads the counts, and returns what the calls in windows have cost since the last time.
static struct costs take_costs(struct monitor *monitor, struct process *process)
{
    struct costs costs = {0};
    VECTOR_EACH (stream, &process->streams) {
        counts_read(monitor, *stream);
        costs_add(&costs, (*stream)->counts.turn_ticks);
        (*stream)->counts.turn_ticks = 0;
    }
    process->window.cost_ticks += costs.sum * process->governor.window_factor;
    return costs;
}

static void report_groups(struct monitor *monitor, struct process *process)
{
    // The rings would have been read in any case.
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    drain_process(monitor, process);
    process->window.working_ns -= (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns);
    VECTOR_EACH (stream, &process->streams) {
        if (!(*stream)->tid)
            continue;
        briefs_collect(monitor, *stream);
        counts_read(monitor, *stream);
        counts_report_tallies(monitor, *stream);
    }
}

// A group's regions are known only once they have been seen.
static void find_accounts(struct process *process)
{
    struct open_window *window = &process->window;
    const struct probes *probes = &process->probes;
    window->accounts.count = 0;
    EACH_ON_DUTY (probe, process) {
        if (probe->region)
            vector_push(&window->accounts, probe->account - 1);
        for (uint32_t i = 0; !probe->region && i < probes->accounts.count; i++)
            if (probes->accounts.items[i].probe == *probe_index)
                vector_push(&window->accounts, i);
    }
}

static double calls_since_mark(const struct process *process)
{
    double calls = 0;
    VECTOR_EACH (index, &process->window.accounts) {
        const struct account *account = &process->probes.accounts.items[*index];
        calls += (double)(account->seen - account->mark);
    }
    return calls;
}

static double ruler_calls(const struct process *process)
{
    if (!is_for_groups(&process->window))
        return process->probes.steady_calls;
    double calls = 0;
    VECTOR_EACH (index, &process->window.probes) {
        uint32_t hooks = process->probes.all.items[*index].account;
        calls += (double)process->probes.accounts.items[hooks - 1].seen;
    }
    return calls;
}

void window_open(struct monitor *monitor, struct process *process, enum window_kind kind,
                 const uint32_t *probes, size_t count)
{
    struct open_window *window = &process->window;
    window->working_ns -= (double)clock_ns(CLOCK_THREAD_CPUTIME_ID);
    window->kind = kind;
    window->probes.count = 0;
    for (size_t i = 0; i < count; i++)
        vector_push(&window->probes, probes[i]);
    bool counts = kind == WINDOW_GROUPS || kind == WINDOW_FUNCTIONS;
    process->governor.window_factor =
        counts ? ruler_price_factor(&process->probes.rulers[is_for_groups(window)]) : 1;
    if (kind == WINDOW_GROUPS)
        report_groups(monitor, process);
    find_accounts(process);
    VECTOR_EACH (index, &window->accounts)
        process->probes.accounts.items[*index].mark = process->probes.accounts.items[*index].seen;

    EACH_ON_DUTY (probe, process) {
        probe_steer(process, probe, counts ? FORK_COUNT_AND_WRAP : FORK_COUNT);
        probe_swing(process, probe, true);
        if (kind == WINDOW_GROUPS)
            gaps_open_window(process, *probe_index);
        if (kind == WINDOW_GROUPS && *probe_index == GROUP_HEAP)
            heap_turns_open(monitor, process);
    }
    if (levers_commit(process))
        gaps_publish(process);
    window->working_ns += (double)clock_ns(CLOCK_THREAD_CPUTIME_ID);
    take_costs(monitor, process);
    window->opened_at = clock_ticks(monitor->clock);
    window->calls_before = calls_since_mark(process);
    window->ruler_before = ruler_calls(process);
    window->is_open = true;
}

// Between the moment that the last gate opened and the moment that the first one closes.
struct proper {
    uint64_t end;
    double ticks, delay, calls, ruler_calls;
};

// Leaves only the probes whose gates had really opened.
static void close_gates(struct monitor *monitor, struct process *process)
{
    struct open_window *window = &process->window;
    size_t kept = 0;
    EACH_ON_DUTY (probe, process) {
        uint32_t index = *probe_index;
        if (window->kind == WINDOW_GROUPS)
            process->channel->groups_out |= 1u << index;
        if (probe_is_set(process, probe))
            window->probes.items[kept++] = index;
        else if (window->kind == WINDOW_GROUPS)
            gaps_close_window(process, index, NULL);
        probe_swing(process, probe, false);
    }
    window->probes.count = kept;
    levers_commit(process);
    if (window->kind == WINDOW_GROUPS)
        report_groups(monitor, process);
    take_costs(monitor, process);
    find_accounts(process);
}

static double charge_cold_calls(const struct monitor *monitor, struct process *process)
{
    size_t called = 0;
    VECTOR_EACH (index, &process->window.accounts)
        called += process->probes.accounts.items[*index].seen !=
                  process->probes.accounts.items[*index].mark;
    double ticks = (double)called * WINDOW_COLD_CALL_NS * monitor->governor.ticks_per_ns;
    double all = ticks * process->governor.cpus * process->governor.window_factor;
    charge_spread(process, COST_COUNTING, all);
    process->window.cost_ticks += all;
    return ticks;
}

// A cell's price is what it adds to the tightest loop. With more work between calls, the CPU may do
// a good part of it while it waits for that work.
static double exposed_delay(double delay, double ticks)
{
    double share = 1 - (ticks / fmax(delay, 1) - TIGHT_RATIO) * EXPOSURE_SLOPE;
    return delay * fmin(fmax(share, LEAST_EXPOSURE), 1);
}

static double believed_delay(double delay, double ticks, double most_slowdown)
{
    return fmin(delay, ticks * most_slowdown / (most_slowdown + 1));
}

static void add_estimates(struct monitor *monitor, struct process *process, struct window seen)
{
    struct probes *probes = &process->probes;
    EACH_ON_DUTY (probe, process) {
        probe->window_rate = 0;
        if (!probe->region)
            gaps_close_window(process, *probe_index, &seen);
    }
    VECTOR_EACH (index, &process->window.accounts) {
        struct account *account = &probes->accounts.items[*index];
        seen.calls = (double)(account->seen - account->mark);
        estimate_add(&account->estimate, seen);
        probes->all.items[account->probe].window_rate += account->estimate.rate;
        if (account->row)
            monitor->defs.probes.items[account->row].window_ticks +=
                whole_number((seen.end - seen.begin) * (1 + seen.slowdown));
    }
}

static void take_ruler(struct process *process, struct proper proper)
{
    struct open_window *window = &process->window;
    // Locks and system calls leave the CPU no other work to hide a cell behind.
    double delay = believed_delay(proper.delay, proper.ticks, MOST_SLOWDOWN);
    window->ruler_rate = proper.ruler_calls / (proper.ticks - delay);
    window->has_ruler = true;
    window->reading = (struct ruler_reading){0};
    process->probes.lost_ticks += delay;

    struct ruler *ruler = &process->probes.rulers[is_for_groups(window)];
    double doubt = estimate_price_doubt(delay / (proper.ticks - delay));
    ruler->own_doubt += (doubt - ruler->own_doubt) / (ruler->windows + 1);
}

// Gates open and close one after another, in the same order, so each is open for about as long. The
// program may or may not have a CPU meanwhile, so those edges count for as long as their calls
// would take in the window proper.
static void take_calls(struct monitor *monitor, struct process *process, struct proper proper)
{
    struct open_window *window = &process->window;
    bool of_groups = is_for_groups(window);
    double edges = (double)(clock_ticks(monitor->clock) - proper.end);
    double surplus = fmax((calls_since_mark(process) + 1) / (proper.calls + 1), 1);
    double stretch = fmin(surplus, 1 + 2 * edges / proper.ticks);
    double ticks = proper.ticks * stretch;
    double priced =
        stretch * (of_groups ? proper.delay : exposed_delay(proper.delay, proper.ticks));
    priced = believed_delay(priced + charge_cold_calls(monitor, process), ticks,
                            of_groups ? MOST_GROUP_SLOWDOWN : MOST_SLOWDOWN);
    double delay =
        believed_delay(priced * process->governor.window_factor, ticks, MOST_MEASURED_SLOWDOWN);

    double expected = window->ruler_rate * proper.ticks;
    window->reading.expected += expected;
    window->reading.seen += proper.ruler_calls;
    window->reading.priced += expected * priced / ticks;
    window->reading.applied += expected * delay / ticks;

    double in_full = believed_delay(proper.delay, proper.ticks, MOST_SLOWDOWN);
    double begin = probes_progress(&process->probes, proper.end) - (proper.ticks + ticks) / 2;
    process->probes.lost_ticks += delay;
    struct window seen = {begin, begin + ticks - delay, 0, delay / (ticks - delay),
                          in_full / (proper.ticks - in_full)};
    add_estimates(monitor, process, seen);
    EACH_ON_DUTY (probe, process)
        if (*probe_index == GROUP_HEAP)
            heap_turns_close(monitor, process, seen, surplus / stretch);
}

void window_close(struct monitor *monitor, struct process *process, bool ends_round)
{
    struct open_window *window = &process->window;
    struct proper proper = {.end = clock_ticks(monitor->clock)};
    proper.ticks = (double)(proper.end - window->opened_at);
    // Threads that take turns with one another add their delays up. But on a crowded machine they
    // may run side by side in just this window, so that is believed only while it is a small part.
    struct costs costs = take_costs(monitor, process);
    proper.delay = fmax(costs.most, fmin(costs_delay(costs, process->ledger.busy_cpus),
                                         MOST_SERIAL_SHARE * proper.ticks));
    window->working_ns -= (double)clock_ns(CLOCK_THREAD_CPUTIME_ID);
    proper.calls = calls_since_mark(process) - window->calls_before;
    proper.ruler_calls = ruler_calls(process) - window->ruler_before;
    close_gates(monitor, process);
    window->is_open = false;

    if (window->kind == WINDOW_GROUP_RULER || window->kind == WINDOW_FUNCTION_RULER)
        take_ruler(process, proper);
    else
        take_calls(monitor, process, proper);
    process->heap.turns.in_window = false;
    if (window->has_ruler && (ends_round || window->kind == WINDOW_GROUPS)) {
        ruler_add(&process->probes.rulers[is_for_groups(window)], window->reading);
        window->has_ruler = false;
    }
    window->working_ns += (double)clock_ns(CLOCK_THREAD_CPUTIME_ID);
}
