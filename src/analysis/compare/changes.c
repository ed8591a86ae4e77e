// Works out how each figure changed from the first run, and how the runs scale.
#include "analysis/compare/compare.h"
#include "analysis/pass.h"

#define ROUNDING 1e-12 // of a figure, from adding it up in another order

static const char *const trend_words[] = {
    [TREND_SAME] = "same",
    [TREND_MORE] = "more",
    [TREND_LESS] = "less",
    [TREND_WITHIN_ERROR] = "within_error",
    [TREND_INCOMPLETE] = "incomplete",
};

// A program that gives up early leaves a whole recording of a short run.
static void find_failures(struct comparison *comparison)
{
    bool all_alike = true;
    VECTOR_EACH (run, &comparison->runs)
        all_alike &= run->exit_status == comparison->runs.items->exit_status;
    VECTOR_EACH (run, &comparison->runs) {
        if (!run->problem && run->exit_status > 0 && !all_alike)
            run->problem =
                comparison_keep(comparison, memory_printf("the program exited with status %d",
                                                          (int)run->exit_status));
        run->complete = !run->problem;
        run->has_all_events &= run->complete;
    }
}

static void choose_focus(struct comparison *comparison, bool weak)
{
    const struct compared_run *runs = comparison->runs.items;
    bool differ = weak;
    double furthest = -1;
    for (size_t i = 1; i < comparison->runs.count; i++) {
        bool has_ranks = runs[i].ranks > 1 || runs->ranks > 1; // one rank is as good as none
        differ |= (has_ranks && runs[i].ranks != runs->ranks) || runs[i].threads != runs->threads;
        double ratio = (double)runs[i].workers / (double)runs->workers;
        double distance = runs[i].complete ? fmax(ratio, 1 / ratio) : 0;
        if (!(distance < furthest)) {
            furthest = distance;
            comparison->focus = i;
        }
    }
    if (differ)
        comparison->scaling = weak ? "weak" : "strong";
    else
        comparison->focus = comparison->runs.count - 1;
}

static void admit_lack(struct amount *amount, double lack_s)
{
    amount->low_s = fmax(amount->low_s, 0);
    amount->high_s += lack_s;
    if (isinf(lack_s) && amount->accuracy != ACCURACY_UNBOUNDED)
        amount->accuracy = accuracy_of(false, true, amount->accuracy == ACCURACY_AT_MOST);
    else if (lack_s > 0 && amount->accuracy == ACCURACY_EXACT)
        amount->accuracy = ACCURACY_ESTIMATE;
}

// A change counts only if the two error bars do not meet. `growth` is what is expected of it.
static void set_change(struct amount *after, const struct amount *before, double growth,
                       bool are_whole)
{
    after->before_s = after == before ? NAN : growth * before->seconds;
    after->change_s = after->seconds - after->before_s;
    bool is_same = fabs(after->change_s) <= ROUNDING * after->seconds;
    after->change_s = is_same ? 0 : after->change_s;
    after->change = is_same ? 0 : after->change_s / after->before_s;
    if (isnan(after->change_s))
        after->trend = TREND_NONE;
    else if (after->change_s > 0 && after->low_s > growth * before->high_s)
        after->trend = TREND_MORE;
    else if (after->change_s < 0 && after->high_s < growth * before->low_s)
        after->trend = TREND_LESS;
    else if (!are_whole)
        after->trend = TREND_INCOMPLETE;
    else
        after->trend = is_same ? TREND_SAME : TREND_WITHIN_ERROR;
    after->verdict = trend_words[after->trend];
}

static double work_growth(const struct comparison *comparison, const struct compared_run *run,
                          bool weak)
{
    return weak ? (double)run->workers / (double)comparison->runs.items->workers : 1;
}

static double wait_lack_s(const struct compared_run *run)
{
    return run->has_all_events ? run->unseen_wait_s : INFINITY;
}

