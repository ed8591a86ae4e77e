#include "cli/command.h"

#include <string.h>

static const struct command *const commands[] = {
#ifdef WEFT_RECORDER
    &command_run,
#endif
    &command_report,
#ifdef WEFT_RECORDER
    &command_doctor,
#endif
};

static void print_help(FILE *out)
{
    fputs("Weft shows where a parallel program's time goes, without rebuilding it.\n\n"
          "Usage: weft COMMAND [OPTION]...\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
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
    return command->run(argc - 1, argv + 1);
}
