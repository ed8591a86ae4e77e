// Hardware watchpoints, as perf events that the monitor owns. A hit goes to a ring, and the program
// gets no signal. Each is given a number of hits, after which the kernel switches it off, so its
// cost is bounded however late the monitor looks.
#pragma once

#include "monitor/perf_ring.h"

#include <linux/perf_event.h>

#define WATCHPOINTS_MOST 4 // that a thread has; a hypervisor or a debugger may hold some
#define WATCHPOINT_BYTES 8

struct monitor;
struct stream;

struct hit { // a PERF_RECORD_SAMPLE
    struct perf_event_header header;
    uint64_t time_ns;
    uint64_t address; // of the watchpoint, not of the access
    uint32_t cpu, unused;
    uint64_t abi;
    struct perf_registers registers;
};

struct hit_ring { // one thread's
    struct perf_ring ring;
    int fd;
    uint64_t latest_ns, latest_address;
};

struct run_watchpoints {
    unsigned refused_at; // a thread that had so many got no more; 0 until that has happened
    bool have_worked, are_denied;
    double least_gap_ns; // between two hits of a thread, in this look
    double hit_ns;       // as observed; 0 until it has been
};

struct watched_bytes {
    uint64_t address; // a multiple of the size
    unsigned size;    // 1, 2, 4 or 8
    bool writes_only;
};

// Returns the descriptor of one that is still off, or -1. The thread has `held` already.
// `ring_bytes` counts if it has no ring yet.
int watchpoint_open(struct monitor *monitor, struct stream *stream, struct watched_bytes bytes,
                    unsigned held, size_t ring_bytes);
// Switches it on for so many more hits; with 0, for any number.
void watchpoint_grant(int fd, unsigned hits);
// How many a thread can have, as far as is known.
unsigned watchpoints_most(const struct monitor *monitor);

bool hit_ring_peek(struct hit_ring *hits, struct hit *out);
void hit_ring_close(struct hit_ring *hits);

// What a hit costs its thread. The first guess gives way to the time between hits in tight loops.
double watchpoints_hit_ticks(const struct monitor *monitor);
void watchpoints_charge_hit(struct monitor *monitor, struct stream *stream, const struct hit *hit);
void watchpoints_review_price(struct monitor *monitor);
