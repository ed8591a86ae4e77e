// libomp in a process that was joined in mid-run. It takes a tool only as it starts, so Clang's
// entry points are wrapped instead, and gomp/ wraps its copies of GCC's.
#pragma once

#include "agent/adapters/openmp/constructs.h"

// The start of libomp's ident_t, which the compiler fills in for each construct.
struct source {
    int32_t reserved, flags;
};

enum {
    SOURCE_IMPLICIT_BARRIER = 0x40,
    SOURCE_SECTIONS = 0x400,
    SOURCE_DISTRIBUTE = 0x800,
};

// Whether one entry point has called another, itself or as the original of a wrapper. A body that
// ends in a construct jumps there, and its caller's call was indirect.
static inline bool kmp_is_inner(uintptr_t site)
{
    return site_is_internal(site) && cpu_call_is_direct(site);
}

#define KMP_ALL(...) __VA_ARGS__

// A wrapper whose parameters follow the source and the thread. `before` and `after` have `site`,
// and the second has `result`. Whatever a call returns is in one register.
#define KMP_CALL(group, name, params, arguments, before, after)                            \
    GROUP_WRAPPER(GROUP_##group, kmp, long, name,                                          \
                  (const struct source *source, int thread KMP_ALL params))                \
    {                                                                                      \
        uintptr_t site = CALL_SITE();                                                      \
        if (kmp_is_inner(site))                                                            \
            return real_##name(source, thread KMP_ALL arguments);                          \
        before;                                                                            \
        long result = real_##name(source, thread KMP_ALL arguments);                       \
        after;                                                                             \
        __asm__ volatile(""); /* no jump, or an inner call would pass for the program's */ \
        return result;                                                                     \
    }

// One in which the thread waits, and may run tasks.
#define KMP_WAIT(group, name, params, arguments, begin) \
    KMP_CALL(group, name, params, arguments, WAIT_NESTS(); begin, wait_end())
