// Barriers and collectives. Each active set is a communicator, made when it is first used.
#include "agent/adapters/shmem/shmem.h"
#include "agent/handles.h"

static struct handles active_sets;
static spin_lock making;

static struct communicator *make_set(long start, long stride, long size)
{
    long from_start = (long)shmem.world->rank - start;
    if (from_start < 0 || from_start % stride || from_start / stride >= size)
        return NULL;
    uint32_t *members = heap_take(size * sizeof *members);
    if (!members)
        return NULL;
    for (long i = 0; i < size; i++)
        members[i] = start + i * stride;
    struct communicator *set = communicator_new(&(struct communicator_plan){
        .model = MODEL_SHMEM,
        .kind = COMMUNICATOR_INTRA,
        .parent = shmem.world->key,
        .members = members,
        .rank = from_start / stride,
        .size = size,
    });
    heap_give(members);
    return set;
}

// NULL if the words describe no set of PEs that has this one in it.
static struct communicator *active_set(const long *words)
{
    long start = (int)words[0], size = (int)words[2], log_stride = size == 1 ? 0 : (int)words[1];
    if (start < 0 || size < 1 || log_stride < 0 || log_stride > 24 ||
        start + ((size - 1) << log_stride) >= shmem.world->size)
        return NULL;
    if (size == shmem.world->size)
        return shmem.world;
    uint64_t name = (uint64_t)start << 32 | (uint64_t)size << 5 | (uint64_t)log_stride;
    struct communicator *set = handles_get(&active_sets, name);
    if (set)
        return set;
    spin_take(&making);
    set = handles_get(&active_sets, name);
    if (!set && (set = make_set(start, 1L << log_stride, size)))
        handles_put(&active_sets, name, set);
    spin_release(&making);
    return set;
}

static struct collective next_of(struct communicator *members, struct shmem_row row)
{
    uint64_t sequence = ++members->collectives;
    bool is_barrier = row.operation == COLLECTIVE_BARRIER;
    return (struct collective){
        .communicator = members->key,
        .operation = row.operation,
        .root = PEER_NONE,
        .sequence = group_saw_all(GROUP_COLLECTIVE) ? sequence : 0,
        .level = (is_barrier ? SYNC_PROCESSES : 0) | (row.done ? SYNC_MEMORY : 0),
    };
}

static void count_bytes(struct collective *c, const struct communicator *members, const long *words,
                        struct shmem_row row)
{
    // The count stands before the active set, or in a broadcast before the root.
    long count = words[row.operation == COLLECTIVE_BROADCAST ? 2 : row.index - 1];
    uint64_t bytes = (uint64_t)(row.operation == COLLECTIVE_ALLREDUCE ? (int)count : count);
    bytes *= row.size;
    switch (row.operation) {
    case COLLECTIVE_BROADCAST:
        c->root = communicator_peer(members, (int)words[3]);
        *(c->root == shmem.world->rank ? &c->sent : &c->received) = bytes;
        break;
    case COLLECTIVE_ALLGATHERV: // no PE is told how much the others gave
        c->sent = bytes;
        break;
    case COLLECTIVE_ALLGATHER:
        c->sent = bytes;
        c->received = bytes * members->size;
        break;
    case COLLECTIVE_ALLTOALL:
        c->sent = c->received = bytes * members->size;
        break;
    default:
        c->sent = c->received = bytes;
    }
}

static long follow(const struct shmem_call *call, struct shmem_row row, bool is_on_world)
{
    struct exchange x;
    if (!is_followed(call) || !exchange_enter(&x, call->api, call->caller))
        return call_real(call);
    struct communicator *members = is_on_world ? shmem.world : active_set(call->words + row.index);
    intend(&x, intent_to_meet(members ? members->key : 0, row.operation, PEER_NONE));
    long result = call_real(call);
    exchange_return(&x);
    if (row.done)
        note_quiet(&x, 0);
    if (members) {
        struct collective collective = next_of(members, row);
        if (row.size)
            count_bytes(&collective, members, call->words, row);
        exchange_collective(&x, &collective);
    }
    exchange_leave(&x);
    return result;
}

long on_world_barrier(const struct shmem_call *call, struct shmem_row row)
{
    return follow(call, row, true);
}

long on_collective(const struct shmem_call *call, struct shmem_row row)
{
    return follow(call, row, false);
}

static void release_set(void *set)
{
    communicator_release(set);
}

void shmem_forget_sets(void)
{
    handles_clear(&active_sets, release_set);
}
