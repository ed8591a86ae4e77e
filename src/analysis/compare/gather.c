// Copies a report's figures into a comparison, each with its error bar.
#include "analysis/compare/compare.h"
#include "analysis/pass.h"

#include <xxhash.h>

#define LEAST_WORK 0.02 // of the run, for a thread to count as a worker

static const struct amount unmeasured = {
    .seconds = NAN, .high_s = INFINITY, .accuracy = ACCURACY_UNBOUNDED};

const char *comparison_keep(struct comparison *comparison, char *text)
{
    vector_push(&comparison->strings, text);
    return text;
}

static const char *copy_text(struct comparison *comparison, const char *text)
{
    return text ? comparison_keep(comparison, memory_text(text)) : NULL;
}

static struct amount amount_around(double time_s, double error_s, enum accuracy accuracy)
{
    if (!isfinite(time_s))
        return unmeasured;
    bool has_floor = accuracy != ACCURACY_AT_MOST && accuracy != ACCURACY_UNBOUNDED;
    bool has_ceiling = accuracy != ACCURACY_AT_LEAST && accuracy != ACCURACY_UNBOUNDED;
    return (struct amount){.seconds = time_s,
                           .low_s = has_floor ? fmax(0, time_s - error_s) : 0,
                           .high_s = has_ceiling ? time_s + error_s : INFINITY,
                           .accuracy = accuracy};
}

static struct amount amount_judged(double time_s, const struct verdict *verdict)
{
    double error_s = verdict->error_s;
    if (isnan(error_s))
        error_s = verdict->accuracy == ACCURACY_ESTIMATE
                      ? INFINITY
                      : PRICE_ERROR * fmax(verdict->removed_s, 0);
    return amount_around(time_s, error_s, verdict->accuracy);
}

static struct amount amount_waited(double time_s, double estimated_s)
{
    return amount_around(time_s, fmax(estimated_s, 0),
                         estimated_s > 0 ? ACCURACY_ESTIMATE : ACCURACY_EXACT);
}

static enum accuracy accuracy_of_sum(enum accuracy a, enum accuracy b)
{
    bool unbounded = a == ACCURACY_UNBOUNDED || b == ACCURACY_UNBOUNDED;
    return accuracy_of(a == ACCURACY_ESTIMATE || b == ACCURACY_ESTIMATE,
                       unbounded || a == ACCURACY_AT_LEAST || b == ACCURACY_AT_LEAST,
                       unbounded || a == ACCURACY_AT_MOST || b == ACCURACY_AT_MOST);
}

static void amount_add(struct amount *sum, struct amount part)
{
    sum->seconds += part.seconds;
    sum->low_s += part.low_s;
    sum->high_s += part.high_s;
    sum->accuracy = accuracy_of_sum(sum->accuracy, part.accuracy);
}

static uint64_t key_of(const char *kind, const char *name)
{
    uint64_t seed = kind ? XXH3_64bits(kind, strlen(kind)) : 0;
    return name ? XXH3_64bits_withSeed(name, strlen(name), seed) : seed;
}

// The newest run's cell. Addresses, lines and modules change with a build, so no key has them.
static struct compared_cell *cell_for(struct comparison *comparison, enum compared_table id,
                                      uint64_t key, const char *kind, const char *name)
{
    __typeof__(*comparison->tables) *table = &comparison->tables[id];
    if (!map_get(&table->numbers, key)) {
        vector_push(&table->rows, (struct compared_row){.name = copy_text(comparison, name),
                                                        .kind = copy_text(comparison, kind)});
        map_put(&table->numbers, key, table->rows.count);
    }
    struct compared_row *row = &table->rows.items[map_get(&table->numbers, key) - 1];
    vector_extend(&row->runs, comparison->runs.count);
    vector_last(&row->runs)->present = true;
    return vector_last(&row->runs);
}

// Tools disagree on what is a function and what a runtime's call, so those two share a key.
static void add_functions(struct comparison *comparison, const function_rows *rows,
                          const char *family)
{
    VECTOR_EACH (row, rows) {
        const struct figures *figures = &row->figures;
        struct compared_cell *cell = cell_for(comparison, COMPARED_FUNCTIONS,
                                              key_of(family, row->name), row->kind, row->name);
        if (__builtin_add_overflow(cell->calls, figures->calls, &cell->calls))
            cell->calls = INT64_MAX;
        cell->calls_accuracy = accuracy_of_sum(cell->calls_accuracy, figures->calls_accuracy);
        amount_add(&cell->time, amount_judged(figures->self_s, &figures->self_verdict));
        amount_add(&cell->total, amount_judged(figures->total_s, &figures->total_verdict));
    }
}

