// Less usual ways to start and end: ends abort, spawn, connect, thread, rivals or, with MPI 4,
// session.
#include "truth.h"

#include <mpi.h>

static void give_up(MPI_Comm *comm, int *code, ...)
{
    (void)code;
    MPI_Abort(*comm, 42);
}

static void abort_in_handler(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(give_up, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Send(&rank, -1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void spawn(char **argv)
{
    MPI_Comm other, merged;
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL, word = 0;
    if (is_child) {
        MPI_Recv(&word, 1, MPI_INT, 0, 1, other, MPI_STATUS_IGNORE);
    } else {
        MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
        MPI_Send(&word, 1, MPI_INT, 0, 1, other);
    }
    MPI_Intercomm_merge(other, is_child, &merged);
    MPI_Comm_set_name(merged, is_child ? "child's" : "parent's");
    MPI_Barrier(merged);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&other);
}

static void swap(MPI_Comm comm, int peer, int tag)
{
    int word = 0;
    MPI_Sendrecv_replace(&word, 1, MPI_INT, peer, tag, peer, tag, comm, MPI_STATUS_IGNORE);
}

static int replace_inner(MPI_Comm outer, int key, void *inner, void *unused)
{
    (void)outer;
    (void)key;
    (void)unused;
    MPI_Comm_free(inner);
    return MPI_Comm_dup(MPI_COMM_WORLD, inner);
}

// Then a callback frees the connection, and gives its handle to a communicator of its own.
static void connect_ranks(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inner, outer;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    (rank ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inner);
    swap(inner, 0, 1);

    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, replace_inner, &key, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &outer);
    MPI_Comm_set_attr(outer, key, &inner);
    MPI_Comm_free(&outer);
    swap(inner, 1 - rank, 2);
}

static void *swap_with_other(void *unused)
{
    swap(MPI_COMM_WORLD, 1 - rank, 1);
    return unused;
}

static int start_thread(MPI_Comm comm, int key, void *thread, void *unused)
{
    (void)comm;
    (void)key;
    (void)unused;
    return pthread_create(thread, NULL, swap_with_other, NULL);
}

static int thread_from_callback(void)
{
    int key, level;
    pthread_t thread;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm comm;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, start_thread, &key, NULL);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_set_attr(comm, key, &thread);
    MPI_Comm_free(&comm);
    pthread_join(thread, NULL); // NOLINT(clang-analyzer-core.CallAndMessage): the callback set it
    return MPI_Finalize();
}

// Each thread's messages have a size of their own.
struct rival {
    MPI_Comm own, bridge;
    int bytes;
};

static void *meet_often(void *argument)
{
    const struct rival *rival = argument;
    for (int i = 0; i < 40; i++) {
        char data[2] = {0};
        MPI_Comm comm;
        MPI_Intercomm_create(rival->own, 0, rival->bridge, 1 - rank, 1, &comm);
        MPI_Sendrecv_replace(data, rival->bytes, MPI_BYTE, 0, 1, 0, 1, comm, MPI_STATUS_IGNORE);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

static int meet_in_two_threads(void)
{
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    struct rival rivals[] = {{.bytes = 1}, {.bytes = 2}};
    for (int i = 0; i < 2; i++) {
        MPI_Comm_dup(MPI_COMM_SELF, &rivals[i].own);
        MPI_Comm_dup(MPI_COMM_WORLD, &rivals[i].bridge);
    }
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, meet_often, &rivals[0]) == 0);
    meet_often(&rivals[1]);
    pthread_join(thread, NULL);
    meet_often(&rivals[0]);
    return MPI_Finalize();
}

#if MPI_VERSION >= 4
static int use_session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    MPI_Comm_rank(comm, &rank);
    swap(comm, 1 - rank, 1);
    MPI_Comm_free(&comm);
    return MPI_Session_finalize(&session);
}
#endif

int main(int argc, char **argv)
{
    CHECK(argc == 2);
#if MPI_VERSION >= 4
    if (strcmp(argv[1], "session") == 0)
        return use_session();
#endif
    if (strcmp(argv[1], "thread") == 0)
        return thread_from_callback();
    if (strcmp(argv[1], "rivals") == 0)
        return meet_in_two_threads();
    MPI_Init(NULL, NULL);
    if (strcmp(argv[1], "abort") == 0)
        abort_in_handler();
    else if (strcmp(argv[1], "connect") == 0)
        connect_ranks();
    else
        spawn(argv);
    return MPI_Finalize();
}
