// The probe's slow paths: a call site's first call, calls that are only counted, and watchers.
// Context: signal-safe and lock-free.
#include "agent/probe/probe.h"

#include "agent/adapter.h"
#include "agent/link.h"
#include "agent/order/hook.h"
#include "agent/probe/code.h"
#include "agent/probe/x86_64/layout.h"
#include "agent/process/modules.h"
#include "agent/ring.h"

struct thunk_slot {
    uintptr_t return_address, body, resume;
    uint32_t next; // the offset of the next slot in this bucket, or 0
};

_Static_assert(sizeof(struct thunk_slot) == THUNK_BYTES, "layout.h");
_Static_assert(offsetof(struct thunk_slot, body) == SLOT_BODY, "layout.h");
_Static_assert(offsetof(struct thunk_slot, resume) == SLOT_RESUME, "layout.h");
_Static_assert(offsetof(struct thunk_slot, next) == SLOT_NEXT, "layout.h");
_Static_assert(THUNK_COUNT *THUNK_BYTES == 1 << CELL_THUNKS_BITS, "cell.h");
_Static_assert(offsetof(struct ring_cursor, block_end) == CURSOR_BLOCK_END, "layout.h");

#pragma GCC visibility push(hidden)
extern const char probe_enter[], probe_enter_slow[], probe_bypass[];
extern struct hook __start_weft_hooks[];
extern const char probe_leave[], probe_leave_slow[];
#pragma GCC visibility pop

// A slot states a fact about two addresses and nothing else, so it needs no undoing when a library
// is unloaded. Slot 0 stays blank and ends every chain.
_Alignas(64) struct thunk_slot thunk_slots[THUNK_COUNT];
_Atomic uint32_t thunk_buckets[1 << THUNK_BUCKET_BITS];
_Atomic uint32_t thunks_used = 1;

// From the thread pointer to the word that names the current restartable sequence.
ptrdiff_t restart_pointer_offset;

extern const ptrdiff_t __rseq_offset __attribute__((weak));
extern const unsigned __rseq_size __attribute__((weak));

bool probe_init(void)
{
    enum {
        RSEQ_CS_AT = 8
    };
    static AGENT_TLS uint64_t ignored;
    bool restarts = &__rseq_size && __rseq_size;
    restart_pointer_offset = restarts ? __rseq_offset + RSEQ_CS_AT
                                      : (ptrdiff_t)((uintptr_t)&ignored - cpu_thread_handle());
    return restarts;
}

void probe_locate_thunks(struct agent_place *place)
{
    place->thunks = (uintptr_t)thunk_code;
    place->slots = (uintptr_t)thunk_slots;
    place->thunk_count = THUNK_COUNT;
    place->stride = THUNK_BYTES;
    place->self_offset = (int32_t)((uintptr_t)&thread_self - cpu_thread_handle());
}

bool probe_divert_returns(bool slowly)
{
    enum {
        JUMP_OPCODE = 0xe9,
        JUMP_BYTES = 5
    };
    struct poke poke = {(uintptr_t)probe_leave, JUMP_BYTES, .after = {JUMP_OPCODE}};
    int32_t distance = (int32_t)((uintptr_t)probe_leave_slow - poke.address - JUMP_BYTES);
    static uint8_t original[JUMP_BYTES];
    __builtin_memcpy(poke.before, probe_leave, JUMP_BYTES);
    __builtin_memcpy(poke.after + 1, &distance, sizeof distance);
    if (!original[0])
        __builtin_memcpy(original, probe_leave, JUMP_BYTES);
    if (!slowly)
        __builtin_memcpy(poke.after, original, JUMP_BYTES);
    struct code_opening opening = {0};
    bool done = code_poke_live(&opening, &poke);
    code_close(&opening);
    return done;
}

static uintptr_t traced_entry(void)
{
    return (uintptr_t)(counters_on ? probe_enter_slow : probe_enter);
}

void probe_connect(uintptr_t *slots)
{
    slots[STUB_SLOT_TRACED] = traced_entry();
    slots[STUB_SLOT_SLOW] = (uintptr_t)probe_enter_slow;
}

void probe_disconnect(const uintptr_t *slots, uintptr_t first_cell)
{
    uintptr_t before = traced_entry(), after = (uintptr_t)probe_bypass;
    struct poke poke = {(uintptr_t)&slots[STUB_SLOT_TRACED], .size = POKE_MAX_BYTES};
    __builtin_memcpy(poke.before, &before, POKE_MAX_BYTES);
    __builtin_memcpy(poke.after, &after, POKE_MAX_BYTES);
    struct code_opening opening = {0};
    code_poke_live(&opening, &poke);

    // With no fuel, a cell would go by the agent on every call. A jump skips its head.
    for (uintptr_t cell = first_cell; cell < (uintptr_t)slots;
         cell += CELL_BYTES) // a fork does not match
        code_poke_live(&opening,
                       &(struct poke){cell, 2, {0x48, 0x8d}, {CELL_TRACES, CELL_BODY_AT - 2}});
    code_close(&opening);
}

uintptr_t thunk_true_return(uintptr_t address)
{
    if (address == (uintptr_t)cpu_order_return)
        return order_true_return();
    uintptr_t index = (address - (uintptr_t)thunk_code) / THUNK_BYTES;
    return index < THUNK_COUNT ? thunk_slots[index].return_address : address;
}

