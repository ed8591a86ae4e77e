#include "monitor/attach/attach.h"

#include "monitor/attach/enter.h"
#include "monitor/attach/family.h"
#include "monitor/attach/halt.h"
#include "monitor/attach/leave.h"
#include "monitor/process.h"

#include <errno.h>

#define ENTER_LIMIT_NS (5000 * MILLISECONDS)
#define HANDOVER_LIMIT_NS (2000 * MILLISECONDS) // for another weft that is just leaving
#define LEAVE_LIMIT_NS (10000 * MILLISECONDS)
#define FORK_PATIENCE_NS (500 * MILLISECONDS)
#define ANNOTATION_SECTION ".note.weft"

void attach_add(struct monitor *monitor, int pid)
{
    struct entry *entry = NEW(struct entry);
    entry->pid = pid;
    vector_push(&monitor->attach.entries, entry);
}

static void take_step(struct monitor *monitor, struct entry *entry)
{
    enum step step = STEP_DONE;
    if (entry->stage == ENTRY_NEW)
        step = entry_prepare(monitor, entry);
    else
        step = entry_finish(monitor, entry);
    // Whatever else went wrong, that is the cause. The next try says so, unless it was an exec.
    if (step == STEP_FAILED && entry->target.monitor && target_is_gone(&entry->target))
        step = STEP_AGAIN;
    // The limit is on waiting for the program, and not on reading its files.
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (step == STEP_DONE || !entry->stuck_since_ns)
        entry->stuck_since_ns = step == STEP_DONE ? 0 : now_ns;
    bool is_open = entry->target.monitor;
    uint64_t limit_ns = is_open ? ENTER_LIMIT_NS : HANDOVER_LIMIT_NS;
    if (step == STEP_DONE || (step == STEP_AGAIN && now_ns - entry->stuck_since_ns < limit_ns))
        return;
    if (step == STEP_AGAIN && is_open)
        error_prefix(&entry->trouble, "gave up after %d s, and left it as it was",
                     (int)(ENTER_LIMIT_NS / (1000 * MILLISECONDS)));
    error_prefix(&entry->trouble, "cannot attach to process %d", entry->pid);
    monitor_note(monitor, NOTE_MISSING, "%s", entry->trouble.text);
    entry_give_up(monitor, entry);
}

static bool is_preparing(const struct entry *entry)
{
    return entry->stage < ENTRY_IN && !entry->has_copies;
}

bool attach_prepare(struct monitor *monitor)
{
    halt_tend_overdue();
    bool has_more = false;
    VECTOR_EACH (entry, &monitor->attach.entries) {
        if (is_preparing(*entry))
            take_step(monitor, *entry);
        has_more |= is_preparing(*entry);
    }
    return has_more;
}

// One step at a time, and the slow ones first, since a process that is in must not wait long for
// the monitor.
bool attach_advance(struct monitor *monitor)
{
    struct attach *attach = &monitor->attach;
    struct session *session = monitor->shared.session;
    uint32_t asked = session->began_paused ? session->switch_asked : SWITCH_NONE;
    if (asked == SWITCH_ON)
        attach_switch_on(monitor);
    VECTOR_EACH (process, &monitor->living)
        if (asked == SWITCH_OFF)
            process_switch(monitor, *process, false);
    halt_tend_overdue();
    enum entry_stage least = ENTRY_IN;
    VECTOR_EACH (entry, &attach->entries)
        least = (*entry)->stage < least ? (*entry)->stage : least;
    if (least == ENTRY_IN) {
        if (asked)
            atomic_compare_exchange_strong(&session->switch_asked, &asked, SWITCH_NONE);
        return false;
    }
    struct entry *next;
    do
        next = attach->entries.items[attach->turn++ % attach->entries.count];
    while (next->stage != least);
    take_step(monitor, next);
    return true;
}

size_t attach_count_living(const struct monitor *monitor)
{
    size_t count = 0;
    VECTOR_EACH (entry, &monitor->attach.entries)
        VECTOR_EACH (process, &monitor->living)
            count += (*process)->pid == (*entry)->pid && !(*process)->unfollowed;
    return count;
}

bool attach_any(const struct monitor *monitor, struct weft_error *err)
{
    VECTOR_EACH (entry, &monitor->attach.entries) {
        if ((*entry)->stage != ENTRY_GIVEN_UP)
            return true;
        *err = (*entry)->trouble;
    }
    return false;
}

struct departure {
    struct target target;
    uint32_t serial;
    bool is_forbidden, is_out;
};

typedef VECTOR(struct departure) departures;

// A process that was attached to is still open, with its unwind rules at hand.
static struct departure *departure_of(struct monitor *monitor, departures *all,
                                      const struct process *process)
{
    VECTOR_EACH (each, all)
        if (each->serial == process->serial)
            return each;
    struct departure departure = {.serial = process->serial};
    VECTOR_EACH (entry, &monitor->attach.entries)
        if ((*entry)->serial == process->serial && (*entry)->stage == ENTRY_IN) {
            departure.target = (*entry)->target;
            (*entry)->target = (struct target){0};
        }
    if (!departure.target.monitor && !target_open(&departure.target, monitor, process->pid))
        departure.is_forbidden = errno == EACCES || errno == EPERM;
    departure.target.place = process->agent;
    vector_push(all, departure);
    return vector_last(all);
}

