// The first screen: about 25 lines, of which the functions get what the rest leaves.
#include "output/screen.h"

#include "analysis/diagnosis/diagnosis.h"
#include "base/text.h"
#include "format/defs.h"
#include "output/parts.h"

#include <ctype.h>
#include <math.h>

enum {
    SCREEN_LINES = 25,
    HEADER_LINES = 4,
    FOOTER_LINES = 3,
    MIN_FUNCTIONS = 4,
    MAX_FUNCTIONS = 10,
    MAX_OTHER_ROWS = 3,
    RANK_LINES = 3,
    FINDING_LINES = 2,
    MAX_CALL_ROWS = 4,
    MAX_CALLS_AMONG_FUNCTIONS = 2,
    MAX_NOTES = 3,
};

#define NOTABLE_STATE_SHARE 0.005

// The screen has the diagnosis if that takes a moment, or little beside the run itself.
#define QUICK_EVENTS 1e6
#define QUICK_EVENTS_A_SECOND 1e6
#define MOST_QUICK_EVENTS 1e7

static void print_run(struct page *page, const struct report *report)
{
    const struct run_row *run = &report->run;
    page_line(page, STYLE_BOLD, "%s", run->command ? run->command : report->path);
    char processes[256] = "", *end = processes;
    if (run->ranks)
        end += sprintf(end, " in %s rank%s", word_count(run->ranks).text, plural(run->ranks));
    if (report->communication.jobs.count > 1)
        end += sprintf(end, " of %s jobs", word_count(report->communication.jobs.count).text);
    if (run->hosts > 1)
        sprintf(end, " on %s hosts", word_count(run->hosts).text);
    if (!run->ranks && run->processes > 1)
        snprintf(processes, sizeof processes, " in %s processes", word_count(run->processes).text);
    bool tells_end = !run->tool || run->exit_status >= 0;
    page_paragraph(page,
                   run->totals_complete ? STYLE_DIM
                   : run->live          ? STYLE_WARNING
                                        : STYLE_ALARM,
                   "Run      ", "%s%s, %s%s%s thread%s%s, %s event%s%s",
                   run->attached ? "attached for " : "", word_seconds(run->wall_s).text,
                   tells_end ? ending_word(run->ending, run->exit_status, run->signal).text : "",
                   tells_end ? ", " : "", word_count(run->threads).text, plural(run->threads),
                   processes, word_count(run->events).text, plural(run->events),
                   run->totals_complete ? ""
                   : run->live          ? " so far"
                                        : " (incomplete)");
}

static void print_selection(struct page *page, const struct selection_row *selection)
{
    const char *process = selection->process, *thread = selection->thread;
    page_paragraph(page, STYLE_WARNING, "Selected ", "%s to %s on %s thread%s%s%s%s%s%s%s%s%s%s%s",
                   word_seconds(selection->from_s).text, word_seconds(selection->to_s).text,
                   word_count(selection->threads).text, plural(selection->threads),
                   thread ? ", --thread " : "", thread ? thread : "", process ? ", --process " : "",
                   process ? process : "", selection->rank ? ", --rank " : "",
                   selection->rank ? selection->rank : "", selection->region ? ", --region " : "",
                   selection->region ? selection->region : "", selection->task ? ", --task " : "",
                   selection->task ? selection->task : "");
}

static void print_states(struct page *page, const struct report *report)
{
    const struct time_row *time = &report->time;
    if (!(time->measured_s > 0))
        return;
    char text[512] = "", *end = text;
    bool done[STATE_LIMIT] = {false};
    for (size_t printed = 0; printed < STATE_LIMIT; printed++) {
        size_t largest = STATE_LIMIT;
        for (size_t state = 0; state < STATE_LIMIT; state++)
            if (!done[state] &&
                (largest == STATE_LIMIT || time->states_s[state] > time->states_s[largest]))
                largest = state;
        done[largest] = true;
        double share = time->states_s[largest] / time->measured_s;
        bool about = time->estimated_states >> largest & 1;
        if (share >= NOTABLE_STATE_SHARE)
            end += sprintf(end, "%s%s%s %s", printed ? ", " : "", about ? "~" : "",
                           word_percent(share).text,
                           largest != STATE_TOOL ? state_labels[largest]
                           : report->run.tool    ? "taken by tracing"
                                                 : "taken by Weft");
    }
    size_t helpers = 0;
    VECTOR_EACH (thread, &report->threads)
        helpers += thread->helper;
    char without[96] = " in all";
    if (helpers)
        snprintf(without, sizeof without, " without %s idle helper%s", word_count(helpers).text,
                 plural(helpers));
    page_paragraph(page, STYLE_DIM, "Threads  ", "%s%s: %s", word_seconds(time->measured_s).text,
                   without, text);
}

