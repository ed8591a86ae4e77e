#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HEAP_KEPT_BYTES (32 << 20) // the most that glibc takes as its threshold for mmap
// A small heap gets no huge page: one can take milliseconds, if a hypervisor must supply it.
#define HEAP_SMALL_BYTES (2 << 20)
#define HUGE_PAGE_BYTES ((uintptr_t)2 << 20)

static void *checked(void *block)
{
    if (!block) {
        fputs("weft: out of memory\n", stderr);
        _exit(2);
    }
    return block;
}

void *memory_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *memory_resize(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, count ? count : 1, size));
}

char *memory_text(const char *text)
{
    return checked(strdup(text));
}

char *memory_printf(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}

void memory_prepare_heap(void)
{
    // Large blocks come and go, and would get fresh pages each time.
    mallopt(M_MMAP_THRESHOLD, HEAP_KEPT_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * HEAP_KEPT_BYTES);

    // The heap keeps the room that this block took, and the advice on it.
    size_t bytes = HEAP_KEPT_BYTES - HUGE_PAGE_BYTES;
    char *room = malloc(bytes);
    if (!room)
        return;
    size_t small = HEAP_SMALL_BYTES + -((uintptr_t)room + HEAP_SMALL_BYTES) % HUGE_PAGE_BYTES;
    madvise(room + small, (bytes - small) & -HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    free(room);
}

void memory_drop(void *pointer_variable)
{
    free(*(void **)pointer_variable);
}

void descriptor_drop(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}
