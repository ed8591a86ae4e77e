// Two threads keep two fields, with plain loads and stores. -DPADDED applies the remedy.
#include "pair.h"

static volatile struct { // NOLINT(clang-analyzer-optin.performance.Padding): that is the remedy
    int hits;
#ifdef PADDED
    _Alignas(64)
#endif
        int misses;
} stats LINE;

static void work(int who)
{
    for (int i = 0; i < STEPS; i++) {
        if (who)
            stats.misses++; // second
        else
            stats.hits++; // first
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    return run_pair(argv, work);
}
