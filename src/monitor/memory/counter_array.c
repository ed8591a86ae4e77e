#include "monitor/memory/counter_array.h"

#include "base/hash.h"
#include "base/memory.h"

#include <stdlib.h>

enum edge { // a counter is found by either
    EDGE_FIRST,
    EDGE_END,
};

// Slots are numbered from 1. Slot 0 heads the ring of recency, and ends every chain.
struct slot {
    struct access_counter counter;
    uint16_t newer, older; // a free slot has the next free one as `older`
    uint16_t chained[2];
};

struct counter_array {
    counter_spill *spill;
    void *state;
    unsigned bucket_bits;
    uint16_t free;
    uint16_t *buckets[2];
    struct slot slots[];
};

struct counter_array *counter_array_new(size_t size, counter_spill *spill, void *state)
{
    struct counter_array *array =
        memory_zeroed(1, sizeof *array + (size + 1) * sizeof(struct slot));
    *array = (struct counter_array){spill, state, .bucket_bits = 1, .free = 1};
    while ((size_t)1 << array->bucket_bits < 2 * size)
        array->bucket_bits++;
    for (enum edge edge = EDGE_FIRST; edge <= EDGE_END; edge++)
        array->buckets[edge] = memory_zeroed((size_t)1 << array->bucket_bits, sizeof(uint16_t));
    for (size_t i = 1; i < size; i++)
        array->slots[i].older = (uint16_t)(i + 1);
    return array;
}

void counter_array_free(struct counter_array *array)
{
    if (!array)
        return;
    free(array->buckets[EDGE_FIRST]);
    free(array->buckets[EDGE_END]);
    free(array);
}

static inline uint64_t edge_of(const struct access_counter *counter, enum edge edge)
{
    return edge == EDGE_FIRST ? counter->first : counter->end;
}

static inline uint16_t *bucket_of(const struct counter_array *array,
                                  const struct access_counter *counter, enum edge edge,
                                  uint64_t granule)
{
    uint64_t subject = (counter->subject[0] ^ counter->subject[1] << 20) * 0xff51afd7ed558ccdu;
    return &array->buckets[edge][hash_bits(subject + granule, array->bucket_bits)];
}

static inline bool is_of(const struct access_counter *a, const struct access_counter *b)
{
    return a->subject[0] == b->subject[0] && a->subject[1] == b->subject[1];
}

static void chain(struct counter_array *array, uint16_t at)
{
    struct slot *slot = &array->slots[at];
    for (enum edge edge = EDGE_FIRST; edge <= EDGE_END; edge++) {
        uint16_t *bucket = bucket_of(array, &slot->counter, edge, edge_of(&slot->counter, edge));
        slot->chained[edge] = *bucket;
        *bucket = at;
    }
}

static void unchain(struct counter_array *array, uint16_t at)
{
    struct slot *slot = &array->slots[at];
    for (enum edge edge = EDGE_FIRST; edge <= EDGE_END; edge++) {
        uint16_t *link = bucket_of(array, &slot->counter, edge, edge_of(&slot->counter, edge));
        while (*link != at)
            link = &array->slots[*link].chained[edge];
        *link = slot->chained[edge];
    }
}

static inline void leave_ring(struct counter_array *array, uint16_t at)
{
    const struct slot *slot = &array->slots[at];
    array->slots[slot->newer].older = slot->older;
    array->slots[slot->older].newer = slot->newer;
}

static inline void make_newest(struct counter_array *array, uint16_t at)
{
    array->slots[at].newer = 0;
    array->slots[at].older = array->slots[0].older;
    array->slots[array->slots[0].older].newer = at;
    array->slots[0].older = at;
}

// It is in no chain.
static void release(struct counter_array *array, uint16_t at)
{
    leave_ring(array, at);
    array->slots[at].older = array->free;
    array->free = at;
}

static inline uint16_t find_equal(const struct counter_array *array,
                                  const struct access_counter *wanted)
{
    uint16_t at = *bucket_of(array, wanted, EDGE_FIRST, wanted->first);
    for (; at; at = array->slots[at].chained[EDGE_FIRST]) {
        const struct access_counter *counter = &array->slots[at].counter;
        if (counter->first == wanted->first && counter->end == wanted->end &&
            is_of(counter, wanted))
            break;
    }
    return at;
}

// One with the same count, whose `edge` meets the counter's other one.
static uint16_t find_neighbour(const struct counter_array *array, const struct access_counter *of,
                               enum edge edge)
{
    uint64_t granule = edge_of(of, !edge);
    uint16_t at = *bucket_of(array, of, edge, granule);
    for (; at; at = array->slots[at].chained[edge]) {
        const struct access_counter *counter = &array->slots[at].counter;
        if (edge_of(counter, edge) == granule && counter->each == of->each && is_of(counter, of))
            break;
    }
    return at;
}

static inline void add_sums(struct access_counter *to, const struct access_counter *from)
{
    to->accesses += from->accesses;
    to->bytes += from->bytes;
    to->ticks += from->ticks;
    to->since = from->since < to->since ? from->since : to->since;
    to->until = from->until > to->until ? from->until : to->until;
}

static void coalesce(struct counter_array *array, uint16_t at,
                     const struct access_counter *neighbour)
{
    struct access_counter *counter = &array->slots[at].counter;
    unchain(array, at);
    counter->first = neighbour->first < counter->first ? neighbour->first : counter->first;
    counter->end = neighbour->end > counter->end ? neighbour->end : counter->end;
    add_sums(counter, neighbour);
    uint16_t equal = find_equal(array, counter);
    if (!equal) {
        chain(array, at);
        return;
    }
    array->slots[equal].counter.each += counter->each;
    add_sums(&array->slots[equal].counter, counter);
    release(array, at);
}

static void retire_oldest(struct counter_array *array)
{
    uint16_t at = array->slots[0].newer;
    const struct access_counter *oldest = &array->slots[at].counter;
    unchain(array, at);
    uint16_t neighbour = find_neighbour(array, oldest, EDGE_FIRST);
    neighbour = neighbour ? neighbour : find_neighbour(array, oldest, EDGE_END);
    if (neighbour)
        coalesce(array, neighbour, oldest);
    else
        array->spill(array->state, oldest);
    release(array, at);
}

void counter_array_add(struct counter_array *array, const struct access_counter *touch)
{
    uint16_t at = find_equal(array, touch);
    if (!at && !array->free) {
        retire_oldest(array);
        at = find_equal(array, touch); // coalescing may have made one
    }
    if (at) {
        array->slots[at].counter.each += touch->each;
        add_sums(&array->slots[at].counter, touch);
        leave_ring(array, at);
    } else {
        at = array->free;
        array->free = array->slots[at].older;
        array->slots[at].counter = *touch;
        chain(array, at);
    }
    make_newest(array, at);
}

void counter_array_empty(struct counter_array *array)
{
    while (array->slots[0].newer)
        retire_oldest(array);
}
