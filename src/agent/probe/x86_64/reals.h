#pragma once

#include <stdint.h>

// A call's first two floating-point arguments, or its result. The agent's own code never touches
// their registers.
struct cpu_reals {
    uint64_t first, second;
};

static inline struct cpu_reals cpu_reals_get(void)
{
    struct cpu_reals reals;
    __asm__ volatile("movq %%xmm0, %0\n\tmovq %%xmm1, %1"
                     : "=r"(reals.first), "=r"(reals.second)
                     :
                     : "memory");
    return reals;
}

static inline void cpu_reals_set(struct cpu_reals reals)
{
    __asm__ volatile("movq %0, %%xmm0\n\tmovq %1, %%xmm1"
                     :
                     : "r"(reals.first), "r"(reals.second)
                     : "memory");
}
