// Tasks that were made before the recording. The first time that a step is taken on a part of some
// stack, a walk up that stack tells the monitor where it ends and what it started with.
#include "agent/tasks_found.h"

#include "agent/process/modules.h"
#include "agent/process/threads.h"
#include "agent/process/walk.h"
#include "agent/ring.h"
#include "agent/system.h"
#include "base/hash.h"

#include <sys/mman.h>

#define SEEN_BITS 21 // one that seems seen is named by the next function that it calls
#define OUTER_FRAMES 8
#define MOST_FRAMES 1024
#define PLACE_BITS 10

static _Alignas(SYSTEM_PAGE_BYTES) _Atomic uint64_t seen[(1 << SEEN_BITS) / 64];
static uint32_t queued_in; // the attachment

static void forget(void)
{
    SYSCALL(madvise, seen, sizeof seen, MADV_DONTNEED);
}
ON_ATTACH(forget);

static bool is_new(uint64_t key)
{
    uint64_t at = hash_bits(key, SEEN_BITS), bit = UINT64_C(1) << at % 64;
    return !(atomic_load_explicit(&seen[at / 64], memory_order_relaxed) & bit) &&
           !(atomic_fetch_or(&seen[at / 64], bit) & bit);
}

void task_expect_queued(const struct runtime *runtime)
{
    if (runtime->end)
        queued_in = agent_attachment();
}

static void tell(uint32_t api, uintptr_t sp, uintptr_t top, uintptr_t entry)
{
    uint32_t traits = TASK_FOUND | (queued_in == agent_attachment() ? TASK_QUEUED : 0);
    const union raw_slot slots[] = {
        raw_event(cpu_cycles(), RAW_TASK, TASK_OP_CREATE << TASK_OP_SHIFT | api, 0),
        {.words = {sp, top}},
        {.words = {entry}},
        {.words = {0, traits}}};
    cpu_ring_put(slots, sizeof slots / sizeof *slots);
}

static __attribute__((noinline)) void describe(uint32_t api, uintptr_t sp)
{
    uint64_t began = cpu_cycles();
    uintptr_t entries[OUTER_FRAMES];
    unsigned count = 0;
    struct walk walk = walk_from(CALL_FRAME());
    for (unsigned depth = 0; depth < MOST_FRAMES && walk_step(&walk); depth++)
        if (!address_in_agent(walk.pc))
            entries[count++ % OUTER_FRAMES] = walk.function;
    for (unsigned i = 1; i <= count && i <= OUTER_FRAMES; i++)
        tell(api, sp, walk.end, entries[(count - i) % OUTER_FRAMES]);
    tell(api, sp, walk.end, 0);
    ring_add_chore(began);
}

void task_find_running(uint32_t api)
{
    uintptr_t sp = CALL_FRAME();
    if (!thread_stack_end(sp) && agent_measuring() && is_new(sp >> PLACE_BITS))
        describe(api, sp);
}

void task_introduce(struct task_cause cause, uintptr_t handle)
{
    if (agent_started_late() && handle && is_new(~handle))
        task_step(cause, TASK_OP_BIND, handle);
}
