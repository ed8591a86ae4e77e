// OpenMP's tasks are counted in full, and hot ones are traced only now and then. Each traced one
// stands for the untraced ones just before it, and that sum is scaled to their true number.
#include "analysis/tasks.h"

struct construct { // the tasks of one entry
    bool is_known;
    struct estimate untraced; // their number, with those in gaps
    bool has_unseen;
};

// A region in which no traced task began is that of their later parts.
static void find_constructs(struct task_pass *pass, struct construct *constructs)
{
    const struct analysis *analysis = pass->analysis;
    const struct defs *defs = analysis->defs;
    WEFT_SCOPED(map_fini) struct map kind_of_site = {0};
    WEFT_SCOPED(map_fini) struct map counted = {0};
    TABLE_EACH (origin, &pass->tables, task_origins) {
        const struct total_task_kinds *kind =
            TABLE_FIND(&pass->tables, task_kinds, origin->entry, 0);
        if (kind && origin->function)
            map_put(&kind_of_site, origin->function,
                    (uint64_t)(kind - TABLE_ROWS(&pass->tables, task_kinds)) + 1);
    }
    TABLE_EACH (work, analysis->whole, work) {
        const struct def_region *region = &defs->regions.items[work->region];
        uint64_t number = map_get(&kind_of_site, region->site);
        if (!work->tasks || region->role != ROLE_TASK || !number ||
            map_get(&counted, analysis->subject_ids[work->region]))
            continue;
        map_put(&counted, analysis->subject_ids[work->region], 1);
        const struct subject *subject = subject_of(analysis, work->region);
        struct construct *construct = &constructs[number - 1];
        construct->is_known = pass->has_constructs = true;
        construct->has_unseen |= subject->unseen.calls > 0;
        construct->untraced.sum +=
            (double)subject->row.figures.untraced_calls + subject->unseen.calls;
        construct->untraced.variance +=
            pow((sqrt(subject->unseen.squares) + subject->unseen.doubt) / Z_95, 2);
    }
}

static void add_count(struct task_count *count, double more, double error, bool is_exact)
{
    uint64_t seen = count->count;
    count->count = estimated_count(seen, (struct estimate){more, 0});
    if (!is_exact && count->count > seen)
        *count = (struct task_count){count->count, ACCURACY_ESTIMATE, error,
                                     (double)seen / (double)count->count};
}

// `more` and `error` are ticks.
static void add_time(const struct analysis *analysis, struct task_time *time, double more,
                     double error)
{
    double sum_s = fmax(time->time_s + more * analysis->tick_s, 0);
    *time = (struct task_time){sum_s, ACCURACY_ESTIMATE, error * analysis->tick_s,
                               sum_s > 0 ? fmin(time->time_s / sum_s, 1) : NAN};
}

// With no sample from among the untraced tasks, all the traced ones stand for them alike.
static struct total_task_others plain_means(const struct total_task_kinds *sums)
{
    return (struct total_task_others){.tasks = (double)sums->count,
                                      .switches = (double)sums->switches,
                                      .migrations = (double)sums->migrations,
                                      .steps = (double)sums->steps,
                                      .running =
                                          (double)sums->running - (double)sums->unsure_running,
                                      .ready = (double)sums->ready,
                                      .blocked = (double)sums->blocked,
                                      .running_squares = NAN,
                                      .ready_squares = NAN,
                                      .blocked_squares = NAN};
}

static bool has_dependences(const struct analysis *analysis)
{
    TABLE_EACH (site, analysis->whole, tasks)
        if (site->dependences)
            return true;
    return false;
}

