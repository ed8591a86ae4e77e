// MPI from OpenMP's threads and from pthreads, all at once.
#include "scenes.h"

#include <mpi.h>

#include <omp.h>
#include <pthread.h>

#define THREADS 2
#define EACH 12 // messages from each rank

static void dynamic_loop(void)
{
#pragma omp parallel for num_threads(THREADS) schedule(dynamic)
    for (int i = 0; i < (rank ? EACH : EACH * (ranks - 1)); i++) {
        int value = 100 * rank + i;
        dawdle();
        if (rank)
            MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#pragma omp critical
        see(THREADS * value + omp_get_thread_num());
    }
}

// The threads share one source and one tag, so that only their own order decides who gets what.
static void *swap_with_neighbours(void *argument)
{
    uint64_t *own = argument;
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    for (int i = 0, base = 100 * (int)*own; i < EACH; i++) {
        int out = base + i, in;
        MPI_Request request;
        MPI_Message message;
        dawdle();
        if (i % 3 == 0) {
            MPI_Sendrecv(&out, 1, MPI_INT, next, 0, &in, 1, MPI_INT, previous, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
        } else if (i % 3 == 1) {
            MPI_Irecv(&in, 1, MPI_INT, previous, 0, MPI_COMM_WORLD, &request);
            MPI_Send(&out, 1, MPI_INT, next, 0, MPI_COMM_WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Isend(&out, 1, MPI_INT, next, 0, MPI_COMM_WORLD, &request);
            MPI_Mprobe(previous, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
            MPI_Mrecv(&in, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        digest_add(own, in);
    }
    return NULL;
}

static void rivals(void)
{
    pthread_t threads[THREADS];
    uint64_t own[THREADS];
    for (int i = 0; i < THREADS; i++) {
        own[i] = (uint64_t)i;
        pthread_create(&threads[i], NULL, swap_with_neighbours, &own[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        see((long)own[i]);
    }
}

static void *finish(void *requests)
{
    MPI_Status statuses[EACH * MOST_RANKS];
    MPI_Waitall(EACH * (ranks - 1), requests, statuses);
    return NULL;
}

// One thread posts the wildcards, and another learns what they took.
static void handed_over(void)
{
    for (int i = 0; rank && i < EACH; i++) {
        dawdle();
        MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    if (rank)
        return;
    int got[EACH * MOST_RANKS];
    MPI_Request requests[EACH * MOST_RANKS];
    for (int i = 0; i < EACH * (ranks - 1); i++)
        MPI_Irecv(&got[i], 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[i]);
    pthread_t thread;
    pthread_create(&thread, NULL, finish, requests);
    pthread_join(thread, NULL);
    for (int i = 0; i < EACH * (ranks - 1); i++)
        see(got[i]);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"dynamic_loop", dynamic_loop}, {"rivals", rivals}, {"handed_over", handed_over}, {0}};
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    REQUIRE(level == MPI_THREAD_MULTIPLE);
    return play(scenes, argc, argv);
}
