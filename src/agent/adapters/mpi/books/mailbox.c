// A receive for one channel takes that channel's next number when it is posted. A doubtful one
// takes its place only when it ends, and moves up those of its channel that were posted after it.
// So a receive that ends while an earlier doubtful one fits its channel is held, and is numbered
// later.
#include "agent/adapters/mpi/books/mailbox.h"

#define MOST_CHANNEL_BITS 20 // half full at most
#define MOST_HELD 16384

struct mailbox *mailbox_new(struct communicator *communicator, bool is_numbered)
{
    struct mailbox *box = communicator ? heap_take(sizeof *box) : NULL;
    if (!box) {
        communicator_release(communicator);
        return NULL;
    }
    box->communicator = communicator;
    box->is_numbered = is_numbered;
    box->users = 1;
    box->channels = box->first_channels;
    box->channel_bits = FIRST_CHANNEL_BITS;
    return box;
}

void mailbox_free(struct mailbox *box)
{
    for (struct receipt *held = box->placed.first, *next; held; held = next) {
        next = held->next;
        heap_give(held);
    }
    communicator_release(box->communicator);
    if (box->channels != box->first_channels)
        heap_give(box->channels);
    heap_give(box);
}

static bool channels_grow(struct mailbox *box)
{
    unsigned bits = box->channel_bits + 1;
    struct channel_count *grown =
        bits <= MOST_CHANNEL_BITS ? heap_take(sizeof *grown << bits) : NULL;
    if (!grown)
        return false;
    for (size_t i = 0; i < (size_t)1 << box->channel_bits; i++)
        if (box->channels[i].key)
            *channel_place(grown, bits, box->channels[i].key) = box->channels[i];
    if (box->channels != box->first_channels)
        heap_give(box->channels);
    box->channels = grown;
    box->channel_bits = bits;
    return true;
}

// A channel that was once refused would count from the wrong place, so a full table stays so.
uint64_t *mailbox_add_channel(struct mailbox *box, int rank, uint64_t key)
{
    if (box->is_full || communicator_peer(box->communicator, rank) == PEER_NONE)
        return NULL;
    if (2 * (box->channel_count + 1) > 1u << box->channel_bits && !channels_grow(box)) {
        box->is_full = true;
        agent_note(true, "a rank used more than 524,288 combinations of peer, tag and direction on "
                         "one communicator; messages with further ones are not paired");
        return NULL;
    }
    struct channel_count *channel = channel_place(box->channels, box->channel_bits, key);
    channel->key = key;
    box->channel_count++;
    return &channel->count;
}

void mailbox_unsend(struct mailbox *box, int destination, int tag, uint64_t sequence)
{
    uint64_t *count = sequence ? mailbox_count(box, destination, tag, OUTWARD) : NULL;
    if (count)
        *count = *count == sequence ? sequence - 1 : CHANNEL_SPOILT;
}

static inline void list_insert_after(struct receipts *list, struct receipt *before,
                                     struct receipt *receipt)
{
    receipt->previous = before;
    receipt->next = before ? before->next : list->first;
    *(before ? &before->next : &list->first) = receipt;
    *(receipt->next ? &receipt->next->previous : &list->last) = receipt;
}

static inline void list_insert(struct receipts *list, struct receipt *receipt)
{
    struct receipt *before = list->last;
    while (before && before->order > receipt->order)
        before = before->previous;
    list_insert_after(list, before, receipt);
}

void mailbox_unlist(struct mailbox *box, struct receipt *receipt)
{
    if (receipt->state == RECEIPT_UNLISTED)
        return;
    struct receipts *list = receipt->state == RECEIPT_DOUBTFUL ? &box->doubtful : &box->placed;
    *(receipt->previous ? &receipt->previous->next : &list->first) = receipt->next;
    *(receipt->next ? &receipt->next->previous : &list->last) = receipt->previous;
    receipt->state = RECEIPT_UNLISTED;
}

#define EACH_PLACED_AFTER(later, box, receipt)                                                 \
    for (struct receipt *later = (box)->placed.last; later && later->order > (receipt)->order; \
         later = later->previous)

static inline bool share_channel(const struct receipt *one, const struct receipt *other)
{
    return one->source == other->source && one->tag == other->tag;
}

static inline bool fits(int source, int tag, const struct receipt *receipt)
{
    return (source == MAILBOX_ANY || source == receipt->source) &&
           (tag == MAILBOX_ANY || tag == receipt->tag);
}

static inline bool is_lost(const struct mailbox *box, const struct receipt *receipt)
{
    return !mailbox_is_numbering(box) ||
           (box->has_lost && fits(box->lost_source, box->lost_tag, receipt));
}

static inline bool must_wait(const struct mailbox *box, const struct receipt *receipt)
{
    for (const struct receipt *earlier = box->doubtful.first;
         earlier && earlier->order < receipt->order; earlier = earlier->next)
        if (fits(earlier->source, earlier->tag, receipt))
            return true;
    return false;
}

// One pattern, widened as needed, covers all such receipts.
static void lose(struct mailbox *box, const struct receipt *receipt)
{
    bool is_first = !box->has_lost;
    box->has_lost = true;
    box->lost_source =
        is_first || box->lost_source == receipt->source ? receipt->source : MAILBOX_ANY;
    box->lost_tag = is_first || box->lost_tag == receipt->tag ? receipt->tag : MAILBOX_ANY;
}

