// What is known of the library, and the calls that have no outcome but may wait. Those tell a
// replay and an exploration that the thread is not at work.
#include "agent/adapters/mpi/notes.h"
#include "agent/adapters/mpi/order/order.h"
#include "agent/order/internal.h"
#include "agent/process/modules.h"

MPI_IMPORT(int, Initialized, (int *));
MPI_IMPORT(int, Query_thread, (int *));

// Every library has these.
#define RARE_TAG 32749
#define OTHER_RARE_TAG 32719

struct mpi_order mpi_order;
static spin_lock posting;

static COLD bool get_ready(void)
{
    if (!real_PMPI_Iprobe || !real_PMPI_Irecv || !real_PMPI_Isend || !real_PMPI_Wait ||
        !real_PMPI_Request_get_status || !real_PMPI_Initialized || !real_PMPI_Query_thread) {
        agent_note(true, "the program has only a part of its MPI library, so the order of its "
                         "messages was not kept");
        return false;
    }
    int has_world = 0, level = MPI_THREAD_MULTIPLE;
    real_PMPI_Initialized(&has_world);
    if (has_world) {
        real_PMPI_Query_thread(&level);
        mpi_order.world = mpi_world_handle();
    }
    mpi_order.is_threaded = level == MPI_THREAD_MULTIPLE;
    return mpi_order.is_ready = true;
}

// A probe that finds nothing makes the library progress, and sends nothing. In MPICH one on
// MPI_COMM_SELF would not.
void mpi_order_progress(void *unused)
{
    (void)unused;
    int found = 0;
    if (!(mpi_order.is_ready || (real_PMPI_Iprobe && get_ready())) || !mpi_order.world)
        return;
    real_PMPI_Iprobe(0, RARE_TAG, mpi_order.world, &found, MPI_STATUS_IGNORE);
    if (found)
        real_PMPI_Iprobe(0, OTHER_RARE_TAG, mpi_order.world, &found, MPI_STATUS_IGNORE);
}

extern struct runtime runtime_armci, runtime_ga, runtime_caf, runtime_gasnet;

static bool holds(const struct runtime *runtime, uintptr_t address)
{
    return address - runtime->start < runtime->end - runtime->start;
}

// For a call from a runtime, or from within one. How often GASNet polls depends on what reaches it
// through shared memory, which a replay cannot repeat. A function that ends in a call jumps to it,
// and so may leave a wrapper's return address.
static bool is_on_behalf_of_program(const struct order_thread *thread)
{
    uintptr_t address = thread->return_address;
    return mpi_is_binding(address) || address_in_agent(address) || holds(&runtime_armci, address) ||
           holds(&runtime_ga, address) || holds(&runtime_caf, address) ||
           (thread->site && !holds(&runtime_gasnet, address));
}

bool mpi_order_admits(struct order_call *call)
{
    if (call->thread->caller != CALLS_ORDERED && !is_on_behalf_of_program(call->thread))
        return false;
    uintptr_t site = mpi_is_binding(call->thread->return_address) ? mpi_site_beyond_binding() : 0;
    if (site)
        call->site = order_site_of(call->thread, site);
    call->poll = mpi_order_progress;
    return mpi_order.is_ready || get_ready();
}

bool mpi_order_has_rivals(const struct order_call *call)
{
    const struct order_thread *thread = call->thread;
    return mpi_order.is_threaded && (thread->children || thread->lane->tid != link_state.own->pid);
}

void mpi_order_lock(struct order_call *call)
{
    if (!order_replays() && mpi_order_has_rivals(call))
        spin_take(&posting);
}

void mpi_order_unlock(struct order_call *call, bool has_posted)
{
    static order_object last_post;
    if (order_replays() || !mpi_order_has_rivals(call))
        return;
    if (has_posted)
        order_take(call, &last_post);
    spin_release(&posting);
}

// No argument is looked at. Six registers are passed on, and as many words of the stack as the call
// has.
#define WAITS_IF(name, count, admits)                                                      \
    struct words_##name {                                                                  \
        long words[(count) > 6 ? (count)-6 : 0];                                           \
    };                                                                                     \
    MPI_EXPAND(ORDER_WRAPPER_AS, MPI_ABI, name, "PMPI_" #name, 0, int,                     \
               (long a, long b, long c, long d, long e, long f, struct words_##name rest)) \
    {                                                                                      \
        struct order_call call;                                                            \
        if (!order_begin(&call, &link_##name, POINT_RANKS) || !(admits))                   \
            return real_##name(a, b, c, d, e, f, rest);                                    \
        return BLOCKING(&call, real_##name(a, b, c, d, e, f, rest));                       \
    }
#define WAITS(name, count) WAITS_IF(name, count, mpi_order_admits(&call))

WAITS_IF(Init, 2, true)
WAITS_IF(Init_thread, 4, true)
WAITS(Finalize, 0)
WAITS(Barrier, 1)
WAITS(Bcast, 5)
WAITS(Reduce, 7)
WAITS(Allreduce, 6)
WAITS(Reduce_scatter, 6)
WAITS(Reduce_scatter_block, 6)
WAITS(Scan, 6)
WAITS(Exscan, 6)
WAITS(Gather, 8)
WAITS(Gatherv, 9)
WAITS(Scatter, 8)
WAITS(Scatterv, 9)
WAITS(Allgather, 7)
WAITS(Allgatherv, 8)
WAITS(Alltoall, 7)
WAITS(Alltoallv, 9)
WAITS(Alltoallw, 9)
WAITS(Comm_dup, 2)
WAITS(Comm_split, 4)
WAITS(Comm_create, 3)
WAITS(Win_fence, 2)
WAITS(Win_start, 3)
WAITS(Win_complete, 1)
WAITS(Win_wait, 1)
