// What the passes on communication share: where its figures fall short. Private to this layer.
#pragma once

#include "analysis/gaps.h"

enum flow {
    FLOW_MESSAGES = 1,
    FLOW_COLLECTIVES = 2,
    FLOW_ACCESSES = 4,
    FLOW_ALL = 7,
};

// Of one process, as bits of enum flow. Process 0 stands for all of them.
struct lapses {
    unsigned in_run;     // some of it went unseen
    unsigned in_scope;   // that, or the selection lacks some of its own
    bool only_to_itself; // its accesses to other ranks are exact, whatever those two say
};

static inline bool flow_is_exact(const struct analysis *analysis, uint64_t process, unsigned flows)
{
    return !(analysis->lapses[process].in_scope & flows);
}

// `target` is a rank, or UNKNOWN.
static inline bool accesses_are_exact(const struct analysis *analysis, uint64_t process,
                                      int64_t target)
{
    return flow_is_exact(analysis, process, FLOW_ACCESSES) ||
           (analysis->lapses[process].only_to_itself &&
            (uint64_t)target != analysis->defs->processes.items[process].rank);
}

static inline enum flow flow_of(unsigned traffic_kind)
{
    if (traffic_kind == TRAFFIC_ACCESS)
        return FLOW_ACCESSES;
    return traffic_kind == TRAFFIC_COLLECTIVE ? FLOW_COLLECTIVES : FLOW_MESSAGES;
}

static inline const uint64_t *channel_tags(const struct total_channels *row)
{
    return (const uint64_t *)row + offsetof(struct total_channels, tag0) / sizeof(uint64_t);
}

static inline uint64_t channel_untraced(const struct total_channels *row)
{
    uint64_t count = row->count;
    for (size_t i = 0; i < TAG_BUCKETS; i++)
        count -= channel_tags(row)[i];
    return count;
}

static inline int64_t peer_name(uint64_t key)
{
    return peer_key_is_rank(key) ? (int64_t)key - 1 : UNKNOWN;
}

// For sorting. UNKNOWN comes last.
static inline int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

// The time of some calls into communication runtimes, in ticks.
struct call_time {
    double self, total, removed;
    double unseen; // between turns, and not in `self` or `total`
    double variance;
    bool may_lack;
};

// One for each row of the corrected profile, for the caller to free.
struct call_time *call_times_of_rows(const struct analysis *analysis);
void call_time_add(struct call_time *sum, const struct call_time *more);
struct verdict call_time_verdict(const struct analysis *analysis, const struct call_time *time,
                                 double ticks);

// messages.c
const char *communicator_label(const struct analysis *analysis, uint64_t id);
void pairs_merge(pair_rows *rows); // sorts them, and adds up those of the same pair

// windows.c
const char *window_label(const struct analysis *analysis, uint64_t id);
const char *access_word(unsigned access_class);
