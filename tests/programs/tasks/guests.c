// Two tasks on each of two ranks take turns. Each has a lock and a request open while it is
// switched out, calls a collective, and forks an OpenMP team. Then they run inside a team.
#include "plant.h"

#include <mpi.h>
#include <pthread.h>
#include <ucontext.h>

#define TASKS 2
#define ROUNDS 3
#define STACK_BYTES (1 << 20)

static ucontext_t home, contexts[TASKS];
static pthread_mutex_t locks[TASKS] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static int members;

FN void talker(int index)
{
    int rank, got;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Request request;
        MPI_Irecv(&got, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
        MPI_Send(&i, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
        pthread_mutex_lock(&locks[index]);
        swapcontext(&contexts[index], &home);
        pthread_mutex_unlock(&locks[index]);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
#pragma omp parallel num_threads(2)
    __atomic_fetch_add(&members, 1, __ATOMIC_RELAXED);
}

FN void team_mate(int index)
{
    for (int i = 0; i < ROUNDS; i++)
        swapcontext(&contexts[index], &home);
    if (!index) {
#pragma omp barrier
    }
}

FN void start(int index, void (*entry)(int))
{
    static char stacks[TASKS][STACK_BYTES];
    getcontext(&contexts[index]);
    contexts[index].uc_stack = (stack_t){.ss_sp = stacks[index], .ss_size = STACK_BYTES};
    contexts[index].uc_link = &home;
    makecontext(&contexts[index], (void (*)(void))entry, 1, index);
}

FN void run_all(void (*entry)(int))
{
    for (int i = 0; i < TASKS; i++)
        start(i, entry);
    for (int i = 0; i < TASKS * (ROUNDS + 1); i++)
        swapcontext(&home, &contexts[i % TASKS]);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    run_all(talker);
    pthread_t first = pthread_self();
#pragma omp parallel num_threads(2)
    if (pthread_equal(first, pthread_self())) {
        run_all(team_mate);
    } else {
#pragma omp barrier
    }
    MPI_Finalize();
    return members != 2 * TASKS;
}
