// Takes every probe out of a running process. The agent, its stubs and its thunks stay, idle.
#pragma once

#include "monitor/attach/target.h"

// Puts the code back and closes the agent's link, whichever monitor opened it. The target has been
// surveyed, and has an agent.
enum step leave_code(struct target *target, struct weft_error *err);

// Afterwards: removes the thunks from its stacks and, if asked to, closes its counters.
void leave_no_trace(struct target *target, bool has_counters);
