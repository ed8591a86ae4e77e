// Usage: changes MODE CHANGED. Each mode has a flaw, which is mended if CHANGED is 1. The work is
// a fixed number of steps, so the machine decides how long it takes.
//   loop      an OpenMP loop whose later iterations are longer; mended by a cyclic schedule
//   lock      two threads that work mostly inside one lock; mended by a lock each
//   pipeline  a producer that is slower than its consumer; mended by halving its work
//   halo      two ranks, of which one has a costly boundary; mended by cutting that to a quarter
//   network   two ranks that exchange megabytes at each step; mended by sending nothing
#include "work.h"

#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#define UNIT 100000 // steps, which take a fifth of a millisecond or so
#define TURNS 600
#define QUEUE 4

#define WORK(name)                            \
    NOINLINE static void name(long steps)     \
    {                                         \
        sink = churn(sink + __LINE__, steps); \
    }
WORK(row)
WORK(prepare)
WORK(update)
WORK(produce)
WORK(consume)
WORK(interior)
WORK(boundary)

static int changed;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t filled, emptied;

NOINLINE static void triangle(void)
{
#pragma omp parallel for schedule(static, changed ? 1 : 50)
    for (int i = 0; i < 100; i++)
        row(2L * UNIT * i / 100);
}

static void *use_table(void *unused)
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER, *lock = changed ? &own : &table_lock;
    for (int turn = 0; turn < TURNS; turn++) {
        prepare(2L * UNIT);
        pthread_mutex_lock(lock);
        update(8L * UNIT);
        pthread_mutex_unlock(lock);
    }
    return unused;
}

static void *producer(void *unused)
{
    for (int turn = 0; turn < TURNS; turn++) {
        produce((changed ? 8L : 16L) * UNIT);
        sem_wait(&emptied);
        sem_post(&filled);
    }
    return unused;
}

static void *consumer(void *unused)
{
    for (int turn = 0; turn < TURNS; turn++) {
        sem_wait(&filled);
        sem_post(&emptied);
        consume(10L * UNIT);
    }
    return unused;
}

static void run_pair(void *(*first)(void *), void *(*second)(void *))
{
    pthread_t threads[2];
    if (sem_init(&filled, 0, 0) || sem_init(&emptied, 0, QUEUE) ||
        pthread_create(&threads[0], NULL, first, NULL) ||
        pthread_create(&threads[1], NULL, second, NULL))
        abort();
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

static void run_ranks(long boundary_steps, int bytes)
{
    static char out[8 << 20], in[sizeof out];
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memset(out, 1, sizeof out);
    for (int turn = 0; turn < TURNS; turn++) {
        interior((rank ? 8L : 4L) * UNIT);
        boundary(rank ? 0 : boundary_steps);
        MPI_Sendrecv(out, bytes, MPI_CHAR, !rank, 0, in, bytes, MPI_CHAR, !rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    changed = !strcmp(argv[2], "1");
    if (!strcmp(argv[1], "lock"))
        run_pair(use_table, use_table);
    else if (!strcmp(argv[1], "pipeline"))
        run_pair(producer, consumer);
    else if (!strcmp(argv[1], "halo"))
        run_ranks((changed ? 3L : 12L) * UNIT, 8);
    else if (!strcmp(argv[1], "network"))
        run_ranks(0, changed ? 0 : 8 << 20);
    else
        for (int turn = 0; turn < TURNS / 5; turn++)
            triangle();
    return 0;
}
