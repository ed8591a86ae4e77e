// Puts itself out of Weft's reach in the way that its argument names, and waits for its input to
// end.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <unistd.h>

static int wait_for_input(void)
{
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}

static void wait_in_fork(void)
{
    _exit(wait_for_input());
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "";
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (!strcmp(way, "traced"))
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
    if (!strcmp(way, "undumpable"))
        prctl(PR_SET_DUMPABLE, 0);
    if (!strcmp(way, "seccomp") && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow});
    if (!strcmp(way, "forking") && !pthread_atfork(wait_in_fork, NULL, NULL))
        return fork();
    return wait_for_input();
}