// Returns the ticks that it added to the running time.
static double scale_up(struct task_pass *pass, size_t number, struct construct construct,
                       const struct total_task_others *others)
{
    const struct analysis *analysis = pass->analysis;
    const struct total_task_kinds *sums = &TABLE_ROWS(&pass->tables, task_kinds)[number];
    struct task_figures *out = &analysis->report->tasks.kinds.items[number].figures;
    double untraced = construct.untraced.sum, scale = ratio(untraced, others->tasks);
    double count_error = Z_95 * sqrt(construct.untraced.variance),
           relative = count_error / untraced;
    out->count.accuracy = out->ended.accuracy =
        accuracy_of(false, analysis->scope->has_losses, false);
    add_count(&out->count, untraced, count_error, !construct.has_unseen);
    add_count(&out->ended, untraced, count_error,
              !construct.has_unseen && sums->ended == sums->count);
    add_count(&out->switches, scale * others->switches, NAN, false);
    add_count(&out->migrations, scale * others->migrations, NAN, false);

    // What tracing a short task adds to it is known only roughly. The untraced tasks that ran
    // inside a traced one's time may be of this entry too.
    struct tick_prices price = tick_prices_of(analysis);
    double measured = scale * fmax(others->running, 0);
    double removed = fmin(scale * others->steps * (price.inside + price.outside) / 2, measured);
    double twice = fmin(measured - removed, (double)sums->unsure_running);
    add_time(analysis, &out->running, measured - removed - twice,
             Z_95 * scale * sqrt(others->running_squares) + relative * measured + removed +
                 (double)sums->unsure_running);

    // A wait for an untraced task's result passes for being ready.
    double unsure = has_dependences(analysis) ? NAN : 0;
    double blocked_s = out->blocked.time_s, switches = (double)sums->switches;
    add_time(analysis, &out->ready, scale * others->ready,
             scale * (Z_95 * sqrt(others->ready_squares) + relative * others->ready) + unsure);
    add_time(analysis, &out->blocked, scale * others->blocked,
             scale * (Z_95 * sqrt(others->blocked_squares) + relative * others->blocked) + unsure);
    out->ready_max_accuracy = out->longest_accuracy = ACCURACY_AT_LEAST;
    pass->estimates[number].blocked_scale = blocked_s > 0 ? out->blocked.time_s / blocked_s : 1;
    pass->estimates[number].waits_scale = fmax(ratio((double)out->switches.count, switches), 1);
    return measured - removed - twice;
}

// Its time holds that of the untraced tasks that ran on top of it.
static void doubt_mixed(const struct analysis *analysis, const struct total_task_kinds *sums,
                        struct task_figures *out)
{
    enum accuracy counted = accuracy_of(false, analysis->scope->has_losses, false);
    out->running =
        (struct task_time){out->running.time_s, ACCURACY_AT_MOST, NAN,
                           1 - ratio((double)sums->unsure_running, (double)sums->running)};
    out->blocked.accuracy = out->switches.accuracy = ACCURACY_AT_LEAST;
    out->ready.accuracy = out->ended.accuracy = counted;
    out->blocked.error_s = out->ready.error_s = NAN;
}

void task_constructs_estimate(struct task_pass *pass)
{
    const struct analysis *analysis = pass->analysis;
    size_t count = TABLE_COUNT(&pass->tables, task_kinds);
    WEFT_SCOPED(memory_drop)
    struct construct *constructs = memory_zeroed(count, sizeof *constructs);
    find_constructs(pass, constructs);
    double added = 0, of_others = 0;
    for (size_t number = 0; number < count; number++) {
        const struct total_task_kinds *sums = &TABLE_ROWS(&pass->tables, task_kinds)[number];
        const struct total_task_others *found =
            TABLE_FIND(&pass->tables, task_others, sums->entry, 0);
        struct construct construct = constructs[number];
        if (!construct.is_known)
            continue;
        bool is_sample = found && found->tasks > 0 &&
                         isfinite(found->tasks + found->switches + found->migrations +
                                  found->steps + found->running + found->ready + found->blocked);
        struct total_task_others others = is_sample ? *found : plain_means(sums);
        // A selection has no whole count of its untraced tasks.
        if (analysis->scope->cuts_threads)
            construct = (struct construct){true, {is_sample ? others.tasks : 0, NAN}, true};
        if (sums->unsure_running)
            doubt_mixed(analysis, sums, &analysis->report->tasks.kinds.items[number].figures);
        if (!(construct.untraced.sum > 0) || analysis->scope->lists_tasks)
            continue;
        added += scale_up(pass, number, construct, &others);
        of_others += is_sample ? others.running : 0;
        pass->has_untraced = true;
    }
    pass->others_scale = ratio(added, of_others);
}
