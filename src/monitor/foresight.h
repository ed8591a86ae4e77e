// Reads the command's modules while its loader is still at work, so that the agent waits less. A
// wrong guess is never used: a module is taken only for the same file under the same name.
#pragma once

#include "monitor/state.h"

// Returns as soon as the bell is no longer at `bell`.
void foresight_read(struct monitor *monitor, const struct exec_request *command, uint32_t bell);

// Hands over the module, or returns NULL.
struct binary *foresight_take(struct monitor *monitor, const char *path, const struct stat *status);
