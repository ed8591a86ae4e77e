// Empties a process's rings, keeping the order between threads where it matters.
#pragma once

#include "monitor/state.h"

// Reads every event from before this moment, and returns the moment in ticks.
uint64_t drain_process(struct monitor *monitor, struct process *process);

// Ends the threads that have gone, and hands their rings back.
void drain_retire_threads(struct monitor *monitor, struct process *process);
