// Builds the graph, with the waits among the threads and tasks of one process.
#include "analysis/standstill/tangle.h"

#include "trace/trace.h"

#include <inttypes.h>

// Threads are not all seen at one instant, so a wait counts only once it has lasted.
#define LEAST_WAIT_S 0.05
#define LEAST_EXCHANGE_S 0.2
#define LEAST_DOUBTFUL_S 0.35
#define LEAST_DOUBTFUL_EXCHANGE_S 2.0 // it may be a large message on its way
#define MOST_NAME_LENGTH 40
#define THREAD_NAME_LENGTH 15

static uint64_t actor_key(uint64_t process, uint64_t thread, uint64_t task)
{
    return task ? UINT64_C(1) << 63 | process << 40 | (task & ((UINT64_C(1) << 40) - 1)) : thread;
}

// Parts that are still being written count up to the earliest of their ends.
static void find_moments(struct tangle *tangle)
{
    const struct defs *defs = tangle->defs;
    const struct trace *trace = tangle->analysis->report->trace;
    size_t parts = trace ? trace_part_count(trace) : 0;
    uint64_t common = defs_run(defs)->end;
    for (size_t i = 0; i < parts; i++) {
        struct trace_part part = trace_part(trace, i);
        uint64_t end = trace_part_time(trace, i, defs_run(part.defs)->end);
        common = part.is_live && part.defs->stances.count > 1 && end < common ? end : common;
        for (size_t id = 1; !part.is_live && id < part.defs->processes.count; id++)
            tangle->circles[part.ids[DEFS_PROCESS][id]].until = end;
    }
    for (size_t id = 1; id < defs->processes.count; id++) {
        struct circle *circle = &tangle->circles[id];
        uint64_t end = defs->processes.items[id].end;
        circle->until = end ? end : circle->until ? circle->until : common;
    }
}

const char *tangle_name_thread(const struct tangle *tangle, uint32_t thread)
{
    struct report *report = tangle->analysis->report;
    const struct def_thread *def = &tangle->defs->threads.items[thread];
    struct thread_name id = thread_name_of(tangle->analysis, thread);
    // A thread starts out with its process's name, cut short.
    const char *process = tangle->defs->processes.items[def->process].name;
    bool is_named = id.name && strncmp(id.name, process, THREAD_NAME_LENGTH) != 0;
    const char *own =
        is_named ? id.name : text_or_null(tangle->defs->sites.items[def->entry].function);
    own = own && id.number && !strstr(own, "+0x") && strlen(own) < MOST_NAME_LENGTH
              ? report_printf(report, " (%s)", own)
              : "";
    if (id.of.rank == UNKNOWN && tangle->defs->processes.count <= 2)
        return report_printf(report, "thread %" PRId64 "%s", id.number, own);
    if (id.of.rank == UNKNOWN)
        return report_printf(report, "pid %" PRId64 " thread %" PRId64 "%s", id.pid, id.number,
                             own);
    const char *job = id.of.job == UNKNOWN ? "" : report_printf(report, "%" PRId64 ":", id.of.job);
    if (!id.number && tangle->circles[def->process].threads <= 1)
        return report_printf(report, "rank %s%" PRId64, job, id.of.rank);
    return report_printf(report, "rank %s%" PRId64 " thread %" PRId64 "%s", job, id.of.rank,
                         id.number, own);
}

static const char *name_party(const struct tangle *tangle, const struct party *party)
{
    if (!party->def->task)
        return tangle_name_thread(tangle, (uint32_t)party->def->thread);
    struct report *report = tangle->analysis->report;
    const char *entry = tangle->defs->texts.items[party->def->entry].text;
    const char *owner = party->rank ? report_printf(report, "rank %u ", party->rank->rank)
                        : tangle->defs->processes.count > 2
                            ? report_printf(report, "pid %" PRIu64 " ",
                                            tangle->defs->processes.items[party->process].pid)
                            : "";
    return report_printf(report, "%stask %" PRIu64 "%s%s%s", owner, party->def->task,
                         *entry ? " (" : "", entry, *entry ? ")" : "");
}

static void add_party(struct tangle *tangle, uint32_t id)
{
    const struct def_stance *def = &tangle->defs->stances.items[id];
    if (!def->state || !def->thread)
        return;
    uint32_t process = (uint32_t)tangle->defs->threads.items[def->thread].process;
    struct circle *circle = &tangle->circles[process];
    tangle->parties[id] = (struct party){
        def, process, roster_rank(&tangle->analysis->roster, process),
        .for_s =
            seconds(tangle->analysis, circle->until > def->since ? circle->until - def->since : 0)};
    vector_push(&circle->parties, id);
    circle->threads += !(def->flags & STANCE_AWAY);
    tangle->latest = circle->until > tangle->latest ? circle->until : tangle->latest;
    if (def->task)
        map_put(&tangle->actors, actor_key(process, 0, def->task), id);
    // A thread's own stack, where it is switched out, stands for the thread.
    if (def->flags & STANCE_AWAY ? !def->task : !map_get(&tangle->actors, def->thread))
        map_put(&tangle->actors, def->thread, id);
}

