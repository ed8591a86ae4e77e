// Calls that a thread only counted: a function's in its cell, and a runtime's in the ring's
// tallies.
#pragma once

#include "base/vector.h"

#include <stdint.h>

struct monitor;
struct stream;

struct count_seen {
    uint64_t read, reported;
};

struct counts_seen { // one thread's; all zeroes is a fresh one
    struct count_seen *cells, *tallies;
    VECTOR(uint16_t) used_tallies; // in order
    uint32_t tallied;              // the ring's, when they were listed
    uint32_t cell_count;
    uint32_t refuels;
    uint64_t read_at;
    uint64_t functions, tallies_read, exchanges; // all their calls so far
    double calls;                                // since the fuel was last topped up
    double turn_ticks; // the cost of calls in windows, since turns last asked
};

// Charges the thread and its process's probes with the calls since the last time.
void counts_read(struct monitor *monitor, struct stream *stream);
// Reads them, and makes records of those that have none yet.
void counts_report(struct monitor *monitor, struct stream *stream);
// Makes records of the tallies as they were last read.
void counts_report_tallies(struct monitor *monitor, struct stream *stream);

// Lets the thread make this many calls before it next comes by the agent.
void counts_set_fuel(struct stream *stream, double calls);
// The same for a window, in which the thread also measures what a counted call costs.
void counts_open_window(struct stream *stream, double calls);
void counts_close_window(struct stream *stream);
void counts_fini(struct counts_seen *seen);
