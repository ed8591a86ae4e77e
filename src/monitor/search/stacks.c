// Events show only the traced functions that a wait began under. A whole stack, from a timer sample
// or from a thread that is blocked, shows the rest, and so completes the later waits of its kind
// under the same traced functions.
#include "monitor/search/state.h"

#include "monitor/modules.h"
#include "monitor/names.h"
#include "monitor/sample_events.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define MOST_COMPLETIONS (1u << 16)
#define MOST_SAMPLES 8192 // of one thread in one slice
#define MOST_GUESSES 6
#define SYSCALL_ARGUMENTS 6
#define MOST_VISITS 256 // to threads in a look, to find a few that wait

// A futex does not tell what it stands for, so all synchronisation is of one kind.
static uint64_t completion_key(uint32_t traced_path, enum cause cause, uint32_t function)
{
    enum hypothesis hypothesis = cause_hypothesis(cause);
    uint64_t kind = hypothesis == HYPOTHESIS_IO ? cause : hypothesis == HYPOTHESIS_LIMIT;
    return kind << 58 | (uint64_t)traced_path << 32 | function;
}

struct code_place stacks_complete(struct monitor *monitor, uint32_t traced_path, enum cause cause,
                                  uint32_t call_site)
{
    struct search *search = monitor->search;
    uint32_t line_site = 0, caller = call_site ? foci_caller(monitor, call_site, &line_site) : 0;
    uint64_t known = map_get(&search->foci.completions, completion_key(traced_path, cause, caller));
    if (known)
        return (struct code_place){(uint32_t)(known >> 32), caller ? line_site : (uint32_t)known,
                                   false};
    bool is_traced = !caller || paths_get(&search->paths, traced_path).function == caller;
    return (struct code_place){is_traced ? traced_path
                                         : paths_step(&search->paths, traced_path, caller),
                               line_site, false};
}

static bool walk_has(const struct walk *walk, uint32_t function)
{
    for (size_t i = 0; i < walk->count; i++)
        if (walk->functions[i] == function)
            return true;
    return false;
}

// The open functions; with `beyond`, only those that its stack was cut short of.
static uint32_t open_path(struct monitor *monitor, const struct stream *stream,
                          const struct walk *beyond)
{
    const struct frames *open = &stream->stack.open;
    uint32_t path = 0;
    foci_begin_path(&monitor->search->foci);
    for (size_t i = open->count > STACKS_DEPTH ? open->count - STACKS_DEPTH : 1; i < open->count;
         i++) {
        if (beyond && (beyond->whole || walk_has(beyond, open->items[i].region)))
            break;
        path = foci_extend_path(monitor, path, open->items[i].region);
    }
    return path;
}

// The place of the walk's function `index`, which need not be the program's own.
static struct code_place place_in_walk(struct monitor *monitor, struct stream *stream,
                                       const struct walk *walk, size_t index)
{
    uint32_t path = open_path(monitor, stream, walk);
    // The outermost frame of a whole stack only starts the program or the thread.
    for (size_t i = walk->count - walk->whole; i > index + 1; i--)
        path = foci_extend_path(monitor, path, walk->functions[i - 1]);
    uint64_t address = walk->addresses[index];
    const struct module *module = modules_find_sampled(monitor, stream->process, address);
    return (struct code_place){
        paths_step(&monitor->search->paths, path, walk->functions[index]),
        module ? names_line_site(monitor, module->file, address - module->bias) : 0, false};
}

// The cause of the call into a runtime that the stack ends in, if any. `caller` becomes the index
// of the program's function that made it, or the walk's length.
static enum cause find_call(struct monitor *monitor, const struct walk *walk, size_t *caller)
{
    enum cause cause = CAUSE_NONE;
    *caller = walk->count;
    for (size_t i = 0; i < walk->count; i++) {
        const struct region_kind *kind = foci_kind(monitor, walk->functions[i]);
        enum cause own = walk->functions[i] == walk->call ? kind->cause : kind->hooked;
        // A communication runtime may be part of the program's own file.
        if (own > CAUSE_RUNNING &&
            (*caller == walk->count || cause_hypothesis(own) == HYPOTHESIS_COMM)) {
            cause = own;
            *caller = walk->count;
        } else if (kind->is_own && *caller == walk->count) {
            *caller = i;
        }
    }
    return cause;
}