// In a trace of nothing but MPI calls, this is all the computing.
static void add_outside(struct comparison *comparison, const struct time_row *time)
{
    if (!(time->outside_s > 0))
        return;
    struct compared_cell *cell = cell_for(comparison, COMPARED_FUNCTIONS, key_of("outside", NULL),
                                          "outside", "(outside any function)");
    cell->calls = UNKNOWN;
    cell->time = cell->total =
        time->states_exact
            ? amount_around(time->outside_s, 0, ACCURACY_EXACT)
            : amount_around(time->outside_s, fmax(time->removed_error_s, 0), ACCURACY_ESTIMATE);
}

static void add_wait(struct comparison *comparison, enum compared_table id, const char *kind,
                     const char *name, struct amount amount)
{
    amount_add(&cell_for(comparison, id, key_of(kind, name), kind, name)->time, amount);
}

// Waiting that the measuring caused is not the program's.
static void add_waits(struct comparison *comparison, const struct report *report)
{
    const struct diagnosis_tables *diagnosis = &report->diagnosis;
    const char *tool = NULL;
    VECTOR_EACH (cause, &diagnosis->causes) {
        if (cause->is_weft)
            tool = cause->function;
        else
            add_wait(comparison, COMPARED_WAIT_CAUSES, NULL, cause->function,
                     amount_waited(cause->seconds, 0));
    }
    double estimated_s = 0;
    VECTOR_EACH (wait, &diagnosis->waits) {
        const struct waiting *is = &wait->is;
        if (tool && !compare_texts(wait->cause, tool))
            continue;
        struct amount amount = amount_waited(is->seconds, is->estimated_s);
        add_wait(comparison, COMPARED_WAITS, is->kind, is->function, amount);
        add_wait(comparison, COMPARED_WAIT_KINDS, is->kind, NULL, amount);
        add_wait(comparison, COMPARED_WAIT_FUNCTIONS, NULL, is->function, amount);
        if (is->of_tasks || !(is->estimated_s > 0))
            continue;
        estimated_s += is->estimated_s;
        if (wait->cause)
            add_wait(comparison, COMPARED_WAIT_CAUSES, NULL, wait->cause,
                     (struct amount){.low_s = -is->estimated_s,
                                     .high_s = is->estimated_s,
                                     .accuracy = ACCURACY_ESTIMATE});
    }
    const struct diagnosis_row *summary = &diagnosis->summary;
    struct compared_run *run = vector_last(&comparison->runs);
    run->waiting = amount_waited(fmax(0, summary->waiting_s - summary->weft_s), estimated_s);
    double in_calls_s =
        fmax(report->time.states_s[STATE_SYNC], summary->waiting_s / summary->coverage);
    run->unseen_wait_s = summary->coverage > 0 ? (1 - summary->coverage) * in_calls_s : INFINITY;
}

static double run_time_s(const struct report *report)
{
    const struct selection_row *selection = &report->selection;
    if (!selection->active)
        return report->run.wall_s;
    if (!selection->region && !selection->task)
        return fmin(selection->to_s, report->run.wall_s) - fmax(selection->from_s, 0);
    double longest_s = 0;
    VECTOR_EACH (thread, &report->threads)
        longest_s = fmax(longest_s, thread->time.measured_s / (double)thread->count);
    return longest_s;
}

// The time is as measured, and its bar is where it would lie without Weft. The cost is known for
// the whole run, so a selection may hold none of it.
static void set_time(struct compared_run *run, const struct report *report)
{
    run->time = run->net = amount_around(run_time_s(report), 0, ACCURACY_EXACT);
    run->cost = report->cost.observed;
    run->cost_s = run->time.seconds * run->cost / (1 + run->cost);
    if (!isfinite(run->cost_s))
        return;
    run->time.low_s = fmax(0, run->time.seconds - (1 + PRICE_ERROR) * run->cost_s);
    if (!report->selection.active)
        run->time.high_s -= (1 - PRICE_ERROR) * run->cost_s;
    run->net = run->time;
    run->net.seconds -= run->cost_s;
    run->net.accuracy = ACCURACY_ESTIMATE;
}

