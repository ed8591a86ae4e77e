#include "monitor/process.h"

#include "monitor/attach/found.h"
#include "monitor/drain.h"
#include "monitor/memory/loads.h"
#include "monitor/modules.h"
#include "monitor/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMMAND_BYTES 4096

static struct process *find_living(const struct monitor *monitor, int pid)
{
    VECTOR_EACH (process, &monitor->living)
        if ((*process)->pid == pid)
            return *process;
    return NULL;
}

static struct process *add_process(struct monitor *monitor, int pid)
{
    struct process *process = NEW(struct process);
    process->pid = pid;
    process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    vector_push(&monitor->processes, process);
    vector_push(&monitor->living, process);
    process->serial = monitor->processes.count;
    return process;
}

void process_find_rings(struct monitor *monitor)
{
    struct session *session = monitor->shared.session;
    uint32_t limit = session->unit_limit;
    vector_extend(&monitor->units, limit < SESSION_UNITS ? limit : SESSION_UNITS);
    for (uint32_t unit = 1; unit < monitor->units.count; unit++) {
        struct unit_use *use = &monitor->units.items[unit];
        uint32_t word = use->memory ? UNIT_FREE : session->units[unit];
        uint32_t owner = word >> UNIT_KIND_BITS;
        if (word % (1 << UNIT_KIND_BITS) != UNIT_RING || owner >= monitor->units.count)
            continue;
        struct process *process = monitor->units.items[owner].process;
        if (!process || process->unit != owner || !process->def)
            continue;
        struct ring *ring = shared_map_unit(&monitor->shared, unit);
        enum ring_owner taker =
            ring && process->is_late ? found_take_ring(process, ring, unit) : RING_IS_NEW;
        if (taker == RING_IS_BLANK)
            munmap(ring, SESSION_UNIT_BYTES);
        else
            *use = (struct unit_use){ring, process};
        if (ring && taker == RING_IS_NEW)
            vector_push(&process->streams, stream_new(process, ring, unit));
    }
}

static void note_troubles(struct monitor *monitor, const struct process *process)
{
    const struct channel *channel = process->channel;
    if (channel->threads_lost)
        monitor_note(monitor, NOTE_LOST,
                     "some threads were not measured: there was no memory for their events, or "
                     "more than %d were alive at once",
                     SESSION_UNITS);
    if (channel->out_of_thunks)
        monitor_note(monitor, NOTE_MISSING,
                     "a process used more than 131,071 call sites; calls from later ones were "
                     "counted but not timed");
    if (channel->lacks_restart)
        monitor_note(monitor, NOTE_INFO,
                     "restartable sequences are off (they need glibc 2.35 and Linux 4.18), so a "
                     "call in a signal handler can be missed");
}

static void free_unit(struct monitor *monitor, uint32_t unit)
{
    shared_free_unit(&monitor->shared, unit, monitor->units.items[unit].memory);
    monitor->units.items[unit] = (struct unit_use){0};
}

static void free_ring(struct monitor *monitor, const struct stream *stream)
{
    if (!stream->ring->lent) {
        free_unit(monitor, stream->unit);
        return;
    }
    shared_spoil_unit(&monitor->shared, stream->unit, stream->ring);
    monitor->units.items[stream->unit] = (struct unit_use){0};
}

// `ending` and `status` are what the monitor saw; the process's own events may know better.
static void close_measurement(struct monitor *monitor, struct process *process,
                              enum run_ending ending, int status)
{
    process_find_rings(monitor);
    uint64_t end = drain_process(monitor, process), last_event = process->last_thread_end;
    governor_take_answers(monitor, process);
    VECTOR_EACH (stream, &process->streams)
        last_event = (*stream)->stack.time > last_event ? (*stream)->stack.time : last_event;
    if (process->exited) {
        ending = ENDING_EXITED;
        status = process->exit_status;
        end = last_event;
    } else if (process->exec_time &&
               (ending == ENDING_REPLACED || process->exec_time >= last_event)) {
        ending = ENDING_REPLACED;
        status = 0;
        end = process->exec_time > last_event ? process->exec_time : last_event;
    }
    probes_skip_silence(process, end);
    stances_end_process(monitor, process, ending, status);
    monitor->defs.processes.items[process->def].ending = ending;
    VECTOR_EACH (each, &process->streams) {
        struct stream *stream = *each;
        bool ended_alone =
            stream->ending && (process->exited || stream->tid != (uint32_t)process->pid);
        stream_end_thread(monitor, stream, ended_alone ? stream->stack.time : end);
    }
    struct def_process *row = &monitor->defs.processes.items[process->def];
    row->end = end > row->begin ? end : row->begin;
    row->status = status;
    defs_touch(&monitor->defs, DEFS_PROCESS, process->def);
    if (ending == ENDING_SIGNALED && !status)
        endings_expect(monitor, process->def);
    jobs_settle_rank(monitor, process);
    probes_report(monitor, process, row->end, true);
    ledger_end_process(monitor, process);
    monitor->measured_count--;
    note_troubles(monitor, process);
}

