// What the parts behind loads.h share.
#pragma once

#include "binary/accesses.h"
#include "monitor/memory/intake.h"
#include "monitor/memory/lines.h"
#include "monitor/memory/pages.h"
#include "monitor/memory/places.h"
#include "monitor/memory/statics.h"
#include "monitor/memory/vigils.h"
#include "monitor/memory/watchpoints.h"
#include "monitor/state.h"

struct thread_loads {
    uint64_t thread_pointer;
    uint32_t stack_datum;
    uint32_t cpu;        // of its latest sample; UINT32_MAX until it has one
    uint64_t line;       // of its latest sample outside its own stack
    uint64_t departures; // from that line
    VECTOR(struct record_MEMORY_CONTACT) contacts; // that have yet to be written
    struct map contact_places;
    struct live_block resizing;
    struct hit_ring hits;
    struct thread_statics statics;
    struct thread_pages pages;
};

struct process_loads {
    struct process_places places;
    struct process_statics statics;
    double planned_ticks;
};

struct run_loads {
    struct map streams; // by thread
    struct map rule_places;
    VECTOR(struct access_rule) rules;
    struct map spots, data;
    VECTOR(struct origin) origins;     // by datum
    VECTOR(struct sighting) sightings; // since the last look
    struct lines lines;
    uint64_t reported_ns;
    struct run_watchpoints watchpoints;
    struct vigil vigil;
    struct run_statics statics;
    struct run_pages pages;
};

struct process_loads *loads_of(struct process *process);

// NULL once the thread has ended.
static inline struct stream *loads_stream(const struct monitor *monitor, uint32_t thread)
{
    return (struct stream *)map_get(&monitor->loads->streams, thread);
}
