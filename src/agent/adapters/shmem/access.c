// Puts, gets and atomics, the contexts that they are issued on, and what orders or awaits them.
#include "agent/adapters/shmem/shmem.h"
#include "agent/handles.h"
#include "agent/stripes.h"

#define OF_TEAM (UINT64_C(1) << 32) // beside a queue: its PEs are numbered within some team

static struct handles contexts; // their queues. The default context is not among them.

void shmem_forget_contexts(void)
{
    handles_clear(&contexts, NULL);
}

static inline uint64_t context_of(const struct shmem_call *call, struct shmem_row row)
{
    return row.has_context ? (uintptr_t)handles_get(&contexts, (uint64_t)call->words[0]) : 0;
}

static inline bool enter(struct exchange *x, const struct shmem_call *call)
{
    return is_followed(call) && exchange_enter(x, call->api, call->caller);
}

struct strided {
    struct scatter scatter;
    struct stripe stripe;
};

static void list_strided(struct stripes *out, const struct access *access)
{
    stripes_add(out, ((const struct strided *)access->scatter)->stripe);
}

static inline __attribute__((always_inline)) long follow_access(const struct shmem_call *call,
                                                                struct shmem_row row,
                                                                enum access_form form,
                                                                bool is_plain)
{
    struct exchange x;
    if (!enter(&x, call))
        return call_real(call);
    const long *words = call->words;
    long (*real)(long, long, long, long) = (void *)call->real;
    long result = is_plain ? real(words[0], words[1], words[2], words[3]) : call_real(call);
    exchange_return(&x);

    words += is_plain ? 0 : row.has_context;
    bool gets = row.operation == RMA_GET;
    long address = words[0], count = 1, stride = 1, pe = words[1 + row.values];
    if (form != FORM_SINGLE) {
        bool is_strided = form == FORM_STRIDED;
        address = words[gets];
        stride = is_strided ? words[2 + gets] : 1;
        count = words[is_strided ? 4 : 2];
        pe = words[is_strided ? 5 : 3];
    }
    long reach = count ? (count - 1) * stride * row.size : 0; // from the first element to the last
    struct place place = place_of(address);
    uint64_t context = is_plain ? 0 : context_of(call, row);
    uint32_t target = context & OF_TEAM ? PEER_NONE : communicator_peer(shmem.world, (int)pe);
    struct strided strided;
    if (stride != 1)
        strided = (struct strided){{list_strided},
                                   {(int64_t)place.offset, row.size, count, stride * row.size}};
    exchange_access(&x, &(struct access){
                            .window = place.window,
                            .operation = row.operation,
                            .target = target,
                            .offset = place.offset + (reach < 0 ? reach : 0),
                            .bytes = count * row.size,
                            .extent = count ? (reach < 0 ? -reach : reach) + row.size : 0,
                            .done = row.done,
                            .queue = (uint32_t)context,
                            .scatter = stride != 1 ? &strided.scatter : NULL,
                        });
    exchange_leave(&x);
    return result;
}

long on_access(const struct shmem_call *call, struct shmem_row row)
{
    return follow_access(call, row, row.form, false);
}

// The commonest calls have no context and at most four words, and get shorter code for it.

long on_plain_block(const struct shmem_call *call, struct shmem_row row)
{
    return follow_access(call, row, FORM_BLOCK, true);
}

long on_plain_single(const struct shmem_call *call, struct shmem_row row)
{
    return follow_access(call, row, FORM_SINGLE, true);
}

long on_fence(const struct shmem_call *call, struct shmem_row row)
{
    struct exchange x;
    if (!enter(&x, call))
        return call_real(call);
    long result = call_real(call);
    exchange_return(&x);
    EXCHANGE_RECORD(&x, RMA_ORDER, (uint32_t)context_of(call, row));
    exchange_leave(&x);
    return result;
}

long on_quiet(const struct shmem_call *call, struct shmem_row row)
{
    struct exchange x;
    if (!enter(&x, call))
        return call_real(call);
    long result = call_real(call);
    exchange_return(&x);
    note_quiet(&x, (uint32_t)context_of(call, row));
    exchange_leave(&x);
    return result;
}

