// The sampled profile.
#include "output/parts.h"

#include <inttypes.h>

#define NOTABLE_CUT_SHARE 0.02

static void add_share(struct grid *grid, const struct sampled_time *time)
{
    grid_word(grid, MARK_ABOUT, word_seconds(time->time_s));
    grid_word(grid, MARK_NONE, word_percent(time->share));
    grid_printf(grid, "+-%.1f", 100 * time->share_error);
}

static void print_sample_grid(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {
        ">CPU", ">share", ">error", ">total", "*sampled function", NULL};
    const struct sampling_row *all = &report->sampling;
    bool many_cut = (double)all->cut_stacks > NOTABLE_CUT_SHARE * (double)all->samples;
    struct grid grid = grid_over(page, headings);
    for (const struct sample_row *row = report->sampled_functions.items; rows--; row++) {
        add_share(&grid, &row->self);
        grid_word(&grid, many_cut ? MARK_AT_LEAST : MARK_NONE, word_percent(row->total.share));
        grid_text(&grid, row->name);
    }
    grid_print(&grid);
    page_line(page, STYLE_DIM, "shares of %s timer samples, which cover %s of the running time",
              word_count(all->samples).text, word_percent(all->coverage).text);
}

bool print_samples(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">CPU", ">share", ">error", "*line", "*function", NULL};
    size_t count = report->sampled_functions.count;
    if (!count)
        return false;
    print_title(page, "Sampled profile", at_most(count, rows), count);
    print_sample_grid(page, report, at_most(count, rows));

    count = report->sampled_lines.count;
    rows = at_most(count, rows);
    if (rows)
        print_title(page, "Sampled source lines", rows, count);
    struct grid grid = grid_over(page, headings);
    for (const struct sample_row *row = report->sampled_lines.items; rows--; row++) {
        add_share(&grid, &row->self);
        grid_printf(&grid, "%s:%" PRIu64, basename(row->at.file), row->at.line);
        grid_text(&grid, row->name);
    }
    grid_print(&grid);
    return true;
}
