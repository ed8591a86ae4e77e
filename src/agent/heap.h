// Memory for adapters' bookkeeping, apart from the program's. Thread-safe, but not signal-safe.
#pragma once

#include <stdatomic.h>
#include <stddef.h>

void *heap_take(size_t bytes); // zeroed and 16-byte aligned, or NULL
void heap_give(void *memory);  // takes NULL too

// For short stretches that no signal handler enters. Zero is unlocked.
typedef _Atomic unsigned spin_lock;
void spin_wait(spin_lock *taken);

static inline void spin_take(spin_lock *lock)
{
    if (__builtin_expect(atomic_exchange_explicit(lock, 1, memory_order_acquire), 0))
        spin_wait(lock);
}

static inline void spin_release(spin_lock *lock)
{
    atomic_store_explicit(lock, 0, memory_order_release);
}
