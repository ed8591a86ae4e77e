// Hot calls in a thread on every core, which leaves none for a tool.
#define _GNU_SOURCE
#include "work.h"

#include <pthread.h>
#include <sched.h>

#define PATHS 5500L
#define MOVES 100000L

NOINLINE uint64_t draw(uint64_t state)
{
    return churn(state, 2);
}

NOINLINE uint64_t move(uint64_t state)
{
    return churn(draw(state), 3);
}

NOINLINE uint64_t walk(uint64_t state)
{
    for (long i = 0; i < MOVES; i++)
        state = move(state);
    return state;
}

static void *walker(void *unused)
{
    for (long path = 0; path < PATHS; path++)
        sink = walk(path + 1);
    return unused;
}

int main(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        return 1;
    int cores = CPU_COUNT(&allowed);
    static pthread_t threads[CPU_SETSIZE];
    for (int i = 0; i < cores; i++)
        if (pthread_create(&threads[i], NULL, walker, NULL))
            return 1;
    for (int i = 0; i < cores; i++)
        pthread_join(threads[i], NULL);
    PRINT_CALLS(walk, cores * PATHS);
    PRINT_CALLS(move, cores * PATHS * MOVES);
    PRINT_CALLS(draw, cores * PATHS * MOVES);
    return 0;
}
