#include "cli/command.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#define STACK_BYTES ((size_t)4 << 20)

static const struct command *const commands[] = {
#ifdef WEFT_RECORDER
    &command_run,    &command_attach,  &command_join,   &command_replay, &command_explore,
#endif
    &command_report, &command_compare, &command_check,  &command_view,   &command_export,
#ifdef WEFT_RECORDER
    &command_top,    &command_control, &command_doctor,
#endif
};

static void print_help(FILE *out)
{
    fputs("Weft shows where a parallel program's time goes, without rebuilding it.\n\n"
          "Usage: weft COMMAND [OPTION]...\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (commands[i]->summary)
            fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExamples:\n"
          "  weft run -- ./app input.dat    record a program and print a summary\n"
          "  weft report                    explain the newest recording here\n"
          "  weft run --help                a command's options\n"
          "  weft --version\n",
          out);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (commands[i] && !strcmp(commands[i]->name, name))
            return commands[i];
    return NULL;
}

static struct {
    const struct command *command;
    int argc, status;
    char **argv;
} job;

static void run_job(void)
{
    job.status = job.command->run(job.argc, job.argv);
}

// A small limit on the stack is meant for the user's program, and libdw needs far more.
static void run_job_with_room(void)
{
    struct rlimit limit;
    ucontext_t here, roomy;
    void *stack = getrlimit(RLIMIT_STACK, &limit) || limit.rlim_cur >= STACK_BYTES
                      ? MAP_FAILED
                      : mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED || getcontext(&roomy)) {
        run_job();
        return;
    }
    roomy.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    roomy.uc_link = &here;
    makecontext(&roomy, run_job, 0);
    swapcontext(&here, &roomy);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    const char *word = argv[1];
    if (!strcmp(word, "--version")) {
        puts("weft " WEFT_VERSION);
        return 0;
    }
    bool wants_help = !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
    if (wants_help && argc == 2) {
        print_help(stdout);
        return 0;
    }
    const char *name = wants_help ? argv[2] : word;
    const struct command *command = find_command(name);
    if (!command) {
        struct weft_error err;
        error_set(&err, WEFT_ERR_USAGE, "unknown command '%s'; see 'weft --help'", name);
        return command_fail(&err);
    }
    if (wants_help) {
        command_help(command, stdout);
        return 0;
    }
    job.command = command;
    job.argc = argc - 1;
    job.argv = argv + 1;
    run_job_with_room();
    return job.status;
}
