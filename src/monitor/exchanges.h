// Calls into communication runtimes that have no events, and what they moved. The thread adds them
// up in its ring, where they outlast it, and each record is the growth since the last.
#pragma once

#include "base/vector.h"
#include "protocol/exchange.h"

struct monitor;
struct stream;

struct calls_seen {
    uint64_t charged, spins, reported, reported_cycles;
    uint32_t region;
};

struct known_key {
    uint64_t key;
    uint32_t id;
};

struct exchanges_seen {       // one thread's; all zeroes is a fresh one
    struct calls_seen *calls; // beside the ring's sums
    VECTOR(struct traffic_sum) traffic;
    struct known_key latest[2]; // of a communicator, and of a window
};

// Charges the calls since the last time, and returns how many there were.
double exchanges_read(struct monitor *monitor, struct stream *stream);
void exchanges_report(struct monitor *monitor, struct stream *stream);

// For RAW_CALLS and RAW_TRAFFIC.
void exchanges_end_loop(struct monitor *monitor, struct stream *stream, uint32_t index,
                        const union raw_slot *following);
void exchanges_put_traffic(struct monitor *monitor, struct stream *stream,
                           const union raw_slot *following);

void exchanges_publish_spells(struct monitor *monitor);
void exchanges_fini(struct exchanges_seen *seen);
