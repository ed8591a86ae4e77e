// Each rank counts in its own part of a shared window, and the parts lie end to end.
#include "pair.h"

#include <mpi.h>

static atomic_long *own;

static void work(int who)
{
    (void)who;
    atomic_long *count = own;
    for (int i = 0; i < STEPS; i++)
        ++*count; // both
}

int main(int argc, char **argv)
{
    int rank, unit;
    MPI_Aint bytes;
    MPI_Win counts, paces;
    char *room;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate_shared(sizeof *own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &counts);
    MPI_Win_set_name(counts, "tallies");
    MPI_Win_allocate_shared(2 * sizeof(struct pace), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &room,
                            &paces);
    MPI_Win_shared_query(paces, 0, &bytes, &unit, &room);
    struct pace *pace = (struct pace *)(room + -(size_t)room % _Alignof(struct pace));
    if (!rank)
        *pace = (struct pace){0};
    MPI_Barrier(MPI_COMM_WORLD);
    work_rounds(pace, argv[1], rank, work);
    MPI_Win_free(&paces);
    MPI_Win_free(&counts);
    MPI_Finalize();
    return !rank && puts("done") < 0;
}
