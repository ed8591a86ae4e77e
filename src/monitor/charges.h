// Prices what a thread did, and takes that from its ledger and from its process's credit.
#pragma once

#include "format/event.h"

struct monitor;
struct process;
struct stream;

void charge_batch(struct monitor *monitor, struct stream *stream, const struct event_batch *batch);
void charge_tallied(struct monitor *monitor, struct stream *stream, uint32_t region,
                    uint64_t calls);
// What timing such calls adds to counting them.
void charge_timed(struct monitor *monitor, struct stream *stream, uint32_t region, uint64_t calls);
// Untraced calls into a communication runtime, of which only some held the program up.
void charge_exchanged(struct monitor *monitor, struct stream *stream, uint32_t region,
                      uint64_t calls, uint64_t delaying);
// The stripes of one-sided accesses that the memory monitor was told, and the ranges that they
// made.
void charge_touches(struct monitor *monitor, struct stream *stream, double stripes, double ranges);
// For calls that were seen in a window, at their price.
void charge_window(struct stream *stream, enum cost_source source, double ticks);
// For a cost that is known only for the process as a whole.
void charge_spread(struct process *process, enum cost_source source, double ticks);
// Takes the cost of probes in this state out of the process's credit.
void charge_credit(struct monitor *monitor, struct process *process, enum probe_state state,
                   double ticks);