static inline void place(struct mailbox *box, struct receipt *receipt)
{
    uint64_t *count = mailbox_count(box, receipt->source, receipt->tag, INWARD);
    if (!count)
        return;
    receipt->sequence = ++*count;
    EACH_PLACED_AFTER(later, box, receipt)
    if (share_channel(later, receipt))
        receipt->sequence = later->sequence++;
    receipt->state = RECEIPT_PLACED;
    list_insert(&box->placed, receipt);
}

void mailbox_post(struct mailbox *box, struct receipt *receipt, int source, int tag)
{
    receipt->order = ++box->posted;
    receipt->source = source;
    receipt->tag = tag;
    receipt->state = RECEIPT_UNLISTED;
    if (source != MAILBOX_ANY && tag != MAILBOX_ANY) {
        uint64_t *count = mailbox_count(box, source, tag, INWARD);
        if (!count)
            return;
        receipt->sequence = ++*count;
        receipt->state = RECEIPT_PLACED;
        list_insert_after(&box->placed, box->placed.last, receipt);
    } else if (mailbox_is_numbering(box)) {
        receipt->state = RECEIPT_DOUBTFUL;
        list_insert_after(&box->doubtful, box->doubtful.last, receipt);
    }
}

void mailbox_doubt(struct mailbox *box, struct receipt *receipt)
{
    uint64_t *count = receipt->state == RECEIPT_PLACED
                          ? mailbox_count(box, receipt->source, receipt->tag, INWARD)
                          : NULL;
    if (!count)
        return;
    uint64_t last = receipt->sequence;
    EACH_PLACED_AFTER(later, box, receipt)
    last += share_channel(later, receipt);
    if (last != *count) // a later one has had its message, so this one has too
        return;
    --*count;
    EACH_PLACED_AFTER(later, box, receipt)
    later->sequence -= share_channel(later, receipt);
    mailbox_unlist(box, receipt);
    receipt->state = RECEIPT_DOUBTFUL;
    list_insert(&box->doubtful, receipt);
}

// The doubtful receipt of this order has ended.
static void release_held(struct mailbox *box, uint64_t order, struct exchange *x)
{
    for (struct receipt *later = box->placed.last, *previous;
         box->held && later && later->order > order; later = previous) {
        previous = later->previous;
        if (later->state != RECEIPT_HELD || must_wait(box, later))
            continue;
        if (later->request && !is_lost(box, later))
            exchange_record(x, EVENT_RECEIVE_NUMBER,
                            (const uint64_t[]){later->request, later->sequence}, 2);
        mailbox_unlist(box, later);
        heap_give(later);
        box->held--;
    }
}

static void hold(struct mailbox *box, const struct receipt *receipt, const struct exchange *x,
                 uint64_t *request)
{
    struct receipt *copy = box->held < MOST_HELD ? heap_take(sizeof *copy) : NULL;
    if (!copy) {
        lose(box, receipt);
        agent_note(true,
                   "more than 16,384 receives ended before a wildcard receive that was posted "
                   "ahead of them; messages like theirs are not paired");
        return;
    }
    *request = *request ? *request : exchange_new_request();
    *copy = *receipt;
    copy->request = exchange_is_traced(x) ? *request : 0;
    copy->state = RECEIPT_HELD;
    list_insert(&box->placed, copy);
    box->held++;
}

static __attribute__((noinline)) uint64_t complete_in_doubt(struct mailbox *box,
                                                            struct receipt *receipt, int source,
                                                            int tag, struct exchange *x,
                                                            uint64_t *request)
{
    bool was_doubtful = receipt->state == RECEIPT_DOUBTFUL;
    if (was_doubtful) {
        mailbox_unlist(box, receipt);
        receipt->source = source;
        receipt->tag = tag;
        place(box, receipt);
    }
    bool is_known = receipt->state == RECEIPT_PLACED && !is_lost(box, receipt);
    mailbox_unlist(box, receipt);
    if (was_doubtful)
        release_held(box, receipt->order, x);
    if (!is_known || !must_wait(box, receipt))
        return is_known ? receipt->sequence : 0;
    hold(box, receipt, x, request);
    return 0;
}

uint64_t mailbox_complete(struct mailbox *box, struct receipt *receipt, int source, int tag,
                          struct exchange *x, uint64_t *request)
{
    if (mailbox_has_doubts(box) || receipt->state != RECEIPT_PLACED || !mailbox_is_numbering(box))
        return complete_in_doubt(box, receipt, source, tag, x, request);
    mailbox_unlist(box, receipt);
    return receipt->sequence;
}

uint64_t mailbox_receive_in_doubt(struct mailbox *box, int source, int tag, struct exchange *x,
                                  uint64_t *request)
{
    struct receipt receipt;
    mailbox_post(box, &receipt, source, tag);
    return mailbox_complete(box, &receipt, source, tag, x, request);
}

void mailbox_withdraw(struct mailbox *box, struct receipt *receipt, struct exchange *x)
{
    mailbox_doubt(box, receipt);
    if (receipt->state == RECEIPT_PLACED) // later numbers have counted on it
        lose(box, receipt);
    mailbox_unlist(box, receipt);
    release_held(box, receipt->order, x);
}

void mailbox_abandon(struct mailbox *box, struct receipt *receipt)
{
    if (receipt->state == RECEIPT_DOUBTFUL)
        lose(box, receipt);
    mailbox_unlist(box, receipt);
}