static double useful_s(const struct time_row *time)
{
    return time->states_s[STATE_RUNNING] + time->states_s[STATE_IO] + time->states_s[STATE_SLEEP];
}

// A diagnosis gives one thread no efficiency, but a scaling table often starts from such a run.
static void set_efficiency(struct compared_run *run, const struct report *report)
{
    struct efficiency_row *row = &run->efficiency;
    if (report->diagnosis.efficiency.present) {
        *row = report->diagnosis.efficiency;
        run->workers = row->threads;
        return;
    }
    row->parallel = row->load_balance = row->communication = row->serialization = row->transfer =
        row->process = row->thread = row->parallel_region = row->serial_region = row->runtime_s =
            row->useful_s = row->instructions = row->cycles = row->ipc = row->frequency_hz = NAN;
    const struct time_row *busiest = NULL;
    VECTOR_EACH (thread, &report->threads) {
        if (thread->helper)
            continue;
        if (thread->time.states_s[STATE_RUNNING] >= LEAST_WORK * run->time.seconds)
            run->workers += thread->count;
        if (!busiest || useful_s(&thread->time) > useful_s(busiest))
            busiest = &thread->time;
    }
    run->workers = run->workers ? run->workers : run->threads;
    if (run->workers != 1 || !busiest || !(useful_s(busiest) > 0))
        return;
    row->present = true;
    row->exact = busiest->states_exact;
    row->useful_s = useful_s(busiest);
    row->runtime_s = busiest->measured_s - busiest->states_s[STATE_TOOL];
    row->load_balance = 1;
    row->parallel = row->communication = row->useful_s / row->runtime_s;
}

static const char *problem_of(struct comparison *comparison, const struct report *report)
{
    if (report->run.totals_complete && (!report->selection.active || report->selection.complete))
        return NULL;
    if (report->run.signal > 0)
        return comparison_keep(comparison,
                               memory_printf("signal %d killed it", (int)report->run.signal));
    VECTOR_EACH (note, &report->notes)
        if (note->rank == NOTE_LOST)
            return copy_text(comparison, note->text);
    return report->run.totals_complete ? "the selection lacks some events"
                                       : "it was cut short, or lacks a rank";
}

void comparison_add(struct comparison *comparison, const struct report *report)
{
    const struct diagnosis_row *diagnosis = &report->diagnosis.summary;
    struct compared_run run = {
        .path = copy_text(comparison, report->path),
        .command = copy_text(comparison, report->run.command),
        .tool = copy_text(comparison, report->run.tool),
        .problem = problem_of(comparison, report),
        .exit_status = report->run.exit_status,
        .has_waits = report->diagnosis.present && isfinite(diagnosis->waiting_s),
        .ranks = report->run.ranks,
        .threads = report->selection.active ? report->selection.threads
                                            : report->run.threads - report->run.helper_threads,
        .waiting = unmeasured,
    };
    run.has_all_events = report->selection.active ? report->selection.complete
                                                  : report->run.complete || !run.has_waits;
    run.caveat = copy_text(comparison, run.has_waits ? diagnosis->caveat : diagnosis->verdict);
    set_time(&run, report);
    set_efficiency(&run, report);
    vector_push(&comparison->runs, run);
    add_functions(comparison, &report->functions, NULL);
    add_functions(comparison, &report->regions, "annotation");
    add_outside(comparison, &report->time);
    if (run.has_waits)
        add_waits(comparison, report);
}

void comparison_fini(struct comparison *comparison)
{
    for (size_t id = 0; id < COMPARED_LIMIT; id++) {
        VECTOR_EACH (row, &comparison->tables[id].rows)
            vector_fini(&row->runs);
        vector_fini(&comparison->tables[id].rows);
        map_fini(&comparison->tables[id].numbers);
    }
    VECTOR_EACH (text, &comparison->strings)
        free(*text);
    vector_fini(&comparison->strings);
    vector_fini(&comparison->rulings);
    vector_fini(&comparison->runs);
}
