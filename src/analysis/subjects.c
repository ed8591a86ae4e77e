// Merges regions into the subjects that a user knows, and works out each one's figures.
#include "analysis/pass.h"
#include "totals/totals.h"

#include <inttypes.h>
#include <xxhash.h>

static void group_regions(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    struct map families = {0};
    analysis->subject_ids = memory_zeroed(defs->regions.count, sizeof *analysis->subject_ids);
    vector_push(&analysis->subjects,
                (struct subject){.region = defs->regions.items,
                                 .row = {.name = "(other calls)", .label = "(other calls)"}});
    for (uint32_t region = 1; region < defs->regions.count; region++) {
        uint64_t key = totals_family_key(defs, region);
        if (!map_get(&families, key)) {
            struct subject subject = {.region = &defs->regions.items[region]};
            region_describe(analysis->report, defs, region, &subject.row);
            map_put(&families, key, analysis->subjects.count);
            vector_push(&analysis->subjects, subject);
        }
        analysis->subject_ids[region] = (uint32_t)map_get(&families, key);
        subject_of(analysis, region)->row.variants++;
    }
    map_fini(&families);
}

static void spread_add(struct spread *spread, double value_s, bool first)
{
    spread->min_s = first ? value_s : fmin(spread->min_s, value_s);
    spread->max_s = fmax(spread->max_s, value_s);
    spread->mean_s += value_s; // divided when all are in
}

// Adds up each thread's rows of a subject, keyed by the subject instead of the region.
static void merge_profile(struct analysis *analysis)
{
    TABLE_EACH (row, analysis->totals, profile) {
        uint64_t state = analysis->defs->regions.items[row->region].state;
        subject_of(analysis, row->region)->state_ticks[state < STATE_LIMIT ? state : 0] +=
            row->self;
        struct total_profile merged = *row;
        merged.region = analysis->subject_ids[row->region];
        tables_add(&analysis->by_subject, TABLE_profile, &merged);
    }
}

static void add_profile(struct analysis *analysis)
{
    VECTOR_EACH (subject, &analysis->subjects)
        subject->row.figures.spread_exact = true;
    TABLE_EACH (row, &analysis->by_subject, profile) {
        struct subject *subject = &analysis->subjects.items[row->region];
        struct figures *figures = &subject->row.figures;
        subject->seen = true;
        figures->calls += row->calls + row->untimed + row->untraced;
        figures->untimed_calls += row->untimed;
        figures->untraced_calls += row->untraced;
        if (!row->calls && !row->resumed)
            continue;
        subject->timed = true;
        figures->self_s += seconds(analysis, row->self);
        figures->total_s += seconds(analysis, row->total);
        figures->spread_exact &= row->thread != 0;
        if (row->thread) {
            spread_add(&figures->self, seconds(analysis, row->self), !figures->threads);
            spread_add(&figures->total, seconds(analysis, row->total), !figures->threads);
            figures->threads++;
        }
    }
}

// How much of the scope a process was alive for, up to a time.
static double lifetime_until(const struct analysis *analysis, uint64_t id, uint64_t until)
{
    const struct def_process *process = &analysis->defs->processes.items[id];
    uint64_t run_end = process->end ? process->end : defs_run(analysis->defs)->end;
    double begin = fmax((double)process->begin, (double)analysis->scope->begin);
    double end = fmin(fmin((double)run_end, (double)analysis->scope->end), (double)until);
    return fmax(end - begin, 0);
}

struct lifetimes {
    double probed, whole;
};

// Coverage is over the processes in which the function was dropped or seen.
static void mark_dropped(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    struct lifetimes *lifetimes = memory_zeroed(analysis->subjects.count, sizeof *lifetimes);
    struct map counted = {0};
    VECTOR_EACH (drop, &defs->dropped) {
        uint64_t id = analysis->subject_ids[drop->region], key = id << 32 | drop->process;
        if (!id || !scope_has_drop(analysis, drop) || map_get(&counted, key))
            continue;
        map_put(&counted, key, 1);
        analysis->subjects.items[id].dropped = true;
        lifetimes[id].probed += lifetime_until(analysis, drop->process, drop->time);
        lifetimes[id].whole += lifetime_until(analysis, drop->process, UINT64_MAX);
    }
    TABLE_EACH (row, &analysis->by_subject, profile) {
        uint64_t process = defs->threads.items[row->thread].process;
        uint64_t key = row->region << 32 | process;
        if (!process || !analysis->subjects.items[row->region].dropped || map_get(&counted, key))
            continue;
        map_put(&counted, key, 1);
        lifetimes[row->region].probed += lifetime_until(analysis, process, UINT64_MAX);
        lifetimes[row->region].whole += lifetime_until(analysis, process, UINT64_MAX);
    }
    for (size_t id = 0; id < analysis->subjects.count; id++)
        analysis->subjects.items[id].row.figures.coverage =
            lifetimes[id].whole > 0 ? lifetimes[id].probed / lifetimes[id].whole : NAN;
    map_fini(&counted);
    free(lifetimes);

    // A selection may hold no call from before the drop, so the callers come from the whole run.
    TABLE_EACH (edge, analysis->whole, callers)
        if (subject_of(analysis, edge->callee)->dropped)
            subject_of(analysis, edge->caller)->row.figures.self_has_dropped = true;
}

