// The keys of the tables of communication that are no ids. Their numbers are stored.
#pragma once

#include "format/traffic.h"
#include "format/vocabulary.h"

#define TAG_BUCKETS 7 // a prime, since tags tend to come in round numbers

enum access_class {
    ACCESS_PUT,
    ACCESS_GET,
    ACCESS_ATOMIC,
    ACCESS_LIMIT
};

struct shape {
    unsigned kind;      // enum traffic_kind
    unsigned operation; // an enum collective_operation or access_class
    unsigned model;
    bool inner;
    unsigned size_class;
    bool on_window; // of a collective
};

static inline uint64_t shape_key(struct shape shape)
{
    return (shape.kind & 3) | (unsigned)shape.inner << 2 | (shape.model & 63) << 3 |
           (shape.operation & 63) << 9 | (shape.size_class & 127) << 15 |
           (unsigned)shape.on_window << 22;
}

// The key is untrusted, so the operation, the model and the size class may be past their limits.
static inline struct shape shape_of(uint64_t key)
{
    return (struct shape){key & 3,      key >> 9 & 63,   key >> 3 & 63,
                          key >> 2 & 1, key >> 15 & 127, key >> 22 & 1};
}

// A `peer` is 1 + its rank. 0 stands for all those that a full table did not tell apart.
#define PEER_KEY_OUTSIDE (RANK_LIMIT + 1)

static inline uint64_t peer_key(uint64_t peer)
{
    return peer < RANK_LIMIT ? peer + 1 : PEER_KEY_OUTSIDE;
}

static inline bool peer_key_is_rank(uint64_t key)
{
    return key && key <= RANK_LIMIT;
}
