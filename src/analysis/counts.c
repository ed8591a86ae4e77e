// Which subjects the budget limited inside the scope, and the estimates of their unseen calls.
#include "analysis/pass.h"

#define UNSEEN_FLOOR_CALLS 3 // seeing none bounds the expected count by this, 19 times in 20

// The factor from a standard error to half a 95% interval.
static double student_t(uint64_t freedom)
{
    static const double first[] = {12.71, 4.303, 3.182};
    double n = (double)freedom;
    if (freedom <= COUNT_OF(first))
        return first[freedom - 1];
    return Z_95 + 2.373 / n + 2.823 / (n * n) + 2.556 / (n * n * n) + 1.59 / (n * n * n * n);
}

double counts_scatter_error(const struct def_probe *probe)
{
    double scatter = (double)probe->scatter_calls;
    return probe->windows > 1 ? student_t(probe->windows - 1) * scatter
                              : fmax((double)probe->unseen_calls, student_t(1) * scatter);
}

static void count_untraced(const struct defs *defs, const struct tables *tables, struct map *out)
{
    TABLE_EACH (row, tables, profile) {
        uint64_t key = probe_key(defs->threads.items[row->thread].process, row->region);
        uint64_t sum = map_get(out, key) + row->untraced;
        if (sum)
            map_put(out, key, sum);
    }
}

// The unseen calls of the threads that made `part` of the process's `all` counted ones. Only those
// in windows say where the unseen ones were, so the others widen the error.
static struct call_estimate estimate_unseen(const struct def_probe *probe, double part, double all)
{
    double unseen = (double)probe->unseen_calls;
    struct call_estimate estimate = {.estimated = probe->turns_ticks != 0,
                                     .lacking = probe->out_ticks ||
                                                (probe->turns_ticks && !probe->windows)};
    if (!probe->turns_ticks || !probe->windows)
        return estimate;
    double error = counts_scatter_error(probe);
    double share = part < all ? part / all : 1;
    estimate.calls = share * unseen;
    estimate.squares = share * error * error;
    estimate.doubt = share * (double)probe->doubt_calls;
    if (share == 1)
        return estimate;
    double between = fmax((double)probe->turns_ticks - (double)probe->window_ticks, 1);
    double in_windows = fmax(fmin(unseen * (double)probe->window_ticks / between, all), 1);
    if (!probe->counted_ticks)
        in_windows = all;
    double least = fmax(part - (all - in_windows), 0) / in_windows;
    double most = fmin(part + UNSEEN_FLOOR_CALLS, in_windows) / in_windows;
    estimate.doubt += unseen * fmax(most - share, share - least);
    return estimate;
}

void call_estimate_add(struct call_estimate *sum, struct call_estimate more)
{
    sum->calls += more.calls;
    sum->squares += more.squares;
    sum->doubt += more.doubt;
    sum->estimated |= more.estimated;
    sum->lacking |= more.lacking;
}

struct call_estimate counts_of_row(const struct analysis *analysis, const struct total_profile *row)
{
    uint64_t key = probe_key(analysis->defs->threads.items[row->thread].process, row->region);
    uint64_t id = map_get(&analysis->limits, key);
    if (!id || analysis->scope->cuts_threads)
        return (struct call_estimate){.lacking = id != 0};
    return estimate_unseen(&analysis->defs->probes.items[id], (double)row->untraced,
                           (double)map_get(&analysis->untraced, key));
}

