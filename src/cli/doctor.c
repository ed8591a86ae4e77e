// weft doctor: what can be measured on this machine, or in a program.
#include "cli/doctor.h"

#include "cli/command.h"

#include <math.h>

struct settings {
    bool json, refusals, calibrate;
    const char *recording;
};

static bool set_json(void *state, const char *value, struct weft_error *err)
{
    (void)value;
    (void)err;
    ((struct settings *)state)->json = true;
    return true;
}

static bool set_refusals(void *state, const char *value, struct weft_error *err)
{
    (void)value;
    (void)err;
    ((struct settings *)state)->refusals = true;
    return true;
}

static bool set_calibrate(void *state, const char *value, struct weft_error *err)
{
    (void)value;
    (void)err;
    ((struct settings *)state)->calibrate = true;
    return true;
}

static bool set_recording(void *state, const char *value, struct weft_error *err)
{
    (void)err;
    ((struct settings *)state)->recording = value;
    return true;
}

static void print_models(struct page *page, enum style style, const char *label,
                         const json_t *findings)
{
    char list[256] = "";
    const json_t *model;
    EACH_IN (model, findings, "models")
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", *list ? ", " : "",
                 json_string_value(model));
    if (*list)
        page_paragraph(page, style, label, "%s", list);
}

static void print_machine(struct page *page, const json_t *machine)
{
    const json_t *check, *adapter;
    page_line(page, STYLE_BOLD, "Weft %s %s on this machine", text_of(machine, "version"),
              flag_of(machine, "ready") ? "can record" : "cannot record");
    page_gap(page);
    EACH_IN (check, machine, "checks") {
        const char *status = text_of(check, "status");
        enum style style = !strcmp(status, "ok")       ? STYLE_PLAIN
                           : !strcmp(status, "failed") ? STYLE_ALARM
                                                       : STYLE_WARNING;
        char label[32];
        snprintf(label, sizeof label, "%-8s  %-7s  ", text_of(check, "name"), status);
        page_paragraph(page, style, label, "%s", text_of(check, "text"));
    }
    doctor_print_prices(page, machine);
    page_gap(page);
    struct grid grid = grid_over(page, (const char *[]){"<adapter for", ">hooks", NULL});
    EACH_IN (adapter, machine, "adapters") {
        grid_text(&grid, text_of(adapter, "runtime"));
        grid_word(&grid, MARK_NONE, word_count(number_of(adapter, "hooks")));
    }
    grid_print(&grid);
    page_gap(page);
    print_models(page, STYLE_PLAIN, "Communication models: ", machine);
}

static void print_verdict(struct page *page, const json_t *program)
{
    const json_t *item;
    EACH_IN (item, program, "scripts")
        page_paragraph(page, STYLE_BOLD, "Script   ", "%s", json_string_value(item));
    page_paragraph(page, STYLE_BOLD, "Program  ", "%s", text_of(program, "path"));
    if (flag_of(program, "measurable") && flag_of(program, "launcher"))
        page_paragraph(page, STYLE_BOLD, "Verdict  ",
                       "It is a shell or a launcher: Weft measures the programs that it starts.");
    else if (flag_of(program, "measurable"))
        page_paragraph(page, STYLE_BOLD, "Verdict  ", "Weft can measure it.");
    else
        page_paragraph(page, STYLE_ALARM, "Verdict  ", "It will run, but unmeasured: it %s.",
                       text_of(program, "obstacle"));
    if (flag_of(program, "go"))
        page_paragraph(page, STYLE_WARNING, "Go       ",
                       "Go functions take no probes; C code in the program does.");
    EACH_IN (item, program, "missing")
        page_paragraph(page, STYLE_ALARM, "Missing  ", "%s was not found", json_string_value(item));
    EACH_IN (item, program, "runtimes")
        page_paragraph(page, STYLE_BOLD, "Runtime  ", "%s, in %s", text_of(item, "runtime"),
                       text_of(item, "module"));
    EACH_IN (item, program, "unknown_runtimes")
        page_paragraph(page, STYLE_WARNING, "Runtime  ",
                       "%s, in %s, is of a kind or version that Weft was not built for",
                       text_of(item, "runtime"), text_of(item, "module"));
    print_models(page, STYLE_BOLD, "Models   ", program);
}

static void print_modules(struct page *page, const json_t *program)
{
    static const char *const headings[] = {"*module",    "<by default", "<names", "<lines",
                                           ">functions", ">can probe",  ">share", NULL};
    struct grid grid = grid_over(page, headings);
    const json_t *module;
    EACH_IN (module, program, "modules") {
        grid_text(&grid, text_of(module, "name"));
        grid_text(&grid, flag_of(module, "default") ? "probed" : "no");
        grid_text(&grid, flag_of(module, "symbols") ? "all" : "exported");
        grid_text(&grid, flag_of(module, "lines") ? "yes" : "no");
        grid_word(&grid, MARK_NONE, word_count(number_of(module, "functions")));
        grid_word(&grid, MARK_NONE, word_count(number_of(module, "can_probe")));
        const json_t *share = json_object_get(module, "share");
        if (share) // rounded down, so that 100% means all
            grid_printf(&grid, "%.1f%%", floor(1000 * json_real_value(share) + 1e-9) / 10);
        else
            grid_text(&grid, NULL);
    }
    grid_print(&grid);
}

