#include "monitor/turns.h"

#include "monitor/briefs.h"
#include "monitor/drain.h"

#include <math.h>

#define LEAST_GAP_NS 10000000
#define MOST_LEVEL 7
// A shorter window would be mostly the monitor's coming and going.
#define LEAST_WINDOW_NS 400e3
#define MOST_WINDOW_NS 3e6
#define MOST_SHIFTS 4
#define SHIFT_SLOWDOWN 0.15 // a window is to slow the program by no more than this, if it can
#define MOST_SLOWDOWN 9.0   // that is believed of a window
#define WAKE_NS 15e3        // beyond the time that the monitor sees itself take
#define GATE_NS 150         // what the first call after a swing costs more, in cold caches
#define LEAST_COMPETITION 0.1
#define PEAK_KEPT 0.9 // from round to round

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

// These regions end at a later call than they begin, and that call may now go unseen.
static void close_constructs(struct stack *stack, enum hook_group group)
{
    const struct monitor *monitor = stack->owner;
    for (size_t i = stack->floating ? stack->open.count : 1; --i;) {
        struct frame frame = stack->open.items[i];
        const struct def_region *region = &monitor->defs.regions.items[frame.region];
        if (frame.sp & 1 && region->group == group &&
            (region->role == ROLE_LOOP || region->role == ROLE_SECTIONS ||
             region->role == ROLE_SINGLE))
            stack_close_floating(stack, frame.api, frame.region);
    }
}

static void tell_thread(struct stream *stream, enum event_kind kind, enum hook_group group,
                        double unseen)
{
    uint64_t fields[] = {group, whole_number(1e6 * unseen)};
    if (stream->tid && (group == GROUP_OMP_WORK || group == GROUP_OMP_BARRIER))
        close_constructs(&stream->stack, group);
    if (stream->tid)
        stack_put_record(&stream->stack, kind, fields, kind == EVENT_HOOKS_OUT ? 2 : 1);
}

static void tell(struct process *process, enum event_kind kind, enum hook_group group,
                 double unseen)
{
    VECTOR_EACH (stream, &process->streams)
        tell_thread(*stream, kind, group, unseen);
    process->turns.groups[group].out = kind == EVENT_HOOKS_OUT;
    if (kind == EVENT_HOOKS_OUT)
        process->channel->groups_out |= 1u << group;
}

void turns_publish(struct process *process)
{
    uint32_t out = 0;
    for (enum hook_group group = 1; group < GROUP_LIMIT; group++)
        out |= (uint32_t)process->turns.groups[group].out << group;
    if (process->channel->groups_out != out)
        process->channel->groups_out = out;
}

static double uncovered_share(const struct process *process, enum hook_group group, uint64_t now)
{
    const struct group_turns *turns = &process->turns.groups[group];
    double ticks = probes_progress(&process->probes, now) - turns->covered_until;
    return turns->open_ticks > 0 ? ticks / turns->open_ticks : 0;
}

void turns_note_group(struct process *process, enum hook_group group, enum probe_state before,
                      enum probe_state after, uint64_t now)
{
    struct group_turns *turns = &process->turns.groups[group];
    if (before == PROBE_TURNS && turns->out)
        tell(process, EVENT_HOOKS_OUT, group, uncovered_share(process, group, now));
    if (turns->out != (after != PROBE_TRACED))
        tell(process, turns->out ? EVENT_HOOKS_IN : EVENT_HOOKS_OUT, group, 0);
    turns->covered_until = probes_progress(&process->probes, now);
    turns->open_ticks = 0;
}

void turns_begin_thread(struct stream *stream)
{
    for (enum hook_group group = 1; group < GROUP_LIMIT; group++) {
        bool out = stream->process->turns.groups[group].out;
        if (out || probes_group_takes_turns(&stream->process->probes, group))
            tell_thread(stream, EVENT_HOOKS_OUT, group, 0);
        if (!out && probes_group_takes_turns(&stream->process->probes, group))
            tell_thread(stream, EVENT_HOOKS_IN, group, 0);
    }
}

