// The section on user-level threads, and the first screen's lines on them.
#include "output/parts.h"

#include <inttypes.h>
#include <math.h>

#define BRIEF_ROWS 5

static void add_time(struct grid *grid, struct task_time time)
{
    grid_word(grid, mark_for(time.accuracy), word_seconds(time.time_s));
}

static void add_count(struct grid *grid, struct task_count count)
{
    grid_word(grid, mark_for(count.accuracy), word_calls(count.count, count.accuracy));
}

static void add_count_error(struct grid *grid, struct task_count count)
{
    if (count.accuracy == ACCURACY_ESTIMATE && count.count && count.error > 0)
        grid_printf(grid, "%.0f%%", ceil(100 * count.error / (double)count.count));
    else
        grid_text(grid, NULL);
}

static const char *sign_for(struct page *page, enum accuracy accuracy)
{
    page->marks_used[mark_for(accuracy)] = true;
    return mark_sign(mark_for(accuracy));
}

static struct word word_task(const struct report *report, const struct task_name *task)
{
    struct word word = {"(others)"};
    if (task->number && report->run.processes > 1 && task->pid >= 0)
        snprintf(word.text, sizeof word.text, "%.24s/%" PRIu64,
                 word_process(task->pid, task->of).text, task->number);
    else if (task->number)
        snprintf(word.text, sizeof word.text, "%" PRIu64, task->number);
    return word;
}

static void add_task(struct grid *grid, const struct report *report, const struct task_name *task)
{
    grid_printf(grid, "%s%s%s", word_task(report, task).text, task->name ? " " : "",
                task->name ? task->name : "");
}

static void add_object(struct grid *grid, const struct object_name *id)
{
    if (id->label && !strcmp(id->type, "other"))
        grid_text(grid, id->label);
    else if (id->label)
        grid_printf(grid, "%s %s", id->type, id->label);
    else
        grid_printf(grid, "(%s)", id->type);
}

void print_task_line(struct page *page, const struct report *report)
{
    const struct task_summary *summary = &report->tasks.summary;
    struct task_count count = summary->figures.count, switches = summary->figures.switches;
    if (!report->tasks.kinds.count)
        return;
    char threads[192] = "";
    if (summary->threads)
        snprintf(threads, sizeof threads, "; they had %s%s of the time of %s thread%s",
                 summary->figures.running.accuracy == ACCURACY_EXACT ? "" : "~",
                 word_percent(summary->thread_share).text, word_count(summary->threads).text,
                 plural(summary->threads));
    page_paragraph(page, STYLE_DIM, "Tasks    ", "%s%s task%s, %s%s switch%s%s",
                   sign_for(page, count.accuracy), word_calls(count.count, count.accuracy).text,
                   plural(count.count), sign_for(page, switches.accuracy),
                   word_calls(switches.count, switches.accuracy).text,
                   switches.count == 1 ? "" : "es", threads);
}

static void print_hog(struct page *page, const struct report *report)
{
    const struct task_stretch_row *top = report->tasks.stretches.items;
    const struct task_figures *all = &report->tasks.summary.figures;
    bool is_exact = top->accuracy == ACCURACY_EXACT;
    const char *worked = top->worked.function;
    if (worked && top->at.function && !strcmp(worked, top->at.function))
        worked = NULL;
    page_paragraph(
        page, STYLE_WARNING,
        "Hog: ", "%s (task %s) ran for %s%s without a yield%s%s%s%s. Tasks were ready for %s%s%s.",
        top->entry, word_task(report, &top->task).text, sign_for(page, top->accuracy),
        word_seconds(top->longest_s).text, worked ? ", mostly in " : "", worked ? worked : "",
        top->at.function ? ", until it gave way in " : "", top->at.function ? top->at.function : "",
        is_exact ? "up to " : "~",
        word_seconds(is_exact ? all->ready_max_s : all->ready.time_s).text,
        is_exact ? " at a time" : " in all");
}

void print_task_finding(struct page *page, const struct report *report)
{
    const struct task_summary *summary = &report->tasks.summary;
    const struct task_figures *all = &summary->figures;
    if (summary->finding_id == FINDING_NONE)
        return;
    if (summary->finding_id == FINDING_HOG) {
        print_hog(page, report);
        return;
    }
    char cause[192];
    if (summary->finding_id == FINDING_HELD)
        snprintf(cause, sizeof cause,
                 "For %s of that they blocked their thread, in I/O, a sleep or a lock.",
                 word_seconds(all->held_s).text);
    else if (summary->finding_id == FINDING_CROWDED)
        snprintf(cause, sizeof cause, "The scheduler had too few threads: they were %s in tasks.",
                 word_percent(summary->thread_share).text);
    else
        snprintf(cause, sizeof cause, "The scheduler's threads spent %s of their time elsewhere.",
                 word_percent(1 - summary->thread_share).text);
    page_paragraph(
        page, STYLE_WARNING, "Starved: ", "tasks waited %s%s for a thread, and ran for %s%s. %s",
        sign_for(page, all->ready.accuracy), word_seconds(all->ready.time_s).text,
        sign_for(page, all->running.accuracy), word_seconds(all->running.time_s).text, cause);
}

