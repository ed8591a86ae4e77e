#include "monitor/attach/halt.h"

#include "monitor/attach/interrupted.h"
#include "monitor/procfs.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

// A thread must get a CPU to stop, and those that have stopped wait for it.
#define PATIENCE_NS (200 * MILLISECONDS)
#define POLL_NS 10000
#define POLLS_BEFORE_DOUBT 64

// A thread can only be let go once it has stopped.
struct overdue {
    int pid, tid;
};
static VECTOR(struct overdue) overdue;

void halt_nap(uint64_t ns)
{
    int slack = prctl(PR_GET_TIMERSLACK);
    prctl(PR_SET_TIMERSLACK, 1);
    nanosleep(&(struct timespec){.tv_nsec = (long)ns}, NULL);
    prctl(PR_SET_TIMERSLACK, slack);
}

// A stop is never collected: that would make the kernel forget its signal if the monitor died.
static void look(int pid, struct halted *thread, bool wants_stop)
{
    siginfo_t news = {0};
    int flags = WEXITED | WSTOPPED | WNOHANG | __WALL;
    thread->has_gone = waitid(P_PID, (id_t)thread->tid, &news, flags | WNOWAIT) != 0;
    if (!news.si_pid)
        return;
    if (news.si_code != CLD_TRAPPED && news.si_code != CLD_STOPPED) {
        thread->has_gone = true;
        if (thread->tid != pid || procfs_stat_field(pid, PROCFS_PARENT) != getpid())
            waitid(P_PID, (id_t)thread->tid, &news, flags); // which passes it to its parent
        return;
    }
    bool is_signal = news.si_status >> 8 != PTRACE_EVENT_STOP;
    thread->is_stopped = wants_stop && !is_signal;
    if (thread->is_stopped)
        return;
    if (wants_stop) // this stop has used up the request
        ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
    ptrace(PTRACE_CONT, thread->tid, 0, is_signal ? news.si_status & 0x7f : 0);
}

static void take_registers(struct halted *thread)
{
    if (ptrace(PTRACE_GETREGS, thread->tid, 0, &thread->actual))
        thread->is_stopped = false; // it has been killed
}

static void let_go(const struct target *target, struct halted *thread)
{
    if (target)
        interrupted_resume(target, thread);
    if (memcmp(&thread->regs, &thread->actual, sizeof thread->regs) != 0)
        ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->regs);
    if (!ptrace(PTRACE_DETACH, thread->tid, 0, 0))
        return;
    thread->is_stopped = false;
}

// True once the thread has stopped or gone.
static bool await(const struct target *target, int pid, struct halted *thread, bool in_doubt)
{
    if (thread->is_stopped || thread->has_gone)
        return true;
    look(pid, thread, true);
    if (thread->is_stopped)
        take_registers(thread);
    if (thread->is_stopped)
        interrupted_settle(target, thread);
    // The end of a main thread is not reported while the others live.
    else if (in_doubt && thread->tid == pid && target_thread_state(pid, pid) == 'Z')
        return true;
    return thread->is_stopped || thread->has_gone;
}

bool halt_tend_overdue(void)
{
    size_t kept = 0;
    VECTOR_EACH (each, &overdue) {
        struct halted thread = {.tid = each->tid};
        await(NULL, each->pid, &thread, false);
        if (thread.is_stopped)
            let_go(NULL, &thread);
        if (!thread.is_stopped && !thread.has_gone)
            overdue.items[kept++] = *each;
    }
    overdue.count = kept;
    VECTOR_EACH (each, &overdue)
        if (target_thread_state(each->pid, each->tid) != 'Z')
            return true;
    return false;
}

static enum step blame_sleeper(int tid, struct weft_error *err)
{
    return step_again(err,
                      "its thread %d does not stop; it may be waiting for a disk, a file server "
                      "or a vfork child",
                      tid);
}

static enum step await_all(struct halt *halt, size_t first, size_t end, struct weft_error *err)
{
    uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
    for (unsigned polls = 1;; polls++) {
        int slowest = 0;
        for (struct halted *thread = halt->threads.items + first;
             thread < halt->threads.items + end; thread++)
            if (!await(halt->target, halt->target->pid, thread, polls % POLLS_BEFORE_DOUBT == 0))
                slowest = thread->tid;
        if (!slowest)
            return STEP_DONE;
        if (clock_ns(CLOCK_MONOTONIC) > deadline_ns)
            return blame_sleeper(slowest, err);
        halt_nap(POLL_NS);
    }
}

