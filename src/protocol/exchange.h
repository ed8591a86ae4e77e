// What a thread and the monitor share about calls into communication runtimes.
#pragma once

#include "format/traffic.h"
#include "protocol/raw.h"

#include <stdatomic.h>

// The id of a RAW_DEFINE event, and its six words. A key is the same in every member's process.
enum definition {
    DEFINE_RANK,              // rank, ranks
    DEFINE_COMMUNICATOR,      // key, parent's key, site, model << 8 | kind, size, split
    DEFINE_MEMBERS,           // key, members before this run, first, count, stride
    DEFINE_WINDOW,            // key, its communicator's key, site, model << 8 | kind
    DEFINE_COMMUNICATOR_NAME, // key, text id
    DEFINE_WINDOW_NAME,       // key, text id, or else the address of a variable
    DEFINE_ABORT,             // the code that the process is about to end its job with
    DEFINE_HIDDEN,            // an enum hidden_accesses
    DEFINE_WINDOW_PART,       // key, the address and the size of this process's part
};
#define DEFINITION_SLOTS 3

#define CALL_SUM_BITS 9
#define CALL_SUMS (1u << CALL_SUM_BITS)
#define TRAFFIC_SUMS 4096
#define TRAFFIC_INDEX_BITS 13

#define CALL_KEY_API_SHIFT 49
#define CALL_KEY_INNER (UINT64_C(1) << RAW_WORD_BITS)

static inline uint64_t call_key_of(uint32_t api, bool inner, uintptr_t site)
{
    return (uint64_t)(api + 1) << CALL_KEY_API_SHIFT | (inner ? CALL_KEY_INNER : 0) |
           (site & RAW_WORD_MASK);
}

// The calls of one API from one site that have no events. The figures only grow.
struct call_sum {
    uint64_t key; // zero while the entry is free; it never changes for one thread
    uint64_t calls, cycles;
    uint64_t spins;     // polls that came straight after a failed one, and so delayed nothing
    uint64_t last_call; // the agent's
};

// The run of failed polls that the thread is in, and their entries among the call sums.
#define POLLING_SUMS 4
struct polling {
    uint64_t began, ended;
    uint16_t sums[POLLING_SUMS], count;
};

union traffic_shape {
    struct {
        uint32_t peer;
        uint8_t kind, operation, size_class, has_window;
    };
    uint64_t word;
};

// What those calls moved. These only grow too, and the range only widens.
struct traffic_sum {
    uint64_t call_key, scope; // the key of a window or a communicator
    union traffic_shape shape;
    uint64_t count, bytes, received;
    uint64_t low, high;
};
#define TRAFFIC_SUM_SLOTS 4
_Static_assert(sizeof(struct traffic_sum) == TRAFFIC_SUM_SLOTS * sizeof(union raw_slot),
               "it follows RAW_TRAFFIC");

struct traffic_sums {
    _Alignas(64) _Atomic uint32_t used;
    uint16_t index[1 << TRAFFIC_INDEX_BITS]; // the agent's: a hash table of entries, from 1
    _Alignas(64) struct traffic_sum entries[TRAFFIC_SUMS];
};

// Hot calls are traced in bursts, which start at the same moments of the day in every process, so
// that both ends of a message tend to be. Spell `number` began at `cycles`.
struct spells {
    _Atomic uint64_t cycles, number, length_cycles;
};
#define SPELL_NS 16000000
