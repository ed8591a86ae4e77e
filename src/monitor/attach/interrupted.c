#include "monitor/attach/interrupted.h"

#include "monitor/procfs.h"
#include "protocol/x86_64/visit.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// The kernel's own results for an interrupted call, which only a tracer sees.
enum {
    RESTART_IF_ASKED = 512,
    RESTART_ALWAYS = 513,
    RESTART_UNLESS_HANDLED = 514,
    RESTART_FROM_NOTE = 516,
};

#define PROCFS_CPU 39
#define RED_ZONE_BYTES 128
#define SECOND_NS (1000 * MILLISECONDS)
#define REGISTER(name) offsetof(struct user_regs_struct, name)

// The calls of signal(7) that a stop ends with EINTR. Those on sockets do so under a time-out.
static const struct fragile_call {
    long number;
    enum {
        NO_TIMEOUT,
        TIMEOUT_MS,
        TIMEOUT_POINTER,
    } timeout;
    size_t at;
} fragile_calls[] = {
    {SYS_epoll_wait, TIMEOUT_MS, REGISTER(r10)},
    {SYS_epoll_pwait, TIMEOUT_MS, REGISTER(r10)},
    {SYS_epoll_pwait2, TIMEOUT_POINTER, REGISTER(r10)},
    {SYS_rt_sigtimedwait, TIMEOUT_POINTER, REGISTER(rdx)},
    {SYS_semtimedop, TIMEOUT_POINTER, REGISTER(r10)},
    {SYS_io_getevents, TIMEOUT_POINTER, REGISTER(r8)},
    {.number = SYS_semop},
    {.number = SYS_io_uring_enter},
    {.number = SYS_read},
    {.number = SYS_readv},
    {.number = SYS_write},
    {.number = SYS_writev},
    {.number = SYS_accept},
    {.number = SYS_accept4},
    {.number = SYS_connect},
    {.number = SYS_recvfrom},
    {.number = SYS_recvmsg},
    {.number = SYS_recvmmsg},
    {.number = SYS_sendto},
    {.number = SYS_sendmsg},
    {.number = SYS_sendmmsg},
    {.number = SYS_sendfile},
    {.number = SYS_splice},
};

static const struct fragile_call *find_fragile(uint64_t number)
{
    for (size_t i = 0; i < COUNT_OF(fragile_calls); i++)
        if ((uint64_t)fragile_calls[i].number == number)
            return &fragile_calls[i];
    return NULL;
}

bool interrupted_restarts(const struct user_regs_struct *regs)
{
    uint64_t code = -regs->rax;
    return (int64_t)regs->orig_rax >= 0 &&
           (code == RESTART_IF_ASKED || code == RESTART_ALWAYS || code == RESTART_UNLESS_HANDLED ||
            code == RESTART_FROM_NOTE);
}

struct user_regs_struct interrupted_rewound(struct user_regs_struct regs)
{
    if (interrupted_restarts(&regs)) {
        regs.rax = -regs.rax == RESTART_FROM_NOTE ? SYS_restart_syscall : regs.orig_rax;
        regs.rip -= SYSCALL_BYTES;
    }
    return regs;
}

struct schedule_note {
    double last_ran_ms; // on its CPU's own clock
    uint64_t sleeps;
};

static const char *value_after(const struct buffer *text, const char *name)
{
    const char *line = strstr((char *)text->items, name), *colon = line ? strchr(line, ':') : NULL;
    return colon ? colon + 1 : "";
}

static struct schedule_note read_schedule(int pid, int tid)
{
    char name[32];
    snprintf(name, sizeof name, "task/%d/sched", tid);
    WEFT_SCOPED(buffer_fini) struct buffer text = procfs_read(pid, name);
    return (struct schedule_note){
        strtod(value_after(&text, "\nse.exec_start"), NULL),
        strtoull(value_after(&text, "\nnr_voluntary_switches"), NULL, 10)};
}

// The scheduler's clocks leave out stolen time, so each CPU's can only be read on that CPU. Such
// time makes a sleep seem shorter, and so a time-out late, never early.
static double cpu_clock_ms(long cpu)
{
    cpu_set_t allowed, one;
    CPU_ZERO(&one);
    if (cpu < 0 || cpu >= CPU_SETSIZE || sched_getaffinity(0, sizeof allowed, &allowed))
        return 0;
    CPU_SET(cpu, &one);
    if (sched_setaffinity(0, sizeof one, &one))
        return 0;
    clock_ns(CLOCK_THREAD_CPUTIME_ID); // which brings this thread's figures up to date
    double now_ms = read_schedule(getpid(), gettid()).last_ran_ms;
    sched_setaffinity(0, sizeof allowed, &allowed);
    return now_ms;
}

