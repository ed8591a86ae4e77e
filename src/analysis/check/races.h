// The inside of the check on one-sided accesses, which knows the generic records and no model.
//
// Two accesses conflict if they share a byte, one of them writes, they are not both atomic, and
// neither is known to have finished when the other begins. "Known" is by vector clocks: a rank
// learns what another knew from messages, collectives, locks, notifications and flags. Where the
// records leave open who learnt from whom, more is taken to be known, so that a doubt hides a
// conflict and never makes one up.
#pragma once

#include "analysis/check/inspection.h"
#include "analysis/check/knowledge.h"
#include "analysis/check/spans.h"

#define NO_RANK UINT32_MAX

enum effect {
    EFFECT_READ,
    EFFECT_WRITE,
    EFFECT_ATOMIC_READ,
    EFFECT_ATOMIC_WRITE,
    EFFECT_LIMIT
};

enum cover { // by a lock of the target's part
    COVER_NONE,
    COVER_SHARED,
    COVER_EXCLUSIVE,
};

struct ending_mark { // what some accesses have in common until they end
    size_t users;
    uint64_t at;  // by their origin's clock, or 0
    bool is_firm; // they have finished. Otherwise they are only ahead of a write that others may
                  // see.
};

struct channel { // an origin's accesses that one call may complete
    uint32_t origin, window, target, queue;
    bool fetches; // local completion is then all there is
    bool is_listed;
    struct ending_mark *fresh, *fenced; // those since the last fence, and those before it
    uint64_t finished_at, fenced_at;
};

struct access { // or one stripe of one
    struct span span;
    struct scene at;
    struct knowledge knows; // at its start; its rank is the origin
    struct channel *channel;
    struct ending_mark *marks[2]; // its channel's and its request's
    uint64_t bytes, heard_at;
    uint64_t epoch; // that it waits to be posted
    struct {
        uint64_t block, stride; // zeroes if it has no gaps, or they are not known
    } shape;
    enum effect effect;
    enum cover cover;
    bool is_done, is_in_line, is_rescaled;
    bool is_seen; // somebody has read what it wrote
};

struct part { // one rank's, of one window
    uint32_t window, rank;
    uint64_t unit;
    struct span *accesses[EFFECT_LIMIT];
    bool has_news; // for its owner
};

struct pairing { // an origin's and a target's count of the steps of active-target epochs
    uint64_t steps[RMA_GROUP_MEET + 1], met;
    VECTOR(struct access *) early; // made before the target posted
};

struct hold_of_part {
    uint32_t window, target; // a world rank, or PEER_ALL or PEER_NONE
    uint64_t id;
    bool is_shared, is_epoch;
};

struct glance { // a fetch whose value has yet to come
    struct part *part;
    uint64_t begin, end;
};

struct actor { // a rank, whose threads are taken in the order in which they ran
    struct knowledge knows;
    uint64_t heard_at;                 // when it last learnt anything
    VECTOR(struct channel *) channels; // with accesses that have not finished
    VECTOR(struct hold_of_part) holds;
    VECTOR(struct glance) glances;
    VECTOR(struct record_RMA_STRIPE) stripes; // of its next access
    size_t fenced;                            // of those channels
};

struct races {
    struct inspection *inspection;
    size_t rank_count;
    struct actor *actors; // as the roster has its ranks
    struct map parts, channels, pairings, depots;
    struct map marks;    // process and request -> struct ending_mark
    struct map meetings; // process and request -> a collective's record, until it ends
    struct map groups;   // communicator -> struct id_list
    size_t kept, next_sweep;
    const char *doubt; // why a conflict may be none
    const char *limit; // why one may have been missed
    bool is_off;
};

// races.c
uint32_t races_rank(const struct races *races, uint32_t own, uint64_t peer); // or NO_RANK
struct part *races_part(struct races *races, uint64_t window, uint32_t rank);
void races_enter(struct races *races, struct access *access); // takes it over
// The rank has read these bytes, and so knows what their writers knew.
void races_observe(struct races *races, uint32_t rank, struct glance glance, bool plain_too);

// conflicts.c
bool conflicts_is_before(const struct access *earlier, const struct access *later);
void conflicts_find(struct races *races, struct part *part, const struct access *access);

// Whether a rank's blocking accesses to one target take effect in the order of their calls.
static inline bool model_orders_accesses(uint64_t model)
{
    return model == MODEL_ARMCI;
}

// endings.c
struct ending_filter {
    uint64_t window, model; // the model counts if the window is 0
    uint32_t target;        // an index of the actors, or NO_RANK for any
    uint64_t queue;
    bool only_fetches;
};
void endings_open(struct races *races, struct access *access, const struct step *step,
                  uint32_t target);
void endings_finish(struct races *races, uint32_t rank, struct ending_filter filter);
void endings_finish_request(struct races *races, uint32_t rank, const struct step *step);
void endings_fence(struct races *races, uint32_t rank, uint64_t queue);
void endings_drop(struct ending_mark *mark);
void endings_fini(struct races *races);

// synchronisation.c
void synchronisation_step(struct races *races, uint32_t rank, const struct step *step);
void synchronisation_learn(struct races *races, uint32_t rank, const struct knowledge *more);
enum cover synchronisation_cover(const struct actor *actor, uint64_t window, uint64_t target);
// Returns false if it keeps the access until the target has posted.
bool synchronisation_admit(struct races *races, struct access *access);
void synchronisation_fini(struct races *races);
void races_free_access(struct access *access);
