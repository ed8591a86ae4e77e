// Puts, gets and atomics. Each is only issued: a later call completes it.
#include "agent/adapters/mpi/rma.h"

#include "agent/stripes.h"

struct target {
    int rank;
    MPI_Aint displacement;
    MPI_Count count;
    MPI_Datatype type;
    MPI_Count given_count; // what the origin has for it, which may be less
    MPI_Datatype given_type;
};

// As with a receive, the target's buffer may be larger than what comes. Its first elements fill.
static inline uint64_t fit_to_origin(struct target *target, uint64_t element_bytes)
{
    uint64_t room = (uint64_t)target->count * element_bytes;
    uint64_t given = mpi_bytes(target->given_count, target->given_type);
    if (given >= room)
        return room;
    target->count = (MPI_Count)((given + element_bytes - 1) / element_bytes);
    return given;
}

struct elements {
    struct scatter scatter;
    MPI_Datatype handle;
    const struct datatype *type;
    uint64_t offset, count;
};

static void list_elements(struct stripes *out, const struct access *access)
{
    const struct elements *elements = (const struct elements *)access->scatter;
    if (!books.is_threaded)
        mpi_datatype_lay_out(elements->handle, (struct datatype *)elements->type);
    const struct layout *layout = elements->type->layout;
    if (layout)
        stripes_add_grid(out, (int64_t)elements->offset, layout->stripes, layout->count,
                         &(struct level){elements->count, elements->type->extent}, 1);
}

// `request` is NULL for a call that has none.
static inline __attribute__((always_inline)) void note_access(struct exchange *x,
                                                              enum rma_operation operation,
                                                              MPI_Win handle, struct target target,
                                                              const MPI_Request *request)
{
    if (target.rank == MPI_PROC_NULL)
        return;
    const struct window *window = mpi_window(handle);
    // An initialiser would become a string instruction, whose result is slow to read.
    struct access access;
    access.window = access.offset = access.bytes = access.extent = access.request = access.queue =
        0;
    access.operation = operation;
    access.target = PEER_NONE;
    access.done = RMA_ISSUED;
    access.scatter = NULL;
    if (window) {
        access.window = window->key;
        access.target = communicator_peer(window->members, target.rank);
        bool is_told = window->knows_units && (uint32_t)target.rank < window->members->size;
        access.offset =
            (uint64_t)target.displacement * (is_told ? window->units[target.rank] : window->unit);
    }
    const struct datatype *type = target.count > 0 ? mpi_datatype(target.type) : NULL;
    if (type && type->size)
        access.bytes = target.given_count == target.count && target.given_type == target.type
                           ? (uint64_t)target.count * type->size
                           : fit_to_origin(&target, type->size);
    struct elements elements;
    uint64_t origin = access.offset;
    if (access.bytes) {
        int64_t reach = (target.count - 1) * type->extent; // from the first element to the last
        access.offset += (uint64_t)(type->first + (reach < 0 ? reach : 0));
        access.extent = (uint64_t)((reach < 0 ? -reach : reach) + type->true_extent);
    }
    if (access.extent != access.bytes) {
        elements =
            (struct elements){{list_elements}, target.type, type, origin, (uint64_t)target.count};
        access.scatter = &elements.scatter;
    }
    if (request)
        access.request = mpi_request_of_access(*request, access.window, access.target);
    exchange_access(x, &access);
}

#ifdef OPEN_MPI
MPI_IMPORT(MPI_Op, Op_f2c, (MPI_Fint));
#define NO_OPERATOR real_PMPI_Op_f2c(14) // as in mpif-handles.h
#else
#define NO_OPERATOR MPI_NO_OP
#endif

static enum rma_operation fetching(MPI_Op op)
{
    static _Atomic MPI_Op none;
    if (!atomic_load_explicit(&none, memory_order_relaxed))
        none = NO_OPERATOR;
    return op == atomic_load_explicit(&none, memory_order_relaxed) ? RMA_FETCH
                                                                   : RMA_FETCH_AND_ACCUMULATE;
}

#define ALL(...) __VA_ARGS__
#define WHOLE ((struct target){rank, displacement, count, type, count, type})
#define FILLED ((struct target){rank, displacement, count, type, out_count, out_type})

// A call, and its twin that gives a request. `params` and `args` lack the window.
#define ACCESS(name, twin, operation, target, params, args)                        \
    RMA_CALL(name, SYNC, RMA, (ALL params, MPI_Win handle), (ALL args, handle),    \
             note_access(&x, operation, handle, target, NULL))                     \
    RMA_CALL(twin, SYNC, RMA, (ALL params, MPI_Win handle, MPI_Request * request), \
             (ALL args, handle, request), note_access(&x, operation, handle, target, request))

#define BUFFER_PARAMS(name, COUNT) void *name, COUNT name##_count, MPI_Datatype name##_type
#define BUFFER_ARGS(name) name, name##_count, name##_type
#define TARGET_PARAMS(COUNT) int rank, MPI_Aint displacement, COUNT count, MPI_Datatype type
#define TARGET_ARGS rank, displacement, count, type

#define CALLS_WITH_COUNTS(suffix, COUNT)                                                     \
    ACCESS(Put##suffix, Rput##suffix, RMA_PUT, FILLED,                                       \
           (const BUFFER_PARAMS(out, COUNT), TARGET_PARAMS(COUNT)),                          \
           (BUFFER_ARGS(out), TARGET_ARGS))                                                  \
    ACCESS(Get##suffix, Rget##suffix, RMA_GET, WHOLE,                                        \
           (BUFFER_PARAMS(in, COUNT), TARGET_PARAMS(COUNT)), (BUFFER_ARGS(in), TARGET_ARGS)) \
    ACCESS(Accumulate##suffix, Raccumulate##suffix, RMA_ACCUMULATE, FILLED,                  \
           (const BUFFER_PARAMS(out, COUNT), TARGET_PARAMS(COUNT), MPI_Op op),               \
           (BUFFER_ARGS(out), TARGET_ARGS, op))                                              \
    ACCESS(Get_accumulate##suffix, Rget_accumulate##suffix, fetching(op), WHOLE,             \
           (const BUFFER_PARAMS(out, COUNT), BUFFER_PARAMS(in, COUNT), TARGET_PARAMS(COUNT), \
            MPI_Op op),                                                                      \
           (BUFFER_ARGS(out), BUFFER_ARGS(in), TARGET_ARGS, op))

CALLS_WITH_COUNTS(, int)
#if MPI_VERSION >= 4
CALLS_WITH_COUNTS(_c, MPI_Count)
#endif

#define ONE_ELEMENT ((struct target){rank, displacement, 1, type, 1, type})

RMA_CALL(Fetch_and_op, SYNC, RMA,
         (const void *out, void *in, MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Op op,
          MPI_Win handle),
         (out, in, type, rank, displacement, op, handle),
         note_access(&x, fetching(op), handle, ONE_ELEMENT, NULL))
RMA_CALL(Compare_and_swap, SYNC, RMA,
         (const void *out, const void *expected, void *in, MPI_Datatype type, int rank,
          MPI_Aint displacement, MPI_Win handle),
         (out, expected, in, type, rank, displacement, handle),
         note_access(&x, RMA_COMPARE_AND_SWAP, handle, ONE_ELEMENT, NULL))