static void print_kinds(struct page *page, const struct report *report, size_t rows, bool in_full)
{
    static const char *const headings[] = {
        ">running",  ">+-",    ">held",     ">ready", ">blocked",  ">tasks", ">+-",
        ">inferred", ">ended", ">switches", ">+-",    ">migrated", "*entry", NULL};
    struct grid grid = grid_over(page, headings);
    for (const struct task_row *row = report->tasks.kinds.items; rows--; row++) {
        const struct task_figures *figures = &row->figures;
        bool has_error = figures->running.accuracy == ACCURACY_ESTIMATE;
        add_time(&grid, figures->running);
        grid_word(&grid, MARK_NONE,
                  word_seconds(in_full && has_error ? figures->running.error_s : NAN));
        grid_word(&grid, has_error ? MARK_ABOUT : MARK_NONE,
                  seconds_unless_zero(in_full ? figures->held_s : 0));
        add_time(&grid, figures->ready);
        add_time(&grid, figures->blocked);
        add_count(&grid, figures->count);
        add_count_error(&grid, figures->count);
        grid_word(
            &grid, MARK_NONE,
            count_unless_zero(figures->inferred < figures->count.count ? figures->inferred : 0));
        if (in_full && (figures->ended.count || figures->ended.accuracy == ACCURACY_EXACT))
            add_count(&grid, figures->ended);
        else
            grid_text(&grid, NULL);
        add_count(&grid, figures->switches);
        add_count_error(&grid, figures->switches);
        if (in_full && figures->migrations.count)
            add_count(&grid, figures->migrations);
        else
            grid_text(&grid, NULL);
        bool are_inferred = figures->inferred && figures->inferred >= figures->count.count;
        grid_printf(&grid, "%s%s", row->entry, are_inferred ? " [inferred]" : "");
    }
    grid_print(&grid);
}

void print_task_grid(struct page *page, const struct report *report, size_t rows)
{
    print_kinds(page, report, rows, false);
}

// Returns the rows to print.
static size_t begin_table(struct page *page, const char *title, size_t rows, size_t count)
{
    if (count)
        print_title(page, title, at_most(count, rows), count);
    return at_most(count, rows);
}

static void print_origins(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">tasks", "*entry", "*made by", "*at", NULL};
    size_t count = 0;
    struct grid grid = grid_over(page, headings);
    VECTOR_EACH (row, &report->tasks.origins) {
        if (!row->parent || count++ >= rows)
            continue;
        grid_word(&grid, mark_unless(row->exact), word_count(row->count));
        grid_text(&grid, row->entry);
        grid_text(&grid, row->parent);
        grid_text(&grid, row->at.label);
    }
    begin_table(page, "Where tasks were made", rows, count);
    grid_print(&grid);
}

static void print_stretches(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">longest",   ">mean",        "*task", "*entry",
                                           "*worked in", "*gave way in", NULL};
    rows =
        begin_table(page, "Longest stretches without a yield", rows, report->tasks.stretches.count);
    struct grid grid = grid_over(page, headings);
    for (const struct task_stretch_row *row = report->tasks.stretches.items; rows--; row++) {
        grid_word(&grid, mark_for(row->accuracy), word_seconds(row->longest_s));
        grid_word(&grid, mark_for(row->accuracy), word_seconds(row->total_s / (double)row->count));
        add_task(&grid, report, &row->task);
        grid_text(&grid, row->entry);
        grid_text(&grid, row->worked.function);
        grid_text(&grid, row->at.function);
    }
    grid_print(&grid);
}

static void print_waits(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">blocked", ">longest", ">waits",    ">unended",
                                           "*entry",   "*on",      "*woken by", NULL};
    rows = begin_table(page, "What tasks were blocked on", rows, report->tasks.waits.count);
    struct grid grid = grid_over(page, headings);
    for (const struct task_wait_row *row = report->tasks.waits.items; rows--; row++) {
        enum mark mark = mark_for(row->longest_accuracy);
        add_time(&grid, row->blocked);
        grid_word(&grid, mark, word_seconds(row->longest_s));
        add_count(&grid, row->waits);
        grid_word(&grid, mark, count_unless_zero(row->unfinished));
        grid_text(&grid, row->entry);
        add_object(&grid, &row->id);
        grid_text(&grid, row->waker);
    }
    grid_print(&grid);
}

