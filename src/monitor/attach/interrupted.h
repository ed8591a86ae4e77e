// Hides a stop from a thread that was in a system call.
//
// The kernel restarts most calls by itself. A few fail with EINTR instead and forget how long they
// have waited, and a long transfer on a pipe or a socket returns what it has moved so far.
#pragma once

#include "monitor/attach/halt.h"

#define SYSCALL_BYTES 2

// Before the stop: notes how long the thread has been asleep, where that will matter. True if it
// is asleep.
bool interrupted_look(const struct target *target, struct halted *thread);
// Straight after it: sets `regs`, and has such a call start again. `target` may be NULL.
void interrupted_settle(const struct target *target, struct halted *thread);
// Just before the thread goes on: shortens its time-out, or has it finish its transfer.
void interrupted_resume(const struct target *target, struct halted *thread);

// Whether the kernel will take the thread back to its system call instruction.
bool interrupted_restarts(const struct user_regs_struct *regs);
// The registers with which it would get there.
struct user_regs_struct interrupted_rewound(struct user_regs_struct regs);
