// Small blocks come in powers of two and are kept for reuse. Large ones are mappings of their own.
#include "agent/heap.h"

#include "agent/system.h"

#define LEAST_BITS 5
#define MOST_BITS 14
#define SLAB_BYTES (64u << 10)

struct header {
    _Alignas(16) size_t bytes; // with the header
    struct header *next_free;
};

static spin_lock lock;
static struct header *free_blocks[MOST_BITS + 1];
static char *slab, *slab_end;

void spin_wait(spin_lock *taken)
{
    while (atomic_exchange_explicit(taken, 1, memory_order_acquire))
        SYSCALL(sched_yield);
}

static struct header *take_small(unsigned bits)
{
    struct header *block = free_blocks[bits];
    if (block) {
        free_blocks[bits] = block->next_free;
        return memset(block, 0, (size_t)1 << bits);
    }
    if (slab_end - slab < 1 << bits) {
        char *fresh = system_allocate(SLAB_BYTES);
        if (!fresh)
            return NULL;
        slab = fresh;
        slab_end = fresh + SLAB_BYTES;
    }
    slab += (size_t)1 << bits;
    return (struct header *)(slab - ((size_t)1 << bits));
}

void *heap_take(size_t bytes)
{
    if (bytes > PTRDIFF_MAX)
        return NULL;
    bytes += sizeof(struct header);
    unsigned bits = LEAST_BITS;
    while (bits <= MOST_BITS && (size_t)1 << bits < bytes)
        bits++;
    struct header *block;
    if (bits > MOST_BITS) {
        block = system_allocate(bytes);
    } else {
        bytes = (size_t)1 << bits;
        spin_take(&lock);
        block = take_small(bits);
        spin_release(&lock);
    }
    if (!block)
        return NULL;
    block->bytes = bytes;
    return block + 1;
}

void heap_give(void *memory)
{
    if (!memory)
        return;
    struct header *block = (struct header *)memory - 1;
    if (block->bytes > 1u << MOST_BITS) {
        SYSCALL(munmap, block, block->bytes);
        return;
    }
    unsigned bits = (unsigned)__builtin_ctzl(block->bytes);
    spin_take(&lock);
    block->next_free = free_blocks[bits];
    free_blocks[bits] = block;
    spin_release(&lock);
}
