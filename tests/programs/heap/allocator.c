// A program's own allocator, whose functions call one another. It never reuses a block.
#include "apart.h"

#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static char pool[64 << 20];
static _Atomic size_t used, frees;

APART void *memalign(size_t alignment, size_t size)
{
    size_t room = size + alignment + sizeof size;
    if (size > sizeof pool || atomic_load(&used) + room > sizeof pool) {
        errno = ENOMEM;
        return NULL;
    }
    char *block = pool + atomic_fetch_add(&used, room) + sizeof size;
    block += -(uintptr_t)block % alignment;
    memcpy(block - sizeof size, &size, sizeof size);
    return block;
}

APART void *malloc(size_t size)
{
    return memalign(16, size);
}

APART void free(void *ptr)
{
    frees += ptr != NULL;
}

APART void *calloc(size_t nmemb, size_t size)
{
    return malloc(nmemb * size);
}

APART void *realloc(void *ptr, size_t size)
{
    char *block = malloc(size);
    if (block && ptr) {
        size_t had = *(size_t *)((uintptr_t)ptr - sizeof had);
        memcpy(block, ptr, had < size ? had : size);
        free(ptr);
    }
    return block;
}

APART void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

APART void *valloc(size_t size)
{
    return memalign(4096, size);
}

APART int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}
