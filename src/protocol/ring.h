// One thread's channel to the monitor: a header and a set of blocks of raw events.
//
// Blocks form a chain, not a circle. A thread whose block is full takes the lowest free one, so a
// quiet thread touches two blocks and only a busy one spreads over them all. Once its thread is
// gone the monitor wipes the ring, and another thread of that process may start it afresh.
#pragma once

#include "protocol/raw.h"

#include <stdatomic.h>
#include <stdint.h>

#define RING_BYTES (2u << 20)
#define RING_BLOCK_BYTES (64u << 10)
#define RING_BLOCKS (RING_BYTES / RING_BLOCK_BYTES - 1)
#define RING_BLOCK_SLOTS (RING_BLOCK_BYTES / RAW_SLOT_BYTES)
#define RING_TALLIES 512

// Where a thread is in one block. Slots count up from -RING_BLOCK_BYTES to zero, so that the
// probe can test for a full block without touching the flags.
struct ring_cursor {
    // Invariant: every slot below `offset` belongs to a whole event. The owner stores it last.
    _Alignas(64) _Atomic int64_t offset;
    uint64_t block_end; // in the agent's address space
    // The next block's index plus one, stored once this block is closed; zero until then.
    _Atomic uint32_t next;
    _Atomic uint32_t busy; // set by the agent when it takes the block, cleared by the monitor
};

// Calls that were counted and not traced. The monitor reports the growth of `calls`.
struct tally {
    uint64_t key; // tally_key(); zero while the entry is free. It never changes for one thread.
    uint64_t calls;
    uint64_t private[2]; // the agent's
};

#define TALLY_API_SHIFT 53
// In place of an object's type, these say that the address is a sited API's call site or body.
#define TALLY_SITE 30
#define TALLY_BODY 31

static inline uint64_t tally_key(uint32_t api, uint64_t raw_object)
{
    return (uint64_t)(api + 1) << TALLY_API_SHIFT | raw_object;
}

// A change of region that another thread saw on this one's behalf: at `cycles`, the regions
// in `closes` ended and `opens` began. The thread turns it into events when
// it next runs; the monitor does so if it never does.
struct handover {
    _Atomic uint64_t cycles; // zero when there is none
    uint32_t closes[2];      // API ids plus one, innermost first; zero for none
    uint32_t opens;          // an API id plus one
};

struct ring {
    struct ring_cursor cursors[RING_BLOCKS];
    _Atomic uint32_t freed;   // a futex; the monitor bumps it after it frees blocks
    _Atomic uint32_t waiting; // the thread sleeps on `freed`
    _Atomic uint32_t tallied; // set once any tally is in use
    _Atomic uint32_t retired; // set by the monitor when it has wiped the ring
    _Atomic uint32_t lent;    // to a vfork child, which may outlive the thread
    struct handover handover;
    _Alignas(64) struct tally tallies[RING_TALLIES];
    _Alignas(4096) union raw_slot blocks[RING_BLOCKS][RING_BLOCK_SLOTS];
};

_Static_assert(sizeof(struct ring) <= RING_BYTES, "a ring fits its share of the session");
