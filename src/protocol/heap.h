// What a thread tells the monitor about the program's heap, under --heap (docs/heap.md).
//
// A RAW_HEAP event's `word` is a block's address, and its id a union heap_tag. An allocation is
// written after the allocator has returned, and a free before it is called. So in the order of
// time, an address is always given up before any thread has it again.
#pragma once

#include "format/heap.h"
#include "protocol/raw.h"

#define HEAP_MOST_FRAMES 64

enum heap_op {
    // + {bytes, stack pointer | cycles that writing this took << RAW_WORD_BITS}, then the return
    // addresses, innermost first.
    HEAP_OP_ALLOC,
    HEAP_OP_FREE,
    HEAP_OP_RESIZE, // a free that the thread's next HEAP_OP_RESIZED or HEAP_OP_KEPT settles
    HEAP_OP_RESIZED,
    HEAP_OP_KEPT, // the allocator had no room
};

// CALL(name in enum heap_call, name in a report)
#define HEAP_CALLS(CALL)                   \
    CALL(MALLOC, "malloc")                 \
    CALL(CALLOC, "calloc")                 \
    CALL(REALLOC, "realloc")               \
    CALL(MEMALIGN, "aligned_alloc")        \
    CALL(POSIX_MEMALIGN, "posix_memalign") \
    CALL(VALLOC, "valloc")                 \
    CALL(NEW, "operator new")              \
    CALL(MALLOCX, "mallocx")               \
    CALL(RALLOCX, "rallocx")

enum heap_call {
#define CALL(name, text) HEAP_##name,
    HEAP_CALLS(CALL)
#undef CALL
    HEAP_CALL_LIMIT
};

union heap_tag {
    struct {
        uint32_t op : 3, call : 4;
        uint32_t shift : 6; // that the block was drawn with
        uint32_t frames : 7;
        uint32_t is_extra : 1; // it was not drawn, and is recorded only to give it a name
    };
    uint32_t id;
};

static inline unsigned heap_tag_slots(union heap_tag tag)
{
    return tag.op == HEAP_OP_ALLOC ? 1 + (tag.frames + 1u) / 2 : 0;
}

struct heap_counts {                 // a thread's, in its ring
    uint64_t skipped, skipped_bytes; // allocations that were not drawn
    uint64_t frees;
    // The rest is the agent's.
    uint64_t random;  // odd, or 0 until its first draw
    uintptr_t latest; // the block that the innermost wrapper has just counted
};
