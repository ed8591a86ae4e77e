#include "monitor/attach/leave.h"

#include "monitor/attach/found.h"
#include "monitor/attach/patchwork.h"
#include "monitor/attach/visit.h"

#define MOST_SWEEPS 6
#define MOST_VISITS 200
#define SETTLE_NS 200000 // for threads to get out of the stubs, which have no unwind rules here

static bool set_state(const struct target *target, uint32_t state)
{
    return target_write(target, target->door_at + offsetof(struct door, state), &state,
                        sizeof state);
}

static bool is_changing_code(const struct target *target)
{
    uint64_t own = target_word(target, target->door.own);
    return own && (uint32_t)target_word(target, own + target->door.code_lock_at);
}

static enum step write_out(const struct patchwork *work, struct halt *halt, struct weft_error *err)
{
    const struct target *target = work->target;
    WEFT_SCOPED(loader_view_fini) struct loader_view loader = target_ask_loader(target);
    if (loader.is_removing)
        return step_again(err, "it is unloading a library");
    target_write(target, target->door.closed, &(bool){true}, sizeof(bool));
    patchwork_write(work, halt, &loader);
    set_state(target, DOOR_CLEAN);
    return STEP_DONE;
}

enum step leave_code(struct target *target, struct weft_error *err)
{
    if (target->door.state == DOOR_CLEAN)
        return STEP_DONE;
    if (!set_state(target, DOOR_LEAVING) || is_changing_code(target))
        return step_again(err, "it is in the middle of loading a library");
    // It may have loaded one since the survey, but will patch no more.
    enum step step = target->door.state == DOOR_LEAVING ? STEP_DONE : target_survey(target, err);
    if (step != STEP_DONE)
        return step;
    WEFT_SCOPED(patchwork_fini) struct patchwork work;
    patchwork_plan_out(&work, target);
    struct halt halt = {.target = target};
    step = halt_all(&halt, err);
    if (step == STEP_DONE)
        step = write_out(&work, &halt, err);
    halt_release(&halt);
    target_read_door(target);
    return step;
}

void leave_no_trace(struct target *target, bool has_counters)
{
    struct weft_error ignored;
    halt_nap(SETTLE_NS);
    for (int visits = 0; has_counters && visits < MOST_VISITS && !target_is_gone(target); visits++)
        has_counters = visit_agent(target, VISIT_LEAVE_SYMBOL, "", &ignored) == STEP_AGAIN;
    walk_warm(target->libc);
    walk_warm(target->agent);
    for (int sweeps = 0; sweeps < MOST_SWEEPS; sweeps++) {
        struct halt halt = {.target = target};
        struct target_module *cold =
            halt_all(&halt, &ignored) == STEP_DONE ? found_remove_thunks(target, &halt) : NULL;
        halt_release(&halt);
        if (!cold)
            return;
        walk_warm(cold);
    }
}