static enum step depart(struct departure *departure, struct weft_error *err)
{
    struct target *target = &departure->target;
    if (departure->is_forbidden && !strchr("ZX", target_thread_state(target->pid, target->tid)))
        return step_failed(err, "the kernel does not let Weft at its memory");
    enum step step = target_is_gone(target) || target->memory_fd < 0
                         ? step_again(err, "it is ending")
                         : target_survey(target, err);
    if (step != STEP_DONE || !target->agent)
        return step;
    step = leave_code(target, err);
    departure->is_out = step == STEP_DONE;
    return step;
}

// Returns whether any process is left. One that is about to execute a program is waited for.
static bool leave_each(struct monitor *monitor, departures *all, bool is_last_try, bool *is_clean,
                       struct weft_error *err)
{
    bool any_left = false;
    for (size_t i = 0; i < monitor->living.count;) {
        struct process *process = monitor->living.items[i];
        struct weft_error trouble;
        enum step step = process->unfollowed ? STEP_DONE
                         : process->channel  ? depart(departure_of(monitor, all, process), &trouble)
                                             : step_again(&trouble, "it is starting");
        if (step == STEP_AGAIN && !is_last_try) {
            any_left = true;
            i++;
            continue;
        }
        if (step != STEP_DONE && process->channel) {
            *is_clean = false;
            *err = trouble;
            error_prefix(err, "process %d keeps its probes, idle, until the next weft attach",
                         process->pid);
            monitor_note(monitor, NOTE_MISSING, "%s", err->text);
        }
        process_detach(monitor, process);
    }
    return any_left;
}

bool attach_leave_all(struct monitor *monitor, void (*serve)(struct monitor *, void *),
                      void *context, struct weft_error *err)
{
    VECTOR_EACH (entry, &monitor->attach.entries)
        if ((*entry)->stage < ENTRY_IN)
            entry_give_up(monitor, *entry);
    stances_freeze(monitor);
    departures all = {0};
    bool is_clean = true;
    struct session *session = monitor->shared.session;
    for (uint64_t began_ns = clock_ns(CLOCK_MONOTONIC), seen_ns = began_ns;;
         serve(monitor, context)) {
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        bool is_late = now_ns - began_ns > LEAVE_LIMIT_NS;
        seen_ns = monitor->living.count ? now_ns : seen_ns;
        bool any_left = leave_each(monitor, &all, is_late, &is_clean, err);
        // A child that was forked with the probes in has yet to say so.
        if (is_late ||
            (!any_left && (!session->forks_pending || now_ns - seen_ns > FORK_PATIENCE_NS)))
            break;
    }
    shared_leave(&monitor->shared);
    VECTOR_EACH (each, &all) {
        if (each->is_out)
            leave_no_trace(&each->target, monitor->options->counters.count);
        target_close(&each->target);
    }
    vector_fini(&all);
    return is_clean;
}

bool attach_may_wait(struct monitor *monitor, int pid)
{
    WEFT_SCOPED(target_close) struct target target;
    struct weft_error ignored;
    if (!target_open(&target, monitor, pid) || target_survey(&target, &ignored) != STEP_DONE)
        return false;
    size_t size;
    VECTOR_EACH (module, &target.modules)
        if (module->file && binary_section(module->binary, ANNOTATION_SECTION, &size))
            return false;
    return true;
}

void attach_switch_on(struct monitor *monitor)
{
    monitor->options->paused = false;
    VECTOR_EACH (each, &monitor->living) {
        struct process *process = *each;
        process_switch(monitor, process, true);
        if (process->is_waiting)
            attach_add(monitor, process->pid);
        process->is_waiting = false;
    }
}

int attach_switch_paused_run(struct monitor *monitor, bool on)
{
    VECTOR_EACH (each, &monitor->attach.entries) {
        WEFT_SCOPED(target_close) struct target target = {0};
        const struct entry *entry = *each;
        uint32_t word = on ? SWITCH_ON : SWITCH_OFF;
        if (entry->paused_session && target_open(&target, monitor, entry->pid) &&
            target_word(&target, entry->paused_session) == SESSION_MAGIC &&
            target_write(&target, entry->paused_session + offsetof(struct session, switch_asked),
                         &word, sizeof word))
            return entry->pid;
    }
    return 0;
}

const struct job_context *attach_job(struct monitor *monitor, int pid)
{
    struct attach *attach = &monitor->attach;
    const struct launcher *launcher =
        attach->staging && attach->staging->pid == pid ? family_launcher(pid) : NULL;
    if (launcher && launcher != attach->job.launcher)
        attach->job =
            (struct job_context){launcher, .origin = hosts_begin_launch(monitor, launcher)};
    return launcher ? &attach->job : NULL;
}

struct module_file *attach_file(const struct monitor *monitor, const struct process *process,
                                const struct load_request *request, bool *is_known)
{
    const struct target *target = monitor->attach.staging;
    *is_known = false;
    if (!target || target->pid != process->pid)
        return NULL;
    VECTOR_EACH (module, &target->modules)
        if ((*is_known = module->dynamic == request->dynamic && module->bias == request->bias))
            return module->file;
    return NULL;
}
