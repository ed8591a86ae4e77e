// Memory for what the order keeps between calls: free lists of powers of two.
#include "agent/order/internal.h"

#include <signal.h>

#define LEAST_BYTES ((size_t)64)
#define SLAB_BYTES ((size_t)1 << 20)

struct block {
    _Alignas(16) size_t bytes;
    struct block *next;
};

static void *map_or_end(size_t bytes)
{
    void *memory = system_allocate(bytes);
    if (!memory) {
        agent_note(true, "a process was ended: it had no memory left for its order");
        order_raise(SIGKILL);
        __builtin_trap();
    }
    return memory;
}

static unsigned class_of(size_t bytes)
{
    unsigned found = 0;
    while (found < SIZE_CLASSES && LEAST_BYTES << found < bytes)
        found++;
    return found;
}

static struct block *take_block(struct order_process *own, unsigned size_class)
{
    struct block *block = own->free_blocks[size_class];
    if (block) {
        own->free_blocks[size_class] = block->next;
        return block;
    }
    size_t bytes = LEAST_BYTES << size_class;
    if ((size_t)(own->heap_end - own->heap_at) < bytes) {
        own->heap_at = map_or_end(SLAB_BYTES);
        own->heap_end = own->heap_at + SLAB_BYTES;
    }
    own->heap_at += bytes;
    return (struct block *)(own->heap_at - bytes);
}

void *order_allocate(size_t bytes)
{
    bytes += sizeof(struct block);
    unsigned size_class = class_of(bytes);
    struct block *block;
    if (size_class == SIZE_CLASSES) {
        block = map_or_end(bytes);
    } else {
        latch_take(&order_process->heap_lock);
        block = take_block(order_process, size_class);
        latch_release(&order_process->heap_lock);
        memset(block, 0, bytes);
    }
    block->bytes = bytes;
    return block + 1;
}

void order_free(void *memory)
{
    struct block *block = (struct block *)memory - 1;
    unsigned size_class = class_of(block->bytes);
    if (size_class == SIZE_CLASSES) {
        SYSCALL(munmap, block, block->bytes);
        return;
    }
    latch_take(&order_process->heap_lock);
    block->next = order_process->free_blocks[size_class];
    order_process->free_blocks[size_class] = block;
    latch_release(&order_process->heap_lock);
}
