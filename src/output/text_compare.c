// A comparison for a person: the runs side by side, then what changed or stopped scaling.
#include "output/compare.h"
#include "output/parts.h"

#include <math.h>

#define RUNS_ABREAST 6       // in one block of the table of runs
#define RUNS_BY_NAMES 4      // beside a name; of more, only the first and the focus are shown
#define NOTABLE_CHANGE 0.001 // of all the threads' time
#define NOTABLE_SETUP 0.01   // of the run time

static bool is_pair(const struct comparison *comparison)
{
    return comparison->runs.count == 2 && !comparison->scaling;
}

static struct word run_name(const struct comparison *comparison, size_t run, const char *prefix)
{
    struct word word;
    if (is_pair(comparison))
        snprintf(word.text, sizeof word.text, "%s%s", prefix, run ? "after" : "before");
    else
        snprintf(word.text, sizeof word.text, "%srun %zu", prefix, run + 1);
    return word;
}

static struct word word_signed(double value, struct word (*spell)(double))
{
    struct word word = spell(fabs(value)), size = word;
    if (value != 0 && isfinite(value))
        snprintf(word.text, sizeof word.text, "%c%.40s", value < 0 ? '-' : '+', size.text);
    return word;
}

static struct word word_fixed(double value, const char *unit)
{
    struct word word = {""};
    if (isfinite(value))
        snprintf(word.text, sizeof word.text, "%.2f%s", value, unit);
    return word;
}

static const char *doubt_about(const struct amount *amount)
{
    return amount->trend == TREND_WITHIN_ERROR ? "within error"
           : amount->trend == TREND_INCOMPLETE ? "incomplete"
                                               : NULL;
}

static void print_runs(struct page *page, const struct comparison *comparison)
{
    static const char *const headings[] = {"<", "*recording", "?command", NULL};
    struct grid grid = grid_over(page, headings);
    for (size_t i = 0; i < comparison->runs.count; i++) {
        const struct compared_run *run = &comparison->runs.items[i];
        grid_text(&grid, run_name(comparison, i, "").text);
        grid_text(&grid, run->path);
        grid_text(&grid, run->command ? run->command : run->tool);
    }
    grid_print(&grid);
    for (size_t i = 0; i < comparison->runs.count; i++) {
        const struct compared_run *run = &comparison->runs.items[i];
        if (run->problem)
            page_paragraph(page, STYLE_ALARM, "Incomplete: ",
                           "%s: %s. Its times are lower bounds, and show no speed-up.",
                           run_name(comparison, i, "").text, run->problem);
        else if (run->caveat)
            page_paragraph(page, STYLE_WARNING, "Note: ", "%s: %s",
                           run_name(comparison, i, "").text, run->caveat);
    }
}

enum form {
    FORM_COUNT,
    FORM_AMOUNT,
    FORM_CHANGE,
    FORM_DOUBT,
    FORM_COST,
    FORM_RATIO,
    // These come from the efficiency.
    FORM_SPAN,
    FORM_PERCENT,
    FORM_IPC,
    FORM_FREQUENCY,
};

enum need { // when a line is shown, if it has a figure
    NEED_NOTHING,
    NEED_COST,
    NEED_WORKERS,
    NEED_RANKS,
    NEED_HYBRID,
    NEED_IDLE_THREADS,
    NEED_SCALING,
};

#define LINE(label, form, need, member)                                        \
    {                                                                          \
        label, FORM_##form, NEED_##need, offsetof(struct compared_run, member) \
    }

static const struct line {
    const char *label;
    enum form form;
    enum need need;
    size_t offset;
} lines[] = {
    LINE("ranks", COUNT, NOTHING, ranks),
    LINE("threads", COUNT, NOTHING, threads),
    LINE("  that share the work", COUNT, IDLE_THREADS, workers),
    LINE("run time", AMOUNT, NOTHING, time),
    LINE("  change", CHANGE, NOTHING, time),
    LINE("", DOUBT, NOTHING, time),
    LINE("Weft's cost in it", COST, COST, cost_s),
    LINE("run time without that", AMOUNT, COST, net),
    LINE("  change", CHANGE, COST, net),
    LINE("", DOUBT, COST, net),
    LINE("speed-up", RATIO, SCALING, speedup),
    LINE("  ideal", RATIO, SCALING, ideal_speedup),
    LINE("waiting, over all threads", AMOUNT, WORKERS, waiting),
    LINE("time for the efficiencies", SPAN, WORKERS, efficiency.runtime_s),
    LINE("global efficiency", PERCENT, SCALING, global_efficiency),
    LINE("parallel efficiency", PERCENT, WORKERS, efficiency.parallel),
    LINE("  load balance", PERCENT, WORKERS, efficiency.load_balance),
    LINE("  communication", PERCENT, WORKERS, efficiency.communication),
    LINE("    serialisation", PERCENT, RANKS, efficiency.serialization),
    LINE("    transfer", PERCENT, RANKS, efficiency.transfer),
    LINE("  between ranks", PERCENT, HYBRID, efficiency.process),
    LINE("  inside ranks", PERCENT, HYBRID, efficiency.thread),
    LINE("  parallel region", PERCENT, WORKERS, efficiency.parallel_region),
    LINE("  serial region", PERCENT, WORKERS, efficiency.serial_region),
    LINE("computation scalability", PERCENT, SCALING, computation_scalability),
    LINE("  IPC scalability", PERCENT, SCALING, ipc_scalability),
    LINE("  instruction scalability", PERCENT, SCALING, instruction_scalability),
    LINE("  frequency scalability", PERCENT, SCALING, frequency_scalability),
    LINE("average IPC", IPC, NOTHING, efficiency.ipc),
    LINE("average frequency", FREQUENCY, NOTHING, efficiency.frequency_hz),
};

