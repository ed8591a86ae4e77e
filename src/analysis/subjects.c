// Merges regions into the subjects that a user knows, and works out each one's figures.
#include "analysis/pass.h"
#include "totals/family.h"

#define QUICK_CALL_S 100e-9 // a generous guess at one that is never timed, such as an unlock

// Overloads and clones differ in their symbols. Two functions with the same one are static
// functions of two files, and only their addresses tell them apart when the files are unknown.
static uint64_t subject_key(const struct defs *defs, uint32_t id, struct map *first_of_symbol)
{
    const struct def_region *region = &defs->regions.items[id];
    const struct def_site *site = &defs->sites.items[region->site];
    uint64_t key = family_branch_key(defs, id);
    if (!region->symbol_hash || text_or_null(site->file))
        return key;
    uint64_t first = map_get(first_of_symbol, key ^ region->symbol_hash);
    if (!first)
        map_put(first_of_symbol, key ^ region->symbol_hash, site->address);
    return first && first != site->address ? key + site->address : key;
}

static void group_regions(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    struct map branches = {0}, first_of_symbol = {0};
    analysis->subject_ids = memory_zeroed(defs->regions.count, sizeof *analysis->subject_ids);
    vector_push(&analysis->subjects,
                (struct subject){.region = defs->regions.items,
                                 .row = {.name = "(other calls)", .label = "(other calls)"}});
    for (uint32_t region = 1; region < defs->regions.count; region++) {
        uint64_t key = subject_key(defs, region, &first_of_symbol);
        if (!map_get(&branches, key)) {
            struct subject subject = {.region = &defs->regions.items[region]};
            region_describe(analysis->report, defs, region, &subject.row);
            map_put(&branches, key, analysis->subjects.count);
            vector_push(&analysis->subjects, subject);
        }
        analysis->subject_ids[region] = (uint32_t)map_get(&branches, key);
        subject_of(analysis, region)->row.variants++;
        subject_of(analysis, region)->row.already_open += defs->regions.items[region].already_open;
    }
    map_fini(&branches);
    map_fini(&first_of_symbol);
}

static void spread_add(struct spread *spread, double value_s, bool first)
{
    spread->min_s = first ? value_s : fmin(spread->min_s, value_s);
    spread->max_s = fmax(spread->max_s, value_s);
    spread->mean_s += value_s; // divided when all are in
}

static void find_relatives(struct analysis *analysis)
{
    struct map first_of_family = {0};
    for (uint32_t region = 1; region < analysis->defs->regions.count; region++) {
        uint64_t key = family_key(analysis->defs, region), id = analysis->subject_ids[region];
        uint64_t first = map_get(&first_of_family, key);
        if (!first)
            map_put(&first_of_family, key, id);
        else if (first != id)
            analysis->subjects.items[first].has_relatives =
                analysis->subjects.items[id].has_relatives = true;
    }
    map_fini(&first_of_family);
}

// Adds up each thread's rows of a subject. The time that one overload spent inside another is in
// both totals, and is taken out once. If it may have been inside a namesake from another file
// instead, what is left is a lower bound.
static void merge_profile(struct analysis *analysis)
{
    TABLE_EACH (row, analysis->totals, profile) {
        struct subject *subject = subject_of(analysis, row->region);
        uint64_t state = analysis->defs->regions.items[row->region].state;
        subject->state_ticks[state < STATE_LIMIT ? state : STATE_RUNNING] += row->self;
        struct total_profile merged = *row;
        merged.region = analysis->subject_ids[row->region];
        if (subject->row.variants > 1 && row->overlap) {
            merged.total -= row->overlap < row->total ? row->overlap : row->total;
            subject->total_short |= subject->has_relatives;
        }
        size_t number = tables_add(&analysis->by_subject, TABLE_profile, &merged);
        const struct correction *correction =
            &analysis->corrections[row - TABLE_ROWS(analysis->totals, profile)];
        vector_extend(&analysis->merged_corrections, number);
        correction_add(&analysis->merged_corrections.items[number - 1], correction, 1);
        correction_add(&subject->correction, correction, 1);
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
        figures->summed_calls += summed_calls_of(row);
        figures->untraced_s += seconds(analysis, row->brief);
        if (!row_has_time(analysis, row))
            continue;
        subject->timed = true;
        subject->kept += profile_owned(row);
        subject->given += row->given;
        uint64_t self = row->self + row->gained, total = row->total > self ? row->total : self;
        figures->self_s += seconds(analysis, self);
        figures->self_shared_s += seconds(analysis, row->gained + row->given);
        figures->total_s += seconds(analysis, total);
        figures->spread_exact &= row->thread != 0;
        if (row->thread) {
            spread_add(&figures->self, seconds(analysis, self), !figures->threads);
            spread_add(&subject->kept_spread, seconds(analysis, profile_owned(row)),
                       !figures->threads);
            spread_add(&figures->total, seconds(analysis, total), !figures->threads);
            figures->threads++;
        }
    }
}

