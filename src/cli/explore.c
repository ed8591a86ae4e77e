#include "base/words.h"
#include "cli/command.h"
#include "cli/explore_run.h"
#include "cli/run.h"
#include "cli/run_folder.h"
#include "format/folder.h"
#include "format/writer.h"
#include "monitor/launch.h"
#include "monitor/launchers.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/random.h>
#include <unistd.h>

#define EXIT_FOUND 1
#define DEFAULT_RUNS 100
// Without --time-limit: for the first run, and then by the longest run that has passed.
#define FIRST_LIMIT_S 3600
#define LEAST_LIMIT_S 20
#define LIMIT_FACTOR 10

struct explore_settings {
    const char *output;
    uint64_t runs, seed, depth;
    double limit_s;
    bool has_seed, overwrite, quiet;
};

static bool parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *number,
                         struct weft_error *err)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    if (isdigit((unsigned char)*text) && !*end && !errno && *number >= least && *number <= most)
        return true;
    return weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64,
                     text, least, most);
}

static bool set_runs(void *settings, const char *value, struct weft_error *err)
{
    return parse_number(value, 1, 1000000000, &((struct explore_settings *)settings)->runs, err);
}

static bool set_seed(void *settings, const char *value, struct weft_error *err)
{
    ((struct explore_settings *)settings)->has_seed = true;
    return parse_number(value, 0, UINT64_MAX, &((struct explore_settings *)settings)->seed, err);
}

static bool set_depth(void *settings, const char *value, struct weft_error *err)
{
    return parse_number(value, 1, EXPLORE_MAX_DEPTH, &((struct explore_settings *)settings)->depth,
                        err);
}

static bool set_limit(void *settings, const char *value, struct weft_error *err)
{
    double *limit_s = &((struct explore_settings *)settings)->limit_s;
    return units_parse_time(value, limit_s, err) &&
           (*limit_s > 0 || weft_fail(err, WEFT_ERR_USAGE, "the time must be above 0"));
}

static bool set_output(void *settings, const char *value, struct weft_error *err)
{
    ((struct explore_settings *)settings)->output = value;
    return *value || weft_fail(err, WEFT_ERR_USAGE, "the folder's name is empty");
}

COMMAND_FLAG(set_overwrite, struct explore_settings, overwrite)
COMMAND_FLAG(set_quiet, struct explore_settings, quiet)

static const struct command_option options[] = {
    {"runs", 0, "N", "give up after so many runs (default: 100)", set_runs},
    {"output", 'o', "REC",
     "the folder for a failing run's recording\n(default: weft-PROGRAM-DATE-TIME)", set_output},
    {"overwrite", 0, NULL, "replace the recording that REC holds", set_overwrite},
    {"seed", 0, "N", "draw the orders from this number (default: a new one)", set_seed},
    {"depth", 0, "D",
     "aim at bugs that need D events in a certain order\n(default: 1 to 3 in turn)", set_depth},
    {"time-limit", 0, "TIME",
     "take a longer run for a hang (default: ten times the\nlongest that passed, and at least 20s)",
     set_limit},
    {"quiet", 'q', NULL, "print nothing unless a run fails", set_quiet},
    {0},
};

struct progress { // of the runs that have passed
    uint64_t runs, steps;
    uint32_t threads;
    double longest_s;
};

// The two cycles' lengths share no factor, so every pair comes up.
static struct explore_plan plan_run(const struct explore_settings *settings,
                                    const struct progress *so_far)
{
    static const uint8_t depths[] = {1, 2, 2, 3, 2};
    static const uint32_t patiences_us[] = {100000, 30000, 300000, 10000};
    uint64_t random = settings->seed;
    random = explore_draw(&random) + so_far->runs;
    return (struct explore_plan){
        .seed = explore_draw(&random),
        .steps = so_far->runs ? (so_far->steps + so_far->runs - 1) / so_far->runs : 0,
        .depth =
            settings->depth ? (uint32_t)settings->depth : depths[so_far->runs % COUNT_OF(depths)],
        .patience_us = patiences_us[so_far->runs % COUNT_OF(patiences_us)],
    };
}

static double limit_of(const struct explore_settings *settings, const struct progress *so_far)
{
    if (settings->limit_s)
        return settings->limit_s;
    return so_far->runs ? fmax(LEAST_LIMIT_S, LIMIT_FACTOR * so_far->longest_s) : FIRST_LIMIT_S;
}

