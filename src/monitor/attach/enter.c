// A borrowed thread loads the agent, and later has it map the stubs, while the others run. Only the
// jumps need them all to stop. Until then nothing leads to the stubs, so there is nothing to undo.
#include "monitor/attach/enter.h"

#include "monitor/attach/found.h"
#include "monitor/attach/leave.h"
#include "monitor/attach/patchwork.h"
#include "monitor/attach/refusal.h"
#include "monitor/attach/visit.h"
#include "monitor/modules.h"
#include "monitor/process.h"
#include "protocol/x86_64/visit.h"

#include <linux/futex.h>

#define PICKY_STOPS 4 // in which a stack that cannot be unwound at all is worth another try
#define PICKY_STAGINGS 4
#define MOST_STOPS 12 // in a row
#define BETWEEN_STOPS_NS 100000

// The monitor that the agent is working for, or 0. One that only stands by does not count.
static int find_other_monitor(const struct target *target)
{
    const struct door *door = &target->door;
    uint64_t session = target_word(target, door->session);
    if ((uint8_t)target_word(target, door->closed) || !(uint8_t)target_word(target, door->measured))
        return 0;
    uint64_t which = target_word(target, session + offsetof(struct session, life_in_use)) & 1;
    return (int)(target_word(target, session + offsetof(struct session, life) +
                                         which * sizeof(pthread_mutex_t)) &
                 FUTEX_TID_MASK);
}

// Such a thread has work of an earlier monitor's in hand.
static bool is_in_agent(const struct target *target, const struct halted *thread)
{
    uint64_t pc = thread->regs.rip;
    return visit_is_at(target, pc) || (target_module_at(target, pc) == target->agent &&
                                       pc - target_symbol(target->agent, NAP_SYMBOL) >= NAP_BYTES);
}

// Joining resets the agent's tables, so no thread may still be using them. With the link closed,
// none starts to.
static enum step await_stragglers(struct target *target, struct weft_error *err)
{
    struct halt halt = {.target = target};
    enum step step = halt_all(&halt, err);
    VECTOR_EACH (thread, &halt.threads)
        if (step == STEP_DONE && is_in_agent(target, thread))
            step = step_again(err, "its thread %d stays in Weft's agent", thread->tid);
    halt_release(&halt);
    return step;
}

static enum step clear_up(struct entry *entry, struct weft_error *err)
{
    struct target *target = &entry->target;
    int other = find_other_monitor(target);
    if (!other) {
        enum step step = leave_code(target, err);
        return step == STEP_DONE ? await_stragglers(target, err) : step;
    }
    uint64_t session = target_word(target, target->door.session);
    if ((uint8_t)target_word(target, session + offsetof(struct session, began_paused)))
        entry->paused_session = session;
    return step_failed(err, "another weft (process %d) is recording it; watch that with weft top",
                       other);
}

static bool is_plugin(const struct target *target, const struct target_module *module)
{
    const char *name = basename(binary_info(module->binary)->path);
    return !target->monitor->shared.session->probes_runtimes &&
           (!strncmp(name, "mca_", 4) || !strncmp(name, "pmix_mca_", 9));
}

static void plan_ahead(struct target *target)
{
    uint64_t taken = 0;
    VECTOR_EACH (module, &target->modules)
        if (module->file && !is_plugin(target, module) &&
            modules_plan_ahead(target->monitor, module->file, target->modules.items->file, &taken))
            walk_warm(module);
    walk_warm(target->libc);
    walk_warm(target->loader);
    walk_warm(target->agent);
}

static enum step prepare(struct monitor *monitor, struct entry *entry, struct weft_error *err)
{
    struct target *target = &entry->target;
    if (target->monitor && target_is_gone(target)) // perhaps it has executed another program
        target_close(target);
    enum step step = target->monitor ? STEP_DONE : refusal_open(target, monitor, entry->pid, err);
    if (step != STEP_DONE || (step = target_survey(target, err)) != STEP_DONE ||
        (target->agent && (step = clear_up(entry, err)) != STEP_DONE))
        return step;
    plan_ahead(target);
    if (!target->agent && ((step = visit_load_agent(target, err)) != STEP_DONE ||
                           (step = target_survey(target, err)) != STEP_DONE))
        return step;
    return target->agent ? STEP_DONE : step_again(err, "its loader does not list the agent");
}

