// The waits for other ranks. A call that is under way at both ends is a long transfer and no wait.
// Nothing says which requests of a call have ended, so the totals' counts have to.
#include "analysis/standstill/tangle.h"

#include "base/words.h"
#include "format/members.h"

#include <inttypes.h>
#include <xxhash.h>

#define LONG_GONE_S 2.0 // launchers take about a second from one rank's end to the last one's
#define MOST_NAMED_RANKS 4

enum count_kind {
    COUNT_SENT,
    COUNT_RECEIVED,
    COUNT_MET,
    NODE_MEETING,
    NODE_JOB,
};

#define KEY_OF(...) \
    XXH3_64bits((const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))

static void count(struct tangle *tangle, uint64_t key, uint64_t more)
{
    if (more && map_get(&tangle->counts, key) + more)
        map_put(&tangle->counts, key, map_get(&tangle->counts, key) + more);
}

// A communicator of 0 stands for all.
static uint64_t messages(const struct tangle *tangle, enum count_kind kind, const struct rank *of,
                         const struct rank *peer, uint64_t communicator)
{
    return map_get(&tangle->counts, KEY_OF(kind, of->process, peer_key(peer->rank), communicator));
}

void ranks_prepare(struct tangle *tangle)
{
    const struct tables *whole = tangle->analysis->whole;
    if (!tangle->analysis->roster.ranks.count)
        return;
    TABLE_EACH (row, whole, profile)
        if (model_communicates(tangle->defs->regions.items[row->region].model))
            map_put(&tangle->talkers, row->thread, 1);
    TABLE_EACH (row, whole, channels) {
        struct shape shape = shape_of(row->shape);
        uint64_t kind = shape.kind == TRAFFIC_SENT ? COUNT_SENT : COUNT_RECEIVED;
        count(tangle, KEY_OF(kind, row->process, row->peer, 0), row->count);
        if (row->communicator)
            count(tangle, KEY_OF(kind, row->process, row->peer, row->communicator), row->count);
    }
    TABLE_EACH (row, whole, collectives) {
        struct shape shape = shape_of(row->shape);
        if (!shape.inner && !shape.on_window)
            count(tangle, KEY_OF(COUNT_MET, row->process, row->communicator, shape.operation),
                  row->count);
    }
}

static bool has_all_counts(const struct tangle *tangle, const struct rank *rank, enum flow flow)
{
    return !(tangle->analysis->lapses[rank->process].in_run & flow) &&
           !tangle->defs->processes.items[rank->process].attached;
}

static bool is_gone(const struct tangle *tangle, const struct rank *rank)
{
    const struct def_process *process = &tangle->defs->processes.items[rank->process];
    if (!tangle->circles[rank->process].parties.count)
        return process->ending == ENDING_EXITED;
    return (process->ending == ENDING_EXITED || process->ending == ENDING_SIGNALED) &&
           process->end < tangle->latest &&
           seconds(tangle->analysis, tangle->latest - process->end) > LONG_GONE_S;
}

// Any of its threads could make the call, but one that never has is unlikely to. A rank that is not
// in the recording, or is not being measured, may do anything.
static uint32_t node_of_rank(struct tangle *tangle, const struct rank *rank)
{
    if (!rank)
        return nodes_add(&tangle->nodes, false);
    struct circle *circle = &tangle->circles[rank->process];
    if (is_gone(tangle, rank))
        return NODE_ENDED;
    if (circle->as_rank)
        return circle->as_rank;
    uint32_t node = circle->as_rank = nodes_add(&tangle->nodes, circle->parties.count);
    VECTOR_EACH (id, &circle->parties) {
        const struct def_stance *def = tangle->parties[*id].def;
        bool talks = def->flags & STANCE_COMMUNICATES || map_get(&tangle->talkers, def->thread) ||
                     !tangle->defs->threads.items[def->thread].number;
        if (talks || !map_get(&tangle->analysis->helpers, def->thread))
            nodes_link(&tangle->nodes, node, *id, talks ? EDGE_FIRM : EDGE_FARFETCHED);
    }
    return node;
}

static const struct rank *peer_of(const struct tangle *tangle, const struct party *party,
                                  uint64_t peer)
{
    return roster_peer(&tangle->analysis->roster, party->rank, peer_key(peer));
}

#define EACH_TIE_OF_RANK(other, tie, tangle, rank)                                           \
    VECTOR_EACH (party_id, &(tangle)->circles[(rank)->process].parties)                      \
        for (const struct party *other = &(tangle)->parties[*party_id]; other; other = NULL) \
            VECTOR_EACH (tie_id, &other->ties)                                               \
                for (const struct def_tie *tie = &(tangle)->defs->ties.items[*tie_id]; tie;  \
                     tie = NULL)

