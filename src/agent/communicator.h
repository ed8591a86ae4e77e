// Ranks, communicators and windows, for every model. Weft sends no messages of its own, so each
// member works out the same key by itself: from the parent, the members, and how many with those
// it has made before.
#pragma once

#include "agent/exchange.h"

struct communicator {
    uint64_t key;
    enum region_model model;
    enum communicator_kind kind;
    uint32_t rank, size; // this process's place in its own group, and that group's size
    uint32_t peer_count; // how many ranks it can address: in an inter-communicator, the other group
    uint32_t *peers;     // their world ranks; NULL if those are 0, 1, 2 and so on
    _Atomic uint64_t collectives; // the adapter's: the sequence of the latest
    _Atomic uint64_t windows;     // made so far
    _Atomic uint32_t users;
    void *adapter; // its adapter's own, from heap_take(), and given back with it
};

struct communicator_plan {
    enum region_model model;
    enum communicator_kind kind;
    uint64_t parent;         // a key that all members know, or 0
    uint64_t salt;           // anything else that they agree on and that tells it from others
    const uint32_t *members; // world ranks, or PEER_NONE; NULL for 0 to size - 1
    uint32_t rank, size;
    const uint32_t *remote_members; // of an inter-communicator
    uint32_t remote_size;
    uintptr_t site;
    uint64_t began; // as for lineage_generation()
};

// This process's rank in its job. Where models are layered, the first to say it is believed.
void rank_define(uint32_t rank, uint32_t ranks);
// Call before the runtime ends the whole job on this process's word.
void rank_aborts(int code);
// Makes the counts of these accesses lower bounds. Add a note that says why.
void rank_hides(enum hidden_accesses accesses);

// NULL if there is no memory. It has one user. A COMMUNICATOR_GROUP or _WORLD has the same key
// however often it is made, and by whom.
struct communicator *communicator_new(const struct communicator_plan *plan);
// For a model that runs on MPI and is not told its members: the latest COMMUNICATOR_INTRA that this
// thread made through MPI, or NULL. Each is given once, and the caller releases it.
struct communicator *communicator_take_latest(void);
void communicator_hold(struct communicator *communicator);
void communicator_release(struct communicator *communicator); // takes NULL too
void communicator_name(const struct communicator *communicator, const char *name, size_t length);

// The world rank of one that it can address, or PEER_NONE.
static inline uint32_t communicator_peer(const struct communicator *communicator, long rank)
{
    if ((unsigned long)rank >= communicator->peer_count)
        return PEER_NONE;
    return communicator->peers ? communicator->peers[rank] : (uint32_t)rank;
}

// Returns the window's key. With an `id` of 0 all members make their windows in one order; any
// other is a number that they know this window by.
uint64_t window_new(struct communicator *communicator, enum rma_window_kind kind, uint64_t id,
                    uintptr_t site);
// The same after a late start, when members have only the `id` to go by. They may use it again for
// a later window. `began` is as for lineage_generation().
uint64_t window_recognise(struct communicator *communicator, enum rma_window_kind kind, uint64_t id,
                          uint64_t began, uintptr_t site);
void window_name(uint64_t window, const char *name, size_t length);
// Says where this process's part lies, so that loads and stores there count as the window's.
void window_place(uint64_t window, uintptr_t base, uint64_t bytes);
// Names it after the global variable at this address, if there is one.
void window_name_after(uint64_t window, const void *variable);

// After a late start, a model that runs on MPI may ask what its own handles stand for. Each is
// given by its address. All are NULL unless the process has a known MPI, and may return NULL.
struct lower_layer {
    uint32_t (*world_size)(void);
    struct communicator *(*communicator)(const void *handle);
    struct communicator *(*window)(const void *handle, uint64_t *key, uint64_t *bytes);
};
extern struct lower_layer lower_layer __attribute__((visibility("hidden")));
