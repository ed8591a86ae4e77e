// what: children made without the C library's fork, and so without its handlers, make calls while
//   their parent does
// build: gcc -O2 {src} -o {exe}
// calls: in_parent=100000 after_fork_call=20000 after_clone_call=20000 after_bare_fork=20000
//   after_clone=20000 in_shared_memory=20000
// exit: 0
#include "case.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define CALLS 20000
#define COUNTER(name, step) \
    FN void name(void)      \
    {                       \
        total += (step);    \
    }

static volatile long total;
static _Alignas(16) char stack[1 << 16];

COUNTER(in_parent, 1)
COUNTER(after_fork_call, 2)
COUNTER(after_clone_call, 3)
COUNTER(after_bare_fork, 4)
COUNTER(after_clone, 5)
COUNTER(in_shared_memory, 6)

static int repeat(void *function)
{
    for (int i = 0; i < CALLS; i++)
        ((void (*)(void))function)();
    return 0;
}

static void run_beside(long child, void (*function)(void))
{
    int status;
    if (!child)
        _exit(repeat(function));
    repeat(in_parent);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(void)
{
    char *top = stack + sizeof stack;
    run_beside(syscall(SYS_fork), after_fork_call);
    run_beside(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), after_clone_call);
    run_beside(_Fork(), after_bare_fork);
    run_beside(clone(repeat, top, SIGCHLD, after_clone), after_clone);
    run_beside(clone(repeat, top, CLONE_VM | CLONE_VFORK | SIGCHLD, in_shared_memory),
               in_shared_memory);
    printf("total=%ld\n", total);
    return total != 11 * CALLS;
}