struct bond *bond_add(struct tangle *tangle, uint32_t id, struct def_tie tie)
{
    struct party *party = &tangle->parties[id];
    uint32_t node = nodes_add(&tangle->nodes, false);
    bool is_unsure = party->def->flags & STANCE_STALE || party->def->state == STANCE_POLLING;
    tangle->nodes.items[node].is_fresh = tangle->nodes.items[id].is_fresh;
    nodes_link(&tangle->nodes, id, node, is_unsure ? EDGE_DOUBTFUL : EDGE_FIRM);
    vector_push(&party->bonds, (struct bond){tie, node, .is_doubtful = is_unsure});
    return vector_last(&party->bonds);
}

static uint32_t any_thread_of(struct tangle *tangle, uint32_t process)
{
    struct circle *circle = &tangle->circles[process];
    if (circle->any_thread)
        return circle->any_thread;
    // The thread that ended a process was not stuck, whether or not it has a stance.
    bool has_exited = tangle->defs->processes.items[process].ending == ENDING_EXITED;
    circle->any_thread = nodes_add(&tangle->nodes, !has_exited);
    VECTOR_EACH (id, &circle->parties)
        if (!has_exited)
            nodes_link(&tangle->nodes, circle->any_thread, *id, EDGE_FIRM);
    return circle->any_thread;
}

static uint32_t anybody(struct tangle *tangle)
{
    if (!tangle->anybody) {
        tangle->anybody = nodes_add(&tangle->nodes, true);
        for (uint32_t process = 1; process < tangle->defs->processes.count; process++)
            if (tangle->circles[process].parties.count)
                nodes_link(&tangle->nodes, tangle->anybody, any_thread_of(tangle, process),
                           EDGE_FIRM);
    }
    return tangle->anybody;
}

static void bind_to_anyone(struct tangle *tangle, const struct party *party, struct bond *bond)
{
    bool is_public = bond->tie.flags & TIE_PUBLIC;
    bond->reach = REACH_THREADS;
    bond->is_doubtful |= is_public || bond->tie.flags & TIE_GUESSED;
    nodes_link(&tangle->nodes, bond->node,
               is_public ? anybody(tangle) : any_thread_of(tangle, party->process),
               bond->is_doubtful ? EDGE_DOUBTFUL : EDGE_FIRM);
}

// One that has no stance is a task that has only just run, or a thread that is ending.
static void bind_to_one(struct tangle *tangle, const struct party *party, struct bond *bond)
{
    const struct def_tie *tie = &bond->tie;
    uint32_t other =
        (uint32_t)map_get(&tangle->actors, actor_key(party->process, tie->thread, tie->task));
    bond->is_doubtful |= tie->flags & TIE_GUESSED;
    bond->is_over = tie->flags & TIE_ORPHANED && tie->kind == TIE_LOCK;
    bond->whom = other       ? tangle->parties[other].label
                 : tie->task ? report_printf(tangle->analysis->report, "task %" PRIu64, tie->task)
                             : tangle_name_thread(tangle, (uint32_t)tie->thread);
    if (other || bond->is_over)
        nodes_link(&tangle->nodes, bond->node, bond->is_over ? NODE_ENDED : other,
                   bond->is_doubtful ? EDGE_DOUBTFUL : EDGE_FIRM);
}

static bool is_at_team_barrier(const struct tangle *tangle, const struct party *party)
{
    VECTOR_EACH (tie, &party->ties)
        if (tangle->defs->ties.items[*tie].kind == TIE_TEAM)
            return true;
    return party->def->state == STANCE_IDLE;
}

static void bind_to_team(struct tangle *tangle, const struct party *party, struct bond *bond)
{
    size_t late = 0;
    VECTOR_EACH (id, &tangle->circles[party->process].parties) {
        const struct party *other = &tangle->parties[*id];
        uint64_t team = party->def->team, other_team = other->def->team;
        if (!(other->def->flags & STANCE_IN_TEAM) || is_at_team_barrier(tangle, other) ||
            (team && other_team && team != other_team))
            continue;
        bool is_member = team && other_team;
        bond->is_doubtful |= !is_member && party_waits(other);
        bond->whom = late++ ? bond->whom : other->label;
        nodes_link(&tangle->nodes, bond->node, *id, is_member ? EDGE_FIRM : EDGE_DOUBTFUL);
    }
    if (late > 1)
        bond->whom =
            report_printf(tangle->analysis->report, "%s and %zu more", bond->whom, late - 1);
}

