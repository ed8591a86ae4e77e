// Each pair of ranks hangs in its own way, which the letters of the first argument name.
#include "hang.h"

#include <mpi.h>
#include <pthread.h>

static MPI_Comm pair;
static MPI_Win window;
static int own, other, value;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;

SEPARATE void receive(void)
{
    MPI_Recv(&value, 1, MPI_INT, other, 7, pair, MPI_STATUS_IGNORE); // waits: receive
    KEEP_FRAME();
}

SEPARATE void send(void)
{
    MPI_Ssend(&value, 1, MPI_INT, other, 7, pair); // waits: send
    KEEP_FRAME();
}

// The first of its messages does come.
SEPARATE void wait_all(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int values[2];
    MPI_Irecv(&values[0], 1, MPI_INT, own, 1, pair, &requests[0]);
    MPI_Irecv(&values[1], 1, MPI_INT, other, 2, pair, &requests[1]);
    MPI_Send(&value, 1, MPI_INT, own, 1, pair);
    MPI_Waitall(2, requests, statuses); // waits: wait_all
}

// It naps, since a long time off the CPU inside a poll would end the loop for Weft.
SEPARATE void poll_for_ever(void)
{
    for (int has_come = 0; !has_come; usleep(20000))
        MPI_Iprobe(other, 3, pair, &has_come, MPI_STATUS_IGNORE); // waits: poll_for_ever
}

SEPARATE void work_and_poll(void)
{
    for (int has_come = 0; !has_come;) {
        for (volatile int i = 0; i < 20000; i++)
            continue;
        MPI_Iprobe(other, 3, pair, &has_come, MPI_STATUS_IGNORE);
    }
}

SEPARATE void meet(void)
{
    MPI_Barrier(pair); // waits: meet
    KEEP_FRAME();
}

SEPARATE void lock_crosswise(void)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, own, 0, window);
    MPI_Barrier(pair);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, window); // waits: lock_crosswise
    MPI_Put(&value, 1, MPI_INT, other, 0, 1, MPI_INT, window);
    MPI_Win_unlock(other, window);
}

static void *listener(void *is_holding)
{
    pthread_mutex_lock(&guard);
    *(_Atomic int *)is_holding = 1;
    receive();
    return NULL;
}

SEPARATE void send_under_lock(void)
{
    pthread_t thread;
    _Atomic int is_holding = 0;
    pthread_create(&thread, NULL, listener, &is_holding);
    while (!is_holding)
        usleep(1000);
    pthread_mutex_lock(&guard); // waits: send_under_lock
    MPI_Send(&value, 1, MPI_INT, other, 7, pair);
}

static void stay_hot(void)
{
    for (int goes_on = is_hot; goes_on;) {
        for (int i = 0, in; i < 2000; i++)
            MPI_Sendrecv(&value, 1, MPI_INT, own, 0, &in, 1, MPI_INT, own, 0, pair,
                         MPI_STATUS_IGNORE);
        goes_on = stays_hot();
    }
}

int main(int argc, char **argv)
{
    const char *scenes = scene_of(argc, argv);
    int rank, level, *base;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
    MPI_Comm_set_name(pair, "pair");
    own = rank % 2;
    other = 1 - own;
    char scene = scenes[rank / 2];
    if (scene == 'l')
        MPI_Win_allocate(sizeof *base, sizeof *base, MPI_INFO_NULL, pair, &base, &window);
    stay_hot();
    MPI_Barrier(MPI_COMM_WORLD);
    if (!rank)
        say_ready();
    if (scene == 's')
        send();
    else if (scene == 'p')
        poll_for_ever();
    else if (scene == 'b')
        work_and_poll();
    else if (scene == 'w')
        wait_all();
    else if (scene == 'l')
        lock_crosswise();
    else if (scene == 'c' && own)
        meet();
    else if (scene == 'm' && own)
        send_under_lock();
    else if (scene == 'z' && own)
        sleep(1000);
    else
        receive();
    MPI_Finalize();
    return 1;
}
