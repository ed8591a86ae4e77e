// The section on Weft's own cost, and the first screen's lines on it.
#include "output/parts.h"

#include <inttypes.h>
#include <math.h>

enum {
    BRIEF_ROWS = 5,
    MAX_INTERVALS = 10,
    INTERVAL_WIDTH = 9,
    MAX_THREAD_SOURCES = 4,
};

static const char *const source_labels[COST_SOURCE_LIMIT] = {
    "traced calls",    "counted calls", "runtime calls", "samples",   "counters",
    "changing probes", "start-up",      "monitor",       "finishing",
};

// A small cost keeps a digit that is not zero.
struct word word_cost(double fraction)
{
    struct word word = word_percent(fraction);
    if (fraction > 0 && fraction < 0.00005)
        word = (struct word){"<0.01%"};
    else if (fraction > 0 && fraction < 0.001)
        snprintf(word.text, sizeof word.text, "%.2f%%", fraction * 100);
    else if (fraction >= 1 && isfinite(fraction))
        snprintf(word.text, sizeof word.text, "%.0f%%", fraction * 100);
    return word;
}

// Why the run is over its budget. The sources are in order of their delay.
static void print_excuse(struct page *page, const struct cost_row *cost)
{
    double fixed_s = 0, rest = cost->observed - cost->fixed;
    const struct source_row *largest = NULL; // of the rest
    VECTOR_EACH (source, &cost->sources)
        if (source->id == COST_START_UP || source->id == COST_FINISH)
            fixed_s += source->delay_s;
        else if (!largest)
            largest = source;
    if (rest <= cost->budget)
        page_paragraph(page, STYLE_DIM, "         ",
                       "Start-up and finishing put it over the budget: they took %s, and the rest "
                       "cost %s",
                       word_seconds(fixed_s).text, word_cost(rest).text);
    else if (cost->fixed > rest)
        page_paragraph(page, STYLE_DIM, "         ",
                       "Most of it is start-up and finishing, which took %s",
                       word_seconds(fixed_s).text);
    else if (largest && isfinite(rest))
        page_paragraph(page, STYLE_DIM, "         ",
                       "Over the budget: %s %s, start-up and finishing %s; see --show cost",
                       source_labels[largest->id], word_cost(largest->slowdown).text,
                       word_cost(cost->fixed).text);
}

void print_cost_lines(struct page *page, const struct cost_row *cost)
{
    char budget[64] = "no budget", predicted[64] = "";
    if (isfinite(cost->last_budget))
        snprintf(budget, sizeof budget, "budget %.3g%% on average, %g%% at last",
                 cost->budget * 100, cost->last_budget * 100);
    else if (isfinite(cost->budget))
        snprintf(budget, sizeof budget, "budget %g%%", cost->budget * 100);
    if (isfinite(cost->predicted))
        snprintf(predicted, sizeof predicted, "predicted %s, ", word_cost(cost->predicted).text);
    bool over = cost->observed > cost->budget;
    if (isfinite(cost->observed))
        page_paragraph(page, over ? STYLE_WARNING : STYLE_DIM, "Cost     ",
                       "Weft added an estimated %s (%s%s)", word_cost(cost->observed).text,
                       predicted, budget);
    else
        page_paragraph(page, STYLE_DIM, "Cost     ", "not known (%s)", budget);
    if (over)
        print_excuse(page, cost);
}

static void print_sources(struct page *page, const struct report *report)
{
    static const char *const headings[] = {">slowdown", ">delay", ">in threads", "<spent on", NULL};
    const struct cost_row *cost = &report->cost;
    print_title(page,
                report->selection.active ? "Estimated cost of the whole run" : "Estimated cost", 0,
                0);
    struct grid grid = grid_over(page, headings);
    VECTOR_EACH (source, &cost->sources) {
        grid_word(&grid, MARK_NONE, word_cost(source->slowdown));
        grid_word(&grid, MARK_NONE, word_seconds(source->delay_s));
        grid_word(&grid, MARK_NONE, seconds_unless_zero(source->time_s));
        grid_text(&grid, source_labels[source->id]);
    }
    grid_print(&grid);
    const struct price_row *prices = &cost->prices;
    if (isfinite(prices->inside_s))
        page_paragraph(
            page, STYLE_DIM, "Prices: ",
            "%s a traced call, %.1f ns a counted one, %s a runtime's event, %s a "
            "sample%s. Times in this report have %s of that taken out.",
            word_seconds(prices->inside_s + prices->outside_s).text, prices->counted_s * 1e9,
            word_seconds(prices->event_s).text, word_seconds(prices->sample_s).text,
            prices->calibrated ? "" : " (guessed, not calibrated)",
            report->time.removed_s > 0 ? word_seconds(report->time.removed_s).text : "none");
}

static void print_over_time(struct page *page, const struct report *report)
{
    size_t count = report->cost_over_time.count;
    size_t most = at_most((page->width - sizeof "predicted") / INTERVAL_WIDTH, MAX_INTERVALS);
    size_t each = (count + most - 1) / most, columns = each ? (count + each - 1) / each : 0;
    if (columns < 2)
        return;
    struct interval_row sums[MAX_INTERVALS] = {0};
    for (size_t i = 0; i < count; i++) {
        const struct interval_row *row = &report->cost_over_time.items[i];
        struct interval_row *sum = &sums[i / each];
        sum->begin_s = i % each ? sum->begin_s : row->begin_s;
        sum->end_s = row->end_s;
        sum->observed_s += row->observed_s;
        sum->predicted_s += row->predicted_s;
        sum->busy_s += row->busy_s;
    }
    char texts[MAX_INTERVALS][sizeof(struct word) + 1];
    const char *headings[MAX_INTERVALS + 2] = {"<up to"};
    for (size_t i = 0; i < columns; i++) {
        interval_set_slowdowns(&sums[i]);
        snprintf(texts[i], sizeof texts[i], ">%s", word_seconds(sums[i].end_s).text);
        headings[i + 1] = texts[i];
    }
    print_title(page, "Cost over time", 0, 0);
    struct grid grid = grid_over(page, headings);
    grid_text(&grid, "observed");
    for (size_t i = 0; i < columns; i++)
        grid_word(&grid, MARK_NONE, word_cost(sums[i].observed));
    if (isfinite(report->cost.predicted)) {
        grid_text(&grid, "predicted");
        for (size_t i = 0; i < columns; i++)
            grid_word(&grid, MARK_NONE, word_cost(sums[i].predicted));
    }
    grid_print(&grid);
}

