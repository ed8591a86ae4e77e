// EZTrace counts each rank's time from that rank's own start, and does not say when that was. So
// the ranks' first events are read ahead. The ranks are moved to leave their first collective that
// makes all wait at one moment, and then on until none of those messages arrives before it was
// sent, and nobody leaves one of those collectives before all have arrived.
#include "base/key.h"
#include "import/otf2/reader.h"

#define ALL_EVENTS (1u << 20) // that are read ahead
#define MIN_EVENTS 1024       // of a location
#define MAX_ROUNDS 64
#define MAX_STAYS 1024               // of a rank
#define MAX_SHIFT (INT64_C(1) << 48) // ticks; what lies further apart is no evidence

struct bound { // the receiver must move so much more than the sender
    uint32_t sender, receiver;
    int64_t ticks;
};

struct stay { // in a collective that makes all wait
    int64_t begin, end;
};

struct rank_clock {
    VECTOR(struct stay) stays;
    uint64_t met; // 1 + when it left that collective
    int64_t shift;
};

struct alignment {
    struct rank_clock *ranks;
    size_t count;
    struct map numbers; // by channel and side: how many messages it has had
    struct map ends;    // by channel and number: 1 + the time of the end that was read first
    struct map places;  // by pair of ranks: 1 + the index of its bound
    VECTOR(struct bound) bounds;
};

static void add_bound(struct alignment *alignment, struct bound bound)
{
    uint64_t pair = (uint64_t)bound.sender << 32 | bound.receiver;
    size_t place = map_get(&alignment->places, pair);
    if (bound.ticks > MAX_SHIFT || bound.ticks < -MAX_SHIFT)
        return;
    if (!place) {
        vector_push(&alignment->bounds, bound);
        map_put(&alignment->places, pair, alignment->bounds.count);
    } else if (bound.ticks > alignment->bounds.items[place - 1].ticks) {
        alignment->bounds.items[place - 1] = bound;
    }
}

// Whichever messages they took, N receives have ended only after N sends have begun.
static void take_message(struct alignment *alignment, struct lane *lane, uint32_t own,
                         const struct otf2_event *event, bool sends)
{
    uint32_t peer = communicator_peer(lane, event->fields[1], event->fields[0]);
    if (peer >= alignment->count || peer == own)
        return;
    struct bound bound = {sends ? own : peer, sends ? peer : own, 0};
    uint64_t channel = KEY_OF(communicator_find(lane, event->fields[1]), bound.sender,
                              bound.receiver, event->fields[2]);
    uint64_t number = map_get(&alignment->numbers, channel + sends) + 1;
    map_put(&alignment->numbers, channel + sends, number);
    uint64_t key = KEY_OF(channel, number), other = map_get(&alignment->ends, key);
    uint64_t time = (event->record.time & INT64_MAX) + 1;
    if (!other) {
        map_put(&alignment->ends, key, time);
        return;
    }
    map_remove(&alignment->ends, key);
    bound.ticks = (int64_t)(sends ? time - other : other - time);
    add_bound(alignment, bound);
}

static bool makes_all_wait(const struct alignment *alignment, struct lane *lane,
                           const uint64_t *fields)
{
    uint64_t operation = fields[0];
    if (operation != COLLECTIVE_BARRIER && operation != COLLECTIVE_ALLREDUCE &&
        operation != COLLECTIVE_ALLGATHER && operation != COLLECTIVE_ALLTOALL)
        return false;
    uint32_t id = communicator_find(lane, fields[1]);
    return lane->reader->defs->communicators.items[id].size == alignment->count;
}

// One that moves nothing need not wait for anybody, and is kept only to keep the count.
static void keep_stay(struct rank_clock *rank, uint64_t begin, const struct otf2_event *end)
{
    bool waits = end->fields[0] == COLLECTIVE_BARRIER || end->fields[4];
    if (rank->stays.count < MAX_STAYS)
        vector_push(&rank->stays,
                    (struct stay){(int64_t)begin, waits ? (int64_t)end->record.time : MAX_SHIFT});
}

