// what: longjmp abandons several live frames, after which the frame that called setjmp returns
//   normally
// build: gcc -O2 -g {src} -o {exe}
// build: gcc -O2 -D_FORTIFY_SOURCE=2 -fcf-protection {src} -o {exe}
// calls: attempt=300 descend=1200 jumper=300 leaf=300
// exit: 0
#include "case.h"

#include <setjmp.h>

static jmp_buf env;
static volatile long returned, total;

FN void leaf(int n)
{
    total += n;
}

FN void jumper(int i)
{
    if (i % 3)
        longjmp(env, 1);
    returned++;
}

FN void descend(int depth, int i)
{
    if (depth)
        descend(depth - 1, i);
    else
        jumper(i);
    returned++;
}

FN int attempt(int i)
{
    if (setjmp(env))
        return 1;
    descend(3, i);
    return 0;
}

int main(void)
{
    for (int i = 0; i < 300; i++)
        leaf(attempt(i));
    printf("jumps=%ld returned=%ld\n", total, returned);
    return !(total == 200 && returned == 500);
}
