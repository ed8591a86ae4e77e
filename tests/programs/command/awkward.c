// Processes that start, stop and end in awkward ways. The first argument names the scenario.
#include "../../cases/case.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MILLISECOND 1000

static char **arguments;
static pthread_t first_thread;

FN int leaf(int value)
{
    return value * 12345 + 678;
}

static void say(const char *word)
{
    printf("%s %d\n", word, getpid());
    fflush(stdout);
}

static void wait_for_file(const char *name)
{
    while (access(name, F_OK))
        usleep(MILLISECOND);
}

static void run_leaf(void)
{
    execl(arguments[0], arguments[0], "leaf", NULL);
    _exit(99);
}

static void *outlive_main(void *unused)
{
    pthread_join(first_thread, NULL);
    usleep(500 * MILLISECOND);
    if (arguments[2]) {
        int (*plugged)(int) = (int (*)(int))dlsym(dlopen(arguments[2], RTLD_NOW), "plugged");
        plugged(1);
        run_leaf();
    }
    return unused;
}

int plugged(int value)
{
    return leaf(value) + 1;
}

static int main_exits(void)
{
    pthread_t thread;
    first_thread = pthread_self();
    pthread_create(&thread, NULL, outlive_main, NULL);
    pthread_exit(NULL);
}

static int stops_itself(void)
{
    say("stopping");
    raise(SIGTSTP);
    say("resumed");
    run_leaf();
    return 1;
}

static int signals_parent(void)
{
    kill(getppid(), SIGUSR1);
    usleep(300 * MILLISECOND);
    return 0;
}

// NOLINTBEGIN(*fork*): what a vfork child does is the point
// The child execs once the test has killed its parent.
static int orphans_vfork(void)
{
    say("parent");
    if (!vfork()) {
        write(STDOUT_FILENO, "child\n", 6) == 6 ? wait_for_file("go") : _exit(1);
        run_leaf();
    }
    return 1;
}

static int new_pid_namespace(void)
{
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID))
        return 77;
    if (!(strcmp(arguments[2], "vfork") ? fork() : vfork()))
        run_leaf();
    return wait(NULL) < 0;
}

// NOLINTEND(*fork*)

static int changes_user(void)
{
    if (setuid(65534))
        return 77;
    execl("/bin/echo", "echo", "changed", NULL);
    return 1;
}

static int filters_calls(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
        !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}))
        run_leaf();
    return 1;
}

// The test kills the monitor during the second dlopen. Generated code then takes the place of a
// library that the agent did not see go.
static int reuses_addresses(void)
{
    static const char calls_argument[] = "\x50\xff\xd6\x59\xc3"; // push, call *%rsi, pop, ret
    void *library = dlopen(arguments[2], RTLD_NOW);
    char *code = dlsym(library, "plugged");
    say("loaded");
    wait_for_file("go");
    say("loading");
    dlopen("libm.so.6", RTLD_NOW);
    dlclose(library);
    code -= (uintptr_t)code % 4096;
    if (mmap(code, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != code)
        return 1;
    memcpy(code, calls_argument, sizeof calls_argument);
    printf("leaf %d\n", ((int (*)(int, int (*)(int)))code)(1, leaf));
    return 0;
}

static int call_leaf(void)
{
    printf("leaf %d\n", leaf(1));
    return 0;
}

static int fails_to_exec(void)
{
    execl("./text", "text", NULL);
    return call_leaf();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } scenarios[] = {
        {"leaf", call_leaf},
        {"main_exits", main_exits},
        {"stops_itself", stops_itself},
        {"signals_parent", signals_parent},
        {"orphans_vfork", orphans_vfork},
        {"new_pid_namespace", new_pid_namespace},
        {"filters_calls", filters_calls},
        {"fails_to_exec", fails_to_exec},
        {"reuses_addresses", reuses_addresses},
        {"changes_user", changes_user},
    };
    arguments = argv;
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (!strcmp(argv[1], scenarios[i].name))
            return scenarios[i].run();
    return 2;
}
