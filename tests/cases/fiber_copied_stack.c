// what: as in greenlet, coroutines share one stack: a suspended one's frames are copied away, and
//   copied back before it resumes
// build: gcc -O2 {src} -o {exe}
// calls: first=1 second=1 suspend=200 leaf=198
// exit: 0
#include "case.h"

#include <string.h>
#include <ucontext.h>

static char stack[1 << 15], copies[2][sizeof stack];
static ucontext_t scheduler, fibers[2];
static volatile long current, total, resumed;

FN void leaf(int n)
{
    total += n;
}

FN void suspend(void)
{
    swapcontext(&fibers[current], &scheduler);
    resumed++;
}

FN void first(void)
{
    for (;;) {
        suspend();
        leaf(1);
    }
}

FN void second(void)
{
    for (;;) {
        suspend();
        leaf(1000);
    }
}

static void prepare(int index, void (*body)(void))
{
    getcontext(&fibers[index]);
    fibers[index].uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&fibers[index], body, 0);
    memcpy(copies[index], stack, sizeof stack);
}

static void resume(void)
{
    memcpy(stack, copies[current], sizeof stack);
    swapcontext(&scheduler, &fibers[current]);
    memcpy(copies[current], stack, sizeof stack);
}

int main(void)
{
    prepare(0, first);
    prepare(1, second);
    for (int i = 0; i < 200; i++) {
        current = i % 2;
        resume();
    }
    printf("total=%ld resumed=%ld\n", total, resumed);
    return !(total == 99 * 1001 && resumed == 198);
}
