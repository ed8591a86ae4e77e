// The wrappers of ARMCI's calls, from calls.def.
#include "agent/adapters/armci/armci.h"
#include "agent/intent.h"

#define COMEX_SCOPE_ALL 333

RUNTIME(armci, .marker = "PARMCI_Init", .model = MODEL_ARMCI);

IMPORT(armci, int, PARMCI_Initialized, (void));

AGENT_TLS struct armci_client armci_client;
static uint64_t mutexes; // a window that holds nothing else

static struct currency currency;

// After a late start, learns what ARMCI_Init would have told.
static void renew(void)
{
    armci_memory_stop(NULL);
    armci_groups_stop();
    mutexes = 0;
    if (!real_PARMCI_Initialized || !real_PARMCI_Initialized())
        return;
    armci_groups_start(0);
    armci_memory_start();
}

// Before any call.
static inline struct caller as_program(struct caller caller)
{
    if (currency_has_lapsed(&currency))
        currency_renew(&currency, MODEL_ARMCI, caller.frame, renew);
    if (caller.frame < armci_client.caller.frame && caller_is_in_exchange(caller))
        caller.return_address = armci_client.caller.return_address;
    return caller;
}

// Starting and ending nest.
static void started(const struct exchange *x)
{
    if (armci_world)
        return;
    armci_groups_start(x->site);
    armci_memory_start();
}

static void finalized(struct exchange *x)
{
    if (real_PARMCI_Initialized && real_PARMCI_Initialized())
        return;
    armci_memory_stop(x);
    armci_groups_stop();
}

static void collective(struct exchange *x, struct communicator *members, struct collective what)
{
    if (!members)
        return;
    what.communicator = members->key;
    what.sequence = group_comebacks(GROUP_COLLECTIVE) ? 0 : ++members->collectives;
    exchange_collective(x, &what);
}

static void barrier(struct exchange *x, struct communicator *members, unsigned level)
{
    collective(
        x, members,
        (struct collective){.operation = COLLECTIVE_BARRIER, .root = PEER_NONE, .level = level});
}

// The other scopes are a node's ranks, or one rank of each node.
static bool is_whole(int scope)
{
    return scope == (armci_is_on_mpi() ? 0 : COMEX_SCOPE_ALL);
}

static void broadcast(struct exchange *x, struct communicator *members, int bytes, int root)
{
    bool is_root = armci_world && (uint32_t)root == armci_world->rank;
    collective(x, members,
               (struct collective){.operation = COLLECTIVE_BROADCAST,
                                   .root = armci_peer(root),
                                   .sent = is_root ? (uint64_t)bytes : 0,
                                   .received = is_root ? 0 : (uint64_t)bytes});
}

static void reduction(struct exchange *x, struct communicator *members, int count, uint64_t each)
{
    collective(x, members,
               (struct collective){.operation = COLLECTIVE_ALLREDUCE,
                                   .root = PEER_NONE,
                                   .sent = (uint64_t)count * each,
                                   .received = (uint64_t)count * each});
}

static void mutexes_name(uint64_t began, uintptr_t site)
{
    mutexes = agent_started_late()
                  ? window_recognise(armci_world, RMA_WINDOW_ALLOCATED, 1, began, site)
                  : window_new(armci_world, RMA_WINDOW_ALLOCATED, 0, site);
    window_name(mutexes, "mutexes", sizeof "mutexes" - 1);
}

static void mutexes_made(struct exchange *x)
{
    if (!armci_world)
        return;
    mutexes_name(x->began, x->site);
    EXCHANGE_RECORD(x, WINDOW_CREATE, mutexes, 0, 0);
    exchange_collective(x, &(struct collective){armci_world->key, mutexes, COLLECTIVE_CREATE,
                                                PEER_NONE, .sequence = 1, .level = SYNC_PROCESSES});
}

static void mutexes_freed(struct exchange *x)
{
    if (!armci_world || !mutexes)
        return;
    EXCHANGE_RECORD(x, WINDOW_FREE, mutexes);
    exchange_collective(x, &(struct collective){armci_world->key, mutexes, COLLECTIVE_DESTROY,
                                                PEER_NONE, .sequence = 2, .level = SYNC_PROCESSES});
    mutexes = 0;
}

static struct intent lock_of(int mutex, int process)
{
    return intent_to_lock(mutexes, armci_peer(process), (uint32_t)mutex, false);
}

static void note_mutex(struct exchange *x, int mutex, int process, enum rma_lock_step step)
{
    if (!mutexes && armci_world && agent_started_late())
        mutexes_name(0, 0);
    intents_follow_lock(x, lock_of(mutex, process), step);
    EXCHANGE_RECORD(x, RMA_LOCK, mutexes, armci_peer(process), (uint32_t)mutex, step, false);
}

// Whatever a call returns is in one register, so `long` passes it on.
#define CALL(symbol, name, state, group, params, args, ...) \
    AROUND(symbol, name, state, group, params, args, , __VA_ARGS__)
#define AROUND(symbol, name, state, group, params, args, before, ...) \
    static EXCHANGE_API(api_##symbol, name, ARMCI, state, group);     \
    GROUP_WRAPPER(GROUP_##group, armci, long, symbol, params)         \
    {                                                                 \
        struct exchange x;                                            \
        if (!exchange_enter(&x, &api_##symbol, as_program(CALLER()))) \
            return real_##symbol args;                                \
        before;                                                       \
        long result = real_##symbol args;                             \
        exchange_return(&x);                                          \
        __VA_ARGS__;                                                  \
        exchange_leave(&x);                                           \
        return result;                                                \
    }
#include "agent/adapters/armci/calls.def"

static EXCHANGE_API(api_test, "ARMCI_Test", ARMCI, SYNC, RMA);
GROUP_WRAPPER(GROUP_RMA, armci, int, PARMCI_Test, (void *handle))
{
    struct exchange x;
    if (!exchange_enter_poll(&x, &api_test, as_program(CALLER())))
        return real_PARMCI_Test(handle);
    int is_pending = real_PARMCI_Test(handle);
    if (is_pending) {
        exchange_missed(&x);
        return is_pending;
    }
    exchange_return(&x);
    armci_handle_done(&x, handle);
    exchange_leave(&x);
    return 0;
}

static EXCHANGE_API(api_group_free, "ARMCI_Group_free", ARMCI, SYNC, NONE);
WRAPPER(armci, void, ARMCI_Group_free, (void *group))
{
    struct exchange x;
    bool is_seen = exchange_enter(&x, &api_group_free, as_program(CALLER()));
    armci_group_forget(group);
    real_ARMCI_Group_free(group);
    if (is_seen) {
        exchange_return(&x);
        exchange_leave(&x);
    }
}
