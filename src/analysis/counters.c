// The counters of the run, and of each function, region and thread.
#include "totals/counters.h"
#include "analysis/tasks.h"

#define NEGLIGIBLE 0.001 // of a figure: less than the text shows
// Of what the readings are thought to have added. Their time is measured, and their counts priced.
#define OWN_TIME_DOUBT 0.1
#define OWN_COUNT_DOUBT 0.5

static const char *const unit_words[] = {"events", "s", "ratio", "fraction", "1/s"};
static const char *const accuracy_words[] = {"exact", "at_least", "at_most", "estimate",
                                             "unbounded"};

struct sums { // of a subject, a thread or the run
    uint64_t self[QUANTITY_LIMIT], total[QUANTITY_LIMIT];
    bool seen, lacks_calls, total_short, has_untraced;
};

struct pass {
    struct analysis *analysis;
    const struct def_counter *counters;
    size_t count;
    struct ratio ratios[MAX_RATIOS];
    size_t ratio_count;
    struct sums *subjects;
};

static double share_read(const uint64_t *of)
{
    double all = (double)of[QUANTITY_TICKS] + (double)of[QUANTITY_UNREAD];
    return all > 0 ? (double)of[QUANTITY_TICKS] / all : 1;
}

static double share_running(const uint64_t *of)
{
    double enabled = (double)of[QUANTITY_ENABLED_NS];
    return enabled > 0 ? fmax(1 - (double)of[QUANTITY_MISSED_NS] / enabled, 0) : 1;
}

static struct measure measure_of(double value, double error, enum accuracy accuracy)
{
    if (!isfinite(value))
        return (struct measure){NAN, NAN, ACCURACY_EXACT, NULL};
    return (struct measure){value, error > 0 ? error : NAN, accuracy, accuracy_words[accuracy]};
}

struct raw_figure {
    double counted, own, own_doubt, doubt, running;
    bool lacks, exceeds;
};

static struct measure judge(struct raw_figure raw)
{
    double value = fmax(raw.counted - raw.own, 0);
    double error = raw.doubt + raw.own_doubt * raw.own;
    bool is_guess = raw.running < 1 || raw.doubt > NEGLIGIBLE * value;
    enum accuracy accuracy = ACCURACY_EXACT;
    if (raw.lacks + raw.exceeds + is_guess > 1)
        accuracy = ACCURACY_UNBOUNDED;
    else if (raw.lacks || raw.exceeds)
        accuracy = raw.lacks ? ACCURACY_AT_LEAST : ACCURACY_AT_MOST;
    else if (is_guess || error > NEGLIGIBLE * value)
        accuracy = ACCURACY_ESTIMATE;
    // Nothing bounds what happened while the hardware counted for others.
    return measure_of(value / raw.running, raw.running < 1 ? NAN : error, accuracy);
}

// Of counter `index`, or of the elapsed time after the last counter.
static struct measure measure_count(const struct pass *pass, size_t index, const uint64_t *of,
                                    bool lacks, bool exceeds)
{
    struct raw_figure raw = {.own = seconds(pass->analysis, of[QUANTITY_OWN]),
                             .own_doubt = OWN_TIME_DOUBT,
                             .running = 1,
                             .lacks = lacks,
                             .exceeds = exceeds};
    raw.lacks |= share_read(of) < 1 - NEGLIGIBLE || pass->analysis->scope->has_losses;
    if (share_read(of) == 0)
        return measure_of(NAN, NAN, ACCURACY_EXACT);
    if (index == pass->count) {
        raw.counted = seconds(pass->analysis, of[QUANTITY_TICKS]);
        return judge(raw);
    }
    const struct def_counter *counter = &pass->counters[index];
    double unit = counter->is_time ? 1e-9 : 1;
    if (counter->source == COUNTER_FROM_PERF)
        raw.running = share_running(of);
    raw.counted = unit * (double)of[QUANTITY_COUNTS + index];
    if (!counter->is_time) {
        raw.own = (double)of[QUANTITY_READINGS] * (double)counter->own_milli / 1000;
        raw.own_doubt = OWN_COUNT_DOUBT;
    }
    raw.own *= raw.running;
    raw.doubt = unit * (double)of[QUANTITY_DOUBTS + index];
    return judge(raw);
}