static bool has_need(const struct comparison *comparison, const struct compared_run *run,
                     enum need need)
{
    switch (need) {
    case NEED_COST:
        return isfinite(run->cost_s);
    case NEED_WORKERS:
        return run->threads > 1;
    case NEED_RANKS:
        return run->ranks > 1;
    case NEED_HYBRID:
        return run->ranks && run->workers > run->ranks;
    case NEED_IDLE_THREADS:
        return run->workers != run->threads;
    case NEED_SCALING:
        return comparison->scaling;
    default:
        return true;
    }
}

static struct word line_word(const struct line *line, const struct compared_run *run,
                             enum mark *mark)
{
    const void *field = (const char *)run + line->offset;
    const struct amount *amount = field;
    const double *real = field;
    struct word word = {""};
    *mark = line->form == FORM_COST || (line->form >= FORM_SPAN && !run->efficiency.exact)
                ? MARK_ABOUT
                : MARK_NONE;
    switch (line->form) {
    case FORM_COUNT:
        return count_unless_zero(*(const uint64_t *)field);
    case FORM_AMOUNT:
        *mark = mark_for(amount->accuracy);
        return word_seconds(amount->seconds);
    case FORM_CHANGE:
        *mark = amount->accuracy == ACCURACY_ESTIMATE ? MARK_ABOUT : MARK_NONE;
        return amount->trend == TREND_INCOMPLETE ? word : word_signed(amount->change, word_percent);
    case FORM_DOUBT:
        snprintf(word.text, sizeof word.text, "%s", doubt_about(amount) ? doubt_about(amount) : "");
        return word;
    case FORM_COST:
    case FORM_SPAN:
        return word_seconds(*real);
    case FORM_PERCENT:
        return word_fixed(100 * *real, "%");
    case FORM_FREQUENCY:
        return word_fixed(*real / 1e9, " GHz");
    default:
        return word_fixed(*real, "");
    }
}

static bool is_shown(const struct comparison *comparison, const struct line *line)
{
    bool needed = false, filled = false;
    enum mark mark;
    VECTOR_EACH (run, &comparison->runs) {
        needed |= has_need(comparison, run, line->need);
        if (line->form == FORM_SPAN)
            filled |= fabs(run->efficiency.runtime_s / run->time.seconds - 1) > NOTABLE_SETUP;
        else
            filled |= *line_word(line, run, &mark).text != '\0';
    }
    return needed && filled;
}

static void print_side_by_side(struct page *page, const struct comparison *comparison, size_t first,
                               size_t count)
{
    struct word names[RUNS_ABREAST];
    const char *headings[RUNS_ABREAST + 2] = {"*"};
    for (size_t i = 0; i < count; i++) {
        names[i] = run_name(comparison, first + i, ">");
        headings[1 + i] = names[i].text;
    }
    struct grid grid = grid_over(page, headings);
    for (const struct line *line = lines; line < lines + COUNT_OF(lines); line++) {
        if (!is_shown(comparison, line))
            continue;
        enum mark marks[RUNS_ABREAST];
        struct word words[RUNS_ABREAST];
        bool filled = false;
        for (size_t i = 0; i < count; i++) {
            words[i] = line_word(line, &comparison->runs.items[first + i], &marks[i]);
            filled |= *words[i].text != '\0';
        }
        if (filled)
            grid_text(&grid, line->label);
        for (size_t i = 0; filled && i < count; i++)
            grid_word(&grid, marks[i], words[i]);
    }
    grid_print(&grid);
}

