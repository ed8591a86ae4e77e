// weft compare: what changed between runs, and how they scale.
#include "output/compare.h"
#include "cli/reading.h"

#include <math.h>
#include <unistd.h>

#define EXIT_EXCEEDED 1
#define DEFAULT_ROWS 10

struct settings {
    struct selection selection; // first, for SELECTION_OPTIONS
    bool json, weak, undiagnosed;
    size_t rows;
    double least_s;
    VECTOR(struct threshold) thresholds;
};

static void settings_fini(struct settings *settings)
{
    selection_fini(&settings->selection);
    VECTOR_EACH (threshold, &settings->thresholds)
        free(threshold->glob);
    vector_fini(&settings->thresholds);
}

COMMAND_FLAG(set_json, struct settings, json)
COMMAND_FLAG(set_weak, struct settings, weak)
COMMAND_FLAG(set_undiagnosed, struct settings, undiagnosed)

// The last '=' parts the two, as a name may be "operator=".
static bool add_threshold(struct settings *settings, bool of_waits, const char *value,
                          struct weft_error *err)
{
    const char *equals = strrchr(value, '=');
    int length = equals ? (int)(equals - value) : 0;
    while (length && value[length - 1] == ' ')
        length--;
    double percent;
    const char *unit = units_read_number(equals ? equals + 1 : value, &percent);
    if (!unit || (*unit && strcmp(unit, "%") != 0) || !isfinite(percent) || (equals && !length))
        return weft_fail(err, WEFT_ERR_USAGE,
                         "'%s' is not a percentage such as 5%%, or a name and one such as %s=20%%",
                         value, of_waits ? "barrier" : "solve");
    struct threshold threshold = {.subject = equals ? THRESHOLD_FUNCTION : THRESHOLD_RUN_TIME,
                                  .glob = equals ? memory_printf("%.*s", length, value) : NULL,
                                  .limit = percent / 100};
    if (of_waits)
        threshold.subject = THRESHOLD_WAIT;
    vector_push(&settings->thresholds, threshold);
    return true;
}

static bool add_time_threshold(void *state, const char *value, struct weft_error *err)
{
    return add_threshold(state, false, value, err);
}

static bool add_wait_threshold(void *state, const char *value, struct weft_error *err)
{
    return add_threshold(state, true, value, err);
}

static bool set_least(void *state, const char *value, struct weft_error *err)
{
    return units_parse_time(value, &((struct settings *)state)->least_s, err);
}

static bool set_rows(void *state, const char *value, struct weft_error *err)
{
    return command_parse_rows(value, &((struct settings *)state)->rows, err);
}

// Reading takes a while, so what can be refused at once is.
static bool check_settings(const struct settings *settings, char **paths, int count,
                           struct weft_error *err)
{
    if (count < 2)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "compare takes two recordings or more, not %d; see 'weft compare --help'",
                         count);
    if (settings->json && settings->rows)
        return weft_fail(err, WEFT_ERR_USAGE, "--rows is for text; --json never cuts a table");
    if (settings->least_s > 0 && !settings->thresholds.count)
        return weft_fail(err, WEFT_ERR_USAGE, "--ignore-below needs a threshold");
    VECTOR_EACH (threshold, &settings->thresholds)
        if (threshold->subject == THRESHOLD_WAIT && settings->undiagnosed)
            return weft_fail(err, WEFT_ERR_USAGE, "--no-diagnosis finds no waits for a threshold");
    for (int i = 0; i < count; i++)
        if (access(paths[i], R_OK))
            return weft_fail_errno(err, "cannot open %s", paths[i]);
    return true;
}

static bool add_run(struct comparison *comparison, const char *path,
                    const struct settings *settings, struct weft_error *err)
{
    WEFT_SCOPED(report_fini) struct report report = {0};
    if (!reading_open_report(path, &settings->selection, &report, err))
        return strstr(err->text, path) ? false : weft_add_context(err, "%s", path);
    reading_warn_if_live(report.trace);
    if (!settings->undiagnosed && !reading_diagnose(&report, NULL, err))
        return weft_add_context(err, "%s", path);
    comparison_add(comparison, &report);
    return true;
}

static bool compare(struct comparison *comparison, char **paths, int count,
                    const struct settings *settings, struct weft_error *err)
{
    for (int i = 0; i < count; i++)
        if (!add_run(comparison, paths[i], settings, err))
            return false;
    comparison_conclude(comparison, settings->weak);
    VECTOR_EACH (threshold, &settings->thresholds)
        if (!comparison_judge(comparison, threshold, settings->least_s, err))
            return false;
    if (settings->json)
        json_print_comparison(comparison, stdout);
    else
        text_print_comparison(comparison, settings->rows ? settings->rows : DEFAULT_ROWS, stdout);
    return (!fflush(stdout) && !ferror(stdout)) ||
           weft_fail_errno(err, "cannot write the comparison");
}

static int run(int argc, char **argv)
{
    WEFT_SCOPED(settings_fini) struct settings settings = {0};
    WEFT_SCOPED(comparison_fini) struct comparison comparison = {0};
    int first = command_parse(&command_compare, argc, argv, &settings);
    struct weft_error err;
    if (!check_settings(&settings, argv + first, argc - first, &err) ||
        !compare(&comparison, argv + first, argc - first, &settings, &err))
        return command_fail(&err);
    // JSON goes to a file, and the log should still say why the job failed.
    VECTOR_EACH (ruling, &comparison.rulings)
        if (settings.json && ruling->fails)
            command_say("%s", ruling->text);
    return comparison.passed ? 0 : EXIT_EXCEEDED;
}

static const struct command_option options[] = {
    {"threshold", 0, "[GLOB=]N%",
     "\nexit 1 if the run time grew by over N%, or the total\n"
     "time of a matching function or region; may be repeated",
     add_time_threshold},
    {"wait-threshold", 0, "[GLOB=]N%",
     "\nthe same for all waiting, or for that of a matching\nkind or in a matching function",
     add_wait_threshold},
    {"ignore-below", 0, "TIME", "a growth of less than this exceeds no threshold", set_least},
    {"weak", 0, NULL, "the problem grows with the threads (default: it is fixed)", set_weak},
    {"rows", 'n', "N|all",
     "the rows in each table (default 10); 'all' includes\nthe smallest changes", set_rows},
    SELECTION_OPTIONS("to"),
    CODE_SELECTION_OPTIONS,
    {"no-diagnosis", 0, NULL, "read no events for waits and efficiency", set_undiagnosed},
    {"json", 0, NULL, "print every table, whole, as one JSON object", set_json},
    {0},
};

const struct command command_compare = {
    .name = "compare",
    .summary = "show what changed between runs, or how they scale",
    .usage = "REC REC... [OPTION]...",
    .description =
        "Compares each run with the first: run time, efficiency, functions and waits. Runs that\n"
        "differ in ranks or threads get a scaling table.\n"
        "REC is a recording's folder, or an OTF2 or Paraver trace. A change within the figures'\n"
        "error bars exceeds no threshold, and an incomplete run meets none.\n",
    .examples = "  weft compare before after\n"
                "  weft compare main branch --threshold 5% --threshold 'solve*=10%'\n"
                "  weft compare main branch --wait-threshold lock=50% --ignore-below 20ms\n"
                "  weft compare np1 np2 np4 np8 --region timestep\n"
                "  weft compare --weak --json small.prv large/traces.otf2\n",
    .options = options,
    .run = run,
};
