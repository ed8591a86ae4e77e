// Makes a wrapper of each row of calls.def.
#include "agent/adapters/mpi/notes.h"

#define ALL(...) __VA_ARGS__

// `before` may declare variables and replace arguments. `after` has `x` and `result`.
#define AROUND(name, state, group, params, args, before, after) \
    WRAP(name, state, group, params, args, before, after)
#define WRAP(name, state, group, params, args, before, after) \
    MPI_CALL(name, state, group, params)                      \
    {                                                         \
        struct exchange x;                                    \
        if (!MPI_ENTER(&x, name))                             \
            return real_PMPI_##name args;                     \
        before;                                               \
        int result = real_PMPI_##name args;                   \
        exchange_return(&x);                                  \
        after;                                                \
        exchange_leave(&x);                                   \
        return result;                                        \
    }

// `note` runs if the call succeeds.
#define CALL(name, state, group, params, args, note) \
    AROUND(name, state, group, params, args, , if (result == MPI_SUCCESS) note)
#define PLAIN(name, state, group, params, args) AROUND(name, state, group, params, args, , )

// It has found something if it sets `*flag`, and then `note` runs.
#define POLL(name, params, args, before, note) \
    MPI_CALL(name, SYNC, MESSAGE, params)      \
    {                                          \
        struct exchange x;                     \
        if (!MPI_ENTER_POLL(&x, name))         \
            return real_PMPI_##name args;      \
        before;                                \
        int result = real_PMPI_##name args;    \
        if (result == MPI_SUCCESS && !*flag) { \
            exchange_missed(&x);               \
            return result;                     \
        }                                      \
        exchange_return(&x);                   \
        if (result == MPI_SUCCESS)             \
            note;                              \
        exchange_leave(&x);                    \
        return result;                         \
    }

#define NEEDS_STATUS  \
    MPI_Status spare; \
    status = status_or(status, &spare)

// Point-to-point.

#define ADDRESSED(name, rank, tag, place) \
    struct envelope name;                 \
    envelope_address(&name, comm, rank, tag, place)