static void print_overview(struct page *page, const struct comparison *comparison)
{
    bool has_own = false, has_foreign = false, has_doubts = false;
    VECTOR_EACH (run, &comparison->runs) {
        has_own |= !run->tool;
        has_foreign |= run->tool != NULL;
        has_doubts |= doubt_about(&run->time) || doubt_about(&run->net);
    }
    page_gap(page);
    if (comparison->scaling)
        page_line(page, STYLE_BOLD, "Scaling from run 1 (%s)", comparison->scaling);
    size_t abreast = (page->width - 28) / (has_doubts ? 14 : 10);
    abreast = at_most(abreast, RUNS_ABREAST);
    for (size_t first = 0; first < comparison->runs.count; first += abreast) {
        if (first)
            page_gap(page);
        print_side_by_side(page, comparison, first,
                           at_most(comparison->runs.count - first, abreast));
    }
    if (has_own)
        page_paragraph(page, STYLE_PLAIN, "",
                       "A recording's run time includes Weft's cost; functions and waits do not.");
    if (has_foreign)
        page_paragraph(page, STYLE_PLAIN, "",
                       "Another tool's trace includes that tool's cost, which is not known.");
}

enum direction {
    EITHER_WAY,
    GROWING, // shown as a loss of scaling
    SHRINKING,
};

struct listing {
    enum compared_table table;
    enum direction direction;
    const char *title, *heading;
};

static bool is_listed(const struct comparison *comparison, const struct compared_row *row,
                      enum direction direction, size_t rows)
{
    const struct compared_run *run = &comparison->runs.items[comparison->focus];
    double change_s = row->focus.time.change_s;
    if (direction != EITHER_WAY && (change_s > 0) != (direction == GROWING))
        return false;
    return rows == SIZE_MAX ||
           fabs(change_s) > NOTABLE_CHANGE * run->time.seconds * (double)run->workers;
}

static void add_name(struct grid *grid, enum compared_table id, const struct compared_row *row)
{
    if (id == COMPARED_WAITS) {
        WEFT_SCOPED(memory_drop) char *kind = memory_text(row->kind);
        for (char *letter = kind; (letter = strchr(letter, '_'));)
            *letter = ' ';
        grid_printf(grid, "%s%s%s", kind, row->name ? " in " : "", row->name ? row->name : "");
    } else {
        grid_printf(grid, "%s%s", row->name,
                    row->kind && !strcmp(row->kind, "annotation") ? " [region]" : "");
    }
}

static void add_change(struct grid *grid, const struct compared_row *row, bool as_loss)
{
    const struct compared_cell *cell = &row->focus;
    const struct amount *time = &cell->time;
    const char *doubt = doubt_about(time);
    bool is_known = time->trend != TREND_INCOMPLETE;
    if (as_loss) {
        grid_word(grid, MARK_NONE, word_seconds(cell->lost_s));
        grid_word(grid, MARK_NONE, word_percent(row->status ? NAN : cell->scalability));
    } else {
        grid_word(grid, MARK_NONE, word_signed(is_known ? time->change_s : NAN, word_seconds));
        grid_word(grid, MARK_NONE,
                  word_signed(is_known && !row->status ? time->change : NAN, word_percent));
    }
    grid_printf(grid, "%s%s%s", row->status ? row->status : "", row->status && doubt ? ", " : "",
                doubt ? doubt : "");
}

static void add_calls(struct grid *grid, const struct compared_row *row)
{
    const struct compared_cell *before = row->runs.items, *after = &row->focus;
    bool differ = before->calls > 0 && after->calls > 0 && before->calls != after->calls;
    bool exact = !before->calls_accuracy && !after->calls_accuracy;
    bool estimated = (!before->calls_accuracy || before->calls_accuracy == ACCURACY_ESTIMATE) &&
                     (!after->calls_accuracy || after->calls_accuracy == ACCURACY_ESTIMATE);
    double change = differ && estimated ? (double)after->calls / (double)before->calls - 1 : NAN;
    grid_word(grid, exact ? MARK_NONE : MARK_ABOUT, word_signed(change, word_percent));
}

