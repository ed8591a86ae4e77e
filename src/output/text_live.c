// Where the threads stand, deadlocks, and what the user changed while the run went on.
#include "output/parts.h"

#include <math.h>

#define MOST_SUMMARY_HOPS 4
#define INDENT "         "

const char *stance_label(const struct stance_row *row)
{
    static const char *const labels[STANCE_STATE_LIMIT] = {
        "", "running", "waiting", "polling", "ready", "idle", "I/O", "asleep", "stopped"};
    return row->stuck ? "stuck" : labels[row->state_id];
}

size_t print_deadlock(struct page *page, const struct report *report, size_t most_hops)
{
    const struct standstill *standstill = &report->standstill;
    if (standstill->deadlock_id < DEADLOCK_POSSIBLE)
        return 0;
    bool is_certain = standstill->deadlock_id == DEADLOCK_CERTAIN;
    size_t cycles = standstill->cycles.count, told = 0;
    page_paragraph(page, STYLE_ALARM, is_certain ? "Deadlock " : "Hung?    ",
                   "%s of %s %s%s for at least %s%s", word_count(standstill->stuck).text,
                   word_count(standstill->stances.count).text,
                   report->tasks.kinds.count ? "threads and tasks" : "threads",
                   !is_certain ? ": seemingly stuck" : ": stuck",
                   word_seconds(standstill->for_s).text,
                   cycles > 1 ? ". There are several cycles:"
                   : cycles   ? ". The cycle:"
                              : ":");
    if (!cycles)
        page_paragraph(page, STYLE_PLAIN, INDENT, "%s", standstill->text);
    size_t hops = 0;
    VECTOR_EACH (cycle, &standstill->cycles) {
        char label[16];
        snprintf(label, sizeof label, "%7u: ", (unsigned)cycle->number);
        hops += cycle->members.count;
        for (size_t i = 0; i < cycle->members.count && told < most_hops; i++, told++)
            page_paragraph(page, STYLE_DIM, cycles > 1 && !i ? label : INDENT, "%s",
                           standstill->stances.items[cycle->members.items[i]].in_cycle);
    }
    if (told < hops)
        page_line(page, STYLE_DIM, INDENT "and %zu more: weft report --show stances", hops - told);
    return 2 + 2 * told;
}

size_t print_deadlock_lines(struct page *page, const struct report *report)
{
    return print_deadlock(page, report, MOST_SUMMARY_HOPS);
}

static void print_stance(struct page *page, const struct stance_row *row)
{
    char lasted[80] = "";
    if (row->for_s > 0)
        snprintf(lasted, sizeof lasted, " for %s%s", mark_sign(MARK_AT_LEAST),
                 word_seconds(row->for_s).text);
    page_line(page, row->stuck ? STYLE_WARNING : STYLE_PLAIN, "%s: %s%s%s%s%s%s", row->label,
              stance_label(row), lasted, row->call ? " in " : "", row->call ? row->call : "",
              !row->at.label ? ""
              : row->call    ? " at "
                             : " in ",
              row->at.label ? row->at.label : "");
    if (row->waits_for)
        page_paragraph(page, STYLE_DIM, "    for  ", "%s%s", row->waits_for,
                       row->timed ? ", with a time limit" : "");
    if (row->path && strstr(row->path, " > "))
        page_paragraph(page, STYLE_DIM, "    path ", "%s", row->path);
}

void print_stance_list(struct page *page, const struct report *report, size_t rows)
{
    for (size_t i = 0; i < rows && i < report->standstill.stances.count; i++)
        print_stance(page, &report->standstill.stances.items[i]);
}

bool print_stances(struct page *page, const struct report *report, size_t rows)
{
    const struct standstill *standstill = &report->standstill;
    if (!standstill->stances.count || (page->brief && !report->run.live && !standstill->waiting))
        return false;
    size_t hops = 0;
    VECTOR_EACH (cycle, &standstill->cycles)
        hops += cycle->members.count;
    if (standstill->deadlock_id >= DEADLOCK_POSSIBLE &&
        (!page->has_summary || hops > MOST_SUMMARY_HOPS)) {
        page_gap(page);
        print_deadlock(page, report, rows);
    }
    rows = at_most(standstill->stances.count, rows);
    print_title(page,
                report->run.live ? "Where each thread is now" : "Where each thread was at the end",
                rows, standstill->stances.count);
    print_stance_list(page, report, rows);
    return true;
}

void print_controls(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">at", "<change", "*functions", NULL};
    size_t count = report->controls.count;
    if (!count)
        return;
    rows = at_most(count, rows);
    print_title(page, "Changed while it ran", rows, count);
    struct grid grid = grid_over(page, headings);
    for (const struct control_row *row = report->controls.items + count - rows; rows--; row++) {
        grid_word(&grid, MARK_NONE, word_seconds(row->at_s));
        if (isfinite(row->budget))
            grid_printf(&grid, "budget %g%%", 100 * row->budget);
        else
            grid_printf(&grid, "%s%s", row->pattern ? "probes " : "", row->request);
        grid_text(&grid, row->pattern);
    }
    grid_print(&grid);
}
