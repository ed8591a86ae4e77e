// No hook stands between the program and these, so they leave out their groups' gaps by themselves.
#include "agent/adapters/annotate/tasks.h"

#include "agent/groups.h"
#include "agent/tasks.h"

#define WEFT_DISABLE // only the constants
#include "weft/annotate.h"

static TASK_API(api_create, "weft_task_create", TASK_LIFE);
static TASK_API(api_switch, "weft_task_switch", TASK_SWITCH);

static void create(const struct weft_task *task, uint32_t name, struct caller caller)
{
    task_create(TASK_CALL(api_create),
                &(struct task_plan){task->task, task->stack, task->stack + task->stack_bytes,
                                    task->entry, thunk_true_return(caller.return_address), name,
                                    TASK_QUEUED | (task->stack ? TASK_ADOPTED : 0)});
}

void annotate_task(uint32_t operation, uint64_t bits, uint32_t name, struct caller caller)
{
    if (group_is_out(operation == WEFT_OP_TASK_CREATE ? GROUP_TASK_LIFE : GROUP_TASK_SWITCH))
        return;
    switch (operation) {
    case WEFT_OP_TASK_CREATE:
        create((const struct weft_task *)bits, name, caller);
        break;
    case WEFT_OP_TASK_SWITCH:
        task_switch(TASK_CALL(api_switch), TASK_OP_RUN, bits, caller.frame);
        break;
    case WEFT_OP_TASK_BLOCK:
        task_block(TASK_STEP(api_switch), raw_object(OBJECT_OTHER, bits), 0);
        break;
    case WEFT_OP_TASK_READY:
        task_step(TASK_STEP(api_switch), TASK_OP_READY, bits);
        break;
    case WEFT_OP_TASK_WAKE:
        task_step(TASK_STEP(api_switch), TASK_OP_WAKE, bits);
        break;
    default:
        task_step(TASK_STEP(api_switch), TASK_OP_END, bits);
    }
}
