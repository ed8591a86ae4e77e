#include "agent/adapters/pthread/holds.h"

#include "agent/adapter.h"
#include "agent/groups.h"
#include "base/hash.h"

#define HOLDER_SLOT_BITS 8
#define TID_BITS 22 // the kernel's PID_MAX_LIMIT

AGENT_TLS struct holds holds;

// Each slot is a lock's address above a thread id, so that it is read and written whole.
static struct holder {
    _Alignas(64) _Atomic uint64_t word;
    _Atomic uint32_t comebacks;
} holders[1 << HOLDER_SLOT_BITS];

static struct holder *holder_slot(uint64_t object)
{
    return &holders[hash_bits(object, HOLDER_SLOT_BITS)];
}

static uint64_t holder_word(uint64_t object, uint32_t tid)
{
    return object >> 2 << TID_BITS | tid;
}

static bool has_owner_field(uint64_t object)
{
    return object >> RAW_WORD_BITS == OBJECT_MUTEX;
}

enum hook_group holds_group(uint64_t object)
{
    if (object >> RAW_WORD_BITS == OBJECT_MUTEX)
        return GROUP_MUTEX;
    return object >> RAW_WORD_BITS == OBJECT_RWLOCK ? GROUP_RWLOCK : GROUP_SPINLOCK;
}

uint32_t holds_holder(uint64_t object)
{
    const struct holder *slot = holder_slot(object);
    if (atomic_load_explicit(&slot->comebacks, memory_order_relaxed) !=
        group_era(holds_group(object)))
        return 0;
    uint64_t word = atomic_load_explicit(&slot->word, memory_order_relaxed);
    uint32_t tid = word & ((1u << TID_BITS) - 1);
    return word == holder_word(object, tid) ? tid : 0;
}

void holds_name_holder(uint64_t object, uint32_t tid)
{
    struct holder *slot = holder_slot(object);
    atomic_store_explicit(&slot->word, holder_word(object, tid), memory_order_relaxed);
    atomic_store_explicit(&slot->comebacks, group_era(holds_group(object)), memory_order_relaxed);
}

static void holds_drop(unsigned index, unsigned count)
{
    holds.objects[index] = holds.objects[count - 1];
    holds.comebacks[index] = holds.comebacks[count - 1];
    holds.count = count - 1;
}

void holds_forget_stale(void)
{
    for (unsigned count = holds.count, i = count; i--;) {
        enum hook_group group = holds_group(holds.objects[i]);
        if (group_is_out(group) || holds.comebacks[i] != (uint16_t)group_era(group))
            holds_drop(i, count--);
    }
}

bool holds_add(uint64_t object, bool shared)
{
    enum hook_group group = holds_group(object);
    uint32_t comebacks = group_era(group);
    if (group_is_out(group))
        return false;
    holds_forget_stale();
    // Without a budget every release is traced. An exclusive lock is still listed if another
    // thread released it.
    if (agent_budget_ppm() && (shared || holds_find(object) < 0)) {
        unsigned count = holds.count;
        if (count == HOLDS_LIMIT)
            return false;
        holds.objects[count] = object;
        holds.comebacks[count] = (uint16_t)comebacks;
        holds.count = count + 1;
    }
    if (!has_owner_field(object))
        holds_name_holder(object, thread_self->tid);
    return true;
}

bool holds_remove(uint64_t object)
{
    holds_forget_stale();
    unsigned count = holds.count;
    int index = holds_find(object);
    if (index >= 0 && count) {
        holds_drop((unsigned)index, count);
    } else if (agent_budget_ppm()) {
        return false;
    }
    if (!has_owner_field(object) && holds_holder(object) == thread_self->tid)
        holds_name_holder(object, 0);
    return true;
}
