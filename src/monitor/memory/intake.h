// Where the sources of the memory monitor hand in what they see. It applies --watch, counts in each
// thread's array, and writes the records. Call it only if the options say `memory.on`.
#pragma once

#include "format/data.h"
#include "format/defs.h"
#include "monitor/memory/watch_spec.h"

struct monitor;
struct process;
struct stream;

// One access, by the stream's thread, at the time that the stream has reached.
struct touch {
    uint32_t datum;
    uint32_t owner; // of a window's part: the world rank plus one. Else 0.
    uint64_t offset, bytes;
    enum touch_operation operation;
    enum touch_source source;
    uint32_t node;    // the NUMA node that the thread ran on, plus one; 0 if it is not known
    uint64_t ticks;   // the CPU time that a sample stands for
    uint32_t watches; // in static mode: a bit for each watch whose variable or range it touched
};

void intake_touch(struct monitor *monitor, struct stream *stream, const struct touch *touch);

// The object of a window of the defs.
uint32_t intake_window(struct monitor *monitor, uint32_t window);
// The row for one side of a contact; equal ones get the same.
uint32_t intake_spot(struct monitor *monitor, const struct def_spot *spot);

// In static mode, there are `memory.watches.count` of these.
const struct watch_spec *intake_watch(struct monitor *monitor, size_t index);
// Its variable has been found in some process.
void intake_watch_found(struct monitor *monitor, size_t index);
// Its watchpoints have missed accesses, as in "the budget took its watchpoints away".
void intake_watch_doubt(struct monitor *monitor, size_t index, const char *why);
