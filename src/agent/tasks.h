// How an adapter reports user-level threads. protocol/tasks.h says what each step means. All of it
// is signal-safe, and keeps nothing in the thread, which may be another one after a real call.
//
// Each step names an API, whose group pays for it. Of the steps that one wrapper takes, at most one
// is given as TASK_CALL(api), and counts the call; the others are given as TASK_STEP(api).
#pragma once

#include "agent/adapter.h"
#include "agent/late.h"
#include "base/hash.h"
#include "protocol/tasks.h"

// The group is TASK_SWITCH, or TASK_LIFE for a call that makes a task.
#define TASK_API(id, name, group) \
    API(id, name, ROLE_CALL, MODEL_TASKS, STATE_OVERHEAD, API_PLAIN, GROUP_##group)

struct task_cause {
    uint32_t bits;
};
#define TASK_CALL(api) ((struct task_cause){api_id(&(api)) | TASK_IS_CALL})
#define TASK_STEP(api) ((struct task_cause){api_id(&(api))})

struct task_plan {
    uintptr_t handle;
    uintptr_t low, high; // both 0 for a task that runs on the stack of whoever starts it
    uintptr_t entry, site;
    uint32_t name;   // from text_intern(), or 0
    uint32_t traits; // enum task_traits
};

void task_create(struct task_cause cause, const struct task_plan *plan);

// For TASK_OP_SWITCH, _JUMP and _RUN. `from` is CALL_FRAME(). This leaves nothing in the caller's
// frame, so the real switch can be a tail call.
void task_switch(struct task_cause cause, enum task_op op, uintptr_t to, uintptr_t from);

// `object` comes from raw_object(). A join's is OBJECT_TASK with the handle, and the end of that
// task notifies it.
void task_block(struct task_cause cause, uint64_t object, uint64_t most_ns);
// The name of the function at `site` may tell the type better. What an outer call has said stands.
void task_block_at(struct task_cause cause, uintptr_t site, uint64_t object, uint64_t most_ns);
void task_notify(struct task_cause cause, uint64_t object);
void task_name(struct task_cause cause, uintptr_t handle, uint32_t name);

// For TASK_ORDERED, from what both its maker and its starter know.
static inline uintptr_t task_key(uintptr_t entry, uintptr_t detail)
{
    return hash_bits(hash_bits(entry, 64) + detail, RAW_WORD_BITS) | 1;
}

// For the other operations, which have only a word.
void task_step(struct task_cause cause, enum task_op op, uintptr_t word);

// For tasks that were made before the recording. A runtime whose tasks are TASK_QUEUED says so from
// ON_ATTACH, and gives the running task's handle before each wait.
void task_expect_queued(const struct runtime *runtime);
void task_introduce(struct task_cause cause, uintptr_t handle);