static bool has_counterpart(const struct tangle *tangle, const struct party *party,
                            const struct def_tie *own, const struct rank *peer)
{
    EACH_TIE_OF_RANK (other, tie, tangle, peer) {
        const struct def_tie *receive = own->kind == TIE_RECEIVE ? own : tie;
        if (tie->kind == (own->kind == TIE_SEND ? TIE_RECEIVE : TIE_SEND) &&
            tie->communicator == own->communicator &&
            (tie->peer == party->rank->rank || tie->peer == PEER_ALL) &&
            (tie->tag == own->tag || receive->tag == TAG_ANY))
            return true;
    }
    return false;
}

static bool has_requests(const struct tangle *tangle, const struct rank *rank)
{
    VECTOR_EACH (id, &tangle->circles[rank->process].parties) {
        const struct party *other = &tangle->parties[*id];
        if (other->def->flags & STANCE_HAS_REQUESTS || other->def->flags & STANCE_STALE)
            return true;
    }
    return false;
}

// Whether the operation may have ended already, or be under way with nobody waiting for it there.
static bool may_be_met(const struct tangle *tangle, const struct party *party,
                       const struct def_tie *tie, const struct rank *peer)
{
    bool is_alone = party->ties.count == 1 || party->def->flags & STANCE_ANY;
    bool is_counted = has_all_counts(tangle, peer, FLOW_MESSAGES) &&
                      has_all_counts(tangle, party->rank, FLOW_MESSAGES);
    if (tie->kind == TIE_RECEIVE && is_counted &&
        messages(tangle, COUNT_SENT, peer, party->rank, tie->communicator) <=
            messages(tangle, COUNT_RECEIVED, party->rank, peer, tie->communicator))
        return false;
    return !is_alone || has_requests(tangle, peer);
}

static const char *name_rank(const struct tangle *tangle, uint64_t rank)
{
    return report_printf(tangle->analysis->report, "rank %" PRIu64, rank);
}

// False if it is being met.
static bool link_message(struct tangle *tangle, const struct party *party, struct bond *bond,
                         uint32_t from, const struct rank *peer)
{
    if (peer && has_counterpart(tangle, party, &bond->tie, peer))
        return false;
    bool is_doubtful = peer && may_be_met(tangle, party, &bond->tie, peer);
    bond->is_doubtful |= is_doubtful;
    nodes_link(&tangle->nodes, from, node_of_rank(tangle, peer),
               is_doubtful ? EDGE_DOUBTFUL : EDGE_FIRM);
    return true;
}

static struct id_list members_of(const struct tangle *tangle, uint64_t communicator)
{
    const struct def_communicator *def = &tangle->defs->communicators.items[communicator];
    struct id_list members = {0};
    // A made-up size must not cost more than the recording's own ranks do.
    if (def->size <= 64 * tangle->analysis->roster.ranks.count + 1024)
        members_parse(def->members, def->size, &members);
    return members;
}

static void bind_message(struct tangle *tangle, const struct party *party, struct bond *bond)
{
    if (bond->tie.peer != PEER_ALL) {
        const struct rank *peer = peer_of(tangle, party, bond->tie.peer);
        bond->whom = bond->tie.peer < RANK_LIMIT ? name_rank(tangle, bond->tie.peer) : NULL;
        bond->is_over = peer && is_gone(tangle, peer);
        link_message(tangle, party, bond, bond->node, peer);
        return;
    }
    struct id_list members = members_of(tangle, bond->tie.communicator);
    uint32_t any = nodes_add(&tangle->nodes, true);
    tangle->nodes.items[any].is_fresh = tangle->nodes.items[bond->node].is_fresh;
    bool is_met = !members.count;
    VECTOR_EACH (member, &members)
        is_met = is_met || !link_message(tangle, party, bond, any, peer_of(tangle, party, *member));
    if (!is_met)
        nodes_link(&tangle->nodes, bond->node, any, EDGE_FIRM);
    vector_fini(&members);
}

// In the others, a member can leave before all have come.
static bool needs_everyone(uint64_t operation)
{
    return operation == COLLECTIVE_BARRIER ||
           (operation >= COLLECTIVE_ALLGATHER && operation <= COLLECTIVE_ALLREDUCE) ||
           operation == COLLECTIVE_REDUCE_SCATTER ||
           (operation >= COLLECTIVE_REDUCE_SCATTER_BLOCK &&
            operation <= COLLECTIVE_DESTROY_AND_DEALLOCATE);
}

static uint64_t meetings(const struct tangle *tangle, const struct rank *rank,
                         const struct def_tie *tie)
{
    return map_get(&tangle->counts, KEY_OF(COUNT_MET, rank->process, tie->communicator, tie->tag));
}

