// The rule that turns contacts between threads into each object's kind of sharing
// (docs/memory-sharing.md). It works on plain arrays, and knows nothing of recordings.
#pragma once

#include "analysis/memory/results.h"

struct party {
    uint32_t thread;
    uint32_t object;      // from 1; 0 for one that is not to be judged
    uint8_t place, bytes; // in the line; no bytes if it is not known which
    uint8_t operation;    // an enum touch_operation
    uint32_t spot;        // the caller's own
};

struct meeting { // see MEMORY_CONTACT in format/records.def
    uint64_t line;
    enum contact_kind kind;
    uint64_t count;
    struct party later, earlier;
    enum sharing shows; // the rule fills it in; SHARING_NONE for a handover, or for nothing
};

struct stay { // see MEMORY_VIGIL
    uint64_t line;
    uint32_t thread, object;
    uint64_t turns, samples, ticks, concurrent, delay;
};

struct ruling {
    // The caller gives these: the time of the object's samples, and of those that write; and
    // whether several threads were seen to read one range of it.
    uint64_t sampled_ticks, written_ticks;
    bool is_read_in_common;

    enum sharing kind;
    enum strength strength;
    bool migratory;
    uint64_t contacts, threads;
    double contended_ticks, gain_ticks;
};

struct dossier {
    VECTOR(struct meeting) meetings;
    VECTOR(struct stay) stays;
    VECTOR(struct ruling) rulings; // by object
};

// Reorders the meetings and the stays.
void dossier_judge(struct dossier *dossier);
void dossier_fini(struct dossier *dossier);

static inline bool party_writes(const struct party *party)
{
    return party->operation == TOUCH_WRITE || party->operation == TOUCH_ATOMIC;
}