enum step entry_prepare(struct monitor *monitor, struct entry *entry)
{
    enum step step = prepare(monitor, entry, &entry->trouble);
    entry->stage = step == STEP_DONE ? ENTRY_READY : entry->stage;
    return step;
}

static struct process *process_of(const struct monitor *monitor, const struct entry *entry)
{
    struct process *process = entry->serial ? monitor->processes.items[entry->serial - 1] : NULL;
    return process && !process->ended ? process : NULL;
}

// Has the agent map stubs for the modules that the target lists.
static enum step stage(struct monitor *monitor, struct entry *entry, struct weft_error *err)
{
    struct target *target = &entry->target;
    char variable[64];
    shared_variable(&monitor->shared, variable, sizeof variable);
    size_t before = monitor->processes.count;
    monitor->attach.staging = target;
    enum step step = visit_agent(target, entry->serial ? VISIT_STAGE_SYMBOL : VISIT_JOIN_SYMBOL,
                                 strchr(variable, '=') + 1, err);
    monitor->attach.staging = NULL;
    for (size_t i = before; i < monitor->processes.count; i++)
        if (monitor->processes.items[i]->pid == entry->pid) {
            entry->serial = monitor->processes.items[i]->serial;
            target->place = monitor->processes.items[i]->agent;
        }
    target_read_door(target);
    return step;
}

static bool is_staged(const struct process *process, const struct target *target,
                      const struct target_module *listed)
{
    VECTOR_EACH (module, &process->modules)
        if (!module->unloaded_at_step && module->bias == listed->bias)
            return true;
    VECTOR_EACH (module, &target->modules)
        if (module->dynamic == listed->dynamic)
            return module == target->agent || (module->file && is_plugin(target, module));
    return false;
}

// A program that never stops loading libraries would always be one step ahead, so after a few tries
// those that it has loaded since they were staged are left alone. False to stage again.
static bool settle_modules(struct entry *entry, const struct process *process,
                           const struct loader_view *loader)
{
    struct target *target = &entry->target;
    uint64_t latecomers[DOOR_LATECOMERS] = {0};
    size_t count = 0;
    VECTOR_EACH (listed, &loader->listed)
        if (!is_staged(process, target, listed))
            latecomers[count++ % DOOR_LATECOMERS] = listed->dynamic;
    if (count > DOOR_LATECOMERS ||
        ((count || !loader->is_as_surveyed) && entry->stagings < PICKY_STAGINGS))
        return false;
    VECTOR_EACH (module, &target->modules) {
        bool stays = false;
        VECTOR_EACH (listed, &loader->listed)
            stays |= listed->dynamic == module->dynamic;
        if (!stays) // its addresses may mean something else by now
            *module = (struct target_module){0};
    }
    return target_write(target, target->door_at + offsetof(struct door, latecomers), latecomers,
                        sizeof latecomers);
}

// Whether it is in a call from an earlier visit, or in a signal handler above a cell.
static bool is_under_way(const struct patchwork *work, const struct found_thread *thread)
{
    const struct walk_frame *last = vector_last(&thread->walk.frames); // none has unwind rules
    return visit_is_at(work->target, last->pc) || patchwork_is_in_cell(work, last->pc);
}

static enum step patch(struct entry *entry, struct halt *halt, const struct patchwork *work,
                       struct found *found, bool is_picky)
{
    struct target *target = &entry->target;
    WEFT_SCOPED(loader_view_fini) struct loader_view loader = target_ask_loader(target);
    if (loader.is_removing)
        return step_again(&entry->trouble, "it keeps unloading libraries");
    if (!settle_modules(entry, found->process, &loader)) {
        entry->stage = ENTRY_READY;
        return step_again(&entry->trouble, "it keeps loading and unloading libraries");
    }
    VECTOR_EACH (thread, &halt->threads)
        if (is_in_agent(target, thread) || patchwork_is_in_cell(work, thread->regs.rip))
            return step_again(&entry->trouble, "its thread %d stays in Weft's agent", thread->tid);
    bool is_known = found_walk(found, halt);
    VECTOR_EACH (thread, &found->threads)
        is_known &= thread->walk.frames.count > 1 || !is_picky;
    VECTOR_EACH (thread, &found->threads)
        if (is_under_way(work, thread))
            return step_again(&entry->trouble, "its thread %d stays in Weft's agent",
                              thread->halted.tid);
    if (!is_known)
        return step_again(&entry->trouble, "its stacks cannot be read");
    visit_clear_up(target);
    found_prepare(found);
    patchwork_write(work, halt, &loader);
    target_write(target, target->door.closed, &(bool){false}, sizeof(bool));
    return STEP_DONE;
}

