// what: a daemon-style start (fork, setsid, chdir, close every descriptor above 2, clear the
//   environment), then files that reuse those numbers must stay empty
// build: gcc -O2 -g {src} -o {exe}
// calls: early=10 leaf=100000
// exit: 0
#include "case.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long total;

FN void early(void)
{
    total += 100;
}

FN void leaf(void)
{
    total++;
}

static int serve(void)
{
    int fd[16], bad = setsid() < 0 || chdir("/");
    closefrom(3);
    clearenv();
    for (int i = 0; i < 16; i++)
        bad |= ((fd[i] = memfd_create("data", 0)) != 3 + i) << 1;
    for (int i = 0; i < 100000; i++)
        leaf();
    for (int i = 0; i < 16; i++)
        bad |= (lseek(fd[i], 0, SEEK_END) != 0) << 2;
    return bad | (total != 101000) << 3;
}

int main(void)
{
    int st;
    for (int i = 0; i < 10; i++)
        early();
    pid_t pid = fork();
    if (!pid)
        exit(serve());
    waitpid(pid, &st, 0);
    printf("daemon status=%#x\n", st);
    return st != 0;
}
