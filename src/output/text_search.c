// The section on the search for bottlenecks, and its lines on the first screen.
#include "output/parts.h"

#include <inttypes.h>
#include <math.h>

enum {
    FIGURES_WIDTH = 33, // of the columns before the focus
    MOST_INDENT = 8,
    SCREEN_FINDINGS = 3,
};

static const struct search_row *end_of(const struct report *report)
{
    return report->search.items + report->search.count;
}

static bool has_true_descendant(const struct report *report, const struct search_row *row)
{
    for (const struct search_row *next = row + 1; next < end_of(report) && next->depth > row->depth;
         next++)
        if (next->state == TRIAL_TRUE)
            return true;
    return false;
}

static bool has_several_trees(const struct report *report)
{
    size_t roots = 0;
    VECTOR_EACH (row, &report->search)
        roots += !row->depth;
    return roots > HYPOTHESIS_LIMIT;
}

static const char *const brief_reasons[TRIAL_STATE_LIMIT] = {
    [TRIAL_TESTING] = "testing",   [TRIAL_NO_ROOM] = "no room",       [TRIAL_TOO_MANY] = "too many",
    [TRIAL_TOO_CLOSE] = "unclear", [TRIAL_PHASE_ENDED] = "new phase", [TRIAL_RUN_ENDED] = "ended",
    [TRIAL_NO_PROBE] = "no probe", [TRIAL_NO_VISIT] = "no thread"};

// To be freed.
static char *remark_on(const struct search_row *row)
{
    if (row->state == TRIAL_NO_ROOM)
        return memory_printf(" (no room for %.2g%%)", 100 * row->predicted_cost);
    if (row->reason)
        return memory_printf(" (%s)", brief_reasons[row->state]);
    if (row->axis == AXIS_CALLS && row->operation_s > 0)
        return memory_printf(" (%s each)", word_seconds(row->operation_s).text);
    if (row->state == TRIAL_TRUE && row->operations_per_s > 0 && !row->depth)
        return memory_printf(
            " (%s a second, of %s)", word_count((uint64_t)row->operations_per_s).text,
            word_bytes(row->operation_bytes > 0 ? (uint64_t)row->operation_bytes : 0).text);
    return memory_text(row->axis == AXIS_PROCESS || row->axis == AXIS_THREAD ? " (of its own time)"
                                                                             : "");
}

static void add_row(struct grid *grid, const struct search_row *row)
{
    grid_text(grid, row->result);
    if (isfinite(row->share)) {
        grid_printf(grid, "%.0f%%", 100 * row->share);
        grid_printf(grid, "+-%.0f", ceil(100 * row->share_error));
    } else {
        grid_text(grid, NULL);
        grid_text(grid, NULL);
    }
    grid_word(grid, MARK_NONE, word_seconds(row->at_s));
    int indent = 2 * (int)at_most(row->depth, MOST_INDENT);
    bool has_kind = row->kind && row->axis != AXIS_CAUSE && row->axis != AXIS_CALLS;
    const char *name = row->axis == AXIS_NONE    ? hypothesis_title(row->is)
                       : row->axis == AXIS_CALLS ? "many small calls"
                                                 : row->name;
    WEFT_SCOPED(memory_drop) char *remark = remark_on(row);
    // Of a long path, the end says the most.
    const char *shown = name ? name : "";
    size_t used = FIGURES_WIDTH + (size_t)indent + strlen("path ... > ") + strlen(remark);
    for (const char *step; row->axis == AXIS_PATH && used + strlen(shown) > grid->page->width &&
                           (step = strstr(shown, " > "));)
        shown = step + strlen(" > ");
    grid_printf(grid, "%*s%s%s%s%s%s", indent, "", has_kind ? row->kind : "", has_kind ? " " : "",
                name && shown != name ? "... > " : "", shown, remark);
}

static bool is_unpromising(const struct search_row *row)
{
    bool was_cut_off = row->state == TRIAL_PHASE_ENDED || row->state == TRIAL_RUN_ENDED;
    return row->state == TRIAL_FALSE || (was_cut_off && row->share < row->threshold);
}

