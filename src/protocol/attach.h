// What a monitor needs to get into and out of a running process. All of it lies in the agent's own
// memory, so that one monitor can clear up after another that was killed.
#pragma once

#include "protocol/channel.h"

#define DOOR_SYMBOL "weft_agent_door"
#define DOOR_LATECOMERS 64
#define DOOR_IMAGES (2 * PROCESS_MAX_MODULES)

// A module's stubs and the pokes that lead to them. They outlive a recording, since a thread may
// still be on its way through them, and serve again when the same plan comes back.
struct kept_image {
    uint64_t dynamic, bias; // of the module; `dynamic` is 0 while the place is free
    uint64_t plan_hash;
    uint64_t start, image, end, parcel_end; // cells, stubs, then the rest of the parcel
    uint64_t rows, row_count, pokes, poke_count;
    uint32_t slot;
    bool in_use;
};

enum door_state {
    DOOR_IN_USE,
    DOOR_LEAVING, // the agent changes no more code
    DOOR_CLEAN,   // and all code is as it was
};

// The low bits of a thread's exchange_frame (agent/caller.h), if the monitor found it in that call.
// The mark lasts until the thread's first event, which at the latest is the call's return.
#define DOOR_FOUND_FRAME 2

static inline bool door_is_found_frame(uint64_t frame)
{
    return frame % sizeof frame == DOOR_FOUND_FRAME;
}

// Addresses in the agent.
struct door {
    _Atomic uint32_t state, image_limit;
    uint64_t images;
    uint64_t closed, measured; // a bool each
    uint64_t session, own;     // pointers, NULL before the first hello
    uint64_t code_lock_at;     // an offset in `own`
    uint64_t claimed, claimed_bytes;
    uint64_t thunks_used;
    uint64_t blank_thread, lost_thread, ring_at;
    // From the thread pointer. The first visit fills them in.
    int64_t stack_low_at, stack_high_at, exchange_frame_at;
    // The `dynamic` of each module that was loaded after the stubs were mapped, and before the
    // loader's hook was in. Its code may be running when the agent hears of it.
    uint64_t latecomers[DOOR_LATECOMERS];
};

// The agent's functions for a visit. Each takes a text, and returns an enum visit_result.
#define VISIT_JOIN_SYMBOL "weft_agent_join"   // the value of SESSION_VARIABLE
#define VISIT_STAGE_SYMBOL "weft_agent_stage" // catches up with the loader once more
#define VISIT_LEAVE_SYMBOL "weft_agent_leave"
#define VISIT_ORDERS_SYMBOL "weft_agent_take_orders"
