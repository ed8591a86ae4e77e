// The figures of each entry's tasks, and what stands in for the gaps in their hooks.
//
// In a gap, samples and traced calls still find the task that runs, so running time and with it the
// time away stay fair. What the windows show stands for the rest: how often tasks are switched to,
// and how their time away divides into ready and blocked.
#include "analysis/tasks.h"

#define MATERIAL_SHARE 0.05

struct kind { // one entry, while it is worked on
    const struct task_pass *pass;
    const struct total_task_kinds *sums;
    struct kind_estimate *estimate;
    struct task_figures *out;
    bool has_losses;
};

// As the windows have it, without the doubt about their length.
static struct estimate sighted(const struct kind *kind, enum unseen_figure figure)
{
    const struct total_unseen_tasks *row =
        TABLE_FIND(&kind->pass->tables, unseen_tasks, kind->sums->entry,
                   unseen_key(GROUP_TASK_SWITCH, figure));
    if (!row || !(row->sum > 0) || !isfinite(row->sum + row->variance))
        return (struct estimate){0};
    return (struct estimate){row->sum, fmax(row->variance, 0)};
}

static struct task_count count_of(const struct kind *kind, uint64_t found, struct estimate more,
                                  bool may_lack)
{
    bool is_estimated = more.variance > 0;
    uint64_t count = estimated_count(found, more);
    return (struct task_count){
        count, accuracy_of(is_estimated, kind->has_losses || (may_lack && !is_estimated), false),
        is_estimated ? Z_95 * sqrt(more.variance) : NAN,
        is_estimated ? ratio((double)found, (double)count) : NAN};
}

// The tasks that were made between turns. A runtime may take several hooked calls to make one.
static struct estimate unseen_tasks(const struct task_pass *pass)
{
    struct call_estimate unseen = {0};
    double calls = 0, declared = 0;
    VECTOR_EACH (subject, &pass->analysis->subjects) {
        if (subject->region->group != GROUP_TASK_LIFE)
            continue;
        call_estimate_add(&unseen, subject->unseen);
        calls += (double)(subject->row.figures.calls - subject->row.figures.unseen_calls);
    }
    TABLE_EACH (row, &pass->tables, task_kinds)
        declared += (double)row->count - (double)row->inferred;
    double each = fmin(ratio(declared, calls), 1);
    return (struct estimate){each * unseen.calls,
                             pow(each * (sqrt(unseen.squares) + unseen.doubt) / Z_95, 2)};
}

// Those that were made unseen and met later are among the inferred ones already.
static void estimate_counts(const struct kind *kind, struct estimate all, double all_late)
{
    const struct total_task_kinds *sums = kind->sums;
    struct task_figures *out = kind->out;
    double share = ratio((double)sums->late, all_late);
    struct estimate more = {0};
    if (share > 0 && all.sum > 0)
        more = (struct estimate){fmax(share * all.sum - (double)sums->inferred, 0),
                                 share * share * all.variance +
                                     all.sum * all.sum * share * (1 - share) / all_late};
    out->inferred = sums->inferred;
    out->count = count_of(kind, sums->count, more, kind->pass->life_was_out);
    if (sums->inferred && out->count.accuracy == ACCURACY_EXACT)
        out->count.accuracy = ACCURACY_ESTIMATE;
    bool may_have_ended = kind->estimate->is_exposed || sums->inferred;
    out->ended =
        count_of(kind, sums->ended, more,
                 kind->pass->life_was_out || (may_have_ended && sums->ended < sums->count));
    if (sums->inferred && out->ended.accuracy == ACCURACY_EXACT)
        out->ended.accuracy = ACCURACY_ESTIMATE;
}

