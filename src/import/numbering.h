// Gives messages and collectives their `sequence`, as the agent does while it records.
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "format/vocabulary.h"

struct channel_name {
    uint32_t communicator, sender, receiver, tag;
};

struct channel {
    uint64_t key;
    uint64_t sent, received; // the latest numbers
};

struct numbering { // all zeroes is a new one
    VECTOR(struct channel) channels;
    struct map channels_by_key; // an index, plus 1
    size_t sweep_at;
    uint64_t floor;         // above which a new channel begins
    struct map posts;       // by process and request: the number that it took
    struct map collectives; // by process and communicator or window: the latest number
};

// Fills in the sequence of a record that has one.
void numbering_apply(struct numbering *numbering, uint32_t process, uint32_t rank,
                     enum event_kind kind, uint64_t *fields);
uint64_t numbering_pair(struct numbering *numbering, struct channel_name name);
void numbering_fini(struct numbering *numbering);
