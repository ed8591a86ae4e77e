#include "monitor/endings.h"

#include "monitor/process.h"
#include "monitor/procfs.h"

#include <sys/ioctl.h>
#include <sys/wait.h>

#define MAX_UNEXPLAINED 4096

// The first version of the kernel's struct pidfd_info. Linux 6.15 added the status.
struct exit_question {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t status;
};
#define ASK_PIDFD _IOWR(0xff, 11, struct exit_question)
#define ASK_FOR_EXIT 8

bool endings_ask_kernel(const struct process *process, int *status)
{
    // The first answers until the process is reaped, and the second from then on.
    long zombie = procfs_stat_field(process->pid, PROCFS_EXIT_STATUS);
    struct exit_question question = {.mask = ASK_FOR_EXIT};
    bool reaped = !ioctl(process->pidfd, ASK_PIDFD, &question) && question.mask & ASK_FOR_EXIT;
    *status = reaped ? question.status : (int)zombie;
    return reaped || zombie > 0; // 0 is also what /proc shows to those who may not know
}

void endings_expect(struct monitor *monitor, uint32_t def)
{
    struct endings *endings = &monitor->endings;
    if (endings->unexplained.count == MAX_UNEXPLAINED)
        endings->unexplained.count = 0;
    vector_push(&endings->unexplained, def);
}

void endings_explain(struct monitor *monitor, int pid, int status)
{
    struct endings *endings = &monitor->endings;
    for (size_t i = endings->unexplained.count; i--;) {
        uint32_t def = endings->unexplained.items[i];
        struct def_process *row = &monitor->defs.processes.items[def];
        if (row->pid != (uint64_t)pid)
            continue;
        row->ending = WIFSIGNALED(status) ? ENDING_SIGNALED : ENDING_EXITED;
        row->status = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
        defs_touch(&monitor->defs, DEFS_PROCESS, def);
        endings->unexplained.items[i] = endings->unexplained.items[--endings->unexplained.count];
        return;
    }
}

void endings_listen(struct monitor *monitor)
{
    struct session *session = monitor->shared.session;
    uint32_t told = session->reaped_count, *heard = &monitor->endings.heard;
    if (told - *heard > SESSION_REAPED)
        *heard = told - SESSION_REAPED;
    for (; *heard != told; ++*heard) {
        uint64_t word = atomic_exchange(&session->reaped[*heard % SESSION_REAPED], 0);
        if (!word) // it is being written
            return;
        process_reaped(monitor, (int)(word >> 32), (int)(uint32_t)word);
    }
}
