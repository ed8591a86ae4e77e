#include "monitor/turns.h"

#include "monitor/state.h"

#include <math.h>

#define LEAST_GAP_NS 10000000
#define MOST_LEVEL 7
#define LEAST_WINDOW_NS 300e3 // a shorter one would be mostly the monitor's coming and going
#define MOST_WINDOW_NS 3e6
#define MOST_COLD_SHARE 0.1 // of a window that first calls may take

// What one window is to hold at most, if there are enough of them. More cells would not fit the
// caches.
#define SHIFT_SLOWDOWN 0.3
#define SHIFT_GATES 400

#define WAKE_NS 15e3           // beyond the time that the monitor sees itself take
#define LEAST_COMPETITION 0.04 // so that the monitor does not take all of a free CPU
#define PEAK_KEPT 0.9          // from round to round

static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15u;
    value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9u;
    return value ^ value >> 32;
}

// Each stretch of time has one round, which is that of one of its halves.
static uint64_t round_in(uint64_t stretch, unsigned level)
{
    for (; level; level--)
        stretch = 2 * stretch + (mix(stretch * (MOST_LEVEL + 1) + level) & 1);
    return stretch * LEAST_GAP_NS + mix(stretch * (MOST_LEVEL + 1)) % LEAST_GAP_NS;
}

uint64_t turns_schedule(uint64_t after_ns, unsigned level)
{
    uint64_t stretch = after_ns / ((uint64_t)LEAST_GAP_NS << level), at = round_in(stretch, level);
    return at > after_ns ? at : round_in(stretch + 1, level);
}

static double slowdown_of(const struct process *process, const struct probe *probe,
                          const double factors[2])
{
    const struct governor_process *governor = &process->governor;
    double call_ticks = probe->region ? governor->window_call_ticks * probe_weight(probe)
                                      : probe->seen_cost / fmax(probe->seen_calls, 1) +
                                            2 * governor->hook_call_ticks;
    return fmax(probe->rate, probe->window_rate) * factors[!probe->region] * call_ticks /
           governor->cpus;
}

static void add_shift(struct turns *turns, enum window_kind kind, size_t first, size_t end)
{
    turns->shifts[turns->shift_count++] = (struct shift){kind, first, end};
    turns->counting_shifts += kind == WINDOW_GROUPS || kind == WINDOW_FUNCTIONS;
}

// Groups share a window, since their calls nest in one another. The functions are split into shifts
// of about equal load. Returns the slowdown if every gate were open.
static double plan_shifts(struct process *process)
{
    struct turns *turns = &process->turns;
    const struct probes *probes = &process->probes;
    const double factors[] = {ruler_price_factor(&probes->rulers[false]),
                              ruler_price_factor(&probes->rulers[true])};
    double slowdowns[2] = {0}, steady = 0;
    size_t groups = 0;
    turns->roster.count = turns->shift_count = turns->counting_shifts = 0;
    VECTOR_EACH (probe, &probes->all) {
        steady += probe->region && probe->state == PROBE_COUNTED ? probe->rate : 0;
        if (probe->state != PROBE_TURNS)
            continue;
        vector_push(&turns->roster, (uint32_t)(probe - probes->all.items));
        slowdowns[!probe->region] += slowdown_of(process, probe, factors);
        groups += !probe->region;
    }
    if (groups) {
        add_shift(turns, WINDOW_GROUP_RULER, 0, groups);
        add_shift(turns, WINDOW_GROUPS, 0, groups);
    }
    size_t count = turns->roster.count, first = groups;
    if (count > groups && steady * (double)turns->window_ticks >= RULER_LEAST_CALLS)
        add_shift(turns, WINDOW_FUNCTION_RULER, 0, 0);

    double load = slowdowns[false] / SHIFT_SLOWDOWN + (double)(count - groups) / SHIFT_GATES;
    double share = load / fmin(ceil(load), TURNS_MAX_SHIFTS - turns->shift_count), filled = 0;
    for (size_t i = groups; i < count; i++) {
        const struct probe *probe = &probes->all.items[turns->roster.items[i]];
        double own = slowdown_of(process, probe, factors) / SHIFT_SLOWDOWN + 1.0 / SHIFT_GATES;
        if (filled > share / 8 && filled + own / 2 > share &&
            turns->shift_count + 1 < TURNS_MAX_SHIFTS) {
            add_shift(turns, WINDOW_FUNCTIONS, first, i);
            first = i;
            filled = 0;
        }
        filled += own;
    }
    if (first < count)
        add_shift(turns, WINDOW_FUNCTIONS, first, count);
    return slowdowns[false] + slowdowns[true];
}

