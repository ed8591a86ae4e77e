// what: a long chain of direct and indirect tail calls runs in one stack frame
// build: gcc -O2 -g {src} -o {exe}
// calls: ping=50001 pong=50000 finish=1
// exit: 0
#include "case.h"

#include <stdint.h>

static volatile long hops;
static uintptr_t depth_at_end;
long ping(long n, long acc);
static long (*volatile next)(long, long) = ping;

FN long finish(long acc)
{
    __asm__ volatile("mov %%rsp,%0" : "=r"(depth_at_end));
    return acc;
}

FN long pong(long n, long acc)
{
    hops++;
    return next(n - 1, acc + 2);
}

FN long ping(long n, long acc)
{
    hops++;
    return n ? pong(n, acc + 1) : finish(acc);
}

int main(void)
{
    long acc = ping(50000, 0);
    int flat = (uintptr_t)__builtin_frame_address(0) - depth_at_end < 4096;
    printf("acc=%ld hops=%ld flat=%d\n", acc, hops, flat);
    return !(acc == 150000 && hops == 100001 && flat);
}
