// Events in memory: what the monitor hands to the writer and the totals, and what a reader gets.
#pragma once

#include "format/vocabulary.h"

#include <stddef.h>
#include <stdint.h>

// The most regions that a thread has open. Deeper calls appear as EVENT_CALL.
#define EVENT_MAX_DEPTH (1u << 22)

struct event {
    uint64_t time; // ticks since the run began; never decreases within a thread
    uint32_t kind; // enum event_kind
    uint32_t id;   // ENTER, RESUME, CALL: the region. A record: where its fields start. Else 0.
};

// Consecutive events of one thread. Every id in it is defined; 0 in a field means "none".
struct event_batch {
    uint32_t thread;
    size_t count;
    const struct event *events;
    const uint64_t *fields;
};

// A view of each record's fields, as in EVENT_FIELDS(batch, event, LOCK_HOLD)->object.
#define FIELD(name, type) uint64_t name;
#define RECORD(name, number, fields)                  \
    struct __attribute__((may_alias)) record_##name { \
        fields                                        \
    };
#include "format/records.def"
#undef RECORD
#undef FIELD

#define EVENT_FIELDS(batch, event, name) \
    ((const struct record_##name *)((batch)->fields + (event)->id))

struct record_layout {
    const char *name;
    unsigned field_count;
    struct {
        const char *name;
        enum field_type type;
    } fields[RECORD_MAX_FIELDS];
};

extern const uint8_t record_field_counts[EVENT_KIND_LIMIT];

// NULL for a kind that is no record of this version.
const struct record_layout *record_layout(uint32_t kind);
