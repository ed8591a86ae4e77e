// libgomp has no tool interface, so its entry points are wrapped, and the outlined bodies that it
// is given are swapped for ours, which call them.
#pragma once

#include "agent/adapters/openmp/constructs.h"

typedef void gomp_body(void *data);

// A combined construct's loop or sections, until the thread's body first asks for a chunk.
extern AGENT_TLS const struct work *gomp_work_due __attribute__((visibility("hidden")));

extern struct runtime runtime_gomp, runtime_kmp;

// Whether these wrappers are on libomp's copies of the entry points.
static inline bool gomp_is_libomp(void)
{
    return runtime_gomp.start == runtime_kmp.start;
}

// Whether libgomp itself may have made this call. A body that it called back may have jumped here.
static inline bool call_is_gomps(uintptr_t site)
{
    return site >= runtime_gomp.start && site < runtime_gomp.end && cpu_call_is_direct(site);
}

#define UNPARENTHESIZED(...) __VA_ARGS__
#define CALL_PLACE() place_of_call(CALL_SITE())
