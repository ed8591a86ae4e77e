// Usage: shmem_put TURNS. Prints the nanoseconds that a put and a get on its own heap took.
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    long turns = argc == 2 ? strtol(argv[1], NULL, 10) : 1, sum = 0;
    shmem_init();
    long *word = shmem_calloc(1, sizeof *word);
    double began = now_ns();
    for (long i = 0; i < turns; i++) {
        shmem_long_p(word, 1, 0);
        sum += shmem_long_g(word, 0);
    }
    printf("%.2f\n", (now_ns() - began) / (double)turns);
    shmem_finalize();
    return sum != turns;
}