static struct code_place learn_wait(struct monitor *monitor, struct stream *stream,
                                    const struct walk *walk, enum cause cause, size_t caller)
{
    struct search *search = monitor->search;
    uint32_t traced = open_path(monitor, stream, NULL);
    if (caller + walk->whole >= walk->count)
        return (struct code_place){traced, 0, true};
    struct code_place place = place_in_walk(monitor, stream, walk, caller);
    // The thread may have moved on since its events were read.
    if (traced && !walk_has(walk, paths_get(&search->paths, traced).function) && walk->whole)
        return place;
    struct map *completions = &search->foci.completions;
    if (completions->count >= MOST_COMPLETIONS)
        map_fini(completions);
    uint64_t value = (uint64_t)place.path << 32 | place.site;
    if (value) {
        map_put(completions, completion_key(traced, cause, 0), value);
        map_put(completions, completion_key(traced, cause, walk->functions[caller]), value);
    }
    return place;
}

static enum cause open_cause(struct monitor *monitor, const struct stream *stream)
{
    return foci_kind(monitor, vector_last(&stream->stack.open)->region)->cause;
}

void search_take_sample(struct monitor *monitor, struct stream *stream, const struct walk *walk)
{
    if (!monitor->search || !stream->tid || stream->process->silent)
        return;
    size_t caller;
    enum cause open = open_cause(monitor, stream), call = find_call(monitor, walk, &caller);
    if (open != CAUSE_RUNNING || call)
        learn_wait(monitor, stream, walk, open != CAUSE_RUNNING ? open : call, caller);
    struct watched_thread *thread = observe_thread(stream);
    if (open != CAUSE_RUNNING || thread->samples.count >= MOST_SAMPLES)
        return;
    const struct task *task = stream->tasks.running;
    struct witness witness = {.task = task ? task->label.entry : 0,
                              .may_wait = call,
                              .ticks = (double)stream->sampler.period_ns *
                                       monitor->governor.ticks_per_ns};
    if (walk->count && walk->functions[0] != walk->call && walk->starts_in_function) {
        witness.place = place_in_walk(monitor, stream, walk, 0);
        counting_take_sample(monitor->search, stream, walk->functions[0]);
        witness.may_wait |= foci_kind(monitor, walk->functions[0])->is_openmp;
    } else {
        witness.place = (struct code_place){open_path(monitor, stream, NULL), 0, true};
    }
    vector_push(&thread->samples, witness);
}

static enum cause cause_of_system_call(long number, bool *has_descriptor)
{
    *has_descriptor = true;
    switch (number) {
    case SYS_read:
    case SYS_pread64:
    case SYS_readv:
    case SYS_preadv:
    case SYS_recvfrom:
    case SYS_recvmsg:
        return CAUSE_READ;
    case SYS_write:
    case SYS_pwrite64:
    case SYS_writev:
    case SYS_pwritev:
    case SYS_sendto:
    case SYS_sendmsg:
        return CAUSE_WRITE;
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_sync_file_range:
        return CAUSE_FILE;
    default:
        *has_descriptor = false;
    }
    switch (number) {
    case SYS_futex:
        return CAUSE_FUTEX;
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_accept:
    case SYS_accept4:
    case SYS_io_getevents:
    case SYS_io_uring_enter:
        return CAUSE_POLL;
    case SYS_wait4:
    case SYS_waitid:
    case -1: // stopped, or in a page fault
        return CAUSE_LEFT_OUT;
    default:
        return CAUSE_SLEEP;
    }
}

