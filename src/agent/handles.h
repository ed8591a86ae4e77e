// What an adapter knows about each of a runtime's handles. All zeroes is an empty table. Reading
// takes no lock, and is safe beside any change to another handle's entry.
#pragma once

#include "agent/heap.h"
#include "base/hash.h"

#include <stdbool.h>

#define HANDLES_BITS 12

// An entry stays in its chain for good, and is used again once its value is NULL.
struct handle_entry {
    _Atomic uint64_t handle;
    void *_Atomic value;
    struct handle_entry *next;
};

struct handles {
    spin_lock lock;
    struct handle_entry *_Atomic chains[1 << HANDLES_BITS];
};

static inline void *handles_get(struct handles *table, uint64_t handle)
{
    for (struct handle_entry *entry = table->chains[hash_bits(handle, HANDLES_BITS)]; entry;
         entry = entry->next)
        if (entry->handle == handle) {
            void *value = entry->value;
            return entry->handle == handle ? value : NULL; // it may have just been used again
        }
    return NULL;
}

// Returns the handle's earlier value, if it had one. A value of NULL forgets the handle, and so
// does a lack of memory.
void *handles_put(struct handles *table, uint64_t handle, void *value);
// Forgets every handle, and gives each value to `release` unless that is NULL.
void handles_clear(struct handles *table, void (*release)(void *value));
