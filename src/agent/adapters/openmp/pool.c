// A lock-free stack of free blocks. Its memory is never unmapped, so a stale link is safe to read,
// and the head counts its changes, so that such a link is never installed.
#include "agent/adapters/openmp/constructs.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#define SLAB_BYTES (16u << 10)
#define BLOCK_BITS 9
#define ADDRESS_BITS (RAW_WORD_BITS - BLOCK_BITS)
#define ADDRESS_MASK ((UINT64_C(1) << ADDRESS_BITS) - 1)
_Static_assert(POOL_BLOCK_BYTES == 1 << BLOCK_BITS, "the head leaves out a block's low bits");

struct free_block {
    struct free_block *_Atomic next;
};

static _Atomic uint64_t head; // changes << ADDRESS_BITS | address >> BLOCK_BITS

static struct free_block *head_block(uint64_t word)
{
    return (struct free_block *)((word & ADDRESS_MASK) << BLOCK_BITS);
}

static uint64_t head_after(uint64_t word, const struct free_block *block)
{
    return ((word | ADDRESS_MASK) + 1) | ((uintptr_t)block >> BLOCK_BITS & ADDRESS_MASK);
}

void pool_give(void *block)
{
    struct free_block *link = block;
    uint64_t seen = head;
    do {
        atomic_store_explicit(&link->next, head_block(seen), memory_order_relaxed);
    } while (!atomic_compare_exchange_weak(&head, &seen, head_after(seen, link)));
}

static void *pool_grow(void)
{
    long slab = cpu_syscall(SYS_mmap, 0, SLAB_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab < 0) {
        agent_note(true, "Memory ran out, so some OpenMP constructs were not measured.");
        return NULL;
    }
    for (unsigned offset = POOL_BLOCK_BYTES; offset < SLAB_BYTES; offset += POOL_BLOCK_BYTES)
        pool_give((char *)slab + offset);
    return (void *)slab;
}

void *pool_take(void)
{
    uint64_t seen = head;
    for (struct free_block *link; (link = head_block(seen));)
        if (atomic_compare_exchange_weak(&head, &seen, head_after(seen, link->next)))
            return link;
    return pool_grow();
}
