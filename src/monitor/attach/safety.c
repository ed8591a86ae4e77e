// A signal handler's frames and those that it interrupted are judged apart, and all must pass.
//
// The C library's inner functions have no names, and a tail call can hide malloc's. So a thread
// that is inside the library passes only where it is known to hold nothing.
#include "monitor/attach/safety.h"

#include "monitor/attach/interrupted.h"
#include "protocol/x86_64/visit.h"

#include <errno.h>
#include <linux/rseq.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#define SYSCALL_CODE 0x050f

static const char *const locking_words[] = {
    "alloc",      "free",         "memalign",       "mallinfo",
    "mallopt",    "fork",         "pthread_create", "lock_wait_private",
    "dl_iterate", "operator new", "setxid",         "operator delete"};
static const char *const signalling_words[] = {"raise", "kill", "sigqueue", "sigprocmask",
                                               "sigmask"};

// Calls that take long without sleeping, and that no allocator makes.
static const long plain_calls[] = {SYS_read,       SYS_write,       SYS_readv,
                                   SYS_writev,     SYS_pread64,     SYS_pwrite64,
                                   SYS_poll,       SYS_ppoll,       SYS_select,
                                   SYS_pselect6,   SYS_sendto,      SYS_recvfrom,
                                   SYS_sendmsg,    SYS_recvmsg,     SYS_sendfile,
                                   SYS_fsync,      SYS_fdatasync,   SYS_sched_yield,
                                   SYS_epoll_wait, SYS_epoll_pwait, SYS_clock_nanosleep,
                                   SYS_wait4,      SYS_accept};

static bool is_plain_call(uint64_t number)
{
    for (size_t i = 0; i < COUNT_OF(plain_calls); i++)
        if ((uint64_t)plain_calls[i] == number)
            return true;
    return false;
}

static bool has_word(const char *name, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasestr(name, words[i]))
            return true;
    return false;
}

// The first module that defines malloc is the one that the loader calls.
static const struct target_module *find_allocator(const struct target *target)
{
    VECTOR_EACH (module, &target->modules)
        if (module->file && target_symbol(module, "malloc"))
            return module;
    return target->libc;
}

static bool has_syscall_at(const struct target *target, uint64_t address)
{
    return (uint16_t)target_word(target, address) == SYSCALL_CODE;
}

static bool is_in_call(const struct target *target, const struct halted *thread,
                       const struct walk_frame *frame, bool by_signal)
{
    if (!by_signal)
        return interrupted_restarts(&thread->regs) || is_plain_call(thread->regs.orig_rax);
    return (has_syscall_at(target, frame->pc - SYSCALL_BYTES) && frame->rax == (uint64_t)-EINTR) ||
           (has_syscall_at(target, frame->pc) &&
            (is_plain_call(frame->rax) || frame->rax == SYS_futex));
}

// Says what the frames from `first` up to `end` are in the middle of, or NULL.
static const char *find_hazard(const struct target *target, const struct walk_frame *first,
                               const struct walk_frame *end, bool in_call, enum visit_need need)
{
    if (target->agent && first->module == target->agent &&
        first->pc - target_symbol(target->agent, NAP_SYMBOL) >= NAP_BYTES)
        return "Weft's agent";
    const struct target_module *allocator = find_allocator(target);
    bool sends_signal = false;
    for (const struct walk_frame *frame = first; frame < end; frame++) {
        // A constructor that waits may load a library too.
        if (frame->module == target->loader && (!in_call || first->module == target->loader))
            return "the loader";
        if (need == NEEDS_AGENT || (frame->module != target->libc && frame->module != allocator))
            continue;
        char name[BINARY_NAME_MAX];
        walk_name(frame, name);
        bool is_library = frame->module != target->libc && frame->module != target->modules.items;
        if (is_library || has_word(name, locking_words, COUNT_OF(locking_words)))
            return "the allocator, fork or pthread_create";
        sends_signal |= has_word(name, signalling_words, COUNT_OF(signalling_words));
    }
    if (need == NEEDS_AGENT || first->module != target->libc || in_call || sends_signal)
        return NULL;
    bool is_leaf = first->slot == first->sp && first + 1 < end && first[1].module != target->libc;
    return is_leaf ? NULL : "the C library";
}

// The kernel would no longer know that it has to abort the sequence.
static bool is_in_restartable_sequence(const struct target *target, const struct halted *thread)
{
    struct __ptrace_rseq_configuration area = {0};
    struct rseq_cs sequence;
    ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof area, &area);
    return area.rseq_abi_pointer &&
           target_read(target,
                       target_word(target, area.rseq_abi_pointer + offsetof(struct rseq, rseq_cs)),
                       &sequence, sizeof sequence) &&
           thread->regs.rip - sequence.start_ip < sequence.post_commit_offset;
}

// A goroutine's stack has no room to spare, and a raw clone has no C library.
static bool is_ordinary(const struct target *target, const struct halted *thread,
                        const struct walk_frame *innermost)
{
    if (!thread->regs.fs_base || target_word(target, thread->regs.fs_base) != thread->regs.fs_base)
        return false;
    if (!innermost->module || !binary_info(innermost->module->binary)->go)
        return true;
    const struct mapping *stack = target_mapping_at(target, thread->regs.rsp);
    return stack && (stack == target_mapping_at(target, thread->regs.fs_base) ||
                     !strcmp(stack->path, "[stack]"));
}

enum step safety_check(const struct target *target, const struct halted *thread,
                       enum visit_need need, struct target_module **cold, struct weft_error *err)
{
    WEFT_SCOPED(walk_fini) struct walk walk = walk_thread(target, thread);
    WEFT_SCOPED(loader_view_fini) struct loader_view loader = target_ask_loader(target);
    *cold = walk.cold;
    const struct walk_frame *frames = walk.frames.items;
    const char *hazard = NULL;
    if (loader.is_adding || loader.is_removing)
        hazard = "the loader";
    else if (walk.cold || is_in_restartable_sequence(target, thread) ||
             !is_ordinary(target, thread, frames))
        hazard = "code that cannot be interrupted";
    for (size_t first = 0, end; !hazard && first < walk.frames.count; first = end) {
        for (end = first + 1; end < walk.frames.count && !frames[end].was_interrupted;)
            end++;
        hazard = find_hazard(target, frames + first, frames + end,
                             is_in_call(target, thread, frames + first, first), need);
    }
    return hazard ? step_again(err,
                               "no thread came to a point where the agent can be loaded; the "
                               "last was inside %s",
                               hazard)
                  : STEP_DONE;
}
