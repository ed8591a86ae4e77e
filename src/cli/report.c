// weft report: explains a recording.
#include "analysis/report.h"
#include "base/text.h"
#include "cli/changes.h"
#include "cli/reading.h"
#include "format/defs.h"
#include "output/csv.h"
#include "output/json.h"
#include "output/page.h"
#include "output/sections.h"

#include <unistd.h>

#define DEFAULT_TABLE "functions"

struct settings {
    struct selection selection; // first, for SELECTION_OPTIONS
    struct text_options text;
    bool json, sorted, undiagnosed;
    struct changes changes;
    const char *csv_table;
    enum report_order order;
};

static void settings_fini(struct settings *settings)
{
    selection_fini(&settings->selection);
    changes_fini(&settings->changes);
}

static bool set_sections(void *state, const char *value, struct weft_error *err)
{
    struct settings *settings = state;
    WEFT_SCOPED(memory_drop) char *copy = memory_text(value);
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        unsigned found = strcmp(word, "all") ? text_section_bit(word) : TEXT_ALL_SECTIONS;
        if (!found)
            return weft_fail(err, WEFT_ERR_USAGE,
                             "there is no section '%s'; 'weft report --help' lists them", word);
        settings->text.sections |= found;
    }
    return true;
}

static bool set_order(void *state, const char *value, struct weft_error *err)
{
    static const char *const words[] = {[ORDER_SELF] = "self",
                                        [ORDER_TOTAL] = "total",
                                        [ORDER_CALLS] = "calls",
                                        [ORDER_NAME] = "name"};
    struct settings *settings = state;
    for (size_t order = 0; order < COUNT_OF(words); order++) {
        if (!strcmp(value, words[order])) {
            settings->order = order;
            settings->sorted = true;
            return true;
        }
    }
    return weft_fail(err, WEFT_ERR_USAGE, "'%s' is not self, total, calls or name", value);
}

static bool set_rows(void *state, const char *value, struct weft_error *err)
{
    return command_parse_rows(value, &((struct settings *)state)->text.rows, err);
}

COMMAND_FLAG(set_json, struct settings, json)
COMMAND_FLAG(set_undiagnosed, struct settings, undiagnosed)

#define CHANGE_OPTION(function, kind)                                               \
    static bool function(void *state, const char *value, struct weft_error *err)    \
    {                                                                               \
        return changes_add(&((struct settings *)state)->changes, kind, value, err); \
    }
CHANGE_OPTION(add_faster, CHANGE_FASTER)
CHANGE_OPTION(add_balance, CHANGE_BALANCE)
CHANGE_OPTION(add_free_lock, CHANGE_FREE_LOCK)
CHANGE_OPTION(add_ideal_network, CHANGE_IDEAL_NETWORK)

static bool set_csv(void *state, const char *value, struct weft_error *err)
{
    (void)err;
    ((struct settings *)state)->csv_table = value;
    return true;
}

// The list is too long for an error's text.
static int reject_table(const char *name)
{
    struct weft_error err;
    error_set(&err, WEFT_ERR_USAGE, "--csv: there is no table '%s'", name);
    int status = command_fail(&err);
    WEFT_SCOPED(memory_drop) char *names = csv_table_names();
    struct page page = page_for(stderr);
    page_paragraph(&page, STYLE_PLAIN, "Tables: ", "%s", names);
    return status;
}

// The table after --csv is optional, so the next word is taken for one unless it is an option or
// looks like a recording.
static void supply_default_table(int argc, char **argv)
{
    static char with_default[] = "--csv=" DEFAULT_TABLE;
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (strcmp(argv[i], "--csv") != 0 || (i + 1 < argc && csv_has_table(argv[i + 1])))
            continue;
        if (i + 1 == argc || *argv[i + 1] == '-' || strpbrk(argv[i + 1], "/.") ||
            !access(argv[i + 1], F_OK))
            argv[i] = with_default;
    }
}

static bool check_settings(const struct settings *settings, int operands, struct weft_error *err)
{
    if (operands > 1)
        return weft_fail(err, WEFT_ERR_USAGE, "report takes one recording, not %d", operands);
    if (settings->undiagnosed && settings->changes.count)
        return weft_fail(err, WEFT_ERR_USAGE, "a change cannot be tried with --no-diagnosis");
    if (settings->json && settings->csv_table)
        return weft_fail(err, WEFT_ERR_USAGE, "choose one of --json and --csv");
    if ((settings->json || settings->csv_table) && (settings->text.sections || settings->text.rows))
        return weft_fail(err, WEFT_ERR_USAGE,
                         "--show and --rows are for text; --json and --csv never cut a table");
    return true;
}

// A table of CSV has no room for notes.
static void warn_of_losses(const struct report *report)
{
    VECTOR_EACH (note, &report->notes) {
        if (note->rank == NOTE_LOST) {
            fputs("weft: ", stderr);
            text_print(stderr, note->text);
            fputc('\n', stderr);
        }
    }
}