// Returns the system call's number and first argument, and false unless the thread is blocked.
static bool read_blocked(const struct stream *stream, struct timer_sample *sample, long *number,
                         uint64_t *argument)
{
    char text[256], again[sizeof text], *rest;
    snprintf(text, sizeof text, "/proc/%d/task/%u/syscall", stream->process->pid, stream->tid);
    WEFT_SCOPED(descriptor_drop) int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : pread(fd, text, sizeof text - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    *number = strtol(text, &rest, 10);
    if (rest == text)
        return false;
    *argument = strtoull(rest, NULL, 16);
    for (int i = 0; *number >= 0 && i < SYSCALL_ARGUMENTS; i++)
        strtoull(rest, &rest, 16);
    sample->registers = (struct frame_registers){.sp = strtoull(rest, &rest, 16)};
    sample->registers.pc = strtoull(rest, NULL, 16);
    // The copy ends early where the stack does.
    struct iovec here = {sample->bytes, sizeof sample->bytes};
    struct iovec there = {(void *)sample->registers.sp, sizeof sample->bytes};
    ssize_t copied = process_vm_readv((int)stream->tid, &here, 1, &there, 1, 0);
    bool has_stayed = pread(fd, again, sizeof again, 0) == length && !memcmp(text, again, length);
    sample->stack = (struct stack_copy){sample->registers.sp, copied > 0 && has_stayed ? copied : 0,
                                        sample->bytes};
    return true;
}

// The kernel does not tell a blocked thread's frame pointer. Where unwinding needs it, each word
// that could be a saved one is tried, and only a guess that leads to the thread's start is
// believed.
static void unwind_blocked(struct monitor *monitor, struct process *process,
                           struct timer_sample *sample, struct walk *walk)
{
    *walk = (struct walk){0};
    sample_unwind(monitor, process, sample, true, walk);
    struct stack_copy stack = sample->stack;
    size_t guesses = 0;
    for (size_t at = 0; !walk->whole && guesses < MOST_GUESSES && at + 16 <= stack.size; at += 8) {
        uint64_t words[2];
        memcpy(words, stack.bytes + at, sizeof words);
        const struct agent_place *agent = &process->agent;
        const struct module *module = modules_find(process, words[1]);
        bool returns =
            module ? binary_function_at(module->file->binary, words[1] - module->bias) >= 0
                   : words[1] - agent->thunks < (uint64_t)agent->thunk_count * agent->stride;
        if (!returns)
            continue;
        guesses++;
        struct walk guess = {0};
        sample->registers.fp = stack.address + at;
        sample_unwind(monitor, process, sample, true, &guess);
        if (guess.whole)
            *walk = guess;
    }
}

bool stacks_peek(struct monitor *monitor, struct stream *stream)
{
    struct timer_sample sample;
    long number;
    uint64_t argument;
    if (!read_blocked(stream, &sample, &number, &argument))
        return false;
    struct walk walk;
    unwind_blocked(monitor, stream->process, &sample, &walk);
    size_t caller;
    bool has_descriptor;
    enum cause open = open_cause(monitor, stream), call = find_call(monitor, &walk, &caller);
    enum cause cause = cause_of_system_call(number, &has_descriptor);
    if (call && cause != CAUSE_LEFT_OUT)
        cause = call;
    struct watched_thread *thread = observe_thread(stream);
    uint32_t object = has_descriptor && cause_hypothesis(cause) == HYPOTHESIS_IO &&
                              argument < OBJECT_IS_DESCRIPTOR
                          ? (uint32_t)argument | OBJECT_IS_DESCRIPTOR
                          : 0;
    if (object)
        thread->latest[cause].object = object;
    // Outside every module, it is the agent that waits for the monitor.
    if (open == CAUSE_LEFT_OUT ||
        !modules_find_sampled(monitor, stream->process, sample.registers.pc))
        cause = CAUSE_LEFT_OUT;
    thread->blocked =
        (struct blocked){cause, object, learn_wait(monitor, stream, &walk, cause, caller)};
    return true;
}

// Only a thread that has lately waited, and not for work, is worth the look.
void stacks_peek_at_some(struct monitor *monitor)
{
    struct search *search = monitor->search;
    size_t peeks = 0, visits = 0, units = monitor->living.count;
    for (size_t step = 0; step < units && peeks < STACKS_A_LOOK; step++) {
        struct process *process = monitor->living.items[(search->next_peek + step) % units];
        size_t count = process->silent ? 0 : process->streams.count;
        for (size_t i = 0; i < count && peeks < STACKS_A_LOOK && visits++ < MOST_VISITS; i++) {
            struct stream *stream = process->streams.items[(search->next_peek / units + i) % count];
            const struct watched_thread *thread = stream->searched;
            if (!stream->tid || !thread || !thread->has_waited)
                continue;
            stacks_peek(monitor, stream);
            peeks++;
        }
    }
    search->next_peek = hash_bits(clock_cycles(), 24);
}
