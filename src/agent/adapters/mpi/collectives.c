// What a collective call took from this rank's buffers and put into them. An argument that the
// standard calls insignificant here may be anything, and is never looked at.
#include "agent/adapters/mpi/notes.h"

#define ABSENT_BITS 64

MPI_IMPORT(int, Topo_test, (MPI_Comm, int *));
MPI_IMPORT(int, Cartdim_get, (MPI_Comm, int *));
MPI_IMPORT(int, Cart_shift, (MPI_Comm, int, int, int *, int *));
MPI_IMPORT(int, Graph_neighbors_count, (MPI_Comm, int, int *));
MPI_IMPORT(int, Dist_graph_neighbors_count, (MPI_Comm, int *, int *, int *));

static inline MPI_Count count_at(const struct layout *layout, uint32_t peer)
{
    return !layout->counts                      ? layout->count
           : layout->count_bytes == sizeof(int) ? ((const int *)layout->counts)[peer]
                                                : ((const MPI_Count *)layout->counts)[peer];
}

static inline uint64_t part_bytes(const struct layout *layout, uint32_t peer)
{
    MPI_Count count = count_at(layout, peer);
    return count > 0 ? mpi_bytes(count, layout->types ? layout->types[peer] : layout->type) : 0;
}

static uint64_t whole_bytes(const struct layout *layout, uint32_t peers)
{
    if (!layout->counts)
        return peers ? peers * part_bytes(layout, 0) : 0;
    uint64_t sum = 0;
    for (uint32_t peer = 0; peer < peers; peer++)
        sum += layout->types ? part_bytes(layout, peer) : (uint64_t)count_at(layout, peer);
    return layout->types ? sum : mpi_bytes((MPI_Count)sum, layout->type);
}

static const struct neighbours *neighbours_of(struct mailbox *box, MPI_Comm comm)
{
    struct neighbours *known = &box->neighbours;
    if (known->is_known)
        return known;
    int topology = MPI_UNDEFINED, sources = 0, destinations = 0, dimensions = 0, weighted;
    real_PMPI_Topo_test(comm, &topology);
    if (topology == MPI_CART) {
        real_PMPI_Cartdim_get(comm, &dimensions);
        sources = destinations = 2 * dimensions;
    } else if (topology == MPI_GRAPH) {
        real_PMPI_Graph_neighbors_count(comm, (int)box->communicator->rank, &sources);
        destinations = sources;
    } else if (topology == MPI_DIST_GRAPH) {
        real_PMPI_Dist_graph_neighbors_count(comm, &sources, &destinations, &weighted);
    }
    *known = (struct neighbours){true, (uint32_t)sources, (uint32_t)destinations, 0};
    for (int i = 0; i < dimensions && 2 * i < ABSENT_BITS; i++) {
        int below = 0, above = 0;
        real_PMPI_Cart_shift(comm, i, 1, &below, &above);
        known->absent |= (uint64_t)((below == MPI_PROC_NULL) | (above == MPI_PROC_NULL) << 1)
                         << 2 * i;
    }
    return known;
}

static uint64_t neighbours_bytes(const struct layout *layout, uint32_t count, uint64_t absent)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < count; i++)
        sum += i < ABSENT_BITS && absent >> i & 1 ? 0 : part_bytes(layout, i);
    return sum;
}

static void measure_neighbourhood(struct collective *c, struct mailbox *box,
                                  const struct collective_call *call)
{
    const struct neighbours *near = neighbours_of(box, call->comm);
    c->sent = neighbours_bytes(call->out, near->destinations, near->absent);
    c->received = neighbours_bytes(call->in, near->sources, near->absent);
    if (c->sent && call->operation == COLLECTIVE_NEIGHBOUR_ALLGATHER)
        c->sent = part_bytes(call->out, 0);
}

// In an inter-communicator the root gives MPI_ROOT, and the rest of its group take no part.
static void measure_rooted(struct collective *c, const struct communicator *communicator,
                           const struct collective_call *call)
{
    bool is_inter = communicator->kind == COMMUNICATOR_INTER;
    bool is_root = call->root == (is_inter ? MPI_ROOT : (int)communicator->rank);
    bool is_leaf = call->root >= 0;
    c->root = is_root ? books.world_rank : communicator_peer(communicator, call->root);
    if (call->operation == COLLECTIVE_BROADCAST || call->operation == COLLECTIVE_REDUCE) {
        uint64_t bytes = is_root || is_leaf ? part_bytes(call->out, 0) : 0;
        bool spreads = call->operation == COLLECTIVE_BROADCAST;
        c->sent = (spreads ? is_root : is_leaf) ? bytes : 0;
        c->received = spreads != is_root ? bytes : 0;
        return;
    }
    bool gathers = call->operation == COLLECTIVE_GATHER || call->operation == COLLECTIVE_GATHERV;
    const struct layout *own = gathers ? call->out : call->in,
                        *all = gathers ? call->in : call->out;
    bool in_place = is_root && is_leaf && own->buffer == MPI_IN_PLACE;
    uint64_t as_leaf = is_leaf && !in_place ? part_bytes(own, 0) : 0;
    uint64_t as_root = is_root ? whole_bytes(all, communicator->peer_count) : 0;
    as_root -= in_place ? part_bytes(all, communicator->rank) : 0;
    c->sent = gathers ? as_leaf : as_root;
    c->received = gathers ? as_root : as_leaf;
}

