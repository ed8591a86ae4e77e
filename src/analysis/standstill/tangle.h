// The stances of a recording, and the graph of their waits. Private to this folder.
//
// Node N is the stance of id N. Under it lies a node for each of its bonds, and under those, nodes
// that many share: any thread of a process, any of a rank, the ranks that a collective lacks.
#pragma once

#include "analysis/lapses.h"
#include "analysis/standstill/graph.h"

#define NODE_ENDED 0 // it never goes on

enum reach { // whom a bond's node leads to
    REACH_NAMED,
    REACH_THREADS, // any of the process, or of all
    REACH_RANKS,   // any of the job
};

struct bond { // a tie that is waited for
    struct def_tie tie;
    uint32_t node;
    enum reach reach;
    bool is_doubtful;
    const char *whom; // NULL if nobody is known, or if all that it needs has happened
    bool is_over;     // whom it names has ended
};

struct party {
    const struct def_stance *def; // NULL for a blank row
    uint32_t process;
    const struct rank *rank;
    double for_s;
    const char *label;
    struct id_list ties;
    VECTOR(struct bond) bonds;
    size_t row; // in the report
    uint64_t cycle;
};

struct circle { // one process
    struct id_list parties;
    uint64_t until; // the moment that its stances are of
    uint32_t threads;
    uint32_t any_thread, as_rank; // nodes, or 0
};

struct tangle {
    struct analysis *analysis;
    const struct defs *defs;
    struct party *parties;  // by stance
    struct circle *circles; // by process
    uint64_t latest;        // of their `until`
    wait_graph nodes;
    struct map actors;       // a thread, or a task and its process -> the party
    struct map shared_nodes; // see ranks.c
    VECTOR(const char *) node_names;
    struct map talkers;   // the threads that have called a communication runtime
    struct map counts;    // see ranks.c
    struct id_list holds; // the ties of TIE_HOLDS
    uint32_t anybody;     // a node
};

static inline bool party_waits(const struct party *party)
{
    return party->def &&
           (party->def->state == STANCE_WAITING || party->def->state == STANCE_POLLING);
}

static inline bool party_is_stuck(const struct tangle *tangle, uint32_t id)
{
    return party_waits(&tangle->parties[id]) && tangle->nodes.items[id].is_stuck[LENIENT];
}

// tangle.c
void tangle_init(struct tangle *tangle, struct analysis *analysis); // and solves it
void tangle_fini(struct tangle *tangle);
// Starts a bond, whose node needs all that is then linked to it.
struct bond *bond_add(struct tangle *tangle, uint32_t id, struct def_tie tie);
const char *tangle_name_thread(const struct tangle *tangle, uint32_t thread);

// ranks.c
void ranks_prepare(struct tangle *tangle);
void ranks_bind(struct tangle *tangle, uint32_t id);
// Whether the past, or the other's call, suggests that it is the unknown peer.
bool ranks_suspect(const struct tangle *tangle, const struct party *party,
                   const struct party *other);

// cycles.c
struct hop {
    uint32_t party, next;
    size_t bond;
    bool is_guess;
};
typedef VECTOR(struct hop) hops;
typedef VECTOR(hops) cycle_list;
// The shortest ones, of the best-known waits. Those that only wait for one of them are in none.
cycle_list cycles_find(const struct tangle *tangle);
