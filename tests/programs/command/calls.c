// Usage: calls N. Calls hot_leaf N times, and each of the rare functions 10 times among them.
#include "../../cases/case.h"

#include <stdlib.h>

static volatile long total;

FN void hot_leaf(void)
{
    total += 1;
}

FN void rare_first(void)
{
    total += 100;
}

FN void rare_second(void)
{
    total += 10000;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    long calls = strtol(argv[1], NULL, 10);
    for (int round = 0; round < 10; round++) {
        for (long i = 0; i < calls / 10; i++)
            hot_leaf();
        rare_first();
        rare_second();
    }
    printf("total=%ld\n", total);
    return 0;
}
