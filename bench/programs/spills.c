// spills PUTS: so many puts of a word to each of three windows of 2 MiB. Prints the mean time of
// one.
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WORDS (1 << 18)

int main(int argc, char **argv)
{
    static const char *const patterns[] = {"sweep", "skewed", "uniform"};
    MPI_Init(&argc, &argv);
    int puts = atoi(argv[1]), *places = malloc((size_t)puts * sizeof *places);
    double seconds = 0, *base;
    for (int pattern = 0; pattern < 3; pattern++) {
        // The skewed one follows Zipf's law: word N is used 1/N as often as the first.
        for (int i = 0; i < puts; i++)
            places[i] = pattern == 0   ? i % WORDS
                        : pattern == 1 ? (int)pow(WORDS, drand48()) - 1
                                       : (int)(WORDS * drand48());
        MPI_Win window;
        MPI_Win_allocate(WORDS * sizeof *base, sizeof *base, MPI_INFO_NULL, MPI_COMM_WORLD, &base,
                         &window);
        MPI_Win_set_name(window, patterns[pattern]);
        MPI_Win_lock_all(0, window);
        double began = MPI_Wtime();
        for (int i = 0; i < puts; i++)
            MPI_Put(&began, 1, MPI_DOUBLE, 0, places[i], 1, MPI_DOUBLE, window);
        seconds += MPI_Wtime() - began;
        MPI_Win_unlock_all(window);
        MPI_Win_free(&window);
    }
    printf("%.1f\n", seconds * 1e9 / 3 / puts);
    free(places);
    return MPI_Finalize();
}
