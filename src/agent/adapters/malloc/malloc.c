// The program's allocator, under --heap and --memory. It is the first module that defines calloc,
// as the loader's own search would find it: the program, a replacement, or the C library.
//
// The C++ library's operators call malloc and free, so they need no hooks. A replacement has
// operators of its own, which may or may not call each other. Where wrappers nest, the innermost
// one counts an allocation, and the monitor ignores a free that it has had already.
#include "agent/adapter.h"
#include "agent/adapters/malloc/callers.h"
#include "agent/adapters/malloc/marks.h"
#include "agent/groups.h"
#include "agent/late.h"
#include "agent/process/modules.h"
#include "agent/ring.h"
#include "base/hash.h"

#include <sys/mman.h>

#define INLINE static inline __attribute__((always_inline))
#define RANDOM_FACTOR UINT64_C(0xf1357aea2e62a9c5)

#define CONTEXT_BITS 12
#define FIRST_OF_CONTEXT 2 // blocks, which may use up the last of the savings
#define MOST_OF_CONTEXT 64
#define EXTRA_CYCLES_PPM UINT64_C(250000000000) // between two extra records, times the budget
#define SAVED_EXTRAS 512

RUNTIME(heap, .marker = "calloc", .for_heap = true);

// Mapped for the first record. A forked child's copy only makes it report some frees in vain.
static struct memory {
    struct marks marks;
    struct rule_cache rules;
    _Atomic uint16_t contexts[1 << CONTEXT_BITS]; // 8 more bits of the hash, and a count
    _Atomic uint64_t extras_paid_until;
} * _Atomic memory;

static bool names_blocks;

static struct memory *get_memory(void)
{
    struct memory *found = memory, *fresh = found ? NULL : system_allocate(sizeof *fresh);
    if (!fresh || atomic_compare_exchange_strong(&memory, &found, fresh))
        return fresh ? fresh : found;
    SYSCALL(munmap, fresh, sizeof *fresh);
    return found;
}

// The blocks that an earlier recording followed are strangers to this one.
static void forget_marks(void)
{
    if (memory)
        SYSCALL(madvise, &memory->marks, sizeof memory->marks, MADV_DONTNEED);
}
ON_ATTACH(forget_marks);

// The module may lie where another one did.
static void forget_rules(uintptr_t bias, const void *headers, size_t count)
{
    (void)bias, (void)headers, (void)count;
    for (size_t i = 0; memory && i < 1 << RULE_BITS; i++)
        atomic_store_explicit(&memory->rules.entries[i], 0, memory_order_relaxed);
}
ON_MODULE(forget_rules);

// For a thread that has a ring.
INLINE unsigned current_shift(void)
{
    return atomic_load_explicit(&link_state.own->channel->heap_shift, memory_order_relaxed);
}

// Counts the block if it is not to be recorded. A generator that is still 0 always says that it is.
INLINE bool draw(struct heap_counts *counts, size_t bytes, unsigned shift)
{
    counts->random *= RANDOM_FACTOR;
    if (counts->random >> 1 >> (63 - shift) < bytes + HEAP_DRAW_BYTES)
        return true;
    counts->skipped++;
    counts->skipped_bytes += bytes;
    return false;
}

// A thread that fills no blocks would not come by for the governor's orders.
static void put(const union raw_slot *slots, unsigned count)
{
    cpu_ring_put(slots, count);
    if (agent_budget_ppm())
        ring_spend_fuel(0);
}

static __attribute__((noinline)) void record_block(uintptr_t block, size_t bytes,
                                                   enum heap_call call, unsigned shift,
                                                   uintptr_t call_frame, bool is_extra)
{
    struct ring *ring = agent_measuring() ? thread_ring() : NULL;
    if (!ring)
        return;
    uint64_t began = cpu_cycles();
    if (!ring->heap.random) {
        ring->heap.random = (began ^ block << 20) * RANDOM_FACTOR | 1;
        ring->heap.latest = block;
        is_extra = !draw(&ring->heap, bytes, shift = current_shift());
        if (is_extra && !link_state.session->names_blocks)
            return;
    }
    struct memory *own = get_memory();
    if (!own) {
        agent_note(true, "a process had no memory to spare for following its heap");
        return;
    }
    if (link_state.session->names_blocks != names_blocks)
        names_blocks = link_state.session->names_blocks;
    if (agent_budget_ppm() && group_saw_all(GROUP_HEAP))
        marks_add(&own->marks, block);
    struct cpu_frame frame = cpu_frame_of_caller(call_frame);
    union raw_slot slots[2 + HEAP_MOST_FRAMES / 2];
    union heap_tag tag = {.id = 0};
    tag.shift = shift;
    tag.frames = callers_find(&own->rules, frame, (uint64_t *)&slots[2], &call);
    tag.call = call;
    tag.is_extra = is_extra;
    uint64_t now = cpu_cycles(), took = now - began < UINT16_MAX ? now - began : UINT16_MAX;
    slots[0] = raw_event(now, RAW_HEAP, tag.id, block);
    slots[1] = (union raw_slot){.words = {bytes, call_frame | took << RAW_WORD_BITS}};
    put(slots, 1 + heap_tag_slots(tag));
}

