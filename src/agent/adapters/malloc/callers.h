// The call stack of an allocation. Most of its functions are not traced, so it is unwound.
#pragma once

#include "agent/probe/cpu.h"
#include "protocol/heap.h"

#define RULE_BITS 13

// The unwind rules of recent return addresses. All zeroes is an empty one.
struct rule_cache {
    _Atomic uint64_t entries[1 << RULE_BITS];
};

// malloc.c: what the wrapper at this address stands for, or HEAP_CALL_LIMIT if it is no
// allocator's.
enum heap_call malloc_call_of(uintptr_t function);

// Writes the program's return addresses, innermost first, and returns how many. Where allocators
// call each other, they begin at the call of the outermost, which then replaces `*call`.
unsigned callers_find(struct rule_cache *cache, struct cpu_frame frame,
                      uint64_t out[HEAP_MOST_FRAMES], enum heap_call *call);
