// `weft run` when a launcher has started it as one rank of a job.
#pragma once

#include "monitor/launchers.h"
#include "monitor/monitor.h"

struct rank_run {
    struct monitor_options *options;
    const struct launcher *launcher;
    struct rank_place place;
    const char *output; // may be NULL
    bool overwrite, quiet, discards;
};

// Returns an exit status if the command did not start, and otherwise ends as the command does.
int run_as_rank(struct rank_run *run);
