// Send number S of a channel is receive number S + D. Take a moment at which the receiver found no
// message waiting, which is called a cut here.
//
// - No receive ends before its send begins. So D is at least the last receive that had ended by a
//   cut, less the sends that had begun.
// - Every send that had ended before the cut had been matched with a receive. So D is at most the
//   receives that had been posted, less the last such send.
//
// Under a budget only some calls have records, which makes both bounds looser and neither wrong.
#include "trace/late/evidence.h"

#include <string.h>

#define MOST_CUTS 1024 // of one route
#define MOST_ENTRIES (1u << 19)
#define NEVER UINT64_MAX

struct cut {
    uint64_t began, ended, tag;
};

struct route { // a communicator, a sender and a receiver
    VECTOR(struct cut) cuts;
    uint64_t first_sent; // when a send first ended, after which none from before the recording is
                         // on its way
    bool hides_sends;
};

struct channel {
    uint64_t key, tag;
    uint32_t route;
    const struct late_rank *sender;
    uint64_t sent, received; // the highest numbers, as far as the sender's records are whole
    uint64_t receives;
    int64_t least, most;
};

// What one channel did between two cuts: the highest numbers that ended, and the lowest that began.
struct stretch {
    uint32_t channel, cut; // the next
    uint64_t sends_ended, receives_ended, send_begun, receive_posted;
};

static struct route *route_of(struct messages *messages, uint64_t communicator, uint64_t sender,
                              uint64_t receiver)
{
    uint64_t key = KEY_OF(communicator, sender, receiver), at = map_get(&messages->routes, key);
    if (!at && messages->all_routes.count < MOST_ENTRIES) {
        vector_push(&messages->all_routes, (struct route){.first_sent = NEVER});
        map_put(&messages->routes, key, at = messages->all_routes.count);
    }
    return at ? &messages->all_routes.items[at - 1] : NULL;
}

void messages_scout(struct renumbering *all, const struct witness *call, uint32_t kind,
                    const uint64_t *fields)
{
    struct messages *messages = &all->messages;
    const struct record_RECEIVE_NONE *none = (const void *)fields;
    const struct record_TRAFFIC *sum = (const void *)fields;
    struct route *route;
    if (kind == EVENT_RECEIVE_NONE && none->ago <= call->ended) {
        const struct late_rank *sender = rank_at(all, call->rank->job, none->peer);
        bool shares_clock = sender && !strcmp(sender->host, call->rank->host);
        route = shares_clock
                    ? route_of(messages, none->communicator, none->peer, call->rank->number)
                    : NULL;
        if (route && route->cuts.count < MOST_CUTS)
            vector_push(&route->cuts,
                        (struct cut){call->ended - none->ago, call->ended, none->tag});
    } else if (kind == EVENT_TRAFFIC && sum->kind == TRAFFIC_SENT) {
        if ((route = route_of(messages, sum->communicator, call->rank->number, sum->peer)))
            route->hides_sends = true;
    } else if (kind == EVENT_SEND && !((const struct record_SEND *)fields)->sequence &&
               ((const struct record_SEND *)fields)->peer < RANK_LIMIT) {
        call->rank->hides_sends = true;
    }
}

static int compare_cuts(const void *left, const void *right)
{
    const struct cut *a = left, *b = right;
    return (a->ended > b->ended) - (a->ended < b->ended);
}

void messages_prepare(struct messages *messages)
{
    VECTOR_EACH (route, &messages->all_routes)
        vector_sort(&route->cuts, compare_cuts);
}

// How many cuts began, or ended, before this time.
static uint32_t cuts_before(const struct route *route, uint64_t time, bool by_beginning)
{
    size_t low = 0, high = route->cuts.count;
    while (low < high) {
        const struct cut *middle = &route->cuts.items[low + (high - low) / 2];
        if ((by_beginning ? middle->began : middle->ended) < time)
            low = (size_t)(middle - route->cuts.items) + 1;
        else
            high = (size_t)(middle - route->cuts.items);
    }
    return (uint32_t)low;
}