static void add_largest_sources(struct grid *grid, const struct thread_cost_row *row)
{
    char text[MAX_THREAD_SOURCES * 2 * sizeof(struct word)] = "", *end = text;
    bool done[COST_SOURCE_LIMIT] = {false};
    for (size_t printed = 0; printed < MAX_THREAD_SOURCES; printed++) {
        size_t largest = COST_SOURCE_LIMIT;
        for (size_t source = 0; source < COST_SOURCE_LIMIT; source++)
            if (!done[source] &&
                (largest == COST_SOURCE_LIMIT || row->sources_s[source] > row->sources_s[largest]))
                largest = source;
        done[largest] = true;
        double share = row->sources_s[largest] / row->observed_s;
        if (share >= 0.1)
            end += sprintf(end, "%s%.0f%% %s", printed ? ", " : "", share * 100,
                           source_labels[largest]);
    }
    grid_text(grid, text);
}

static void print_thread_costs(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {"*thread",    ">slowdown", ">observed",
                                           ">predicted", "?spent on", NULL};
    size_t count = report->thread_costs.count;
    if (!count || (page->brief && count < 2))
        return;
    rows = at_most(count, rows);
    print_title(page, "Cost by thread", rows, count);
    struct grid grid = grid_over(page, headings);
    for (const struct thread_cost_row *row = report->thread_costs.items; rows--; row++) {
        add_thread_name(&grid, report, &row->id);
        grid_word(&grid, MARK_NONE, word_cost(row->observed));
        grid_word(&grid, MARK_NONE, word_seconds(row->observed_s));
        grid_word(&grid, MARK_NONE, word_seconds(row->predicted_s));
        add_largest_sources(&grid, row);
    }
    grid_print(&grid);
}

static struct word share_unless_zero(double share)
{
    return share > 0 ? word_percent(share) : (struct word){""};
}

static void print_limited(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">traced",   ">counted", ">turns", ">windows", ">out",
                                           ">to trace", ">process", "*probe", NULL};
    size_t count = report->probes.count;
    if (!count)
        return;
    rows = at_most(count, rows);
    print_title(page, "Limited probes, by share of their process's run", rows, count);
    struct grid grid = grid_over(page, headings);
    for (const struct probe_row *row = report->probes.items; rows--; row++) {
        grid_word(&grid, MARK_NONE, word_percent(row->traced_share));
        grid_word(&grid, MARK_NONE, share_unless_zero(row->counted_share));
        grid_word(&grid, MARK_NONE, share_unless_zero(row->turns_share));
        grid_word(&grid, MARK_NONE, count_unless_zero(row->windows));
        grid_word(&grid, MARK_NONE, share_unless_zero(row->out_share));
        grid_word(&grid, MARK_NONE, word_cost(row->trace_cost));
        if (report->run.processes > 1)
            grid_text(&grid, word_process(row->pid, row->of).text);
        else
            grid_text(&grid, NULL);
        if (row->group)
            grid_printf(&grid, "%s (%s)", row->label,
                        strcmp(row->group, "task_life") ? "switching tasks" : "making tasks");
        else
            grid_text(&grid, row->label);
    }
    grid_print(&grid);
}

static void print_budgets(struct page *page, const struct report *report)
{
    static const char *const headings[] = {">budget", ">more counted exactly", ">more traced",
                                           NULL};
    const struct cost_row *cost = &report->cost;
    if (!report->larger_budgets.count)
        return;
    print_title(page, "Functions that a larger budget would measure better, roughly", 0, 0);
    struct grid grid = grid_over(page, headings);
    VECTOR_EACH (row, &report->larger_budgets) {
        grid_word(&grid, MARK_NONE, word_cost(row->budget));
        if (isfinite(cost->budget_to_count))
            grid_word(&grid, MARK_NONE, word_count(row->more_counted));
        else
            grid_text(&grid, NULL);
        grid_word(&grid, MARK_NONE, word_count(row->more_traced));
    }
    grid_print(&grid);
    bool some_out = false; // their calls are not even estimated
    VECTOR_EACH (probe, &report->probes)
        some_out |= probe->out_share > 0;
    char counting[128] = "";
    if (isfinite(cost->budget_to_count))
        snprintf(counting, sizeof counting, "A budget of %s would count every call. ",
                 word_cost(cost->budget_to_count).text);
    page_paragraph(
        page, STYLE_DIM, "",
        "%sWith --budget off the probes would cost %s %s, besides start-up and the monitor.",
        counting, some_out ? "at least" : "about", word_cost(cost->trace_all).text);
}

bool print_cost(struct page *page, const struct report *report, size_t rows)
{
    if (!report->cost.sources.count && !report->thread_costs.count && !report->probes.count)
        return false;
    rows = page->brief ? BRIEF_ROWS : rows;
    print_sources(page, report);
    print_over_time(page, report);
    print_controls(page, report, rows);
    print_thread_costs(page, report, rows);
    print_limited(page, report, rows);
    print_budgets(page, report);
    return true;
}
