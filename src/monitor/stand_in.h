// The `weft` that a launcher has started in the place of a rank or of its own daemon. It runs the
// command under the monitor that this host's ranks share, and starts that monitor if there is none.
#pragma once

#include "monitor/guests.h"

struct stand_in {
    struct monitor_options *options; // with the roll, in which `member` has signed in
    struct launch_origin origin;
    char member[ROLL_MEMBER_BYTES];
    // Runs in the monitor's process: calls monitor_serve(), with whatever comes before and after.
    void (*serve)(void *context, int listener);
    void *context;
};

// False if the command did not start, and then its descriptors and signals are still as they were,
// unless `exec_failed` is set. Otherwise `status` is as waitpid gives it.
bool stand_in_run(const struct stand_in *stand_in, struct monitor_outcome *outcome,
                  struct weft_error *err);

// Ends this process as the command ended, since a launcher tells a signal from an exit.
_Noreturn void stand_in_exit(int status);
