// what: a loop that branches back to its function's first byte is not a call
// build: gcc -O2 {src} -o {exe}
// build: gcc -Os {src} -o {exe}
// calls: tight=100 short_loop=100 long_loop=100 compiled=100
// exit: 0
#include "case.h"

// Each returns sum + n + (n - 1) + ... + 1, but for `tight`, which only counts n down.
int tight(int n), short_loop(int n, int sum), long_loop(int n, int sum);
ASM_FN(tight, "1: dec %edi; jg 1b; mov %edi,%eax; ret");
ASM_FN(short_loop, "1: add %edi,%esi; mov %esi,%eax; nop; dec %edi; jg 1b; ret");
ASM_FN(long_loop, "1: add %edi,%esi; mov %esi,%eax; .fill 200,1,0x90; dec %edi; jg 1b; ret");

FN void compiled(volatile int *left)
{
    while (--*left > 0)
        continue;
}

int main(void)
{
    for (int n = 1; n <= 100; n++) {
        volatile int left = n;
        compiled(&left);
        CHECK(left == 0 && tight(n) == 0);
        CHECK(short_loop(n, 0) == n * (n + 1) / 2);
        CHECK(long_loop(n, 0) == n * (n + 1) / 2);
    }
    puts("all loops ended");
    return 0;
}