// By probe: whether it was in another state than traced at any time of the scope.
static bool *find_limited(const struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    const struct scope *scope = analysis->scope;
    bool *limited = memory_zeroed(defs->probes.count, sizeof *limited);
    for (size_t id = 1; id < defs->probes.count; id++) {
        const struct def_probe *probe = &defs->probes.items[id];
        limited[id] =
            probe->region && analysis->processes[probe->process] && probe->limited < scope->end;
    }
    // The latest switch before the scope may have given it back, unless a later one took it again.
    WEFT_SCOPED(memory_drop) uint64_t *latest = memory_zeroed(defs->probes.count, sizeof *latest);
    WEFT_SCOPED(memory_drop) uint64_t *known = memory_zeroed(defs->probes.count, sizeof *known);
    const struct def_switch *switches = defs->switches.items;
    for (size_t id = 1; id < defs->switches.count; id++) {
        uint64_t *ours = &latest[switches[id].probe];
        known[switches[id].probe]++;
        if (switches[id].time <= scope->begin && switches[id].time >= switches[*ours].time)
            *ours = id;
    }
    VECTOR_EACH (change, &defs->switches)
        if (change->time > scope->begin && change->time < scope->end &&
            change->state != PROBE_TRACED)
            latest[change->probe] = 0;
    for (size_t id = 1; id < defs->probes.count; id++)
        if (scope->begin && latest[id] && switches[latest[id]].state == PROBE_TRACED &&
            known[id] >= defs->probes.items[id].changes)
            limited[id] = false;
    return limited;
}

double process_lifetime(const struct defs *defs, uint64_t id)
{
    const struct def_process *process = &defs->processes.items[id];
    uint64_t end = process->end ? process->end : defs_run(defs)->end;
    return fmax((double)end - (double)process->begin, 0);
}

struct lifetimes {
    double unseen, whole;
};

// Over the processes in which the subject was limited or seen.
static void find_coverage(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    struct lifetimes *lifetimes = memory_zeroed(analysis->subjects.count, sizeof *lifetimes);
    struct map counted = {0};
    MAP_EACH (limit, &analysis->limits) {
        const struct def_probe *probe = &defs->probes.items[limit->value];
        struct lifetimes *sums = &lifetimes[analysis->subject_ids[probe->region]];
        double whole = process_lifetime(defs, probe->process);
        double unseen = fmax((double)probe->turns_ticks - (double)probe->window_ticks, 0) +
                        (double)probe->out_ticks;
        sums->whole += whole;
        sums->unseen += fmin(unseen, whole);
        map_put(&counted, limit->key, 1);
    }
    TABLE_EACH (row, analysis->measured, profile) {
        uint64_t process = defs->threads.items[row->thread].process;
        uint32_t id = analysis->subject_ids[row->region];
        if (!process || !(lifetimes[id].unseen > 0) ||
            map_get(&counted, probe_key(process, row->region)))
            continue;
        map_put(&counted, probe_key(process, row->region), 1);
        lifetimes[id].whole += process_lifetime(defs, process);
    }
    for (size_t id = 0; id < analysis->subjects.count; id++)
        analysis->subjects.items[id].row.figures.coverage =
            lifetimes[id].unseen > 0 && !analysis->scope->cuts_threads
                ? 1 - lifetimes[id].unseen / lifetimes[id].whole
                : NAN;
    map_fini(&counted);
    free(lifetimes);
}

void counts_estimate(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    WEFT_SCOPED(memory_drop) bool *limited = find_limited(analysis);
    WEFT_SCOPED(map_fini) struct map selected = {0};
    count_untraced(defs, analysis->whole, &analysis->untraced);
    count_untraced(defs, analysis->measured, &selected);
    for (size_t id = 1; id < defs->probes.count; id++) {
        const struct def_probe *probe = &defs->probes.items[id];
        struct subject *subject = subject_of(analysis, probe->region);
        uint64_t key = probe_key(probe->process, probe->region);
        subject->has_probe_row = true;
        if (!limited[id])
            continue;
        map_put(&analysis->limits, key, id);
        subject->limited = true;
        // Neither kind of untraced call has a moment of its own that a selection could test.
        struct call_estimate estimate = {.lacking = true};
        double all = (double)map_get(&analysis->untraced, key);
        if (!analysis->scope->threads && !analysis->scope->cuts_threads)
            estimate = estimate_unseen(probe, all, all);
        else if (!analysis->scope->cuts_threads && (all > 0 || !probe->unseen_calls))
            estimate = estimate_unseen(probe, (double)map_get(&selected, key), all);
        call_estimate_add(&subject->unseen, estimate);
    }
    find_coverage(analysis);
}