// A switch that a sample or a call gave away is one of the unseen ones.
static void estimate_switches(const struct kind *kind)
{
    const struct total_task_kinds *sums = kind->sums;
    struct estimate unseen = sighted(kind, UNSEEN_SWITCHES);
    unseen.variance += pow(unseen.sum * kind->pass->gaps.relative[GROUP_TASK_SWITCH], 2);
    kind->estimate->unseen_switches = unseen.sum;
    unseen.sum = fmax(unseen.sum - (double)sums->inferred_switches, 0);
    bool may_lack = kind->estimate->is_exposed || sums->inferred_switches;
    kind->out->switches =
        count_of(kind, sums->switches + sums->inferred_switches, unseen, may_lack);

    struct estimate moved = sighted(kind, UNSEEN_MIGRATIONS);
    double rate = fmin(ratio(moved.sum, sighted(kind, UNSEEN_ABSENCES).sum), 1);
    double spread = (1 - rate) * ratio(moved.variance, moved.sum * moved.sum);
    struct estimate more = {rate * unseen.sum,
                            rate * rate * (unseen.variance + unseen.sum * unseen.sum * spread)};
    bool has_one_thread = kind->pass->analysis->defs->threads.count <= 2;
    kind->out->migrations = count_of(kind, sums->migrations, more, may_lack && !has_one_thread);
}

struct task_time task_time_sampled(const struct analysis *analysis, double ticks, double unsure,
                                   struct doubts doubts)
{
    double period = analysis->sample_period;
    bool has_error = !doubts.sampled || period > 0;
    if (doubts.sampled) // only that part is in doubt
        doubts.variance += (unsure + period) * period;
    doubts.may_lack |= analysis->scope->has_losses;
    bool was_sampled = doubts.sampled;
    doubts.sampled &= !has_error;
    struct verdict verdict = verdict_on(analysis, ticks, doubts);
    double sure = ticks > 0 ? 1 - fmin(unsure / (ticks + doubts.removed), 1) : NAN;
    return (struct task_time){ticks * analysis->tick_s, verdict.accuracy, verdict.error_s,
                              was_sampled ? sure : NAN};
}

static void estimate_running(const struct kind *kind)
{
    const struct analysis *analysis = kind->pass->analysis;
    const struct total_task_kinds *sums = kind->sums;
    struct tick_prices price = tick_prices_of(analysis);
    double running = (double)sums->running, busy = fmax(running - (double)sums->held, 0);
    double removed = fmin((double)sums->steps * (price.inside + price.outside) / 2 +
                              (double)sums->samples * price.sample,
                          busy);
    bool is_exposed = kind->estimate->is_exposed;
    double unsure = is_exposed || !sums->inferred_switches ? (double)sums->unsure_running : running;
    // With no sample, a task that makes no traced call is never found in a gap.
    bool is_blind =
        !(analysis->sample_period > 0) && is_exposed && !sums->inferred_switches &&
        (double)sums->unsure_running + (double)sums->unsure_ready + (double)sums->unsure_blocked >
            MATERIAL_SHARE * running;
    kind->estimate->kept = 1 - ratio(removed, running);
    kind->out->running =
        task_time_sampled(analysis, running - removed, unsure,
                          (struct doubts){.removed = removed,
                                          .sampled = is_exposed || sums->inferred_switches,
                                          .may_lack = is_blind,
                                          .may_exceed = is_blind && sums->unsure_running});
    kind->out->removed_s = removed >= 1 ? removed * analysis->tick_s : NAN;
    kind->out->held_s = seconds(analysis, sums->held);
    kind->out->samples = sums->samples;
}

struct split { // of the unsure absences
    double ready_share;
    double error; // ticks, or NAN
};

// The windows' own absences come first, since they are of the same time. Where none fits into a
// window, the earlier ones do, if the tasks come and go all the time. A task that only lies waiting
// stays in the state that it was last seen in.
static struct split split_unsure(const struct kind *kind, double sure_ready, double sure_blocked)
{
    const struct total_task_kinds *sums = kind->sums;
    struct estimate ready = sighted(kind, UNSEEN_READY_TICKS);
    struct estimate blocked = sighted(kind, UNSEEN_BLOCKED_TICKS);
    double unsure = (double)sums->unsure_ready + (double)sums->unsure_blocked;
    double as_found = ratio((double)sums->unsure_ready, unsure), shown = ready.sum + blocked.sum;
    if (shown > 0) {
        double share = ready.sum / shown;
        double variance = pow(1 - share, 2) * ready.variance + share * share * blocked.variance;
        return (struct split){share, Z_95 * sqrt(variance) * unsure / shown +
                                         fmax(unsure - shown, 0) * fabs(share - as_found)};
    }
    bool is_lively = kind->estimate->unseen_switches > 2 * (double)sums->count;
    if (is_lively && sure_ready + sure_blocked > 0)
        return (struct split){sure_ready / (sure_ready + sure_blocked), NAN};
    return (struct split){as_found, NAN};
}

