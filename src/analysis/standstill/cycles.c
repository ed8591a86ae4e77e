// Names cycles among the stuck. Where a wait could be ended by any of several, a cycle through it
// is a guess, so those come only if the known waits explain nothing.
#include "analysis/standstill/tangle.h"

#define MOST_CYCLES 16
#define MOST_LEADS 64       // of one bond
#define MOST_VISITS 4096    // to find those
#define MOST_STEPS 50000000 // of all searches

enum lead_rank {
    LEAD_KNOWN,
    LEAD_DOUBTFUL,
    LEAD_LIKELY,
    LEAD_POSSIBLE,
    LEAD_RANKS
};

struct lead {
    uint32_t to; // a party, or NODE_ENDED
    size_t bond;
    enum lead_rank rank;
    bool is_guess;
};

typedef VECTOR(struct lead) leads;

struct hunt {
    const struct tangle *tangle;
    size_t count; // of parties
    leads *leads;
    bool *is_explained;
    size_t steps;
    struct hop *reached_by; // by party, in the current search
    uint32_t *reached_from; // the start of the search that last reached it
};

static bool waits_for_same(const struct bond *bond, const struct party *other)
{
    VECTOR_EACH (own, &other->bonds)
        if (bond->tie.object && own->tie.object == bond->tie.object)
            return true;
    return false;
}

// Whoever holds a lock is seldom just waiting for a thread to end.
static bool is_likely(const struct tangle *tangle, const struct party *party,
                      const struct bond *bond, const struct party *other)
{
    if (bond->reach == REACH_RANKS)
        return ranks_suspect(tangle, party, other);
    enum tie_kind kind = other->bonds.count ? other->bonds.items[0].tie.kind : TIE_UNUSED;
    return kind != TIE_JOIN && kind != TIE_TEAM;
}

static void add_lead(struct hunt *hunt, uint32_t id, size_t index, uint32_t to, bool is_doubtful)
{
    const struct party *party = &hunt->tangle->parties[id], *other = &hunt->tangle->parties[to];
    const struct bond *bond = &party->bonds.items[index];
    bool is_choice =
        bond->reach != REACH_NAMED || (bond->tie.kind == TIE_RECEIVE && bond->tie.peer == PEER_ALL);
    if (is_choice && (to == NODE_ENDED || to == id || waits_for_same(bond, other)))
        return;
    if (to != NODE_ENDED && !party_waits(other))
        return;
    enum lead_rank rank = !is_choice
                              ? (is_doubtful || bond->is_doubtful ? LEAD_DOUBTFUL : LEAD_KNOWN)
                          : is_likely(hunt->tangle, party, bond, other) ? LEAD_LIKELY
                                                                        : LEAD_POSSIBLE;
    vector_push(&hunt->leads[id], (struct lead){to, index, rank, is_choice});
}

// Goes down through the shared nodes to the stuck parties under a bond.
static void find_leads(struct hunt *hunt, uint32_t id, size_t index)
{
    const wait_graph *nodes = &hunt->tangle->nodes;
    leads *found = &hunt->leads[id];
    size_t first = found->count, visits = 0;
    VECTOR(struct edge) open = {0};
    vector_push(&open, (struct edge){hunt->tangle->parties[id].bonds.items[index].node, EDGE_FIRM});
    for (size_t i = 0; i < open.count && found->count - first < MOST_LEADS; i++) {
        struct edge at = open.items[i];
        if (at.to < hunt->count) {
            add_lead(hunt, id, index, at.to, at.weight != EDGE_FIRM);
            continue;
        }
        const struct node *node = &nodes->items[at.to];
        for (size_t e = 0; e < node->edges.count && visits < MOST_VISITS; e++, visits++) {
            struct edge edge = node->edges.items[e];
            if (nodes->items[edge.to].is_stuck[LENIENT])
                vector_push(&open, (struct edge){edge.to, edge.weight ? edge.weight : at.weight});
        }
    }
    vector_fini(&open);
    if (found->count == first + 1 && found->items[first].is_guess) { // there is no other
        found->items[first].is_guess = false;
        found->items[first].rank = LEAD_LIKELY;
    }
}

