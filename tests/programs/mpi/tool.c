// Another tool that uses the profiling interface.
#include <mpi.h>
#include <stdio.h>

#define EXPORT __attribute__((visibility("default")))

static long sends;

EXPORT int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int rank, int tag,
                     MPI_Comm comm, MPI_Request *request)
{
    int result = PMPI_Isend(buffer, count, type, rank, tag, comm, request);
    sends++;
    return result;
}

EXPORT int MPI_Finalize(void)
{
    printf("the tool saw %ld sends\n", sends);
    return PMPI_Finalize();
}
