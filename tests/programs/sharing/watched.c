// Known numbers of accesses, from threads and a child that touch the variables as soon as they
// start.
#include "pair.h"

#include <emmintrin.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    atomic_long id;
    volatile short cells[4];
} grid LINE;
static volatile __m128i wide;
static volatile long large[512];
static long rounds;

static __attribute__((noinline)) void inner(void)
{
    grid.cells[2] = 1;
}

static void *work(void *unused)
{
    for (long i = 0; i < rounds; i++) {
        grid.id++;
        grid.cells[1] = grid.cells[2];
        inner();
        grid.cells[2] = 2;
        wide = _mm_setzero_si128();
        for (int k = 0; k < 512; k++)
            large[k]++;
    }
    return unused;
}

int main(int argc, char **argv)
{
    rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    work(NULL);
    pthread_join(thread, NULL);
    if (fork())
        return wait(NULL) < 0 || puts("done") < 0;
    work(NULL);
    return 0;
}
