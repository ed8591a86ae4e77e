// A member cannot leave a collective before those that it needs have come to it. So a call that one
// of them began later is a later collective, which bounds the difference of their numbers. Each
// member is held against the first one, from the time at which all were being recorded.
#include "trace/late/evidence.h"

#include <string.h>

#define MOST_SEAT_CALLS 4096
#define MOST_CALLS (1u << 21)
#define MOST_SEATS (1u << 19)
#define NEVER UINT64_MAX

struct visit { // one member's call
    uint64_t sequence, began, ended;
    uint32_t needs; // a rank, PEER_ALL or PEER_NONE
};

struct seat {
    uint64_t key;
    uint32_t scope;
    const struct late_rank *rank;
    bool is_founder;
    VECTOR(struct visit) visits;
    int64_t ahead; // of the first member's numbers
};

struct scope { // a communicator or a window
    uint64_t all_there;
    uint32_t first_seat;
    bool is_unsure;
    int64_t most_ahead;
};

void meetings_scout(struct renumbering *all, const struct witness *call, uint32_t kind,
                    const uint64_t *fields)
{
    struct meetings *meetings = &all->meetings;
    const struct record_COLLECTIVE *record = (const void *)fields;
    if (kind != EVENT_COLLECTIVE || !record->sequence)
        return;
    uint64_t key = seat_key(call->rank->number, record);
    if (map_get(&meetings->seats, key))
        return;
    uint64_t scope_key = KEY_OF(record->communicator, record->window);
    uint64_t at = map_get(&meetings->scopes, scope_key);
    if (meetings->all_seats.count >= MOST_SEATS) {
        if (at)
            meetings->all_scopes.items[at - 1].is_unsure = true;
        return;
    }
    if (!at) {
        vector_push(&meetings->all_scopes,
                    (struct scope){.first_seat = (uint32_t)meetings->all_seats.count});
        map_put(&meetings->scopes, scope_key, at = meetings->all_scopes.count);
    }
    struct scope *scope = &meetings->all_scopes.items[at - 1];
    scope->all_there = call->began > scope->all_there ? call->began : scope->all_there;
    bool makes_window = record->window && (record->operation == COLLECTIVE_CREATE ||
                                           record->operation == COLLECTIVE_CREATE_AND_ALLOCATE);
    vector_push(&meetings->all_seats,
                (struct seat){key, (uint32_t)at - 1, call->rank, .is_founder = makes_window});
    map_put(&meetings->seats, key, meetings->all_seats.count);
    // Collectives with a root most often have the lowest rank for it.
    if (call->rank->number < meetings->all_seats.items[scope->first_seat].rank->number)
        scope->first_seat = (uint32_t)meetings->all_seats.count - 1;
}

// A call that gets no bytes need not wait, and the varied ones may get none from some members.
static uint32_t needs_of(const struct defs *defs, uint64_t own,
                         const struct record_COLLECTIVE *record)
{
    if (defs->communicators.items[record->communicator].kind == COMMUNICATOR_INTER)
        return PEER_NONE;
    switch (record->operation) {
    case COLLECTIVE_BARRIER:
        return record->level & SYNC_PROCESSES ? PEER_ALL : PEER_NONE;
    case COLLECTIVE_ALLREDUCE:
    case COLLECTIVE_ALLGATHER:
    case COLLECTIVE_ALLTOALL:
    case COLLECTIVE_REDUCE_SCATTER:
    case COLLECTIVE_REDUCE_SCATTER_BLOCK:
        return record->received ? PEER_ALL : PEER_NONE;
    case COLLECTIVE_REDUCE:
    case COLLECTIVE_GATHER:
        return record->received && record->root == own ? PEER_ALL : PEER_NONE;
    case COLLECTIVE_BROADCAST:
    case COLLECTIVE_SCATTER:
    case COLLECTIVE_SCATTERV:
        return record->received && record->root < RANK_LIMIT ? (uint32_t)record->root : PEER_NONE;
    default:
        return PEER_NONE;
    }
}