static void begin(struct monitor *monitor, struct process *process, const struct patchwork *work,
                  uint64_t time)
{
    VECTOR_EACH (module, &work->modules)
        if (module->failure)
            modules_patch_failed(monitor, process,
                                 &(struct failure_request){module->image.slot, module->failure});
    VECTOR_EACH (module, &work->target->modules) {
        const struct mapping *mapping = target_mapping_at(work->target, module->dynamic);
        if (!module->binary && mapping)
            monitor_note(monitor, NOTE_MISSING, "%s could not be read, so it was not probed",
                         mapping->path);
    }
    MAP_EACH (page, &work->claimed)
        landings_settle(&process->levers.landings, page->key, true);
    if (!process->def)
        return;
    monitor->defs.processes.items[process->def].begin = time;
    defs_touch(&monitor->defs, DEFS_PROCESS, process->def);
    ledger_begin_late(process);
}

static enum step try_stop(struct entry *entry, struct process *process,
                          const struct patchwork *work, bool is_picky)
{
    struct monitor *monitor = entry->target.monitor;
    WEFT_SCOPED(found_fini) struct found found;
    found_init(&found, &entry->target, process);
    struct halt halt = {.target = &entry->target};
    enum step step = halt_all(&halt, &entry->trouble);
    if (step == STEP_DONE)
        step = patch(entry, &halt, work, &found, is_picky);
    uint64_t time = clock_ticks(monitor->clock);
    halt_release(&halt);
    if (step != STEP_DONE) {
        found_warm(&found);
        return step;
    }
    begin(monitor, process, work, time);
    found_begin_streams(&found, time, time - clock_ticks_at(monitor->clock, halt.began_cycles));
    entry->stage = ENTRY_IN;
    return STEP_DONE;
}

static enum step switch_on(struct entry *entry, struct process *process)
{
    WEFT_SCOPED(patchwork_fini) struct patchwork work;
    patchwork_plan_in(&work, &entry->target);
    if (!entry->has_copies) {
        patchwork_copy_pages(&work);
        entry->has_copies = true;
        return STEP_DONE; // so that all processes are ready before the first is stopped
    }
    enum step step = try_stop(entry, process, &work, true);
    for (int stops = 1; step == STEP_AGAIN && entry->stage == ENTRY_STAGED && stops < MOST_STOPS &&
                        !halt_tend_overdue();
         stops++) {
        halt_nap(BETWEEN_STOPS_NS);
        step = try_stop(entry, process, &work, stops < PICKY_STOPS);
    }
    return step;
}

enum step entry_finish(struct monitor *monitor, struct entry *entry)
{
    struct target *target = &entry->target;
    struct weft_error *err = &entry->trouble;
    if (target_is_gone(target) || (entry->serial && !process_of(monitor, entry))) {
        entry_give_up(monitor, entry);
        *entry = (struct entry){entry->pid, .stuck_since_ns = entry->stuck_since_ns};
        return step_again(err, "it is ending");
    }
    enum step step = STEP_DONE;
    if (entry->stage == ENTRY_READY) {
        WEFT_SCOPED(loader_view_fini) struct loader_view loader = target_ask_loader(target);
        if (!loader.is_as_surveyed && (step = target_survey(target, err)) != STEP_DONE)
            return step;
        plan_ahead(target);
        if ((step = stage(monitor, entry, err)) != STEP_DONE)
            return step;
        entry->stagings++;
    }
    struct process *process = process_of(monitor, entry);
    if (!process)
        return step_again(err, "it is ending");
    entry->stage = ENTRY_STAGED;
    return switch_on(entry, process);
}

void entry_give_up(struct monitor *monitor, struct entry *entry)
{
    struct process *process = process_of(monitor, entry);
    if (process)
        process_detach(monitor, process);
    target_close(&entry->target);
    entry->stage = ENTRY_GIVEN_UP;
}
