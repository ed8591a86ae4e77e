// Tells the memory monitor which bytes an access touched (protocol/touches.h).
#include "agent/exchange.h"

#include "agent/stripes.h"

struct telling {
    struct stripes stripes;
    const struct access *access;
    uint64_t cycles;
};

static inline void tell(uint64_t cycles, const struct access *access, struct stripe stripe,
                        union stripe_tag tag)
{
    uint64_t owner = access->target < RANK_LIMIT ? access->target + 1 : 0;
    tag.operation = access->operation == RMA_GET   ? TOUCH_READ
                    : access->operation == RMA_PUT ? TOUCH_WRITE
                                                   : TOUCH_ATOMIC;
    tag.repeats = stripe.count > 1;
    tag.is_vague |= stripe.bytes > STRIPE_MOST_BYTES;
    const union raw_slot slots[] = {
        raw_event(cycles, RAW_TOUCH, tag.id, (uint64_t)stripe.offset),
        {.words = {access->window,
                   owner << STRIPE_BYTES_BITS | (stripe.bytes & STRIPE_MOST_BYTES)}},
        {.words = {stripe.count, (uint64_t)stripe.stride}}};
    cpu_ring_put(slots, 1 + stripe_tag_slots(tag));
}

static void tell_one_of_many(struct stripes *stripes, struct stripe stripe)
{
    const struct telling *telling = (const struct telling *)stripes;
    tell(telling->cycles, telling->access, stripe, (union stripe_tag){.continues = 1});
}

void exchange_tell_touches(const struct exchange *x, const struct access *access)
{
    struct stripe whole = {(int64_t)access->offset, access->bytes, 1, 0};
    bool is_vague = access->extent && access->extent != access->bytes;
    if (access->scatter && access->scatter->list && access->bytes) {
        struct telling telling = {{tell_one_of_many, .room = access->bytes}, access, x->e.cycles};
        access->scatter->list(&telling.stripes, access);
        is_vague = telling.stripes.is_vague || !telling.stripes.last.count;
        whole = is_vague ? whole : telling.stripes.last;
    }
    tell(x->e.cycles, access, whole, (union stripe_tag){.is_vague = is_vague});
}
