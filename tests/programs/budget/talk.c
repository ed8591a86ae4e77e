// One rank that sends to itself. Each argument is a phase, with a count:
//   pN  N messages, with some microseconds of work before each
//   fN  N messages and nothing else
//   wN  a reduction whose operator takes N ms, from the site of quick ones
//   sN  N rounds of messages of 12 sizes from 256 pairs of call sites
//   lN  a loop of N failed polls
//   k0  the process is killed
// It prints how many messages and bytes it has sent.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SIZES 12

static char out[1 << SIZES], in[1 << SIZES];
static long messages, bytes, nap_ms;
static volatile unsigned long sink;

#define MESSAGE(size)                                                  \
    do {                                                               \
        MPI_Request request;                                           \
        MPI_Irecv(in, size, MPI_CHAR, 0, 7, MPI_COMM_WORLD, &request); \
        MPI_Send(out, size, MPI_CHAR, 0, 7, MPI_COMM_WORLD);           \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                         \
        messages++;                                                    \
        bytes += (size);                                               \
    } while (0);
#define FOUR(what) what what what what

static __attribute__((noinline)) void talk(long count, int work)
{
    for (long i = 0; i < count; i++) {
        for (int step = 0; step < work; step++)
            sink += step;
        MESSAGE(1 + (int)(i % 100))
    }
}

// NOLINTNEXTLINE(readability-function-size,readability-function-cognitive-complexity)
static __attribute__((noinline)) void scatter(int size)
{
    FOUR(FOUR(FOUR(FOUR(MESSAGE(size)))))
}

static void nap(void *from, void *into, int *count, MPI_Datatype *type)
{
    (void)from, (void)into, (void)count, (void)type;
    if (nap_ms)
        usleep(1000 * nap_ms);
}

static __attribute__((noinline)) void reduce_slowly_once(long ms)
{
    MPI_Op op;
    MPI_Op_create(nap, 1, &op);
    for (int i = 0; i < 20000; i++) {
        nap_ms = i == 15000 ? ms : 0;
        MPI_Reduce_local(out, in, 1, MPI_CHAR, op);
    }
    MPI_Op_free(&op);
}

static __attribute__((noinline)) void poll_in_vain(long count)
{
    for (long i = 0; i < count; i++) {
        int found;
        MPI_Iprobe(0, 99, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    talk(1, 0);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int i = 1; i < argc && argv[i][0] != 'k'; i++) {
        long count = strtol(argv[i] + 1, NULL, 10);
        char phase = argv[i][0];
        if (phase == 'p' || phase == 'f')
            talk(count, phase == 'p' ? 4000 : 0);
        for (long round = 0; phase == 's' && round < count * SIZES; round++)
            scatter(1 << round % SIZES);
        if (phase == 'w')
            reduce_slowly_once(count);
        if (phase == 'l')
            poll_in_vain(count);
    }
    printf("%ld %ld\n", messages, bytes);
    fflush(stdout);
    if (argv[argc - 1][0] == 'k')
        raise(SIGKILL);
    return MPI_Finalize();
}