#define EXPECTS(kind, rank, tag)                                                     \
    struct intents *intents = intents_are_wanted(&x) ? mpi_intents(&x, 0, 0) : NULL; \
    mpi_intend_message(intents, TIE_##kind, comm, rank, tag)

#define SEND_PARAMS \
    const void *buffer, COUNT count, MPI_Datatype type, int rank, int tag, MPI_Comm comm
#define RECEIVE_PARAMS \
    void *buffer, COUNT count, MPI_Datatype type, int rank, int tag, MPI_Comm comm
#define MESSAGE_ARGS buffer, count, type, rank, tag, comm

// Persistent requests are made by wrappers that never go out, as they may be started much later.
#define PREPARES(name, params, work)                                          \
    CALL(SIZED(name##_init), OVERHEAD, NONE, (params, MPI_Request * request), \
         (MESSAGE_ARGS, request),                                             \
         mpi_message_prepared(work, comm, rank, tag, count, type, *request))

// A mode of sending: blocking, non-blocking and persistent.
#define SEND(name, immediate)                                                                   \
    AROUND(SIZED(name), SYNC, MESSAGE, (SEND_PARAMS), (MESSAGE_ARGS), EXPECTS(SEND, rank, tag); \
           ADDRESSED(to, rank, tag, mpi_send_place), mpi_sent(&x, result, &to, count, type))    \
    CALL(SIZED(immediate), SYNC, MESSAGE, (SEND_PARAMS, MPI_Request * request),                 \
         (MESSAGE_ARGS, request), mpi_send_started(&x, comm, rank, tag, count, type, *request)) \
    PREPARES(name, SEND_PARAMS, WORK_SEND)

#if MPI_VERSION >= 4
#define SINCE_MPI_4(...) __VA_ARGS__

// MPICH's status for these does not say what came.
static void swap_started(struct exchange *x, MPI_Comm comm, int source, int tag, MPI_Request handle)
{
    if (source != MPI_PROC_NULL)
        agent_note(true,
                   "MPI_Isendrecv does not say what it received, so its messages are recorded "
                   "only as sent");
    mpi_receive_started(x, WORK_SWAP, comm, source, tag, MPI_KEY(handle));
}
#else
#define SINCE_MPI_4(...)
#endif

// A send and a receive in one call. The non-blocking form's request stands for the receive.
#define SWAP(name, immediate, params, args)                                                        \
    AROUND(SIZED(name), SYNC, MESSAGE, (ALL params, MPI_Status * status), (ALL args, status),      \
           NEEDS_STATUS;                                                                           \
           EXPECTS(RECEIVE, source, source_tag);                                                   \
           mpi_intend_message(intents, TIE_SEND, comm, rank, tag);                                 \
           ADDRESSED(to, rank, tag, mpi_send_place);                                               \
           ADDRESSED(from, source, source_tag, mpi_receive_place),                                 \
           (mpi_sent(&x, result, &to, count, type), mpi_received(&x, result, &from, status)))      \
    SINCE_MPI_4(AROUND(                                                                            \
        SIZED(immediate), SYNC, MESSAGE, (ALL params, MPI_Request * request), (ALL args, request), \
        ADDRESSED(to, rank, tag, mpi_send_place), mpi_sent(&x, result, &to, count, type);          \
        if (result == MPI_SUCCESS) swap_started(&x, comm, source, source_tag, *request)))

#define MATCHED                                                                      \
    mpi_receive_started(&x, WORK_RECEIVE, comm, status->MPI_SOURCE, status->MPI_TAG, \
                        MPI_KEY(*message))

// Collectives.

#define SAME(its_buffer, its_count, its_type) \
    (&(struct layout){its_buffer, its_count, NULL, 0, its_type, NULL})
#define VARIED(its_buffer, its_counts, its_type) \
    (&(struct layout){its_buffer, 0, its_counts, sizeof(COUNT), its_type, NULL})
#define TYPED(its_buffer, its_counts, its_types) \
    (&(struct layout){its_buffer, 0, its_counts, sizeof(COUNT), 0, its_types})
#define NO_ROOT MPI_PROC_NULL

#define COLLECTED(operation, root, out, in, request, is_persistent)                            \
    mpi_collective(&x, (&(struct collective_call){COLLECTIVE_##operation, comm, root, out, in, \
                                                  request, is_persistent}))

// Blocking, non-blocking and persistent. Each takes `comm` after these parameters.
#define COLLECTIVE(name, immediate, operation, params, args, root, out, in)                     \
    AROUND(SIZED(name), SYNC, COLLECTIVE, (ALL params MPI_Comm comm), (ALL args comm),          \
           mpi_intend_meeting(&x, comm, COLLECTIVE_##operation, root),                          \
           if (mpi_took_effect(result)) COLLECTED(operation, root, out, in, NULL, false))       \
    CALL(SIZED(immediate), SYNC, COLLECTIVE, (ALL params MPI_Comm comm, MPI_Request * request), \
         (ALL args comm, request), COLLECTED(operation, root, out, in, request, false))         \
    SINCE_MPI_4(CALL(SIZED(name##_init), SYNC, NONE,                                            \
                     (ALL params MPI_Comm comm, MPI_Info info, MPI_Request * request),          \
                     (ALL args comm, info, request),                                            \
                     COLLECTED(operation, root, out, in, request, true)))

#define REDUCTION(name, immediate, operation)                                            \
    COLLECTIVE(name, immediate, operation,                                               \
               (const void *out, void *in, COUNT count, MPI_Datatype type, MPI_Op op, ), \
               (out, in, count, type, op, ), NO_ROOT, SAME(out, count, type), NULL)

// The three ways to describe a buffer, as parameters, as arguments and as a layout.
#define SAME_PARAMS(buffer, place) void *buffer, COUNT buffer##_count, MPI_Datatype buffer##_type
#define SAME_ARGS(buffer) buffer, buffer##_count, buffer##_type
#define SAME_LAYOUT(buffer) SAME(buffer, buffer##_count, buffer##_type)
#define VARIED_PARAMS(buffer, place)                                          \
    void *buffer, const COUNT *buffer##_counts, const PLACE *buffer##_places, \
        MPI_Datatype buffer##_type
#define VARIED_ARGS(buffer) buffer, buffer##_counts, buffer##_places, buffer##_type
#define VARIED_LAYOUT(buffer) VARIED(buffer, buffer##_counts, buffer##_type)
#define TYPED_PARAMS(buffer, place)                                           \
    void *buffer, const COUNT *buffer##_counts, const place *buffer##_places, \
        const MPI_Datatype *buffer##_types
#define TYPED_ARGS(buffer) buffer, buffer##_counts, buffer##_places, buffer##_types
#define TYPED_LAYOUT(buffer) TYPED(buffer, buffer##_counts, buffer##_types)

// `place` is the type of a TYPED buffer's displacements.
#define TO_ALL(name, immediate, operation, sent, received, place)                      \
    COLLECTIVE(name, immediate, operation,                                             \
               (const sent##_PARAMS(out, place), received##_PARAMS(in, place), ),      \
               (sent##_ARGS(out), received##_ARGS(in), ), NO_ROOT, sent##_LAYOUT(out), \
               received##_LAYOUT(in))
#define ROOTED(name, immediate, operation, sent, received)                                \
    COLLECTIVE(name, immediate, operation,                                                \
               (const sent##_PARAMS(out, ), received##_PARAMS(in, ), int root, ),         \
               (sent##_ARGS(out), received##_ARGS(in), root, ), root, sent##_LAYOUT(out), \
               received##_LAYOUT(in))

// Communicators. The new one is `*made`.

static void intend_birth(const struct exchange *x, const struct birth *birth)
{
    if (birth->descent <= DESCENT_DERIVED)
        mpi_intend_meeting(x, birth->parent, COLLECTIVE_CREATE, NO_ROOT);
}

#define MAKES(name, params, args, descent, ...)                                                   \
    AROUND(name, SYNC, NONE, params, args,                                                        \
           intend_birth(&x, &(struct birth){DESCENT_##descent, .has_rival = false, __VA_ARGS__}), \
           if (result == MPI_SUCCESS) mpi_communicator_made(                                      \
               &x, (&(struct birth){DESCENT_##descent, .made = *made, __VA_ARGS__})))

#if MPI_VERSION >= 4
static uint64_t salt_of(const char *tag)
{
    uint64_t salt = 0;
    for (; tag && *tag; tag++)
        salt = hash_bits(salt + (uint8_t)*tag, 64);
    return salt;
}
#endif

// Files. Most calls may exchange messages inside, which must not pass for the program's, so their
// wrappers never go out.

#define FILE_CALL(name, params, args) PLAIN(name, IO, NONE, params, args)

#define READ_DATA void *buffer
#define WRITE_DATA const void *buffer
#define AT_PARAMS MPI_File file, MPI_Offset offset
#define AT_ARGS file, offset
#define NEXT_PARAMS MPI_File file
#define NEXT_ARGS file
#define TRANSFER_PARAMS(way, where) where##_PARAMS, way##_DATA, COUNT count, MPI_Datatype type

#define TRANSFER(name, way, where)                                                    \
    AROUND(SIZED(name), IO, NONE, (TRANSFER_PARAMS(way, where), MPI_Status * status), \
           (where##_ARGS, buffer, count, type, status), NEEDS_STATUS,                 \
           if (result == MPI_SUCCESS) mpi_file_moved(&x, file, IO_##way, status))
// One that concerns no other rank. It is traced or, in its group's turns, not seen.
#define OWN_TRANSFER(name, way, where) OWN_TRANSFER_NAMED(SIZED(name), way, where)
#define OWN_TRANSFER_NAMED(name, way, where) OWN_TRANSFER_WRAPPER(name, way, where)
#define OWN_TRANSFER_WRAPPER(name, way, where)                                    \
    MPI_CALL(name, IO, way, (TRANSFER_PARAMS(way, where), MPI_Status * status))   \
    {                                                                             \
        struct exchange x;                                                        \
        if (!MPI_ENTER(&x, name))                                                 \
            return real_PMPI_##name(where##_ARGS, buffer, count, type, status);   \
        NEEDS_STATUS;                                                             \
        int result = real_PMPI_##name(where##_ARGS, buffer, count, type, status); \
        exchange_trace_anyway(&x);                                                \
        exchange_return(&x);                                                      \
        if (result == MPI_SUCCESS)                                                \
            mpi_file_moved(&x, file, IO_##way, status);                           \
        exchange_leave(&x);                                                       \
        return result;                                                            \
    }
#define TRANSFER_START(name, way, where)                                              \
    CALL(SIZED(name), IO, NONE, (TRANSFER_PARAMS(way, where), MPI_Request * request), \
         (where##_ARGS, buffer, count, type, request), mpi_file_started(file, IO_##way, *request))
#define TRANSFER_BEGIN(name, way, where) \
    FILE_CALL(SIZED(name), (TRANSFER_PARAMS(way, where)), (where##_ARGS, buffer, count, type))
#define TRANSFER_END(name, way)                                              \
    AROUND(name, IO, NONE, (MPI_File file, way##_DATA, MPI_Status * status), \
           (file, buffer, status), NEEDS_STATUS,                             \
           if (result == MPI_SUCCESS) mpi_file_moved(&x, file, IO_##way, status))

#define SIZED(name) name
#define COUNT int
#define PLACE int
#include "agent/adapters/mpi/calls.def"

#if MPI_VERSION >= 4
#undef SIZED
#undef COUNT
#undef PLACE
#define LARGE_COUNTS
#define SIZED(name) name##_c
#define COUNT MPI_Count
#define PLACE MPI_Aint
#include "agent/adapters/mpi/calls.def"
#endif