void turns_end_thread(struct stream *stream, uint64_t now)
{
    const struct process *process = stream->process;
    for (enum hook_group group = 1; group < GROUP_LIMIT; group++)
        if (process->turns.groups[group].out && probes_group_takes_turns(&process->probes, group))
            tell_thread(stream, EVENT_HOOKS_OUT, group, uncovered_share(process, group, now));
}

static double call_ticks(const struct process *process, const struct probe *probe)
{
    return probe->region ? process->governor.window_call_ticks * probe_weight(probe)
                         : probe->seen_cost / fmax(probe->seen_calls, 1);
}

static double slowdown_of(const struct process *process, const struct probe *probe)
{
    double rate = probe->state == PROBE_TURNS ? fmax(probe->rate, probe->window_rate) : 0;
    return rate * call_ticks(process, probe) / process->governor.cpus;
}

static double full_slowdown(const struct process *process)
{
    double sum = 0;
    VECTOR_EACH (probe, &process->probes.all)
        sum += slowdown_of(process, probe);
    return sum;
}

// Splits the probes into shifts of about equal cost.
static void plan_shifts(struct process *process)
{
    struct turns *turns = &process->turns;
    double slowdown = full_slowdown(process);
    double share = slowdown / fmin(ceil(slowdown / SHIFT_SLOWDOWN + 1e-9), MOST_SHIFTS), filled = 0;
    turns->shifts = 1;
    VECTOR_EACH (probe, &process->probes.all) {
        if (probe->state != PROBE_TURNS)
            continue;
        double own = slowdown_of(process, probe);
        // Groups come first, and share a window, since their calls nest in one another.
        if (probe->region && filled > share / 8 && filled + own / 2 > share &&
            turns->shifts < MOST_SHIFTS) {
            turns->shifts++;
            filled = 0;
        }
        filled += own;
        probe->shift = turns->shifts;
    }
}

static double fixed_cost(const struct monitor *monitor, const struct process *process)
{
    const struct turns *turns = &process->turns;
    double per_ns = monitor->governor.ticks_per_ns;
    return (turns->round_ticks + (turns->shifts + 1) * WAKE_NS * per_ns) *
           fmax(monitor->ledger.competition, LEAST_COMPETITION);
}

// Takes the shortest gap whose windows are long enough to be worth opening.
static void plan_round(const struct monitor *monitor, struct process *process, uint64_t now)
{
    struct turns *turns = &process->turns;
    const struct governor_process *governor = &process->governor;
    double per_ns = monitor->governor.ticks_per_ns, slowdown = full_slowdown(process);
    turns->peak_slowdown = fmax(slowdown, PEAK_KEPT * turns->peak_slowdown);
    plan_shifts(process);

    // In a window, the program has only so much of the time.
    double each = turns->peak_slowdown / turns->shifts;
    double drag = turns->shifts * each / (1 + each) * governor->cpus;
    double gates = (double)process->probes.in_turns * GATE_NS * per_ns * governor->cpus;
    double fixed = fixed_cost(monitor, process) + gates;
    double least = fixed + fmax(drag * LEAST_WINDOW_NS * per_ns, fixed);
    double gap = LEAST_GAP_NS * per_ns;
    for (turns->level = 0; governor->turns_pace * gap < least && turns->level < MOST_LEVEL;
         gap *= 2)
        turns->level++;
    double window = (governor->turns_pace * gap - fixed) / fmax(drag, 1e-9);
    window = fmin(window, fmin(MOST_WINDOW_NS * per_ns, gap / (2 * turns->shifts)));
    window = fmax(window, LEAST_WINDOW_NS * per_ns);
    turns->window_ticks = (uint64_t)window;
    turns->forecast = (gates + drag * window * slowdown / fmax(turns->peak_slowdown, 1e-9)) / gap;

    uint64_t now_ns = clock_ns(CLOCK_REALTIME);
    turns->due = now + (uint64_t)((double)(turns_schedule(now_ns, turns->level) - now_ns) * per_ns);
}

// Reads the counts, and returns how much the calls in windows have delayed the process since the
// last time.
static double take_delay(struct monitor *monitor, struct process *process)
{
    struct costs costs = {0};
    VECTOR_EACH (stream, &process->streams) {
        counts_read(monitor, *stream);
        costs_add(&costs, (*stream)->counts.turn_ticks);
        (*stream)->counts.turn_ticks = 0;
    }
    process->turns.credit -= costs.sum;
    return costs_delay(costs, process->ledger.busy_cpus);
}

