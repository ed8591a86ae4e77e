// Sends and receives that wait for their other end, and the requests of receives.
#include "trace/match/state.h"

struct open_end {
    struct match_message message;
    const struct rank *other;
    uint64_t came, overtaken_since;
};

// A request's records may be on several threads, and so come in any order.
struct request {
    const struct rank *rank;
    struct match_call post;
    uint64_t pattern;             // which messages it can be for; 0 if that is not known
    uint64_t sequence;            // from RECEIVE_NUMBER
    struct match_message *parked; // it has arrived, and waits for that
    bool ended;                   // before its RECEIVE_POST was seen
    uint64_t came, time;
};

static void *take_spare(struct spares *spares, size_t size)
{
    return spares->count ? spares->items[--spares->count] : memory_resize(NULL, 1, size);
}

static void give_back(struct spares *spares, void *block)
{
    if (spares->count == spares->capacity)
        spares->items =
            vector_grow((void *)spares->items, &spares->capacity, spares->count + 1, sizeof block);
    spares->items[spares->count++] = block;
}

static bool is_send(const struct match_message *message)
{
    return message->send.call.thread != 0;
}

static uint32_t narrow(uint64_t peer)
{
    return peer <= UINT32_MAX ? (uint32_t)peer : PEER_NONE;
}

static uint64_t channel_of(const struct match_message *message)
{
    return KEY_OF(message->communicator, message->sender, message->receiver, message->tag);
}

// The map mixes its keys, and a channel's is a hash already.
static uint64_t nth_key(uint64_t channel, uint64_t sequence)
{
    return channel + sequence;
}

// The key of `highest`.
static uint64_t side_of(uint64_t channel, bool sends)
{
    return channel + sends;
}

static void report(const struct matcher *matcher, struct match_message *message,
                   enum match_verdict verdict)
{
    message->verdict = verdict;
    if (matcher->listener.message)
        matcher->listener.message(matcher->listener.state, message);
}

static void give_up(struct matcher *matcher, struct open_end *end)
{
    bool may_be_hidden = end->other->thinned || matcher->lossy;
    report(matcher, &end->message, may_be_hidden ? MATCH_UNTRACED : MATCH_UNMATCHED);
    give_back(&matcher->spare_ends, end);
}

static void pair(struct matcher *matcher, struct match_message *message, struct open_end *end)
{
    const struct match_message *first = &end->message;
    if (is_send(first)) {
        message->send = first->send;
    } else {
        message->receive = first->receive;
        message->post = first->post;
    }
    report(matcher, message, MATCH_PAIRED);
    give_back(&matcher->spare_ends, end);
}

static void offer(struct matcher *matcher, const struct rank *own, struct match_message *message)
{
    if (!own || !message->communicator || !message->sequence) {
        report(matcher, message, MATCH_UNNUMBERED);
        return;
    }
    bool sends = is_send(message);
    uint64_t channel = channel_of(message), key = nth_key(channel, message->sequence);
    if (message->sequence > map_get(&matcher->highest, side_of(channel, sends)))
        map_put(&matcher->highest, side_of(channel, sends), message->sequence);
    struct open_end *end = (struct open_end *)map_remove(&matcher->ends, key);
    if (end) {
        if (is_send(&end->message) != sends) {
            pair(matcher, message, end);
            return;
        }
        give_up(matcher, end); // its number has come twice
    }
    const struct rank *other =
        map_pointer(&matcher->ranks, KEY_OF(own->job, sends ? message->receiver : message->sender));
    if (!other) {
        report(matcher, message, MATCH_NO_PEER);
        return;
    }
    end = take_spare(&matcher->spare_ends, sizeof *end);
    end->message = *message;
    end->other = other;
    end->came = matcher->now;
    end->overtaken_since = 0;
    map_put(&matcher->ends, key, (uintptr_t)end);
}

static void request_free(struct matcher *matcher, struct request *request)
{
    if (request->parked)
        report(matcher, request->parked, MATCH_UNNUMBERED);
    free(request->parked);
    give_back(&matcher->spare_requests, request);
}

static void request_end(struct matcher *matcher, uint64_t key, struct request *request)
{
    map_remove(&matcher->requests, key);
    request_free(matcher, request);
}

static struct request *request_at(struct matcher *matcher, const struct origin *origin,
                                  uint64_t key)
{
    struct request *request = map_pointer(&matcher->requests, key);
    if (!request) {
        request = take_spare(&matcher->spare_requests, sizeof *request);
        *request =
            (struct request){.rank = origin->rank, .came = matcher->now, .time = origin->call.time};
        map_put(&matcher->requests, key, (uintptr_t)request);
    }
    return request;
}

static void deliver(struct matcher *matcher, uint64_t key, struct request *request,
                    struct match_message *message)
{
    message->post = request->post;
    message->sequence = message->sequence ? message->sequence : request->sequence;
    offer(matcher, request->rank, message);
    if (message == request->parked) {
        free(request->parked);
        request->parked = NULL;
    }
    if (request->post.thread)
        request_end(matcher, key, request);
    else
        *request = (struct request){request->rank, .parked = request->parked, .ended = true,
                                    .came = matcher->now};
}

static void describe(const struct origin *origin, bool sends, const struct record_SEND *record,
                     struct match_message *out)
{
    uint32_t own = origin->rank ? origin->rank->number : PEER_NONE, peer = narrow(record->peer);
    // Member by member, since the compiler clears a whole one with a slow string instruction.
    out->communicator = (uint32_t)record->communicator;
    out->sender = sends ? own : peer;
    out->receiver = sends ? peer : own;
    out->tag = (uint32_t)record->tag;
    out->sequence = record->sequence;
    out->inner = record->inner != 0;
    *(sends ? &out->send : &out->receive) =
        (struct match_end){origin->call, record->bytes, record->request};
    *(sends ? &out->receive : &out->send) = (struct match_end){0};
    out->post = (struct match_call){0};
}

