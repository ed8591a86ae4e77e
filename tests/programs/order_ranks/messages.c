// Every way in which rank 0 can take the other ranks' messages in an order that varies.
#include "scenes.h"

#include <mpi.h>

#define EACH 8 // messages from each rank
#define TOTAL (EACH * (ranks - 1))
#define MOST (EACH * MOST_RANKS)
#define WORLD MPI_COMM_WORLD
#define ANY MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD

static int got[MOST];
static MPI_Request requests[MOST];
static MPI_Status statuses[MOST];

static int is_sender(void)
{
    for (int i = 0; rank && i < EACH; i++) {
        dawdle();
        MPI_Send(&(int){100 * rank + i}, 1, MPI_INT, 0, i, WORLD);
    }
    return rank;
}

static void see_message(int value, const MPI_Status *status)
{
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    REQUIRE(count == 1 && value == 100 * status->MPI_SOURCE + status->MPI_TAG);
    see(value);
}

static void master_worker(void)
{
    for (int task = 0; rank;) {
        dawdle();
        MPI_Sendrecv_replace(&task, 1, MPI_INT, 0, 0, 0, MPI_ANY_TAG, WORLD, statuses);
        if (statuses->MPI_TAG)
            return;
        see(task);
    }
    for (int task = 0, done; task < TOTAL + ranks - 1; task++) {
        MPI_Recv(&done, 1, MPI_INT, ANY, statuses);
        MPI_Send(&task, 1, MPI_INT, statuses->MPI_SOURCE, task >= TOTAL, WORLD);
    }
}

static void no_status(void)
{
    for (int i = is_sender() ? TOTAL : 0; i < TOTAL; i++) {
        MPI_Recv(got, 1, MPI_INT, ANY, MPI_STATUS_IGNORE);
        see(*got);
    }
}

static void sendrecv(void)
{
    for (int i = is_sender() ? TOTAL : 0; i < TOTAL; i++) {
        if (i % 2)
            MPI_Sendrecv(&i, 1, MPI_INT, MPI_PROC_NULL, 0, got, 1, MPI_INT, ANY, statuses);
        else
            MPI_Sendrecv_replace(got, 1, MPI_INT, MPI_PROC_NULL, 0, ANY, statuses);
        see_message(*got, statuses);
    }
}

static void probes(void)
{
    for (int i = is_sender() ? TOTAL : 0; i < TOTAL; i++) {
        if (i % 2)
            MPI_Probe(ANY, statuses);
        for (int flag = i % 2; !flag; see(flag))
            MPI_Iprobe(ANY, &flag, statuses);
        MPI_Recv(got, 1, MPI_INT, statuses->MPI_SOURCE, statuses->MPI_TAG, WORLD, statuses + 1);
        see_message(*got, statuses);
    }
}

