// The programs and libraries that the run's processes load, each opened once.
#pragma once

#include "monitor/state.h"

// The file behind a module that the process has just loaded, or NULL if it has none.
struct module_file *files_open(struct monitor *monitor, const struct process *process,
                               const struct load_request *request, const char *name);

// The agent's own file, which is opened when first needed; NULL if it cannot be read.
struct binary *files_agent(struct monitor *monitor);
