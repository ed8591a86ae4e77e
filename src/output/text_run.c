// The sections on the run itself: processes, probes and notes.
#include "output/parts.h"

#include <inttypes.h>

bool print_processes(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">rank",    ">pid",     ">parent", ">began",   ">lasted",
                                           ">threads", ">running", "<ending", "?command", NULL};
    if (!report->processes.count)
        return false;
    rows = at_most(report->processes.count, rows);
    print_title(page, "Processes", rows, report->processes.count);
    struct grid grid = grid_over(page, headings);
    for (const struct process_row *row = report->processes.items; rows--; row++) {
        grid_word(&grid, MARK_NONE, word_rank(row->of));
        grid_printf(&grid, "%" PRId64, row->pid);
        if (row->parent_pid >= 0)
            grid_printf(&grid, "%" PRId64, row->parent_pid);
        else
            grid_text(&grid, NULL);
        grid_word(&grid, MARK_NONE, word_seconds(row->begin_s));
        grid_word(&grid, MARK_NONE, word_seconds(row->end_s - row->begin_s));
        grid_word(&grid, MARK_NONE, word_count(row->threads));
        grid_word(&grid, MARK_NONE, word_seconds(row->time.states_s[STATE_RUNNING]));
        grid_text(&grid, ending_word(row->ending, row->exit_status, row->signal).text);
        grid_text(&grid, row->command && *row->command ? row->command : row->name);
    }
    grid_print(&grid);
    return true;
}

static size_t print_modules(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">functions", ">selected", ">probed", "*module", NULL};
    size_t count = 0;
    struct grid grid = grid_over(page, headings);
    VECTOR_EACH (row, &report->modules) {
        if (!row->selected || count++ >= rows)
            continue;
        grid_word(&grid, MARK_NONE, word_count(row->functions));
        grid_word(&grid, MARK_NONE, word_count(row->selected));
        grid_word(&grid, MARK_NONE, word_count(row->probed));
        grid_text(&grid, row->path);
    }
    if (count)
        print_title(page, "Probed modules", at_most(count, rows), count);
    grid_print(&grid);
    return count;
}

static void print_skipped(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {"*function", "*reason", NULL};
    rows = at_most(report->skipped.count, rows);
    print_title(page, "Functions that could not be probed", rows, report->skipped.count);
    struct grid grid = grid_over(page, headings);
    for (const struct skipped_row *row = report->skipped.items; rows--; row++) {
        grid_text(&grid, row->name);
        grid_text(&grid, row->reason);
    }
    grid_print(&grid);
}

bool print_probes(struct page *page, const struct report *report, size_t rows)
{
    size_t modules = print_modules(page, report, rows);
    if (report->skipped.count)
        print_skipped(page, report, rows);
    return modules || report->skipped.count;
}

void print_notes_from(struct page *page, const struct report *report, size_t first)
{
    if (first < report->notes.count)
        page_gap(page);
    for (size_t i = first; i < report->notes.count; i++)
        print_note(page, &report->notes.items[i]);
}

bool print_notes(struct page *page, const struct report *report, size_t rows)
{
    (void)rows;
    print_notes_from(page, report, 0);
    return report->notes.count;
}
