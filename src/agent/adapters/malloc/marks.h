// The set of recorded blocks, so that a free can tell whether the monitor wants to hear of it. It
// may say yes for a block that was never marked, and never says no for one that was.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define MARK_BITS 18

// All zeroes is an empty one. Any thread may use it at any time.
struct marks {
    _Atomic uint8_t counts[1 << MARK_BITS]; // of the marked blocks, by mark_home()
    _Atomic uintptr_t blocks[1 << MARK_BITS];
};

// Neighbours in the heap are neighbours here, which keeps the usual answer in the caches.
static inline uint32_t mark_home(uintptr_t block)
{
    return (block >> 4 ^ block >> 13 ^ block >> (4 + MARK_BITS)) % (1 << MARK_BITS);
}

static inline bool marks_may_hold(const struct marks *marks, uintptr_t block)
{
    return atomic_load_explicit(&marks->counts[mark_home(block)], memory_order_relaxed);
}

void marks_add(struct marks *marks, uintptr_t block);
// Returns whether it was marked.
bool marks_take(struct marks *marks, uintptr_t block);
