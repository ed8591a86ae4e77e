// what: exactly 500 timer signals interrupt a loop of short calls at arbitrary instructions, and
//   the handler makes calls of its own
// build: gcc -O2 -g {src} -o {exe}
// calls: handler=500 in_handler=500 leaf=300000
// exit: 0
#include "case.h"

#include <signal.h>
#include <sys/time.h>

static volatile sig_atomic_t seen;
static volatile long total;
static const struct itimerval once = {.it_value = {0, 30}};

FN void in_handler(void)
{
    seen++;
}

FN void handler(int sig)
{
    (void)sig;
    in_handler();
    if (seen < 500)
        setitimer(ITIMER_REAL, &once, NULL);
}

FN void leaf(long n)
{
    total += n;
}

int main(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler}, NULL);
    setitimer(ITIMER_REAL, &once, NULL);
    for (long i = 0; i < 300000; i++)
        leaf(i);
    while (seen < 500)
        continue;
    printf("seen=%d total=%ld\n", seen, total);
    return !(seen == 500 && total == 44999850000);
}