static hops shortest_cycle(struct hunt *hunt, uint32_t start, enum lead_rank worst)
{
    hops cycle = {0};
    struct id_list queue = {0};
    vector_push(&queue, start);
    bool is_closed = false;
    for (size_t i = 0; i < queue.count && !is_closed && hunt->steps < MOST_STEPS; i++) {
        VECTOR_EACH (lead, &hunt->leads[queue.items[i]]) {
            hunt->steps++;
            if (lead->rank > worst || lead->to == NODE_ENDED ||
                hunt->reached_from[lead->to] == start || hunt->is_explained[lead->to])
                continue;
            hunt->reached_from[lead->to] = start;
            hunt->reached_by[lead->to] =
                (struct hop){queue.items[i], lead->to, lead->bond, lead->is_guess};
            is_closed |= lead->to == start;
            vector_push(&queue, lead->to);
        }
    }
    vector_fini(&queue);
    for (uint32_t at = start; is_closed && (at != start || !cycle.count);
         at = vector_last(&cycle)->party)
        vector_push(&cycle, hunt->reached_by[at]);
    for (size_t i = 0; i < cycle.count / 2; i++) {
        struct hop hop = cycle.items[i];
        cycle.items[i] = cycle.items[cycle.count - 1 - i];
        cycle.items[cycle.count - 1 - i] = hop;
    }
    return cycle;
}

// Whoever waits for one that is explained is explained too.
static void spread(struct hunt *hunt, enum lead_rank worst)
{
    for (bool has_grown = true; has_grown && hunt->steps < MOST_STEPS;) {
        has_grown = false;
        for (size_t id = 1; id < hunt->count; id++) {
            hunt->steps += 1 + hunt->leads[id].count;
            VECTOR_EACH (lead, &hunt->leads[id])
                if (!hunt->is_explained[id] && lead->rank <= worst && hunt->is_explained[lead->to])
                    has_grown = hunt->is_explained[id] = true;
        }
    }
}

static void search(struct hunt *hunt, enum lead_rank worst, cycle_list *out)
{
    memset(hunt->reached_from, 0, hunt->count * sizeof *hunt->reached_from);
    // A cycle of known waits is news even if its members also wait for another.
    if (worst > LEAD_KNOWN)
        spread(hunt, worst);
    for (uint32_t id = 1; id < hunt->count && out->count < MOST_CYCLES; id++) {
        hops cycle = hunt->is_explained[id] ? (hops){0} : shortest_cycle(hunt, id, worst);
        if (!cycle.count)
            continue;
        VECTOR_EACH (hop, &cycle)
            hunt->is_explained[hop->party] = true;
        vector_push(out, cycle);
        if (worst > LEAD_KNOWN)
            spread(hunt, worst);
    }
}

cycle_list cycles_find(const struct tangle *tangle)
{
    size_t count = tangle->defs->stances.count;
    struct hunt hunt = {tangle,
                        count,
                        memory_zeroed(count, sizeof(leads)),
                        memory_zeroed(count, sizeof(bool)),
                        0,
                        memory_zeroed(count, sizeof(struct hop)),
                        memory_zeroed(count, sizeof(uint32_t))};
    hunt.is_explained[NODE_ENDED] = true;
    for (uint32_t id = 1; id < count; id++)
        for (size_t i = 0; party_is_stuck(tangle, id) && i < tangle->parties[id].bonds.count; i++)
            find_leads(&hunt, id, i);
    cycle_list cycles = {0};
    for (enum lead_rank worst = LEAD_KNOWN; worst < LEAD_RANKS; worst++)
        search(&hunt, worst, &cycles);
    for (size_t id = 0; id < count; id++)
        vector_fini(&hunt.leads[id]);
    free(hunt.leads);
    free(hunt.is_explained);
    free(hunt.reached_by);
    free(hunt.reached_from);
    return cycles;
}
