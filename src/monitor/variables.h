// Tells an agent which of the program's variables lies at an address.
#pragma once

#include "monitor/state.h"

struct variable_reply variables_find(const struct process *process, uint64_t address);
