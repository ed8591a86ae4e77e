// The sections of the diagnosis: findings, predictions, efficiency, waits and the critical path.
#include "output/parts.h"

#include <inttypes.h>
#include <math.h>

enum {
    BRIEF_ROWS = 5,
    FIRST_SCREEN_FINDINGS = 2,
};

#define NOTABLE_WAIT_SHARE 0.01 // of all waiting
#define NOTABLE_WAITING 0.005   // of all thread time

static const char *place_of(const struct finding_row *finding, char *room, size_t size)
{
    const struct location *at = &finding->at;
    if (at->file && at->line)
        snprintf(room, size, "%s:%" PRIu64, at->file, at->line);
    else if (at->module && finding->function)
        snprintf(room, size, "%s+0x%" PRIx64 " (no source lines: build with -g)", at->module,
                 at->address);
    else
        return NULL;
    return room;
}

static void print_finding(struct page *page, const struct finding_row *finding, size_t number,
                          bool in_full)
{
    char label[24], room[4200];
    snprintf(label, sizeof label, "%zu. ", number);
    page_paragraph(page, STYLE_BOLD, label, "%s", finding->text);
    if (in_full)
        page_paragraph(page, STYLE_DIM, "   Why    ", "%s", finding->evidence);
    const char *place = place_of(finding, room, sizeof room);
    if (place && (in_full || finding->at.line))
        page_paragraph(page, STYLE_DIM, "   Where  ", "%s", place);
    if (in_full)
        page_paragraph(page, STYLE_DIM, "   Try    ", "%s", finding->remedy);
}

static void print_caveat(struct page *page, const struct diagnosis_row *summary)
{
    if (summary->caveat)
        page_paragraph(page, STYLE_WARNING, "Note: ", "%s.", summary->caveat);
}

// With one thread there is nobody to wait for, which goes without saying.
static bool is_news(const struct report *report)
{
    const struct diagnosis_tables *tables = &report->diagnosis;
    return tables->present &&
           (tables->findings.count ||
            (report->run.threads > 1 && !report->run.profile_only && !report->selection.task));
}

static void print_some_findings(struct page *page, const struct report *report, size_t rows,
                                bool in_full)
{
    const struct diagnosis_tables *tables = &report->diagnosis;
    rows = at_most(tables->findings.count, rows);
    if (rows && in_full)
        print_title(page, "Findings, by the estimated gain", rows, tables->findings.count);
    else
        page_gap(page);
    for (size_t i = 0; i < rows; i++)
        print_finding(page, &tables->findings.items[i], i + 1, in_full);
    if (!rows)
        page_paragraph(page, STYLE_PLAIN, "", "%s", tables->summary.verdict);
    if (in_full)
        print_caveat(page, &tables->summary);
}

size_t print_top_findings(struct page *page, const struct report *report, size_t rows)
{
    if (!is_news(report))
        return 0;
    print_some_findings(page, report, rows ? rows : FIRST_SCREEN_FINDINGS, rows);
    size_t count = at_most(report->diagnosis.findings.count, FIRST_SCREEN_FINDINGS);
    return rows ? 0 : count ? 1 + 3 * count : 3;
}

bool print_findings(struct page *page, const struct report *report, size_t rows)
{
    if (page->has_summary && (page->brief || is_news(report)))
        return true;
    if (report->diagnosis.present)
        print_some_findings(page, report, rows, true);
    return report->diagnosis.present;
}

bool print_predictions(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">run time", ">gain", ">share", "*if", NULL};
    const struct diagnosis_tables *tables = &report->diagnosis;
    (void)rows;
    if (!tables->predictions.count)
        return false;
    print_title(page, "What if", 0, 0);
    struct grid grid = grid_over(page, headings);
    grid_word(&grid, MARK_ABOUT, word_seconds(tables->predictions.items->baseline_s));
    grid_text(&grid, NULL);
    grid_text(&grid, NULL);
    grid_text(&grid, report->run.tool ? "nothing changes" : "nothing changes, without Weft");
    VECTOR_EACH (row, &tables->predictions) {
        grid_word(&grid, MARK_ABOUT, word_seconds(row->predicted_s));
        grid_printf(&grid, "%s%s", row->gain_s < 0 ? "-" : "",
                    word_seconds(fabs(row->gain_s)).text);
        grid_text(&grid, word_percent(row->gain_s / row->baseline_s).text);
        grid_text(&grid, row->text);
    }
    grid_print(&grid);
    return true;
}

