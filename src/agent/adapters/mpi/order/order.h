// Recording and enforcing MPI's outcomes. These wrappers run within the ordinary ones, so a trace
// shows the program's calls and not what a replay makes of them. The models that run on MPI
// (ARMCI, Global Arrays, coarrays) are ordered here too, by the calls that they make.
//
// Messages from one sender do not overtake each other, so naming the source of every wildcard fixes
// all matches. Where several threads call at once, the order of their posts is kept as well.
#pragma once

#include "agent/adapters/mpi/abi.h"
#include "agent/order/explore.h"
#include "agent/order/remote.h"

// real_PMPI_NAME is the library's own function, in every file of this folder.
#define MPI_ORIGINAL(name) extern __typeof__(PMPI_##name) *real_PMPI_##name PER_ABI(original_##name)

// Heads a wrapper. Its body starts with MPI_ORDERS().
#define MPI_ORDERED(name, params)                                                     \
    _Static_assert(__builtin_types_compatible_p(__typeof__(PMPI_##name), int params), \
                   "mpi.h gives MPI_" #name " other parameters");                     \
    MPI_ORIGINAL(name);                                                               \
    __typeof__(PMPI_##name) *real_PMPI_##name;                                        \
    static int wrap_PMPI_##name params;                                               \
    MPI_EXPAND(ORDER_HOOK, MPI_ABI, PMPI_##name, "PMPI_" #name, wrap_PMPI_##name, 0); \
    static int wrap_PMPI_##name params

#define MPI_ORDERS(call, name, point) \
    (order_begin(call, &link_PMPI_##name, POINT_##point) && mpi_order_admits(call))

#define ALL(...) __VA_ARGS__

// EACH_WIDTH(ROWS) gives ROWS(suffix, type of counts), and WIDE(...) calls the form that fits.
#if MPI_VERSION >= 4
#define EACH_WIDTH(ROWS) ROWS(, int) ROWS(_c, MPI_Count)
#define WIDE(name, count, ...) \
    ((count) == (int)(count) ? real_PMPI_##name(__VA_ARGS__) : real_PMPI_##name##_c(__VA_ARGS__))
#define MPI_ORIGINALS(name) \
    MPI_ORIGINAL(name);     \
    MPI_ORIGINAL(name##_c)
#else
#define EACH_WIDTH(ROWS) ROWS(, int)
#define WIDE(name, count, ...) real_PMPI_##name(__VA_ARGS__)
#define MPI_ORIGINALS(name) MPI_ORIGINAL(name)
#endif

MPI_ORIGINAL(Iprobe);
MPI_ORIGINAL(Wait);
MPI_ORIGINAL(Request_get_status);
MPI_ORIGINAL(Request_free);
MPI_ORIGINALS(Irecv);
MPI_ORIGINALS(Isend);

// The real call, during which the thread counts as waiting for other ranks.
#define BLOCKING(call, real_call)  \
    ({                             \
        remote_block(call);        \
        int result_ = (real_call); \
        order_resume(call);        \
        result_;                   \
    })

// library.c

struct mpi_order {
    bool is_ready, is_threaded;
    MPI_Comm world; // 0 in a program that has only sessions
    // Requests whose ends need a look, where there are no threads: see requests.h.
    unsigned marked;
};
extern struct mpi_order mpi_order PER_ABI(order);

// False for a call that the library makes for itself.
bool mpi_order_admits(struct order_call *call) PER_ABI(order_admits);
void mpi_order_progress(void *unused) PER_ABI(order_progress);
// Whether another thread may be posting at the same time. A replay gets the same answer.
bool mpi_order_has_rivals(const struct order_call *call) PER_ABI(order_has_rivals);

// Around a real call that does not block, and that takes its place in the matching of messages. In
// a replay the first comes after order_fetch(), and the second always before order_end().
void mpi_order_lock(struct order_call *call) PER_ABI(order_lock);
void mpi_order_unlock(struct order_call *call, bool has_posted) PER_ABI(order_unlock);

// For another event of the same call.
static inline void mpi_order_next(struct order_call *call, enum order_point point)
{
    order_begin_at(call, call->thread, point, call->site);
    call->poll = mpi_order_progress;
}

static inline uint64_t mpi_order_number(int number)
{
    return (uint64_t)(int64_t)number;
}

// receives.c

struct receive {
    void *buffer;
    MPI_Count count;
    MPI_Datatype type;
    int source, tag;
    MPI_Comm comm;
};

// A sender whose message has come, when exploring; otherwise `source`.
int mpi_order_choose_source(struct order_call *call, int source, int tag, MPI_Comm comm)
    PER_ABI(order_choose_source);
// A whole event.
int mpi_order_post(struct order_call *call, struct receive receive, MPI_Request *handle)
    PER_ABI(order_post);

// completion.c

// MPI_Wait, for a request that stands in for a blocking call.
int mpi_order_wait(struct order_call *call, MPI_Request *handle, MPI_Status *status)
    PER_ABI(order_wait);
