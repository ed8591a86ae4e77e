// The memory monitor's source for loads and stores (docs/memory-sharing.md). These are its hooks in
// the rest of the monitor; each does nothing without --memory.
//
// Timer samples give addresses, `places` names them, and `lines` follows who meets whom. `vigils`
// lends the debug registers to one hot line after another, `statics` gives them to --watch for
// good, and `pages` finds where memory lies.
#pragma once

#include "protocol/heap.h"

#include <stdbool.h>

struct monitor;
struct process;
struct stream;
struct timer_sample;

void loads_start(struct monitor *monitor);
// While the process waits for an answer.
void loads_after_load(struct monitor *monitor, struct process *process);
void loads_inherit(struct process *child, const struct process *parent);
void loads_end_process(struct process *process);
void loads_begin_thread(struct monitor *monitor, struct stream *stream, uint64_t thread_pointer);
void loads_end_thread(struct monitor *monitor, struct stream *stream);

// A RAW_HEAP event, with the slots that follow it.
void loads_apply_heap(struct stream *stream, union heap_tag tag, uint64_t address,
                      const union raw_slot *following);
// How many blocks have names.
uint64_t loads_named_blocks(const struct process *process);
void loads_place_window(struct monitor *monitor, struct process *process, uint32_t window,
                        uint64_t address, uint64_t bytes);
void loads_free_window(struct process *process, uint64_t window);

// `is_wefts` if it was taken in the agent or in a probe.
void loads_take_sample(struct monitor *monitor, struct stream *stream,
                       const struct timer_sample *sample, bool is_wefts);
// The time of the thread's oldest hit of a watchpoint, in cycles; false if there is none.
bool loads_peek_hit(struct monitor *monitor, struct stream *stream, uint64_t *cycles);
void loads_take_hit(struct monitor *monitor, struct stream *stream, uint64_t time);

// Whether the rings should be read now, though the governor has no need.
bool loads_want_look(const struct monitor *monitor);
// After the rings of all processes have been read.
void loads_look(struct monitor *monitor);
// The last thing before the monitor sleeps for `idle_ns`. Returns how long it may.
uint64_t loads_before_sleep(struct monitor *monitor, uint64_t idle_ns);
// Closes all its perf events, whose rings a forked copy of the monitor would not have.
void loads_before_fork(struct monitor *monitor);
// The ticks that it has planned to cost the process since the last call.
double loads_take_forecast(struct process *process);