static void conclude_run(struct comparison *comparison, struct compared_run *run, bool weak)
{
    const struct compared_run *first = comparison->runs.items;
    bool are_whole = first->complete && run->complete;
    bool have_events = first->has_all_events && run->has_all_events;
    double growth = work_growth(comparison, run, weak);
    admit_lack(&run->time, run->complete ? 0 : INFINITY);
    admit_lack(&run->net, run->complete ? 0 : INFINITY);
    admit_lack(&run->waiting, wait_lack_s(run));
    set_change(&run->time, &first->time, 1, are_whole);
    set_change(&run->net, &first->net, 1, are_whole);
    set_change(&run->waiting, &first->waiting, growth, have_events);

    const struct efficiency_row *then = &first->efficiency, *now = &run->efficiency;
    double work = have_events ? growth : NAN; // a part of a run has less work, and is no better
    run->speedup = are_whole ? growth * first->time.seconds / run->time.seconds : NAN;
    run->ideal_speedup = work_growth(comparison, run, true);
    run->computation_scalability = work * then->useful_s / now->useful_s;
    run->global_efficiency = now->parallel * run->computation_scalability;
    run->instruction_scalability = work * then->instructions / now->instructions;
    run->ipc_scalability = now->ipc / then->ipc;
    run->frequency_scalability = now->frequency_hz / then->frequency_hz;
}

static void conclude_cell(const struct comparison *comparison, struct compared_row *row,
                          size_t index, bool is_wait, bool weak)
{
    const struct compared_run *first = comparison->runs.items, *run = first + index;
    struct compared_cell *cell = &row->runs.items[index], *before = row->runs.items;
    double growth = work_growth(comparison, run, weak);
    bool are_whole =
        is_wait ? first->has_all_events && run->has_all_events : first->complete && run->complete;
    if (is_wait && !run->has_waits)
        cell->time = run->waiting; // which is not measured
    admit_lack(&cell->time, is_wait ? wait_lack_s(run) : run->complete ? 0 : INFINITY);
    admit_lack(&cell->total, run->complete ? 0 : INFINITY);
    set_change(&cell->time, &before->time, growth, are_whole);
    set_change(&cell->total, &before->total, growth, are_whole);
    bool scales = comparison->scaling && are_whole;
    cell->scalability = scales ? growth * before->time.seconds / cell->time.seconds : NAN;
    cell->lost_s = scales ? cell->time.change_s / (double)run->workers : NAN;
}

static int compare_rows(const void *left, const void *right)
{
    const struct compared_row *a = left, *b = right;
    int sign = compare_descending(fabs(a->focus.time.change_s), fabs(b->focus.time.change_s));
    sign = sign ? sign : compare_descending(a->focus.time.seconds, b->focus.time.seconds);
    sign = sign ? sign : compare_texts(a->name, b->name);
    return sign ? sign : compare_texts(a->kind, b->kind);
}

// What a run lacks is new or has vanished only if the run would have shown it.
static bool shows_all(const struct compared_run *run, bool is_wait)
{
    return is_wait ? run->has_waits && run->has_all_events : run->complete;
}

static void conclude_table(struct comparison *comparison, enum compared_table id, bool weak)
{
    const struct compared_run *runs = comparison->runs.items;
    bool is_wait = id != COMPARED_FUNCTIONS;
    VECTOR_EACH (row, &comparison->tables[id].rows) {
        vector_extend(&row->runs, comparison->runs.count);
        for (size_t i = 0; i < row->runs.count; i++)
            conclude_cell(comparison, row, i, is_wait, weak);
        row->focus = row->runs.items[comparison->focus];
        if (row->focus.present && !row->runs.items->present && shows_all(runs, is_wait))
            row->status = "new";
        if (!row->focus.present && row->runs.items->present &&
            shows_all(&runs[comparison->focus], is_wait))
            row->status = "vanished";
    }
    map_fini(&comparison->tables[id].numbers);
    vector_sort(&comparison->tables[id].rows, compare_rows);
}

void comparison_conclude(struct comparison *comparison, bool weak)
{
    comparison->passed = true;
    find_failures(comparison);
    choose_focus(comparison, weak);
    VECTOR_EACH (run, &comparison->runs)
        conclude_run(comparison, run, weak);
    for (size_t id = 0; id < COMPARED_LIMIT; id++)
        conclude_table(comparison, id, weak);
}
