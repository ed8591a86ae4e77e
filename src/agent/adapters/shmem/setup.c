// The runtime's start and end, and the symmetric heap, where each allocation is a window.
#include "agent/adapters/shmem/shmem.h"

IMPORT(shmem, int, shmem_my_pe, (void));
IMPORT(shmem, int, shmem_n_pes, (void));
IMPORT(shmem, int, _my_pe, (void));
IMPORT(shmem, int, _num_pes, (void));

struct shmem_state shmem;
static bool is_running;

static void make_world(uintptr_t site)
{
    int (*ask_rank)(void) = real_shmem_my_pe ? real_shmem_my_pe : real__my_pe;
    int (*ask_size)(void) = real_shmem_n_pes ? real_shmem_n_pes : real__num_pes;
    if (!ask_rank || !ask_size) {
        agent_note(true, "OpenSHMEM was linked without shmem_my_pe or shmem_n_pes, so its calls "
                         "were not followed");
        return;
    }
    uint32_t rank = ask_rank(), size = ask_size();
    if (rank >= size || size > RANK_LIMIT)
        return;
    rank_define(rank, size);
    shmem.world = communicator_new(&(struct communicator_plan){
        .model = MODEL_SHMEM,
        .kind = COMMUNICATOR_WORLD,
        .rank = rank,
        .size = size,
        .site = site,
    });
}

static void forget(void)
{
    shmem_forget_contexts();
    shmem_forget_sets();
    segments_clear(&shmem.heap);
    segments_clear(&shmem.variables);
}

static void forget_world(void)
{
    forget();
    communicator_release(shmem.world);
    shmem.world = NULL;
}

void shmem_renew(void)
{
    struct communicator *earlier = shmem.world;
    forget();
    is_running = true;
    make_world(0);
    if (shmem.world != earlier)
        communicator_release(earlier);
}

// `row.values` says that the call returns a status.
long on_init(const struct shmem_call *call, struct shmem_row row)
{
    struct exchange x;
    if (currency_has_lapsed(&shmem.currency))
        currency_renew(&shmem.currency, MODEL_SHMEM, call->caller.frame, forget_world);
    if (!exchange_enter(&x, call->api, call->caller))
        return call_real(call);
    long result = call_real(call);
    exchange_return(&x);
    is_running |= !row.values || !(int)result;
    if (is_running && !shmem.world)
        make_world(x.site);
    exchange_leave(&x);
    return result;
}

// The specification's own Fortran interface may bypass the C functions, as Open MPI's does.
static void watch_fortran_start(struct call *call)
{
    (void)call;
    agent_note(true, "of the calls to OpenSHMEM's Fortran interface, only those that it passes on "
                     "to the C functions are counted");
}
WATCHER(shmem, shmem_init_, watch_fortran_start);
WATCHER(shmem, start_pes_, watch_fortran_start);

long on_finalize(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    struct exchange x;
    shmem_catch_up(call);
    // An exit handler of the runtime's may call this a second time.
    if (!is_running || !exchange_enter(&x, call->api, call->caller))
        return call_real(call);
    is_running = false;
    long result = call_real(call);
    exchange_return(&x);
    if (shmem.world && !currency_has_lapsed(&shmem.currency)) {
        note_quiet(&x, QUEUE_ALL);
        uint64_t sequence = ++shmem.world->collectives;
        exchange_collective(&x, &(struct collective){
                                    .communicator = shmem.world->key,
                                    .operation = COLLECTIVE_DESTROY,
                                    .root = PEER_NONE,
                                    .sequence = group_saw_all(GROUP_COLLECTIVE) ? sequence : 0,
                                    .level = SYNC_PROCESSES | SYNC_MEMORY,
                                });
    }
    exchange_leave(&x);
    return result;
}

long on_global_exit(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    struct exchange x;
    if (!exchange_enter(&x, call->api, call->caller))
        return call_real(call);
    is_running = false;
    rank_aborts((int)call->words[0]);
    long result = call_real(call);
    exchange_return(&x);
    exchange_leave(&x);
    return result;
}

// A window's life has two collectives: the first makes it, and the second ends it.
static void note_collective(struct exchange *x, uint64_t window, bool ends)
{
    exchange_collective(x, &(struct collective){
                               .communicator = shmem.world->key,
                               .window = window,
                               .operation = ends ? COLLECTIVE_DESTROY_AND_DEALLOCATE
                                                 : COLLECTIVE_CREATE_AND_ALLOCATE,
                               .root = PEER_NONE,
                               .sequence = 1 + ends,
                               .level = SYNC_PROCESSES | SYNC_MEMORY,
                           });
}

// Every try takes a number, so that one which fails on some PEs leaves the later ones in step.
static void note_allocation(struct exchange *x, long address, uint64_t bytes)
{
    static _Atomic uint64_t tries;
    uint64_t number = ++tries;
    if (!address)
        return;
    // Where the heap has one address on all PEs, as it usually has, that will do for a late start.
    uint64_t window = agent_started_late()
                          ? window_recognise(shmem.world, RMA_WINDOW_ALLOCATED, (uint64_t)address,
                                             x->began, x->site)
                          : window_new(shmem.world, RMA_WINDOW_ALLOCATED, number, x->site);
    segments_add(&shmem.heap, address, bytes ? bytes : 1, window);
    EXCHANGE_RECORD(x, WINDOW_CREATE, window, bytes);
    window_place(window, address, bytes);
    note_collective(x, window, false);
}

static void note_release(struct exchange *x, long address)
{
    uint64_t window = segments_remove(&shmem.heap, address);
    if (!window)
        return;
    EXCHANGE_RECORD(x, WINDOW_FREE, window);
    note_collective(x, window, true);
}

// `old` is the address that the call gives up, if it has one; `bytes` what it asks for.
static long change_heap(const struct shmem_call *call, long old, bool allocates, uint64_t bytes)
{
    struct exchange x;
    shmem_catch_up(call);
    if (!shmem.world || currency_has_lapsed(&shmem.currency) ||
        !exchange_enter(&x, call->api, call->caller))
        return call_real(call);
    long result = call_real(call), fresh = allocates ? result : 0;
    exchange_return(&x);
    if (old || fresh) // the others need not have a barrier
        note_quiet(&x, 0);
    if (old && (fresh || !bytes))
        note_release(&x, old);
    if (allocates)
        note_allocation(&x, fresh, bytes);
    exchange_leave(&x);
    return result;
}

long on_allocate(const struct shmem_call *call, struct shmem_row row)
{
    uint64_t count = row.counted ? call->words[0] : 1;
    return change_heap(call, 0, true, count * (uint64_t)call->words[row.index]);
}

long on_reallocate(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    return change_heap(call, call->words[0], true, call->words[1]);
}

long on_free(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    return change_heap(call, call->words[0], false, 0);
}