bool interrupted_look(const struct target *target, struct halted *thread)
{
    char name[32];
    snprintf(name, sizeof name, "task/%d/syscall", thread->tid);
    WEFT_SCOPED(buffer_fini) struct buffer text = procfs_read(target->pid, name);
    char *end;
    long number = strtol((char *)text.items, &end, 10);
    if (end == (char *)text.items) // "running"
        return false;
    const struct fragile_call *call = find_fragile((uint64_t)number);
    if (!call || call->timeout == NO_TIMEOUT)
        return true;
    struct schedule_note note = read_schedule(target->pid, thread->tid);
    snprintf(name, sizeof name, "task/%d/stat", thread->tid);
    double now_ms = cpu_clock_ms(procfs_field(target->pid, name, PROCFS_CPU));
    if (note.last_ran_ms > 0 && now_ms > note.last_ran_ms) {
        thread->asleep_since_ns =
            clock_ns(CLOCK_MONOTONIC) - (uint64_t)((now_ms - note.last_ran_ms) * MILLISECONDS);
        thread->sleeps = note.sleeps;
    }
    return true;
}

static uint64_t find_sequel(const struct target *target)
{
    return target ? target_symbol(target->agent, SEQUEL_SYMBOL) : 0;
}

// Makes it look as if the first part of the transfer had got this far.
static void leave_sequel(const struct target *target, struct user_regs_struct *regs)
{
    struct sequel sequel;
    if (!target_read(target, regs->rsp, &sequel, offsetof(struct sequel, pieces)))
        return;
    regs->rax = sequel.done + ((int64_t)regs->rax > 0 ? regs->rax : 0);
    regs->rsi = sequel.rsi;
    regs->rdx = sequel.rdx;
    regs->r10 = sequel.r10;
    regs->r8 = sequel.r8;
    regs->r9 = sequel.r9;
    regs->eflags = sequel.flags;
    regs->rip = sequel.rip;
    regs->rsp += sizeof sequel;
}

void interrupted_settle(const struct target *target, struct halted *thread)
{
    const struct fragile_call *call = find_fragile(thread->actual.orig_rax);
    if (call && thread->actual.rax == (uint64_t)-EINTR) {
        thread->actual.rax = (uint64_t)-RESTART_UNLESS_HANDLED;
        ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->actual);
    }
    thread->regs = thread->actual;
    if (!target || !call)
        return;
    if (thread->regs.rip == find_sequel(target) + SYSCALL_BYTES)
        leave_sequel(target, &thread->regs);
    // The stop is one more sleep. With any other count, this is no longer the call that was seen.
    if (!thread->asleep_since_ns ||
        read_schedule(target->pid, thread->tid).sleeps != thread->sleeps + 1)
        thread->asleep_since_ns = clock_ns(CLOCK_MONOTONIC);
}

// The C library's wrappers use neither the register again, nor the far end of their red zone.
static void shorten_timeout(const struct target *target, struct halted *thread,
                            const struct fragile_call *call)
{
    const struct target_module *module = target_module_at(target, thread->regs.rip);
    const struct mapping *mapping = target_mapping_at(target, thread->regs.rip);
    bool is_in_stub = target->agent && !module && (!mapping || !*mapping->path);
    if (module != target->libc && !is_in_stub)
        return;
    uint64_t slept_ns = clock_ns(CLOCK_MONOTONIC) - thread->asleep_since_ns;
    unsigned long long *argument = (void *)((char *)&thread->regs + call->at);
    struct timespec left;
    if (call->timeout == TIMEOUT_MS && (int)*argument > 0) {
        int64_t left_ms = (int)*argument - (int64_t)(slept_ns / MILLISECONDS);
        *argument = left_ms > 0 ? left_ms : 0;
    } else if (call->timeout == TIMEOUT_POINTER && *argument &&
               target_read(target, *argument, &left, sizeof left)) {
        left.tv_sec -= (time_t)(slept_ns / SECOND_NS);
        left.tv_nsec -= (long)(slept_ns % SECOND_NS);
        if (left.tv_nsec < 0)
            left = (struct timespec){left.tv_sec - 1, left.tv_nsec + (long)SECOND_NS};
        left = left.tv_sec < 0 ? (struct timespec){0} : left;
        if (target_write(target, thread->regs.rsp - RED_ZONE_BYTES, &left, sizeof left))
            *argument = thread->regs.rsp - RED_ZONE_BYTES;
    }
}

// The kind of file, or 0.
static mode_t file_type(const struct halted *thread, uint64_t fd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", thread->tid, (int)fd);
    struct stat status;
    return stat(path, &status) ? 0 : status.st_mode & S_IFMT;
}

