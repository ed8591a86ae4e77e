// Follows a process's heap under --heap, and writes its records (format/records.def). Its events
// are read in the order of time over all threads, so each free finds its block.
#pragma once

#include "monitor/heap_blocks.h"
#include "monitor/heap_pace.h"
#include "monitor/heap_paths.h"
#include "monitor/heap_turns.h"

struct run_heap {
    struct heap_paths paths;
    double reserve_used; // in ticks
};

struct process_heap { // all zeroes is a new one
    struct heap_blocks blocks;
    struct known_stacks stacks;
    struct heap_pace pace;
    struct heap_turns turns;
    uint64_t numbered; // blocks
    unsigned shift;
    unsigned flags; // enum heap_flags
    bool has_news;  // of those two, for the next thread that can write it down
    bool has_drawn; // its shift has been more than 0
};

struct thread_heap { // likewise
    struct heap_counts seen;
    struct record_HEAP_UNRECORDED unreported;

    struct live_block resizing;
    uint64_t resizing_at, last_freed;
};

// The memory monitor wants the hooks too, and their pace, but none of the accounts.
bool heap_is_hooked(const struct monitor *monitor);

// A RAW_HEAP event, with the slots that follow it.
void heap_apply(struct monitor *monitor, struct stream *stream, union heap_tag tag,
                uint64_t address, const union raw_slot *following);
// Charges the thread with the calls that it only counted, and makes a record of those.
void heap_read_counts(struct monitor *monitor, struct stream *stream);
void heap_report_counts(struct monitor *monitor, struct stream *stream);

// Writes it even while measuring is off, since it concerns what was measured.
void heap_put_record(struct stream *stream, enum event_kind kind, const uint64_t *fields);
void heap_set_shift(struct monitor *monitor, struct process *process, unsigned shift);
// Before the hooks come out. No block is followed from then on.
void heap_stop(struct monitor *monitor, struct process *process);

// A child starts with its parent's hooks, and none of its blocks.
void heap_inherit(struct process *child, const struct process *parent);
void heap_end_process(struct monitor *monitor, struct process *process);
