#include "agent/tasks.h"

#include "agent/allowance.h"
#include "agent/groups.h"
#include "agent/tasks_found.h"

static inline union raw_slot task_event(struct task_cause cause, enum task_op op, uint64_t word)
{
    if (cause.bits & TASK_IS_CALL)
        allowance_count(&__start_weft_apis[cause.bits & TASK_API_MASK], 0);
    if (__builtin_expect(agent_started_late(), 0))
        task_find_running(cause.bits & TASK_API_MASK);
    uint64_t cycles = cpu_cycles();
    // A switch says where it is from. After a gap, the other steps must say so too.
    if (op > TASK_OP_RUN && !group_saw_all(GROUP_TASK_SWITCH)) {
        const union raw_slot here =
            raw_event(cycles, RAW_TASK, TASK_OP_HERE << TASK_OP_SHIFT | cause.bits, CALL_FRAME());
        cpu_ring_put(&here, 1);
    }
    return raw_event(cycles, RAW_TASK, (uint32_t)op << TASK_OP_SHIFT | cause.bits, word);
}

void task_create(struct task_cause cause, const struct task_plan *plan)
{
    const union raw_slot slots[] = {task_event(cause, TASK_OP_CREATE, plan->handle),
                                    {.words = {plan->low, plan->high}},
                                    {.words = {plan->entry, plan->site}},
                                    {.words = {plan->name, plan->traits}}};
    cpu_ring_put(slots, sizeof slots / sizeof *slots);
}

static __attribute__((noinline)) void put_with_counters(union raw_slot event, uintptr_t from)
{
    union raw_slot slots[] = {event, {.words = {from}}};
    counters_put(slots, 2, slots);
}

void task_switch(struct task_cause cause, enum task_op op, uintptr_t to, uintptr_t from)
{
    if (__builtin_expect(counters_on, 0))
        put_with_counters(task_event(cause, op, to), from);
    else
        cpu_ring_put_pair(task_event(cause, op, to), from);
}

void task_block(struct task_cause cause, uint64_t object, uint64_t most_ns)
{
    const union raw_slot slots[] = {task_event(cause, TASK_OP_BLOCK, 0),
                                    {.words = {object, most_ns}}};
    cpu_ring_put(slots, 2);
}

void task_block_at(struct task_cause cause, uintptr_t site, uint64_t object, uint64_t most_ns)
{
    const union raw_slot slots[] = {task_event(cause, TASK_OP_BLOCK, site),
                                    {.words = {object, most_ns}}};
    cpu_ring_put(slots, 2);
}

void task_notify(struct task_cause cause, uint64_t object)
{
    cpu_ring_put_pair(task_event(cause, TASK_OP_NOTIFY, 0), object);
}

void task_name(struct task_cause cause, uintptr_t handle, uint32_t name)
{
    cpu_ring_put_pair(task_event(cause, TASK_OP_NAME, handle), name);
}

void task_step(struct task_cause cause, enum task_op op, uintptr_t word)
{
    const union raw_slot slot = task_event(cause, op, word);
    cpu_ring_put(&slot, 1);
}
