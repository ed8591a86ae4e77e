// The inside of a renumbering. The first reading finds where to look, and the second looks there.
#pragma once

#include "base/key.h"
#include "base/map.h"
#include "base/vector.h"
#include "format/traffic.h"
#include "trace/late/late.h"

#define NO_BOUND INT64_MAX
#define MOST_SEQUENCE (UINT64_C(1) << 60) // a larger one is no count

// A rank of a job in which some were joined in mid-run.
struct late_rank {
    uint64_t job, number;
    const char *host;
    uint64_t whole_until; // every send that began before this has a record
    bool hides_sends;
};

// The call that a record lies in.
struct witness {
    struct late_rank *rank;
    uint64_t began, ended; // `began` is 0 if that was before the recording
    uint32_t region;
};

// What is to be added to a sequence, as a map's value, which cannot be 0.
static inline uint64_t shift_pack(int64_t shift)
{
    return (uint64_t)shift << 1 | 1;
}

static inline int64_t shift_unpack(uint64_t value)
{
    return (int64_t)value >> 1;
}

struct messages {
    struct map routes;   // communicator, sender and receiver -> 1 + index
    struct map channels; // and tag -> 1 + index
    struct map stretches, requests;
    VECTOR(struct route) all_routes;
    VECTOR(struct channel) all_channels;
    VECTOR(struct stretch) all_stretches;
    uint64_t receives;
};

struct meetings {
    struct map scopes;   // communicator and window -> 1 + index
    struct map seats;    // and rank -> 1 + index
    struct map requests; // rank and request -> its seat and call
    VECTOR(struct scope) all_scopes;
    VECTOR(struct seat) all_seats;
    size_t calls;
};

struct renumbering {
    const struct defs *defs;
    struct map ranks;             // job and number -> struct late_rank
    struct late_rank **by_thread; // or NULL
    struct map founders;          // communicator and rank, if that saw it being made
    struct messages messages;     // these two only while it is found
    struct meetings meetings;
    struct map channel_shifts; // for a send's sequence
    struct map seat_shifts;
    struct trace_pairing outcome;
};

static inline struct late_rank *rank_at(const struct renumbering *all, uint64_t job,
                                        uint64_t number)
{
    return (struct late_rank *)map_get(&all->ranks, KEY_OF(job, number));
}

static inline bool is_founder(const struct renumbering *all, uint64_t communicator, uint64_t rank)
{
    return map_get(&all->founders, KEY_OF(communicator, rank));
}

static inline uint64_t channel_key(uint64_t own, bool sends, const struct record_SEND *message)
{
    return KEY_OF(message->communicator, sends ? own : message->peer, sends ? message->peer : own,
                  message->tag);
}

static inline uint64_t seat_key(uint64_t own, const struct record_COLLECTIVE *record)
{
    return KEY_OF(record->communicator, record->window, own);
}

// Each of the two files has a function for each reading, and one that fills in its shifts.
typedef void record_reader(struct renumbering *all, const struct witness *call, uint32_t kind,
                           const uint64_t *fields);
record_reader messages_scout, messages_weigh, meetings_scout, meetings_weigh;
void messages_prepare(struct messages *messages);
void messages_settle(struct renumbering *all);
void meetings_settle(struct renumbering *all);
