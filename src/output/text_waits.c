// The sections on what threads waited for: locks, other objects and I/O.
#include "output/parts.h"

#include <inttypes.h>
#include <math.h>

enum {
    DETAILED_LOCKS = 3,
    DETAIL_ROWS = 3,
    BRIEF_LOCKS = 3, // shown even though no thread waited for them
};

static void add_object_name(struct grid *grid, const struct report *report,
                            const struct object_name *id)
{
    if (report->run.processes > 1 && id->pid >= 0)
        grid_text(grid, word_process(id->pid, id->of).text);
    else
        grid_text(grid, NULL);
    grid_printf(grid, "%s %s", id->type, id->label);
}

void print_lock_grid(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">waited",    ">longest",   ">held",    ">taken",
                                           ">contended", ">failed",    ">unended", ">process",
                                           "*lock",      "?mostly at", NULL};
    struct grid grid = grid_over(page, headings);
    for (const struct lock_row *row = report->locks.items; rows--; row++) {
        bool estimated = isfinite(row->hold_s) && isfinite(row->hold_coverage);
        enum mark mark = mark_unless(row->waits_exact);
        enum mark scaled = mark_estimate(row->waits_exact, row->unseen.count_error);
        grid_word(&grid, scaled, word_seconds(row->wait_s));
        grid_word(&grid, mark, seconds_unless_zero(row->wait_max_s));
        grid_word(&grid, estimated ? MARK_ABOUT : mark_unless(row->hold_exact),
                  word_seconds(isfinite(row->hold_s) ? row->hold_s : row->hold_traced_s));
        grid_word(&grid, mark_estimate(row->acquisitions_exact, row->acquisitions_error),
                  word_count(row->acquisitions));
        grid_word(&grid, scaled, word_count(row->contended));
        grid_word(&grid, mark, count_unless_zero(row->failed));
        grid_word(&grid, MARK_NONE, count_unless_zero(row->unfinished));
        add_object_name(&grid, report, &row->id);
        grid_text(&grid, row->sites.count ? row->sites.items[0].at.label : NULL);
    }
    grid_print(&grid);
}

static int compare_holds(const void *left, const void *right)
{
    const struct site_row *a = left, *b = right;
    return (a->hold_s < b->hold_s) - (a->hold_s > b->hold_s);
}

static void add_detail(struct grid *grid, enum mark mark, double time_s, uint64_t count,
                       const char *what)
{
    grid_word(grid, mark, word_seconds(time_s));
    grid_word(grid, mark, word_count(count));
    grid_text(grid, what);
}

static void add_site(struct grid *grid, const struct location *at)
{
    if (at->label && !at->line)
        grid_printf(grid, "%s (0x%" PRIx64 ")", at->label, at->address);
    else
        grid_text(grid, at->label ? at->label : "(unknown)");
}

static void print_lock_detail(struct page *page, const struct report *report,
                              const struct lock_row *lock, size_t rows)
{
    static const char *const headings[] = {">time", ">count", "<what", "*where", NULL};
    page_gap(page);
    page_line(page, STYLE_BOLD, "Contention on %s %s", lock->id.type, lock->id.label);
    struct grid grid = grid_over(page, headings);
    size_t count = lock->sites.count;
    for (size_t i = 0; i < at_most(count, rows) && lock->sites.items[i].waits; i++) {
        const struct site_row *site = &lock->sites.items[i];
        add_detail(&grid, mark_unless(lock->waits_exact), site->wait_s, site->waits, "waited in");
        add_site(&grid, &site->at);
    }
    for (size_t i = 0; i < at_most(lock->holders.count, rows); i++) {
        const struct holder_row *holder = &lock->holders.items[i];
        add_detail(&grid, mark_unless(lock->waits_exact), holder->wait_s, holder->waits,
                   "waited for thread");
        if (holder->id.number < 0)
            grid_text(&grid, "(unknown)");
        else
            add_thread_name(&grid, report, &holder->id);
    }
    WEFT_SCOPED(memory_drop) struct site_row *sites = memory_zeroed(count, sizeof *sites);
    for (size_t i = 0; i < count; i++)
        sites[i] = lock->sites.items[i];
    qsort(sites, count, sizeof *sites, compare_holds);
    for (size_t i = 0; i < at_most(count, rows) && sites[i].hold_s > 0; i++) {
        add_detail(&grid, mark_unless(lock->hold_exact), sites[i].hold_s, sites[i].holds,
                   "held from");
        add_site(&grid, &sites[i].at);
    }
    grid_print(&grid);
}

