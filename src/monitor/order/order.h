// The monitor's side of `weft run --order` and `weft replay`. Each function does nothing in a run
// that keeps no order.
#pragma once

#include "base/error.h"
#include "monitor/order/options.h"

struct load_reply;
struct module_file;
struct monitor;
struct process;

bool order_open(struct monitor *monitor, struct weft_error *err);

// Fills in what the agent needs to know of a module that a process is loading.
void order_describe_module(struct monitor *monitor, const struct process *process,
                           struct module_file *file, struct load_reply *reply);
// Answers REQUEST_ORDER.
void order_answer(struct monitor *monitor, struct process *process, void *data);

// Empties or fills the lanes, and watches over a replay.
void order_tend(struct monitor *monitor);
// Once every process has ended. `status` is the command's, as a shell gives it.
void order_close(struct monitor *monitor, int status);
enum replay_verdict order_verdict(const struct monitor *monitor);

// The agents' order_commons().
void *order_commons_of(const struct monitor *monitor);
// Whether every ordered thread is blocked for good, and there has been no event for this long.
bool order_is_stuck(const struct monitor *monitor, uint64_t for_ns);
// Sends the signal to each process that has a lane.
void order_signal_program(struct monitor *monitor, int signal);
// Kills them, so that a replay ends in the same place.
void order_end_program(struct monitor *monitor);
