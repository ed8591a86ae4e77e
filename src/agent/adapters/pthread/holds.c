#include "agent/adapters/pthread/holds.h"

#include "agent/adapter.h"
#include "agent/hash.h"

#define HOLDER_SLOT_BITS 8
#define TID_BITS 22 // the kernel's PID_MAX_LIMIT

AGENT_TLS struct holds holds;

// Each slot is a lock's address above a thread id, so that it is read and written whole.
static struct {
    _Alignas(64) _Atomic uint64_t word;
} holders[1 << HOLDER_SLOT_BITS];

static _Atomic uint64_t *holder_slot(uint64_t object)
{
    return &holders[hash_bits(object, HOLDER_SLOT_BITS)].word;
}

static uint64_t holder_word(uint64_t object, uint32_t tid)
{
    return object >> 2 << TID_BITS | tid;
}

static bool has_owner_field(uint64_t object)
{
    return object >> RAW_WORD_BITS == OBJECT_MUTEX;
}

uint32_t holds_holder(uint64_t object)
{
    uint64_t word = atomic_load_explicit(holder_slot(object), memory_order_relaxed);
    uint32_t tid = word & ((1u << TID_BITS) - 1);
    return word == holder_word(object, tid) ? tid : 0;
}

void holds_name_holder(uint64_t object, uint32_t tid)
{
    atomic_store_explicit(holder_slot(object), holder_word(object, tid), memory_order_relaxed);
}

bool holds_add(uint64_t object, bool shared)
{
    // Without a budget every release is traced. An exclusive lock is still listed if another
    // thread released it.
    if (agent_budget_ppm() && (shared || holds_find(object) < 0)) {
        unsigned count = holds.count;
        if (count == HOLDS_LIMIT)
            return false;
        holds.objects[count] = object;
        holds.count = count + 1;
    }
    if (!has_owner_field(object))
        holds_name_holder(object, thread_self->tid);
    return true;
}

bool holds_remove(uint64_t object)
{
    unsigned count = holds.count;
    int index = holds_find(object);
    if (index >= 0 && count) {
        holds.objects[index] = holds.objects[count - 1];
        holds.count = count - 1;
    } else if (agent_budget_ppm()) {
        return false;
    }
    if (!has_owner_field(object) && holds_holder(object) == thread_self->tid)
        holds_name_holder(object, 0);
    return true;
}
