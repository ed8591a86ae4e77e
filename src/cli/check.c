// weft check: faults of synchronisation in a recording, and the user's own rules.
#include "output/check.h"
#include "cli/reading.h"

#include <strings.h>

#define EXIT_FOUND 1
#define DEFAULT_FAULTS 5

struct settings {
    VECTOR(const char *) specs;
    bool json, strict, has_only;
    unsigned left_out;
    size_t rows;
};

COMMAND_FLAG(set_json, struct settings, json)
COMMAND_FLAG(set_strict, struct settings, strict)

static bool add_spec(void *state, const char *value, struct weft_error *err)
{
    (void)err;
    vector_push(&((struct settings *)state)->specs, value);
    return true;
}

static bool parse_checks(const char *value, unsigned *bits, struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *list = memory_text(value);
    for (char *rest = list, *word; (word = strsep(&rest, ", "));) {
        unsigned kind = 0;
        while (kind < CHECK_FIRST_RULE && strcasecmp(word, check_names[kind]) != 0)
            kind++;
        if (kind == CHECK_FIRST_RULE && strcasecmp(word, "rules") != 0 && (*word || !*value))
            return weft_fail(err, WEFT_ERR_USAGE,
                             "there is no check '%s'; choose from deadlocks, lock-order, messages, "
                             "requests, collectives, rma and rules",
                             word);
        *bits |= *word ? 1u << kind : 0;
    }
    return true;
}

static bool set_only(void *state, const char *value, struct weft_error *err)
{
    struct settings *settings = state;
    unsigned bits = 0;
    settings->left_out = settings->has_only ? settings->left_out : ~0u;
    settings->has_only = true;
    bool is_sound = parse_checks(value, &bits, err);
    settings->left_out &= ~bits;
    return is_sound;
}

static bool set_rows(void *state, const char *value, struct weft_error *err)
{
    return command_parse_rows(value, &((struct settings *)state)->rows, err);
}

// Reading takes a while, so what can be refused at once is.
static bool prepare(const struct settings *settings, int operands, struct rules *rules,
                    struct weft_error *err)
{
    bool wants_rules = !(settings->left_out >> CHECK_FIRST_RULE & 1);
    if (operands > 1)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "check takes one recording, not %d; rules are given with --spec FILE",
                         operands);
    if (settings->json && settings->rows)
        return weft_fail(err, WEFT_ERR_USAGE, "--rows is for text; --json never cuts a table");
    if (settings->has_only && wants_rules && !settings->specs.count)
        return weft_fail(err, WEFT_ERR_USAGE, "--only rules needs --spec FILE");
    if (!wants_rules && settings->specs.count)
        return weft_fail(err, WEFT_ERR_USAGE, "--spec has no effect unless --only names rules");
    for (size_t i = 0; i < settings->specs.count; i++)
        if (!rules_load(settings->specs.items[i], rules, err))
            return false;
    return true;
}

static int run(int argc, char **argv)
{
    struct settings settings = {0};
    WEFT_SCOPED(rules_fini) struct rules rules = {0};
    WEFT_SCOPED(report_fini) struct report report = {0};
    WEFT_SCOPED(checks_fini) struct checks checks = {0};
    int first = command_parse(&command_check, argc, argv, &settings);
    struct weft_error err;
    bool is_ready = prepare(&settings, argc - first, &rules, &err);
    free((void *)settings.specs.items);
    if (!is_ready || !reading_open_report(first < argc ? argv[first] : NULL, NULL, &report, &err) ||
        !checks_make(&report, &(struct check_options){settings.left_out, &rules}, &checks, &err))
        return command_fail(&err);
    if (settings.json)
        json_print_checks(&checks, stdout);
    else
        text_print_checks(&checks, settings.rows ? settings.rows : DEFAULT_FAULTS, stdout);
    if (fflush(stdout) || ferror(stdout)) {
        error_set_errno(&err, "cannot write the verdicts");
        return command_fail(&err);
    }
    return checks.outcome >= (settings.strict ? OUTCOME_UNKNOWN : OUTCOME_FAILED) ? EXIT_FOUND : 0;
}

static const struct command_option options[] = {
    {"spec", 0, "FILE", "also check the rules in this file; may be repeated", add_spec},
    {"only", 0, "LIST",
     "only these checks: deadlocks, lock-order, messages,\nrequests, collectives, rma, rules",
     set_only},
    {"strict", 0, NULL, "exit 1 for a verdict of unknown too", set_strict},
    {"rows", 'n', "N|all", "the faults that each check shows (default 5)", set_rows},
    {"json", 0, NULL, "print every verdict and fault as one JSON object", set_json},
    {0},
};

const struct command command_check = {
    .name = "check",
    .summary = "find deadlocks, lost messages, races and broken rules",
    .usage = "[REC] [OPTION]...",
    .description =
        "Looks in a recording for deadlocks, locks taken in both orders, unmatched messages,\n"
        "leaked requests, mismatched collectives and conflicting one-sided accesses. Each check\n"
        "has passed, has failed, or is unknown because events are missing: record with\n"
        "--budget off to have them all. Exits 1 if one has failed.\n"
        "\n"
        "A rule file has one rule on a line, such as:\n"
        "  never write holding queue_lock\n"
        "  setup: leave init always before enter solve\n"
        "  receive eventually follows send within 10ms per thread\n",
    .examples = "  weft run --budget off -- mpirun -n 4 ./app && weft check\n"
                "  weft check run1 --spec rules.txt --strict\n"
                "  weft check --only lock-order,deadlocks --json\n",
    .options = options,
    .run = run,
};