static void mark_sampled(struct analysis *analysis)
{
    if (!analysis->scope->cuts_threads)
        return;
    TABLE_EACH (row, analysis->whole, profile)
        if (row->untraced &&
            (!row->thread || !analysis->scope->threads || analysis->scope->threads[row->thread]))
            subject_of(analysis, row->region)->sampled = true;
}

static void finish_figures(struct subject *subject)
{
    static const struct spread no_spread = {NAN, NAN, NAN};
    struct figures *figures = &subject->row.figures;
    uint64_t without_time = figures->untimed_calls + figures->untraced_calls;
    figures->calls_exact = !subject->dropped && !subject->sampled;
    figures->times_exact = figures->calls_exact && !without_time;
    figures->time_coverage = without_time ? 1 - (double)without_time / (double)figures->calls : NAN;
    // A call such as a lock's has one region for when it waits and one for when it does not.
    for (size_t state = 0; state < STATE_LIMIT; state++)
        if (subject->state_ticks[state] > subject->state_ticks[subject->row.state_id])
            subject->row.state_id = state;
    subject->row.state = state_word(subject->row.state_id);
    if (!subject->timed)
        figures->self_s = figures->total_s = NAN;
    if (figures->threads) {
        figures->self.mean_s /= (double)figures->threads;
        figures->total.mean_s /= (double)figures->threads;
    } else {
        figures->self = figures->total = no_spread;
    }
}

// Chunks are handed out by the runtime's own calls, and are not seen when those go untraced.
static void add_work(struct analysis *analysis)
{
    TABLE_EACH (work, analysis->totals, work) {
        struct function_row *row = &subject_of(analysis, work->region)->row;
        row->chunks += work->chunks;
        row->iterations += work->iterations;
        row->tasks += work->tasks;
    }
    bool runtime_traced = true;
    VECTOR_EACH (subject, &analysis->subjects)
        if (subject->region->state == STATE_OVERHEAD && subject->region->role == ROLE_CALL)
            runtime_traced &= subject->row.figures.times_exact;
    VECTOR_EACH (subject, &analysis->subjects)
        subject->row.work_exact = subject->row.figures.times_exact &&
                                  (runtime_traced || subject->region->role == ROLE_TASK);
}

static uint64_t name_key(const struct function_row *row, bool with_module)
{
    const char *module = with_module && row->at.module ? row->at.module : "";
    return XXH3_64bits_withSeed(row->name, strlen(row->name), XXH3_64bits(module, strlen(module)));
}

static void tell_namesakes_apart(struct analysis *analysis)
{
    struct map counts[2] = {{0}};
    VECTOR_EACH (subject, &analysis->subjects)
        for (int with_module = 0; subject->seen && with_module < 2; with_module++) {
            uint64_t key = name_key(&subject->row, with_module);
            map_put(&counts[with_module], key, map_get(&counts[with_module], key) + 1);
        }
    VECTOR_EACH (subject, &analysis->subjects) {
        struct function_row *row = &subject->row;
        if (subject->region->role != ROLE_FUNCTION || !row->at.module ||
            map_get(&counts[0], name_key(row, false)) < 2)
            continue;
        if (map_get(&counts[1], name_key(row, true)) < 2)
            row->label = report_printf(analysis->report, "%s (%s)", row->name, row->at.module);
        else if (row->at.file)
            row->label =
                report_printf(analysis->report, "%s (%s)", row->name, base_name(row->at.file));
        else
            row->label = report_printf(analysis->report, "%s (%s+0x%" PRIx64 ")", row->name,
                                       row->at.module, row->at.address);
    }
    map_fini(&counts[0]);
    map_fini(&counts[1]);
}

void pass_subjects(struct analysis *analysis)
{
    group_regions(analysis);
    merge_profile(analysis);
    add_profile(analysis);
    mark_dropped(analysis);
    mark_sampled(analysis);
    VECTOR_EACH (subject, &analysis->subjects)
        finish_figures(subject);
    add_work(analysis);
    tell_namesakes_apart(analysis);
}