static void bind_tie(struct tangle *tangle, uint32_t id, const struct def_tie *tie)
{
    if (tie->kind > TIE_TEAM)
        return;
    const struct party *party = &tangle->parties[id];
    struct bond *bond = bond_add(tangle, id, *tie);
    if (tie->kind == TIE_TEAM)
        bind_to_team(tangle, party, bond);
    else if (tie->thread || tie->task)
        bind_to_one(tangle, party, bond);
    else
        bind_to_anyone(tangle, party, bond);
}

// It needs one of its process's threads to be free to take it.
static void bind_ready_task(struct tangle *tangle, uint32_t id)
{
    tangle->nodes.items[id].any = true;
    VECTOR_EACH (each, &tangle->circles[tangle->parties[id].process].parties) {
        const struct party *other = &tangle->parties[*each];
        if (other->def->flags & STANCE_AWAY)
            continue;
        if (!party_waits(other)) {
            tangle->nodes.items[id].any = false;
            tangle->nodes.items[id].edges.count = 0;
            return;
        }
        nodes_link(&tangle->nodes, id, *each, EDGE_DOUBTFUL);
    }
}

static void bind_party(struct tangle *tangle, uint32_t id)
{
    const struct party *party = &tangle->parties[id];
    const struct def_stance *def = party->def;
    bool communicates = def->flags & STANCE_COMMUNICATES;
    tangle->nodes.items[id].is_fresh =
        party->for_s < (communicates ? LEAST_DOUBTFUL_EXCHANGE_S : LEAST_DOUBTFUL_S);
    if (def->state == STANCE_IDLE && party->for_s >= LEAST_WAIT_S)
        nodes_link(&tangle->nodes, id, any_thread_of(tangle, party->process), EDGE_FIRM);
    if (def->state == STANCE_READY)
        bind_ready_task(tangle, id);
    if (!party_waits(party))
        return;
    if (communicates)
        ranks_bind(tangle, id);
    VECTOR_EACH (tie, &party->ties)
        bind_tie(tangle, id, &tangle->defs->ties.items[*tie]);
    // Its bonds are still worth telling.
    bool goes_on = def->flags & STANCE_TIMED ||
                   party->for_s < (communicates ? LEAST_EXCHANGE_S : LEAST_WAIT_S);
    struct node *node = &tangle->nodes.items[id];
    node->edges.count = goes_on ? 0 : node->edges.count;
    node->any = def->flags & STANCE_ANY && node->edges.count;
}

void tangle_init(struct tangle *tangle, struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    *tangle =
        (struct tangle){analysis, defs, memory_zeroed(defs->stances.count, sizeof(struct party)),
                        .circles = memory_zeroed(defs->processes.count, sizeof(struct circle))};
    find_moments(tangle);
    for (uint32_t id = 0; id < defs->stances.count; id++) {
        nodes_add(&tangle->nodes, id == NODE_ENDED);
        add_party(tangle, id);
    }
    for (uint32_t id = 1; id < defs->ties.count; id++) {
        const struct def_tie *tie = &defs->ties.items[id];
        if (tie->kind && tangle->parties[tie->stance].def)
            vector_push(
                tie->kind == TIE_HOLDS ? &tangle->holds : &tangle->parties[tie->stance].ties, id);
    }
    for (uint32_t id = 1; id < defs->stances.count; id++)
        if (tangle->parties[id].def)
            tangle->parties[id].label = name_party(tangle, &tangle->parties[id]);
    ranks_prepare(tangle);
    for (uint32_t id = 1; id < defs->stances.count; id++)
        if (tangle->parties[id].def)
            bind_party(tangle, id);
    nodes_solve(&tangle->nodes);
}

void tangle_fini(struct tangle *tangle)
{
    for (size_t id = 0; id < tangle->defs->stances.count; id++) {
        vector_fini(&tangle->parties[id].ties);
        vector_fini(&tangle->parties[id].bonds);
    }
    for (size_t id = 0; id < tangle->defs->processes.count; id++)
        vector_fini(&tangle->circles[id].parties);
    free(tangle->parties);
    free(tangle->circles);
    nodes_fini(&tangle->nodes);
    map_fini(&tangle->actors);
    map_fini(&tangle->shared_nodes);
    map_fini(&tangle->talkers);
    map_fini(&tangle->counts);
    vector_fini(&tangle->node_names);
    vector_fini(&tangle->holds);
}
