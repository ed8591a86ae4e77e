// The order of the atomics and tests that reach GASNet's library: see agent/order/remote.h.
#include "agent/adapters/gasnet/gasnet.h"
#include "agent/order/remote.h"
#include "agent/probe/reals.h"

#define GASNET_ORDERED(symbol, params) \
    ORDER_WRAPPER_AS(gasnet, symbol, #symbol, ORDER_FROM_PROGRAM, uintptr_t, params)
#define ORDERS(call, symbol, point) \
    (order_begin(call, &link_##symbol, POINT_##point) && admit(call))

static uintptr_t (*real_gasnetc_AMPoll)(void);

static void progress(void *call)
{
    struct order_thread *thread = ((struct order_call *)call)->thread;
    bool was_inside = thread->is_inside;
    thread->is_inside = true;
    if (real_gasnetc_AMPoll)
        real_gasnetc_AMPoll();
    thread->is_inside = was_inside;
}

static bool admit(struct order_call *call)
{
    call->poll = progress;
    call->context = call;
    return true;
}

// The library is a part of the program, so only these tell its own tests from the program's.
#define OWN_WORK(symbol)                    \
    GASNET_ORDERED(symbol, (void))          \
    {                                       \
        struct order_call call;             \
        if (!ORDERS(&call, symbol, RANKS))  \
            return real_##symbol();         \
        call.thread->is_inside = true;      \
        uintptr_t result = real_##symbol(); \
        call.thread->is_inside = false;     \
        return result;                      \
    }
OWN_WORK(gasnetc_AMPoll)
OWN_WORK(gasneti_coll_progressfn)
OWN_WORK(gasneti_vis_progressfn)

#define WAITS(symbol, params, args)            \
    GASNET_ORDERED(symbol, params)             \
    {                                          \
        struct order_call call;                \
        if (!ORDERS(&call, symbol, RANKS))     \
            return real_##symbol args;         \
        remote_block(&call);                   \
        uintptr_t result = real_##symbol args; \
        order_resume(&call);                   \
        return result;                         \
    }
WAITS(gasnet_barrier, (int id, int flags), (id, flags))
WAITS(gasnet_barrier_wait, (int id, int flags), (id, flags))
WAITS(gasnete_tm_barrier, (void *team, uint32_t flags), (team, flags))

#define TEST(symbol, params, args)                                                                 \
    GASNET_ORDERED(symbol, params)                                                                 \
    {                                                                                              \
        struct order_call call;                                                                    \
        if (!ORDERS(&call, symbol, TEST))                                                          \
            return real_##symbol args;                                                             \
        if (remote_poll_misses(&call))                                                             \
            return GASNET_NOT_READY;                                                               \
        call.thread->is_inside = true;                                                             \
        int result;                                                                                \
        while (remote_poll_insists(&call, (result = (int)real_##symbol args) != GASNET_NOT_READY)) \
            progress(&call);                                                                       \
        call.thread->is_inside = false;                                                            \
        remote_poll_end(&call, result != GASNET_NOT_READY);                                        \
        return (uintptr_t)result;                                                                  \
    }
TEST(gasnete_test, (uintptr_t event), (event))
TEST(gasnete_test_syncnbi_mask, (uint32_t categories, uint32_t flags), (categories, flags))
TEST(gasnet_barrier_try, (int id, int flags), (id, flags))

// Every rank knows a variable by its owner's address. The turn covers the issue, which is when an
// atomic on shared memory is carried out.
#define ALL(...) __VA_ARGS__
#define ATOMIC_AS(symbol, params, args)                                                    \
    GASNET_ORDERED(symbol, (void *domain, void *old, uint32_t rank, uintptr_t address,     \
                            uint32_t operation, ALL params))                               \
    {                                                                                      \
        struct order_call call;                                                            \
        if (!ORDERS(&call, symbol, ATOMIC))                                                \
            return real_##symbol(domain, old, rank, address, operation, ALL args);         \
        struct cpu_reals operands = cpu_reals_get();                                       \
        remote_turn_begin(&call, address);                                                 \
        cpu_reals_set(operands);                                                           \
        uintptr_t result = real_##symbol(domain, old, rank, address, operation, ALL args); \
        remote_turn_end(&call, address, NULL, 0);                                          \
        return result;                                                                     \
    }
#define ATOMIC(type, ...)                                               \
    ATOMIC_AS(gasnete_ratomic_gex_dt_##type##_NB_external, __VA_ARGS__) \
    ATOMIC_AS(gasnete_ratomic_gex_dt_##type##_NBI_external, __VA_ARGS__)
#define INTEGER_ATOMIC(type) \
    ATOMIC(type, (uint64_t first, uint64_t second, uint32_t flags), (first, second, flags))
INTEGER_ATOMIC(I32)
INTEGER_ATOMIC(U32)
INTEGER_ATOMIC(I64)
INTEGER_ATOMIC(U64)
ATOMIC(FLT, (uint32_t flags), (flags))
ATOMIC(DBL, (uint32_t flags), (flags))
