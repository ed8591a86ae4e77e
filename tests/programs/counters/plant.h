// Page faults and context switches in known numbers.
#pragma once

#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#define PAGE_BYTES 4096
#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noinline, noipa))
#endif
#define INLINE static inline __attribute__((always_inline))

INLINE void plant_faults(size_t count)
{
    char *pages =
        mmap(NULL, count * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        abort();
    madvise(pages, count * PAGE_BYTES, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < count; i++)
        ((volatile char *)pages)[i * PAGE_BYTES] = 1;
    munmap(pages, count * PAGE_BYTES);
}

INLINE void plant_switches(int count)
{
    while (count--)
        nanosleep(&(struct timespec){0, 1000000}, NULL);
}

INLINE void plant_cpu_time(long ns)
{
    struct timespec began, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &began);
    do
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((now.tv_sec - began.tv_sec) * 1000000000 + now.tv_nsec - began.tv_nsec < ns);
}