static void add_factor(struct grid *grid, const struct efficiency_row *row, double value,
                       const char *name, const char *meaning)
{
    if (!isfinite(value))
        return;
    grid_word(grid, row->exact ? MARK_NONE : MARK_ABOUT, word_percent(value));
    grid_text(grid, name);
    grid_text(grid, meaning);
}

bool print_efficiency(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">share", "<efficiency", "?what lowers it", NULL};
    const struct efficiency_row *row = &report->diagnosis.efficiency;
    (void)rows;
    if (!row->present || (page->brief && row->threads < 2))
        return false;
    page_gap(page);
    page_line(page, STYLE_BOLD, "Efficiency of %s thread%s over %s", word_count(row->threads).text,
              plural(row->threads), word_seconds(row->runtime_s).text);
    struct grid grid = grid_over(page, headings);
    bool has_teams = isfinite(row->thread),
         has_ranks = row->ranks > 1 || (row->ranks && !has_teams);
    add_factor(&grid, row, row->parallel, "parallel", "any time outside useful work");
    add_factor(&grid, row, row->load_balance, "  load balance", "some threads have more work");
    add_factor(&grid, row, row->communication, "  communication",
               "even the busiest thread loses time");
    if (has_ranks) {
        add_factor(&grid, row, row->serialization, "    serialisation",
                   "it waits for the others' work");
        add_factor(&grid, row, row->transfer, "    transfer", "moving data takes time");
    }
    if (has_teams)
        add_factor(&grid, row, row->parallel, "parallel", "the same, by where the time is lost");
    if (has_teams && has_ranks) {
        add_factor(&grid, row, row->process, "  process", "time in communication");
        add_factor(&grid, row, row->process_load_balance, "    load balance",
                   "some ranks have more work");
        add_factor(&grid, row, row->process_communication, "    communication",
                   "even the busiest rank loses time");
        add_factor(&grid, row, row->thread, "  thread", "time lost inside a rank");
    }
    add_factor(&grid, row, row->parallel_region,
               has_ranks ? "    parallel region" : "  parallel region",
               "imbalance and overhead in teams");
    add_factor(&grid, row, row->serial_region, has_ranks ? "    serial region" : "  serial region",
               "one thread works outside them");
    grid_print(&grid);
    return true;
}

static void add_waiting(struct grid *grid, const struct waiting *is)
{
    char kind[64];
    snprintf(kind, sizeof kind, "%s%s%s", is->kind, is->detail ? ": " : "",
             is->detail ? is->detail : "");
    char *source = strstr(kind, "_order_"); // JSON tells which source it was
    if (source)
        source[strlen("_order")] = '\0';
    for (char *letter = kind; (letter = strchr(letter, '_'));)
        *letter = ' ';
    grid_word(grid, is->estimated_s > NOTABLE_WAIT_SHARE * is->seconds ? MARK_ABOUT : MARK_NONE,
              word_seconds(is->seconds));
    grid_text(grid, kind);
}

// "call in function (file:line)", of which any part may be lacking.
static void add_code(struct grid *grid, const char *call, const char *function,
                     const struct location *at)
{
    char line[256] = "";
    if (at->file && at->line)
        snprintf(line, sizeof line, " (%.200s:%" PRIu64 ")", basename(at->file), at->line);
    grid_printf(grid, "%s%s%s%s", call ? call : "", call && function ? " in " : "",
                function ? function : "", line);
}

static void add_call(struct grid *grid, const struct waiting *is)
{
    add_code(grid, is->call, is->call && is->at.line ? NULL : is->function, &is->at);
}

