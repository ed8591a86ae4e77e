// The lives of the run's processes.
#pragma once

#include "monitor/state.h"

// A program image has introduced itself on the channel in `unit`.
struct process *process_hello(struct monitor *monitor, uint32_t unit, struct channel *channel,
                              const struct hello_request *hello);

// This pid is about to execute a program, which will say hello if it is followed.
void process_expect(struct monitor *monitor, int pid, bool followed);
// That exec failed, so the process goes on as it was.
void process_expect_nothing(struct monitor *monitor, int pid);

// Starts reading the rings that threads have taken since the last time.
void process_find_rings(struct monitor *monitor);

void process_switch(struct monitor *monitor, struct process *process, bool on);

// Ends the processes that have died, but for the one whose status the monitor will learn.
void process_check_lives(struct monitor *monitor, int except_pid);
// Takes what the kernel knows of a dead process and will forget once that is reaped.
void process_before_reaping(struct monitor *monitor, int pid);
// Ends the process with this pid, or says how it had ended. `status` is waitpid's.
void process_reaped(struct monitor *monitor, int pid, int status);
// Ends the record of a process that goes on.
void process_detach(struct monitor *monitor, struct process *process);
void process_end_all(struct monitor *monitor);

// Whether any process may still send events.
bool process_any_followed(const struct monitor *monitor);
