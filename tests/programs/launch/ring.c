// Passes a token from stdin round the ranks. Each saves its environment in a file.
// With an argument they then stay, but for the last one if that is "crash" or "abort".
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern char **environ;

__attribute__((noinline)) int next_token(int token)
{
    return token + 1;
}

static void save_environment(int rank)
{
    char name[64];
    snprintf(name, sizeof name, "environment-%d", rank);
    FILE *file = fopen(name, "w");
    for (char **variable = environ; file && *variable; variable++)
        fwrite(*variable, strlen(*variable) + 1, 1, file);
    if (!file || fclose(file))
        exit(1);
}

int main(int argc, char **argv)
{
    const char *fate = argc > 1 ? argv[1] : "";
    const char *told = getenv("OMPI_COMM_WORLD_RANK") ?: getenv("PMI_RANK");
    save_environment(told ? (int)strtol(told, NULL, 10) : 0);

    int rank, ranks, token = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (rank == 0 && scanf("%d", &token) != 1)
        token = 0;
    if (rank > 0)
        MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    token = next_token(token);
    MPI_Send(&token, 1, MPI_INT, (rank + 1) % ranks, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Recv(&token, 1, MPI_INT, ranks - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("token %d\n", token);
        fflush(stdout);
    }
    if (rank == ranks - 1 && !strcmp(fate, "crash"))
        raise(SIGSEGV);
    if (rank == ranks - 1 && !strcmp(fate, "abort"))
        MPI_Abort(MPI_COMM_WORLD, 7);
    while (*fate) // until the launcher ends the job
        pause();
    MPI_Finalize();
    return 0;
}
