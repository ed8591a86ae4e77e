// Only a block's owner adds or takes its mark, so threads compete for nothing but free places.
#include "agent/adapters/malloc/marks.h"

#include "base/hash.h"

#define PLACES 24      // that a block may have
#define OVERFLOWED 128 // in a count: a block of this home found no place, so all count as marked

static _Atomic uintptr_t *place_of(struct marks *marks, uintptr_t block, unsigned index)
{
    return &marks->blocks[(hash_bits(block, MARK_BITS) + index) % (1 << MARK_BITS)];
}

void marks_add(struct marks *marks, uintptr_t block)
{
    _Atomic uint8_t *count = &marks->counts[mark_home(block)];
    for (unsigned i = 0; i < PLACES && *count < OVERFLOWED; i++) {
        _Atomic uintptr_t *place = place_of(marks, block, i);
        uintptr_t found = 0;
        if (atomic_compare_exchange_strong(place, &found, block)) {
            ++*count;
            return;
        }
    }
    *count |= OVERFLOWED;
}

bool marks_take(struct marks *marks, uintptr_t block)
{
    _Atomic uint8_t *count = &marks->counts[mark_home(block)];
    for (unsigned i = 0; i < PLACES; i++) {
        _Atomic uintptr_t *place = place_of(marks, block, i);
        if (atomic_load_explicit(place, memory_order_relaxed) == block) {
            atomic_store_explicit(place, 0, memory_order_relaxed);
            if (*count != OVERFLOWED)
                --*count;
            return true;
        }
    }
    return *count >= OVERFLOWED;
}
