// weft export: writes a recording in another tool's format.
#include "output/export.h"
#include "cli/reading.h"
#include "output/words.h"

#include <ctype.h>
#include <inttypes.h>

#define MAX_TRACKS 1000000

struct format {
    const char *name;
    exporter *write;     // NULL if this build lacks it
    const char *lacking; // why, in that case
    bool is_profile;     // it is made from the report, and not from events
};

static const struct format formats[] = {
#ifdef WEFT_OTF2
    {"otf2", .write = export_otf2},
#else
    {"otf2",
     .lacking =
         "Weft was built without OTF2 3's static library (Debian's libopen-trace-format2-dev)"},
#endif
    {"paraver", .write = export_paraver},
    {"perfetto", .write = export_perfetto},
    {"folded", .write = export_folded, .is_profile = true},
};

struct settings {
    struct selection selection; // first, for SELECTION_OPTIONS
    const struct format *format;
    struct export_job job;
    struct track_choice choice;
    bool quiet, has_most;
};

static void settings_fini(struct settings *settings)
{
    selection_fini(&settings->selection);
}

static bool set_format(void *state, const char *value, struct weft_error *err)
{
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (!strcasecmp(value, format->name)) {
            ((struct settings *)state)->format = format;
            return format->write || weft_fail(err, WEFT_ERR_UNSUPPORTED, "%s is not available: %s",
                                              value, format->lacking);
        }
    }
    if (isdigit((unsigned char)*value))
        return weft_fail(err, WEFT_ERR_USAGE,
                         "here it names the format; for a time, use --until %s", value);
    return weft_fail(err, WEFT_ERR_USAGE, "there is no format '%s'; see 'weft export --help'",
                     value);
}

static bool set_output(void *state, const char *value, struct weft_error *err)
{
    ((struct settings *)state)->job.path = value;
    return *value || weft_fail(err, WEFT_ERR_USAGE, "the name is empty");
}

static bool parse_count(const char *value, uint32_t *count, struct weft_error *err)
{
    char *end;
    unsigned long long number = strtoull(value, &end, 10);
    *count = (uint32_t)number;
    return (isdigit((unsigned char)*value) && !*end && number <= MAX_TRACKS) ||
           weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a number from 0 to %d", value, MAX_TRACKS);
}

static bool set_share_after(void *state, const char *value, struct weft_error *err)
{
    return parse_count(value, &((struct settings *)state)->choice.share_after, err);
}

static bool set_task_tracks(void *state, const char *value, struct weft_error *err)
{
    ((struct settings *)state)->has_most = true;
    return parse_count(value, &((struct settings *)state)->choice.most, err);
}

COMMAND_FLAG(set_overwrite, struct settings, job.overwrite)
COMMAND_FLAG(set_older_readers, struct settings, job.older_readers)
COMMAND_FLAG(set_quiet, struct settings, quiet)

// The caller frees `*threads`.
static bool choose_tracks(struct trace *trace, struct settings *settings, bool **threads,
                          struct weft_error *err)
{
    struct track_choice *choice = &settings->choice;
    if (!trace_align(trace, err) ||
        !selection_find_window(&settings->selection, trace_defs(trace), &choice->begin,
                               &choice->end, threads, err))
        return false;
    choice->threads = *threads;
    // Scalasca wants MPI calls on a process's first location, and every location in each team.
    if (settings->job.older_readers && !settings->has_most)
        choice->most = 0;
    return true;
}

static bool write_job(const char *path, struct export_job job, const struct settings *settings,
                      struct weft_error *err)
{
    job.cancel = command_catch_signals();
    bool written = settings->format->write(&job, err);
    if (written && !settings->quiet) {
        WEFT_SCOPED(memory_drop)
        char *summary =
            memory_printf("wrote %" PRIu64 " %s%s of %" PRIu64 " thread%s to %s", job.events,
                          settings->format->is_profile ? "stack" : "event", plural(job.events),
                          job.threads, plural(job.threads), job.path);
        command_say("%s", summary);
        VECTOR_EACH (remark, &job.remarks)
            command_say("%s", *remark);
    }
    export_job_fini(&job);
    return written || weft_add_context(err, "cannot export %s to %s", path, job.path);
}