static void print_runners(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {"*thread", ">time",     ">in tasks", ">share",
                                           ">held",   ">switches", NULL};
    rows = begin_table(page, "Threads that ran tasks", rows, report->tasks.threads.count);
    struct grid grid = grid_over(page, headings);
    for (const struct task_thread_row *row = report->tasks.threads.items; rows--; row++) {
        enum mark mark = mark_for(row->running.accuracy);
        add_thread_name(&grid, report, &row->id);
        grid_word(&grid, MARK_NONE, word_seconds(row->time_s));
        add_time(&grid, row->running);
        grid_word(&grid, mark, word_percent(row->share));
        grid_word(&grid, mark, seconds_unless_zero(row->held_s));
        grid_word(&grid, mark_unless(row->switches_exact), word_count(row->switches));
    }
    grid_print(&grid);
}

static void print_singles(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {"*task",     ">running",  ">ready", ">blocked",
                                           ">switches", ">migrated", "*entry", NULL};
    rows = begin_table(page, "Single tasks", rows, report->tasks.singles.count);
    struct grid grid = grid_over(page, headings);
    for (const struct task_single_row *row = report->tasks.singles.items; rows--; row++) {
        enum mark mark = row->exact ? MARK_NONE : MARK_ABOUT;
        add_task(&grid, report, &row->task);
        grid_word(&grid, mark, word_seconds(row->running_s));
        grid_word(&grid, mark, word_seconds(row->ready_s));
        grid_word(&grid, mark, word_seconds(row->blocked_s));
        grid_word(&grid, mark_unless(row->counts_exact), word_count(row->switches));
        grid_word(&grid, mark_unless(row->counts_exact), count_unless_zero(row->migrations));
        grid_text(&grid, row->entry);
    }
    grid_print(&grid);
}

static void print_values(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">count", ">sum",   ">min",   ">mean",
                                           ">max",   "*value", "*entry", NULL};
    rows = begin_table(page, "Values, by entry", rows, report->tasks.values.count);
    struct grid grid = grid_over(page, headings);
    for (const struct task_value_row *row = report->tasks.values.items; rows--; row++) {
        enum mark mark = row->exact ? MARK_NONE : MARK_ABOUT;
        grid_word(&grid, mark, word_count(row->count));
        grid_word(&grid, mark, word_real(row->sum));
        grid_word(&grid, mark, word_real(row->min));
        grid_word(&grid, mark, word_real(row->mean));
        grid_word(&grid, mark, word_real(row->max));
        grid_text(&grid, row->name);
        grid_text(&grid, row->entry);
    }
    grid_print(&grid);
}

static void print_states(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">from", ">for",      "<state",       "*thread",
                                           "*on",   "*woken by", "*gave way in", NULL};
    rows = begin_table(page, "The task's states, in order", rows, report->tasks.states.count);
    struct grid grid = grid_over(page, headings);
    for (const struct task_state_row *row = report->tasks.states.items; rows--; row++) {
        grid_printf(&grid, "%.6f s", row->begin_s);
        grid_word(&grid, row->exact ? MARK_NONE : MARK_ABOUT, word_seconds(row->duration_s));
        grid_text(&grid, row->state);
        if (row->state_id == TASK_RUNNING)
            add_thread_name(&grid, report, &row->thread);
        else
            grid_text(&grid, NULL);
        if (row->state_id == TASK_BLOCKED)
            add_object(&grid, &row->id);
        else
            grid_text(&grid, NULL);
        if (row->waker_task)
            grid_printf(&grid, "%" PRIu64 " %s", row->waker_task, row->waker);
        else
            grid_text(&grid, row->waker);
        grid_text(&grid, row->at.function);
    }
    grid_print(&grid);
}

bool print_tasks(struct page *page, const struct report *report, size_t rows)
{
    if (!report->tasks.kinds.count)
        return false;
    print_kinds(page, report,
                begin_table(page, "Tasks, by entry function", rows, report->tasks.kinds.count),
                true);
    if (!page->has_summary)
        print_task_finding(page, report);
    size_t fewer = page->brief ? BRIEF_ROWS : rows;
    print_origins(page, report, fewer);
    print_stretches(page, report, fewer);
    print_waits(page, report, rows);
    print_runners(page, report, rows);
    print_singles(page, report, fewer);
    print_values(page, report, rows);
    print_states(page, report, rows);
    return true;
}
