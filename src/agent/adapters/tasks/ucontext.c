// The C library's contexts, on which many runtimes are built.
#include "agent/tasks.h"

#include <ucontext.h>

static TASK_API(api_make, "makecontext", TASK_LIFE);
static TASK_API(api_swap, "swapcontext", TASK_SWITCH);
static TASK_API(api_set, "setcontext", TASK_SWITCH);

static uintptr_t stack_pointer_of(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

static __attribute__((noinline)) void note_made(const ucontext_t *context, uintptr_t entry,
                                                uintptr_t return_address)
{
    uintptr_t low = (uintptr_t)context->uc_stack.ss_sp;
    task_create(TASK_CALL(api_make),
                &(struct task_plan){.low = low,
                                    .high = low + context->uc_stack.ss_size,
                                    .entry = entry,
                                    .site = thunk_true_return(return_address)});
}

// Each of these ends in a tail call. That leaves makecontext's further arguments where they are, on
// the stack, and saves a context just as the program would have.
GROUP_WRAPPER(GROUP_TASK_LIFE, libc, void, makecontext,
              (ucontext_t * context, uintptr_t entry, long count, long first, long second,
               long third))
{
    note_made(context, entry, (uintptr_t)__builtin_return_address(0));
    real_makecontext(context, entry, count, first, second, third);
}

GROUP_WRAPPER(GROUP_TASK_SWITCH, libc, int, swapcontext, (ucontext_t * from, const ucontext_t *to))
{
    task_switch(TASK_CALL(api_swap), TASK_OP_SWITCH, stack_pointer_of(to), CALL_FRAME());
    return real_swapcontext(from, to);
}

GROUP_WRAPPER(GROUP_TASK_SWITCH, libc, int, setcontext, (const ucontext_t *to))
{
    // The library itself calls this only when a context's function has returned.
    bool ends = CALL_SITE() - runtime_libc.start < runtime_libc.end - runtime_libc.start;
    if (ends)
        task_step(TASK_STEP(api_set), TASK_OP_END_HERE, CALL_FRAME());
    task_switch(ends ? TASK_STEP(api_set) : TASK_CALL(api_set), TASK_OP_JUMP,
                stack_pointer_of(to) - sizeof(void *), CALL_FRAME());
    return real_setcontext(to);
}
