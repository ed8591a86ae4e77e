// Runs the scenes that the arguments name, or all, and prints a line for each: the digest of what
// every rank saw.
#pragma once

#include "chance.h"

#include <mpi.h>

#define MOST_RANKS 8

struct scene {
    const char *name;
    void (*play)(void);
};

static int rank, ranks;
static uint64_t seen;

static void see(long outcome)
{
    digest_add(&seen, outcome);
}

static int play(const struct scene *scenes, int argc, char **argv)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    REQUIRE(ranks <= MOST_RANKS);
    for (const struct scene *scene = scenes; scene->name; scene++) {
        int is_wanted = argc == 1;
        for (int i = 1; i < argc; i++)
            is_wanted |= !strcmp(argv[i], scene->name);
        if (!is_wanted)
            continue;
        seen = (uint64_t)rank;
        scene->play();
        uint64_t all;
        MPI_Allreduce(&seen, &all, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
        if (!rank)
            printf("%s %016llx\n", scene->name, (unsigned long long)all);
        fflush(stdout);
    }
    return MPI_Finalize();
}
