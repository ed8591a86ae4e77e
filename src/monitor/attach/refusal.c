#include "monitor/attach/refusal.h"

#include "monitor/machine.h"
#include "monitor/procfs.h"
#include "monitor/program.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define VALUE_BYTES 96
#define SECCOMP_STRICT 1

static const char *status_text(int pid, const char *name, char value[VALUE_BYTES])
{
    WEFT_SCOPED(buffer_fini) struct buffer text = procfs_read(pid, "status");
    WEFT_SCOPED(memory_drop) char *label = memory_printf("\n%s:\t", name);
    const char *at = strstr((char *)text.items, label);
    at = at ? at + strlen(label) : "";
    snprintf(value, VALUE_BYTES, "%.*s", (int)strcspn(at, "\n"), at);
    return value;
}

long refusal_status_number(int pid, const char *name)
{
    char value[VALUE_BYTES];
    return *status_text(pid, name, value) ? strtol(value, NULL, 10) : -1;
}

static bool has_own(int pid, const char *name)
{
    char theirs[VALUE_BYTES], own[VALUE_BYTES];
    return !strcmp(status_text(pid, name, theirs), status_text(getpid(), name, own));
}

bool refusal_is_peer(int pid)
{
    return has_own(pid, "Uid") && has_own(pid, "Gid") && has_own(pid, "CapEff");
}

void refusal_explain(const struct ptrace_facts *facts, int cause, struct weft_error *err)
{
    const struct passwd *owner = facts->is_same_user ? NULL : getpwuid(facts->user);
    WEFT_SCOPED(memory_drop)
    char *user = owner ? memory_text(owner->pw_name) : memory_printf("%u", facts->user);
    bool is_plain = !facts->may_trace_anyone;
    if (facts->yama >= 3)
        error_set(err, WEFT_ERR_SYSTEM,
                  "Yama forbids all tracing until the next boot (kernel.yama.ptrace_scope is 3); "
                  "start the program with weft run");
    else if (is_plain && !facts->is_same_user)
        error_set(
            err, WEFT_ERR_SYSTEM,
            "it belongs to another user or group (user %s); run weft as that user, or with sudo",
            user);
    else if (is_plain && !facts->is_dumpable)
        error_set(err, WEFT_ERR_SYSTEM,
                  "it is not dumpable, as after setuid or prctl(PR_SET_DUMPABLE, 0); run weft with "
                  "sudo");
    else if (is_plain && facts->yama)
        error_set(err, WEFT_ERR_SYSTEM,
                  "Yama restricts tracing (kernel.yama.ptrace_scope is %d); run weft with sudo, or "
                  "allow it with: sudo sysctl kernel.yama.ptrace_scope=0%s",
                  facts->yama,
                  facts->yama == 1 ? ". A program under weft run --paused needs neither for weft "
                                     "control --start"
                                   : "");
    else
        error_set(
            err, WEFT_ERR_SYSTEM,
            "the kernel refuses ptrace (%s); it may have capabilities that weft lacks, or "
            "AppArmor, SELinux or a container may forbid it. Try sudo, or --cap-add=SYS_PTRACE",
            strerror(cause));
}

static bool stat_of(int pid, const char *name, struct stat *status)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("/proc/%d/%s", pid, name);
    return !stat(path, status);
}

static struct ptrace_facts gather_facts(int pid)
{
    char line[VALUE_BYTES] = "";
    struct ptrace_facts facts = {.user = (unsigned)refusal_status_number(pid, "Uid"),
                                 .is_same_user = has_own(pid, "Uid") && has_own(pid, "Gid")};
    machine_read_line("/proc/sys/kernel/yama/ptrace_scope", line, sizeof line);
    facts.yama = (int)strtol(line, NULL, 10);
    facts.may_trace_anyone =
        strtoull(status_text(getpid(), "CapEff", line), NULL, 16) >> CAP_SYS_PTRACE & 1;
    struct stat memory; // which the kernel gives to root once a process is not dumpable
    facts.is_dumpable = stat_of(pid, "mem", &memory) && memory.st_uid == facts.user;
    return facts;
}

static enum step check_program(const struct target *target, struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("/proc/%d/exe", target->tid);
    struct binary *program;
    struct weft_error unread;
    if (!binary_open(open(path, O_RDONLY | O_CLOEXEC), path, &program, &unread))
        return step_failed(err, "its program cannot be read; run weft with sudo");
    const char *obstacle = program_obstacle_in(binary_info(program));
    binary_free(program);
    return obstacle ? step_failed(err,
                                  "it %s, so it cannot load Weft's agent; build it for x86-64 and "
                                  "link it dynamically to glibc",
                                  obstacle)
                    : STEP_DONE;
}

static enum step check_surroundings(const struct target *target, struct weft_error *err)
{
    int pid = target->tid;
    struct stat theirs, own;
    if (stat_of(pid, "ns/pid", &theirs) &&
        theirs.st_ino != target->monitor->shared.session->pid_namespace)
        return step_failed(err,
                           "it is in another PID namespace, such as a container's; run weft in "
                           "there, as with: nsenter --all --target %d",
                           target->pid);
    WEFT_SCOPED(memory_drop) char *agent = memory_printf("root%s", target->monitor->agent_path);
    if (!stat_of(pid, agent, &theirs) || fstat(target->monitor->agent_fd, &own) ||
        theirs.st_ino != own.st_ino)
        return step_failed(err,
                           "it has another root or mount namespace, which lacks %s; mount Weft's "
                           "folder there, or run a weft that is inside",
                           target->monitor->agent_path);
    // A container's filter is on weft too, and so is known to allow what the agent does.
    if (refusal_status_number(pid, "Seccomp") == SECCOMP_STRICT ||
        refusal_status_number(pid, "Seccomp") > refusal_status_number(getpid(), "Seccomp") ||
        refusal_status_number(pid, "Seccomp_filters") >
            refusal_status_number(getpid(), "Seccomp_filters"))
        return step_failed(err,
                           "it has a seccomp filter, which might kill it for the agent's system "
                           "calls; start it without its sandbox");
    char features[VALUE_BYTES];
    if (strstr(status_text(pid, "x86_Thread_features", features), "shstk"))
        return step_failed(err,
                           "it has a shadow stack, which Weft's probes would violate; start it "
                           "with GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK");
    return check_program(target, err);
}

static enum step open_alone(struct target *target, struct monitor *monitor, int pid,
                            struct weft_error *err)
{
    if (!target_open(target, monitor, pid)) {
        int cause = errno;
        if (cause != EACCES && cause != EPERM)
            return step_failed(err, "it has ended, or is a kernel thread");
        struct ptrace_facts facts = gather_facts(pid);
        refusal_explain(&facts, cause, err);
        return STEP_FAILED;
    }
    if (target_is_gone(target))
        return step_failed(err, "it has ended, or is a kernel thread");
    if (flock(target->memory_fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return step_again(err, "another weft is attached to it; stop that one first");
    long tracer = refusal_status_number(target->tid, "TracerPid");
    if (tracer > 0 && tracer != getpid()) {
        WEFT_SCOPED(memory_drop) char *name = procfs_name((int)tracer);
        return step_failed(err,
                           "a debugger or tracer is already attached to it (%s, process %ld); "
                           "detach that first",
                           name, tracer);
    }
    return check_surroundings(target, err);
}

enum step refusal_open(struct target *target, struct monitor *monitor, int pid,
                       struct weft_error *err)
{
    enum step step = open_alone(target, monitor, pid, err);
    if (step != STEP_DONE)
        target_close(target);
    return step;
}