// Only there does a stop cut a transfer short. Going on after a short one for another reason just
// meets that reason again. But sendfile and splice give a pipe only what fits.
static bool may_block(const struct halted *thread)
{
    const struct user_regs_struct *regs = &thread->regs;
    mode_t type = file_type(thread, regs->orig_rax == SYS_splice ? regs->rdx : regs->rdi);
    if (regs->orig_rax == SYS_splice || regs->orig_rax == SYS_sendfile)
        return type == S_IFSOCK;
    return type && type != S_IFREG && type != S_IFBLK;
}

// Fills in the pieces that have yet to be moved, and returns how many there are.
static size_t find_rest(const struct target *target, uint64_t pieces_at, size_t pieces,
                        struct sequel *sequel)
{
    size_t count = 0;
    uint64_t skip = sequel->done;
    struct iovec piece;
    for (size_t i = 0; i < pieces && i < IOV_MAX && count < SEQUEL_PIECES &&
                       target_read(target, pieces_at + i * sizeof piece, &piece, sizeof piece);
         i++) {
        if (piece.iov_len > skip)
            sequel->pieces[count++] =
                (struct iovec){(char *)piece.iov_base + skip, piece.iov_len - skip};
        skip -= skip < piece.iov_len ? skip : piece.iov_len;
    }
    return count;
}

// A datagram is whole, whatever its size.
static bool wants_all(const struct target *target, const struct halted *thread)
{
    if (!(thread->regs.r10 & MSG_WAITALL) || thread->regs.r10 & (MSG_PEEK | MSG_DONTWAIT))
        return false;
    WEFT_SCOPED(descriptor_drop) int process = (int)syscall(SYS_pidfd_open, target->pid, 0);
    WEFT_SCOPED(descriptor_drop)
    int fd = (int)syscall(SYS_pidfd_getfd, process, (int)thread->regs.rdi, 0);
    int type = 0;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_STREAM;
}

static bool take_off(unsigned long long *bytes, uint64_t done)
{
    *bytes = done < *bytes ? *bytes - done : 0;
    return *bytes;
}

// Changes the arguments to those for the rest of the transfer. False if there is none.
static bool ask_for_rest(const struct target *target, const struct halted *thread,
                         struct user_regs_struct *regs, struct sequel *sequel)
{
    uint64_t pieces_at = regs->rsp + offsetof(struct sequel, pieces);
    struct msghdr whole = {0};
    switch (regs->orig_rax) {
    case SYS_write:
    case SYS_sendto:
    case SYS_recvfrom:
        regs->rsi += sequel->done;
        return take_off(&regs->rdx, sequel->done) &&
               (regs->orig_rax != SYS_recvfrom || wants_all(target, thread));
    case SYS_writev:
        regs->rdx = find_rest(target, regs->rsi, regs->rdx, sequel);
        regs->rsi = pieces_at;
        return regs->rdx;
    case SYS_sendmsg: // its control data went with the first part
        target_read(target, regs->rsi, &whole, sizeof whole);
        sequel->message.msg_iov = (struct iovec *)pieces_at;
        sequel->message.msg_iovlen =
            find_rest(target, (uintptr_t)whole.msg_iov, whole.msg_iovlen, sequel);
        regs->rsi = regs->rsp + offsetof(struct sequel, message);
        return sequel->message.msg_iovlen;
    case SYS_sendfile:
        return take_off(&regs->r10, sequel->done);
    case SYS_splice: // which waits for the socket, but not for more to come into the pipe
        regs->r9 |= SPLICE_F_NONBLOCK;
        return take_off(&regs->r8, sequel->done);
    default:
        return false;
    }
}

static void enter_sequel(const struct target *target, struct halted *thread)
{
    struct user_regs_struct regs = thread->regs;
    struct sequel sequel = {regs.rax, regs.rsi, regs.rdx,    regs.r10,
                            regs.r8,  regs.r9,  regs.eflags, .rip = regs.rip};
    regs.rsp -= sizeof sequel;
    regs.rax = (uint64_t)-RESTART_UNLESS_HANDLED;
    regs.rip = find_sequel(target) + SYSCALL_BYTES;
    if (regs.rip != SYSCALL_BYTES && ask_for_rest(target, thread, &regs, &sequel) &&
        may_block(thread) &&
        target_write(target, regs.rsp, &sequel, offsetof(struct sequel, red_zone)))
        thread->regs = regs;
}

void interrupted_resume(const struct target *target, struct halted *thread)
{
    const struct fragile_call *call = find_fragile(thread->regs.orig_rax);
    if (call && call->timeout != NO_TIMEOUT && interrupted_restarts(&thread->regs))
        shorten_timeout(target, thread, call);
    else if (call && (int64_t)thread->regs.rax > 0)
        enter_sequel(target, thread);
}
