#include "cli/run.h"

#include "cli/command.h"
#include "cli/run_folder.h"
#include "cli/run_rank.h"
#include "format/data.h"
#include "format/writer.h"
#include "monitor/launch.h"
#include "monitor/monitor.h"
#include "output/screen.h"

#include <ctype.h>
#include <math.h>
#include <unistd.h>

#define DEFAULT_BUDGET_PPM 50000
#define DEFAULT_MAX_BYTES ((uint64_t)2 << 30)

// Reads a plain decimal number, and returns what follows it; NULL if there is no number.
static bool set_budget(void *settings, const char *value, struct weft_error *err)
{
    double percent = 0;
    if (strcasecmp(value, "off") != 0) {
        const char *unit = units_read_number(value, &percent);
        if (!unit || (*unit && strcmp(unit, "%") != 0) || percent < 0.01 || percent > 1000)
            return weft_fail(err, WEFT_ERR_USAGE,
                             "'%s' is neither 'off' nor a percentage from 0.01%% to 1000%%", value);
    }
    ((struct run_settings *)settings)->monitor.budget_ppm = (uint32_t)lround(percent * 1e4);
    return true;
}

static bool set_max_size(void *settings, const char *value, struct weft_error *err)
{
    uint64_t bytes;
    if (!units_parse_size(value, &bytes, err))
        return false;
    if (bytes < MONITOR_MIN_BYTES)
        return weft_fail(err, WEFT_ERR_USAGE, "'%s' is less than the least size, 64K", value);
    ((struct run_settings *)settings)->monitor.max_bytes = bytes;
    return true;
}

static bool add_functions(void *settings, const char *value, struct weft_error *err)
{
    struct patterns *include = &((struct run_settings *)settings)->monitor.choice.include;
    size_t before = include->count;
    return patterns_add(include, value, err) &&
           (include->count > before ||
            weft_fail(err, WEFT_ERR_USAGE, "%s names no function", value + 1));
}

static bool add_exclusion(void *settings, const char *value, struct weft_error *err)
{
    return patterns_add(&((struct run_settings *)settings)->monitor.choice.exclude, value, err);
}

static bool add_counters(void *settings, const char *value, struct weft_error *err)
{
    return counters_add(&((struct run_settings *)settings)->monitor.counters, value, err);
}

static bool set_output(void *settings, const char *value, struct weft_error *err)
{
    ((struct run_settings *)settings)->output = value;
    return *value || weft_fail(err, WEFT_ERR_USAGE, "the folder's name is empty");
}

#define MEMORY_SETTER(name, setter)                                                    \
    static bool name(void *settings, const char *value, struct weft_error *err)        \
    {                                                                                  \
        return setter(&((struct run_settings *)settings)->monitor.memory, value, err); \
    }
MEMORY_SETTER(set_granularity, memory_set_granularity)
MEMORY_SETTER(set_array_size, memory_set_counters)
MEMORY_SETTER(add_watch, memory_add_watch)

#define FLAG_SETTER(name, member)                                               \
    static bool name(void *settings, const char *value, struct weft_error *err) \
    {                                                                           \
        (void)value, (void)err;                                                 \
        return ((struct run_settings *)settings)->member = true;                \
    }
FLAG_SETTER(set_overwrite, overwrite)
FLAG_SETTER(set_quiet, monitor.quiet)
FLAG_SETTER(set_search, monitor.search)
FLAG_SETTER(set_list_counters, list_counters)
FLAG_SETTER(set_profile_only, monitor.profile_only)
FLAG_SETTER(set_paused, monitor.paused)
FLAG_SETTER(set_heap, monitor.heap)
FLAG_SETTER(set_memory, monitor.memory.on)
FLAG_SETTER(set_launchers, monitor.measure_launchers)

static bool set_order(void *settings, const char *value, struct weft_error *err)
{
    (void)value, (void)err;
    ((struct run_settings *)settings)->monitor.order.mode = ORDER_RECORD;
    return true;
}

const struct command_option run_options[] = {
    {"output", 'o', "REC", "the recording's folder (default: weft-PROGRAM-DATE-TIME)", set_output},
    {"overwrite", 0, NULL, "replace the recording that REC holds", set_overwrite},
    {"budget", 0, "PERCENT",
     "the slowdown that Weft may cause (default: 5%);\n'off' traces every call", set_budget},
    {"functions", 0, "GLOB",
     "probe these functions instead of the program's own;\n"
     "GLOB@LIBRARY looks in one library, and @FILE reads\none glob a line; may be repeated",
     add_functions},
    {"exclude", 0, "GLOB", "do not probe these; the same forms", add_exclusion},
    {"counters", 0, "LIST",
     "count these perf events by function and region, as in\n"
     "cycles,instructions,page-faults; may be repeated",
     add_counters},
    {"list-counters", 0, NULL, "show the events that can be counted here", set_list_counters},
    {"search", 0, NULL,
     "look for bottlenecks as the program runs, and tell\nof each as it is found", set_search},
    {"heap", 0, NULL, "measure heap use by task, thread and call path", set_heap},
    {"memory", 0, NULL, "count accesses by data object, and look for sharing", set_memory},
    {"memory-granularity", 0, "UNIT", "count by word, line (default) or page", set_granularity},
    {"memory-counters", 0, "N", "the counters in each thread's array (default: 256)",
     set_array_size},
    {"watch", 0, "WHAT",
     "count only the accesses to a variable, a range or a\n"
     "window, as in total,op=write,in=solve or\n"
     "window:halo@0-4K,rank=1-3; may be repeated",
     add_watch},
    {"order", 0, NULL, "keep the order of threads and ranks, for weft replay", set_order},
    {"max-size", 0, "SIZE", "stop storing events at this size (default: 2G);\nthe totals go on",
     set_max_size},
    {"profile-only", 0, NULL,
     "store only the totals, whose size does not grow with\nthe length of the run",
     set_profile_only},
    {"paused", 0, NULL, "measure nothing until weft_start(), weft control\n--start or weft attach",
     set_paused},
    {"launchers", 0, NULL, "measure shells and launchers too", set_launchers},
    {"quiet", 'q', NULL, "print no summary, and no findings of --search", set_quiet},
    {0},
};