// A divisor that is lost in its own error gives no figure. Nor does an estimate that is far above
// `most`, the greatest value that can be true.
static struct measure divide(struct measure above, struct measure below, double most)
{
    bool exact = above.accuracy_id == ACCURACY_EXACT && below.accuracy_id == ACCURACY_EXACT;
    double value = below.error > below.value ? NAN : above.value / below.value;
    if (!exact && value > most)
        value = value > (1 + OWN_TIME_DOUBT) * most ? NAN : most;
    return measure_of(value, NAN, exact ? ACCURACY_EXACT : ACCURACY_ESTIMATE);
}

static void add_row(const struct pass *pass, struct counts_row row, const struct sums *sums)
{
    row.coverage = share_read(sums->total);
    row.running = share_running(sums->total);
    bool is_tasks = row.place == COUNTS_OF_TASKS; // which have only totals
    row.lacks_calls = sums->lacks_calls && !is_tasks;
    row.self_has_untraced = sums->has_untraced;
    for (size_t i = 0; i <= pass->count; i++) {
        bool is_counter = i < pass->count;
        enum metric_unit unit =
            !is_counter || pass->counters[i].is_time ? UNIT_OF_SECONDS : UNIT_OF_EVENTS;
        struct metric_row metric = {
            is_counter ? pass->counters[i].name : RATIO_ELAPSED, unit_words[unit], unit,
            .self = measure_count(pass, i, sums->self, sums->lacks_calls, sums->has_untraced),
            .total = measure_count(pass, i, sums->total, sums->lacks_calls || sums->total_short,
                                   is_tasks && sums->lacks_calls)};
        if (is_tasks)
            metric.self = measure_of(NAN, NAN, ACCURACY_EXACT);
        vector_push(&row.metrics, metric);
    }
    for (const struct ratio *ratio = pass->ratios; ratio < pass->ratios + pass->ratio_count;
         ratio++) {
        struct metric_row above = row.metrics.items[ratio->above];
        struct metric_row below = row.metrics.items[ratio->below];
        bool is_share_of_time = ratio->unit == UNIT_OF_FRACTION && ratio->below == pass->count;
        double most = is_share_of_time ? 1 : INFINITY;
        vector_push(&row.metrics,
                    (struct metric_row){ratio->name, unit_words[ratio->unit], ratio->unit, true,
                                        divide(above.self, below.self, most),
                                        divide(above.total, below.total, most)});
    }
    vector_push(&pass->analysis->report->counts, row);
}

static void add_quantities(uint64_t *to, const void *row)
{
    for (size_t i = 0; row && i < QUANTITY_LIMIT; i++)
        to[i] += ((const struct counted_row *)row)->of[i];
}

static struct sums *sums_of(const struct pass *pass, uint64_t region)
{
    return &pass->subjects[pass->analysis->subject_ids[region]];
}

// Overloads are merged as their times are.
static void sum_subjects(const struct pass *pass)
{
    const struct analysis *analysis = pass->analysis;
    TABLE_EACH (row, analysis->totals, counted_self)
        add_quantities(sums_of(pass, row->region)->self, row);
    TABLE_EACH (row, analysis->totals, counted_total) {
        add_quantities(sums_of(pass, row->region)->total, row);
        sums_of(pass, row->region)->seen = true;
    }
    TABLE_EACH (row, analysis->totals, counted_overlap) {
        const struct subject *subject = subject_of(analysis, row->region);
        struct sums *sums = sums_of(pass, row->region);
        for (size_t i = 0; subject->row.variants > 1 && i < QUANTITY_DOUBTS; i++) {
            uint64_t overlap = ((const struct counted_row *)row)->of[i];
            sums->total[i] -= overlap < sums->total[i] ? overlap : sums->total[i];
            sums->total_short |= subject->has_relatives;
        }
    }
}

static bool has_readings(const struct def_region *region)
{
    return counters_bound_role(region->role) && region->state != STATE_TOOL;
}

struct limits { // of one process: when the budget first limited a subject, and first another one
    uint64_t subject, first, second; // the times are one more than they were, or 0
};

