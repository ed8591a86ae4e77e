// distributed PATTERN: gets from a block-distributed array, and puts to it.
//   placed      each rank reads its own block, and one cell of the next
//   misplaced   each reads the next rank's block
//   uniform     each reads random cells of all blocks
//   hot         likewise, but every other access updates one of 32 cells on the last rank
//   phases      in fill(), check() and patch(), for triggers
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define CELLS 16384
#define HOT_FIRST 4096
#define HOT_CELLS 32
#define ACCESSES 4000
#define APART __attribute__((noinline))

static MPI_Win window;
static int rank, ranks;
static double cells[64];

static void get(int target, long cell, int count)
{
    MPI_Get(cells, count, MPI_DOUBLE, target, cell, count, MPI_DOUBLE, window);
    MPI_Win_flush_local(target, window);
}

APART void fill(int count)
{
    for (int i = 0; i < count; i++)
        MPI_Put(cells, 1, MPI_DOUBLE, (rank + 1) % ranks, i, 1, MPI_DOUBLE, window);
    MPI_Win_flush_all(window);
}

APART void check(int count)
{
    for (int i = 0; i < count; i++)
        get(0, i, 1);
}

APART void patch(void)
{
    fill(7);
    check(3);
}

static void roam(int is_hot)
{
    for (int i = 0; i < ACCESSES; i++) {
        if (is_hot && i % 2)
            MPI_Accumulate(cells + 1, 1, MPI_DOUBLE, ranks - 1, HOT_FIRST + random() % HOT_CELLS, 1,
                           MPI_DOUBLE, MPI_SUM, window);
        else
            get((int)(random() % ranks), random() % CELLS, 1);
    }
}

int main(int argc, char **argv)
{
    double *base;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    srandom((unsigned)(MPI_Wtime() * 1e9) * 4 + (unsigned)rank);
    MPI_Win_allocate(CELLS * sizeof *base, sizeof *base, MPI_INFO_NULL, MPI_COMM_WORLD, &base,
                     &window);
    MPI_Win_set_name(window, "matrix");
    MPI_Win_lock_all(0, window);
    if (!strcmp(argv[1], "phases")) {
        fill(100);
        check(50);
        patch();
        fill(20);
    } else if (!strstr(argv[1], "placed")) {
        roam(!strcmp(argv[1], "hot"));
    } else {
        for (int i = 0; i < 4 * CELLS; i += 64)
            get((rank + (*argv[1] == 'm')) % ranks, i % CELLS, 64);
        get((rank + 1) % ranks, 0, 1);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
