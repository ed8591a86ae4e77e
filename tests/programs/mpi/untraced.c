// untraced requests|files COUNT: one rank makes more calls than a budget can trace, of kinds whose
// figures need more than a sum.
#include "truth.h"

#include <mpi.h>

enum {
    LATE_READS = 1000,
};

static char out, in;

static void drop_requests(long count)
{
    MPI_Request request;
    for (long i = 0; i < count; i++) {
        MPI_Irecv(&in, 1, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        MPI_Send(&out, 1, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
    }
    for (long i = 0; i < count; i++) {
        MPI_Status status;
        int cancelled;
        MPI_Issend(&out, 1, MPI_BYTE, 0, 2, MPI_COMM_SELF, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled);
    }
}

static void read_bytes(long count)
{
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write(file, &out, 1, MPI_BYTE, MPI_STATUS_IGNORE);
    for (long i = 0; i < count; i++) {
        MPI_File_seek(file, 0, MPI_SEEK_SET);
        MPI_File_read(file, &in, 1, MPI_BYTE, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < LATE_READS; i++) {
        MPI_Request request;
        MPI_File_iread_at(file, 0, &in, 1, MPI_BYTE, &request);
        if (i % 2)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        else
            MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    }
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 3);
    (strcmp(argv[1], "files") == 0 ? read_bytes : drop_requests)(strtol(argv[2], NULL, 10));
    return MPI_Finalize();
}
