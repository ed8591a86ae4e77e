// Usage: named DEPTH NAME... Nests so many calls, and then has a region and a value of each name.
#include <weft/annotate.h>

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noinline)) void descend(long depth)
{
    if (depth > 1)
        descend(depth - 1);
    sink = depth;
}

int main(int argc, char **argv)
{
    descend(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
    for (int i = 2; i < argc; i++) {
        weft_begin(argv[i]);
        weft_value(argv[i], i);
        usleep(100);
        weft_end(argv[i]);
    }
    weft_value("not a number", NAN);
    return 0;
}