static enum step seize(struct halt *halt, struct halted thread, struct weft_error *err)
{
    if (!ptrace(PTRACE_SEIZE, thread.tid, 0, 0)) {
        ptrace(PTRACE_INTERRUPT, thread.tid, 0, 0);
        vector_push(&halt->threads, thread);
        return STEP_DONE;
    }
    int cause = errno;
    char state = target_thread_state(halt->target->pid, thread.tid);
    if (cause == ESRCH || !state || state == 'Z' || state == 'X')
        return STEP_DONE;
    return step_again(err, "ptrace refuses its thread %d (%s); is a debugger on that thread?",
                      thread.tid, strerror(cause));
}

static enum step check_overdue(const struct halt *halt, struct weft_error *err)
{
    halt_tend_overdue();
    VECTOR_EACH (each, &overdue)
        if (each->pid == halt->target->pid && target_thread_state(each->pid, each->tid) != 'Z')
            return blame_sleeper(each->tid, err);
    return STEP_DONE;
}

static enum step conclude(struct halt *halt, enum step step, struct weft_error *err)
{
    if (step != STEP_DONE)
        return step;
    size_t kept = 0;
    VECTOR_EACH (thread, &halt->threads)
        if (thread->is_stopped)
            halt->threads.items[kept++] = *thread;
        else if (!thread->has_gone)
            vector_push(&overdue, (struct overdue){halt->target->pid, thread->tid});
    halt->threads.count = kept;
    return kept && !target_is_gone(halt->target) ? STEP_DONE : step_again(err, "it is ending");
}

enum step halt_one(struct halt *halt, int tid, struct weft_error *err)
{
    struct halted thread = {.tid = tid};
    interrupted_look(halt->target, &thread);
    enum step step = seize(halt, thread, err);
    return conclude(halt, step == STEP_DONE ? await_all(halt, 0, halt->threads.count, err) : step,
                    err);
}

// Those that are likely to be slow or many go first, while the busy ones still run.
static enum step halt_listed(struct halt *halt, struct map *seen, struct weft_error *err)
{
    struct id_list tids = target_list_threads(halt->target->pid);
    VECTOR(struct halted) waves[2] = {0};
    VECTOR_EACH (tid, &tids) {
        struct halted thread = {.tid = (int)*tid};
        if (map_get(seen, *tid))
            continue;
        map_put(seen, *tid, 1);
        size_t wave = !interrupted_look(halt->target, &thread);
        vector_push(&waves[wave], thread);
    }
    vector_fini(&tids);
    enum step step = STEP_DONE;
    for (size_t wave = 0; wave < COUNT_OF(waves); wave++) {
        size_t first = halt->threads.count;
        halt->began_cycles = halt->began_cycles || !wave ? halt->began_cycles : clock_cycles();
        VECTOR_EACH (thread, &waves[wave])
            step = step == STEP_DONE ? seize(halt, *thread, err) : step;
        step = step == STEP_DONE ? await_all(halt, first, halt->threads.count, err) : step;
        vector_fini(&waves[wave]);
    }
    return step;
}

enum step halt_all(struct halt *halt, struct weft_error *err)
{
    enum step step = check_overdue(halt, err);
    struct map seen = {0};
    // Only a listing that was made with all known threads stopped is whole.
    for (size_t before = SIZE_MAX; step == STEP_DONE && seen.count != before;) {
        before = seen.count;
        step = halt_listed(halt, &seen, err);
    }
    map_fini(&seen);
    return conclude(halt, step, err);
}

void halt_release(struct halt *halt)
{
    for (size_t i = halt->threads.count; i--;) {
        struct halted *thread = &halt->threads.items[i];
        if (thread->is_stopped)
            let_go(halt->target, thread);
        if (!thread->is_stopped && !thread->has_gone)
            vector_push(&overdue, (struct overdue){halt->target->pid, thread->tid});
    }
    vector_fini(&halt->threads);
}

bool halt_keep_running(const struct target *target, struct halted *thread)
{
    look(target->pid, thread, false);
    return !thread->has_gone;
}

bool halt_again(const struct target *target, struct halted *thread)
{
    ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
    uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
    for (look(target->pid, thread, true);
         !thread->is_stopped && !thread->has_gone && clock_ns(CLOCK_MONOTONIC) < deadline_ns;
         look(target->pid, thread, true))
        halt_nap(POLL_NS);
    if (thread->is_stopped)
        take_registers(thread);
    return thread->is_stopped;
}
