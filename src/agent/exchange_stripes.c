// Records where the pieces of an access with gaps lie, so that a check can tell whether two that
// interleave share a byte.
#include "agent/exchange.h"

#include "agent/stripes.h"

#define MOST_STRIPES 256

struct listing {
    struct stripes stripes;
    struct exchange *x;
    uint64_t offset;
    unsigned count;
};

static void record_stripe(struct stripes *stripes, struct stripe stripe)
{
    struct listing *listing = (struct listing *)stripes;
    if (listing->count++ >= MOST_STRIPES)
        return;
    if (stripe.stride < 0) {
        stripe.offset += (int64_t)(stripe.count - 1) * stripe.stride;
        stripe.stride = -stripe.stride;
    }
    EXCHANGE_RECORD(listing->x, RMA_STRIPE, (uint64_t)stripe.offset - listing->offset, stripe.bytes,
                    stripe.count, (uint64_t)stripe.stride);
}

void exchange_record_stripes(struct exchange *x, const struct access *access)
{
    struct listing listing = {{record_stripe, .room = access->bytes}, x, access->offset, 0};
    if (access->scatter && access->scatter->list && access->bytes)
        access->scatter->list(&listing.stripes, access);
    if (listing.stripes.last.count && !listing.stripes.is_vague)
        record_stripe(&listing.stripes, listing.stripes.last);
}