bool run_check_settings(struct run_settings *settings, struct weft_error *err)
{
    if (settings->monitor.search && !settings->monitor.budget_ppm)
        return weft_fail(
            err, WEFT_ERR_USAGE,
            "--search needs a budget; give a large one, such as 100%%, instead of 'off'");
    return counters_try(&settings->monitor.counters, err);
}

int run_record(struct run_settings *settings)
{
    struct weft_error err;
    WEFT_SCOPED(memory_drop) char *program = NULL;
    if (!launch_find_program(settings->monitor.command[0], &program, &err))
        return command_fail_to_run(&err);
    if (!run_check_settings(settings, &err))
        return command_fail(&err);
    settings->monitor.program = program;
    struct rank_run rank = {&settings->monitor, .output = settings->output,
                            .overwrite = settings->overwrite, .quiet = settings->monitor.quiet,
                            .discards = settings->discards};
    if ((rank.launcher = launcher_of_self(&rank.place)))
        return run_as_rank(&rank);

    WEFT_SCOPED(memory_drop) char *folder = NULL;
    if (!run_folder_make(settings->output, program, settings->overwrite, &folder, &err))
        return command_fail(&err);
    settings->monitor.folder = folder;

    struct monitor_outcome outcome;
    bool recorded = monitor_run(&settings->monitor, &outcome, &err);
    if (!outcome.started || settings->discards)
        run_folder_discard(folder);
    if (!outcome.started)
        return outcome.exec_failed ? command_fail_to_run(&err) : command_fail(&err);
    // The status of a program that Weft has ended would tell nothing.
    if (outcome.verdict >= REPLAY_DIVERGED &&
        (outcome.verdict == REPLAY_DIVERGED || !outcome.status))
        outcome.status = EXIT_USAGE;
    if (settings->discards)
        return outcome.status;
    // The screen is printed a word at a time. Exiting flushes it.
    static char screen[BUFSIZ];
    setvbuf(stderr, screen, _IOFBF, sizeof screen);
    // Whatever became of the recording, the status is the program's.
    if (!recorded || (!settings->monitor.quiet && !screen_print_recording(folder, stderr, &err)))
        command_fail(&err);
    if (outcome.background_pid && !settings->monitor.quiet)
        fprintf(stderr,
                "weft: some processes are still running; process %d records them until they end\n",
                outcome.background_pid);
    return outcome.status;
}

struct run_settings run_defaults(void)
{
    return (struct run_settings){
        .monitor = {.budget_ppm = DEFAULT_BUDGET_PPM,
                    .max_bytes = DEFAULT_MAX_BYTES,
                    .memory = {.shift = LINE_SHIFT, .counters = MEMORY_DEFAULT_COUNTERS}}};
}

static int run(int argc, char **argv)
{
    struct run_settings settings = run_defaults();
    int first = command_parse(&command_run, argc, argv, &settings);
    settings.monitor.command = argv + first;
    struct weft_error err;
    error_set(&err, WEFT_ERR_USAGE, "name the command to record, as in: weft run -- ./app");
    int status = 0;
    if (settings.list_counters)
        counters_print_available(stdout);
    else
        status = first < argc ? run_record(&settings) : command_fail(&err);
    choice_fini(&settings.monitor.choice);
    return status;
}

const struct command command_run = {
    .name = "run",
    .summary = "record a program as it runs",
    .usage = "[OPTION]... -- COMMAND [ARGUMENT]...",
    .description =
        "Runs COMMAND as it is, and records its functions, threads, locks, I/O, OpenMP,\n"
        "MPI and one-sided calls, with those of the programs that it starts. Its input,\n"
        "output, signals and exit status stay its own. A summary goes to stderr at the\n"
        "end.\n",
    .examples = "  weft run -- ./app input.dat\n"
                "  weft run -- mpirun -n 4 ./app\n"
                "  srun weft run -o rec -- ./app\n"
                "  weft run -o before --budget 2% -- xz -T4 -k big.tar\n"
                "  weft run --budget off --functions 'solver::*' --exclude '*::size' -- ./app\n"
                "  weft run --functions @hot.txt --functions '*@libfoo.so*' -- ./app\n",
    .options = run_options,
    .options_first = true,
    .run = run,
};