// A child joins straight after its fork, so only the latest processes to end can still have one to
// come.
static void keep_for_children(struct monitor *monitor, struct process *process)
{
    struct process **oldest = &monitor->lately_ended[monitor->ended_count++ % KEPT_ENDED_PROCESSES];
    if (*oldest) {
        levers_fini(&(*oldest)->levers);
        probes_fini(&(*oldest)->probes);
        (*oldest)->probes = (struct probes){0};
    }
    *oldest = process;
}

// What a forked child may still ask for stays: the modules, the probes and the fork points.
static void end_process(struct monitor *monitor, struct process *process, enum run_ending ending,
                        int status)
{
    if (process->def)
        close_measurement(monitor, process, ending, status);
    bool never_joined = process->exec_time && !process->unfollowed && ending != ENDING_REPLACED &&
                        ending != ENDING_DETACHED;
    if (never_joined && !monitor->shared.session->escapes) // which would give the very reason
        monitor_note(monitor, NOTE_MISSING,
                     "a program was not measured: it ended as it started, or had no memory to "
                     "spare for Weft");
    // A process that is still running at the end of the run keeps using its memory.
    bool is_gone = ending != ENDING_UNKNOWN && ending != ENDING_DETACHED;
    if (process->channel && ending == ENDING_DETACHED) {
        shared_trim_unit(process->channel, offsetof(struct channel, data));
        shared_wake(&process->channel->answered);
    }
    // The channel goes first: that is how a vfork child learns to leave the wiped ring alone.
    if (process->channel && is_gone)
        free_unit(monitor, process->unit);
    VECTOR_EACH (stream, &process->streams) {
        if (!(*stream)->unit)
            munmap((*stream)->ring, sizeof(struct ring));
        else if (is_gone)
            free_ring(monitor, *stream);
        else if (ending == ENDING_DETACHED)
            shared_trim_unit((*stream)->ring, offsetof(struct ring, blocks));
        free(*stream);
    }
    descriptor_drop(&process->pidfd);
    if (process->levers.memory_fd > 0)
        close(process->levers.memory_fd);
    process->levers.memory_fd = -1;
    process->channel = NULL;
    process->ended = true;
    vector_fini(&process->streams);
    buffer_fini(&process->parcel);
    map_fini(&process->threads_by_tid);
    map_fini(&process->threads_by_handle);
    map_fini(&process->sites);
    map_fini(&process->objects);
    map_fini(&process->summed_calls);
    free(process->plugins);
    process->plugins = NULL;
    map_fini(&process->sited_regions);
    map_fini(&process->thunk_returns);
    parking_fini(&process->parking);
    tasks_fini(&process->tasks);
    heap_end_process(monitor, process);
    loads_end_process(process);
    vector_fini(&process->turns.roster);
    vector_fini(&process->window.probes);
    vector_fini(&process->window.accounts);
    if (process->def)
        keep_for_children(monitor, process);
    VECTOR_EACH (each, &monitor->living)
        if (*each == process)
            *each = monitor->living.items[--monitor->living.count];
}

static void read_command(int pid, char command[COMMAND_BYTES], char program[PATH_MAX])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    ssize_t length = readlink(path, program, PATH_MAX - 1);
    program[length > 0 ? length : 0] = '\0';

    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    WEFT_SCOPED(descriptor_drop) int fd = open(path, O_RDONLY | O_CLOEXEC);
    length = fd < 0 ? 0 : read(fd, command, COMMAND_BYTES);
    for (ssize_t i = 0; i < length; i++)
        command[i] = (char)(command[i] ? command[i] : ' ');
    command[length > 0 ? length - 1 : 0] = '\0';
}

static void inherit(struct monitor *monitor, struct process *child, struct process *parent,
                    const struct hello_request *hello, uint64_t time)
{
    child->job = parent->job;
    child->is_waiting = parent->is_waiting;
    if (parent->def) {
        if (!parent->ended)
            drain_process(monitor, parent);
        struct def_process row = monitor->defs.processes.items[parent->def];
        child->def = defs_add(&monitor->defs, DEFS_PROCESS,
                              &(struct def_process){hello->pid, parent->def, row.name, row.command,
                                                    .begin = time, .attached = row.attached});
        child->silent = parent->silent;
        jobs_begin(monitor, child, true);
    }
    modules_inherit(monitor, child, parent, hello->module_steps);
    if (child->def) {
        governor_begin_process(monitor, child, time);
        levers_inherit(child, parent, hello->orders_done);
        probes_inherit(monitor, child, parent, time);
        heap_inherit(child, parent);
        loads_inherit(child, parent);
        probes_forget_unloaded(monitor, child, time);
        probes_settle(monitor, child, time); // its parent's answers may not have been read yet
        levers_commit(child);
    }
    VECTOR_EACH (point, &parent->fork_points)
        if (hello->fork_token && point->token == hello->fork_token) {
            child->inherited = point->frames;
            *point = (struct fork_point){0};
        }
}