static void print_other_waits(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">waited",    ">longest", ">waits",   ">failed",
                                           ">notified",  ">unended", ">process", "*object",
                                           "?mostly at", NULL};
    rows = at_most(report->waits.count, rows);
    while (page->brief && rows && !report->waits.items[rows - 1].waits)
        rows--;
    if (!rows)
        return;
    print_title(page, "Other waits", rows, report->waits.count);
    struct grid grid = grid_over(page, headings);
    for (const struct wait_row *row = report->waits.items; rows--; row++) {
        enum mark mark = mark_unless(row->waits_exact);
        enum mark scaled = mark_estimate(row->waits_exact, row->unseen.count_error);
        grid_word(&grid, scaled, word_seconds(row->wait_s));
        grid_word(&grid, mark, seconds_unless_zero(row->wait_max_s));
        grid_word(&grid, scaled, word_count(row->waits));
        grid_word(&grid, mark, count_unless_zero(row->failed));
        grid_word(&grid, mark_estimate(row->notifies_exact, row->notifies_error),
                  count_unless_zero(row->notifies));
        grid_word(&grid, MARK_NONE, count_unless_zero(row->unfinished));
        add_object_name(&grid, report, &row->id);
        grid_text(&grid, row->sites.count ? row->sites.items[0].at.label : NULL);
    }
    grid_print(&grid);
}

bool print_locks(struct page *page, const struct report *report, size_t rows)
{
    size_t count = report->locks.count;
    bool all = rows == SIZE_MAX;
    size_t shown = at_most(count, rows);
    while (page->brief && shown > BRIEF_LOCKS && report->locks.items[shown - 1].wait_s == 0)
        shown--;
    if (count)
        print_title(page, "Locks", shown, count);
    print_lock_grid(page, report, shown);
    for (size_t i = 0; i < at_most(count, all ? rows : at_most(rows, DETAILED_LOCKS)); i++) {
        const struct lock_row *lock = &report->locks.items[i];
        if (lock->wait_s > (all ? 0 : NOTABLE_SHARE * report->time.measured_s))
            print_lock_detail(page, report, lock, all ? rows : DETAIL_ROWS);
    }
    print_other_waits(page, report, rows);
    return count || report->waits.count;
}

static void print_files(struct page *page, const struct communication *all, size_t rows)
{
    static const char *const headings[] = {">time",   ">opened",  ">reads", ">read",
                                           ">writes", ">written", "*file",  NULL};
    rows = at_most(all->files.count, rows);
    print_title(page, "Files that ranks opened together", rows, all->files.count);
    struct grid grid = grid_over(page, headings);
    for (const struct file_row *row = all->files.items; rows--; row++) {
        enum mark mark = mark_unless(row->exact);
        grid_word(&grid, mark, seconds_unless_zero(row->total_s));
        grid_word(&grid, MARK_NONE, count_unless_zero(row->opens));
        grid_word(&grid, mark, count_unless_zero(row->reads));
        grid_word(&grid, mark, bytes_unless_zero(row->read_bytes));
        grid_word(&grid, mark, count_unless_zero(row->writes));
        grid_word(&grid, mark, bytes_unless_zero(row->written_bytes));
        grid_text(&grid, row->name ? row->name : "(others)");
    }
    grid_print(&grid);
}

bool print_io(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">time", ">calls", ">read", ">written", "*call", NULL};
    if (!report->io.count)
        return false;
    size_t shown = at_most(report->io.count, rows);
    print_title(page, "I/O", shown, report->io.count);
    struct grid grid = grid_over(page, headings);
    for (const struct io_row *row = report->io.items; shown--; row++) {
        enum mark mark = mark_estimate(row->sums_exact, row->total_error_s);
        grid_word(&grid, mark, word_seconds(row->total_s));
        grid_word(&grid, mark_estimate(row->calls_exact, row->total_error_s),
                  word_count(row->calls));
        grid_word(&grid, mark,
                  row->reads || row->read_bytes ? word_bytes(row->read_bytes) : (struct word){""});
        grid_word(&grid, mark,
                  row->writes || row->written_bytes ? word_bytes(row->written_bytes)
                                                    : (struct word){""});
        grid_text(&grid, row->name);
    }
    grid_print(&grid);
    if (report->communication.files.count)
        print_files(page, &report->communication, rows);
    return true;
}
