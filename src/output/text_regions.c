// The section on parallel regions, the other constructs, and the program's own regions and values.
#include "output/parts.h"

#include <inttypes.h>
#include <math.h>

static double member_time_s(const struct parallel_row *row)
{
    double sum_s = 0;
    for (size_t state = 0; state < STATE_LIMIT; state++)
        sum_s += row->states_s[state];
    return sum_s;
}

void print_parallel_grid(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {
        ">wall", ">count", ">team", ">balance", ">running", ">nested", "*parallel region", NULL};
    struct grid grid = grid_over(page, headings);
    for (const struct parallel_row *row = report->parallel_regions.items; rows--; row++) {
        enum mark sampled = row->times_exact ? MARK_NONE : MARK_ABOUT;
        grid_word(&grid, mark_estimate(row->times_exact, row->total_error_s),
                  word_seconds(row->total_s));
        grid_word(&grid, mark_estimate(row->count_exact, row->count_error), word_count(row->count));
        if (row->team_min == row->team_max)
            grid_word(&grid, MARK_NONE, count_unless_zero(row->team_max));
        else
            grid_printf(&grid, "%" PRIu64 "-%" PRIu64, row->team_min, row->team_max);
        grid_word(&grid, sampled, word_percent(row->load_balance));
        grid_word(&grid, sampled, word_percent(row->states_s[STATE_RUNNING] / member_time_s(row)));
        grid_word(&grid, MARK_NONE, count_unless_zero(row->nested_count));
        add_under(&grid, row->at.label ? row->at.label : row->name, row->under);
    }
    grid_print(&grid);
}

static void print_spread_rows(struct page *page, const function_rows *table, size_t rows,
                              const char *title, const char *heading)
{
    const char *const headings[] = {">total", ">self",   ">count", ">threads", ">min",
                                    ">max",   ">chunks", heading,  NULL};
    if (!table->count)
        return;
    rows = at_most(table->count, rows);
    print_title(page, title, rows, table->count);
    struct grid grid = grid_over(page, headings);
    for (const struct function_row *row = table->items; rows--; row++) {
        const struct figures *figures = &row->figures;
        enum mark mark = total_mark(figures);
        enum mark spread = figures->spread_exact ? mark : MARK_ABOUT;
        bool several = figures->threads > 1;
        grid_word(&grid, mark, word_seconds(figures->total_s));
        grid_word(&grid, self_mark(figures), word_seconds(figures->self_s));
        grid_word(&grid, calls_mark(figures), word_count(figures->calls));
        grid_word(&grid, mark_unless(figures->spread_exact), count_unless_zero(figures->threads));
        grid_word(&grid, spread, word_seconds(several ? figures->total.min_s : NAN));
        grid_word(&grid, spread, word_seconds(several ? figures->total.max_s : NAN));
        grid_word(&grid, mark_unless(row->work_exact), count_unless_zero(row->chunks));
        add_under(&grid, row->label, row->under);
    }
    grid_print(&grid);
}

static void print_values(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">count", ">min",        ">mean",  ">max",
                                           ">last",  ">not finite", "*value", NULL};
    if (!report->values.count)
        return;
    rows = at_most(report->values.count, rows);
    print_title(page, "Values", rows, report->values.count);
    struct grid grid = grid_over(page, headings);
    for (const struct value_row *row = report->values.items; rows--; row++) {
        enum mark of_the_rest = row->exact ? MARK_NONE : MARK_ABOUT;
        grid_word(&grid, mark_unless(row->exact), word_count(row->count));
        grid_word(&grid, of_the_rest, word_real(row->min));
        grid_word(&grid, of_the_rest, word_real(row->mean));
        grid_word(&grid, of_the_rest, word_real(row->max));
        grid_word(&grid, of_the_rest, word_real(row->last));
        grid_word(&grid, mark_unless(row->exact), count_unless_zero(row->not_finite));
        grid_text(&grid, row->name);
    }
    grid_print(&grid);
}

bool print_regions(struct page *page, const struct report *report, size_t rows)
{
    size_t parallel = report->parallel_regions.count;
    if (parallel)
        print_title(page, "Parallel regions", at_most(parallel, rows), parallel);
    print_parallel_grid(page, report, at_most(parallel, rows));
    print_spread_rows(page, &report->constructs, rows, "Other constructs", "*construct");
    print_spread_rows(page, &report->regions, rows, "Annotated regions", "*region");
    print_values(page, report, rows);
    return parallel || report->constructs.count || report->regions.count || report->values.count;
}
