// Turns what the agent sees (raw ids and addresses) into definitions, each made on first use.
#pragma once

#include "monitor/state.h"

// Each returns an id in the defs, or 0 for input that makes no sense.
uint32_t names_function(struct monitor *monitor, uint32_t raw_id);
// These two take an address in the file. There is a site only if the file has source lines.
uint32_t names_function_at(struct monitor *monitor, struct module_file *file, uint64_t address);
uint32_t names_line_site(struct monitor *monitor, struct module_file *file, uint64_t address);
// This one is there even without lines.
uint32_t names_instruction_site(struct monitor *monitor, struct module_file *file,
                                uint64_t address);
// Whether the file's debug information is worth opening.
bool names_want_debug_info(const struct module_file *file);
uint32_t names_api(struct monitor *monitor, struct process *process, uint32_t api, uint64_t site,
                   uint64_t body);
uint32_t names_call_site(struct monitor *monitor, struct process *process, uint64_t return_address);
uint32_t names_entry_site(struct monitor *monitor, struct process *process, uint64_t entry);
uint32_t names_object(struct monitor *monitor, struct process *process, uint64_t raw_object);
uint32_t names_text(struct monitor *monitor, uint64_t text_id);
uint32_t names_pause(struct monitor *monitor);

// Looks up source lines, which can be slow, until there are none left or the time is up.
void names_find_lines(struct monitor *monitor, uint64_t deadline_ns);

// At the end: stores what would have been seen if it had been called, for `weft check`.
void names_list_watched(struct monitor *monitor);
