#include "cli/command.h"
#include "cli/run.h"
#include "format/order_log.h"
#include "monitor/launchers.h"
#include "trace/trace.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#define MAX_PATIENCE_S 1e6
#define ALL_THREADS UINT64_MAX

struct replay_settings {
    struct run_settings run; // first, for the options that are run's
    bool records, lists;
    uint64_t listed_thread;
};

static bool apply_as_run(const char *name, void *settings, const char *value,
                         struct weft_error *err)
{
    const struct command_option *option = command_run.options;
    while (strcmp(option->name, name) != 0)
        option++;
    return option->apply(settings, value, err);
}

// Any option about what to measure asks for a recording.
#define MEASURING_OPTION(function, name)                                            \
    static bool function(void *settings, const char *value, struct weft_error *err) \
    {                                                                               \
        ((struct replay_settings *)settings)->records = true;                       \
        return apply_as_run(name, settings, value, err);                            \
    }
MEASURING_OPTION(set_output, "output")
MEASURING_OPTION(set_budget, "budget")
MEASURING_OPTION(add_functions, "functions")
MEASURING_OPTION(add_exclusion, "exclude")
MEASURING_OPTION(add_counters, "counters")
MEASURING_OPTION(set_heap, "heap")
MEASURING_OPTION(set_memory, "memory")
MEASURING_OPTION(set_max_size, "max-size")

COMMAND_FLAG(set_overwrite, struct replay_settings, run.overwrite)
COMMAND_FLAG(set_quiet, struct replay_settings, run.monitor.quiet)
COMMAND_FLAG(set_list, struct replay_settings, lists)

// Returns what follows the number; NULL if there is none, or it is above `most`.
static const char *read_count(const char *text, uint64_t most, uint64_t *count)
{
    char *end;
    errno = 0;
    *count = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !errno && *count <= most ? end : NULL;
}

static bool set_thread(void *settings, const char *value, struct weft_error *err)
{
    struct replay_settings *replay = settings;
    const char *rest = read_count(value, UINT32_MAX, &replay->listed_thread);
    replay->lists = true;
    return (rest && !*rest) ||
           weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a thread's number", value);
}

static bool set_stop(void *settings, const char *value, struct weft_error *err)
{
    struct order_options *order = &((struct replay_settings *)settings)->run.monitor.order;
    order->stop = strcasecmp(value, "end") ? REPLAY_STOPS_AT_EVENT : REPLAY_STOPS_AT_END;
    uint64_t thread;
    const char *rest = read_count(value, UINT32_MAX, &thread);
    rest = rest && *rest == ':' ? read_count(rest + 1, UINT64_MAX, &order->stop_event) : NULL;
    order->stop_thread = (uint32_t)thread;
    return order->stop == REPLAY_STOPS_AT_END || (rest && !*rest) ||
           weft_fail(err, WEFT_ERR_USAGE,
                     "'%s' is neither 'end' nor an event such as 2:57; --list shows them", value);
}

static bool set_patience(void *settings, const char *value, struct weft_error *err)
{
    double patience_s;
    if (!units_parse_time(value, &patience_s, err))
        return false;
    if (patience_s < 0.2 || patience_s > MAX_PATIENCE_S)
        return weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a time from 200ms to %.0fs", value,
                         MAX_PATIENCE_S);
    ((struct replay_settings *)settings)->run.monitor.order.patience_ms =
        (uint64_t)llround(patience_s * 1e3);
    return true;
}

static const struct command_option options[] = {
    {"list", 0, NULL, "list the recorded events, and run nothing", set_list},
    {"thread", 0, "N", "list only this thread's", set_thread},
    {"stop", 0, "EVENT",
     "stop the program for a debugger before this event, as in\n"
     "2:57; 'end' stops it where it deadlocks or diverges",
     set_stop},
    {"patience", 0, "TIME",
     "call it a divergence after this long with no event\n"
     "(default: worked out from the recording)",
     set_patience},
    {"output", 'o', "NEW", "record the replayed run in this folder", set_output},
    {"overwrite", 0, NULL, "replace the recording that NEW holds", set_overwrite},
    {"budget", 0, "PERCENT", "for that recording (default: off)", set_budget},
    {"functions", 0, "GLOB", "as in weft run", add_functions},
    {"exclude", 0, "GLOB", "as in weft run", add_exclusion},
    {"counters", 0, "LIST", "as in weft run", add_counters},
    {"heap", 0, NULL, "as in weft run", set_heap},
    {"memory", 0, NULL, "as in weft run", set_memory},
    {"max-size", 0, "SIZE", "as in weft run", set_max_size},
    {"quiet", 'q', NULL, "print nothing unless the replay stops or diverges", set_quiet},
    {0},
};

static void list_thread(struct order_log *log, const struct log_thread *thread)
{
    WEFT_SCOPED(memory_drop) char *name = order_thread_text(log, thread);
    printf("%s: %" PRIu64 " events\n", name, thread->count);
    const struct log_lane *lane = &log->parts.items[thread->part].lanes.items[thread->lane];
    uint64_t limit = thread->base + thread->count;
    struct order_words words = {0};
    for (size_t block = order_log_find_block(lane, thread->base + 1);
         block < lane->blocks.count && lane->blocks.items[block].base < limit && !ferror(stdout);
         block++) {
        order_log_read(log, thread->part, thread->lane, block, &words);
        uint64_t count = lane->blocks.items[block].base;
        for (size_t at = 0; at < words.count; at += order_head_words(words.items[at])) {
            if (++count <= thread->base || count > limit)
                continue;
            WEFT_SCOPED(memory_drop)
            char *text = order_event_text(log, thread->part, words.items + at);
            printf("  %td:%-8" PRIu64 " %s\n", thread - log->threads.items, count - thread->base,
                   text);
        }
    }
    vector_fini(&words);
}

