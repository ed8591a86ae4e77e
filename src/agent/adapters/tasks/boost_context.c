// Boost.Context, and so Coroutine2 and Fiber. A context is the stack pointer at which it was left.
#include "agent/tasks.h"

// PHP and Argobots have other functions of the same names.
RUNTIME(boost_context, .marker = "ontop_fcontext", .veto = "ABT_init");

static TASK_API(api_make, "make_fcontext", TASK_LIFE);
static TASK_API(api_jump, "jump_fcontext", TASK_SWITCH);
static TASK_API(api_ontop, "ontop_fcontext", TASK_SWITCH);

// The library keeps a record just above each stack, and passes it to the switch that ends the task.
#define RECORD_ALIGNMENT 256

struct transfer {
    void *context, *data;
};

GROUP_WRAPPER(GROUP_TASK_LIFE, boost_context, void *, make_fcontext,
              (uintptr_t top, size_t size, uintptr_t entry))
{
    task_create(TASK_CALL(api_make), &(struct task_plan){.low = top - size,
                                                         .high = top,
                                                         .entry = entry,
                                                         .site = CALL_SITE(),
                                                         .traits = TASK_WRAPPED | TASK_PRIMED});
    return real_make_fcontext(top, size, entry);
}

GROUP_WRAPPER(GROUP_TASK_SWITCH, boost_context, struct transfer, jump_fcontext,
              (uintptr_t to, void *data))
{
    task_switch(TASK_CALL(api_jump), TASK_OP_SWITCH, to, CALL_FRAME());
    return real_jump_fcontext(to, data);
}

GROUP_WRAPPER(GROUP_TASK_SWITCH, boost_context, struct transfer, ontop_fcontext,
              (uintptr_t to, uintptr_t data, void *function))
{
    if (data % RECORD_ALIGNMENT == 0 && data > CALL_FRAME())
        task_step(TASK_STEP(api_ontop), TASK_OP_END_IF_ATOP, data);
    task_switch(TASK_CALL(api_ontop), TASK_OP_SWITCH, to, CALL_FRAME());
    return real_ontop_fcontext(to, data, function);
}
