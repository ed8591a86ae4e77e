// The counters are one small block, made after so many others that the budget draws only a few.
// -DPADDED applies the remedy.
#include "pair.h"

#ifdef PADDED
#define STRIDE 8
#else
#define STRIDE 1
#endif

static atomic_long *counts;

static __attribute__((noinline)) void make_counts(void)
{
    counts = calloc(STRIDE + 1, sizeof *counts); // made
}

static void work(int who)
{
    atomic_long *own = counts + (size_t)who * STRIDE;
    for (int i = 0; i < STEPS; i++)
        ++*own; // both
}

int main(int argc, char **argv)
{
    (void)argc;
    for (int i = 0; i < 100000; i++) {
        void *volatile block = malloc(16);
        free(block);
    }
    make_counts();
    return run_pair(argv, work);
}