static __attribute__((noinline)) bool afford_extra(_Atomic uint16_t *entry, unsigned mark,
                                                   unsigned count)
{
    uint32_t budget_ppm = agent_budget_ppm();
    uint64_t step = budget_ppm ? EXTRA_CYCLES_PPM / budget_ppm : 0;
    uint64_t now = cpu_cycles(), until = memory->extras_paid_until;
    until = until > now ? until : now;
    if (until - now > step * SAVED_EXTRAS / (count < FIRST_OF_CONTEXT ? 1 : 2))
        return false;
    memory->extras_paid_until = until + step;
    *entry = (uint16_t)(mark << 8 | (count + 1));
    return true;
}

// A draw by size would miss a small block that is made once and used all the time. So the first few
// from each context are recorded too. The caller, the depth of the stack and the size tell contexts
// apart without unwinding.
INLINE bool is_of_new_context(size_t bytes, uintptr_t call_frame)
{
    uint64_t context = (uintptr_t)__builtin_return_address(0) << 16 ^ call_frame ^
                       (uint64_t)__builtin_clzll(bytes | 1) << 56;
    uint64_t hash = hash_bits(context, CONTEXT_BITS + 8);
    _Atomic uint16_t *entry = &memory->contexts[hash >> 8];
    unsigned seen = atomic_load_explicit(entry, memory_order_relaxed), mark = hash & 0xff;
    unsigned count = seen >> 8 == mark ? seen & 0xff : 0;
    return count < MOST_OF_CONTEXT && afford_extra(entry, mark, count);
}

INLINE void begin_allocation(void)
{
    struct ring *ring = thread_self->ring;
    if (__builtin_expect(ring != NULL, 1))
        ring->heap.latest = 0;
}

INLINE void *end_allocation(void *block, size_t bytes, enum heap_call call, uintptr_t call_frame)
{
    struct ring *ring = thread_self->ring;
    unsigned shift = 0;
    bool is_extra = false;
    if (__builtin_expect(ring != NULL, 1)) {
        if (__builtin_expect(ring->heap.latest == (uintptr_t)block || !block, 0))
            return block;
        ring->heap.latest = (uintptr_t)block;
        shift = current_shift();
        is_extra = !draw(&ring->heap, bytes, shift);
        if (__builtin_expect(is_extra && !(names_blocks && is_of_new_context(bytes, call_frame)),
                             1))
            return block;
    }
    if (block)
        record_block((uintptr_t)block, bytes, call, shift, call_frame, is_extra);
    return block;
}

static void put_step(enum heap_op op, uintptr_t block)
{
    union heap_tag tag = {.id = 0};
    tag.op = op;
    union raw_slot slot = raw_event(cpu_cycles(), RAW_HEAP, tag.id, block);
    put(&slot, 1);
}

static __attribute__((noinline)) bool record_release(uintptr_t block, enum heap_op op)
{
    if (!block || !agent_measuring() || !group_saw_all(GROUP_HEAP) || !thread_ring())
        return false;
    struct memory *own = memory;
    bool is_marked = own && marks_may_hold(&own->marks, block) && marks_take(&own->marks, block);
    if (!is_marked && current_shift())
        return false;
    put_step(op, block);
    return true;
}

// Counts a free, and returns whether it may have to be recorded. While every allocation is, so is
// every free, even of a block that was never seen.
INLINE bool count_release(const void *block)
{
    struct ring *ring = thread_self->ring;
    const struct memory *own = atomic_load_explicit(&memory, memory_order_acquire);
    if (__builtin_expect(!ring || !own, 0))
        return true;
    ring->heap.frees++;
    return __builtin_expect(marks_may_hold(&own->marks, (uintptr_t)block) || !current_shift(), 0);
}

static void settle_resize(uintptr_t old, bool is_kept)
{
    if (is_kept && memory && agent_budget_ppm())
        marks_add(&memory->marks, old);
    put_step(is_kept ? HEAP_OP_KEPT : HEAP_OP_RESIZED, old);
}

