// Each rank writes what it really did to truth.RANK, for the test to hold the recording against.
#pragma once

#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wstringop-overflow" // MPICH's MPI_STATUSES_IGNORE sets it off
#pragma GCC diagnostic ignored "-Wstringop-overread"
#endif

static FILE *truth;
static int rank;

static struct {
    const char *name;
    long calls;
} tallies[256];

static inline void tally(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    int i = 0;
    while (tallies[i].name && strcmp(tallies[i].name, name) != 0)
        i++;
    tallies[i].name = name;
    tallies[i].calls++;
    pthread_mutex_unlock(&lock);
}

// CALL(Send, ...) counts the call and makes it.
#define CALL(name, ...) (tally("MPI_" #name), MPI_##name(__VA_ARGS__))
#define SAY(format, ...) fprintf(truth, format "\n", __VA_ARGS__)
#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: not %s\n", __LINE__, #condition), abort()))

static inline void truth_open(void)
{
    char path[32];
    CALL(Comm_rank, MPI_COMM_WORLD, &rank);
    snprintf(path, sizeof path, "truth.%d", rank);
    truth = fopen(path, "w");
    CHECK(truth);
}

static inline int truth_close(void)
{
    for (int i = 0; tallies[i].name; i++)
        SAY("calls %s %ld", tallies[i].name, tallies[i].calls);
    return fclose(truth) != 0;
}
