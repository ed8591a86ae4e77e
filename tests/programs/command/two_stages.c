// Makes some calls, prints its pid, and waits for a file named "go". Then does all that needs the
// monitor's help: very many calls, a thread, a library, a fork and an exec. With the argument
// "daemon", a detached grandchild does this, and the first process exits once it is ready.
#include "../../cases/case.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static volatile long total;

FN void early(void)
{
    total += 1000;
}

FN void late(void)
{
    total++;
}

FN void wait_for_go(void)
{
    while (access("go", F_OK))
        usleep(5000);
}

static int ready[2];

FN void first_stage(void)
{
    for (int i = 0; i < 100; i++)
        early();
    dprintf(1, "pid %d is ready\n", getpid());
    CHECK(write(ready[1], "", 1) == 1);
    wait_for_go();
    total++;
}

static void *many_calls(void *unused)
{
    for (int i = 0; i < 2000000; i++)
        late();
    return unused;
}

static void second_stage(void)
{
    pthread_t thread;
    int status;
    many_calls(NULL);
    CHECK(!pthread_create(&thread, NULL, many_calls, NULL) && !pthread_join(thread, NULL));
    CHECK(dlopen("libm.so.6", RTLD_NOW) && total == 4100001);
    pid_t child = fork();
    if (!child)
        _exit(many_calls(NULL) != NULL);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    execlp("echo", "echo", "finished", (char *)NULL);
}

int main(int argc, char **argv)
{
    CHECK(!pipe(ready));
    if (argc > 1 && !strcmp(argv[1], "daemon")) {
        char byte;
        if (fork())
            return read(ready[0], &byte, 1) != 1;
        CHECK(!daemon(1, 1));
    }
    alarm(60);                                 // never outlive a failed test for long
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // for the test's gdb
    first_stage();
    second_stage();
    return 1;
}