// With MPI_IN_PLACE, a rank's own part does not come into its buffer.
static void measure_all(struct collective *c, const struct communicator *communicator,
                        const struct collective_call *call, bool sends_one)
{
    c->received = whole_bytes(call->in, communicator->peer_count);
    if (call->out->buffer == MPI_IN_PLACE) {
        uint64_t own = part_bytes(call->in, communicator->rank);
        c->received -= own;
        c->sent = sends_one ? own : c->received;
    } else {
        c->sent = whole_bytes(call->out, sends_one ? 1 : communicator->peer_count);
    }
}

static inline void measure(struct collective *c, struct mailbox *box,
                           const struct collective_call *call)
{
    const struct communicator *communicator = box->communicator;
    switch (call->operation) {
    case COLLECTIVE_BARRIER:
        c->level = SYNC_PROCESSES;
        break;
    case COLLECTIVE_ALLREDUCE:
    case COLLECTIVE_SCAN:
    case COLLECTIVE_EXSCAN:
        c->sent = part_bytes(call->out, 0);
        c->received = call->operation != COLLECTIVE_EXSCAN || communicator->rank ? c->sent : 0;
        break;
    case COLLECTIVE_REDUCE_SCATTER:
    case COLLECTIVE_REDUCE_SCATTER_BLOCK:
        c->sent = whole_bytes(call->out, communicator->size);
        c->received = part_bytes(call->out, communicator->rank);
        break;
    case COLLECTIVE_ALLGATHER:
    case COLLECTIVE_ALLGATHERV:
        measure_all(c, communicator, call, true);
        break;
    case COLLECTIVE_ALLTOALL:
    case COLLECTIVE_ALLTOALLV:
    case COLLECTIVE_ALLTOALLW:
        measure_all(c, communicator, call, false);
        break;
    case COLLECTIVE_NEIGHBOUR_ALLGATHER:
    case COLLECTIVE_NEIGHBOUR_ALLTOALL:
        measure_neighbourhood(c, box, call);
        break;
    default:
        measure_rooted(c, communicator, call);
    }
}

static inline void collective_init(struct collective *c, const struct mailbox *box,
                                   enum collective_operation operation)
{
    c->communicator = box->communicator->key;
    c->operation = operation;
    c->root = PEER_NONE;
    c->window = c->sent = c->received = c->sequence = c->request = c->level = 0;
}

// The program keeps the collectives of one communicator in order, even among its threads.
static inline void record(struct exchange *x, struct mailbox *box, struct collective *c,
                          const MPI_Request *handle)
{
    _Atomic uint64_t *count = &box->communicator->collectives;
    uint64_t sequence = atomic_load_explicit(count, memory_order_relaxed) + 1;
    atomic_store_explicit(count, sequence, memory_order_relaxed);
    if (box->is_numbered && !group_is_out(GROUP_COLLECTIVE) && !group_comebacks(GROUP_COLLECTIVE))
        c->sequence = sequence;
    if (handle && !mpi_request_is_done(*handle)) {
        c->request = exchange_new_request();
        books_open();
        struct pending *request = request_add(MPI_KEY(*handle), WORK_COLLECTIVE, NULL);
        if (request) {
            request->id = c->request;
            request->collective = *c;
        }
        books_close();
    }
    exchange_collective(x, c);
}

void mpi_gathering(struct exchange *x, struct mailbox *box, enum collective_operation operation,
                   const MPI_Request *request)
{
    struct collective c;
    collective_init(&c, box, operation);
    record(x, box, &c, request);
}

void mpi_collective(struct exchange *x, const struct collective_call *call)
{
    struct mailbox *box = mpi_mailbox(call->comm);
    if (!box)
        return;
    struct collective c;
    collective_init(&c, box, call->operation);
    measure(&c, box, call);
    if (!call->is_persistent) {
        record(x, box, &c, call->request);
        return;
    }
    // Members may start these in different orders, so they have no sequence.
    books_open();
    struct pending *request = request_add_persistent(MPI_KEY(*call->request), WORK_COLLECTIVE, box);
    if (request)
        request->collective = c;
    books_close();
}
