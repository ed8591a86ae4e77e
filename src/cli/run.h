// What `weft run` shares with the commands that run a program in another mode.
#pragma once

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
