// weft export: writes a recording in another tool's format.
#include "output/export.h"
#include "cli/reading.h"

#include <ctype.h>
#include <inttypes.h>

#define MAX_TRACKS 1000000

struct format {
    const char *name;
    exporter *write;     // NULL if this build lacks it
    const char *lacking; // why, in that case
};

#define NOT_YET "this version of Weft cannot write it yet"

static const struct format formats[] = {
#ifdef WEFT_OTF2
    {"otf2", export_otf2, NULL},
#else
    {"otf2", NULL,
     "Weft was built without OTF2 3's static library (Debian's libopen-trace-format2-dev)"},
#endif
    {"paraver", export_paraver, NULL},
    {"perfetto", NULL, NOT_YET},
    {"folded", NULL, NOT_YET},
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
        if (!strcmp(value, format->name)) {
            ((struct settings *)state)->format = format;
            return format->write || weft_fail(err, WEFT_ERR_UNSUPPORTED, "%s is not available: %s",
                                              value, format->lacking);
        }
    }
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

static bool export(const char *operand, struct settings *settings, struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *path = NULL;
    WEFT_SCOPED(memory_drop) bool *threads = NULL;
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    if (!reading_open(operand, &path, &trace, err))
        return false;
    if (defs_run(trace_defs(trace))->totals_only)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "%s is a profile, with no events to export; record without --profile-only",
                         path);
    if (!choose_tracks(trace, settings, &threads, err))
        return false;

    WEFT_SCOPED(export_job_fini) struct export_job job = settings->job;
    job.trace = trace;
    job.choice = &settings->choice;
    job.cancel = command_catch_signals();
    if (!settings->format->write(&job, err))
        return weft_add_context(err, "cannot export %s to %s", path, job.path);
    if (settings->quiet)
        return true;
    WEFT_SCOPED(memory_drop)
    char *summary = memory_printf("wrote %" PRIu64 " events of %" PRIu64 " thread%s to %s",
                                  job.events, job.threads, job.threads == 1 ? "" : "s", job.path);
    command_say("%s", summary);
    VECTOR_EACH (remark, &job.remarks)
        command_say("%s", *remark);
    return true;
}

static bool check_settings(const struct settings *settings, int operands, struct weft_error *err)
{
    if (operands > 1)
        return weft_fail(err, WEFT_ERR_USAGE, "export takes one recording, not %d", operands);
    return (settings->format && settings->job.path) ||
           weft_fail(err, WEFT_ERR_USAGE,
                     "export needs a format and a place, as in 'weft export --to otf2 -o OUT'");
}

static int run(int argc, char **argv)
{
    WEFT_SCOPED(settings_fini) struct settings settings = {.choice = TRACK_CHOICE_DEFAULT};
    int first = command_parse(&command_export, argc, argv, &settings);
    struct weft_error err;
    if (check_settings(&settings, argc - first, &err) &&
        export(first < argc ? argv[first] : NULL, &settings, &err))
        return 0;
    command_obey_signal();
    return command_fail(&err);
}

static const struct command_option options[] = {
    {"to", 0, "FORMAT", "otf2: for Vampir, Scalasca and ViTE", set_format},
    {"output", 'o', "OUT", "the folder that gets traces.otf2", set_output},
    {"overwrite", 0, NULL, "replace an earlier export in OUT", set_overwrite},
    SELECTION_OPTIONS("until"),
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
        "Writes a recording's events for other tools to read. REC is a recording's folder;\n"
        "left out, it is the newest one here. Under a budget, only what was traced at every\n"
        "end is written; record with --budget off to export everything.\n",
    .examples = "  weft export --to otf2 -o trace\n"
                "  weft export --to otf2 -o part --from 2s --until 2.5s\n"
                "  otf2-print trace/traces.otf2\n",
    .options = options,
    .run = run,
};
