// what: calls before and after fork with _exit, vfork with exec, posix_spawn, system, and an exec
//   of the main process
// build: gcc -O2 -g {src} -o {exe}
// calls: before=100 forked=20 spawned=60 after=40 replaced=50
// exit: 0
#include "case.h"

#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMES(n, f)             \
    for (int i = 0; i < n; i++) \
    f()
extern char **environ;
static volatile int total;

FN void before(void)
{
    total += 1;
}

FN void forked(void)
{
    total += 2;
}

FN void spawned(void)
{
    total += 3;
}

FN void after(void)
{
    total += 4;
}

FN void replaced(void)
{
    total += 5;
}

static int status_of(pid_t pid)
{
    int st;
    return waitpid(pid, &st, 0) == pid && WIFEXITED(st) ? WEXITSTATUS(st) : -1;
}

int main(int argc, char **argv)
{
    char *child[] = {argv[0], "child", NULL};
    if (argc > 1 && argv[1][0] == 'c') {
        TIMES(30, spawned);
        return total;
    }
    if (argc > 1) {
        TIMES(50, replaced);
        printf("children ok, total=%d\n", total);
        return total != 250;
    }
    TIMES(100, before);
    pid_t pid = fork();
    if (!pid) {
        TIMES(20, forked);
        _exit(total);
    }
    if (status_of(pid) != 140)
        return 2;
    if (!(pid = vfork())) { // NOLINT(clang-analyzer-security.insecureAPI.vfork): under test
        execv(argv[0], child);
        _exit(1);
    }
    if (status_of(pid) != 90)
        return 3;
    if (posix_spawn(&pid, argv[0], NULL, NULL, child, environ) || status_of(pid) != 90)
        return 4;
    if (system("exit 7") != 7 << 8)
        return 5;
    TIMES(40, after);
    if (total != 260)
        return 6;
    execl(argv[0], argv[0], "last", (char *)NULL);
    return 7;
}
