// An MPI that Weft does not know, or with -DOPEN_MPI_MARKER one that looks like Open MPI, and with
// -DPROGRAM its user.
#include <stdio.h>

int PMPI_Init(int *count, char ***words);
int PMPI_Barrier(long comm);

#ifdef PROGRAM
int main(int argc, char **argv)
{
    PMPI_Init(&argc, &argv);
    printf("%d\n", PMPI_Barrier(41));
    return 0;
}
#else
int PMPI_Init(int *count, char ***words)
{
    return printf("%d %d\n", *count, **words != NULL) < 0;
}

int PMPI_Barrier(long comm)
{
    return printf("barrier %ld\n", comm) < 0;
}

#ifdef OPEN_MPI_MARKER
int ompi_mpi_init(void)
{
    return 0;
}
#endif
#endif