void meetings_weigh(struct renumbering *all, const struct witness *call, uint32_t kind,
                    const uint64_t *fields)
{
    struct meetings *meetings = &all->meetings;
    if (kind == EVENT_REQUEST_END) {
        const struct record_REQUEST_END *end = (const void *)fields;
        uint64_t at = map_remove(&meetings->requests, KEY_OF((uintptr_t)call->rank, end->request));
        if (at && end->outcome == REQUEST_DONE)
            meetings->all_seats.items[(at >> 32) - 1].visits.items[(uint32_t)at].ended =
                call->ended;
        return;
    }
    const struct record_COLLECTIVE *record = (const void *)fields;
    uint64_t at = kind == EVENT_COLLECTIVE && record->sequence && record->sequence < MOST_SEQUENCE
                      ? map_get(&meetings->seats, seat_key(call->rank->number, record))
                      : 0;
    if (!at)
        return;
    struct seat *seat = &meetings->all_seats.items[at - 1];
    seat->is_founder |=
        !record->window && is_founder(all, record->communicator, call->rank->number);
    if (call->ended < meetings->all_scopes.items[seat->scope].all_there ||
        seat->visits.count >= MOST_SEAT_CALLS || meetings->calls >= MOST_CALLS)
        return;
    if (record->request)
        map_put(&meetings->requests, KEY_OF((uintptr_t)call->rank, record->request),
                at << 32 | seat->visits.count);
    vector_push(&seat->visits,
                (struct visit){record->sequence, call->began, record->request ? NEVER : call->ended,
                               needs_of(all->defs, call->rank->number, record)});
    meetings->calls++;
}

static int compare_visits(const void *left, const void *right)
{
    const struct visit *a = left, *b = right;
    return (a->began > b->began) - (a->began < b->began);
}

// The most by which the other's numbers can be ahead of this member's.
static int64_t most_ahead(const struct seat *own, const struct seat *other)
{
    int64_t most = NO_BOUND;
    VECTOR_EACH (visit, &own->visits) {
        size_t low = 0, high = other->visits.count;
        if (visit->needs != PEER_ALL && visit->needs != other->rank->number)
            continue;
        while (low < high) {
            size_t middle = low + (high - low) / 2;
            if (other->visits.items[middle].began <= visit->ended)
                low = middle + 1;
            else
                high = middle;
        }
        if (low == other->visits.count)
            continue;
        int64_t ahead = (int64_t)other->visits.items[low].sequence - 1 - (int64_t)visit->sequence;
        most = ahead < most ? ahead : most;
    }
    return most;
}

static bool place(struct seat *seat, const struct seat *first)
{
    if (seat == first || (seat->is_founder && first->is_founder))
        return true;
    seat->ahead = most_ahead(first, seat);
    return seat->ahead != NO_BOUND && !strcmp(seat->rank->host, first->rank->host) &&
           seat->ahead == -most_ahead(seat, first);
}

void meetings_settle(struct renumbering *all)
{
    struct meetings *meetings = &all->meetings;
    VECTOR_EACH (seat, &meetings->all_seats)
        vector_sort(&seat->visits, compare_visits);
    VECTOR_EACH (seat, &meetings->all_seats) {
        struct scope *scope = &meetings->all_scopes.items[seat->scope];
        scope->is_unsure |= !place(seat, &meetings->all_seats.items[scope->first_seat]);
        scope->most_ahead = seat->ahead > scope->most_ahead ? seat->ahead : scope->most_ahead;
    }
    VECTOR_EACH (seat, &meetings->all_seats) {
        const struct scope *scope = &meetings->all_scopes.items[seat->scope];
        if (!scope->is_unsure)
            map_put(&all->seat_shifts, seat->key, shift_pack(scope->most_ahead - seat->ahead));
        vector_fini(&seat->visits);
    }
    vector_fini(&meetings->all_scopes);
    vector_fini(&meetings->all_seats);
    map_fini(&meetings->scopes);
    map_fini(&meetings->seats);
    map_fini(&meetings->requests);
}