static void leave_changed(struct exchange *x, long address)
{
    exchange_return(x);
    if (exchange_is_traced(x)) {
        struct place place = place_of(address);
        EXCHANGE_RECORD(x, RMA_WAIT_CHANGE, place.window, place.offset);
    }
    exchange_leave(x);
}

long on_wait(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    struct exchange x;
    if (!enter(&x, call))
        return call_real(call);
    long result = call_real(call);
    leave_changed(&x, call->words[0]);
    return result;
}

long on_test(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    struct exchange x;
    if (!is_followed(call) || !exchange_enter_poll(&x, call->api, call->caller))
        return call_real(call);
    long result = call_real(call);
    if ((int)result)
        leave_changed(&x, call->words[0]);
    else
        exchange_missed(&x);
    return result;
}

long on_pointer(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    static _Atomic bool noted;
    struct exchange x;
    if (!enter(&x, call))
        return call_real(call);
    long result = call_real(call);
    exchange_return(&x);
    exchange_leave(&x);
    if (result && (int)call->words[1] != (int)shmem.world->rank && !noted &&
        !link_state.session->names_blocks) {
        noted = true;
        agent_note(true, "loads and stores through pointers from shmem_ptr are not counted");
    }
    return result;
}

// A lock is on no rank in particular. Its place is what all ranks know it by.
static void leave_lock(struct exchange *x, long address, enum rma_lock_step step)
{
    exchange_return(x);
    if (step == RMA_LOCK_RELEASE)
        note_quiet(x, 0);
    struct place place = place_of(address);
    intents_follow_lock(x, intent_to_lock(place.window, PEER_NONE, place.offset, false), step);
    EXCHANGE_RECORD(x, RMA_LOCK, place.window, PEER_NONE, place.offset, step, false);
    exchange_leave(x);
}

static long lock_step(const struct shmem_call *call, enum rma_lock_step step)
{
    struct exchange x;
    if (!enter(&x, call))
        return call_real(call);
    if (step == RMA_LOCK_ACQUIRE) {
        struct place place = place_of(call->words[0]);
        intend(&x, intent_to_lock(place.window, PEER_NONE, place.offset, false));
    }
    long result = call_real(call);
    leave_lock(&x, call->words[0], step);
    return result;
}

long on_set_lock(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    return lock_step(call, RMA_LOCK_ACQUIRE);
}

long on_clear_lock(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    return lock_step(call, RMA_LOCK_RELEASE);
}

// The first failure is recorded, and further tries of the same lock are a polling loop.
long on_test_lock(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    static AGENT_TLS long refused;
    struct exchange x;
    if (!is_followed(call) || !exchange_enter_poll(&x, call->api, call->caller))
        return call_real(call);
    long result = call_real(call), lock = call->words[0];
    if ((int)result && refused == lock)
        exchange_missed(&x);
    else
        leave_lock(&x, lock, (int)result ? RMA_LOCK_FAIL : RMA_LOCK_ACQUIRE);
    refused = (int)result ? lock : 0;
    return result;
}

static long create_context(const struct shmem_call *call, unsigned handle_at, uint64_t marks)
{
    static _Atomic uint32_t made;
    struct exchange x;
    if (!enter(&x, call))
        return call_real(call);
    long result = call_real(call);
    exchange_return(&x);
    if (!(int)result)
        handles_put(&contexts, *(const uint64_t *)call->words[handle_at],
                    (void *)((made++ % (QUEUE_ALL - 1) + 1) | marks));
    exchange_leave(&x);
    if (!(int)result && marks)
        agent_note(true, "the targets of accesses on the contexts of OpenSHMEM teams are unknown");
    return result;
}

long on_context_create(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    return create_context(call, 1, 0);
}

long on_team_context_create(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    return create_context(call, 2, OF_TEAM);
}

long on_context_destroy(const struct shmem_call *call, struct shmem_row row)
{
    (void)row;
    struct exchange x;
    if (!enter(&x, call))
        return call_real(call);
    // Afterwards another thread might have the handle.
    uint32_t queue = (uintptr_t)handles_put(&contexts, (uint64_t)call->words[0], NULL);
    long result = call_real(call);
    exchange_return(&x);
    if (queue)
        note_quiet(&x, queue);
    exchange_leave(&x);
    return result;
}