static void matched_probes(void)
{
    for (int i = is_sender() ? TOTAL : 0; i < TOTAL; i++) {
        MPI_Message message;
        if (i % 2)
            MPI_Mprobe(ANY, &message, statuses);
        for (int flag = i % 2; !flag; see(flag))
            MPI_Improbe(ANY, &flag, &message, statuses);
        MPI_Mrecv(got, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        see_message(*got, statuses);
    }
}

// Half of them name their source.
static int post_all(void)
{
    if (is_sender())
        return 0;
    for (int i = 0; i < TOTAL; i++)
        MPI_Irecv(&got[i], 1, MPI_INT, i < TOTAL / 2 ? 1 + i % (ranks - 1) : MPI_ANY_SOURCE,
                  MPI_ANY_TAG, WORLD, &requests[i]);
    return TOTAL;
}

static void wait_all(void)
{
    int count = post_all();
    MPI_Status *volatile none = MPI_STATUSES_IGNORE; // GCC takes MPICH's for an empty array
    MPI_Waitall(count, requests, none);
    for (int i = 0; i < count; i++)
        see(got[i]);
}

static void test_all(void)
{
    int count = post_all();
    for (int flag = 0; !flag; see(flag))
        MPI_Testall(count, requests, &flag, statuses);
    for (int i = 0; i < count; i++)
        see_message(got[i], &statuses[i]);
}

static void one_by_one(void)
{
    for (int i = post_all(); i--;) {
        for (int flag = i % 3 == 2; !flag; see(flag))
            if (i % 3)
                MPI_Test(&requests[i], &flag, statuses);
            else
                MPI_Request_get_status(requests[i], &flag, statuses);
        if (requests[i] != MPI_REQUEST_NULL)
            MPI_Wait(&requests[i], statuses);
        see_message(got[i], statuses);
    }
}

static void any(void)
{
    for (int count = post_all(), index, round = 0;; round++) {
        if (round % 2)
            MPI_Waitany(count, requests, &index, statuses);
        for (int flag = round % 2; !flag; see(flag))
            MPI_Testany(count, requests, &index, &flag, statuses);
        if (index == MPI_UNDEFINED)
            return;
        REQUIRE(requests[index] == MPI_REQUEST_NULL);
        see(index);
        see_message(got[index], statuses);
    }
}

static void some(void)
{
    for (int count = post_all(), ended, indices[MOST], round = 0;; round++) {
        dawdle();
        (round % 2 ? MPI_Waitsome : MPI_Testsome)(count, requests, &ended, indices, statuses);
        if (ended == MPI_UNDEFINED)
            return;
        see(ended);
        for (int i = 0; i < ended; i++) {
            REQUIRE(requests[indices[i]] == MPI_REQUEST_NULL);
            see_message(got[indices[i]], &statuses[i]);
        }
    }
}

// The datatype is freed before the requests are started.
static void persistent(void)
{
    if (is_sender())
        return;
    MPI_Datatype type;
    MPI_Type_contiguous(1, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < 2; i++)
        MPI_Recv_init(&got[i], 1, type, ANY, &requests[i]);
    MPI_Type_free(&type);
    MPI_Startall(2, requests);
    for (int i = 0, index; i < TOTAL; i++) {
        MPI_Waitany(2, requests, &index, statuses);
        REQUIRE(requests[index] != MPI_REQUEST_NULL);
        see_message(got[index], statuses);
        if (i + 2 < TOTAL)
            MPI_Start(&requests[index]);
    }
    for (int i = 0; i < 2; i++)
        MPI_Request_free(&requests[i]);
}

// Each cancel races with rank 1's next message.
static void cancels(void)
{
    if (rank == 1)
        is_sender();
    if (rank)
        return;
    MPI_Request lasting;
    MPI_Recv_init(got, 1, MPI_INT, 1, MPI_ANY_TAG, WORLD, &lasting);
    for (int left = EACH, round = 0, is_cancelled; left; left -= !is_cancelled, round++) {
        MPI_Request *request = round % 3 ? requests : &lasting;
        if (round % 3)
            MPI_Irecv(got, 1, MPI_INT, round % 2 ? 1 : MPI_ANY_SOURCE, EACH - left, WORLD, request);
        else
            MPI_Start(request);
        usleep(50);
        MPI_Iprobe(1, EACH, WORLD, &is_cancelled, MPI_STATUS_IGNORE); // for progress
        MPI_Cancel(request);
        MPI_Wait(request, statuses);
        MPI_Test_cancelled(statuses, &is_cancelled);
        see(is_cancelled);
        if (!is_cancelled)
            see_message(*got, statuses);
    }
    MPI_Request_free(&lasting);
}

// Too large to be sent before the receiver has answered.
static void large(void)
{
    static int block[1 << 16];
    for (int i = 0; i < (rank ? EACH : TOTAL); i++) {
        *block = rank;
        if (rank) {
            dawdle();
            MPI_Isend(block, 1 << 16, MPI_INT, 0, 0, WORLD, requests);
        } else {
            MPI_Irecv(block, 1 << 16, MPI_INT, ANY, requests);
        }
        for (int flag = 0; !flag; see(flag))
            MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
        see(*block);
    }
}

static void truncated(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; rank && i < EACH; i++) {
        dawdle();
        MPI_Send((int[]){rank, rank}, 1 + (rank + i) % 2, MPI_INT, 0, 0, WORLD);
    }
    for (int i = 0; !rank && i < TOTAL; i++) {
        if (i % 2)
            MPI_Irecv(got, 1, MPI_INT, ANY, requests);
        int code = i % 2 ? MPI_Wait(requests, statuses) : MPI_Recv(got, 1, MPI_INT, ANY, statuses);
        see(2 * statuses->MPI_SOURCE + (code != MPI_SUCCESS));
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

// With CRASH set, rank 0 dies with wildcards that have matched, and that it has not waited for.
static void crash(void)
{
    if (!getenv("CRASH"))
        return;
    if (post_all())
        MPI_Wait(&requests[TOTAL - 1], statuses);
    MPI_Barrier(WORLD); // by which the other small messages have been delivered too
    if (rank)
        return;
    for (int i = 0; i < TOTAL; i++)
        see(got[i]);
    printf("dying with %016llx\n", (unsigned long long)seen);
    fflush(stdout);
    _exit(7);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"master_worker", master_worker},
                                          {"no_status", no_status},
                                          {"sendrecv", sendrecv},
                                          {"probes", probes},
                                          {"matched_probes", matched_probes},
                                          {"wait_all", wait_all},
                                          {"test_all", test_all},
                                          {"one_by_one", one_by_one},
                                          {"any", any},
                                          {"some", some},
                                          {"persistent", persistent},
                                          {"cancels", cancels},
                                          {"large", large},
                                          {"truncated", truncated},
                                          {"crash", crash},
                                          {0}};
    MPI_Init(&argc, &argv);
    return play(scenes, argc, argv);
}
