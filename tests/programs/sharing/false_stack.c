// The counters lie on the first thread's stack, as those of an OpenMP region often do.
#include "pair.h"

static atomic_int *counts;

static void work(int who)
{
    atomic_int *own = counts + who;
    for (int i = 0; i < STEPS; i++)
        ++*own; // both
}

int main(int argc, char **argv)
{
    (void)argc;
    atomic_int own[2] LINE = {0};
    counts = own;
    int status = run_pair(argv, work);
    counts = NULL;
    return status;
}
