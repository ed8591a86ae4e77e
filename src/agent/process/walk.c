#include "agent/process/walk.h"

#include "agent/adapter.h"
#include "agent/process/modules.h"
#include "agent/system.h"

bool walk_step(struct walk *walk)
{
    struct cpu_frame *frame = &walk->frame;
    struct unwind_rule rule;
    walk->pc = thunk_true_return(frame->pc);
    if (!unwind_rule_find(modules_unwind_header(walk->pc), walk->pc - 1, &rule))
        return false;
    uintptr_t end = (rule.from_frame_pointer ? frame->fp : frame->sp) + (uintptr_t)rule.frame_end;
    if (end <= frame->sp || !system_can_read(end - sizeof end) ||
        (rule.frame_pointer && !system_can_read(end + (uintptr_t)rule.frame_pointer)))
        return false;
    walk->function = rule.function;
    walk->end = end;
    unwind_rule_step(&rule, frame);
    return true;
}