static void print_top(struct page *page, const struct report *report, const function_rows *table,
                      size_t rows, const char *heading)
{
    const char *const headings[] = {FIGURE_HEADINGS, heading, "?under", NULL};
    if (rows)
        page_gap(page);
    struct grid grid = grid_over(page, headings);
    for (const struct function_row *row = table->items; rows--; row++) {
        add_figures(&grid, report, &row->figures);
        add_function_name(&grid, row);
        grid_text(&grid, row->under);
    }
    grid_print(&grid);
}

// A barrier's time is no function's, so constructs rank with the functions. Annotated regions have
// their own table, and so have calls that communicate, which would crowd out the program's code.
// Once one of those is passed over, no trifle takes its place.
static void print_hot_spots(struct page *page, const struct report *report, size_t rows)
{
    function_rows top = {0};
    size_t calls = 0;
    VECTOR_EACH (row, &report->profile)
        if (top.count < rows && strcmp(row->kind, "annotation") != 0 &&
            ((top.count <= MIN_FUNCTIONS && calls <= MAX_CALLS_AMONG_FUNCTIONS) ||
             row->figures.self_s >= NOTABLE_SHARE * report->time.measured_s) &&
            (!row->communicates || calls++ < MAX_CALLS_AMONG_FUNCTIONS))
            vector_push(&top, *row);
    print_top(page, report, &top, top.count,
              report->parallel_regions.count ? "*function or construct" : "*function");
    if (top.count)
        print_time_outside(page, &report->time);
    vector_fini(&top);
}

static size_t notable_locks(const struct report *report)
{
    size_t count = 0;
    while (count < at_most(report->locks.count, MAX_OTHER_ROWS) &&
           report->locks.items[count].wait_s > NOTABLE_SHARE * report->time.measured_s)
        count++;
    return count;
}

static size_t notable_notes(const struct report *report)
{
    size_t count = 0;
    while (count < report->notes.count && report->notes.items[count].rank != NOTE_INFO)
        count++;
    return count;
}

size_t summary_note_count(const struct report *report)
{
    return at_most(notable_notes(report), MAX_NOTES);
}

static size_t table_lines(size_t rows)
{
    return rows ? rows + 2 : 0;
}