static bool print_listing(struct page *page, const struct comparison *comparison,
                          const struct listing *listing, size_t rows)
{
    bool as_loss = listing->direction == GROWING;
    size_t shown[RUNS_BY_NAMES], columns = 0, count = 0;
    struct word names[RUNS_BY_NAMES];
    const char *headings[GRID_MAX_COLUMNS + 1] = {0};
    bool all_fit = comparison->runs.count <= RUNS_BY_NAMES && page->width == PAGE_MAX_WIDTH;
    for (size_t i = 0; i < comparison->runs.count; i++) {
        if (!all_fit && i && i != comparison->focus)
            continue;
        names[columns] = run_name(comparison, i, ">");
        headings[columns] = names[columns].text;
        shown[columns++] = i;
    }
    const char *const rest[] = {as_loss ? ">lost" : ">change", as_loss ? ">scales" : ">", "<",
                                ">calls", listing->heading};
    memcpy(headings + columns, rest, sizeof rest);

    struct grid grid = grid_over(page, headings);
    VECTOR_EACH (row, &comparison->tables[listing->table].rows) {
        if (!is_listed(comparison, row, listing->direction, rows) || count++ >= rows)
            continue;
        for (size_t i = 0; i < columns; i++) {
            const struct compared_cell *cell = &row->runs.items[shown[i]];
            if (cell->present || isnan(cell->time.seconds))
                grid_word(&grid, mark_for(cell->time.accuracy), word_seconds(cell->time.seconds));
            else
                grid_text(&grid, "-");
        }
        add_change(&grid, row, as_loss);
        if (is_pair(comparison))
            add_calls(&grid, row);
        else
            grid_text(&grid, NULL);
        add_name(&grid, listing->table, row);
    }
    if (count)
        print_title(page, listing->title, at_most(count, rows), count);
    grid_print(&grid);
    return count;
}

static void print_listings(struct page *page, const struct comparison *comparison, size_t rows)
{
    static const struct listing listings[] = {
        {COMPARED_FUNCTIONS, EITHER_WAY, "Functions, by self time", "*function"},
        {COMPARED_WAITS, EITHER_WAY, "Waits", "*wait"},
        {COMPARED_WAIT_CAUSES, EITHER_WAY, "Waits by cause", "*caused by"},
        {COMPARED_FUNCTIONS, GROWING, "Functions that stop scaling, by self time", "*function"},
        {COMPARED_WAITS, GROWING, "Waits that grow", "*wait"},
        {COMPARED_WAIT_CAUSES, GROWING, "Causes of waits that grow", "*caused by"},
        {COMPARED_FUNCTIONS, SHRINKING, "Functions that do not grow", "*function"},
        {COMPARED_WAITS, SHRINKING, "Waits that do not grow", "*wait"},
    };
    const struct compared_run *first = comparison->runs.items, *focus = first + comparison->focus;
    bool any = false, scales = comparison->scaling && focus->workers != first->workers;
    for (size_t i = 0; i < COUNT_OF(listings); i++)
        if (scales == (listings[i].direction != EITHER_WAY))
            any |= print_listing(page, comparison, &listings[i], rows);
    struct word name = run_name(comparison, comparison->focus, "");
    if (!any || !is_pair(comparison))
        page_gap(page);
    if (!any)
        page_paragraph(page, STYLE_PLAIN, "", "No function%s changed by as much as %s of the time.",
                       first->has_waits && focus->has_waits ? " or wait" : "",
                       word_percent(NOTABLE_CHANGE).text);
    else if (scales)
        page_paragraph(
            page, STYLE_PLAIN, "",
            "Times are summed over threads, so with perfect scaling they %s. Changes are "
            "from that, and 'lost' is the excess for each thread of %s.",
            !strcmp(comparison->scaling, "weak") ? "grow with the threads" : "stay the same",
            name.text);
    else if (!is_pair(comparison))
        page_paragraph(page, STYLE_PLAIN, "", "Changes are from run 1 to %s.", name.text);
}

static size_t print_rulings(struct page *page, const struct comparison *comparison, size_t rows,
                            bool failures)
{
    size_t count = 0;
    VECTOR_EACH (ruling, &comparison->rulings) {
        // Of a few figures, each is worth a line even if it passes.
        bool is_told = ruling->is_unsure || comparison->rulings.count <= rows;
        if ((failures ? ruling->fails : !ruling->fails && is_told) && count++ < rows)
            page_paragraph(page, failures ? STYLE_ALARM : STYLE_PLAIN,
                           failures            ? "Failed: "
                           : ruling->is_unsure ? "Unsure: "
                                               : "Passed: ",
                           "%s", ruling->text);
    }
    if (count > rows)
        page_line(page, STYLE_PLAIN, "... and %zu more; --rows all shows them", count - rows);
    return count;
}

void text_print_comparison(const struct comparison *comparison, size_t rows, FILE *out)
{
    struct page page = page_for(out);
    print_runs(&page, comparison);
    print_overview(&page, comparison);
    print_listings(&page, comparison, rows);
    page_legend(&page);
    if (!comparison->rulings.count)
        return;
    page_gap(&page);
    size_t told = print_rulings(&page, comparison, rows, false);
    told += print_rulings(&page, comparison, rows, true);
    if (comparison->passed && told < comparison->rulings.count)
        page_paragraph(&page, STYLE_PLAIN, "Passed: ", "%zu figures are within their thresholds",
                       comparison->rulings.count - told);
}