static bool export_profile(const char *operand, struct settings *settings, struct weft_error *err)
{
    WEFT_SCOPED(report_fini) struct report report = {0};
    if (!reading_open_report(operand, &settings->selection, &report, err))
        return false;
    reading_warn_if_live(report.trace);
    struct export_job job = settings->job;
    job.trace = report.trace;
    job.report = &report;
    return write_job(report.path, job, settings, err);
}

static bool export_events(const char *operand, struct settings *settings, struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *path = NULL;
    WEFT_SCOPED(memory_drop) bool *threads = NULL;
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    if (!reading_open(operand, &path, &trace, err))
        return false;
    reading_warn_if_live(trace);
    if (defs_run(trace_defs(trace))->totals_only)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "%s is a profile, with no events to export; use --to folded, or record "
                         "without --profile-only",
                         path);
    settings->job.trace = trace;
    settings->job.choice = &settings->choice;
    return choose_tracks(trace, settings, &threads, err) &&
           write_job(path, settings->job, settings, err);
}

static bool check_settings(const struct settings *settings, int operands, struct weft_error *err)
{
    if (operands > 1)
        return weft_fail(err, WEFT_ERR_USAGE, "export takes one recording, not %d", operands);
    if (!settings->format || !settings->job.path)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "export needs a format and a place, as in 'weft export --to otf2 -o OUT'");
    const struct selection *selection = &settings->selection;
    return settings->format->is_profile || (!selection->tasks.count && !selection->regions.count) ||
           weft_fail(err, WEFT_ERR_USAGE, "--task and --region work only with --to folded");
}

static int run(int argc, char **argv)
{
    WEFT_SCOPED(settings_fini) struct settings settings = {.choice = TRACK_CHOICE_DEFAULT};
    int first = command_parse(&command_export, argc, argv, &settings);
    const char *operand = first < argc ? argv[first] : NULL;
    struct weft_error err;
    if (check_settings(&settings, argc - first, &err) &&
        (settings.format->is_profile ? export_profile : export_events)(operand, &settings, &err))
        return 0;
    command_obey_signal();
    return command_fail(&err);
}

static const struct command_option options[] = {
    {"to", 0, "FORMAT",
     "otf2 (for Vampir, Scalasca and ViTE), paraver,\nperfetto, or folded (for flame graphs)",
     set_format},
    {"output", 'o', "OUT",
     "the file; for otf2 the folder that gets traces.otf2,\nand for paraver OUT.prv, OUT.pcf and "
     "OUT.row",
     set_output},
    {"overwrite", 0, NULL, "replace an earlier export", set_overwrite},
    SELECTION_OPTIONS("until"),
    CODE_SELECTION_OPTIONS,
    {"share-after", 0, "N",
     "past N user-level threads, each takes over the track\nof one that has ended (default 500)",
     set_share_after},
    {"task-tracks", 0, "N",
     "the most tracks for user-level threads (default\n16384, or 0 with --older-readers)",
     set_task_tracks},
    {"older-readers", 0, NULL,
     "leave out what readers made for OTF2 2 refuse, as\nScalasca 2.6 does", set_older_readers},
    {"quiet", 'q', NULL, "do not say what was written and what was left out", set_quiet},
    {0},
};

const struct command command_export = {
    .name = "export",
    .summary = "write a recording in another tool's format",
    .usage = "[REC] --to FORMAT -o OUT [OPTION]...",
    .description =
        "Writes a recording for other tools to read. REC is a recording's folder, or an OTF2\n"
        "or Paraver trace; left out, it is the newest recording here. Under a budget, hot calls\n"
        "have no events; record with --budget off to export them all. Only folded stacks can\n"
        "be selected by --task and --region.\n",
    .examples = "  weft export --to otf2 -o trace\n"
                "  weft export --to paraver -o part --from 2s --until 2.5s\n"
                "  weft export --to perfetto -o run.pftrace --rank 0-3\n"
                "  weft export --to folded -o run.folded --region solve\n",
    .options = options,
    .run = run,
};
