// The first thread fills an array, and the second, on another CPU, is the only one to use it.
#include "pair.h"

#define COUNT (1 << 14)

static atomic_long cells[COUNT] __attribute__((aligned(4096)));

static void work(int who)
{
    static bool is_filled;
    static atomic_bool is_ready;
    if (!who && !is_filled) {
        for (int i = 0; i < COUNT; i++)
            cells[i] = i;
        is_ready = is_filled = true;
    }
    while (who && !is_ready)
        sched_yield();
    for (int i = 0; who && i < COUNT; i++)
        cells[i]++;
}

int main(int argc, char **argv)
{
    (void)argc;
    return run_pair(argv, work);
}