static bool check_thread(const struct order_log *log, uint64_t thread, struct weft_error *err)
{
    return thread < log->threads.count ||
           weft_fail(err, WEFT_ERR_USAGE,
                     "the recording has no thread %" PRIu64 "; its %zu are numbered from 0", thread,
                     log->threads.count);
}

static bool list(struct order_log *log, uint64_t only, struct weft_error *err)
{
    if (only != ALL_THREADS && !check_thread(log, only, err))
        return false;
    for (size_t i = 0; i < log->threads.count; i++)
        if (only == ALL_THREADS || only == i)
            list_thread(log, &log->threads.items[i]);
    return (!fflush(stdout) && !ferror(stdout)) || weft_fail_errno(err, "cannot write the list");
}

static bool check_stop(const struct order_log *log, const struct order_options *order,
                       struct weft_error *err)
{
    if (order->stop != REPLAY_STOPS_AT_EVENT)
        return true;
    if (!check_thread(log, order->stop_thread, err))
        return false;
    uint64_t count = log->threads.items[order->stop_thread].count;
    return (order->stop_event && order->stop_event <= count) ||
           weft_fail(err, WEFT_ERR_USAGE,
                     "the events of thread %" PRIu32 " are numbered from 1 to %" PRIu64,
                     order->stop_thread, count);
}

// The monitors need a folder in any case, and those of several hosts need one that they all see.
static char *name_scratch_folder(const struct order_log *log)
{
    const char *temporary = getenv("TMPDIR");
    bool is_shared = log->parts.count > 1 && !access(".", W_OK);
    struct rank_place place;
    uint64_t mark = launcher_of_self(&place) ? place.job : (uint64_t)getpid();
    return memory_printf("%s/.weft-replay-%u-%" PRIx64,
                         is_shared                 ? "."
                         : temporary && *temporary ? temporary
                                                   : "/tmp",
                         getuid(), mark);
}

static bool is_same_folder(const char *absolute, const char *other)
{
    char resolved[PATH_MAX];
    return other && realpath(other, resolved) && !strcmp(absolute, resolved);
}

static int run_replay(struct replay_settings *settings, struct order_log *log, const char *folder)
{
    struct run_settings *run = &settings->run;
    struct order_options *order = &run->monitor.order;
    struct weft_error err;
    if (!realpath(folder, order->folder))
        error_set_errno(&err, "cannot open %s", folder);
    else if (is_same_folder(order->folder, run->output))
        error_set(&err, WEFT_ERR_USAGE, "%s is the recording to replay; name another", folder);
    else if (!log->threads.count)
        error_set(&err, WEFT_ERR_USAGE, "the order in %s is empty: Weft was in no program", folder);
    else if (choice_is_tool(basename(run->monitor.command[0])))
        error_set(&err, WEFT_ERR_USAGE,
                  "Weft cannot get inside a debugger or a tracer; name the program itself, and "
                  "attach after --stop");
    else if (check_stop(log, order, &err))
        order->mode = ORDER_REPLAY;
    if (order->mode != ORDER_REPLAY)
        return command_fail(&err);
    order->log = log;
    WEFT_SCOPED(memory_drop) char *scratch = name_scratch_folder(log);
    if (!settings->records) {
        run->output = scratch;
        run->discards = run->overwrite = run->monitor.profile_only = true;
        run->monitor.budget_ppm = run_defaults().monitor.budget_ppm;
        patterns_add_glob(&run->monitor.choice.exclude, "*");
    }
    return run_record(run);
}

static int replay(int argc, char **argv)
{
    static struct replay_settings settings;
    static struct order_log log; // the monitor takes it over
    settings = (struct replay_settings){run_defaults(), .listed_thread = ALL_THREADS};
    settings.run.monitor.budget_ppm = 0;
    int dashes = 1;
    while (dashes < argc && strcmp(argv[dashes], "--") != 0)
        dashes++;
    int first = command_parse(&command_replay, dashes, argv, &settings);
    settings.run.monitor.command = argv + dashes + 1;
    bool has_command = dashes + 1 < argc;

    struct weft_error err;
    if (dashes - first > 1 || has_command == settings.lists) {
        error_set(&err, WEFT_ERR_USAGE, "%s",
                  settings.lists
                      ? "--list takes one recording, and no command"
                      : "name a recording and a command, as in: weft replay rec -- ./app");
        return command_fail(&err);
    }
    WEFT_SCOPED(memory_drop) char *newest = NULL;
    if (first == dashes && !trace_find_newest(".", &newest, &err))
        return command_fail(&err);
    const char *folder = newest ? newest : argv[first];
    if (!order_log_open(&log, folder, &err))
        return command_fail(&err);
    if (settings.lists)
        return list(&log, settings.listed_thread, &err) ? 0 : command_fail(&err);
    return run_replay(&settings, &log, folder);
}

const struct command command_replay = {
    .name = "replay",
    .summary = "run a program again in a recorded order",
    .usage = "[REC] [OPTION]... -- COMMAND [ARGUMENT]...",
    .description =
        "Runs COMMAND with its threads and ranks in the order that 'weft run --order'\n"
        "recorded in REC. Its input, output, signals and exit status stay its own. If it\n"
        "diverges, Weft says where, ends it and exits with 2. Plain data races, inline\n"
        "atomics, time and input are not controlled.\n",
    .examples = "  weft run --order -o rec -- ./app\n"
                "  weft replay rec -- ./app\n"
                "  weft replay rec --list --thread 2 | tail\n"
                "  weft replay rec --stop 2:57 -- ./app\n"
                "  weft replay rec -o full --budget off -- mpirun -n 4 ./app\n",
    .options = options,
    .run = replay,
};
