// Each thread counts in its own element. -DPADDED applies the remedy.
#include "pair.h"

#ifdef PADDED
static struct {
    _Alignas(64) atomic_long count;
} counts[2];
#define COUNT(who) counts[who].count
#else
static atomic_long counts[2] LINE;
#define COUNT(who) counts[who]
#endif

static void work(int who)
{
    for (int i = 0; i < STEPS; i++)
        COUNT(who)++; // both
}

int main(int argc, char **argv)
{
    (void)argc;
    return run_pair(argv, work);
}