enum presence {
    ABSENT,
    PERHAPS,
    ARRIVED,
};

// `ordinal` counts the operations of its kind, and is 0 if that tells nothing.
static enum presence presence_of(const struct tangle *tangle, const struct rank *member,
                                 const struct def_tie *own, uint64_t ordinal)
{
    if (!member)
        return ABSENT;
    bool is_counted = ordinal && has_all_counts(tangle, member, FLOW_COLLECTIVES);
    if (is_counted && meetings(tangle, member, own) >= ordinal)
        return ARRIVED;
    EACH_TIE_OF_RANK (other, tie, tangle, member)
        if (tie->kind == TIE_COLLECTIVE && tie->communicator == own->communicator &&
            tie->window == own->window && tie->tag == own->tag &&
            (tie->peer == own->peer || tie->peer == PEER_NONE || own->peer == PEER_NONE))
            return ARRIVED;
    bool may_have_left = !is_counted && (!needs_everyone(own->tag) || own->flags & TIE_STARTED);
    VECTOR_EACH (id, &tangle->circles[member->process].parties) {
        const struct party *other = &tangle->parties[*id];
        if (other->def->flags & STANCE_COMMUNICATES && !other->ties.count)
            return PERHAPS;
    }
    return may_have_left ? PERHAPS : ABSENT;
}

static uint32_t add_meeting(struct tangle *tangle, const struct party *party,
                            const struct def_tie *tie, uint64_t ordinal)
{
    struct report *report = tangle->analysis->report;
    struct id_list members = members_of(tangle, tie->communicator);
    uint32_t node = nodes_add(&tangle->nodes, false);
    const char *names = "";
    size_t late = 0;
    VECTOR_EACH (member, &members) {
        const struct rank *rank = peer_of(tangle, party, *member);
        enum presence presence = presence_of(tangle, rank, tie, ordinal);
        if (presence == ARRIVED)
            continue;
        nodes_link(&tangle->nodes, node, node_of_rank(tangle, rank),
                   presence == PERHAPS ? EDGE_DOUBTFUL : EDGE_FIRM);
        if (late++ < MOST_NAMED_RANKS && *member < RANK_LIMIT)
            names = report_printf(report, "%s%s%u%s", names, *names ? ", " : "", *member,
                                  rank && is_gone(tangle, rank) ? " (ended)" : "");
    }
    vector_fini(&members);
    tangle->nodes.items[node].any = late && !needs_everyone(tie->tag);
    vector_extend(&tangle->node_names, node + 1);
    tangle->node_names.items[node] =
        late > MOST_NAMED_RANKS
            ? report_printf(report, "ranks %s and %zu more", names, late - MOST_NAMED_RANKS)
        : *names ? report_printf(report, "rank%s %s", plural(late), names)
                 : NULL;
    return node;
}

static void bind_collective(struct tangle *tangle, const struct party *party, struct bond *bond)
{
    const struct def_tie *tie = &bond->tie;
    bool is_counted = !tie->window && tie->tag < COLLECTIVE_CREATE &&
                      has_all_counts(tangle, party->rank, FLOW_COLLECTIVES);
    uint64_t ordinal =
        is_counted ? meetings(tangle, party->rank, tie) + !(tie->flags & TIE_STARTED) : 0;
    uint64_t key = KEY_OF(NODE_MEETING, party->rank->job, tie->communicator, tie->window, tie->tag,
                          tie->peer, tie->flags, ordinal);
    if (!map_get(&tangle->shared_nodes, key))
        map_put(&tangle->shared_nodes, key, add_meeting(tangle, party, tie, ordinal));
    uint32_t node = (uint32_t)map_get(&tangle->shared_nodes, key);
    bond->whom = tangle->node_names.items[node];
    // Of several that have been started, it may be any that it waits for.
    bond->is_doubtful |= (tie->flags & TIE_STARTED) != 0 && party->ties.count > 1;
    nodes_link(&tangle->nodes, bond->node, node, bond->is_doubtful ? EDGE_DOUBTFUL : EDGE_FIRM);
}

static bool is_same_lock(const struct def_tie *a, const struct def_tie *b)
{
    return a->window == b->window && a->tag == b->tag &&
           (a->peer == b->peer || a->peer == PEER_ALL || b->peer == PEER_ALL);
}

static bool asks_for(const struct tangle *tangle, const struct party *party,
                     const struct def_tie *lock)
{
    VECTOR_EACH (id, &party->ties)
        if (tangle->defs->ties.items[*id].kind == TIE_REMOTE &&
            is_same_lock(&tangle->defs->ties.items[*id], lock))
            return true;
    return false;
}