static void note_limit(struct limits *limits, uint64_t subject, uint64_t time)
{
    if (!limits->first || time + 1 < limits->first)
        *limits = (struct limits){subject, time + 1,
                                  subject == limits->subject ? limits->second : limits->first};
    else if (subject != limits->subject && (!limits->second || time + 1 < limits->second))
        limits->second = time + 1;
}

// Nothing shows who calls a function that is not traced, so any region that ran later may have.
static void mark_limited(const struct pass *pass, struct sums *run)
{
    const struct analysis *analysis = pass->analysis;
    const struct defs *defs = analysis->defs;
    WEFT_SCOPED(memory_drop)
    struct limits *limits = memory_zeroed(defs->processes.count, sizeof *limits);
    VECTOR_EACH (probe, &defs->probes) {
        if (!probe->region || !has_readings(&defs->regions.items[probe->region]) ||
            !analysis->processes[probe->process] || probe->limited >= analysis->scope->end)
            continue;
        uint64_t subject = analysis->subject_ids[probe->region];
        pass->subjects[subject].lacks_calls = run->has_untraced = true;
        note_limit(&limits[probe->process], subject, probe->limited);
        note_limit(&limits[0], subject, probe->limited); // for the threads past the limit
    }
    TABLE_EACH (row, analysis->totals, profile) {
        const struct def_region *region = &defs->regions.items[row->region];
        const struct limits *own = &limits[defs->threads.items[row->thread].process];
        uint64_t since =
            own->subject == analysis->subject_ids[row->region] ? own->second : own->first;
        if (since && row->last_open >= since && region->state == STATE_RUNNING)
            sums_of(pass, row->region)->has_untraced = true;
    }
}

// The calls that were traced show who makes the ones that were only counted.
static void mark_untraced(const struct pass *pass, struct sums *run)
{
    const struct analysis *analysis = pass->analysis;
    const struct def_region *regions = analysis->defs->regions.items;
    const bool *threads = analysis->scope->threads;
    TABLE_EACH (row, analysis->whole, profile)
        if ((row->untimed || row->untraced) && (!threads || !row->thread || threads[row->thread]))
            sums_of(pass, row->region)->lacks_calls = true;
    const struct total_paths *paths = TABLE_ROWS(analysis->whole, paths);
    TABLE_EACH (path, analysis->whole, paths) {
        const struct def_region *callee = &regions[path->region];
        if (!has_readings(callee) || !sums_of(pass, path->region)->lacks_calls)
            continue;
        bool is_inline = callee->role != ROLE_FUNCTION && callee->state == STATE_RUNNING;
        uint64_t above = path->parent;
        for (; above; above = paths[above - 1].parent) {
            const struct def_region *caller = &regions[paths[above - 1].region];
            if (!has_readings(caller))
                continue;
            // A function has the counts of its inline regions whether they are traced or not.
            if (!is_inline || caller->role != ROLE_FUNCTION)
                sums_of(pass, paths[above - 1].region)->has_untraced = true;
            if (caller->role == ROLE_FUNCTION || caller->state != STATE_RUNNING)
                break;
        }
        run->has_untraced |= !above;
    }
}

static void add_subjects(const struct pass *pass)
{
    for (size_t id = 1; id < pass->analysis->subjects.count; id++) {
        const struct subject *subject = &pass->analysis->subjects.items[id];
        uint64_t role = subject->region->role;
        struct counts_row row = {role == ROLE_FUNCTION     ? COUNTS_OF_FUNCTION
                                 : role == ROLE_ANNOTATION ? COUNTS_OF_ANNOTATION
                                                           : COUNTS_OF_CONSTRUCT,
                                 subject->row.kind,
                                 subject->row.name,
                                 subject->row.label,
                                 subject->row.at,
                                 .thread = {.pid = UNKNOWN, .number = UNKNOWN}};
        if (pass->subjects[id].seen)
            add_row(pass, row, &pass->subjects[id]);
    }
}