static bool shows_diagnosis(const struct settings *settings)
{
    if (settings->changes.count || settings->undiagnosed)
        return settings->changes.count;
    if (settings->csv_table)
        return csv_table_is_diagnosed(settings->csv_table);
    return settings->json || settings->text.sections & TEXT_DIAGNOSED_SECTIONS;
}

static bool print_report(const char *path, struct settings *settings, struct weft_error *err)
{
    WEFT_SCOPED(report_fini) struct report report = {0};
    struct diagnosis_options options = {.changes = settings->changes.items,
                                        .change_count = settings->changes.count};
    if (settings->changes.count)
        settings->text.sections |= text_section_bit("whatif");
    if (!settings->text.sections)
        settings->text.sections = TEXT_ALL_SECTIONS;
    if (!reading_open_report(path, &settings->selection, &report, err) ||
        (shows_diagnosis(settings) && !reading_diagnose(&report, &options, err)))
        return false;
    if (settings->sorted) {
        report_sort(&report.profile, settings->order);
        report_sort(&report.functions, settings->order);
        report_sort(&report.regions, settings->order);
        report_sort(&report.constructs, settings->order);
    }
    if (settings->json) {
        json_print_report(&report, stdout);
    } else if (settings->csv_table) {
        reading_warn_if_live(report.trace);
        warn_of_losses(&report);
        csv_print_table(&report, settings->csv_table, stdout);
    } else {
        text_print_report(&report, &settings->text, stdout);
    }
    return (!fflush(stdout) && !ferror(stdout)) || weft_fail_errno(err, "cannot write the report");
}

static int run(int argc, char **argv)
{
    WEFT_SCOPED(settings_fini) struct settings settings = {0};
    supply_default_table(argc, argv);
    int first = command_parse(&command_report, argc, argv, &settings);
    if (settings.csv_table && !csv_has_table(settings.csv_table))
        return reject_table(settings.csv_table);
    struct weft_error err;
    if (!check_settings(&settings, argc - first, &err) ||
        !print_report(first < argc ? argv[first] : NULL, &settings, &err))
        return command_fail(&err);
    return 0;
}

static const struct command_option options[] = {
    {"show", 's', "SECTIONS",
     "print only these, separated by commas: summary,\n"
     "findings, whatif, efficiency, waits, critical,\n"
     "stances, search, memory,\n"
     "ranks, calls, messages, collectives, rma, windows,\n"
     "tasks, functions, samples, paths, threads, regions,\n"
     "locks, io, counters, heap, processes, cost, probes,\n"
     "notes",
     set_sections},
    {"sort", 0, "KEY", "order functions and regions by self, total, calls\nor name", set_order},
    {"rows", 'n', "N|all", "the rows in each table (default 10, or 30 with --show)", set_rows},
    SELECTION_OPTIONS("to"),
    CODE_SELECTION_OPTIONS,
    {"faster", 0, "GLOB=N%",
     "predict the run time if these functions or regions\ntook N% less time", add_faster},
    {"balance", 0, "GLOB", "predict it if they were shared evenly", add_balance},
    {"free-lock", 0, "NAME",
     "predict it if nobody waited for these locks: a glob\nfor a name, an address or a type",
     add_free_lock},
    {"ideal-network", 0, NULL, "predict it if communication took no time", add_ideal_network},
    {"no-diagnosis", 0, NULL, "read no events for findings, waits and efficiency", set_undiagnosed},
    {"json", 0, NULL, "print every table, whole, as one JSON object", set_json},
    {"csv", 0, "[TABLE]",
     "print one whole table as CSV: functions (default),\n"
     "call_paths, threads, locks, ranks, call_sites, rma,\n"
     "or another key of the JSON",
     set_csv},
    {0},
};

const struct command command_report = {
    .name = "report",
    .summary = "explain a recording",
    .usage = "[REC] [OPTION]...",
    .description =
        "Shows where a recorded program's time went: what is worth fixing, who waited for\n"
        "whom and why, then functions, call paths, threads, regions, locks and I/O, and for a\n"
        "parallel job its ranks and their traffic.\n"
        "REC is a recording's folder, or an OTF2 or Paraver trace; left out, it is the newest\n"
        "recording here.\n",
    .examples = "  weft report\n"
                "  weft report --show functions --sort total --rows 50\n"
                "  weft report --from 2s --to 2.5s --thread 1-3\n"
                "  weft report --region 'solve*' --show paths,locks\n"
                "  weft report --rank 0-3 --show ranks,calls,messages\n"
                "  weft report --task 17 --show tasks,paths\n"
                "  weft report --faster 'solve=30%' --balance 'Pair*::compute' --ideal-network\n"
                "  weft report --csv locks > locks.csv\n",
    .options = options,
    .run = run,
};
