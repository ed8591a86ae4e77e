// Where the sampled pages lie, and who touched them first. With one NUMA node, none of this runs.
#pragma once

#include "base/map.h"
#include "monitor/memory/savings.h"
#include "monitor/memory/topology.h"
#include "monitor/perf_ring.h"

struct place;
struct stream;

struct thread_pages {
    struct perf_ring ring; // of its page faults
    int fd;
    uint64_t granted, seen;
    struct savings savings;
};

struct first_touch {
    uint64_t time_ns;
    uint32_t thread;
    uint16_t node;   // plus one
    uint16_t faults; // of a huge page's range
};

struct run_pages {
    struct topology topology;
    struct map touch_places; // by page, or by huge page
    VECTOR(struct first_touch) touches;
    struct map told; // by object and page: the node, and when it was last asked for
    bool are_read;   // the faults, since the last look
};

void pages_start(struct monitor *monitor);
bool pages_are_followed(const struct monitor *monitor);
void pages_begin_thread(struct monitor *monitor, struct stream *stream);
void pages_read_faults(struct monitor *monitor, struct stream *stream);
void pages_end_thread(struct monitor *monitor, struct stream *stream);
// Writes the page's MEMORY_PAGE record, if there is news of it.
void pages_tell(struct monitor *monitor, struct stream *stream, const struct place *place,
                uint64_t address);