// Each wrapper passes on three words, which are all that any of these functions takes. Names may
// share an address, and so a wrapper.
#define ALLOCATOR(symbol, name, call, bytes)                                               \
    SYMBOL_WRAPPER(GROUP_HEAP, heap, symbol, void *, name, (size_t a, size_t b, size_t c)) \
    {                                                                                      \
        begin_allocation();                                                                \
        return end_allocation(real_##name(a, b, c), bytes, call, CALL_FRAME());            \
    }

// Given no bytes, realloc frees the block and returns NULL.
#define RESIZER(name, call)                                                                  \
    GROUP_WRAPPER(GROUP_HEAP, heap, void *, name, (void *old, size_t bytes, size_t c))       \
    {                                                                                        \
        bool is_told = count_release(old) && record_release((uintptr_t)old, HEAP_OP_RESIZE); \
        begin_allocation();                                                                  \
        void *block = real_##name(old, bytes, c);                                            \
        if (is_told)                                                                         \
            settle_resize((uintptr_t)old, !block && bytes);                                  \
        return end_allocation(block, bytes, call, CALL_FRAME());                             \
    }

#define RELEASER(symbol, name)                                                              \
    SYMBOL_WRAPPER(GROUP_HEAP, heap, symbol, void, name, (void *block, size_t b, size_t c)) \
    {                                                                                       \
        if (count_release(block))                                                           \
            record_release((uintptr_t)block, HEAP_OP_FREE);                                 \
        real_##name(block, b, c);                                                           \
    }

// EACH(symbol, name, enum heap_call, its bytes)
#define ALLOCATORS(EACH)                                                           \
    EACH("malloc", malloc, HEAP_MALLOC, a)                                         \
    EACH("calloc", calloc, HEAP_CALLOC, (a * b))                                   \
    EACH("aligned_alloc", aligned_alloc, HEAP_MEMALIGN, b)                         \
    EACH("memalign", memalign, HEAP_MEMALIGN, b)                                   \
    EACH("valloc", valloc, HEAP_VALLOC, a)                                         \
    EACH("pvalloc", pvalloc, HEAP_VALLOC, a)                                       \
    EACH("_Znwm", new, HEAP_NEW, a)                                                \
    EACH("_Znam", new_array, HEAP_NEW, a)                                          \
    EACH("_ZnwmRKSt9nothrow_t", try_new, HEAP_NEW, a)                              \
    EACH("_ZnamRKSt9nothrow_t", try_new_array, HEAP_NEW, a)                        \
    EACH("_ZnwmSt11align_val_t", new_aligned, HEAP_NEW, a)                         \
    EACH("_ZnamSt11align_val_t", new_aligned_array, HEAP_NEW, a)                   \
    EACH("_ZnwmSt11align_val_tRKSt9nothrow_t", try_new_aligned, HEAP_NEW, a)       \
    EACH("_ZnamSt11align_val_tRKSt9nothrow_t", try_new_aligned_array, HEAP_NEW, a) \
    EACH("mallocx", mallocx, HEAP_MALLOCX, a)

ALLOCATORS(ALLOCATOR)
RESIZER(realloc, HEAP_REALLOC)
RELEASER("free", free)

GROUP_WRAPPER(GROUP_HEAP, heap, int, posix_memalign, (void **out, size_t alignment, size_t bytes))
{
    begin_allocation();
    int error = real_posix_memalign(out, alignment, bytes);
    end_allocation(error ? NULL : *out, bytes, HEAP_POSIX_MEMALIGN, CALL_FRAME());
    return error;
}

RELEASER("_ZdlPv", delete)
RELEASER("_ZdaPv", delete_array)
RELEASER("_ZdlPvm", delete_sized)
RELEASER("_ZdaPvm", delete_sized_array)
RELEASER("_ZdlPvSt11align_val_t", delete_aligned)
RELEASER("_ZdaPvSt11align_val_t", delete_aligned_array)
RELEASER("_ZdlPvmSt11align_val_t", delete_sized_aligned)
RELEASER("_ZdaPvmSt11align_val_t", delete_sized_aligned_array)

// jemalloc's own interface, which Rust programs use.
RESIZER(rallocx, HEAP_RALLOCX)
RELEASER("dallocx", dallocx)
RELEASER("sdallocx", sdallocx)

enum heap_call malloc_call_of(uintptr_t function)
{
#define MATCH(symbol, name, call, bytes)    \
    if (function == (uintptr_t)wrap_##name) \
        return call;
    ALLOCATORS(MATCH)
    MATCH(, posix_memalign, HEAP_POSIX_MEMALIGN, )
    MATCH(, realloc, HEAP_REALLOC, )
    MATCH(, rallocx, HEAP_RALLOCX, )
    return HEAP_CALL_LIMIT;
}
