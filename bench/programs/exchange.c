// Usage: exchange MODE TURNS. Prints the nanoseconds that a turn took.
//   self      a send and its receive, within one rank
//   put       a put and a flush, within one rank
//   pingpong  a round trip of 8 bytes between two ranks
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long word, *exposed;
static int rank;
static MPI_Win window;

static void send_to_self(void)
{
    MPI_Send(&word, 1, MPI_LONG, rank, 0, MPI_COMM_WORLD);
    MPI_Recv(&word, 1, MPI_LONG, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void put(void)
{
    MPI_Put(&word, 1, MPI_LONG, rank, 0, 1, MPI_LONG, window);
    MPI_Win_flush(rank, window);
}

static void round_trip(void)
{
    for (int sender = 0; sender < 2; sender++)
        if (rank == sender)
            MPI_Send(&word, 1, MPI_LONG, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&word, 1, MPI_LONG, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    void (*turn)(void) = !strcmp(argv[1], "self")  ? send_to_self
                         : !strcmp(argv[1], "put") ? put
                                                   : round_trip;
    long turns = strtol(argv[2], NULL, 10);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (turn == put) {
        MPI_Win_allocate(sizeof word, sizeof word, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed,
                         &window);
        MPI_Win_lock_all(0, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    for (long i = 0; i < turns; i++)
        turn();
    if (!rank)
        printf("%.2f\n", (MPI_Wtime() - began) * 1e9 / (double)turns);
    if (turn == put) {
        MPI_Win_unlock_all(window);
        MPI_Win_free(&window);
    }
    return MPI_Finalize();
}
