#pragma once

#include "monitor/state.h"

// Fills in what the run's definition says about the command and the machine.
void machine_describe(struct monitor *monitor);
