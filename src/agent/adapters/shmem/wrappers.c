// Makes a wrapper and a region of each row of calls.def.
#include "agent/adapters/shmem/shmem.h"

// A static link takes in only what is used, and every program uses this, if only through its heap.
RUNTIME(shmem, .marker = "shmem_barrier_all", .opaque = 1, .model = MODEL_SHMEM);

#define PARAMETERS_6 long a, long b, long c, long d, long e, long f
#define PARAMETERS_9 PARAMETERS_6, long g, long h, long i
#define WORDS_6 a, b, c, d, e, f
#define WORDS_9 WORDS_6, g, h, i

// The compiler makes this choice, since each row is constant.
static inline __attribute__((always_inline)) long dispatch(shmem_handler *handler,
                                                           const struct shmem_call *call,
                                                           struct shmem_row row, unsigned words)
{
    if (handler == on_access && words == 6 && !row.has_context && row.form != FORM_STRIDED)
        handler = row.form == FORM_BLOCK ? on_plain_block : on_plain_single;
    return handler(call, row);
}

#define CALL(name, words, state, group, handler, ...)                                           \
    static EXCHANGE_API(api_##name, #name, SHMEM, state, group);                                \
    GROUP_WRAPPER(GROUP_##group, shmem, long, name, (PARAMETERS_##words))                       \
    {                                                                                           \
        struct shmem_call call = {{WORDS_##words}, (void *)real_##name, &api_##name, CALLER()}; \
        return dispatch(handler, &call, (struct shmem_row){__VA_ARGS__}, words);                \
    }
#define on_atomic on_access // only the order tells them apart
#include "agent/adapters/shmem/calls.def"
