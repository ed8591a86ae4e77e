// The sections on code: the flat profile, call paths and threads.
#include "output/parts.h"

#include <inttypes.h>
#include <math.h>

enum {
    PATH_ROWS_FACTOR = 2, // a tree needs rows for the way down too
    MAX_INDENT = 32,
};

static bool has_several_modules(const struct function_row *rows, size_t count)
{
    const char *first = NULL;
    for (size_t i = 0; i < count; i++) {
        first = first ? first : rows[i].at.module;
        if (rows[i].at.module && strcmp(rows[i].at.module, first) != 0)
            return true;
    }
    return false;
}

bool print_functions(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {
        FIGURE_HEADINGS, ">per call", ">switched out", "*name", "?under", "?module", NULL};
    if (!report->profile.count)
        return false;
    rows = at_most(report->profile.count, rows);
    print_title(page, "Flat profile", rows, report->profile.count);
    bool several_modules = has_several_modules(report->profile.items, rows);
    struct grid grid = grid_over(page, headings);
    for (const struct function_row *row = report->profile.items; rows--; row++) {
        const struct figures *figures = &row->figures;
        // Samples time the calls that events do not, as far as they reach.
        uint64_t timed = figures->calls - figures->untimed_calls;
        if (figures->total_verdict.accuracy != ACCURACY_ESTIMATE)
            timed -= figures->untraced_calls - figures->summed_calls + figures->unseen_calls;
        bool mixed = figures->samples && (figures->total_verdict.accuracy != ACCURACY_ESTIMATE ||
                                          figures->calls_accuracy == ACCURACY_AT_LEAST);
        add_figures(&grid, report, figures);
        grid_word(&grid, figures->total_exact ? MARK_NONE : MARK_ABOUT,
                  word_seconds(mixed ? NAN : figures->total_s / (double)timed));
        grid_word(&grid, mark_for(figures->switched_out_mark),
                  word_seconds(figures->switched_out_s));
        add_function_name(&grid, row);
        grid_text(&grid, row->under);
        // A function without a symbol is named after its module already.
        const char *module = several_modules ? row->at.module : NULL;
        grid_text(&grid, module && strstr(row->label, module) ? NULL : module);
    }
    grid_print(&grid);
    print_time_outside(page, &report->time);
    return true;
}

static double path_weight(const struct path_row *path)
{
    return isnan(path->total_s) ? 0 : path->total_s;
}

static int compare_paths(const void *left, const void *right)
{
    const struct path_row *a = *(const struct path_row *const *)left;
    const struct path_row *b = *(const struct path_row *const *)right;
    if (path_weight(a) != path_weight(b))
        return path_weight(a) > path_weight(b) ? -1 : 1;
    return a->id < b->id ? -1 : 1;
}

// The heaviest paths, by id. A caller is never lighter than its callee, so they make a tree.
static bool *choose_paths(const struct report *report, size_t rows)
{
    const struct path_row **order = memory_zeroed(report->paths.count, sizeof *order);
    for (size_t i = 0; i < report->paths.count; i++)
        order[i] = &report->paths.items[i];
    qsort(order, report->paths.count, sizeof *order, compare_paths);
    bool *chosen = memory_zeroed(report->paths.count + 1, sizeof *chosen);
    for (size_t i = 0; i < rows; i++)
        chosen[order[i]->id] = true;
    free(order);
    return chosen;
}

bool print_paths(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">total", ">share", ">self", ">calls", "*path", NULL};
    size_t count = report->paths.count;
    if (!count)
        return false;
    rows = at_most(count, at_most(count, rows) * PATH_ROWS_FACTOR);
    bool joined = false;
    VECTOR_EACH (path, &report->paths)
        joined |= path->workers_s > 0;
    print_title(page,
                joined ? "Call paths, with workers under the path that forked them" : "Call paths",
                rows, count);
    WEFT_SCOPED(memory_drop) bool *chosen = choose_paths(report, rows);
    struct grid grid = grid_over(page, headings);
    VECTOR_EACH (path, &report->paths) {
        if (!chosen[path->id])
            continue;
        enum mark mark = mark_for(path->total_verdict.accuracy);
        bool lacks_calls = path->lacks_calls && !path->folded;
        enum mark strays = lacks_calls ? MARK_UNBOUNDED : MARK_AT_MOST;
        grid_word(&grid, mark, word_seconds(path->total_s));
        grid_word(&grid, mark, word_percent(path->total_s / report->time.measured_s));
        grid_word(&grid, mark_for(path->self_verdict.accuracy), word_seconds(path->self_s));
        // The few calls that were traced say nothing of a path whose time is from samples.
        bool sampled = lacks_calls && (mark == MARK_ABOUT || !path->calls || path->sampled_s > 0);
        grid_word(&grid, path->has_strays ? strays : mark_unless(!lacks_calls),
                  sampled ? (struct word){""} : word_count(path->calls));
        char depth[64] = "";
        if (2 * path->depth > MAX_INDENT)
            snprintf(depth, sizeof depth, "[%s] ", word_count(path->depth).text);
        grid_printf(&grid, "%*s%s%s%s", (int)at_most(2 * path->depth, MAX_INDENT), "", depth,
                    path->label,
                    path->recursive    ? " (recursive)"
                    : path->calls_back ? " (calls back up)"
                                       : "");
    }
    grid_print(&grid);
    return true;
}