static void read_ahead(struct alignment *alignment, struct lane *lane, uint32_t rank, size_t most)
{
    struct weft_error ignored = {0}; // the lane will come upon it too
    WEFT_SCOPED(otf2_file_fini)
    struct otf2_file file = otf2_file_copy(&lane->stream.file, &ignored);
    uint64_t *met = &alignment->ranks[rank].met;
    struct otf2_event event = lane->event;
    bool keeps_stays = !*met; // the order of two threads' is not known
    uint64_t begin = UINT64_MAX;
    do {
        uint8_t type = event.record.type;
        if (type == OTF2_MpiSend || type == OTF2_MpiIsend)
            take_message(alignment, lane, rank, &event, true);
        else if (type == OTF2_MpiRecv || type == OTF2_MpiIrecv)
            take_message(alignment, lane, rank, &event, false);
        else if (type == OTF2_MpiCollectiveBegin)
            begin = event.record.time;
        else if (type == OTF2_MpiCollectiveEnd && event.record.time < MAX_SHIFT &&
                 makes_all_wait(alignment, lane, event.fields)) {
            *met = *met ? *met : event.record.time + 1;
            keeps_stays &= begin <= event.record.time;
            if (keeps_stays)
                keep_stay(&alignment->ranks[rank], begin, &event);
        }
    } while (--most && stream_next(&lane->stream, &file, &event));
}

// A rank that had no CPU when the first collective ended left it late, and so seems early ever
// after. Returns whether any rank moved.
static bool fit_stays(struct alignment *alignment)
{
    struct rank_clock *ranks = alignment->ranks, *end = ranks + alignment->count;
    size_t count = MAX_STAYS;
    bool moved = false;
    for (const struct rank_clock *rank = ranks; rank < end; rank++)
        count = rank->stays.count < count ? rank->stays.count : count;
    for (size_t i = 0; i < count; i++) {
        int64_t last = 0;
        for (const struct rank_clock *rank = ranks; rank < end; rank++)
            if (rank->stays.items[i].begin + rank->shift > last)
                last = rank->stays.items[i].begin + rank->shift;
        for (struct rank_clock *rank = ranks; rank < end; rank++) {
            int64_t least = last - rank->stays.items[i].end;
            if (rank->shift < least && least < MAX_SHIFT) {
                rank->shift = least;
                moved = true;
            }
        }
    }
    return moved;
}

static void find_shifts(struct alignment *alignment)
{
    struct rank_clock *ranks = alignment->ranks;
    uint64_t last = 0;
    bool all_met = true;
    for (size_t i = 0; i < alignment->count; i++) {
        last = ranks[i].met > last ? ranks[i].met : last;
        all_met &= ranks[i].met != 0;
    }
    for (size_t i = 0; all_met && i < alignment->count; i++)
        ranks[i].shift = (int64_t)(last - ranks[i].met);
    // Clocks that drift may set bounds that cannot all be met.
    bool moved = true;
    for (size_t round = 0; moved && round < MAX_ROUNDS; round++) {
        moved = fit_stays(alignment);
        VECTOR_EACH (bound, &alignment->bounds) {
            int64_t least = ranks[bound->sender].shift + bound->ticks;
            if (ranks[bound->receiver].shift < least && least < MAX_SHIFT) {
                ranks[bound->receiver].shift = least;
                moved = true;
            }
        }
    }
}

static const struct def_process *rank_of(const struct lane *lane)
{
    const struct def_process *row = &lane->reader->defs->processes.items[lane->process];
    return row->ranks > 1 && row->ranks <= lane->reader->lanes.count ? row : NULL;
}

void reader_align_clocks(struct reader *reader)
{
    struct alignment alignment = {0};
    VECTOR_EACH (lane, &reader->lanes)
        alignment.count = rank_of(lane) ? rank_of(lane)->ranks : alignment.count;
    if (!alignment.count)
        return;
    alignment.ranks = memory_zeroed(alignment.count, sizeof *alignment.ranks);
    VECTOR_EACH (lane, &reader->lanes)
        if (rank_of(lane) && rank_of(lane)->rank < alignment.count)
            read_ahead(&alignment, lane, (uint32_t)rank_of(lane)->rank,
                       MIN_EVENTS + ALL_EVENTS / reader->lanes.count);
    find_shifts(&alignment);
    int64_t least = MAX_SHIFT, most = 0;
    VECTOR_EACH (lane, &reader->lanes) {
        if (!rank_of(lane) || rank_of(lane)->rank >= alignment.count)
            continue;
        int64_t shift = alignment.ranks[rank_of(lane)->rank].shift;
        lane->stream.shift = (uint64_t)shift;
        least = shift < least ? shift : least;
        most = shift > most ? shift : most;
    }
    defs_note(reader->defs, NOTE_INFO,
              "EZTrace has no common clock. Ranks were moved by up to %.3g ms to fit their "
              "communication, so times between ranks are estimates",
              1e3 * (double)(most - least) / (double)reader->catalog.ticks_per_second);
    for (size_t i = 0; i < alignment.count; i++)
        vector_fini(&alignment.ranks[i].stays);
    free(alignment.ranks);
    map_fini(&alignment.numbers);
    map_fini(&alignment.ends);
    map_fini(&alignment.places);
    vector_fini(&alignment.bounds);
}
