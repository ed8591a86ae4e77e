// Billions of calls of a function that takes about 2 ns.
#include "work.h"

#define CALLS 2500000000L

NOINLINE uint64_t next_random(uint64_t state)
{
    return churn(state, 1);
}

int main(void)
{
    uint64_t state = 1;
    for (long i = 0; i < CALLS; i++)
        state = next_random(state);
    sink = state;
    PRINT_CALLS(next_random, CALLS);
    return 0;
}
