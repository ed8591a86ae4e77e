// GASNet-EX. Its API is mostly macros and inline functions, so the hooks go on the library's own
// entry points, behind the test for shared memory. GASNet uses the same ones for its collectives
// and barriers, and those uses must not pass for the program's.
#pragma once

#include "agent/communicator.h"

#define GASNET_OK 0
#define GASNET_NOT_READY 10004
#define EVENT_DONE 0    // the operation is over, so it has no event
#define EVENT_REFUSED 1 // GEX_FLAG_IMMEDIATE was given, and nothing was done
// How to report that a buffer is free again. Any other value is the place for an event.
#define LOCAL_NOW ((void *)1)
#define LOCAL_GROUP ((void *)3)

// A gex_TM_t points to this, unless it is odd: then it encodes a pair of endpoints.
struct team {
    const void *client_data;
    uint32_t flags;
    void *endpoint;
    uint32_t rank, size;
    void *collectives;
    const uint32_t *job_ranks;
    const uint16_t *endpoints; // NULL if all are 0
};

// All hooks are of one group. With only some of them in, GASNet's own transfers would show.
#define GASNET_API(id, name, state) static EXCHANGE_API(id, name, GASNET, state, RMA)
#define GASNET_WRAPPER(type, name, parameters) \
    GROUP_WRAPPER(GROUP_RMA, gasnet, type, name, parameters)

// start.c

extern const struct team *gasnet_world; // NULL until the runtime has started
extern bool gasnet_commit_may_fail;     // before 2025 it returned nothing

// These fill in the window, the target and the offset. False for an address outside the program's
// segment, which is GASNet's own.
bool gasnet_locate(const struct team *team, uint32_t rank, uintptr_t address, struct access *out);
bool gasnet_locate_handler(const struct team *team, uint32_t rank, struct access *out);

// NULL if the team is not known.
struct communicator *gasnet_communicator(const struct team *team);
// Records the next collective of a team. `root` is a rank in it, or PEER_NONE.
void gasnet_collective(struct exchange *x, const struct team *team, struct collective collective);

// gasnet.c

enum completion { // in the order of gasnete_synctype_t
    BY_RETURN,
    BY_EVENT,
    BY_CATEGORY,
};

extern struct api gasnet_api_progress; // for what GASNet does on its own behalf

static inline bool gasnet_enter(struct exchange *x, const struct api *api, struct caller caller)
{
    return gasnet_world && exchange_enter(x, api, caller);
}

// Fills in how the program will learn that a message's payload has left. `local` is what it asked
// for, and the call is over.
void gasnet_await_payload(struct exchange *x, struct access *access, const uintptr_t *local);
// `result` is an event, or else not 0 for a refusal.
void gasnet_access(struct exchange *x, struct access *access, enum completion how,
                   uintptr_t result);
// Fills in the operation and the bytes from the numbers of a GEX_OP_ bit and of a GEX_DT_ bit.
void gasnet_describe_atomic(unsigned operation, unsigned type, struct access *out);
