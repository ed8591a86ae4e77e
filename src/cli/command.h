// What a command is: its help text, its options, each defined once, and its entry point.
#pragma once

#include "base/units.h"

#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define EXIT_USAGE 2 // bad usage or bad input

struct command_option {
    const char *name;  // without the dashes
    char letter;       // or 0
    const char *value; // what its value is called in the help; NULL for a flag
    const char *help;  // may hold line breaks
    bool (*apply)(void *settings, const char *value, struct weft_error *err);
};

// Defines the function that applies an option with no value.
#define COMMAND_FLAG(function, settings_type, member)                            \
    static bool function(void *state, const char *value, struct weft_error *err) \
    {                                                                            \
        (void)value;                                                             \
        (void)err;                                                               \
        return ((settings_type *)state)->member = true;                          \
    }

struct command {
    const char *name, *summary;                  // one with no summary is not for users to type
    const char *usage;                           // what follows "weft NAME"
    const char *description, *examples;          // whole lines
    const struct command_option *options;        // ends with an empty row
    const struct command_option *shared_options; // another command's, which follow; or NULL
    bool options_first;                          // the first operand ends the options
    int (*run)(int argc, char **argv);           // argv[0] is the command's name
};

extern const struct command command_run, command_attach, command_join, command_replay,
    command_explore, command_report, command_view, command_export, command_compare, command_check,
    command_doctor;

extern const struct command command_top, command_control;

// Applies the options and returns the index of the first operand. --help and bad usage end the
// process.
int command_parse(const struct command *command, int argc, char **argv, void *settings);
void command_help(const struct command *command, FILE *out);
bool command_parse_rows(const char *text, size_t *rows,
                        struct weft_error *err); // "all" is SIZE_MAX

// From now on a signal that would end the process only sets the flag that this returns, so that the
// command can remove what it has begun. command_obey_signal() then ends it, if one came.
const volatile sig_atomic_t *command_catch_signals(void);
void command_obey_signal(void);

// One line for the user, on stderr.
void command_say(const char *format, ...) WEFT_PRINTF(1);

// Prints the error and returns EXIT_USAGE.
int command_fail(const struct weft_error *err);
// The same for a program that could not be started, with the status that a shell would give.
int command_fail_to_run(const struct weft_error *err);
