// One thread only reads a setting, which lies beside the other's counter.
#include "pair.h"

static struct {
    atomic_long served;
    long unused[5];
    volatile long limit;
} server LINE = {.limit = 1};

static void work(int who)
{
    for (int i = 0; i < STEPS; i++) {
        if (!who)
            server.served++;    // first
        else if (!server.limit) // second
            abort();
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    return run_pair(argv, work);
}
