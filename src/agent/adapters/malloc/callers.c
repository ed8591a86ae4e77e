// Nothing marks the end of a stack that a fiber library has laid out by hand, and the last "return
// address" there may be any word. So off the thread's own stack, the kernel is asked about each
// further page before it is read.
#include "agent/adapters/malloc/callers.h"

#include "agent/adapter.h"
#include "agent/process/modules.h"
#include "agent/process/threads.h"
#include "agent/process/unwind_rule.h"
#include "agent/system.h"

#define WORD_BYTES ((int64_t)sizeof(uintptr_t))
#define END_BITS 18
#define SAVED_BITS 5

// One word, so that threads need no lock. With its place, the tag gives the whole address.
union cached_rule {
    struct {
        uint64_t tag : RAW_WORD_BITS - RULE_BITS;
        uint64_t end_words : END_BITS; // 0 if the walk ends here
        uint64_t saved_words : SAVED_BITS;
        uint64_t from_frame_pointer : 1;
        uint64_t is_agents : 1;
        uint64_t call : 4; // from malloc_call_of()
    };
    uint64_t word;
};

static union cached_rule find_rule(uintptr_t pc)
{
    union cached_rule found = {
        .tag = pc >> RULE_BITS, .is_agents = address_in_agent(pc), .call = HEAP_CALL_LIMIT};
    struct unwind_rule rule;
    if (!unwind_rule_find(modules_unwind_header(pc), pc - 1, &rule) ||
        (rule.frame_end | rule.frame_pointer) % WORD_BYTES ||
        (uint64_t)(rule.frame_end / WORD_BYTES) >> END_BITS ||
        (uint64_t)(-rule.frame_pointer / WORD_BYTES) >> SAVED_BITS)
        return found;
    if (found.is_agents)
        found.call = malloc_call_of(rule.function);
    found.end_words = rule.frame_end / WORD_BYTES;
    found.saved_words = -rule.frame_pointer / WORD_BYTES;
    found.from_frame_pointer = rule.from_frame_pointer;
    return found;
}

static union cached_rule rule_at(struct rule_cache *cache, uintptr_t pc)
{
    _Atomic uint64_t *entry = &cache->entries[(pc ^ pc >> RULE_BITS) % (1 << RULE_BITS)];
    union cached_rule rule = {.word = atomic_load_explicit(entry, memory_order_relaxed)};
    if (rule.tag != pc >> RULE_BITS) {
        rule = find_rule(pc);
        atomic_store_explicit(entry, rule.word, memory_order_relaxed);
    }
    return rule;
}

// All from the walk's last word up to `*readable_end` can be read.
static bool can_read(uintptr_t address, uintptr_t *readable_end)
{
    if (address < *readable_end)
        return true;
    if (!system_can_read(address))
        return false;
    *readable_end = page_ceiling(address + 1);
    return true;
}

unsigned callers_find(struct rule_cache *cache, struct cpu_frame frame,
                      uint64_t out[HEAP_MOST_FRAMES], enum heap_call *call)
{
    uintptr_t readable_end = thread_stack_end(frame.sp);
    if (!readable_end)
        readable_end = page_ceiling(frame.sp);
    unsigned count = 0;
    while (count < HEAP_MOST_FRAMES) {
        uintptr_t pc = thunk_holds(frame.pc) ? thunk_true_return(frame.pc) : frame.pc;
        if (pc < SYSTEM_PAGE_BYTES || pc > RAW_WORD_MASK)
            break;
        union cached_rule rule = rule_at(cache, pc);
        if (!rule.is_agents) {
            out[count++] = pc;
        } else if (rule.call != HEAP_CALL_LIMIT) {
            *call = rule.call;
            count = 0;
        }
        uintptr_t end = (rule.from_frame_pointer ? frame.fp : frame.sp) +
                        (uintptr_t)rule.end_words * WORD_BYTES;
        uintptr_t saved = end - (rule.saved_words ? (uintptr_t)rule.saved_words : 1) * WORD_BYTES;
        if (!rule.end_words || end % WORD_BYTES || saved < frame.sp || saved >= end ||
            !can_read(saved, &readable_end) || !can_read(end - WORD_BYTES, &readable_end))
            break;
        frame = (struct cpu_frame){cpu_return_address_below(end), end,
                                   rule.saved_words ? *(const uintptr_t *)saved : frame.fp};
    }
    return count;
}