// A selection may hold no traced call of a limited function, so callers come from the whole run.
static void find_callers(struct analysis *analysis)
{
    TABLE_EACH (edge, analysis->whole, callers) {
        const struct subject *callee = subject_of(analysis, edge->callee);
        if (callee->limited && callee->region->role == ROLE_FUNCTION)
            subject_of(analysis, edge->caller)->calls_limited = true;
    }
    WEFT_SCOPED(memory_drop)
    bool *counted = memory_zeroed(analysis->defs->regions.count, sizeof *counted);
    TABLE_EACH (row, analysis->measured, profile)
        counted[row->region] |= row->untraced != 0;
    const struct total_paths *paths = TABLE_ROWS(analysis->whole, paths);
    TABLE_EACH (path, analysis->whole, paths)
        if (path->parent && counted[path->region])
            subject_of(analysis, paths[path->parent - 1].region)->calls_untraced = true;
}

// A function that the budget limited only at other times has all its calls in the events.
static void mark_cut(struct analysis *analysis)
{
    if (!analysis->scope->cuts_threads)
        return;
    TABLE_EACH (row, analysis->whole, profile) {
        struct subject *subject = subject_of(analysis, row->region);
        bool traced_here =
            subject->region->role == ROLE_FUNCTION && subject->has_probe_row && !subject->limited;
        if (row->untraced && !traced_here &&
            (!row->thread || !analysis->scope->threads || analysis->scope->threads[row->thread]))
            subject->cut = true;
    }
}

// Roughly, for a subject that no sample times. It is unbounded when nothing tells. A counted call
// into a runtime did not wait, beyond the time that was added up; an unseen one is like any other.
static double untraced_ticks(const struct analysis *analysis, const struct subject *subject)
{
    const struct figures *figures = &subject->row.figures;
    double timed = (double)(figures->calls - figures->untraced_calls - figures->untimed_calls);
    if (subject->cut || subject->unseen.lacking || !figures->calls)
        return INFINITY;
    if (!(timed > 0) && subject->region->role != ROLE_CALL)
        return INFINITY;
    double traced = figures->total_s / analysis->tick_s, working = traced;
    if (subject->region->role == ROLE_CALL)
        working = (double)subject->state_ticks[STATE_RUNNING] +
                  (double)subject->state_ticks[STATE_OVERHEAD];
    double each = timed > 0 ? working / timed : QUICK_CALL_S / analysis->tick_s;
    double counted = figures->untraced_s / analysis->tick_s +
                     (double)(figures->untraced_calls - figures->summed_calls) * each;
    return counted + subject->unseen.calls * (counted + traced) / (double)figures->calls;
}

// Such a call is never timed: it is a part of its caller, whether it was seen or not.
static bool is_task_call(const struct subject *subject)
{
    return subject->region->model == MODEL_TASKS && subject->region->role == ROLE_CALL &&
           !subject->timed;
}

// The calls that were traced show who makes the ones that were not. Only functions' are sampled.
static void mark_untraced_callers(struct analysis *analysis)
{
    const struct total_paths *paths = TABLE_ROWS(analysis->whole, paths);
    WEFT_SCOPED(map_fini) struct map edges = {0};
    TABLE_EACH (path, analysis->whole, paths) {
        const struct subject *callee = subject_of(analysis, path->region);
        if (!path->parent || callee->region->role == ROLE_FUNCTION || is_task_call(callee) ||
            (samples_make_up(&callee->correction) && !callee->cut) ||
            !(callee->row.figures.untraced_calls > callee->row.figures.summed_calls ||
              callee->cut || callee->unseen.calls > 0))
            continue;
        uint64_t id = analysis->subject_ids[paths[path->parent - 1].region];
        uint64_t edge = id << 32 | analysis->subject_ids[path->region];
        struct subject *caller = &analysis->subjects.items[id];
        // A function has the time of its inline regions whether they are traced or not.
        if (map_get(&edges, edge) || (callee->given && caller->region->role == ROLE_FUNCTION))
            continue;
        map_put(&edges, edge, 1);
        caller->row.figures.self_has_untraced = true;
        caller->untraced_inside += untraced_ticks(analysis, callee);
    }
}

