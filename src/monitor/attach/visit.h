// Has a thread of the program's call one function (protocol/x86_64/visit.h).
#pragma once

#include "monitor/attach/target.h"

// Has the loader load the agent.
enum step visit_load_agent(struct target *target, struct weft_error *err);
// Calls one of the agent's, and serves its requests meanwhile.
enum step visit_agent(struct target *target, const char *symbol, const char *text,
                      struct weft_error *err);

// A monitor that is killed as it loads the agent leaves some code behind, and for a moment a thread
// in it. The second takes that out, in a stop in which the first holds for no thread.
bool visit_is_at(const struct target *target, uint64_t pc);
void visit_clear_up(const struct target *target);