static void print_reasons(struct page *page, const json_t *program)
{
    json_t *counts = json_object(), *count;
    const json_t *module, *refusal;
    size_t untimed = 0;
    EACH_IN (module, program, "modules") {
        untimed += length_of(module, "untimed");
        EACH_IN (refusal, module, "refusals") {
            const char *reason = text_of(refusal, "reason");
            uint64_t sum = number_of(counts, reason) + length_of(refusal, "functions");
            json_object_set_new(counts, reason, json_integer((json_int_t)sum));
        }
    }
    struct grid grid = grid_over(page, (const char *[]){">refused", "<reason", NULL});
    const char *reason;
    json_object_foreach (counts, reason, count) {
        grid_word(&grid, MARK_NONE, word_count((uint64_t)json_integer_value(count)));
        grid_text(&grid, reason);
    }
    grid_print(&grid);
    page_gap(page);
    if (untimed)
        page_line(page, STYLE_PLAIN,
                  "Counted but not timed, as they read their return address: %s.",
                  word_count(untimed).text);
    if (untimed || json_object_size(counts))
        page_line(page, STYLE_DIM, "--refusals names these functions.");
    json_decref(counts);
}

// Names are printed whole, one a line, so that they can be searched and copied.
static void print_names(struct page *page, const json_t *module, const char *heading,
                        const json_t *owner, const char *key)
{
    const json_t *function;
    if (!length_of(owner, key))
        return;
    page_gap(page);
    page_line(page, STYLE_BOLD, "%s: %s", text_of(module, "name"), heading);
    EACH_IN (function, owner, key)
        fprintf(page->out, "  %s\n", text_of(function, "name"));
}

static void print_program(struct page *page, const json_t *program, bool every_refusal)
{
    print_verdict(page, program);
    if (!length_of(program, "modules"))
        return;
    page_gap(page);
    print_modules(page, program);
    if (!every_refusal) {
        page_gap(page);
        print_reasons(page, program);
        doctor_print_tracing(page, program);
        return;
    }
    const json_t *module, *refusal;
    EACH_IN (module, program, "modules") {
        EACH_IN (refusal, module, "refusals")
            print_names(page, module, text_of(refusal, "reason"), refusal, "functions");
        print_names(page, module, "counted but not timed", module, "untimed");
    }
}

static int run(int argc, char **argv)
{
    struct settings settings = {0};
    struct weft_error err;
    int first = command_parse(&command_doctor, argc, argv, &settings);
    if (argc - first > 1 || ((settings.refusals || settings.recording) && first == argc)) {
        error_set(&err, WEFT_ERR_USAGE, "%s; see 'weft doctor --help'",
                  first < argc        ? "name one program, without its arguments"
                  : settings.refusals ? "--refusals needs a program"
                                      : "--recording needs a program");
        return command_fail(&err);
    }
    WEFT_SCOPED(doctor_agent_fini) struct doctor_agent agent;
    doctor_agent_init(&agent);
    json_auto_t *findings = first == argc ? doctor_check_machine(&agent)
                                          : doctor_check_program(argv[first], &agent, &err);
    if (!findings)
        return command_fail(&err);
    struct prices prices = doctor_calibrate(&agent, settings.calibrate);
    doctor_add_prices(findings, &prices);
    if (first < argc && !doctor_add_tracing(findings, settings.recording, &prices, &err))
        return command_fail(&err);

    struct page page = page_for(stdout);
    if (settings.json) {
        json_dumpf(findings, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
        putchar('\n');
    } else if (first == argc) {
        print_machine(&page, findings);
    } else {
        print_program(&page, findings, settings.refusals);
    }
    if (fflush(stdout) || ferror(stdout)) {
        error_set_errno(&err, "cannot write the findings");
        return command_fail(&err);
    }
    return 0;
}

static const struct command_option options[] = {
    {"refusals", 0, NULL, "name every function that cannot be probed or timed", set_refusals},
    {"recording", 0, "REC",
     "take call rates from this recording of PROGRAM\n(default: its newest one here)",
     set_recording},
    {"calibrate", 0, NULL, "measure the prices afresh, and keep them for later runs",
     set_calibrate},
    {"json", 0, NULL, "print everything as one JSON object", set_json},
    {0},
};

const struct command command_doctor = {
    .name = "doctor",
    .summary = "check what can be measured, on this machine or in a program",
    .usage = "[OPTION]... [PROGRAM]",
    .description =
        "Without PROGRAM, checks what this build and this machine support, and shows what\n"
        "each kind of measurement costs here.\n"
        "With it, reads the program and its libraries and says what Weft could measure:\n"
        "its runtimes, its symbols, which functions can take a probe, and what tracing\n"
        "them in full would cost. PROGRAM is looked up on the PATH, and is never run.\n",
    .examples = "  weft doctor                     is this machine ready?\n"
                "  weft doctor ./app               what can be measured in ./app?\n"
                "  weft doctor --refusals python3  which functions take no probe, and why?\n",
    .options = options,
    .run = run,
};
