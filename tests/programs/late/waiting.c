// Rank 1 waits in a receive until a file "stop" appears. Then it yields a known number of times,
// from further down its stack.
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#define YIELDS 7

static void await_file(const char *name)
{
    while (access(name, F_OK))
        usleep(1000);
}

__attribute__((noinline)) static void give_way(void)
{
    for (int i = 0; i < YIELDS; i++)
        sched_yield();
    puts("yielded");
    fflush(stdout);
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        await_file("stop");
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else {
        puts("running");
        fflush(stdout);
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        give_way();
    }
    await_file("end");
    return MPI_Finalize();
}