// As a shell would need it.
static void put_word(struct buffer *out, const char *word)
{
    bool is_plain = *word;
    for (const char *at = word; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("+,-./:=@_", *at);
    buffer_append(out, " '", is_plain ? 1 : 2);
    for (const char *at = word; *at; at++)
        buffer_append(out, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    buffer_append(out, "'", !is_plain);
}

static void say_how_to_replay(const struct supervisor *supervisor)
{
    WEFT_SCOPED(buffer_fini) struct buffer words = {0};
    WEFT_SCOPED(memory_drop) char *input = streams_keep_input(&supervisor->streams);
    put_word(&words, supervisor->monitor.folder);
    put_word(&words, "--");
    for (char **word = supervisor->monitor.command; *word; word++)
        put_word(&words, *word);
    if (input) {
        buffer_append(&words, " <", 2);
        put_word(&words, input);
    }
    command_say("to repeat it: weft replay%.*s", (int)words.count, (const char *)words.items);
}

static char *describe(const struct run_result *result, double limit_s)
{
    int signal = result->status - 128;
    if (result->end == RUN_DEADLOCKED)
        return memory_text("deadlocked");
    if (result->end == RUN_OVERRAN)
        return memory_printf("was still running after %s (--time-limit)",
                             word_seconds(limit_s).text);
    if (signal > 0 && sigabbrev_np(signal))
        return memory_printf("ended with status %d (SIG%s)", result->status, sigabbrev_np(signal));
    return memory_printf("ended with status %d", result->status);
}

static void say_failure(const struct explore_settings *settings,
                        const struct supervisor *supervisor, const struct progress *so_far,
                        const struct run_result *result)
{
    streams_show(&supervisor->streams);
    WEFT_SCOPED(memory_drop) char *what = describe(result, limit_of(settings, so_far));
    command_say("run %" PRIu64 " of %" PRIu64 " %s; the seed was %" PRIu64, so_far->runs + 1,
                settings->runs, what, settings->seed);
    if (result->deadlock)
        command_say("%s", result->deadlock);
    if (!so_far->runs)
        command_say("no run has passed, so the failure may not depend on the order");
    say_how_to_replay(supervisor);
}

static void say_none_failed(const struct explore_settings *settings, const struct progress *so_far)
{
    uint64_t steps = so_far->steps / so_far->runs;
    command_say("no failure in %s run%s of about %s step%s; the seed was %" PRIu64,
                word_count(so_far->runs).text, plural(so_far->runs), word_count(steps).text,
                plural(steps), settings->seed);
    if (so_far->threads < 2)
        command_say("no two threads or ranks ran here at once, so there was no order to vary");
}

static void show_progress(const struct explore_settings *settings, uint64_t run)
{
    if (settings->quiet || !isatty(STDERR_FILENO))
        return;
    fputs("\r\033[K", stderr);
    if (run)
        fprintf(stderr, "weft: run %" PRIu64 " of %" PRIu64, run, settings->runs);
}

// The folder is left with a recording only for EXIT_FOUND.
static int explore(const struct explore_settings *settings, struct supervisor *supervisor)
{
    struct weft_error err;
    struct progress so_far = {0};
    for (; so_far.runs < settings->runs; so_far.runs++) {
        struct run_result result;
        show_progress(settings, so_far.runs + 1);
        bool has_run = folder_remove_parts(supervisor->monitor.folder, &err) &&
                       supervisor_run(supervisor, plan_run(settings, &so_far),
                                      limit_of(settings, &so_far), &result, &err);
        show_progress(settings, 0);
        if (!has_run)
            return command_fail(&err);
        if (result.end == RUN_INTERRUPTED)
            break;
        if (result.end != RUN_EXITED || result.status) {
            say_failure(settings, supervisor, &so_far, &result);
            free(result.deadlock);
            return EXIT_FOUND;
        }
        so_far.steps += result.steps;
        so_far.threads = result.threads > so_far.threads ? result.threads : so_far.threads;
        so_far.longest_s = fmax(so_far.longest_s, result.seconds);
    }
    if (so_far.runs && !settings->quiet)
        say_none_failed(settings, &so_far);
    return 0;
}

static int explore_in_folder(const struct explore_settings *settings, struct supervisor *supervisor)
{
    struct weft_error err;
    bool existed = settings->output && !access(settings->output, F_OK);
    WEFT_SCOPED(memory_drop) char *folder = NULL;
    if (!supervisor_start(supervisor, &err) ||
        !run_folder_make(settings->output, supervisor->monitor.program, settings->overwrite,
                         &folder, &err))
        return command_fail(&err);
    supervisor->monitor.folder = folder;
    int status = streams_open(&supervisor->streams, folder, &err) ? explore(settings, supervisor)
                                                                  : command_fail(&err);
    if (status != EXIT_FOUND && recording_remove(folder, &err) && !existed)
        rmdir(folder);
    supervisor_obey(supervisor);
    return status;
}

static bool check_place(char **command, struct weft_error *err)
{
    struct rank_place place;
    if (!*command)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "name the command to explore, as in: weft explore -- ./app");
    return !launcher_of_self(&place) ||
           weft_fail(err, WEFT_ERR_USAGE,
                     "a rank cannot be rerun on its own; put weft before the launcher, as in: "
                     "weft explore -- mpirun -n 4 ./app");
}

static int run(int argc, char **argv)
{
    struct explore_settings settings = {.runs = DEFAULT_RUNS};
    char **command = argv + command_parse(&command_explore, argc, argv, &settings);
    struct weft_error err;
    WEFT_SCOPED(memory_drop) char *program = NULL;
    if (!check_place(command, &err) || !launch_find_program(*command, &program, &err))
        return command_fail(&err);
    uint32_t chance; // short enough to type
    if (!settings.has_seed)
        settings.seed = getrandom(&chance, sizeof chance, 0) > 0 ? chance : (uint64_t)getpid();
    streams_fill_closed();
    struct supervisor supervisor = {.monitor = run_defaults().monitor};
    supervisor.monitor.command = command;
    supervisor.monitor.program = program;
    supervisor.monitor.order.mode = ORDER_RECORD;
    return explore_in_folder(&settings, &supervisor);
}

const struct command command_explore = {
    .name = "explore",
    .summary = "rerun a program in other orders until it fails",
    .usage = "[OPTION]... -- COMMAND [ARGUMENT]...",
    .description =
        "Runs COMMAND again and again, delaying its threads and ranks so that they meet\n"
        "in another order each time. At the first failing exit, crash or deadlock it\n"
        "shows that run's output, keeps a recording for 'weft replay', and exits 1. Every\n"
        "run gets the same input.\n",
    .examples = "  weft explore -- ./test_queue\n"
                "  weft explore --runs 500 -o failure -- mpirun -n 4 ./app\n"
                "  weft explore -- sh -c './app input | cmp - expected'\n",
    .options = options,
    .options_first = true,
    .run = run,
};