// A stretch for which there is no room is a dummy, which only loses evidence.
static struct stretch *stretch_at(struct messages *messages, uint32_t channel, uint64_t time,
                                  bool by_beginning)
{
    static _Thread_local struct stretch dummy;
    const struct route *route =
        &messages->all_routes.items[messages->all_channels.items[channel].route];
    uint32_t cut = cuts_before(route, time, by_beginning);
    uint64_t key = (uint64_t)channel << 32 | cut, at = map_get(&messages->stretches, key);
    if (!at && messages->all_stretches.count < 2 * MOST_ENTRIES) {
        vector_push(&messages->all_stretches, (struct stretch){channel, cut, 0, 0, NEVER, NEVER});
        map_put(&messages->stretches, key, at = messages->all_stretches.count);
    }
    return at ? &messages->all_stretches.items[at - 1] : &dummy;
}

static void raise_to(uint64_t *number, uint64_t least)
{
    *number = least > *number ? least : *number;
}

static void lower_to(uint64_t *number, uint64_t most)
{
    *number = most < *number ? most : *number;
}

static struct channel *channel_of(struct renumbering *all, const struct late_rank *own, bool sends,
                                  const struct record_SEND *message)
{
    struct messages *messages = &all->messages;
    uint64_t key = channel_key(own->number, sends, message), at = map_get(&messages->channels, key);
    if (at)
        return &messages->all_channels.items[at - 1];
    const struct late_rank *other = rank_at(all, own->job, message->peer);
    if (!other || !message->communicator || messages->all_channels.count >= MOST_ENTRIES)
        return NULL;
    const struct late_rank *sender = sends ? own : other, *receiver = sends ? other : own;
    const struct route *route =
        route_of(messages, message->communicator, sender->number, receiver->number);
    if (!route)
        return NULL;
    bool is_from_start = is_founder(all, message->communicator, sender->number) &&
                         is_founder(all, message->communicator, receiver->number);
    vector_push(&messages->all_channels,
                (struct channel){key, message->tag, (uint32_t)(route - messages->all_routes.items),
                                 sender, .least = is_from_start ? 0 : -NO_BOUND,
                                 .most = is_from_start ? 0 : NO_BOUND});
    map_put(&messages->channels, key, messages->all_channels.count);
    return vector_last(&messages->all_channels);
}

static void end_send(struct messages *messages, uint32_t channel, uint64_t sequence, uint64_t time)
{
    raise_to(&stretch_at(messages, channel, time, true)->sends_ended, sequence);
    lower_to(&messages->all_routes.items[messages->all_channels.items[channel].route].first_sent,
             time);
}

// A request's value is 1 + when it was posted, or a send's channel and number.
#define REQUEST_SENDS (UINT64_C(1) << 63)
#define CHANNEL_BITS 20

static void remember(struct messages *messages, const struct witness *call, uint64_t request,
                     uint64_t value)
{
    if (messages->requests.count >= MOST_ENTRIES) // most have ended in calls with no records
        map_fini(&messages->requests);
    map_put(&messages->requests, KEY_OF((uintptr_t)call->rank, request), value);
}

static uint64_t recall(struct messages *messages, const struct witness *call, uint64_t request)
{
    return map_remove(&messages->requests, KEY_OF((uintptr_t)call->rank, request));
}

static void weigh_send(struct renumbering *all, const struct witness *call,
                       const struct record_SEND *send)
{
    struct messages *messages = &all->messages;
    struct channel *channel = send->sequence ? channel_of(all, call->rank, true, send) : NULL;
    if (!channel || send->sequence >= REQUEST_SENDS >> CHANNEL_BITS)
        return;
    uint32_t index = (uint32_t)(channel - messages->all_channels.items);
    raise_to(&channel->sent, send->sequence);
    lower_to(&stretch_at(messages, index, call->began, false)->send_begun, send->sequence);
    if (strcasestr(all->defs->regions.items[call->region].name,
                   "bsend")) // it may end before it leaves
        return;
    if (send->request)
        remember(messages, call, send->request,
                 REQUEST_SENDS | send->sequence << CHANNEL_BITS | index);
    else
        end_send(messages, index, send->sequence, call->ended);
}

static void weigh_receive(struct renumbering *all, const struct witness *call,
                          const struct record_SEND *receive)
{
    struct messages *messages = &all->messages;
    uint64_t posted = receive->request ? recall(messages, call, receive->request) : call->began + 1;
    struct channel *channel = channel_of(all, call->rank, false, receive);
    messages->receives++;
    if (!channel)
        return;
    channel->receives++;
    if (!receive->sequence || receive->sequence > MOST_SEQUENCE)
        return;
    uint32_t index = (uint32_t)(channel - messages->all_channels.items);
    if (call->ended < channel->sender->whole_until)
        raise_to(&channel->received, receive->sequence);
    raise_to(&stretch_at(messages, index, call->ended, false)->receives_ended, receive->sequence);
    if (posted && !(posted & REQUEST_SENDS))
        lower_to(&stretch_at(messages, index, posted, false)->receive_posted, receive->sequence);
}

