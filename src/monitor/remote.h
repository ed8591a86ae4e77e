// Changes the command with which a launcher starts something on other hosts, so that it starts
// under `weft join` there. The launcher's settings and environment are never touched, so whatever
// remote shell, launch agent or fork agent the user has chosen stays in force.
#pragma once

#include "base/bytes.h"
#include "monitor/launchers.h"

// Between the shell that looks for Weft on the other host and `weft join`.
#define REMOTE_ENVIRONMENT "WEFT_ENVIRONMENT"

enum remote_outcome {
    REMOTE_LOCAL,     // the command starts nothing elsewhere
    REMOTE_REWRITTEN, // `out` holds the new words, each ending with a NUL
    REMOTE_OBSCURE,   // it does, but not in a way that is safe to change
};

struct remote_join {
    const char *weft, *ticket;
    bool job_has_name; // srun will not name a new job after its command
};

enum remote_outcome remote_rewrite(enum remote_style style, char **words, struct remote_join join,
                                   struct buffer *out);
