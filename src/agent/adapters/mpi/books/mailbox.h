// Numbers the messages of one communicator, so that a send and its receive get the same number
// without a word between the two ranks. A channel is a peer, a tag and a direction. MPI keeps each
// channel's messages in order, and gives them to receives in the order in which those were posted.
#pragma once

#include "agent/communicator.h"
#include "agent/heap.h"

#define MAILBOX_ANY (-1) // a wildcard's source or tag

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
    struct channel_count *channels;
    uint32_t channel_count, channel_bits;
    bool is_full;
    bool is_numbered; // all members are sure to agree on the communicator's key
    bool has_lost;    // receives that fit these two can no longer be numbered
    int lost_source, lost_tag;
    uint32_t users, held;
    uint64_t posted;
    struct receipts doubtful, placed;
    struct neighbours neighbours;
};

// Takes over the communicator. It has one user. NULL if either is lacking.
struct mailbox *mailbox_new(struct communicator *communicator, bool is_numbered);
void mailbox_release(struct mailbox *box);

// These give a message's sequence, or 0 if it is not known.
uint64_t mailbox_send(struct mailbox *box, int destination, int tag);
// For a receive that was posted and has ended with no other call in between. As mailbox_complete().
uint64_t mailbox_receive(struct mailbox *box, int source, int tag, struct exchange *x,
                         uint64_t *request);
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
