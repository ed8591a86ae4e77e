// OpenSHMEM, by the specification alone: no implementation's header is needed.
//
// Wrappers are untyped. They pass on words, and the table (calls.def) says what those mean. A float
// or a double travels in a register that the agent never touches, and a long double in the words
// of the stack, so no handler of a call that has one may call anything else of the runtime's.
#pragma once

#include "agent/adapters/segments.h"
#include "agent/intent.h"

#define CALL_WORDS 9

struct shmem_call {
    long words[CALL_WORDS];
    long (*real)(long, long, long, long, long, long, long, long, long);
    const struct api *api;
    struct caller caller;
};

// How an access is laid out, after its context if it has one.
enum access_form {
    FORM_BLOCK,   // (to, from, count, pe)
    FORM_STRIDED, // (to, from, to's stride, from's stride, count, pe)
    FORM_SINGLE,  // (address, `values` words, pe)
};

// What a row of the table tells its handler.
struct shmem_row {
    uint8_t size;      // of an element, in bytes
    uint8_t operation; // an enum rma_operation or collective_operation
    uint8_t done;      // an enum rma_completion
    uint8_t form;      // an enum access_form
    uint8_t values;
    uint8_t has_context;
    // Of a collective, the word where its active set begins; of an allocation, that of its size.
    uint8_t index;
    uint8_t counted; // an allocation's size is to be multiplied by the first word
};

typedef long shmem_handler(const struct shmem_call *call, struct shmem_row row);

// access.c
shmem_handler on_access, on_plain_block, on_plain_single;
shmem_handler on_fence, on_quiet, on_wait, on_test, on_pointer;
shmem_handler on_set_lock, on_test_lock, on_clear_lock;
shmem_handler on_context_create, on_team_context_create, on_context_destroy;
// collective.c
shmem_handler on_world_barrier, on_collective;
// setup.c
shmem_handler on_init, on_finalize, on_global_exit;
shmem_handler on_allocate, on_reallocate, on_free;

struct shmem_state {
    struct communicator *world; // NULL until the runtime is initialised
    struct segments heap, variables;
    struct currency currency;
};
extern struct shmem_state shmem;

static inline long call_real(const struct shmem_call *call)
{
    const long *w = call->words;
    return call->real(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8]);
}

extern struct runtime runtime_shmem __attribute__((visibility("hidden")));

// setup.c: after a late start, learns what shmem_init would have told.
void shmem_renew(void);
void shmem_forget_contexts(void);
void shmem_forget_sets(void);

// A call from the runtime may be part of its start, and come too early for questions.
static inline void shmem_catch_up(const struct shmem_call *call)
{
    if (currency_has_lapsed(&shmem.currency) && !site_is_internal(call->caller.return_address))
        currency_renew(&shmem.currency, MODEL_SHMEM, call->caller.frame, shmem_renew);
}

// While the budget has some wrappers out, a call from the runtime may be part of one of theirs, and
// after a late start, of one that was under way.
static inline bool is_followed(const struct shmem_call *call)
{
    const struct runtime *own = &runtime_shmem;
    bool is_from_runtime = call->caller.return_address - own->start < own->end - own->start;
    shmem_catch_up(call);
    return shmem.world && !currency_has_lapsed(&shmem.currency) &&
           (!is_from_runtime || !own->opaque ||
            (groups_are_in(1u << GROUP_RMA | 1u << GROUP_COLLECTIVE) && !agent_started_late()));
}

static inline struct place place_of(long address)
{
    struct place place = segments_find(&shmem.heap, (uintptr_t)address);
    return place.window ? place
                        : segments_find_variable(&shmem.variables, shmem.world, (uintptr_t)address);
}

// What a quiet does, and every call that includes one.
static inline void note_quiet(struct exchange *x, uint64_t queue)
{
    EXCHANGE_RECORD(x, RMA_COMPLETE, 0, PEER_ALL, RMA_DONE_REMOTELY, 0, queue);
}
