// The order of OpenSHMEM's atomics, locks and tests: see agent/order/remote.h.
#include "agent/adapters/shmem/shmem.h"
#include "agent/order/remote.h"
#include "agent/probe/reals.h"

// Open MPI's OpenSHMEM progresses along with its MPI. The build may lack that.
extern void openmpi_order_progress(void *) __attribute__((weak, visibility("hidden")));
extern struct runtime runtime_openmpi __attribute__((weak, visibility("hidden")));

typedef long shmem_function(long, long, long, long, long, long);
static shmem_function *real_shmem_quiet, *real_shmem_ctx_quiet;

static long call_with(shmem_function *real, const long *w)
{
    return real(w[0], w[1], w[2], w[3], w[4], w[5]);
}

static void progress(void *unused)
{
    if (&runtime_openmpi && runtime_openmpi.end)
        openmpi_order_progress(unused);
    else if (real_shmem_quiet)
        call_with(real_shmem_quiet, (long[CALL_WORDS]){0});
}

// A variable may have another address on each PE, but it has one place in its page.
static uint64_t key_of(long address, long pe)
{
    return (uint64_t)(uint32_t)pe * SYSTEM_PAGE_BYTES + (uint64_t)address % SYSTEM_PAGE_BYTES;
}

static long order_on_atomic(struct order_call *call, shmem_function *real, const long *words,
                            struct shmem_row row)
{
    const long *own = words + row.has_context;
    uint64_t key = key_of(own[0], own[1 + row.values]);
    struct cpu_reals reals = cpu_reals_get();
    call->point = POINT_ATOMIC;
    remote_turn_begin(call, key);
    cpu_reals_set(reals);
    long result = call_with(real, words);
    reals = cpu_reals_get();
    shmem_function *quiet = row.has_context ? real_shmem_ctx_quiet : real_shmem_quiet;
    if (row.done != RMA_DONE_REMOTELY && quiet)
        call_with(quiet, words);
    // The rows of reals have no value in a general register, and nor have those that only fetch.
    bool has_integer =
        row.done == RMA_DONE_REMOTELY && (row.values || row.operation == RMA_FETCH_AND_INCREMENT);
    remote_turn_end(call, key, has_integer ? &result : NULL, row.size);
    cpu_reals_set(reals);
    return result;
}

static long order_on_wait(struct order_call *call, shmem_function *real, const long *words,
                          struct shmem_row row)
{
    (void)row;
    remote_block(call);
    long result = call_with(real, words);
    order_resume(call);
    return result;
}

static long order_on_test(struct order_call *call, shmem_function *real, const long *words,
                          struct shmem_row row)
{
    (void)row;
    call->point = POINT_TEST;
    if (remote_poll_misses(call))
        return 0;
    int holds;
    while (remote_poll_insists(call, (holds = (int)call_with(real, words))))
        progress(NULL);
    remote_poll_end(call, holds);
    return holds;
}

static long order_on_set_lock(struct order_call *call, shmem_function *real, const long *words,
                              struct shmem_row row)
{
    (void)row;
    call->point = POINT_REMOTE_LOCK;
    bool is_over = remote_lock_begin(call, NULL);
    long result = call_with(real, words);
    remote_lock_end(call, is_over, key_of(words[0], 0));
    return result;
}

static long order_on_test_lock(struct order_call *call, shmem_function *real, const long *words,
                               struct shmem_row row)
{
    (void)row;
    call->point = POINT_REMOTE_TRY;
    order_approach(call);
    if (remote_poll_misses(call))
        return 1;
    int is_busy;
    while (remote_poll_insists(call, !(is_busy = (int)call_with(real, words))))
        progress(NULL);
    if (!is_busy)
        order_take(call, order_object_of_host(key_of(words[0], 0)));
    remote_poll_end(call, !is_busy);
    return is_busy;
}

#define PARAMETERS (long a, long b, long c, long d, long e, long f)
#define WORDS a, b, c, d, e, f

// None of these calls has arguments on the stack.
#define HOOKED(name, handler, ...)                                             \
    ORDER_WRAPPER_AS(shmem, name, #name, ORDER_FROM_PROGRAM, long, PARAMETERS) \
    {                                                                          \
        return dispatch(&link_##name, handler, (const long[]){WORDS},          \
                        (struct shmem_row){__VA_ARGS__});                      \
    }

static __attribute__((noinline)) long
dispatch(const struct order_link *link,
         long (*handler)(struct order_call *, shmem_function *, const long *, struct shmem_row),
         const long *words, struct shmem_row row)
{
    struct order_call call;
    if (!order_begin(&call, link, POINT_RANKS))
        return call_with(*link->real, words);
    call.poll = progress;
    return handler(&call, *link->real, words, row);
}

// The table's rows, by their handlers. A quiet is hooked so that Weft's own is not traced.
#define CALL(name, words, state, group, handler, ...) ROW_##handler(name, __VA_ARGS__)
#define ROW_on_atomic(name, ...) HOOKED(name, order_on_atomic, __VA_ARGS__)
#define ROW_on_test(name, ...) HOOKED(name, order_on_test, )
#define ROW_on_set_lock(name, ...) HOOKED(name, order_on_set_lock, )
#define ROW_on_test_lock(name, ...) HOOKED(name, order_on_test_lock, )
#define ROW_on_wait(name, ...) HOOKED(name, order_on_wait, )
#define ROW_on_quiet ROW_on_wait
#define ROW_on_world_barrier ROW_on_wait
#define ROW_on_init ROW_on_wait
#define ROW_on_finalize ROW_on_wait
#define ROW_on_access(...)
#define ROW_on_fence(...)
#define ROW_on_pointer(...)
#define ROW_on_clear_lock(...)
#define ROW_on_collective(...)
#define ROW_on_context_create(...)
#define ROW_on_team_context_create(...)
#define ROW_on_context_destroy(...)
#define ROW_on_global_exit(...)
#define ROW_on_allocate(...)
#define ROW_on_reallocate(...)
#define ROW_on_free(...)
#include "agent/adapters/shmem/calls.def"
