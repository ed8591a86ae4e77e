// The library itself: how it is known, and its start and end.
#include "agent/adapters/mpi/late.h"
#include "agent/adapters/mpi/notes.h"

// A variable would be no marker, as the program may have a copy of it.
#ifdef OPEN_MPI
RUNTIME(openmpi, .marker = "ompi_mpi_init", .opaque = 1, .model = MODEL_MPI, .soname_major = 40);
MPI_Request mpi_empty_request;
HOOK_ROW(openmpi, ompi_request_empty, NULL, (void **)&mpi_empty_request, .kind = HOOK_IMPORT);
#else
RUNTIME(mpich, .marker = "MPIR_Err_create_code", .opaque = 1, .model = MODEL_MPI,
        .soname_major = 12);
#endif

MPI_IMPORT(int, Initialized, (int *));
MPI_IMPORT(int, Finalized, (int *));
MPI_IMPORT(int, Query_thread, (int *));
MPI_IMPORT(int, Comm_group, (MPI_Comm, MPI_Group *));
MPI_IMPORT(int, Group_rank, (MPI_Group, int *));
MPI_IMPORT(int, Group_size, (MPI_Group, int *));
MPI_IMPORT(int, Group_free, (MPI_Group *));

static bool is_initialised(void)
{
    int began = 0, ended = 0;
    real_PMPI_Initialized(&began);
    real_PMPI_Finalized(&ended);
    return began && !ended;
}

#if MPI_VERSION >= 4
MPI_IMPORT(int, Group_from_session_pset, (MPI_Session, const char *, MPI_Group *));

// A program that uses only sessions has no MPI_COMM_WORLD, so one of them is asked for the world.
#define MOST_SESSIONS 16
static _Atomic MPI_Session sessions[MOST_SESSIONS];

static void sessions_replace(MPI_Session old, MPI_Session new)
{
    for (size_t i = 0; i < MOST_SESSIONS; i++)
        if (atomic_compare_exchange_strong(&sessions[i], &(MPI_Session){old}, new))
            return;
}

MPI_CALL(Session_init, OVERHEAD, NONE, (MPI_Info info, MPI_Errhandler handler, MPI_Session *made))
{
    struct exchange x;
    if (!MPI_ENTER(&x, Session_init))
        return real_PMPI_Session_init(info, handler, made);
    int result = real_PMPI_Session_init(info, handler, made);
    exchange_return(&x);
    if (result == MPI_SUCCESS) {
        sessions_replace(0, *made);
        books.is_threaded = true; // each session has a level of its own
        mpi_world_start();
    }
    exchange_leave(&x);
    return result;
}

MPI_CALL(Session_finalize, SYNC, NONE, (MPI_Session * session))
{
    if (session)
        sessions_replace(*session, 0);
    struct exchange x;
    if (!MPI_ENTER(&x, Session_finalize))
        return real_PMPI_Session_finalize(session);
    int result = real_PMPI_Session_finalize(session);
    exchange_return(&x);
    exchange_leave(&x);
    return result;
}

static MPI_Session any_session(void)
{
    MPI_Session session = 0;
    for (size_t i = 0; i < MOST_SESSIONS && !session; i++)
        session = sessions[i];
    return session;
}
#endif

// No group is kept, since the program could tell from its own handles' numbers.
bool mpi_world_group(MPI_Group *group)
{
    if (is_initialised())
        return real_PMPI_Comm_group(mpi_world_handle(), group) == MPI_SUCCESS;
#if MPI_VERSION >= 4
    MPI_Session session = any_session();
    if (session)
        return real_PMPI_Group_from_session_pset(session, "mpi://WORLD", group) == MPI_SUCCESS;
#endif
    return false;
}

static _Atomic bool is_started;

void mpi_world_renew(void)
{
    is_started = false;
    books.world_size = 0;
    mpi_world_start();
}

void mpi_world_start(void)
{
    MPI_Group world;
    if (is_started || !mpi_world_group(&world))
        return;
    int rank = 0, size = 0, level = MPI_THREAD_MULTIPLE;
    real_PMPI_Group_rank(world, &rank);
    real_PMPI_Group_size(world, &size);
    real_PMPI_Group_free(&world);
    if (is_initialised())
        real_PMPI_Query_thread(&level);
    books.is_threaded = level == MPI_THREAD_MULTIPLE;
    books.world_rank = (uint32_t)rank;
    books.world_size = is_initialised() ? (uint32_t)size : 0;
    rank_define((uint32_t)rank, (uint32_t)size);
    is_started = true;
}

static int finish_init(struct exchange *x, int result)
{
    exchange_return(x);
    struct mailbox *world = result == MPI_SUCCESS ? mpi_mailbox(mpi_world_handle()) : NULL;
    if (world) {
        EXCHANGE_RECORD(x, COMMUNICATOR_CREATE, world->communicator->key);
        mpi_gathering(x, world, COLLECTIVE_CREATE, NULL);
    }
    exchange_leave(x);
    return result;
}

MPI_CALL(Init, OVERHEAD, NONE, (int *count, char ***words))
{
    struct exchange x;
    if (!MPI_ENTER(&x, Init))
        return real_PMPI_Init(count, words);
    return finish_init(&x, real_PMPI_Init(count, words));
}

MPI_CALL(Init_thread, OVERHEAD, NONE, (int *count, char ***words, int required, int *provided))
{
    struct exchange x;
    if (!MPI_ENTER(&x, Init_thread))
        return real_PMPI_Init_thread(count, words, required, provided);
    return finish_init(&x, real_PMPI_Init_thread(count, words, required, provided));
}

MPI_CALL(Finalize, SYNC, NONE, (void))
{
    struct exchange x;
    if (!MPI_ENTER(&x, Finalize))
        return real_PMPI_Finalize();
    struct mailbox *world = is_initialised() ? mpi_mailbox(mpi_world_handle()) : NULL;
    if (world)
        intend(&x, intent_to_meet(world->communicator->key, COLLECTIVE_DESTROY, PEER_NONE));
    int result = real_PMPI_Finalize();
    exchange_return(&x);
    if (world && result == MPI_SUCCESS) {
        mpi_gathering(&x, world, COLLECTIVE_DESTROY, NULL);
        EXCHANGE_RECORD(&x, COMMUNICATOR_FREE, world->communicator->key);
    }
    exchange_leave(&x);
    return result;
}

// An error handler may call it from inside another call.
MPI_CALL(Abort, OVERHEAD, NONE, (MPI_Comm comm, int code))
{
    struct exchange x;
    bool is_outermost = MPI_ENTER(&x, Abort);
    rank_aborts(code);
    int result = real_PMPI_Abort(comm, code);
    if (is_outermost) {
        exchange_return(&x);
        exchange_leave(&x);
    }
    return result;
}
