// what: a timer's handler leaves by siglongjmp from arbitrary instructions of a loop of short
//   calls, on the thread's stack and on an alternate one, and calls made afterwards still count
// build: gcc -O2 {src} -o {exe}
// calls: on_timer=400 spin=400 after_jump=400 at_end=100000
// exit: 0
#include "case.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

static sigjmp_buf escape;
static volatile long steps, jumps, ends;
static char alternate[1 << 16];

FN void leaf(void)
{
    steps++;
}

FN void on_timer(int signal)
{
    siglongjmp(escape, signal);
}

FN void spin(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 20 + jumps % 50}}, NULL);
    for (;;)
        leaf();
}

FN void after_jump(void)
{
    jumps++;
}

FN void at_end(void)
{
    ends++;
}

static void jump_until(long count, int flags)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = flags}, NULL);
    if (sigsetjmp(escape, 1))
        after_jump();
    if (jumps < count)
        spin();
}

int main(void)
{
    CHECK(!sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL));
    jump_until(200, 0);
    jump_until(400, SA_ONSTACK);
    for (int i = 0; i < 100000; i++)
        at_end();
    printf("jumps=%ld ends=%ld\n", jumps, ends);
    return !(jumps == 400 && ends == 100000);
}
