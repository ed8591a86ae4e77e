// The launchers of parallel jobs: their programs' names, how each tells a rank its place, and how
// each starts something on another host.
#pragma once

#include "base/error.h"

#include <stdint.h>

enum remote_style {
    REMOTE_NONE,
    REMOTE_ORTE,  // a remote shell gets a line that starts the daemon, then MCA parameters
    REMOTE_HYDRA, // a remote shell gets the proxy's quoted path, then its options
    REMOTE_SRUN,  // srun itself is told what to run
};

struct launcher {
    const char *programs[4]; // globs for what the user starts
    const char *daemons[3];  // and for what that starts on each host
    enum remote_style remote;
    // Variables of a rank's environment.
    const char *rank[2], *ranks;
    const char *job[3];        // together they tell one job from another
    const char *proxy_job[2];  // or these options of the daemon's do
    const char *ranks_on_host; // either of these gives the host's share of the job
    const char *hosts;
    const char *lifeline; // a descriptor whose closing tells the launcher that the rank has died
};

struct rank_place {
    uint64_t job;         // 0 if the launcher has no name for it
    uint32_t rank, ranks; // `ranks` is 0 if the launcher does not say
    double host_share;    // of the job's ranks, the part that runs on this host
};

// NULL past the end of the table.
const struct launcher *launcher_at(uint64_t index);
uint32_t launcher_index(const struct launcher *launcher);

// The launcher that has a program or a daemon of this name, or NULL. `is_daemon` may be NULL.
const struct launcher *launcher_named(const char *name, bool *is_daemon);

// Whether this launcher started process `pid`, which has this environment, as a rank.
bool launcher_place(const struct launcher *launcher, int pid, char **environment,
                    struct rank_place *place);

// The descriptor that is this process's lifeline, or -1.
int launcher_lifeline(const struct launcher *launcher);

// The launcher that started this very process as one of a job's ranks, or NULL.
const struct launcher *launcher_of_self(struct rank_place *place);
