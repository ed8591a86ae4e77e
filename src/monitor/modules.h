// The modules of one process: the answers to its agent's requests about them, and later changes.
#pragma once

#include "monitor/state.h"

void modules_load(struct monitor *monitor, struct process *process,
                  const struct load_request *request, const char *name, struct load_reply *reply);
// Does the slow part of that before a running process asks, and returns whether the file will be
// patched. `taken` has the runtimes of the modules before it.
bool modules_plan_ahead(struct monitor *monitor, struct module_file *file,
                        const struct module_file *program, uint64_t *taken);
void modules_fetch(const struct monitor *monitor, struct process *process,
                   const struct fetch_request *request, uint8_t data[CHANNEL_DATA_BYTES]);
void modules_patch_failed(struct monitor *monitor, struct process *process,
                          const struct failure_request *request);
void modules_unload(struct monitor *monitor, struct process *process, uint32_t slot);

// Gives a forked child the modules that its parent had after `steps` loads and unloads.
void modules_inherit(struct monitor *monitor, struct process *child, const struct process *parent,
                     uint32_t steps);

// The loaded module, with a file, that holds the address; or NULL.
const struct module *modules_find(const struct process *process, uint64_t address);
// The same for a sample, which may also be in a plug-in.
const struct module *modules_find_sampled(struct monitor *monitor, struct process *process,
                                          uint64_t address);