static void mark_hosts(struct analysis *analysis)
{
    TABLE_EACH (edge, analysis->whole, callers) {
        const struct subject *inner = subject_of(analysis, edge->callee);
        struct subject *host = subject_of(analysis, edge->caller);
        if (inner->region->role != ROLE_FUNCTION) {
            host->row.figures.self_has_untraced |= inner->row.figures.self_has_untraced;
            host->untraced_inside = fmax(host->untraced_inside, inner->untraced_inside);
        }
    }
}

static void add_switched_out(struct analysis *analysis)
{
    TABLE_EACH (row, analysis->totals, task_away) {
        struct subject *subject = subject_of(analysis, row->region);
        subject->row.figures.switched_out_s += seconds(analysis, row->away);
        subject->switched_unseen |= row->unsure != 0;
        subject->seen |= row->region != 0;
    }
}

static void finish_figures(const struct analysis *analysis, struct subject *subject)
{
    static const struct spread no_spread = {NAN, NAN, NAN};
    struct figures *figures = &subject->row.figures;
    // The whole process's estimate is better than the sum of its threads'.
    subject->correction.unseen = subject->unseen;
    subject->seen |= subject->unseen.calls > 0;
    figures_judge(analysis, subject, &subject->correction, figures);
    figures->sampled_s =
        subject->correction.borrowed > 0 ? subject->correction.borrowed * analysis->tick_s : NAN;
    bool has_samples = subject->correction.user > 0;
    figures->user_s = has_samples ? subject->correction.user * analysis->tick_s : NAN;
    figures->user_error_s =
        has_samples ? Z_95 * sqrt(subject->correction.user_variance) * analysis->tick_s : NAN;
    figures->trace_cost = trace_cost_of(analysis, subject->region, (double)figures->calls);
    // A call such as a lock's has one region for when it waits and one for when it does not.
    for (size_t state = 0; state < STATE_LIMIT; state++)
        if (subject->state_ticks[state] > subject->state_ticks[subject->row.state_id])
            subject->row.state_id = state;
    subject->row.state = state_word(subject->row.state_id);
    if (!subject->timed)
        figures->self_s = figures->total_s = NAN;
    figures->switched_out_mark = accuracy_of(subject->switched_unseen, !figures->all_timed, false);
    if (figures->switched_out_s == 0)
        figures->switched_out_s = NAN;
    else
        figures->switched_out_accuracy = accuracy_word(figures->switched_out_mark);
    if (figures->untraced_s == 0)
        figures->untraced_s = NAN;
    if (figures->self_shared_s == 0)
        figures->self_shared_s = NAN;
    if (figures->threads) {
        figures->self.mean_s /= (double)figures->threads;
        figures->total.mean_s /= (double)figures->threads;
        subject->kept_spread.mean_s /= (double)figures->threads;
    } else {
        figures->self = figures->total = subject->kept_spread = no_spread;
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
        if (subject->region->state == STATE_OVERHEAD && subject->region->role == ROLE_CALL &&
            !model_communicates(subject->region->model) && !is_task_call(subject))
            runtime_traced &= subject->row.figures.all_timed;
    VECTOR_EACH (subject, &analysis->subjects)
        subject->row.work_exact = subject->row.figures.all_timed &&
                                  (runtime_traced || subject->region->role == ROLE_TASK);
}

void pass_subjects(struct analysis *analysis)
{
    group_regions(analysis);
    find_relatives(analysis);
    counts_estimate(analysis);
    find_callers(analysis);
    mark_cut(analysis);
    corrections_apply(analysis);
    merge_profile(analysis);
    add_profile(analysis);
    add_switched_out(analysis);
    mark_untraced_callers(analysis);
    mark_hosts(analysis);
    VECTOR_EACH (subject, &analysis->subjects)
        finish_figures(analysis, subject);
    add_work(analysis);
}