static bool is_on_duty(const struct process *process, const struct probe *probe)
{
    return probe->state == PROBE_TURNS && probe->shift == process->turns.open_shift;
}

static bool has_groups_on_duty(const struct process *process)
{
    for (enum hook_group group = 1; group < GROUP_LIMIT; group++)
        if (is_on_duty(process, &process->probes.all.items[group]))
            return true;
    return false;
}

static void report_groups(struct monitor *monitor, struct process *process)
{
    drain_process(monitor, process);
    VECTOR_EACH (stream, &process->streams) {
        if (!(*stream)->tid)
            continue;
        briefs_collect(monitor, *stream);
        counts_read(monitor, *stream);
        counts_report_tallies(monitor, *stream);
    }
}

static double group_seen(const struct process *process, enum hook_group group, bool since_mark)
{
    double calls = 0;
    VECTOR_EACH (account, &process->probes.accounts)
        if (account->probe == group)
            calls += (double)(account->seen - (since_mark ? account->mark : 0));
    return calls;
}

static void open_window(struct monitor *monitor, struct process *process)
{
    struct probes *probes = &process->probes;
    struct turns *turns = &process->turns;
    if (has_groups_on_duty(process))
        report_groups(monitor, process);
    VECTOR_EACH (probe, &probes->all) {
        if (!is_on_duty(process, probe))
            continue;
        probe_swing(process, probe, true);
        if (probe->region)
            continue;
        process->channel->comebacks[probe - probes->all.items]++;
        tell(process, EVENT_HOOKS_IN, probe - probes->all.items, 0);
        turns->groups[probe - probes->all.items].seen_before =
            group_seen(process, probe - probes->all.items, false);
    }
    VECTOR_EACH (stream, &process->streams)
        counts_set_fuel(*stream, 4 * RING_FUEL + (double)turns->window_ticks);
    uint64_t swung_at = clock_ticks(monitor->clock);
    if (levers_commit(process))
        turns_publish(process);
    double edge_delay = take_delay(monitor, process);
    turns->opened_at = clock_ticks(monitor->clock);
    probes->lost_ticks += fmin(edge_delay, (double)(turns->opened_at - swung_at));
    VECTOR_EACH (account, &probes->accounts)
        account->mark = account->seen;
}

static void add_window(struct monitor *monitor, struct process *process, struct window window,
                       uint64_t ticks)
{
    struct probes *probes = &process->probes;
    VECTOR_EACH (probe, &probes->all)
        if (is_on_duty(process, probe) && probe_is_set(process, probe))
            probe->window_rate = 0;
    VECTOR_EACH (account, &probes->accounts) {
        struct probe *probe = &probes->all.items[account->probe];
        if (!is_on_duty(process, probe) || !probe_is_set(process, probe))
            continue;
        window.calls = (double)(account->seen - account->mark);
        estimate_add(&account->estimate, window);
        probe->window_rate += account->estimate.rate;
        monitor->defs.probes.items[account->row].window_ticks += ticks;
    }
}

// The first call after a swing finds nothing in the caches or the branch predictor.
static double charge_cold_calls(struct monitor *monitor, struct process *process)
{
    size_t called = 0;
    VECTOR_EACH (account, &process->probes.accounts)
        called += account->state == PROBE_TURNS && account->seen != account->mark;
    double ticks = (double)called * GATE_NS * monitor->governor.ticks_per_ns;
    governor_charge_spread(process, COST_PATCHING, ticks * process->governor.cpus);
    process->turns.credit -= ticks * process->governor.cpus;
    return ticks;
}

