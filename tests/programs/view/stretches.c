// Usage: stretches CALLS [NAME]... Makes that many short calls, sleeps in a region of each name,
// and then with measuring off.
#include <weft/annotate.h>

#include <stdlib.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noinline)) static void tick(long n)
{
    sink = 3 * n + 1;
}

int main(int argc, char **argv)
{
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
        tick(left);
    for (int i = 2; i < argc; i++) {
        weft_begin(argv[i]);
        weft_value(argv[i], i);
        usleep(2000);
        weft_end(argv[i]);
    }
    weft_stop();
    usleep(50000);
    weft_start();
    tick(0);
    return 0;
}