static struct task_time away_time(const struct kind *kind, double sure, double unsure, double share,
                                  double error)
{
    const struct total_task_kinds *sums = kind->sums;
    double tick_s = kind->pass->analysis->tick_s, ticks = sure + share * unsure;
    bool is_estimated = kind->estimate->is_exposed || sums->inferred_switches;
    error += share * ((double)sums->unsure_tail + kind->out->running.error_s / tick_s);
    return (struct task_time){ticks * tick_s, accuracy_of(is_estimated, kind->has_losses, false),
                              is_estimated ? error * tick_s : NAN,
                              unsure > 0 && ticks > 0 ? sure / ticks : NAN};
}

// What is scaled up from windows can be too much by chance, so only the sure part is a bound.
static struct task_time away_in_windows(const struct kind *kind, double sure, double more)
{
    return (struct task_time){(sure + more) * kind->pass->analysis->tick_s,
                              more > 0 ? ACCURACY_ESTIMATE : ACCURACY_AT_LEAST, NAN,
                              more > 0 ? sure / (sure + more) : NAN};
}

static void estimate_absences(const struct kind *kind)
{
    const struct total_task_kinds *sums = kind->sums;
    struct task_figures *out = kind->out;
    double ready = fmax((double)sums->ready - (double)sums->unsure_ready, 0);
    double blocked = fmax((double)sums->blocked - (double)sums->unsure_blocked, 0);
    double unsure = (double)sums->unsure_ready + (double)sums->unsure_blocked;
    struct split split = split_unsure(kind, ready, blocked);
    kind->estimate->ready_share = split.ready_share;
    kind->estimate->unsure_blocked = (1 - split.ready_share) * unsure;
    out->ready = away_time(kind, ready, unsure, split.ready_share, split.error);
    out->blocked = away_time(kind, blocked, unsure, 1 - split.ready_share, split.error);
    out->ready_max_s = seconds(kind->pass->analysis, sums->ready_max);
    out->ready_max_accuracy =
        accuracy_of(sums->inferred_switches, kind->has_losses || kind->estimate->is_exposed, false);

    // Where many tasks began or ended unseen, an unsure absence may be that of a stack that lay
    // idle. The windows' absences stand in for them, and lack those that are longer than a window.
    double missed = (double)sums->lost_ends + (double)(out->count.count - sums->count);
    if (missed > MATERIAL_SHARE * fmax((double)sums->count, (double)sums->inferred_switches) &&
        (kind->estimate->is_exposed || sums->inferred < sums->count)) {
        kind->estimate->unsure_blocked = sighted(kind, UNSEEN_BLOCKED_TICKS).sum;
        out->ready = away_in_windows(kind, ready, sighted(kind, UNSEEN_READY_TICKS).sum);
        out->blocked = away_in_windows(kind, blocked, kind->estimate->unsure_blocked);
    }
}

void task_kinds_estimate(struct task_pass *pass)
{
    struct analysis *analysis = pass->analysis;
    struct estimate unseen = unseen_tasks(pass);
    double late = 0;
    TABLE_EACH (sums, &pass->tables, task_kinds)
        late += (double)sums->late;
    pass->estimates =
        memory_zeroed(TABLE_COUNT(&pass->tables, task_kinds), sizeof *pass->estimates);
    struct kind_estimate *estimate = pass->estimates;
    TABLE_EACH (sums, &pass->tables, task_kinds) {
        struct task_row row = {.entry = task_entry_name(analysis->defs, sums->entry),
                               .figures.longest_s = NAN};
        struct kind kind = {pass, sums, estimate, &row.figures, analysis->scope->has_losses};
        estimate->waits_scale = estimate->blocked_scale = 1;
        estimate->is_exposed = sums->unsure_running || sums->unsure_ready || sums->unsure_blocked ||
                               (pass->switches_were_out && (sums->lost_ends || sums->late));
        estimate_counts(&kind, unseen, late);
        estimate_switches(&kind);
        estimate_running(&kind);
        estimate_absences(&kind);
        row.figures.longest_accuracy = row.figures.ready_max_accuracy;
        vector_push(&analysis->report->tasks.kinds, row);
        estimate++;
    }
}
