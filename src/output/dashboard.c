#include "output/dashboard.h"

#include "format/defs.h"
#include "output/parts.h"

#include <inttypes.h>
#include <math.h>

#define BAR_CELLS 16
#define NARROW 76 // columns, below which the tables leave out what they can
#define OVERVIEW_HOPS 4
#define OVERVIEW_SIDE_ROWS 3
#define TABLE_LINES 2 // beside its rows
#define NOTABLE_SHARE_OF_STATE 0.005

const char *const pane_names[PANE_LIMIT] = {"overview", "threads", "functions", "locks",
                                            "traffic",  "stances", "search",    "cost"};

static const char *const share_labels[SHARE_LIMIT] = {"busy", "waiting", "I/O", "idle", "Weft"};

static enum mark about_unless(bool exact)
{
    return exact ? MARK_NONE : MARK_ABOUT;
}

static struct word word_rate(double per_s)
{
    static const char *const units[] = {"", "k", "M", "G"};
    struct word word = {""};
    size_t unit = 0;
    for (; per_s >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        per_s /= 1000;
    if (isfinite(per_s))
        snprintf(word.text, sizeof word.text, per_s < 9.95 && per_s > 0 ? "%.1f%s" : "%.0f%s",
                 per_s, units[unit]);
    return word;
}

static struct word word_share(double share)
{
    struct word word = {""};
    if (isfinite(share))
        snprintf(word.text, sizeof word.text, "%.0f%%", 100 * share);
    return word;
}

static const char *standing(const struct dashboard *dashboard)
{
    const struct report *report = dashboard->report;
    VECTOR_EACH (note, &report->notes)
        if (!report->run.live && !strncmp(note->text, "the recording is unfinished", 27))
            return "Weft was killed";
    return report->run.live && dashboard->glance->is_paused ? "paused or starting" : NULL;
}

static void print_run_line(struct page *page, const struct dashboard *dashboard)
{
    const struct run_row *run = &dashboard->report->run;
    const struct glance *glance = dashboard->glance;
    char ranks[128] = "", span[80] = "since the start";
    if (run->ranks)
        snprintf(ranks, sizeof ranks, "%s rank%s%s", word_count(run->ranks).text,
                 plural(run->ranks), run->hosts > 1 ? "" : ", ");
    if (run->ranks && run->hosts > 1)
        sprintf(strchr(ranks, '\0'), " on %s hosts, ", word_count(run->hosts).text);
    if (glance->is_recent)
        snprintf(span, sizeof span, "over the last %s", word_seconds(glance->span_s).text);
    const char *special = standing(dashboard);
    page_line(page, run->live ? STYLE_PLAIN : STYLE_WARNING, "Run      %s, %s, %s%s thread%s; %s",
              word_seconds(run->wall_s).text,
              special ? special : ending_word(run->ending, run->exit_status, run->signal).text,
              ranks, word_count(glance->threads.count).text, plural(glance->threads.count), span);
}

static void print_cost_line(struct page *page, const struct dashboard *dashboard)
{
    const struct glance *glance = dashboard->glance;
    char budget[64] = "no budget", overall[96] = "";
    if (isfinite(glance->budget))
        snprintf(budget, sizeof budget, "budget %g%%", 100 * glance->budget);
    if (glance->is_recent)
        snprintf(overall, sizeof overall, "; ~%s since the start",
                 word_cost(dashboard->report->cost.observed).text);
    page_line(page, glance->cost > glance->budget ? STYLE_WARNING : STYLE_PLAIN,
              "Cost     %s%s, %s%s", isfinite(glance->cost) ? "~" : "not known",
              word_cost(glance->cost).text, budget, overall);
}

void dashboard_print_head(struct page *page, const struct dashboard *dashboard)
{
    const struct report *report = dashboard->report;
    const struct load_row *all = &dashboard->glance->all;
    page_line(page, STYLE_BOLD, "%s", report->run.command ? report->run.command : report->path);
    print_run_line(page, dashboard);
    char shares[SHARE_LIMIT * 64] = "", *end = shares;
    for (size_t i = 0; i < SHARE_LIMIT; i++)
        if (all->shares[i] >= NOTABLE_SHARE_OF_STATE)
            end += sprintf(end, "%s%s%s %s", end > shares ? ", " : "", all->exact ? "" : "~",
                           word_share(all->shares[i]).text, share_labels[i]);
    page_line(page, STYLE_PLAIN, "Threads  %s", *shares ? shares : "none was measured");
    print_cost_line(page, dashboard);
}

static void add_bar(struct grid *grid, const struct load_row *row)
{
    static const char signs[SHARE_LIMIT] = {'#', '-', 'o', ' ', 'w'};
    char bar[BAR_CELLS + 1] = "";
    double reached = 0;
    for (size_t i = 0, cell = 0; i < SHARE_LIMIT && isfinite(row->shares[i]); i++)
        for (reached += row->shares[i] * BAR_CELLS;
             cell < BAR_CELLS && (double)cell + 0.5 < reached;)
            bar[cell++] = signs[i];
    grid_printf(grid, "[%-*s]", BAR_CELLS, bar);
}

static void add_doing(struct grid *grid, const struct stance_row *stance)
{
    const char *place = stance ? stance->at.function : NULL;
    if (!stance || stance->state_id == STANCE_RUNNING)
        grid_text(grid, place);
    else
        grid_printf(grid, "%s%s%s%s%s", stance_label(stance), stance->call ? ": " : "",
                    stance->call ? stance->call : "", place ? " in " : "", place ? place : "");
}

static void add_load(struct grid *grid, const struct dashboard *dashboard,
                     const struct load_row *row)
{
    bool is_wide = grid->page->width >= NARROW;
    const struct thread_name *id = row->thread ? &row->thread->id : NULL;
    bool is_named =
        id && id->name &&
        (!row->thread->process || strncmp(id->name, row->thread->process, strlen(id->name)) != 0);
    const char *name = !id ? NULL : is_named || !id->number ? id->name : row->thread->entry;
    if (!id)
        grid_text(grid, word_rank(row->rank->id).text);
    else if (dashboard->report->run.processes > 1)
        grid_printf(
            grid, "%s/%" PRId64 " %s",
            (id->of.rank == UNKNOWN ? word_process(id->pid, id->of) : word_rank(id->of)).text,
            id->number, name ? name : "");
    else
        grid_printf(grid, "%" PRId64 " %s", id->number, name ? name : "");
    for (size_t i = 0; i < SHARE_WEFT; i++) {
        bool is_shown = i <= SHARE_WAITING || (is_wide && dashboard->glance->all.shares[i] > 0);
        grid_word(grid, about_unless(row->exact), word_share(is_shown ? row->shares[i] : NAN));
    }
    if (is_wide)
        add_bar(grid, row);
    else
        grid_text(grid, NULL);
    bool has_room = grid->page->width >= PAGE_MAX_WIDTH && dashboard->glance->is_recent;
    grid_word(grid, about_unless(row->exact), word_share(has_room ? row->overall_busy : NAN));
    add_doing(grid, row->stance);
}

static int by_busy_share(const void *left, const void *right)
{
    const struct load_row *a = left, *b = right;
    double first = fmax(a->shares[SHARE_BUSY], -1), second = fmax(b->shares[SHARE_BUSY], -1);
    if (first != second)
        return first < second ? 1 : -1;
    return a->thread ? (a->thread > b->thread) - (a->thread < b->thread)
                     : (a->rank > b->rank) - (a->rank < b->rank);
}

static const char *heading_of(char text[96], const char *noun, size_t shown, size_t count)
{
    if (shown < count)
        snprintf(text, 96, "*%s (%zu of %zu)", noun, shown, count);
    else
        snprintf(text, 96, "*%s", noun);
    return text;
}

// Where not all fit, the busiest and the least busy tell the most.
static void print_loads(struct page *page, const struct dashboard *dashboard, bool of_ranks,
                        size_t rows)
{
    const struct glance *glance = dashboard->glance;
    size_t count = of_ranks ? glance->ranks.count : glance->threads.count;
    if (!(rows = at_most(rows, count)))
        return;
    WEFT_SCOPED(memory_drop) struct load_row *all = memory_zeroed(count, sizeof *all);
    memcpy(all, of_ranks ? glance->ranks.items : glance->threads.items, count * sizeof *all);
    if (rows < count)
        qsort(all, count, sizeof *all, by_busy_share);
    char first[96];
    const char *const headings[] = {heading_of(first, of_ranks ? "rank" : "thread", rows, count),
                                    ">busy",
                                    ">wait",
                                    ">I/O",
                                    ">idle",
                                    "<#busy -wait oI/O",
                                    ">overall",
                                    "?now in",
                                    NULL};
    page_gap(page);
    struct grid grid = grid_over(page, headings);
    for (size_t i = 0; i < rows; i++)
        add_load(&grid, dashboard, &all[i < rows - rows / 3 ? i : count - (rows - i)]);
    grid_print(&grid);
}

static void print_hot(struct page *page, const struct dashboard *dashboard, size_t rows)
{
    const struct glance *glance = dashboard->glance;
    if (!(rows = at_most(rows, glance->functions.count)))
        return;
    char last[96];
    const char *const headings[] = {
        "<",        ">self",  ">overall",
        ">calls/s", "<probe", heading_of(last, "function", rows, glance->functions.count),
        NULL};
    size_t chosen = dashboard->chosen ? (size_t)(dashboard->chosen - glance->functions.items) : 0;
    page_gap(page);
    struct grid grid = grid_over(page, headings);
    for (size_t i = 0; i < rows; i++) {
        const struct hot_row *row =
            &glance->functions.items[i + (chosen >= rows ? chosen + 1 - rows : 0)];
        enum mark calls = mark_for(row->calls_accuracy);
        bool is_wide = page->width >= NARROW - 16;
        grid_printf(&grid, "%.*s", row == dashboard->chosen, (char[]){DASHBOARD_CURSOR, 0});
        grid_word(&grid, mark_for(row->accuracy), word_percent(row->share));
        grid_word(&grid, self_mark(&row->function->figures),
                  word_percent(glance->is_recent && is_wide ? row->overall_share : NAN));
        grid_word(&grid, calls ? calls : about_unless(glance->rates_exact),
                  word_rate(row->calls_per_s));
        grid_text(&grid, row->probe);
        add_function_name(&grid, row->function);
    }
    grid_print(&grid);
}

static void print_contention(struct page *page, const struct dashboard *dashboard, size_t rows)
{
    const struct glance *glance = dashboard->glance;
    if (!(rows = at_most(rows, glance->locks.count)))
        return;
    char last[96];
    const char *const headings[] = {">waiters",
                                    ">waited",
                                    ">waits/s",
                                    ">taken/s",
                                    heading_of(last, "lock or object", rows, glance->locks.count),
                                    NULL};
    page_gap(page);
    struct grid grid = grid_over(page, headings);
    for (const struct contention_row *row = glance->locks.items; rows--; row++) {
        enum mark mark = about_unless(row->exact && glance->rates_exact);
        struct word waiters;
        snprintf(waiters.text, sizeof waiters.text, "%.2f", fmax(row->waiting_threads, 0));
        grid_word(&grid, mark, waiters);
        grid_word(&grid, about_unless(row->exact),
                  word_seconds(page->width >= NARROW ? row->overall_wait_s : NAN));
        grid_word(&grid, mark, word_rate(row->waits_per_s));
        grid_word(&grid, about_unless(row->uses_exact && glance->rates_exact),
                  word_rate(row->uses_per_s));
        bool has_owner = dashboard->report->run.processes > 1 && row->id->pid != UNKNOWN;
        grid_printf(&grid, "%s %s%s%s", row->id->type, row->id->label, has_owner ? " of " : "",
                    has_owner ? word_process(row->id->pid, row->id->of).text : "");
    }
    grid_print(&grid);
}

static void print_flows(struct page *page, const struct dashboard *dashboard, size_t rows)
{
    const struct glance *glance = dashboard->glance;
    if (!(rows = at_most(rows, glance->flows.count)))
        return;
    char last[96];
    const char *const headings[] = {">bytes/s", ">count/s", ">overall",
                                    heading_of(last, "traffic", rows, glance->flows.count), NULL};
    page_gap(page);
    struct grid grid = grid_over(page, headings);
    for (const struct flow_row *row = glance->flows.items; rows--; row++) {
        enum mark mark = glance->rates_exact ? mark_unless(row->exact) : MARK_ABOUT;
        grid_word(&grid, mark, word_bytes((uint64_t)fmin(row->bytes_per_s + 0.5, 0x1p63)));
        grid_word(&grid, mark, word_rate(row->per_s));
        grid_word(&grid, mark_unless(row->exact), word_bytes(row->overall_bytes));
        if (row->from != UNKNOWN && row->to != UNKNOWN)
            grid_printf(&grid, "%s, rank %" PRId64 " to %" PRId64, row->what, row->from, row->to);
        else
            grid_printf(&grid, "%s%s%s", row->what, row->where ? " on " : "",
                        row->where ? row->where : "");
    }
    grid_print(&grid);
}

// Gives a table up to `wanted` rows of the room, if at least one fits.
static size_t take_room(size_t *room, size_t wanted)
{
    size_t rows = wanted && *room > TABLE_LINES ? at_most(wanted, *room - TABLE_LINES) : 0;
    *room -= rows ? rows + TABLE_LINES : 0;
    return rows;
}

static void print_overview(struct page *page, const struct dashboard *dashboard)
{
    const struct glance *glance = dashboard->glance;
    const struct report *report = dashboard->report;
    size_t taken = print_deadlock(page, report, OVERVIEW_HOPS) + print_search_lines(page, report);
    VECTOR_EACH (note, &report->notes) {
        if (note->rank == NOTE_LOST && taken < OVERVIEW_HOPS) {
            print_note(page, note);
            taken += 2;
        }
    }
    bool of_ranks = glance->ranks.count > 1;
    size_t loads = of_ranks ? glance->ranks.count : glance->threads.count;
    size_t functions = dashboard->rows, locks = dashboard->rows, flows = dashboard->rows;
    if (dashboard->height) {
        size_t room = dashboard->height > taken + 1 ? dashboard->height - taken - 1 : 0;
        size_t third = room / 3, side = room > 24 ? room / 8 : OVERVIEW_SIDE_ROWS - 1;
        functions = take_room(&room, at_most(glance->functions.count, third > 3 ? third - 1 : 3));
        loads = take_room(&room, at_most(loads, third > 3 ? third - 1 : 2));
        flows = take_room(&room, at_most(glance->flows.count, side));
        locks = take_room(&room, at_most(glance->locks.count, side));
        functions += functions ? room : 0;
    }
    print_loads(page, dashboard, of_ranks, at_most(loads, dashboard->rows));
    print_hot(page, dashboard, functions);
    print_contention(page, dashboard, locks);
    print_flows(page, dashboard, flows);
}

static bool print_chosen_pane(struct page *page, const struct dashboard *dashboard)
{
    const struct glance *glance = dashboard->glance;
    size_t rows = dashboard->rows;
    switch (dashboard->pane) {
    case PANE_THREADS:
        print_loads(page, dashboard, true, rows);
        print_loads(page, dashboard, false, rows);
        return glance->threads.count || glance->ranks.count;
    case PANE_FUNCTIONS:
        print_hot(page, dashboard,
                  dashboard->height > 4 ? dashboard->height - 3
                  : dashboard->height   ? 1
                                        : rows);
        return glance->functions.count;
    case PANE_LOCKS:
        print_contention(page, dashboard, rows);
        return glance->locks.count;
    case PANE_TRAFFIC:
        print_flows(page, dashboard, rows);
        return glance->flows.count;
    case PANE_STANCES:
        return print_stances(page, dashboard->report, rows);
    case PANE_SEARCH:
        return print_search(page, dashboard->report, rows);
    case PANE_COST:
        return print_cost(page, dashboard->report, rows);
    default:
        print_overview(page, dashboard);
        return true;
    }
}

void dashboard_print_pane(struct page *page, const struct dashboard *dashboard)
{
    if (!print_chosen_pane(page, dashboard)) {
        page_gap(page);
        page_line(page, STYLE_DIM, "There is nothing to show under '%s'%s.",
                  pane_names[dashboard->pane],
                  dashboard->pane == PANE_SEARCH ? "; that takes --search" : "");
    }
    page_legend(page);
}
