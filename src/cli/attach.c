// `weft attach`. The monitor is a child in a session of its own, so that the probes come out even
// if this process or its whole group is killed, and so that Ctrl-Z cannot leave the program
// stopped.
#include "cli/run.h"
#include "cli/run_folder.h"
#include "format/writer.h"
#include "monitor/attach/family.h"
#include "monitor/procfs.h"
#include "output/screen.h"

#include <errno.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_SECONDS 1e9

struct attach_settings {
    struct run_settings run; // first, for run's options
    double for_s;
};

static volatile sig_atomic_t monitor_pid;
static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

static bool set_duration(void *settings, const char *value, struct weft_error *err)
{
    double *for_s = &((struct attach_settings *)settings)->for_s;
    return units_parse_time(value, for_s, err) &&
           ((*for_s > 0 && *for_s < MOST_SECONDS) ||
            weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a time to record for, such as 5s", value));
}

static const struct command_option options[] = {
    {"for", 0, "TIME", "detach after this long, as in 5s or 200ms\n(default: at Ctrl-C)",
     set_duration},
    {0},
};

static bool parse_pid(const char *text, int *pid, struct weft_error *err)
{
    char *end;
    long number = strtol(text, &end, 10);
    *pid = (int)number;
    return (end != text && !*end && number > 0 && number <= INT_MAX) ||
           weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a process id; pgrep finds one by name",
                     text);
}

static bool check_order(const struct attach_settings *settings, struct weft_error *err)
{
    return !settings->run.monitor.order.mode ||
           weft_fail(err, WEFT_ERR_USAGE, "--order must see the program start; use weft run");
}

static void say_attached(size_t count, void *settings)
{
    const struct attach_settings *attach = settings;
    if (!count)
        command_say(
            "its paused run is switched on until %s, and keeps the recording in its own folder",
            attach->for_s > 0 ? "the time is up" : "Ctrl-C");
    else if (!attach->run.monitor.quiet && !(attach->for_s > 0))
        command_say("recording %zu process%s; Ctrl-C takes the probes out", count,
                    count == 1 ? "" : "es");
}

static int record(struct attach_settings *settings, int pid)
{
    struct weft_error err;
    struct monitor_options *monitor = &settings->run.monitor;
    struct attach_request request = {
        .for_ns = (uint64_t)(settings->for_s * 1e9), .tell = say_attached, .context = settings};
    if (!family_find(pid, monitor->measure_launchers, &request.pids, &err) ||
        !run_check_settings(&settings->run, &err))
        return command_fail(&err);
    int first = (int)request.pids.items[0];
    WEFT_SCOPED(buffer_fini) struct buffer line = procfs_read(pid, "cmdline");
    WEFT_SCOPED(words_fini) struct words command = words_split((char *)line.items, line.count);
    WEFT_SCOPED(memory_drop) char *name = procfs_name(first);
    WEFT_SCOPED(memory_drop) char *folder = NULL;
    if (!run_folder_make(settings->run.output, name, settings->run.overwrite, &folder, &err))
        return command_fail(&err);
    monitor->command = command.count ? command.items : (char *[]){name, NULL};
    monitor->program = name;
    monitor->folder = folder;

    struct monitor_outcome outcome;
    bool recorded = monitor_attach(monitor, &request, &outcome, &err);
    if (!outcome.started) {
        struct weft_error ignored;
        recording_remove(folder, &ignored);
        rmdir(folder);
        return outcome.was_paused ? 0 : command_fail(&err);
    }
    static char screen[BUFSIZ];
    setvbuf(stderr, screen, _IOFBF, sizeof screen);
    if (!recorded ||
        (!settings->run.monitor.quiet && !screen_print_recording(folder, stderr, &err)))
        return command_fail(&err);
    return 0;
}

static void pass_on(int signal)
{
    (void)signal;
    kill(monitor_pid, SIGTERM);
}

static int record_in_child(struct attach_settings *settings, int pid)
{
    sigset_t ending;
    sigemptyset(&ending);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaddset(&ending, ending_signals[i]);
    sigprocmask(SIG_BLOCK, &ending, NULL); // the monitor unblocks them once it can obey
    signal(SIGCHLD, SIG_DFL);
    int parent = getpid(), status;
    monitor_pid = fork();
    if (!monitor_pid) {
        setsid();
        prctl(PR_SET_NAME, "attach-monitor");
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        exit(getppid() == parent ? record(settings, pid) : EXIT_USAGE);
    }
    struct weft_error err;
    if (monitor_pid < 0) {
        error_set_errno(&err, "cannot start the monitor");
        return command_fail(&err);
    }
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        signal(ending_signals[i], pass_on);
    sigprocmask(SIG_UNBLOCK, &ending, NULL);
    if (TEMP_FAILURE_RETRY(waitpid(monitor_pid, &status, 0)) > 0 && WIFEXITED(status))
        return WEXITSTATUS(status);
    error_set(
        &err, WEFT_ERR_SYSTEM,
        "the monitor was killed; the program runs on, and attaching again takes its probes out");
    return command_fail(&err);
}

static int attach(int argc, char **argv)
{
    struct attach_settings settings = {.run = run_defaults()};
    int first = command_parse(&command_attach, argc, argv, &settings), pid, status = 0;
    struct weft_error err;
    error_set(&err, WEFT_ERR_USAGE, "name one process by its id, as in: weft attach 4321");
    if (settings.run.list_counters)
        counters_print_available(stdout);
    else if (argc - first != 1 || !check_order(&settings, &err) ||
             !parse_pid(argv[first], &pid, &err))
        status = command_fail(&err);
    else
        status = record_in_child(&settings, pid);
    choice_fini(&settings.run.monitor.choice);
    return status;
}

const struct command command_attach = {
    .name = "attach",
    .summary = "record a program that is already running",
    .usage = "PID [OPTION]...",
    .description =
        "Records the process and all its threads, until Ctrl-C, the time given or its\n"
        "end. Then every probe comes out, and the program runs on. The id of a launcher,\n"
        "a shell or 'weft run --paused' stands for the programs that it runs on this host.\n",
    .examples = "  weft attach 4321\n"
                "  weft attach \"$(pgrep -n mpirun)\" --for 5s -o slow\n"
                "  weft attach 4321 --for 1s --budget off --functions 'solver::*'\n",
    .options = options,
    .shared_options = run_options,
    .run = attach,
};
