// what: the program faults inside nested calls after finishing its work, with SIGSEGV left at its
//   default action
// build: gcc -O2 -g {src} -o {exe}
// calls: leaf=1000 outer=1 fault=1
// exit: 139
#include "case.h"

#include <signal.h>
#include <sys/resource.h>

static volatile long total;
static int *volatile nowhere;

FN void leaf(int n)
{
    total += n;
}

FN void fault(void)
{
    total++;
    *nowhere = 1;
}

FN void outer(void)
{
    fault();
    total++;
}

int main(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int i = 0; i < 1000; i++)
        leaf(i);
    printf("total=%ld\n", total);
    fflush(stdout);
    if (total == 499500)
        outer();
    return 1;
}
