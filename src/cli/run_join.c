// `weft join`: what `weft run` has a launcher start on each further host (monitor/remote.h).
// Whatever goes wrong here, the command runs.
#include "cli/command.h"
#include "monitor/launch.h"
#include "monitor/procfs.h"
#include "monitor/remote.h"
#include "monitor/stand_in.h"

#include <errno.h>
#include <unistd.h>

#define MAX_ENVIRONMENT_BYTES 120000 // the kernel takes no variable of over 128 KiB
#define ESCAPE '\1'                  // then '0' stands for a NUL, and '1' for itself

struct joining {
    struct monitor_options options;
    struct ticket ticket;
    char *counters;
    int shell_pid; // of --check
};

static bool set_check(void *settings, const char *value, struct weft_error *err)
{
    char *end;
    long pid = strtol(value, &end, 10);
    ((struct joining *)settings)->shell_pid = (int)pid;
    return (pid > 0 && pid <= INT_MAX && !*end) ||
           weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a process id", value);
}

static bool read_options(struct joining *joining, struct weft_error *err)
{
    const char *roll = joining->ticket.roll;
    WEFT_SCOPED(buffer_fini) struct buffer bytes = {0};
    if (access(roll, W_OK) || !roll_load(roll, TICKET_OPTIONS_FILE, &bytes))
        return weft_fail_errno(err, "cannot join %s", roll);
    return options_decode(cursor_over(bytes.items, bytes.count), &joining->options,
                          &joining->counters, err);
}

static void print_environment(int pid)
{
    WEFT_SCOPED(buffer_fini) struct buffer given = procfs_read(pid, "environ");
    WEFT_SCOPED(buffer_fini) struct buffer text = {0};
    VECTOR_EACH (byte, &given) {
        if (*byte <= ESCAPE)
            vector_push(&text, ESCAPE);
        vector_push(&text, *byte <= ESCAPE ? '0' + *byte : *byte);
    }
    if (text.count && text.count <= MAX_ENVIRONMENT_BYTES)
        fwrite(text.items, 1, text.count, stdout);
}

static void restore_environment(void)
{
    static struct words variables;
    char *text = getenv(REMOTE_ENVIRONMENT);
    size_t size = 0;
    unsetenv(REMOTE_ENVIRONMENT);
    for (const char *at = text; at && *at; at++)
        text[size++] = (char)(*at == ESCAPE && at[1] ? *++at - '0' : *at);
    if (!size)
        return;
    variables = words_split(text, size);
    environ = variables.items;
}

// Slurm also looks in the working folder.
static bool find_program(const struct joining *joining, char **program, struct weft_error *err)
{
    const char *name = joining->options.command[0];
    WEFT_SCOPED(memory_drop) char *here = memory_printf("./%s", name);
    struct weft_error unwanted;
    return launch_find_program(name, program, err) ||
           (launcher_at(joining->ticket.origin.launcher)->remote == REMOTE_SRUN &&
            launch_find_program(here, program, &unwanted));
}

static void serve(void *context, int listener)
{
    struct joining *joining = context;
    struct monitor_options *options = &joining->options;
    static struct weft_error trouble;
    if (*joining->counters && !(counters_add(&options->counters, joining->counters, &trouble) &&
                                counters_try(&options->counters, &trouble))) {
        options->counters.count = 0;
        options->trouble = trouble.text;
    }
    struct monitor_outcome outcome;
    struct weft_error err;
    if (!monitor_serve(options, listener, &outcome, &err) && outcome.started)
        command_fail(&err);
}

// Returns only if the command has not started.
static void record(struct joining *joining)
{
    struct weft_error err;
    WEFT_SCOPED(memory_drop) char *folder = roll_folder(joining->ticket.roll);
    joining->options.folder = folder;
    joining->options.roll = joining->ticket.roll;
    struct stand_in stand_in = {&joining->options, joining->ticket.origin, .serve = serve,
                                .context = joining};
    roll_name_self(stand_in.member);
    if (!read_options(joining, &err) || !roll_claim(joining->ticket.roll, stand_in.member))
        return;
    struct monitor_outcome outcome;
    if (stand_in_run(&stand_in, &outcome, &err))
        stand_in_exit(outcome.status);
    if (outcome.exec_failed)
        exit(command_fail_to_run(&err));
}

static int join(int argc, char **argv)
{
    static struct joining joining;
    int first = command_parse(&command_join, argc, argv, &joining);
    struct weft_error err;
    error_set(&err, WEFT_ERR_USAGE, "only 'weft run' has a use for this command");
    if (argc - first < (joining.shell_pid ? 1 : 2) ||
        !ticket_parse(argv[first], &joining.ticket, &err))
        return command_fail(&err);
    if (joining.shell_pid) {
        if (!read_options(&joining, &err))
            return command_fail(&err);
        print_environment(joining.shell_pid);
        return 0;
    }

    restore_environment();
    joining.options.command = argv + first + 1;
    WEFT_SCOPED(memory_drop) char *program = NULL;
    if (!find_program(&joining, &program, &err))
        return command_fail_to_run(&err);
    joining.options.program = program;
    record(&joining);
    execvp(program, joining.options.command);
    error_set_errno(&err, "cannot run %s", program);
    return command_fail_to_run(&err);
}

static const struct command_option options[] = {
    {"check", 0, "PID",
     "only see whether the recording can be joined, and\nprint the environment that PID was given",
     set_check},
    {0},
};

const struct command command_join = {
    .name = "join",
    .usage = "[--check PID] TICKET COMMAND [ARGUMENT]...",
    .description = "Runs COMMAND as part of a recording that 'weft run' began on another host.\n"
                   "'weft run' puts this into a launcher's commands by itself.\n",
    .examples = "  weft run -- mpirun -n 4 --host a,b ./app\n",
    .options = options,
    .options_first = true,
    .run = join,
};
