// what: a profiler's timer handler takes a backtrace at arbitrary instructions of a loop of short
//   calls, and must always get back to main
// build: gcc -O2 -rdynamic {src} -o {exe}
// build: gcc -O2 -rdynamic {src} -o {exe} -Wl,--no-as-needed -l:libunwind.so.8
// calls: on_timer=1000 spin=1
// exit: 0
#include "case.h"

#include <execinfo.h>
#include <signal.h>
#include <sys/time.h>

static const struct itimerval once = {.it_value = {0, 30}};
static volatile long steps, samples, complete;
static void *in_main;

FN void leaf(void)
{
    steps++;
}

FN void middle(void)
{
    leaf();
    steps++;
}

FN void on_timer(int signal)
{
    (void)signal;
    void *frames[64];
    int depth = backtrace(frames, COUNT(frames));
    for (int i = 0; i < depth; i++)
        complete += frames[i] == in_main;
    if (++samples < 1000)
        setitimer(ITIMER_REAL, &once, NULL);
}

FN void spin(void)
{
    void *frames[2];
    CHECK(backtrace(frames, 2) == 2); // also loads the unwinder, which a handler must not do
    in_main = frames[1];
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer}, NULL);
    setitimer(ITIMER_REAL, &once, NULL);
    while (samples < 1000)
        middle();
}

int main(void)
{
    spin();
    printf("complete=%ld\n", complete);
    return complete != 1000;
}