void messages_weigh(struct renumbering *all, const struct witness *call, uint32_t kind,
                    const uint64_t *fields)
{
    struct messages *messages = &all->messages;
    if (kind == EVENT_SEND) {
        weigh_send(all, call, (const void *)fields);
    } else if (kind == EVENT_RECEIVE) {
        weigh_receive(all, call, (const void *)fields);
    } else if (kind == EVENT_RECEIVE_POST) {
        remember(messages, call, ((const struct record_RECEIVE_POST *)fields)->request,
                 (call->began + 1) & ~REQUEST_SENDS);
    } else if (kind == EVENT_REQUEST_END) {
        const struct record_REQUEST_END *end = (const void *)fields;
        uint64_t value = recall(messages, call, end->request);
        if (value & REQUEST_SENDS && end->outcome == REQUEST_DONE)
            end_send(messages, (uint32_t)(value % (1u << CHANNEL_BITS)),
                     (value & ~REQUEST_SENDS) >> CHANNEL_BITS, call->ended);
    }
}

static int compare_stretches(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;
    if (a->channel != b->channel)
        return a->channel < b->channel ? -1 : 1;
    return (a->cut > b->cut) - (a->cut < b->cut);
}

// Whether one of the cuts from `first` to before `end` speaks for the channel.
static bool is_cut(const struct route *route, const struct channel *channel, uint32_t first,
                   uint32_t end)
{
    for (uint32_t at = end; at > first && route->cuts.items[at - 1].began >= route->first_sent;
         at--)
        if (route->cuts.items[at - 1].tag == TAG_ANY ||
            route->cuts.items[at - 1].tag == channel->tag)
            return true;
    return false;
}

static void bound_below(struct channel *channel, uint64_t received, uint64_t sent)
{
    int64_t least = (int64_t)received - (int64_t)sent;
    channel->least = received && least > channel->least ? least : channel->least;
}

static void bound(struct messages *messages, struct stretch *first, struct stretch *end)
{
    struct channel *channel = &messages->all_channels.items[first->channel];
    const struct route *route = &messages->all_routes.items[channel->route];
    for (struct stretch *at = end - 1; at > first; at--) {
        lower_to(&at[-1].send_begun, at->send_begun);
        lower_to(&at[-1].receive_posted, at->receive_posted);
    }
    struct stretch before = {0};
    for (const struct stretch *at = first; at < end; at++) {
        if (at->send_begun != NEVER && at->cut > before.cut)
            bound_below(channel, before.receives_ended, at->send_begun - 1);
        int64_t most = (int64_t)at->receive_posted - 1 - (int64_t)before.sends_ended;
        if (at->receive_posted != NEVER && most < channel->most &&
            is_cut(route, channel, before.cut, at->cut))
            channel->most = most;
        raise_to(&before.sends_ended, at->sends_ended);
        raise_to(&before.receives_ended, at->receives_ended);
        before.cut = at->cut;
    }
    if (!route->hides_sends && !channel->sender->hides_sends && route->cuts.count && channel->sent)
        bound_below(channel, channel->received, channel->sent);
}

void messages_settle(struct renumbering *all)
{
    struct messages *messages = &all->messages;
    vector_sort(&messages->all_stretches, compare_stretches);
    struct stretch *stretches = messages->all_stretches.items;
    for (size_t first = 0, end = 0; first < messages->all_stretches.count; first = end) {
        while (end < messages->all_stretches.count &&
               stretches[end].channel == stretches[first].channel)
            end++;
        bound(messages, stretches + first, stretches + end);
    }
    all->outcome.receives = all->outcome.unpaired = messages->receives;
    VECTOR_EACH (channel, &messages->all_channels) {
        if (channel->least != channel->most)
            continue;
        map_put(&all->channel_shifts, channel->key, shift_pack(channel->least));
        all->outcome.unpaired -= channel->receives;
    }
    VECTOR_EACH (route, &messages->all_routes)
        vector_fini(&route->cuts);
    vector_fini(&messages->all_routes);
    vector_fini(&messages->all_channels);
    vector_fini(&messages->all_stretches);
    map_fini(&messages->routes);
    map_fini(&messages->channels);
    map_fini(&messages->stretches);
    map_fini(&messages->requests);
}
