// For models that name remote memory by its address: the window that an address lies in, and the
// offset there. One table describes one address space, so a model whose addresses differ from rank
// to rank keeps one for each rank. All zeroes is an empty table. Looking up takes no lock, and
// is safe beside any change.
#pragma once

#include "agent/communicator.h"
#include "agent/heap.h"

struct segment {
    uintptr_t start, end;
    uintptr_t origin; // the address of offset 0
    uint64_t window;
};

struct segments {
    spin_lock lock;
    _Atomic uint32_t version; // odd during a change
    _Atomic uint32_t count;
    uint32_t capacity;
    struct segment *_Atomic items; // by address
};

struct place {
    uint64_t window, offset; // the window is 0 if there is none
};

// Segments that the new one overlaps are forgotten. False if there is no memory.
bool segments_add(struct segments *table, uintptr_t start, uint64_t bytes, uint64_t window);
void segments_clear(struct segments *table);
// Forgets the segment that holds the address, and returns its window, or 0.
uint64_t segments_remove(struct segments *table, uintptr_t address);

// Where this thread's last search ended, in whichever table. The next one looks there first.
extern AGENT_TLS uint32_t segments_hint;

static inline struct place segments_search(struct segments *table, uintptr_t address, bool or_below)
{
    for (;;) {
        uint32_t version = table->version, low = 0, high = table->count;
        const struct segment *items = table->items;
        struct place place = {0};
        for (uint32_t middle = segments_hint < high ? segments_hint : high / 2; low < high;
             middle = (low + high) / 2) {
            if (address < items[middle].start) {
                high = middle;
            } else if (address >= items[middle].end) {
                low = middle + 1;
                if (or_below)
                    place = (struct place){items[middle].window, address - items[middle].origin};
            } else {
                place = (struct place){items[middle].window, address - items[middle].origin};
                segments_hint = middle;
                break;
            }
        }
        atomic_thread_fence(memory_order_acquire);
        if (__builtin_expect(table->version == version && version % 2 == 0, 1))
            return place;
        spin_take(&table->lock); // waits for the change
        spin_release(&table->lock);
    }
}

static inline struct place segments_find(struct segments *table, uintptr_t address)
{
    return segments_search(table, address, false);
}

// For segments whose true ends are not known: the one that starts nearest below the address.
static inline struct place segments_find_below(struct segments *table, uintptr_t address)
{
    return segments_search(table, address, true);
}

// For an address of this process that lies in no allocation. `variables` is a table of its own,
// which this fills. A global variable becomes an RMA_WINDOW_STATIC of `members`, named after it.
// The parts of a module that have no symbols share one, with offsets as in its file, and all other
// memory shares one, with addresses as offsets. The first use of each waits for the monitor.
struct place segments_find_variable(struct segments *variables, struct communicator *members,
                                    uintptr_t address);
