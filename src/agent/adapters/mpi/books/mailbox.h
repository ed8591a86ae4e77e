// Numbers the messages of one communicator, so that a send and its receive get the same number
// without a word between the two ranks. A channel is a peer, a tag and a direction. MPI keeps each
// channel's messages in order, and gives them to receives in the order in which those were posted.
#pragma once

#include "agent/adapters/mpi/books/books.h"
#include "agent/communicator.h"
#include "agent/heap.h"
#include "base/hash.h"

#define MAILBOX_ANY (-1) // a wildcard's source or tag

#define FIRST_CHANNEL_BITS 4
#define CHANNEL_SPOILT UINT64_MAX // in place of a count

enum direction {
    OUTWARD,
    INWARD
};

struct channel_count {
    uint64_t key; // 0 while the place is free
    uint64_t count;
};

// A receive that has been posted. Its source is a rank of the communicator.
struct receipt {
    struct receipt *previous, *next;
    uint64_t order;
    uint64_t sequence; // as far as is known
    uint64_t request;  // once it is held: what RECEIVE_NUMBER is to name, or 0 for no record
    int source, tag;
    enum {
        RECEIPT_UNLISTED,
        RECEIPT_DOUBTFUL, // a wildcard, or being cancelled: it may take any message that fits, or
                          // none
        RECEIPT_PLACED,   // its channel is known
        RECEIPT_HELD,     // and it has ended, but an earlier doubtful one may yet move it
    } state;
};

struct receipts { // in the order of posting
    struct receipt *first, *last;
};

struct neighbours {
    bool is_known;
    uint32_t sources, destinations;
    uint64_t absent; // a bit for each place at the edge of a grid
};

struct mailbox {
    struct communicator *communicator;
    uint64_t handle;
    struct channel_count *channels;
    uint32_t channel_count, channel_bits;
    bool is_full;
    bool is_borrowed; // the handle was read from a request, and the program may have freed it
    bool is_numbered; // all members are sure to agree on the communicator's key
    bool has_lost;    // receives that fit these two can no longer be numbered
    int lost_source, lost_tag;
    uint32_t users, held;
    uint64_t posted;
    struct receipts doubtful, placed;
    struct neighbours neighbours;
    struct channel_count first_channels[1 << FIRST_CHANNEL_BITS];
};

// Takes over the communicator. It has one user. NULL if either is lacking.
struct mailbox *mailbox_new(struct communicator *communicator, bool is_numbered);
void mailbox_free(struct mailbox *box);

static inline void mailbox_release(struct mailbox *box)
{
    if (UNLIKELY(!--box->users))
        mailbox_free(box);
}

static inline bool mailbox_is_numbering(const struct mailbox *box)
{
    return box->is_numbered && !books.missed_calls;
}

static inline bool mailbox_has_doubts(const struct mailbox *box)
{
    return UNLIKELY(box->doubtful.first || box->has_lost);
}

static inline struct channel_count *channel_place(struct channel_count *channels, unsigned bits,
                                                  uint64_t key)
{
    size_t at = hash_bits(key, bits);
    while (UNLIKELY(channels[at].key != key) && channels[at].key)
        at = (at + 1) & (((size_t)1 << bits) - 1);
    return &channels[at];
}

COLD uint64_t *mailbox_add_channel(struct mailbox *box, int rank, uint64_t key);

// How many messages the channel has had, or NULL if they are not numbered.
static inline uint64_t *mailbox_count(struct mailbox *box, int rank, int tag,
                                      enum direction direction)
{
    if (UNLIKELY(!mailbox_is_numbering(box) || rank < 0))
        return NULL;
    uint64_t key = (uint64_t)(uint32_t)tag << 32 | ((uint32_t)rank + 1) << 1 | direction;
    struct channel_count *channel = channel_place(box->channels, box->channel_bits, key);
    return channel->key ? &channel->count : mailbox_add_channel(box, rank, key);
}

uint64_t mailbox_receive_in_doubt(struct mailbox *box, int source, int tag, struct exchange *x,
                                  uint64_t *request);

// These two give a message's sequence, or 0 if it is not known.
static inline uint64_t mailbox_send(struct mailbox *box, int destination, int tag)
{
    uint64_t *count = mailbox_count(box, destination, tag, OUTWARD);
    return count && *count != CHANNEL_SPOILT ? ++*count : 0;
}

// For a receive that was posted and has ended with no other call in between. As mailbox_complete().
static inline uint64_t mailbox_receive(struct mailbox *box, int source, int tag, struct exchange *x,
                                       uint64_t *request)
{
    if (mailbox_has_doubts(box))
        return mailbox_receive_in_doubt(box, source, tag, x, request);
    uint64_t *count = mailbox_count(box, source, tag, INWARD);
    return count ? ++*count : 0;
}

// The message was not sent after all.
void mailbox_unsend(struct mailbox *box, int destination, int tag, uint64_t sequence);

void mailbox_post(struct mailbox *box, struct receipt *receipt, int source, int tag);
// Call before the receive might be cancelled.
void mailbox_doubt(struct mailbox *box, struct receipt *receipt);

// One of the next four ends each receipt. The first two write to `x` the RECEIVE_NUMBERs that they
// settle.

// It took a message. If its number has to wait, `*request` is made non-zero.
uint64_t mailbox_complete(struct mailbox *box, struct receipt *receipt, int source, int tag,
                          struct exchange *x, uint64_t *request);
// It took none.
void mailbox_withdraw(struct mailbox *box, struct receipt *receipt, struct exchange *x);
// It will end unseen.
void mailbox_abandon(struct mailbox *box, struct receipt *receipt);
// Nothing more will be numbered.
void mailbox_unlist(struct mailbox *box, struct receipt *receipt);
