// Prints everything about its process that a tracer might disturb, then copies stdin to stdout.
#include "../../cases/case.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/wait.h>

static void print_status(void)
{
    static const char *const wanted[] = {
        "Name:",   "Umask:",  "TracerPid:", "Threads:",    "SigPnd:",
        "SigBlk:", "SigIgn:", "SigCgt:",    "NoNewPrivs:", "Cpus_allowed:"};
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    for (char line[512]; fgets(line, sizeof line, status);)
        for (int i = 0; i < COUNT(wanted); i++)
            if (!strncmp(line, wanted[i], strlen(wanted[i])))
                fputs(line, stdout);
    fclose(status);
}

FN void observe(char **argv)
{
    for (; *argv; argv++)
        printf("argument %s\n", *argv);
    for (char **variable = environ; *variable; variable++)
        printf("variable %s\n", *variable);
    for (int descriptor = 0; descriptor < 4096; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0)
            printf("descriptor %d, flags %#x\n", descriptor, fcntl(descriptor, F_GETFL));
    for (int resource = 0; resource < RLIMIT_NLIMITS; resource++) {
        struct rlimit limit;
        CHECK(!getrlimit(resource, &limit));
        printf("limit %d: %lu\n", resource, limit.rlim_cur);
    }
    print_status();
    stack_t alternate;
    CHECK(!sigaltstack(NULL, &alternate));
    printf("alternate stack: %zu\n", alternate.ss_size);
    printf("children: %d\n", waitpid(-1, NULL, WNOHANG | __WALL) >= 0 || errno != ECHILD);
    printf("in the session's first group: %d\n", getpgrp() == getsid(0));
    printf("secure: %lu\n", getauxval(AT_SECURE));
}

int main(int argc, char **argv)
{
    (void)argc;
    observe(argv);
    for (int byte; (byte = getchar()) != EOF;)
        putchar(byte);
    return 0;
}
