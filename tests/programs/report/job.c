// A job of three ranks whose every message, access and wait is known. Each prints how long it spent
// in the hot loop's calls, by its own clock.
#include <mpi.h>
#include <stdio.h>
#include <time.h>

enum {
    HOT_CALLS = 100000,
    WORDS = 64,
};

static int rank;
static double hot_s;

static double now_s(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

__attribute__((noinline)) static void hot_loop(void)
{
    double began = now_s();
    for (int i = 0, word; i < HOT_CALLS; i++)
        MPI_Sendrecv(&i, 1, MPI_INT, rank, 1, &word, 1, MPI_INT, rank, 1, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    hot_s = now_s() - began;
}

// Rank 0 answers only after rank 1 has polled in vain, and then computes for a while first.
__attribute__((noinline)) static void late_answer(void)
{
    char block[1000] = {0};
    if (rank == 0) {
        MPI_Recv(block, 0, MPI_CHAR, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (double began = now_s(); now_s() < began + 0.2;)
            continue;
        MPI_Send(block, sizeof block, MPI_CHAR, 1, 3, MPI_COMM_WORLD); // the answer
    } else if (rank == 1) {
        int found = 0;
        for (int i = 0; i < 50; i++)
            MPI_Iprobe(0, 3, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        MPI_Send(block, 0, MPI_CHAR, 0, 2, MPI_COMM_WORLD);
        MPI_Recv(block, sizeof block, MPI_CHAR, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

__attribute__((noinline)) static void share_table(void)
{
    long *table, row[WORDS] = {0};
    MPI_Win window;
    MPI_Win_allocate(3 * sizeof row, sizeof *row, MPI_INFO_NULL, MPI_COMM_WORLD, &table, &window);
    MPI_Win_set_name(window, "table");
    MPI_Win_fence(0, window);
    MPI_Put(row, WORDS, MPI_LONG, 0, rank * WORDS, WORDS, MPI_LONG, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);

    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "table.out", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                  &file);
    MPI_File_write_at(file, rank * (MPI_Offset)sizeof row, row, WORDS, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    hot_loop();
    late_answer();
    share_table();
    if (rank == 2) // which nobody receives
        MPI_Send(&rank, 1, MPI_INT, 0, 4, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("%f\n", hot_s);
    MPI_Finalize();
    return 0;
}
