// One thread's channel to the monitor: a header and a set of blocks of raw events.
//
// Blocks form a chain, not a circle. A thread whose block is full takes the lowest free one, so a
// quiet thread touches two blocks and only a busy one spreads over them all. Once its thread is
// gone the monitor wipes the ring, and another thread of that process may start it afresh.
#pragma once

#include "protocol/exchange.h"
#include "protocol/heap.h"
#include "protocol/intent.h"
#include "protocol/raw.h"
#include "protocol/x86_64/cell.h"

#include <stdatomic.h>
#include <stdint.h>

#define RING_BYTES (2u << 20)
#define RING_BLOCK_BYTES (64u << 10)
#define RING_BLOCKS (RING_BYTES / RING_BLOCK_BYTES - 1)
#define RING_BLOCK_SLOTS (RING_BLOCK_BYTES / RAW_SLOT_BYTES)
// Under a budget, a thread that ran far ahead would pay for calls that the monitor will not want.
#define RING_BUDGET_BLOCKS 8
#define RING_COUNTERS 65536
#define RING_FUEL \
    65536 // counted calls between two visits to the agent, unless the monitor adds some
#define RING_GAUGE_CALLS 256
#define RING_TALLIES 512
#define RING_BRIEF_BITS 6
#define RING_BRIEFS (1u << RING_BRIEF_BITS)
#define RING_DEFERRED_SLOTS 5
#define RING_PARTING_SLOTS 9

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
#define TALLY_OBJECT_MASK ((UINT64_C(1) << TALLY_API_SHIFT) - 1)
// In place of an object's type, these say that the address is a sited API's call site or body.
#define TALLY_SITE 30
#define TALLY_BODY 31

static inline uint64_t tally_key(uint32_t api, uint64_t raw_object)
{
    return (uint64_t)(api + 1) << TALLY_API_SHIFT | raw_object;
}

// The brief waits of one API for one object at one site, added up. The figures only grow, until
// the place is needed for another sum, which gets the next serial.
struct brief_sum {
    uint64_t serial;
    uint64_t key; // tally_key(); zero while the place is free
    uint64_t site, bytes;
    uint64_t waits, cycles;
};
_Static_assert(sizeof(struct brief_sum) == 3 * sizeof(union raw_slot), "it follows RAW_BRIEF");

#define BRIEF_MAX_CYCLES (1u << 25) // a longer call is traced, however small the budget

// The events that open the call which the thread is in, if it has yet to decide whether to trace
// it. The monitor reads them once the call has lasted too long to stay untraced.
struct deferred {
    _Atomic uint32_t in_use;
    _Atomic uint32_t count; // of slots; zero unless they are complete and unwritten
    uint32_t held;          // the agent's: of slots, for as long as it is in use
    union raw_slot slots[RING_DEFERRED_SLOTS];
};

// A change of region that another thread saw on this one's behalf: at `cycles`, the regions
// in `closes` ended and `opens` began. The thread turns it into events when
// it next runs; the monitor does so if that takes long, and then leaves HANDOVER_TAKEN.
#define HANDOVER_TAKEN 1

struct handover {
    _Atomic uint64_t cycles; // zero when there is none
    uint32_t closes[2];      // API ids plus one, innermost first; zero for none
    uint32_t opens;          // an API id plus one
};

// What the cells count in. Counters only grow.
struct counts {
    _Alignas(CELL_FUEL) char unused[CELL_FUEL];
    int64_t fuel; // each call takes one; with none left, it goes by the agent
    // If the monitor leaves fuel in `gauge_fuel`, the thread next takes that without ringing the
    // bell, and measures `gauge_cycles`.
    _Atomic int64_t gauge_fuel, gauge_cycles;
    _Alignas(CELL_COUNTERS) uint64_t calls[RING_COUNTERS];
};

struct ring {
    struct ring_cursor cursors[RING_BLOCKS];
    _Atomic uint32_t freed;     // a futex; the monitor bumps it after it frees blocks
    _Atomic uint32_t waiting;   // the thread sleeps on `freed`
    _Atomic uint32_t tallied;   // how many tallies are in use
    _Atomic uint32_t retired;   // set by the monitor when it has wiped the ring
    _Atomic uint32_t lent;      // to a vfork child, which may outlive the thread
    _Atomic uint32_t refuels;   // 0 until the counts are in use
    _Atomic uint32_t exchanged; // set once any call_sum is in use
    uint64_t chore_cycles;      // the agent's time on its slow paths, apart from pauses
    struct handover handover;
    _Alignas(64) struct deferred deferred;
    uint64_t briefs_unwritten; // the agent's: a bit for each sum
    struct polling loop;       // the agent's
    // The thread's last reading of its counters, if the thread that ended the process took it.
    union raw_slot parting[RING_PARTING_SLOTS];
    _Alignas(64) struct heap_counts heap;
    _Alignas(64) struct intents intents;
    _Alignas(64) struct tally tallies[RING_TALLIES];
    struct brief_sum briefs[RING_BRIEFS]; // unused until `tallied` is set
    struct call_sum call_sums[CALL_SUMS];
    union {
        _Alignas(4096) union raw_slot blocks[RING_BLOCKS][RING_BLOCK_SLOTS];
        struct {
            char budget_blocks[RING_BUDGET_BLOCKS * RING_BLOCK_BYTES];
            struct counts counts;        // only under a budget
            struct traffic_sums traffic; // likewise
        };
    };
};

_Static_assert(sizeof(struct ring) <= RING_BYTES, "a ring fits its share of the session");
