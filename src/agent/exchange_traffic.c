// What a call moved: a record if the call is traced, and otherwise a share of a sum.
#include "agent/exchange.h"

#include "base/hash.h"

#define INDEX_SIZE (1u << TRAFFIC_INDEX_BITS)
_Static_assert(INDEX_SIZE > TRAFFIC_SUMS, "a search ends at a free place");

AGENT_TLS uint64_t exchange_inner_put_bytes;

// The usual case, of a call's first record, is built in place.
#define RECORD_NOW(x, kind, ...)                                                \
    do {                                                                        \
        const uint64_t fields[] = {__VA_ARGS__};                                \
        if ((x)->e.count)                                                       \
            exchange_record(x, kind, fields, sizeof fields / sizeof *fields);   \
        else                                                                    \
            emit_record(&(x)->e, kind, fields, sizeof fields / sizeof *fields); \
    } while (0)

// With the table full, an operation costs an event, but it is still counted.
static __attribute__((noinline)) void write_alone(const struct traffic_sum *one)
{
    struct emit e;
    emit_begin(&e);
    emit_raw(&e, RAW_TRAFFIC, 0, 0);
    memcpy(e.slots + 1, one, sizeof *one);
    cpu_ring_put(e.slots, 1 + TRAFFIC_SUM_SLOTS);
}

static inline __attribute__((always_inline)) void add(const struct traffic_sum *one)
{
    if (!one->call_key) // the call began in an earlier recording
        return;
    if (!link_state.session->budget_ppm) { // the table's place is taken by events
        write_alone(one);
        return;
    }
    struct traffic_sums *sums = &thread_self->ring->traffic;
    uint64_t mixed = (one->call_key ^ one->scope) + one->shape.word * 0xff51afd7ed558ccdu;
    unsigned at = (unsigned)hash_bits(mixed, TRAFFIC_INDEX_BITS);
    for (; sums->index[at]; at = (at + 1) % INDEX_SIZE) {
        struct traffic_sum *sum = &sums->entries[sums->index[at] - 1];
        if (sum->call_key != one->call_key || sum->scope != one->scope ||
            sum->shape.word != one->shape.word)
            continue;
        sum->low = one->low < sum->low ? one->low : sum->low;
        sum->high = one->high > sum->high ? one->high : sum->high;
        sum->bytes += one->bytes;
        sum->received += one->received;
        sum->count++;
        return;
    }
    uint32_t used = atomic_load_explicit(&sums->used, memory_order_relaxed);
    if (used >= TRAFFIC_SUMS) {
        write_alone(one);
        return;
    }
    sums->entries[used] = *one;
    sums->index[at] = (uint16_t)(used + 1);
    atomic_store_explicit(&sums->used, used + 1, memory_order_release);
}

static inline __attribute__((always_inline)) void
note_message(struct exchange *x, const struct message *m, enum traffic_kind kind)
{
    if (x->sum)
        add(&(struct traffic_sum){x->sum->key,
                                  m->communicator,
                                  {{m->peer, kind, 0, size_class(m->bytes), false}},
                                  .count = 1,
                                  .bytes = m->bytes});
    else
        RECORD_NOW(x, kind == TRAFFIC_SENT ? EVENT_SEND : EVENT_RECEIVE, m->communicator, m->peer,
                   m->tag, m->bytes, m->sequence, m->request, x->inner);
}

void exchange_send(struct exchange *x, const struct message *message)
{
    note_message(x, message, TRAFFIC_SENT);
}

void exchange_receive(struct exchange *x, const struct message *message)
{
    note_message(x, message, TRAFFIC_RECEIVED);
}

void exchange_collective(struct exchange *x, const struct collective *c)
{
    if (x->sum)
        add(&(struct traffic_sum){
            x->sum->key,
            c->window ? c->window : c->communicator,
            {{c->root, TRAFFIC_COLLECTIVE, c->operation, size_class(c->sent), c->window != 0}},
            .count = 1,
            .bytes = c->sent,
            .received = c->received});
    else
        RECORD_NOW(x, EVENT_COLLECTIVE, c->communicator, c->window, c->operation, c->root, c->sent,
                   c->received, c->sequence, c->request, c->level, x->inner);
}

void exchange_access(struct exchange *x, const struct access *a)
{
    uint64_t extent = a->extent ? a->extent : a->bytes;
    if (x->inner && a->operation == RMA_PUT)
        exchange_inner_put_bytes += a->bytes;
    if (__builtin_expect(link_state.session->places_accesses, 0) && !x->inner)
        exchange_tell_touches(x, a);
    if (__builtin_expect(extent > a->bytes, 0) && !x->sum && !x->inner && !agent_budget_ppm())
        exchange_record_stripes(x, a);
    union traffic_shape shape = {
        {a->target, TRAFFIC_ACCESS, a->operation, size_class(a->bytes), true}};
    if (x->sum) // with every field given, it is not cleared first
        add(&(struct traffic_sum){x->sum->key,
                                  a->window,
                                  {.word = shape.word},
                                  1,
                                  a->bytes,
                                  0,
                                  a->offset,
                                  a->offset + extent});
    else
        RECORD_NOW(x, EVENT_RMA_ACCESS, a->window, a->operation, a->target, a->offset, a->bytes,
                   extent, a->done, a->request, a->queue, x->inner);
}
