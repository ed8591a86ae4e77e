// what: real recursion 50000 frames deep, twice
// build: gcc -O2 -g {src} -o {exe}
// calls: descend=100000 bottom=2
// exit: 0
#include "case.h"

static volatile long climbed, bottoms;

FN long bottom(void)
{
    return ++bottoms;
}

FN long descend(long n)
{
    long below = n > 1 ? descend(n - 1) : bottom();
    climbed++;
    return below + n;
}

int main(void)
{
    long sum = descend(50000);
    sum += descend(50000);
    printf("sum=%ld climbed=%ld\n", sum, climbed);
    return !(sum == 2500050003 && climbed == 100000);
}
