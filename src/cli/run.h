// What `weft run` shares with the commands that run a program in another mode.
#pragma once

#include "cli/command.h"
#include "monitor/monitor.h"

struct run_settings {
    struct monitor_options monitor;
    const char *output;
    bool overwrite, list_counters;
    bool discards; // the recording, once the command has ended
};

struct run_settings run_defaults(void);
// Runs settings->monitor.command, and returns the status to exit with. It is for one call in a
// process.
int run_record(struct run_settings *settings);

// `weft attach` takes them too.
extern const struct command_option run_options[];
// Refuses options that do not go together, and counters that this machine lacks.
bool run_check_settings(struct run_settings *settings, struct weft_error *err);
