// The agent's start, before any constructor of the program, and the ways that a process ends or
// splits.
#include "agent/adapter.h"
#include "agent/link.h"
#include "agent/order/hook.h"
#include "agent/process/exec.h"
#include "agent/process/modules.h"
#include "agent/process/threads.h"
#include "agent/ring.h"

#include <sys/types.h>

RUNTIME(libc, .marker = "gnu_get_libc_version");
RUNTIME(loader, .marker = "_dl_debug_state");

extern char __libc_single_threaded __attribute__((weak));

// Weft adds two variables at the end of the environment; the loader obeys the last LD_PRELOAD.
// Their two pointers become an entry that readers of the auxiliary vector skip, so the program
// finds both its environment and that vector as they would have been.
static const char *take_session_variable(char **environment)
{
    size_t count = 0;
    const char *variable = NULL;
    for (; environment[count]; count++)
        if (text_after(environment[count], SESSION_VARIABLE "="))
            variable = environment[count];
    if (count >= 2 && environment[count - 1] == variable &&
        text_after(environment[count - 2], "LD_PRELOAD=")) {
        environment[count - 2] = NULL;
        environment[count - 1] = (char *)AT_IGNORE;
    }
    return variable;
}

__attribute__((constructor)) static void start_agent(int argc, char **argv, char **environment)
{
    (void)argc;
    uint64_t began = cpu_cycles();
    const char *variable = environment ? take_session_variable(environment) : NULL;
    if (!variable)
        return;
    uint64_t mask = signals_block();
    if (threads_init((uintptr_t)argv) &&
        link_open(text_after(variable, SESSION_VARIABLE "="), began)) {
        if (link_state.measured && thread_join(began))
            counters_init(began);
        // Only one library can ask to be first, and another one may have started threads.
        if (!&__libc_single_threaded || __libc_single_threaded)
            modules_start();
        else
            agent_note(true, "threads were running before Weft could start, so nothing was probed");
        order_start();
        ring_note_pause(began);
    }
    signals_restore(mask);
}

// A child that bypasses this hook joins at its first event, without its parent's open calls.
WRAPPER_WITH(libc, pid_t, _Fork, (void), .in_launchers = true)
{
    static _Atomic uint64_t forks;
    if (link_is_closed())
        return real__Fork();
    uint64_t token = atomic_fetch_add(&forks, 1) + 1;
    struct emit e;
    emit_begin(&e);
    emit_raw(&e, RAW_FORK, 0, token);
    emit_commit(&e);

    // The monitor must not take the run for finished if the parent exits before the child joins.
    atomic_fetch_add(&link_state.session->forks_pending, 1);
    pid_t pid = real__Fork();
    if (pid == 0) {
        uint64_t mask = signals_block();
        uint64_t began = cpu_cycles();
        if (link_join(token) && link_state.measured && !thread_self->ring && thread_join(began))
            ring_note_pause(began);
        signals_restore(mask);
    }
    if (pid <= 0)
        atomic_fetch_sub(&link_state.session->forks_pending, 1);
    return pid;
}

static void watch_exit(struct call *call)
{
    exec_set_ring_lent(false);
    // A vfork child that gives up writes to its parent's ring.
    if (!thread_is_recorded() || link_is_closed() || SYSCALL(gettid) != thread_self->tid)
        return;
    struct emit e;
    emit_begin(&e);
    emit_raw(&e, RAW_EXIT, 0, call_argument(call, 0) & 0xff);
    emit_commit(&e);
}
WATCHER(libc, _exit, watch_exit);

void agent_before_seccomp(void)
{
    if (link_is_closed())
        return;
    link_note_escape(ESCAPE_SECCOMP);
    uint64_t mask = signals_block();
    link_close();
    signals_restore(mask);
}
