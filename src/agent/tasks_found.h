// The part of agent/tasks.h for a process that was joined in mid-run.
#pragma once

#include "agent/tasks.h"

// Before any step. Signal-safe.
void task_find_running(uint32_t api);
