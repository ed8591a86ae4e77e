// A program may use a new tag for every message. So when there are many channels, those with no
// message under way are forgotten, and new ones begin above every number that those had.
#include "import/numbering.h"

#include "format/event.h"
#include "format/traffic.h"

#include <xxhash.h>

#define FIRST_SWEEP (1u << 17)

static uint64_t key_of(uint64_t a, uint64_t b)
{
    return XXH3_64bits_withSeed(&a, sizeof a, b);
}

static void sweep(struct numbering *numbering)
{
    size_t kept = 0;
    map_fini(&numbering->channels_by_key);
    VECTOR_EACH (channel, &numbering->channels) {
        if (channel->sent != channel->received) {
            numbering->channels.items[kept++] = *channel;
            map_put(&numbering->channels_by_key, channel->key, kept);
        } else if (channel->sent > numbering->floor) {
            numbering->floor = channel->sent;
        }
    }
    numbering->channels.count = kept;
    numbering->sweep_at = 2 * kept;
}

static struct channel *find_channel(struct numbering *numbering, struct channel_name name)
{
    uint64_t key = XXH3_64bits(&name, sizeof name);
    size_t place = map_get(&numbering->channels_by_key, key);
    if (place)
        return &numbering->channels.items[place - 1];
    if (numbering->channels.count >= FIRST_SWEEP + numbering->sweep_at)
        sweep(numbering);
    vector_push(&numbering->channels, (struct channel){key, numbering->floor, numbering->floor});
    map_put(&numbering->channels_by_key, key, numbering->channels.count);
    return vector_last(&numbering->channels);
}

uint64_t numbering_pair(struct numbering *numbering, struct channel_name name)
{
    struct channel *channel = find_channel(numbering, name);
    channel->received++;
    return ++channel->sent;
}

// 0 unless the channel is known.
static uint64_t next_number(struct numbering *numbering, bool sends, uint64_t communicator,
                            uint32_t rank, uint64_t peer, uint64_t tag)
{
    if (!communicator || peer >= RANK_LIMIT || tag == TAG_ANY)
        return 0;
    struct channel *channel = find_channel(
        numbering, (struct channel_name){(uint32_t)communicator, sends ? rank : (uint32_t)peer,
                                         sends ? (uint32_t)peer : rank, (uint32_t)tag});
    return sends ? ++channel->sent : ++channel->received;
}

static uint64_t take_post(struct numbering *numbering, uint32_t process, uint64_t request)
{
    uint64_t key = key_of(request, process), number = request ? map_get(&numbering->posts, key) : 0;
    if (number)
        map_remove(&numbering->posts, key);
    return number;
}

static void number_collective(struct numbering *numbering, uint32_t process,
                              struct record_COLLECTIVE *record)
{
    if (record->sequence || !(record->communicator || record->window))
        return;
    uint64_t key = key_of(record->window ? record->window << 32 : record->communicator, process);
    record->sequence = map_get(&numbering->collectives, key) + 1;
    map_put(&numbering->collectives, key, record->sequence);
}

void numbering_apply(struct numbering *numbering, uint32_t process, uint32_t rank,
                     enum event_kind kind, uint64_t *fields)
{
    if (kind == EVENT_SEND) {
        struct record_SEND *send = (void *)fields;
        if (!send->sequence)
            send->sequence =
                next_number(numbering, true, send->communicator, rank, send->peer, send->tag);
    } else if (kind == EVENT_RECEIVE) {
        struct record_RECEIVE *receive = (void *)fields;
        uint64_t posted = take_post(numbering, process, receive->request);
        if (!receive->sequence)
            receive->sequence = posted ? posted
                                       : next_number(numbering, false, receive->communicator, rank,
                                                     receive->peer, receive->tag);
    } else if (kind == EVENT_RECEIVE_POST) {
        const struct record_RECEIVE_POST *post = (void *)fields;
        uint64_t number =
            next_number(numbering, false, post->communicator, rank, post->peer, post->tag);
        if (number)
            map_put(&numbering->posts, key_of(post->request, process), number);
    } else if (kind == EVENT_REQUEST_END) {
        take_post(numbering, process, ((const struct record_REQUEST_END *)fields)->request);
    } else if (kind == EVENT_COLLECTIVE) {
        number_collective(numbering, process, (void *)fields);
    }
}

void numbering_fini(struct numbering *numbering)
{
    vector_fini(&numbering->channels);
    map_fini(&numbering->channels_by_key);
    map_fini(&numbering->posts);
    map_fini(&numbering->collectives);
}