static void close_window(struct monitor *monitor, struct process *process)
{
    struct probes *probes = &process->probes;
    struct turns *turns = &process->turns;
    uint64_t now = clock_ticks(monitor->clock), ticks = now - turns->opened_at;
    double delay = take_delay(monitor, process);
    bool has_groups = has_groups_on_duty(process);
    delay = fmin(delay + charge_cold_calls(monitor, process),
                 (double)ticks * MOST_SLOWDOWN / (MOST_SLOWDOWN + 1));
    struct window window = {.begin = probes_progress(probes, turns->opened_at),
                            .slowdown = delay / ((double)ticks - delay)};
    probes->lost_ticks += delay;
    window.end = probes_progress(probes, now);
    add_window(monitor, process, window, ticks);

    double inside[GROUP_LIMIT] = {0}; // the calls in the window proper, or -1 if it never opened
    for (enum hook_group group = 1; has_groups && group < GROUP_LIMIT; group++) {
        const struct probe *probe = &probes->all.items[group];
        if (!is_on_duty(process, probe))
            continue;
        inside[group] = probe_is_set(process, probe) ? group_seen(process, group, true) : -1;
        process->channel->groups_out |= 1u << group;
    }
    VECTOR_EACH (probe, &probes->all)
        if (probe->state == PROBE_TURNS)
            probe_swing(process, probe, false);
    levers_commit(process);
    uint64_t closed_at = clock_ticks(monitor->clock);
    if (has_groups)
        report_groups(monitor, process);
    probes->lost_ticks += fmin(take_delay(monitor, process), (double)(closed_at - now));
    for (enum hook_group group = 1; has_groups && group < GROUP_LIMIT; group++) {
        struct group_turns *own = &turns->groups[group];
        if (!is_on_duty(process, &probes->all.items[group]))
            continue;
        if (inside[group] < 0) {
            tell(process, EVENT_HOOKS_OUT, group, 0);
            continue;
        }
        // The edges, while the gates swung, count for as long as their calls take in the window.
        double end = probes_progress(probes, closed_at);
        double seen = group_seen(process, group, false) - own->seen_before;
        own->open_ticks = (window.end - window.begin) * (seen + 1) / (inside[group] + 1);
        tell(process, EVENT_HOOKS_OUT, group,
             fmax((end - own->covered_until) / own->open_ticks - 1, 0));
        own->covered_until = end;
    }
}

void turns_close(struct monitor *monitor, struct process *process)
{
    struct turns *turns = &process->turns;
    uint64_t now = turns->is_open ? clock_ticks(monitor->clock) : 0;
    if (!turns->is_open || now < turns->due)
        return;
    close_window(monitor, process);
    turns->is_open = false;
    uint64_t after = clock_ticks(monitor->clock);
    turns->working_ticks += after - now;
    if (turns->open_shift < turns->shifts)
        return;
    turns->open_shift = 0;
    turns->round_ticks += ((double)turns->working_ticks - turns->round_ticks) / 4;
    turns->credit -= fixed_cost(monitor, process);
    plan_round(monitor, process, after);
}

// False if earlier windows ran on for so long, as the monitor woke late, that this round is left
// out.
static bool begin_round(const struct monitor *monitor, struct process *process, uint64_t now)
{
    struct turns *turns = &process->turns;
    double pace = process->governor.turns_pace;
    double share =
        pace * monitor->governor.ticks_per_ns * (double)((uint64_t)LEAST_GAP_NS << turns->level);
    turns->credit = fmin(turns->credit + pace * (double)(now - turns->credited_at), 2 * share);
    turns->credited_at = now;
    turns->working_ticks = 0;
    plan_shifts(process);
    return turns->credit >= -share;
}

uint64_t turns_open(struct monitor *monitor, struct process *process)
{
    struct turns *turns = &process->turns;
    if (turns->is_open)
        return turns->due;
    if (!process->probes.in_turns || process->silent) {
        turns->due = turns->open_shift = 0;
        turns->forecast = 0;
        return UINT64_MAX;
    }
    uint64_t now = clock_ticks(monitor->clock);
    if (!turns->due ||
        (now >= turns->due && !turns->open_shift && !begin_round(monitor, process, now)))
        plan_round(monitor, process, now);
    if (now < turns->due)
        return turns->due;
    turns->open_shift++;
    open_window(monitor, process);
    turns->is_open = true;
    turns->working_ticks += turns->opened_at - now;
    turns->due = turns->opened_at + turns->window_ticks;
    return turns->due;
}
