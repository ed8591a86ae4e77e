// Which signal killed a process that is not the monitor's own child. Only its parent is told, so
// the monitor asks the kernel where that can answer, and hears from the launchers that it is in.
#pragma once

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

struct monitor;
struct process;

struct endings {
    VECTOR(uint32_t) unexplained; // the rows of the latest processes whose deaths alone were seen
    uint32_t heard;               // how many of the session's `reaped` have been read
};

// The status, as waitpid gives it, of a process that has died; false if the kernel cannot say.
bool endings_ask_kernel(const struct process *process, int *status);

// The process with this row has ended for a reason that may yet be told.
void endings_expect(struct monitor *monitor, uint32_t def);
void endings_explain(struct monitor *monitor, int pid, int status);

// Takes in what launchers have learnt of their children.
void endings_listen(struct monitor *monitor);