bool print_summary(struct page *page, const struct report *report, size_t rows)
{
    print_run(page, report);
    if (report->selection.active)
        print_selection(page, &report->selection);
    print_states(page, report);
    print_rank_lines(page, report);
    print_task_line(page, report);
    print_heap_line(page, report);
    size_t of_memory = print_memory_lines(page, report);
    if (report->run.tool)
        page_paragraph(page, STYLE_DIM, "Source   ", "traced by %s, at a cost that is not known",
                       report->run.tool);
    else
        print_cost_lines(page, &report->cost);

    size_t stuck = print_deadlock_lines(page, report);
    size_t searched = print_search_lines(page, report);
    size_t findings = print_top_findings(page, report, rows);

    size_t locks = notable_locks(report), notes = summary_note_count(report);
    size_t calls = at_most(count_call_sites(report, false), MAX_CALL_ROWS);
    size_t kinds = !!calls + !!report->parallel_regions.count + !!report->regions.count + !!locks +
                   !!report->tasks.kinds.count;
    size_t each = kinds > 2 ? MAX_OTHER_ROWS - 1 : MAX_OTHER_ROWS;
    size_t parallel = at_most(report->parallel_regions.count, each);
    size_t regions = at_most(report->regions.count, each);
    size_t tasks = at_most(report->tasks.kinds.count, each);
    locks = at_most(locks, each);
    calls = kinds > 1 ? at_most(calls, each) : calls;
    size_t taken = HEADER_LINES + (report->cost.observed > report->cost.budget) + table_lines(1) -
                   1 + table_lines(parallel) + table_lines(regions) + table_lines(locks) +
                   (calls ? RANK_LINES : 0) + table_lines(calls) + 2 * notes + FOOTER_LINES;
    taken += !!tasks + table_lines(tasks) + (report->tasks.summary.finding ? FINDING_LINES : 0);
    taken += findings + of_memory + stuck + searched + !!report->heap.processes.count;
    size_t room = taken + MIN_FUNCTIONS < SCREEN_LINES ? SCREEN_LINES - taken : MIN_FUNCTIONS;

    print_hot_spots(page, report, at_most(room, MAX_FUNCTIONS));
    if (tasks)
        page_gap(page);
    print_task_grid(page, report, tasks);
    print_task_finding(page, report);
    if (calls)
        page_gap(page);
    print_call_grid(page, report, calls, false);
    print_top(page, report, &report->regions, regions, "*region");
    if (parallel)
        page_gap(page);
    print_parallel_grid(page, report, parallel);
    if (locks)
        page_gap(page);
    print_lock_grid(page, report, locks);
    print_run_counters(page, report);
    page_legend(page);

    if (notes || !report->profile.count)
        page_gap(page);
    if (!report->profile.count && !notes)
        page_paragraph(page, STYLE_WARNING, "Note: ", "no function calls were recorded");
    for (size_t i = 0; i < notes; i++)
        print_note(page, &report->notes.items[i]);
    if (notes < notable_notes(report))
        page_line(page, STYLE_DIM, "%zu more: see --show notes", notable_notes(report) - notes);
    return true;
}

// The caller frees the word.
static char *shell_word(const char *text)
{
    size_t plain = 0;
    while (isalnum((unsigned char)text[plain]) ||
           (text[plain] && strchr("_./+,:=@%-", text[plain])))
        plain++;
    if (!text[plain])
        return memory_printf("%s%s", *text == '-' ? "./" : "", text);
    char *word = memory_zeroed(strlen(text) + 1, sizeof "'\\''"), *out = word;
    out = stpcpy(out, *text == '-' ? "'./" : "'");
    for (; *text; text++)
        out = *text == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, text, 1);
    *out = '\'';
    return word;
}

bool screen_print_recording(const char *path, FILE *out, struct weft_error *err)
{
    WEFT_SCOPED(report_fini) struct report report = {0};
    if (!report_open_brief(path, &report, err))
        return false;
    double quick_events =
        fmin(fmax(QUICK_EVENTS_A_SECOND * report.run.wall_s, QUICK_EVENTS), MOST_QUICK_EVENTS);
    struct weft_error ignored; // weft report tells why
    if (report.run.threads > 1 && (double)report.run.events <= quick_events &&
        !report_diagnose(&report, NULL, &ignored))
        diagnosis_tables_fini(&report.diagnosis);
    struct page page = page_for(out);
    print_summary(&page, &report, 0);
    page_gap(&page);
    // The command is for pasting, so it is never shortened.
    WEFT_SCOPED(memory_drop) char *word = shell_word(path);
    bool owes_findings =
        report.diagnosis.findings.count ||
        (!report.diagnosis.present && report.run.threads > 1 && !report.run.profile_only);
    fputs(owes_findings                      ? "Findings, waits, call paths and more: weft report "
          : report.communication.ranks.count ? "Ranks, traffic, call paths and more: weft report "
                                             : "Call paths, threads, locks and more: weft report ",
          out);
    text_print(out, word);
    fputc('\n', out);
    return (!fflush(out) && !ferror(out)) || weft_fail_errno(err, "cannot print the summary");
}
