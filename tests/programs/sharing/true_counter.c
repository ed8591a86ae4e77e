// Both threads add to one counter.
#include "pair.h"

static atomic_long total LINE;

static void work(int who)
{
    (void)who;
    for (int i = 0; i < STEPS; i++)
        total++; // both
}

int main(int argc, char **argv)
{
    (void)argc;
    return run_pair(argv, work);
}
