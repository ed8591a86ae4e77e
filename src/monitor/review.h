// Looks at how often one process's probes are called, and changes their states to fit its pace.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct monitor;
struct process;

// After limiting probes, they are to cost this share of the pace, so that it is not soon needed
// again.
#define REVIEW_TARGET 0.7

// Whether the process has used its credit up.
bool review_is_urgent(const struct process *process, uint64_t now);
// The counts have just been read.
void review_process(struct monitor *monitor, struct process *process, uint64_t now);
// Sets what the process pays for a call, from the prices and how many functions share the calls.
void review_set_prices(const struct monitor *monitor, struct process *process);
