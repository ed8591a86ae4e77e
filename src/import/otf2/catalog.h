// What an OTF2 archive says about itself: its anchor file and its global definitions.
//
// Ids are sparse, and some writers give one id to two things or define it after its first use. So
// each kind has a map from the id to its row, and a row keeps the ids of its strings.
#pragma once

#include "base/map.h"
#include "format/defs.h"
#include "import/otf2/numbers.h"
#include "import/otf2/wire.h"

#define CATALOG_MAX_FIELDS 10

struct anchor {
    char *stem; // its path without ".otf2"
    uint64_t event_chunk_bytes, definition_chunk_bytes;
    const char *creator;
    VECTOR(const char *) properties; // names and values by turns
    struct buffer bytes;             // that those strings lie in
};

// The anchor file that the path stands for, or NULL. The caller frees it.
char *anchor_find(const char *path);
bool anchor_is_lacking(const char *folder);
// The path is such a folder or file, or a file that has only the name of one.
bool anchor_read(const char *path, struct anchor *out, struct weft_error *err);
const char *anchor_property(const struct anchor *anchor, const char *name); // or NULL
void anchor_fini(struct anchor *anchor);

// Each of these rows begins with its definition's fields, in their stored order. The members after
// a blank line are for the importer.

struct otf2_named { // an attribute, a parameter, a node of the system tree or a file
    uint64_t id, name;

    uint32_t meaning; // an attribute's enum extra, or a parameter's text
};

struct otf2_process {
    uint64_t id, name, type, node, creator;

    const char *row, *command; // from properties
    uint64_t pid;
    uint32_t process;
    uint32_t locations;
    uint32_t live_lane; // an index: of a thread that had not ended when last looked at
    uint64_t last_time;
};

struct otf2_place { // a location
    uint64_t id, name, type, events, process;

    const char *row;
    uint64_t tid;
    bool has_tasks;
};

struct otf2_region {
    uint64_t id, name, description, old_type, file, line, end_line, canonical_name, role, paradigm;

    const char *row;
    bool is_resolved;
    uint8_t shape, deed; // see reader.h
    uint32_t region;     // 0 if it is not shown
};

struct otf2_group {
    uint64_t id, name, type, paradigm, flags;
    VECTOR(uint64_t) members;

    uint32_t communicator; // the row that stands for the group alone
};

struct otf2_comm {
    uint64_t id, name, parent;
    size_t groups[2]; // indexes, plus 1; the second is an inter-communicator's

    uint32_t communicator;
    struct id_list ranks[2]; // in the world
};

struct otf2_window {
    uint64_t id, name, comm, flags;

    uint32_t window;
};

struct otf2_member { // of a metric
    uint64_t id, name, description, source, mode, type, base, exponent, unit;

    bool is_resolved;
    uint32_t counter, text; // it is one of the two, or neither
};

struct otf2_metric {
    uint64_t id, occurrence;
    uint64_t class_id; // an instance has no members of its own
    VECTOR(uint64_t) members;
};

struct otf2_source {
    uint64_t id, file, line;
};

struct otf2_context {
    uint64_t id, region, source, parent;
};

struct otf2_generator { // of samples
    uint64_t id, name, counts_events, base, exponent, period;
};

struct otf2_handle {
    uint64_t id, name, file, paradigm, flags, comm;
};

#define CATALOG_OF(type)        \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
        struct map places;      \
    }

// The row with that id, or NULL.
#define CATALOG_FIND(table, id)                        \
    ({                                                 \
        size_t place_ = map_get(&(table)->places, id); \
        place_ ? &(table)->items[place_ - 1] : NULL;   \
    })

struct catalog {
    uint64_t ticks_per_second, first_time, length, started_unix_ns;
    struct map strings; // each value is a string of the defs
    CATALOG_OF(struct otf2_named) attributes, parameters, nodes, files;
    CATALOG_OF(struct otf2_process) processes;
    CATALOG_OF(struct otf2_place) locations;
    CATALOG_OF(struct otf2_region) regions;
    CATALOG_OF(struct otf2_group) groups;
    struct map casts; // by paradigm: the index of its GROUP_OF_LOCATIONS, plus 1
    CATALOG_OF(struct otf2_comm) comms, teams;
    CATALOG_OF(struct otf2_window) windows;
    CATALOG_OF(struct otf2_member) members;
    CATALOG_OF(struct otf2_metric) metrics;
    CATALOG_OF(struct otf2_source) sources;
    CATALOG_OF(struct otf2_context) contexts;
    CATALOG_OF(struct otf2_generator) generators;
    CATALOG_OF(struct otf2_handle) handles;
};

struct builder;

// The catalog starts as all zeroes.
bool catalog_read(const struct anchor *anchor, struct builder *builder, struct catalog *out,
                  struct weft_error *err);
void catalog_fini(struct catalog *catalog);

// "" if there is none.
static inline const char *catalog_string(const struct catalog *catalog, uint64_t id)
{
    const char *text = (const char *)map_get(&catalog->strings, id);
    return text ? text : "";
}
