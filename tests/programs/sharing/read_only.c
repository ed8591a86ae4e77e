// Both threads look things up in a table that the first one has filled.
#include "pair.h"

#define ENTRIES 64

static volatile unsigned table[ENTRIES] LINE;

static void work(int who)
{
    unsigned sum = 0;
    for (int i = 0; i < STEPS; i++)
        sum += table[(i + who) % ENTRIES];
    if (!sum)
        abort();
}

int main(int argc, char **argv)
{
    (void)argc;
    for (unsigned i = 0; i < ENTRIES; i++)
        table[i] = (5 * i + 1) % ENTRIES;
    return run_pair(argv, work);
}
