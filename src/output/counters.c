// The counters, as text.
#include "output/parts.h"

#include <math.h>

#define NAME_WIDTH 28 // that a table leaves for its last column
#define FIGURE_WIDTH 11

static const enum mark marks[] = {MARK_NONE, MARK_AT_LEAST, MARK_AT_MOST, MARK_ABOUT,
                                  MARK_UNBOUNDED};

static struct word figure_word(const struct metric_row *metric, double value)
{
    struct word word;
    if (metric->unit_id == UNIT_OF_SECONDS)
        return word_seconds(value);
    if (metric->unit_id == UNIT_OF_FRACTION)
        return word_percent(value);
    if (metric->unit_id == UNIT_OF_EVENTS ||
        (metric->unit_id == UNIT_OF_RATE && (value >= 10 || value == 0)))
        return word_count(value < 0x1p63 ? (uint64_t)llround(value) : INT64_MAX);
    snprintf(word.text, sizeof word.text, "%.2f", value);
    return word;
}

static void add_figure(struct grid *grid, const struct metric_row *metric,
                       const struct measure *measure)
{
    if (measure->accuracy)
        grid_word(grid, marks[measure->accuracy_id], figure_word(metric, measure->value));
    else
        grid_text(grid, NULL);
}

struct part { // the rows of one kind
    const char *title, *heading;
    bool shows_self;
    const struct counts_row *rows;
    size_t count;
};

static bool has_figures(struct part part, const struct counts_row *row, size_t first, size_t end)
{
    const struct metric_row *metrics = row->metrics.items;
    for (size_t i = first; i < end; i++)
        if (part.shows_self ? metrics[i].self.accuracy : metrics[i].total.accuracy)
            return true;
    return false;
}

// The metrics from `first` on that fit side by side. Returns the next one.
static size_t print_columns(struct page *page, const struct report *report, struct part part,
                            size_t first)
{
    const struct metric_row *names = part.rows->metrics.items;
    const char *headings[GRID_MAX_COLUMNS + 1] = {0};
    size_t end = first, width = NAME_WIDTH;
    for (; end < part.rows->metrics.count && end - first < GRID_MAX_COLUMNS - 1; end++) {
        size_t length = strlen(names[end].name);
        width += 2 + (length > FIGURE_WIDTH ? length : FIGURE_WIDTH);
        if (end > first && width > page->width)
            break;
        headings[end - first] = memory_printf(">%s", names[end].name);
    }
    headings[end - first] = part.heading;
    struct grid grid = grid_over(page, headings);
    for (const struct counts_row *row = part.rows; row < part.rows + part.count; row++) {
        if (first && !has_figures(part, row, first, end))
            continue;
        for (const struct metric_row *metric = row->metrics.items + first;
             metric < row->metrics.items + end; metric++)
            add_figure(&grid, metric, part.shows_self ? &metric->self : &metric->total);
        if (row->place == COUNTS_OF_THREAD)
            add_thread_name(&grid, report, &row->thread);
        else
            grid_text(&grid, row->label);
    }
    grid_print(&grid);
    for (size_t i = 0; i < end - first; i++)
        free((char *)headings[i]);
    return end;
}

static void print_part(struct page *page, const struct report *report, struct part part,
                       size_t rows)
{
    if (part.title)
        print_title(page, part.title, at_most(part.count, rows), part.count);
    part.count = at_most(part.count, rows);
    for (size_t first = 0; first < part.rows->metrics.count;) {
        if (first || !part.title)
            page_gap(page);
        first = print_columns(page, report, part, first);
    }
}

static int by_total(const void *left, const void *right)
{
    double a = ((const struct counts_row *)left)->metrics.items->total.value;
    double b = ((const struct counts_row *)right)->metrics.items->total.value;
    return (a < b) - (a > b);
}

static void print_place(struct page *page, const struct report *report, enum count_place place,
                        size_t rows)
{
    static const struct {
        const char *self, *total, *heading;
    } words[] = {
        [COUNTS_OF_FUNCTION] = {"Counters by function, self", "Counters by function, total",
                                "*function"},
        [COUNTS_OF_ANNOTATION] = {"Counters by region, self", "Counters by region, total",
                                  "*region"},
        [COUNTS_OF_CONSTRUCT] = {"Counters by construct, self", "Counters by construct, total",
                                 "*construct"},
        [COUNTS_OF_TASKS] = {NULL, "Counters by entry of tasks", "*entry"},
        [COUNTS_OF_THREAD] = {"Counters by thread, outside every function and region",
                              "Counters by thread, total", "*thread"},
    };
    VECTOR(struct counts_row) chosen = {0};
    VECTOR_EACH (row, &report->counts)
        if (row->place == place)
            vector_push(&chosen, *row);
    struct part self = {words[place].self, words[place].heading, true, chosen.items, chosen.count};
    struct part total = {words[place].total, self.heading, false, chosen.items, chosen.count};
    bool self_leads = place == COUNTS_OF_FUNCTION;
    if (chosen.count)
        print_part(page, report, self_leads ? self : total, rows);
    if (chosen.count && !page->brief && self.title) {
        if (self_leads)
            vector_sort(&chosen, by_total);
        print_part(page, report, self_leads ? total : self, rows);
    }
    vector_fini(&chosen);
}

static void print_remarks(struct page *page, const struct report *report)
{
    const struct counts_row *run = report->counts.items;
    size_t untraced = 0;
    VECTOR_EACH (row, &report->counts)
        untraced += row->lacks_calls;
    if (untraced)
        page_paragraph(page, STYLE_DIM, "Note: ",
                       "some calls of %s of these functions and regions were not traced. Their "
                       "counts are in the self figures of the nearest traced caller.",
                       word_count(untraced).text);
    if (run->running < 1)
        page_paragraph(page, STYLE_DIM, "Note: ",
                       "the events had the hardware for %s of the time, and are scaled up.",
                       word_percent(run->running).text);
    if (run->metrics.items->total.accuracy_id != ACCURACY_EXACT && run->coverage < 0.999)
        page_paragraph(page, STYLE_DIM, "Note: ", "readings cover %s of the threads' time.",
                       word_percent(run->coverage).text);
    VECTOR_EACH (counter, &report->counters)
        if (counter->modes && !strcmp(counter->modes, "user")) {
            page_paragraph(page, STYLE_DIM, "Note: ",
                           "an event with :u leaves out what happens inside system calls.");
            break;
        }
}

static struct part run_part(const struct report *report, const char *title)
{
    return (struct part){title, "*", false, report->counts.items, 1};
}

void print_run_counters(struct page *page, const struct report *report)
{
    if (report->counts.count)
        print_part(page, report, run_part(report, NULL), 1);
}

bool print_counters(struct page *page, const struct report *report, size_t rows)
{
    if (!report->counts.count)
        return false;
    print_part(page, report, run_part(report, "Counters, over all threads"), 1);
    for (enum count_place place = COUNTS_OF_FUNCTION; place <= COUNTS_OF_THREAD; place++)
        print_place(page, report, place, rows);
    print_remarks(page, report);
    return true;
}