struct process *process_hello(struct monitor *monitor, uint32_t unit, struct channel *channel,
                              const struct hello_request *hello)
{
    struct process *earlier = find_living(monitor, (int)hello->pid);
    uint32_t earlier_def = earlier ? earlier->def : 0;
    if (earlier)
        end_process(monitor, earlier, hello->forked_from ? ENDING_SIGNALED : ENDING_REPLACED, 0);
    struct process *process = add_process(monitor, (int)hello->pid);
    process->channel = channel;
    process->unit = unit;
    process->agent = hello->agent;
    process->is_late = hello->is_late;
    uint64_t time = clock_ticks_at(monitor->clock, hello->cycles);
    if (hello->forked_from && hello->forked_from < process->serial) {
        inherit(monitor, process, monitor->processes.items[hello->forked_from - 1], hello, time);
        return process;
    }

    char command[COMMAND_BYTES], program[PATH_MAX];
    read_command(process->pid, command, program);
    const struct process *parent = find_living(monitor, (int)hello->parent_pid);
    const struct job_context *above = earlier && earlier->unit ? &earlier->job
                                      : parent                 ? &parent->job
                                               : guests_context(monitor, (int)hello->parent_pid);
    above = above ? above : attach_job(monitor, process->pid);
    bool is_program =
        jobs_place(monitor, process, above, program) && !choice_is_launcher(basename(program));
    if (!is_program && !monitor->options->measure_launchers)
        return process;
    process->is_waiting =
        monitor->options->paused && !hello->is_late && attach_may_wait(monitor, process->pid);
    if (process->is_waiting)
        return process;
    process->silent = monitor->options->paused;
    process->def = defs_add(&monitor->defs, DEFS_PROCESS,
                            &(struct def_process){hello->pid,
                                                  earlier_def ? earlier_def
                                                  : parent    ? parent->def
                                                              : 0,
                                                  basename(program), command, .begin = time,
                                                  .attached = hello->is_late});
    jobs_begin(monitor, process, false);
    governor_begin_process(monitor, process, time);
    return process;
}

void process_expect(struct monitor *monitor, int pid, bool followed)
{
    struct process *process = find_living(monitor, pid);
    if (!process && !followed)
        return;
    process = process ? process : add_process(monitor, pid);
    process->exec_time = clock_ticks(monitor->clock);
    process->unfollowed = !followed;
}

void process_expect_nothing(struct monitor *monitor, int pid)
{
    struct process *process = find_living(monitor, pid);
    if (process) {
        process->exec_time = 0;
        process->unfollowed = false;
    }
}

void process_switch(struct monitor *monitor, struct process *process, bool on)
{
    if (!process->def || process->silent == !on)
        return;
    uint64_t time = drain_process(monitor, process);
    VECTOR_EACH (stream, &process->streams) {
        counts_report(monitor, *stream);
        if ((*stream)->tid)
            stream_before_switch(monitor, *stream, time);
    }
    probes_skip_silence(process, time);
    process->silent = !on;
    VECTOR_EACH (stream, &process->streams)
        if ((*stream)->tid)
            stream_after_switch(monitor, *stream);
}

static bool has_died(const struct process *process)
{
    if (process->pidfd < 0)
        return kill(process->pid, 0) && errno == ESRCH;
    return poll(&(struct pollfd){process->pidfd, POLLIN, 0}, 1, 0) > 0;
}

static void end_with_status(struct monitor *monitor, struct process *process, int status)
{
    if (WIFSIGNALED(status))
        end_process(monitor, process, ENDING_SIGNALED, WTERMSIG(status));
    else
        end_process(monitor, process, ENDING_EXITED, WEXITSTATUS(status));
}

void process_check_lives(struct monitor *monitor, int except_pid)
{
    endings_listen(monitor);
    for (size_t i = monitor->living.count; i--;) {
        struct process *process = monitor->living.items[i];
        if (process->pid == except_pid || !has_died(process))
            continue;
        int status;
        if (process->def)
            drain_process(monitor, process); // most have said how they exit
        if (process->def && !process->exited && endings_ask_kernel(process, &status))
            end_with_status(monitor, process, status);
        else
            end_process(monitor, process, ENDING_SIGNALED, 0);
    }
}

void process_before_reaping(struct monitor *monitor, int pid)
{
    struct process *process = find_living(monitor, pid);
    if (!process)
        return;
    VECTOR_EACH (stream, &process->streams)
        if ((*stream)->tid == (uint32_t)pid)
            sampler_charge_last_wait(monitor, *stream);
}

void process_reaped(struct monitor *monitor, int pid, int status)
{
    struct process *process = find_living(monitor, pid);
    if (process)
        end_with_status(monitor, process, status);
    else
        endings_explain(monitor, pid, status);
}

void process_detach(struct monitor *monitor, struct process *process)
{
    end_process(monitor, process, ENDING_DETACHED, 0);
}

void process_end_all(struct monitor *monitor)
{
    while (monitor->living.count)
        end_process(monitor, *vector_last(&monitor->living), ENDING_UNKNOWN, 0);
}

bool process_any_followed(const struct monitor *monitor)
{
    VECTOR_EACH (process, &monitor->living)
        if (!(*process)->unfollowed)
            return true;
    return false;
}