// Returns the thunk's offset, or 0 if the return address must be left alone.
static uint32_t thunk_for(uintptr_t return_address, uintptr_t resume)
{
    uint32_t hash = (uint32_t)(return_address + 2 * resume) * THUNK_HASH;
    _Atomic uint32_t *bucket = &thunk_buckets[hash >> (32 - THUNK_BUCKET_BITS)];
    uint32_t head = atomic_load(bucket);
    for (uint32_t at = head; at; at = thunk_slots[at / THUNK_BYTES].next) {
        const struct thunk_slot *slot = &thunk_slots[at / THUNK_BYTES];
        if (slot->return_address == return_address && slot->resume == resume)
            return at;
    }
    // With the link closed, the table of modules may name memory that is gone.
    if (link_is_closed() || !modules_hold_ordinary_code(return_address))
        return 0;
    uint32_t index = thunks_used < THUNK_COUNT ? atomic_fetch_add(&thunks_used, 1) : THUNK_COUNT;
    if (index >= THUNK_COUNT) {
        struct channel *channel = link_channel();
        if (channel && !channel->out_of_thunks)
            channel->out_of_thunks = 1;
        return 0;
    }
    struct thunk_slot *slot = &thunk_slots[index];
    *slot = (struct thunk_slot){return_address, resume + STUB_BODY_FROM_RESUME, resume, head};
    while (!atomic_compare_exchange_weak(bucket, &slot->next, index * THUNK_BYTES))
        continue;
    return index * THUNK_BYTES;
}

static void record(unsigned kind, uint32_t id, uintptr_t frame)
{
    if (link_is_closed())
        return;
    union raw_slot slot = raw_event(cpu_cycles(), kind, id, frame);
    if (counters_on && kind != RAW_UNTIMED)
        counters_put(&slot, 1, &slot);
    else
        cpu_ring_put(&slot, 1);
}

// Finds the thunk after the reading, so that the faults on its pages are not the program's.
static uintptr_t enter_at_boundary(const struct boundary *boundary, struct call *call,
                                   uintptr_t resume, uint32_t id)
{
    uint32_t thunk = thunk_for(call->return_address, resume);
    (void)*(const volatile char *)(thunk_code + thunk);
    union raw_slot slot = raw_event(boundary->cycles, thunk ? RAW_ENTER : RAW_UNTIMED, id,
                                    (uintptr_t)&call->return_address);
    counters_end_boundary(boundary, &slot, 1);
    return thunk ? (uintptr_t)thunk_code + thunk : resume;
}

void probe_show_caller(struct call *call)
{
    uintptr_t caller = thunk_true_return(call->return_address);
    if (caller != call->return_address) {
        call->return_address = caller;
        record(RAW_LEAVE, 0, (uintptr_t)&call->return_address);
    }
}

// Called from entry.S. Returns where the call goes on: in a thunk, or back in its stub.
uintptr_t probe_decide(struct call *call, uintptr_t resume)
{
    uint32_t tag;
    __builtin_memcpy(&tag, (const char *)resume + STUB_TAG_FROM_RESUME, sizeof tag);
    uint32_t kind = tag >> RAW_KIND_SHIFT, id = tag & RAW_ID_MASK;
    uintptr_t frame = (uintptr_t)&call->return_address;
    struct boundary boundary;

    if (kind == STUB_TAG_WATCH) {
        ((void (*)(struct call *))__start_weft_hooks[id].handler)(call);
    } else if (kind != RAW_ENTER) {
        if (kind == RAW_UNTIMED)
            record(RAW_UNTIMED, id, frame);
        if (kind == STUB_TAG_COUNT)
            ring_count_slowly(id);
        if (kind != STUB_TAG_COUNT || cell_guards(resume))
            probe_show_caller(call);
    } else if (thunk_true_return(call->return_address) != call->return_address) {
        record(RAW_TAIL, id, frame);
    } else if (counters_on && counters_begin_boundary(&boundary)) {
        return enter_at_boundary(&boundary, call, resume, id);
    } else {
        uint32_t thunk = thunk_for(call->return_address, resume);
        record(thunk ? RAW_ENTER : RAW_UNTIMED, id, frame);
        if (thunk)
            return (uintptr_t)thunk_code + thunk;
    }
    return resume;
}

// Called from entry.S.
void probe_left(const void *saved, uintptr_t frame)
{
    (void)saved;
    record(RAW_LEAVE, 0, frame);
}

typedef void gauge_loop(unsigned calls, uint64_t words[4]);
#pragma GCC visibility push(hidden)
gauge_loop gauge_plain_0, gauge_counted_0, gauge_plain_1, gauge_counted_1;
#pragma GCC visibility pop

static int64_t time_loop(gauge_loop *loop)
{
    uint64_t words[4] = {0, 0, 0, (uintptr_t)words};
    loop(RING_GAUGE_CALLS / 16, words);
    uint64_t began = cpu_cycles();
    loop(RING_GAUGE_CALLS / 2, words);
    uint64_t between = cpu_cycles();
    loop(RING_GAUGE_CALLS / 2, words); // in case the first was interrupted
    uint64_t first = between - began, second = cpu_cycles() - between;
    return (int64_t)(first < second ? first : second);
}

int64_t probe_gauge(void)
{
    return time_loop(gauge_counted_0) - time_loop(gauge_plain_0) + time_loop(gauge_counted_1) -
           time_loop(gauge_plain_1);
}