static void print_wait_causes(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">waited", "<kind", "*where", "*root cause", NULL};
    const struct diagnosis_tables *tables = &report->diagnosis;
    rows = at_most(tables->waits.count, rows);
    while (page->brief && tables->waits.items[rows - 1].is.seconds <
                              NOTABLE_WAIT_SHARE * tables->waits.items->is.seconds)
        rows--;
    print_title(page, "Waits and their causes", rows, tables->waits.count);
    struct grid grid = grid_over(page, headings);
    for (const struct caused_wait_row *row = tables->waits.items; rows--; row++) {
        bool has_call = row->cause_call && strcmp(row->cause, row->cause_call) != 0;
        add_waiting(&grid, &row->is);
        add_call(&grid, &row->is);
        add_code(&grid, has_call ? row->cause_call : NULL,
                 has_call && *row->cause == '(' ? NULL : row->cause, &row->cause_at);
    }
    grid_print(&grid);
}

static void print_wait_threads(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">waited", "<kind",  ">waits", ">longest",
                                           "*thread", "*where", NULL};
    const struct diagnosis_tables *tables = &report->diagnosis;
    rows = at_most(tables->wait_threads.count, rows);
    print_title(page, "Waits by thread", rows, tables->wait_threads.count);
    struct grid grid = grid_over(page, headings);
    for (const struct wait_thread_row *row = tables->wait_threads.items; rows--; row++) {
        add_waiting(&grid, &row->is);
        grid_word(&grid, MARK_NONE, word_count(row->count));
        grid_word(&grid, MARK_NONE, word_seconds(row->longest_s));
        add_thread_name(&grid, report, &row->id);
        add_call(&grid, &row->is);
    }
    grid_print(&grid);
}

static void print_wait_paths(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">waited", "<kind", "*call path", NULL};
    const struct diagnosis_tables *tables = &report->diagnosis;
    rows = at_most(tables->wait_paths.count, rows);
    print_title(page, "Waits by call path", rows, tables->wait_paths.count);
    struct grid grid = grid_over(page, headings);
    for (const struct wait_path_row *row = tables->wait_paths.items; rows--; row++) {
        add_waiting(&grid, &row->is);
        add_code(&grid, NULL, row->path, &row->is.at);
    }
    grid_print(&grid);
}

bool print_wait_states(struct page *page, const struct report *report, size_t rows)
{
    const struct diagnosis_tables *tables = &report->diagnosis;
    const struct diagnosis_row *summary = &tables->summary;
    if (!tables->waits.count || (page->brief && tables->waits.items->is.seconds <
                                                    NOTABLE_WAITING * report->time.measured_s))
        return false;
    print_wait_causes(page, report, rows);
    if (page->brief)
        return true;
    print_wait_threads(page, report, rows);
    print_wait_paths(page, report, rows);
    if (summary->unneeded_syncs)
        page_paragraph(
            page, STYLE_DIM,
            "Note: ", "%s of %s pairwise synchronisations closed an epoch with no access.",
            word_count(summary->unneeded_syncs).text, word_count(summary->pairwise_syncs).text);
    print_caveat(page, summary);
    return true;
}

bool print_critical_path(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">time", ">share", ">imbalance", "*function", NULL};
    const struct diagnosis_tables *tables = &report->diagnosis;
    if (!tables->critical_path.count || (page->brief && !tables->waits.count))
        return false;
    rows = at_most(tables->critical_path.count, page->brief ? BRIEF_ROWS : rows);
    print_title(page, "Critical path", rows, tables->critical_path.count);
    struct grid grid = grid_over(page, headings);
    for (const struct critical_row *row = tables->critical_path.items; rows--; row++) {
        enum mark mark = row->exact ? MARK_NONE : MARK_ABOUT;
        const char *state = 2 * row->io_s > row->seconds        ? state_labels[STATE_IO]
                            : 2 * row->sleep_s > row->seconds   ? state_labels[STATE_SLEEP]
                            : 2 * row->waiting_s > row->seconds ? state_labels[STATE_SYNC]
                                                                : NULL;
        grid_word(&grid, mark, word_seconds(row->seconds));
        grid_text(&grid, word_percent(row->share).text);
        grid_word(&grid, mark,
                  row->imbalance_s > NOTABLE_WAIT_SHARE * row->seconds
                      ? word_seconds(row->imbalance_s)
                      : (struct word){""});
        grid_printf(&grid, "%s%s%s%s", row->at.line ? row->at.label : row->function,
                    state ? " [" : "", state ? state : "", state ? "]" : "");
    }
    grid_print(&grid);
    return true;
}
