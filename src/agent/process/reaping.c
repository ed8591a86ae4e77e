// Only a parent learns which signal killed its child, so launchers pass that on to the monitor.
#include "agent/adapter.h"
#include "agent/link.h"

#include <sys/wait.h>

// wait and waitpid come here too.
WRAPPER_WITH(libc, pid_t, wait4, (pid_t which, int *status, int options, void *usage),
             .in_launchers = true, .only_launchers = true)
{
    pid_t pid = real_wait4(which, status, options, usage);
    if (pid > 0 && status && WIFSIGNALED(*status) && !link_is_closed()) {
        struct session *session = link_state.session;
        uint32_t place = atomic_fetch_add(&session->reaped_count, 1) % SESSION_REAPED;
        session->reaped[place] = (uint64_t)pid << 32 | (uint32_t)*status;
    }
    return pid;
}