// Returns the row after the tree's last.
static const struct search_row *print_tree(struct page *page, const struct report *report,
                                           const struct search_row *first, size_t *hidden)
{
    static const char *const headings[] = {
        "<result", ">share", ">error", ">at", "*hypothesis and focus", NULL};
    bool has_hosts = report->run.hosts > 1 && first->host;
    if (has_several_trees(report))
        page_line(page, STYLE_PLAIN, "Phase %" PRIu64 "%s%s, from %s to %s", first->phase,
                  has_hosts ? " on " : "", has_hosts ? first->host : "",
                  word_seconds(first->phase_from_s).text, word_seconds(first->phase_to_s).text);
    struct grid grid = grid_over(page, headings);
    const struct search_row *row = first;
    for (; row < end_of(report) && (row == first || row->depth || row->is); row++) {
        if (page->brief && row->depth && is_unpromising(row) && !has_true_descendant(report, row))
            ++*hidden;
        else
            add_row(&grid, row);
    }
    grid_print(&grid);
    return row;
}

bool print_search(struct page *page, const struct report *report, size_t rows)
{
    if (!report->search.count)
        return false;
    print_title(page, "Search", 0, 0);
    const struct search_row *row = report->search.items;
    size_t hidden = 0;
    for (; row < end_of(report) && rows; rows--) {
        if (row > report->search.items)
            page_gap(page);
        row = print_tree(page, report, row, &hidden);
    }
    page_line(page, STYLE_DIM, "shares of the threads' time%s, with half of a 95%% interval",
              report->selection.active ? " in the whole run, not the selection" : "");
    unsigned explained = 0;
    for (const struct search_row *each = report->search.items; each < row; each++) {
        if (each->reason && !(explained >> each->state & 1))
            page_line(page, STYLE_DIM, "%s: %s", brief_reasons[each->state], each->reason);
        explained |= 1u << each->state;
    }
    if (hidden)
        page_line(page, STYLE_DIM, "%zu more under their thresholds: see --show search", hidden);
    if (row < end_of(report))
        page_line(page, STYLE_DIM, "there are more phases: see --show search --rows all");
    return true;
}

// The deepest true experiment on the way to a function. Lines, paths and threads only add to that.
static bool is_headline(const struct report *report, const struct search_row *row)
{
    if (row->state != TRIAL_TRUE)
        return false;
    const struct search_row *parent = row->parent ? &report->search.items[row->parent - 1] : NULL;
    if (parent && parent->state == TRIAL_TRUE && (parent->function || row->axis > AXIS_PATH))
        return false;
    for (const struct search_row *next = row + 1;
         !row->function && next < end_of(report) && next->depth > row->depth; next++)
        if (next->state == TRIAL_TRUE && next->parent == row->id && next->axis <= AXIS_PATH)
            return false;
    return true;
}

static double weight_of(const struct search_row *row)
{
    return row->share * (row->phase_to_s - row->phase_from_s);
}

size_t print_search_lines(struct page *page, const struct report *report)
{
    if (!report->search.count)
        return 0;
    const struct search_row *best[SCREEN_FINDINGS + 1] = {0};
    size_t deferred = 0, count = 0;
    VECTOR_EACH (row, &report->search) {
        deferred += row->reason != NULL;
        if (!is_headline(report, row))
            continue;
        size_t at = count;
        for (; at && weight_of(best[at - 1]) < weight_of(row); at--)
            best[at] = best[at - 1];
        best[at] = row;
        count += count < SCREEN_FINDINGS;
    }
    for (size_t i = 0; i < count; i++) {
        const struct search_row *row = best[i];
        WEFT_SCOPED(memory_drop)
        char *phase = memory_printf(" from %s to %s", word_seconds(row->phase_from_s).text,
                                    word_seconds(row->phase_to_s).text);
        page_paragraph(page, STYLE_DIM, i ? "         " : "Search   ", "%.0f%% +-%.0f %s: %s%s",
                       100 * row->share, ceil(100 * row->share_error), hypothesis_title(row->is),
                       row->focus, has_several_trees(report) ? phase : "");
    }
    if (!count && deferred)
        page_paragraph(page, STYLE_DIM, "Search   ",
                       "nothing found; %zu experiment%s deferred: see --show search", deferred,
                       plural(deferred));
    else if (!count)
        page_paragraph(page, STYLE_DIM, "Search   ", "no hypothesis is true");
    return count ? count : 1;
}