static void add_states(struct grid *grid, const struct time_row *time, const bool *shown)
{
    grid_word(grid, MARK_NONE, word_seconds(time->measured_s));
    for (size_t state = 0; state < STATE_LIMIT; state++) {
        grid_word(grid, time->estimated_states >> state & 1 ? MARK_ABOUT : MARK_NONE,
                  word_seconds(shown[state] ? time->states_s[state] : NAN));
    }
}

static void add_thread_spread(struct grid *grid, const struct report *report, const bool *shown)
{
    struct time_row min = {.measured_s = NAN}, mean = {0}, max = {0};
    for (size_t state = 0; state < STATE_LIMIT; state++)
        min.states_s[state] = NAN;
    min.estimated_states = mean.estimated_states = max.estimated_states =
        report->time.estimated_states;
    double count = (double)report->selection.threads;
    VECTOR_EACH (thread, &report->threads) {
        if (thread->helper)
            continue;
        mean.measured_s += thread->time.measured_s / count;
        for (size_t state = 0; state < STATE_LIMIT; state++)
            mean.states_s[state] += thread->time.states_s[state] / count;
        if (thread->count > 1)
            continue;
        min.measured_s = fmin(min.measured_s, thread->time.measured_s);
        max.measured_s = fmax(max.measured_s, thread->time.measured_s);
        for (size_t state = 0; state < STATE_LIMIT; state++) {
            min.states_s[state] = fmin(min.states_s[state], thread->time.states_s[state]);
            max.states_s[state] = fmax(max.states_s[state], thread->time.states_s[state]);
        }
    }
    const struct time_row *times[] = {&min, &mean, &max};
    const char *names[] = {"min", "mean", "max"};
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        grid_text(grid, names[i]);
        add_states(grid, times[i], shown);
        grid_text(grid, NULL);
    }
}

static void print_function_spread(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">min",  ">mean",  ">max", ">threads",
                                           "*name", "?under", NULL};
    size_t count = 0;
    struct grid grid = grid_over(page, headings);
    VECTOR_EACH (row, &report->profile) {
        const struct figures *figures = &row->figures;
        if (figures->threads < 2 || count++ >= rows)
            continue;
        enum mark mark = figures->spread_exact ? self_mark(figures) : MARK_ABOUT;
        grid_word(&grid, mark, word_seconds(figures->self.min_s));
        grid_word(&grid, mark, word_seconds(figures->self.mean_s));
        grid_word(&grid, mark, word_seconds(figures->self.max_s));
        grid_word(&grid, mark_unless(figures->spread_exact), word_count(figures->threads));
        add_function_name(&grid, row);
        grid_text(&grid, row->under);
    }
    if (count)
        print_title(page, "Self time a thread, where several ran the same code",
                    at_most(count, rows), count);
    grid_print(&grid);
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread_row *a = *(const struct thread_row *const *)left;
    const struct thread_row *b = *(const struct thread_row *const *)right;
    if (a->time.measured_s != b->time.measured_s)
        return a->time.measured_s > b->time.measured_s ? -1 : 1;
    return a < b ? -1 : 1;
}

static void print_found_in(struct page *page, const struct report *report,
                           const struct thread_row **threads, size_t count)
{
    bool has_title = false;
    for (size_t i = 0; i < count; i++) {
        const struct thread_row *thread = threads[i];
        if (!thread->found_in)
            continue;
        if (!has_title)
            print_title(page, "Calls that began before Weft attached; only their time since counts",
                        0, 0);
        has_title = true;
        WEFT_SCOPED(memory_drop)
        char *label =
            report->run.processes > 1
                ? memory_printf("  %s/%" PRId64 "  ",
                                word_process(thread->id.pid, thread->id.of).text, thread->id.number)
                : memory_printf("  %" PRId64 "  ", thread->id.number);
        page_paragraph(page, STYLE_PLAIN, label, "%s", thread->found_in);
    }
}

bool print_threads(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {"*thread", ">time",         ">running", ">waiting",
                                           ">I/O",    ">asleep",       ">idle",    ">overhead",
                                           ">Weft",   "?most time in", NULL};
    WEFT_SCOPED(memory_drop)
    const struct thread_row **order = memory_zeroed(report->threads.count, sizeof *order);
    size_t count = 0;
    VECTOR_EACH (thread, &report->threads)
        if (!thread->helper)
            order[count++] = thread;
    if (!count)
        return false;
    size_t shown_count = at_most(count, rows), helpers = report->threads.count - count;
    if (shown_count < count)
        qsort(order, count, sizeof *order, compare_threads);
    bool shown[STATE_LIMIT];
    for (size_t state = 0; state < STATE_LIMIT; state++)
        shown[state] = report->time.states_s[state] > 0;

    print_title(page, shown_count < count ? "Threads, longest first" : "Threads", shown_count,
                count);
    struct grid grid = grid_over(page, headings);
    for (size_t i = 0; i < shown_count; i++) {
        const struct thread_row *thread = order[i];
        const struct share_row *top = thread->functions.count ? thread->functions.items : NULL;
        add_thread_name(&grid, report, &thread->id);
        add_states(&grid, &thread->time, shown);
        grid_text(&grid, top && top->self_s > thread->time.outside_s ? top->label : NULL);
    }
    if (count > 1)
        add_thread_spread(&grid, report, shown);
    grid_print(&grid);
    if (helpers)
        page_line(page, STYLE_DIM, "Left out: %s idle helper thread%s. --thread selects them too.",
                  word_count(helpers).text, plural(helpers));
    print_found_in(page, report, order, shown_count);
    print_function_spread(page, report, rows);
    return true;
}