// A library may take a lock only when it is first used. So one that was asked for need not be held,
// least of all by a rank that is still in a call on it.
static void bind_lock(struct tangle *tangle, const struct party *party, struct bond *bond)
{
    uint64_t shared = bond->tie.flags & TIE_SHARED;
    VECTOR_EACH (id, &tangle->holds) {
        const struct def_tie *hold = &tangle->defs->ties.items[*id];
        if (&tangle->parties[hold->stance] == party && is_same_lock(hold, &bond->tie))
            shared = hold->flags & TIE_SHARED;
    }
    VECTOR_EACH (id, &tangle->holds) {
        const struct def_tie *hold = &tangle->defs->ties.items[*id];
        const struct party *holder = &tangle->parties[hold->stance];
        if (holder == party || !is_same_lock(hold, &bond->tie) || shared & hold->flags ||
            asks_for(tangle, holder, hold))
            continue;
        bool is_gone_too = holder->rank && is_gone(tangle, holder->rank);
        bond->whom = bond->whom ? bond->whom : holder->label;
        bond->is_over |= is_gone_too;
        nodes_link(&tangle->nodes, bond->node, is_gone_too ? NODE_ENDED : (uint32_t)hold->stance,
                   EDGE_FIRM);
    }
}

static void bind_to_job(struct tangle *tangle, const struct party *party, struct bond *bond)
{
    const struct roster *roster = &tangle->analysis->roster;
    const struct job *job = &roster->jobs.items[party->rank->job - 1];
    uint64_t key = KEY_OF(NODE_JOB, party->rank->job);
    if (!map_get(&tangle->shared_nodes, key)) {
        bool is_whole = job->count == job->size;
        uint32_t node = nodes_add(&tangle->nodes, is_whole);
        for (size_t i = 0; is_whole && i < job->count; i++)
            nodes_link(&tangle->nodes, node,
                       node_of_rank(tangle, &roster->ranks.items[job->first + i]), EDGE_FIRM);
        map_put(&tangle->shared_nodes, key, node);
    }
    bond->reach = REACH_RANKS;
    bond->is_doubtful = true;
    nodes_link(&tangle->nodes, bond->node, (uint32_t)map_get(&tangle->shared_nodes, key),
               EDGE_DOUBTFUL);
}

static bool names_any(const char *call, const char *first, const char *second, const char *third)
{
    return strcasestr(call, first) || strcasestr(call, second) || strcasestr(call, third);
}

static bool is_point_to_point(const char *call)
{
    return names_any(call, "recv", "send", "wait") || names_any(call, "probe", "test", "lock");
}

static bool all_are_in(const struct tangle *tangle, const struct party *party)
{
    const struct roster *roster = &tangle->analysis->roster;
    const struct job *job = &roster->jobs.items[party->rank->job - 1];
    for (size_t i = 0; i < job->count; i++) {
        bool is_in = false;
        VECTOR_EACH (id, &tangle->circles[roster->ranks.items[job->first + i].process].parties)
            is_in |= !strcasecmp(tangle->parties[*id].def->call, party->def->call);
        if (!is_in)
            return false;
    }
    return true;
}

void ranks_bind(struct tangle *tangle, uint32_t id)
{
    const struct party *party = &tangle->parties[id];
    if (!party->rank)
        return;
    VECTOR_EACH (each, &party->ties) {
        const struct def_tie *tie = &tangle->defs->ties.items[*each];
        if (tie->kind < TIE_RECEIVE)
            continue;
        struct bond *bond = bond_add(tangle, id, *tie);
        if (tie->kind == TIE_COLLECTIVE)
            bind_collective(tangle, party, bond);
        else if (tie->kind == TIE_REMOTE)
            bind_lock(tangle, party, bond);
        else
            bind_message(tangle, party, bond);
        if (tie->kind == TIE_REMOTE && !bond->whom)
            bind_to_job(tangle, party, bond);
    }
    // A collective that all ranks are in is only slow.
    if (!party->ties.count && (is_point_to_point(party->def->call) || !all_are_in(tangle, party)))
        bind_to_job(tangle, party, bond_add(tangle, id, (struct def_tie){0}));
}

bool ranks_suspect(const struct tangle *tangle, const struct party *party,
                   const struct party *other)
{
    const char *call = party->def->call;
    if (!other->rank || other->rank == party->rank)
        return false;
    if (!is_point_to_point(call))
        return strcasecmp(call, other->def->call) != 0;
    if (strcasestr(call, "send") && !strcasestr(call, "recv"))
        return messages(tangle, COUNT_SENT, party->rank, other->rank, 0);
    return messages(tangle, COUNT_RECEIVED, party->rank, other->rank, 0);
}
