#include "cli/command.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_OPTIONS = 32,
    LONG_ONLY = 256, // getopt's value for option i when it has no letter is LONG_ONLY + i
    HELP_COLUMN = 26,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

static void print_option(const struct command_option *option, FILE *out)
{
    int width = option->letter ? fprintf(out, "  -%c, ", option->letter) : fprintf(out, "      ");
    width += fprintf(out, "--%s %s", option->name, option->value ? option->value : "");
    for (const char *line = option->help; *line; width = 0) {
        int length = (int)strcspn(line, "\n");
        fprintf(out, "%*s%.*s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", length, line);
        line += length + (line[length] == '\n');
    }
}

// Leaves an empty row after the last.
static void list_options(const struct command *command, struct command_option all[MAX_OPTIONS + 1])
{
    const struct command_option *tables[] = {command->options, command->shared_options};
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct command_option *row = tables[i]; row && row->name && count < MAX_OPTIONS;)
            all[count++] = *row++;
    all[count] = (struct command_option){0};
}

void command_help(const struct command *command, FILE *out)
{
    fprintf(out, "Usage: weft %s %s\n\n%s\nOptions:\n", command->name, command->usage,
            command->description);
    struct command_option options[MAX_OPTIONS + 1];
    list_options(command, options);
    for (const struct command_option *option = options; option->name; option++)
        print_option(option, out);
    print_option(&(struct command_option){"help", 'h', NULL, "show this text", NULL}, out);
    fprintf(out, "\nExamples:\n%s", command->examples);
}

int command_fail(const struct weft_error *err)
{
    fputs("weft: ", stderr);
    text_print(stderr, err->text);
    fputc('\n', stderr);
    return EXIT_USAGE;
}

int command_fail_to_run(const struct weft_error *err)
{
    command_fail(err);
    return err->os_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static _Noreturn void reject(const struct command *command, const char *problem, const char *word)
{
    struct weft_error err;
    error_set(&err, WEFT_ERR_USAGE, "%s '%s'; see 'weft %s --help'", problem, word, command->name);
    exit(command_fail(&err));
}

int command_parse(const struct command *command, int argc, char **argv, void *settings)
{
    struct option table[MAX_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
    char letters[2 * MAX_OPTIONS + 4];
    char *letter = stpcpy(letters, command->options_first ? "+:h" : ":h");
    struct command_option options[MAX_OPTIONS + 1];
    list_options(command, options);
    int count = 0;
    for (; options[count].name; count++) {
        const struct command_option *option = &options[count];
        table[count + 1] = (struct option){option->name, option->value != NULL, NULL,
                                           option->letter ? option->letter : LONG_ONLY + count};
        if (option->letter) {
            *letter++ = option->letter;
            letter = stpcpy(letter, option->value ? ":" : "");
        }
    }

    for (int found; (found = getopt_long(argc, argv, letters, table, NULL)) != -1;) {
        if (found == 'h') {
            command_help(command, stdout);
            exit(0);
        }
        if (found == ':')
            reject(command, "a value must follow", argv[optind - 1]);
        int index = 0;
        while (index < count && table[index + 1].val != found)
            index++;
        if (index == count) {
            bool is_letter = optopt > 0 && optopt < LONG_ONLY;
            char spelled[] = {'-', (char)optopt, '\0'};
            reject(command, "unknown option", is_letter ? spelled : argv[optind - 1]);
        }
        struct weft_error err;
        if (!options[index].apply(settings, optarg, &err)) {
            error_prefix(&err, "--%s", options[index].name);
            exit(command_fail(&err));
        }
    }
    return optind;
}

bool command_parse_rows(const char *text, size_t *rows, struct weft_error *err)
{
    char *end;
    *rows = strtoul(text, &end, 10);
    if (!strcmp(text, "all"))
        *rows = SIZE_MAX;
    else if (!isdigit((unsigned char)*text) || *end || !*rows)
        return weft_fail(err, WEFT_ERR_USAGE, "'%s' is neither a number above 0 nor 'all'", text);
    return true;
}

static volatile sig_atomic_t caught_signal;

static void note_signal(int number)
{
    caught_signal = number;
}

const volatile sig_atomic_t *command_catch_signals(void)
{
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(ending); i++)
        if (signal(ending[i], note_signal) == SIG_IGN)
            signal(ending[i], SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return &caught_signal;
}

void command_obey_signal(void)
{
    if (caught_signal) {
        signal(caught_signal, SIG_DFL);
        raise(caught_signal);
    }
}

void command_say(const char *format, ...)
{
    WEFT_SCOPED(memory_drop) char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    fputs("weft: ", stderr);
    text_print(stderr, text ? text : format);
    fputc('\n', stderr);
}