static void add_receive(struct matcher *matcher, const struct origin *origin,
                        struct match_message *message)
{
    if (!message->receive.request || !origin->rank) {
        offer(matcher, origin->rank, message);
        return;
    }
    uint64_t key = KEY_OF(origin->process, message->receive.request);
    struct request *request = request_at(matcher, origin, key);
    if (message->sequence || request->sequence || request->parked) {
        deliver(matcher, key, request, message);
        return;
    }
    request->parked = memcpy(NEW(struct match_message), message, sizeof *message);
    request->pattern = channel_of(message);
    request->ended = false;
}

static void add_post(struct matcher *matcher, const struct origin *origin,
                     const struct record_RECEIVE_POST *record)
{
    uint64_t key = KEY_OF(origin->process, record->request);
    struct request *request = request_at(matcher, origin, key);
    if (request->ended) {
        request_end(matcher, key, request);
        return;
    }
    request->post = origin->call;
    request->pattern = KEY_OF(record->communicator, narrow(record->peer), origin->rank->number,
                              (uint32_t)record->tag);
}

static void add_number(struct matcher *matcher, const struct origin *origin,
                       const struct record_RECEIVE_NUMBER *record)
{
    uint64_t key = KEY_OF(origin->process, record->request);
    struct request *request = request_at(matcher, origin, key);
    request->sequence = record->sequence;
    if (request->parked)
        deliver(matcher, key, request, request->parked);
}

void messages_add(struct matcher *matcher, const struct origin *origin, uint32_t kind,
                  const uint64_t *fields)
{
    _Static_assert(sizeof(struct record_SEND) == sizeof(struct record_RECEIVE), "one layout");
    if (kind == EVENT_SEND || kind == EVENT_RECEIVE) {
        struct match_message message;
        describe(origin, kind == EVENT_SEND, (const void *)fields, &message);
        if (kind == EVENT_SEND)
            offer(matcher, origin->rank, &message);
        else
            add_receive(matcher, origin, &message);
    } else if (kind == EVENT_REQUEST_END) {
        uint64_t key =
            KEY_OF(origin->process, ((const struct record_REQUEST_END *)fields)->request);
        struct request *request = map_pointer(&matcher->requests, key);
        if (request && !request->parked)
            request_end(matcher, key, request);
    } else if (origin->rank && kind == EVENT_RECEIVE_POST) {
        add_post(matcher, origin, (const void *)fields);
    } else if (origin->rank) {
        add_number(matcher, origin, (const void *)fields);
    }
}

static bool request_is_stale(const struct matcher *matcher, const struct request *request)
{
    uint64_t age = matcher->now - request->came;
    if (!request->pattern) // what is left of one whose other records have gone by
        return age > matcher->grace_ticks;
    bool may_have_ended = request->rank->thinned > request->time || !request->rank->live_threads;
    return may_have_ended && age > matcher->patience_ticks;
}

// Fills `outstanding`: pattern -> 1 + when the earliest request for it came.
static void sweep_requests(struct matcher *matcher, struct sweep sweep, struct map *outstanding)
{
    struct map kept = {0};
    MAP_EACH (entry, &matcher->requests) {
        struct request *request = (struct request *)entry->value;
        if (sweep.final || request->came < sweep.forced_before ||
            request_is_stale(matcher, request)) {
            request_free(matcher, request);
            continue;
        }
        map_put(&kept, entry->key, entry->value);
        uint64_t earliest = map_get(outstanding, request->pattern);
        if (request->pattern && (!earliest || request->came < earliest))
            map_put(outstanding, request->pattern, request->came + 1);
    }
    map_fini(&matcher->requests);
    matcher->requests = kept;
}

// Whether a receive that was outstanding when this send was overtaken still is, and could take it.
static bool is_awaited(const struct open_end *end, const struct map *outstanding)
{
    const struct match_message *message = &end->message;
    for (unsigned wild = 0; is_send(message) && wild < 4; wild++) {
        uint64_t came = map_get(outstanding,
                                KEY_OF(message->communicator, wild & 1 ? PEER_ALL : message->sender,
                                       message->receiver, wild & 2 ? TAG_ANY : message->tag));
        if (came && came <= end->overtaken_since)
            return true;
    }
    return false;
}

uint64_t messages_sweep(struct matcher *matcher, struct sweep sweep)
{
    WEFT_SCOPED(map_fini) struct map outstanding = {0};
    sweep_requests(matcher, sweep, &outstanding);
    struct map kept = {0}, highest = {0};
    if (!sweep.final)
        map_reserve(&kept, matcher->ends.count);
    uint64_t oldest = UINT64_MAX;
    MAP_EACH (entry, &matcher->ends) {
        struct open_end *end = (struct open_end *)entry->value;
        const struct rank *other = end->other;
        uint64_t side = side_of(channel_of(&end->message), !is_send(&end->message));
        uint64_t reached = map_get(&matcher->highest, side);
        bool overtaken = (other->thinned && reached > end->message.sequence) ||
                         (other->began && !other->live_threads);
        if (sweep.final || end->came < sweep.forced_before ||
            (grace_is_over(matcher, overtaken, &end->overtaken_since) &&
             !is_awaited(end, &outstanding))) {
            give_up(matcher, end);
            continue;
        }
        map_put(&kept, entry->key, entry->value);
        if (reached)
            map_put(&highest, side, reached);
        oldest = end->came < oldest ? end->came : oldest;
    }
    map_fini(&matcher->ends);
    map_fini(&matcher->highest);
    matcher->ends = kept;
    matcher->highest = highest;
    return oldest;
}
