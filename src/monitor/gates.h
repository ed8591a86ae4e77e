// Writes gates and landings into a running process, through /proc/PID/mem.
#pragma once

#include "monitor/levers.h"

// Sets each gate that has no order under way as its lever wants it. A gate whose bytes are not what
// they should be, as under a debugger's breakpoint, is left alone.
void gates_set(struct process *process);