static double fixed_cost(const struct monitor *monitor, const struct turns *turns)
{
    return (turns->round_ns + (turns->shift_count + 1) * WAKE_NS) * monitor->governor.ticks_per_ns *
           fmax(monitor->ledger.competition, LEAST_COMPETITION);
}

// Takes the shortest gap whose windows are long enough to be worth opening.
static void plan_round(const struct monitor *monitor, struct process *process, uint64_t now)
{
    struct turns *turns = &process->turns;
    double per_ns = monitor->governor.ticks_per_ns, slowdown = plan_shifts(process);
    double pace = process->governor.turns_pace, cpus = process->governor.cpus;
    double shifts = fmax(turns->counting_shifts, 1);
    turns->peak_slowdown = fmax(slowdown, PEAK_KEPT * turns->peak_slowdown);

    // What each tick of the windows' length costs. In them, the program has only so much of the
    // time.
    double drag = cpus * turns->peak_slowdown / (1 + turns->peak_slowdown / shifts);
    double cold = (double)turns->roster.count * WINDOW_COLD_CALL_NS * per_ns;
    double fixed = fixed_cost(monitor, turns) + cold * cpus;
    double shortest = fmax(LEAST_WINDOW_NS * per_ns, cold / shifts / MOST_COLD_SHARE);
    double gap = LEAST_GAP_NS * per_ns;
    for (turns->level = 0; pace * gap < fixed + drag * shortest && turns->level < MOST_LEVEL;
         gap *= 2)
        turns->level++;
    double longest = fmin(MOST_WINDOW_NS * per_ns, gap / (2 * shifts));
    double window = fmax(fmin((pace * gap - fixed) / fmax(drag, 1e-9), longest), shortest);
    turns->window_ticks = (uint64_t)window;
    turns->forecast = fmin(cpus * window * slowdown / (1 + slowdown / shifts) / gap, pace);

    uint64_t now_ns = clock_ns(CLOCK_REALTIME);
    turns->due = now + (uint64_t)((double)(turns_schedule(now_ns, turns->level) - now_ns) * per_ns);
}

void turns_close(struct monitor *monitor, struct process *process)
{
    struct turns *turns = &process->turns;
    if (!process->window.is_open || clock_ticks(monitor->clock) < turns->due)
        return;
    window_close(monitor, process, turns->next_shift == turns->shift_count);
    if (turns->next_shift < turns->shift_count)
        return;
    VECTOR_EACH (stream, &process->streams)
        counts_close_window(*stream);
    turns->next_shift = 0;
    double took_ns = process->window.working_ns;
    turns->round_ns += (took_ns - turns->round_ns) / (turns->round_ns > 0 ? 4 : 1);
    turns->credit -= fixed_cost(monitor, turns) + process->window.cost_ticks;
    process->window.working_ns = process->window.cost_ticks = 0;
    plan_round(monitor, process, clock_ticks(monitor->clock));
}

// False if earlier rounds cost so much, as when the monitor woke late, that this one is left out.
static bool begin_round(const struct monitor *monitor, struct process *process, uint64_t now)
{
    struct turns *turns = &process->turns;
    double pace = process->governor.turns_pace;
    double share =
        pace * monitor->governor.ticks_per_ns * (double)((uint64_t)LEAST_GAP_NS << turns->level);
    turns->credit = fmin(turns->credit + pace * (double)(now - turns->credited_at), 2 * share);
    turns->credited_at = now;
    plan_shifts(process);
    return turns->credit >= -share;
}

uint64_t turns_open(struct monitor *monitor, struct process *process)
{
    struct turns *turns = &process->turns;
    if (process->window.is_open)
        return turns->due;
    if (!process->probes.in_turns || process->silent) {
        turns->due = turns->next_shift = 0;
        turns->forecast = 0;
        return UINT64_MAX;
    }
    uint64_t now = clock_ticks(monitor->clock);
    if (!turns->due ||
        (now >= turns->due && !turns->next_shift && !begin_round(monitor, process, now)))
        plan_round(monitor, process, now);
    if (now < turns->due)
        return turns->due;
    VECTOR_EACH (stream, &process->streams)
        counts_open_window(*stream, 4 * RING_FUEL + (double)turns->window_ticks);
    struct shift shift = turns->shifts[turns->next_shift++];
    window_open(monitor, process, shift.kind, turns->roster.items + shift.first,
                shift.end - shift.first);
    turns->due = process->window.opened_at + turns->window_ticks;
    return turns->due;
}
