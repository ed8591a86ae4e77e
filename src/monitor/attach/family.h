// Which processes a pid stands for.
#pragma once

#include "base/error.h"
#include "format/defs.h"
#include "monitor/jobs.h"

// A program stands for itself. A launcher, a shell or `weft run` stands for the programs that it
// has started on this host, and with `with_shells` for the shells among them too.
bool family_find(int pid, bool with_shells, struct id_list *out, struct weft_error *err);

// The nearest launcher above the process, or NULL.
const struct launcher *family_launcher(int pid);

// The process's program, or "". To be freed.
char *family_program(int pid);