static void add_threads(const struct pass *pass, struct sums *run)
{
    const struct analysis *analysis = pass->analysis;
    TABLE_EACH (whole, analysis->totals, counted_threads) {
        add_quantities(whole->part == PART_WHOLE ? run->total : run->self, whole);
        if (whole->part != PART_WHOLE)
            continue;
        struct sums sums = {.has_untraced = run->has_untraced};
        add_quantities(sums.total, whole);
        add_quantities(sums.self,
                       TABLE_FIND(analysis->totals, counted_threads, whole->thread, PART_OUTSIDE));
        struct thread_name thread = thread_name_of(analysis, whole->thread);
        add_row(pass,
                (struct counts_row){COUNTS_OF_THREAD, "thread", thread.name, .thread = thread},
                &sums);
    }
}

// Tasks that ran unseen are in the figures of whatever the thread was last seen in.
static void add_tasks(const struct pass *pass)
{
    const struct analysis *analysis = pass->analysis;
    VECTOR_EACH (kind, &analysis->report->tasks.kinds) {
        struct sums sums = {.lacks_calls = kind->figures.switches.accuracy != ACCURACY_EXACT};
        TABLE_EACH (row, analysis->totals, counted_tasks)
            if (!strcmp(task_entry_name(analysis->defs, row->entry), kind->entry))
                add_quantities(sums.total, row);
        add_row(pass,
                (struct counts_row){COUNTS_OF_TASKS, "task", kind->entry, kind->entry, kind->at,
                                    .thread = {.pid = UNKNOWN, .number = UNKNOWN}},
                &sums);
    }
}

// Functions by the first counter's self figure, regions by its total, and threads by number.
static int compare_rows(const void *left, const void *right)
{
    const struct counts_row *a = left, *b = right;
    const struct metric_row *x = a->metrics.items, *y = b->metrics.items;
    if (a->place != b->place)
        return a->place < b->place ? -1 : 1;
    if (a->thread.pid != b->thread.pid)
        return (uint64_t)a->thread.pid < (uint64_t)b->thread.pid ? -1 : 1;
    if (a->thread.number != b->thread.number)
        return a->thread.number < b->thread.number ? -1 : 1;
    int sign = 0;
    for (size_t i = 0; i < a->metrics.count && !sign; i++)
        sign = a->place == COUNTS_OF_FUNCTION
                   ? compare_descending(x[i].self.value, y[i].self.value)
                   : compare_descending(x[i].total.value, y[i].total.value);
    return sign ? sign : compare_texts(a->label, b->label);
}

static void describe_counters(struct pass *pass)
{
    static const char *const mode_words[] = {NULL, "user", "kernel", "all"};
    struct metric_input inputs[COUNTERS_MAX + 1];
    for (size_t i = 0; i < pass->count; i++) {
        const struct def_counter *counter = &pass->counters[i];
        uint64_t modes = COUNTER_USER | COUNTER_KERNEL;
        modes &= counter->is_time ? modes : counter->modes;
        inputs[i] = (struct metric_input){counter->generic, modes};
        struct counter_row row = {
            counter->name, unit_words[counter->is_time ? UNIT_OF_SECONDS : UNIT_OF_EVENTS],
            mode_words[modes], counter->source == COUNTER_FROM_PERF ? "perf" : "getrusage",
            (double)counter->reading_ps * 1e-12};
        vector_push(&pass->analysis->report->counters, row);
    }
    inputs[pass->count] = (struct metric_input){RATIO_ELAPSED, 0};
    pass->ratio_count = counters_find_ratios(inputs, pass->count + 1, pass->ratios);
}

void pass_counters(struct analysis *analysis)
{
    size_t count = analysis->defs->counters.count - 1;
    if (!count)
        return;
    WEFT_SCOPED(memory_drop)
    struct sums *subjects = memory_zeroed(analysis->subjects.count, sizeof *subjects);
    struct pass pass = {analysis, analysis->defs->counters.items + 1,
                        count < COUNTERS_MAX ? count : COUNTERS_MAX, .subjects = subjects};
    struct sums run = {0};
    describe_counters(&pass);
    sum_subjects(&pass);
    mark_limited(&pass, &run);
    mark_untraced(&pass, &run);
    add_subjects(&pass);
    add_tasks(&pass);
    add_threads(&pass, &run);
    add_row(
        &pass,
        (struct counts_row){COUNTS_OF_RUN, "run", .thread = {.pid = UNKNOWN, .number = UNKNOWN}},
        &run);
    vector_sort(&analysis->report->counts, compare_rows);
}
