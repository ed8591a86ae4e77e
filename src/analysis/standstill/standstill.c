// Puts the graph of waits into rows and words.
#include "analysis/standstill/tangle.h"

#include <inttypes.h>

#define MOST_PATH_FRAMES 64
#define LEAST_TOLD_S 0.02 // a thread that moves has stood only for as long as storing took
#define MOST_TOLD_BONDS 3
#define MOST_TOLD_HOPS 8

static const char *const state_words[STANCE_STATE_LIMIT] = {
    "unknown", "running", "waiting", "polling", "ready", "idle", "io", "sleeping", "stopped"};
static const char *const kind_words[TIE_KIND_LIMIT] = {
    "rank",    "lock", "join",       "notice",      "barrier", "team",
    "receive", "send", "collective", "remote_lock", "holds"};

#define SAY(...) report_printf(tangle->analysis->report, __VA_ARGS__)

static const char *name_object(const struct tangle *tangle, const struct def_tie *tie)
{
    const struct analysis *analysis = tangle->analysis;
    if (tie->object) {
        struct object_name name =
            object_name_of(analysis, tie->object, tangle->defs->objects.items[tie->object].type);
        return name.name || name.address ? SAY("%s %s", name.type, name.label) : name.type;
    }
    const struct def_window *window = &tangle->defs->windows.items[tie->window];
    const char *scope = !tie->window    ? communicator_label(analysis, tie->communicator)
                        : *window->name ? SAY("window %s", window->name)
                                        : SAY("window #%" PRIu64, tie->window);
    if (tie->kind == TIE_RECEIVE || tie->kind == TIE_SEND)
        return tie->tag == TAG_ANY ? SAY("any tag on %s", scope)
                                   : SAY("tag %" PRIu64 " on %s", tie->tag, scope);
    if (tie->kind == TIE_REMOTE && tie->peer < RANK_LIMIT)
        return SAY("rank %" PRIu64 "'s part of %s", tie->peer, scope);
    return tie->communicator ? scope : NULL;
}

// `whom` is NULL if that is not known.
static const char *tell_bond(const struct tangle *tangle, const struct bond *bond, const char *whom)
{
    const char *object = name_object(tangle, &bond->tie);
    whom = whom && bond->is_over ? SAY("%s, which has ended,", whom) : whom;
    switch (bond->tie.kind) {
    case TIE_LOCK:
    case TIE_REMOTE:
        object = !object                        ? "a lock"
                 : bond->tie.kind == TIE_REMOTE ? SAY("the lock on %s", object)
                                                : object;
        return whom ? SAY("%s, held by %.*s", object, (int)strlen(whom) - bond->is_over, whom)
                    : SAY("%s, whose holder is not known", object);
    case TIE_JOIN:
        return SAY("%s to end", whom ? whom : "another thread or task");
    case TIE_NOTICE:
        return SAY("%s to signal %s", whom ? whom : "anyone", object ? object : "it");
    case TIE_BARRIER:
        return SAY("%s to reach %s", whom ? whom : "the others", object ? object : "a barrier");
    case TIE_TEAM:
        return SAY("%s to reach the barrier", whom ? whom : "its team");
    case TIE_RECEIVE:
        return SAY("%s to send (%s)", whom ? whom : "any rank", object);
    case TIE_SEND:
        return SAY("%s to receive (%s)", whom ? whom : "another process", object);
    case TIE_COLLECTIVE:
        return whom ? SAY("%s to join in (on %s)", whom, object ? object : "?")
                    : SAY("the operation on %s, which all have joined", object ? object : "?");
    default:
        return whom ? whom : "a rank that is not known";
    }
}

static void add_path(const struct tangle *tangle, uint64_t frame, struct stance_row *row)
{
    const struct defs *defs = tangle->defs;
    row->at = location_labelled(tangle->analysis->report, defs, defs->frames.items[frame].site);
    char *path = NULL;
    for (size_t depth = 0; frame && depth < MOST_PATH_FRAMES; depth++) {
        const char *name = defs->sites.items[defs->frames.items[frame].site].function;
        char *longer = path ? memory_printf("%s > %s", name, path) : memory_text(name);
        free(path);
        path = longer;
        frame = defs->frames.items[frame].parent;
    }
    row->path = path ? report_keep(tangle->analysis->report, path) : NULL;
}

static int64_t number_or_unknown(uint64_t number, bool applies)
{
    return applies && number < PEER_NONE ? (int64_t)number : UNKNOWN;
}

// Of a call's many requests, those that keep it are told first.
static void add_awaited(const struct tangle *tangle, const struct party *party,
                        struct stance_row *row)
{
    for (int pass = 0; pass < 3; pass++) {
        VECTOR_EACH (bond, &party->bonds) {
            const struct def_tie *tie = &bond->tie;
            const struct node *node = &tangle->nodes.items[bond->node];
            if ((!node->edges.count ? 2 : bond->is_doubtful) != pass)
                continue;
            bool is_remote = tie->kind >= TIE_RECEIVE;
            vector_push(&row->awaited,
                        (struct awaited_row){
                            tie->kind, kind_words[tie->kind], name_object(tangle, tie), bond->whom,
                            !bond->is_doubtful, (uint32_t)tie->object, (uint32_t)tie->communicator,
                            (uint32_t)tie->window, number_or_unknown(tie->peer, is_remote),
                            number_or_unknown(tie->tag, is_remote), (uint32_t)tie->thread});
            size_t count = row->awaited.count;
            const char *text =
                count <= MOST_TOLD_BONDS ? tell_bond(tangle, bond, bond->whom) : NULL;
            const char *link = party->def->flags & STANCE_ANY ? "or" : "and";
            if (text)
                row->waits_for = count > 1 ? SAY("%s, %s %s", row->waits_for, link, text) : text;
        }
    }
    if (row->awaited.count > MOST_TOLD_BONDS)
        row->waits_for =
            SAY("%s, and %zu more", row->waits_for, row->awaited.count - MOST_TOLD_BONDS);
}

static void add_row(struct tangle *tangle, uint32_t id)
{
    struct party *party = &tangle->parties[id];
    struct standstill *standstill = &tangle->analysis->report->standstill;
    const struct def_stance *def = party->def;
    if (!def || party->row)
        return;
    struct stance_row row = {
        .thread = (uint32_t)def->thread,
        .region = (uint32_t)def->region,
        .id = thread_name_of(tangle->analysis, def->thread),
        .task = def->task,
        .entry = text_or_null(tangle->defs->texts.items[def->entry].text),
        .label = party->label,
        .state_id = def->state,
        .state = state_words[def->state],
        .call = text_or_null(def->call),
        .for_s = def->state == STANCE_RUNNING || def->state == STANCE_STOPPED ||
                         party->for_s < LEAST_TOLD_S
                     ? NAN
                     : party->for_s,
        .away = def->flags & STANCE_AWAY,
        .timed = def->flags & STANCE_TIMED && party_waits(party),
        .stuck = party_is_stuck(tangle, id),
        .cycle = party->cycle,
    };
    add_path(tangle, def->frame, &row);
    add_awaited(tangle, party, &row);
    vector_push(&standstill->stances, row);
    party->row = standstill->stances.count;
    standstill->waiting += party_waits(party);
    standstill->stuck += row.stuck;
}

static const char *tell_wait(const struct tangle *tangle, const struct stance_row *row,
                             const char *what)
{
    return SAY("%s waits%s%s%s%s for %s", row->label, row->call ? " in " : "",
               row->call ? row->call : "", row->at.label ? " at " : "",
               row->at.label ? row->at.label : "", what ? what : "others");
}

static void add_cycle(struct tangle *tangle, const hops *cycle)
{
    struct standstill *standstill = &tangle->analysis->report->standstill;
    struct cycle_row row = {standstill->cycles.count + 1, cycle->count, true, .for_s = INFINITY};
    VECTOR_EACH (hop, cycle) {
        struct party *party = &tangle->parties[hop->party];
        party->cycle = row.number;
        add_row(tangle, hop->party);
        vector_push(&row.members, party->row - 1);
        struct bond bond = party->bonds.items[hop->bond];
        bond.is_over = false;
        row.certain &=
            !hop->is_guess && !bond.is_doubtful && tangle->nodes.items[bond.node].is_stuck[STRICT];
        row.for_s = fmin(row.for_s, party->for_s);
        const char *whom = hop->next == hop->party ? "itself" : tangle->parties[hop->next].label;
        const char *what = tell_bond(tangle, &bond, whom);
        bool is_inferred = hop->is_guess || (bond.is_doubtful && bond.reach != REACH_NAMED);
        what = is_inferred ? SAY("%s (inferred)", what) : what;
        const char *told = tell_wait(tangle, &standstill->stances.items[party->row - 1], what);
        standstill->stances.items[party->row - 1].in_cycle = told;
        if (row.members.count <= MOST_TOLD_HOPS)
            row.text = row.text ? SAY("%s; %s", row.text, told) : told;
    }
    if (cycle->count > MOST_TOLD_HOPS)
        row.text = SAY("%s; and so on through %zu more", row.text, cycle->count - MOST_TOLD_HOPS);
    vector_push(&standstill->cycles, row);
}

static bool waits_for_the_ended(const struct party *party)
{
    VECTOR_EACH (bond, &party->bonds)
        if (bond->is_over || (bond->whom && strstr(bond->whom, "(ended)")))
            return true;
    return false;
}

static void conclude(const struct tangle *tangle)
{
    struct standstill *standstill = &tangle->analysis->report->standstill;
    const struct stance_row *root = NULL;
    bool is_certain = false;
    double longest_s = 0;
    for (uint32_t id = 1; id < tangle->defs->stances.count; id++) {
        const struct party *party = &tangle->parties[id];
        if (!party_is_stuck(tangle, id))
            continue;
        is_certain |= tangle->nodes.items[id].is_stuck[STRICT];
        if (!root || waits_for_the_ended(party)) {
            root = &standstill->stances.items[party->row - 1];
            longest_s = party->for_s;
        }
    }
    if (!root)
        return;
    standstill->deadlock_id = is_certain ? DEADLOCK_CERTAIN : DEADLOCK_POSSIBLE;
    standstill->deadlock = is_certain ? "certain" : "possible";
    const struct cycle_row *cycle = standstill->cycles.count ? standstill->cycles.items : NULL;
    standstill->for_s = cycle ? cycle->for_s : longest_s;
    standstill->text = cycle ? SAY("%s.", cycle->text)
                             : SAY("%s, and nobody is left to end that wait.",
                                   tell_wait(tangle, root, root->waits_for));
}

void pass_standstill(struct analysis *analysis)
{
    struct standstill *standstill = &analysis->report->standstill;
    const struct defs *defs = analysis->defs;
    bool can_tell = !text_or_null(defs_run(defs)->tool);
    *standstill = (struct standstill){can_tell ? DEADLOCK_NONE : DEADLOCK_UNKNOWN,
                                      can_tell ? "none" : NULL, .for_s = NAN};
    if (defs->stances.count < 2)
        return;
    WEFT_SCOPED(tangle_fini) struct tangle tangle;
    tangle_init(&tangle, analysis);
    cycle_list cycles = cycles_find(&tangle);
    VECTOR_EACH (cycle, &cycles) {
        add_cycle(&tangle, cycle);
        vector_fini(cycle);
    }
    vector_fini(&cycles);
    const bool *selected = analysis->scope->threads;
    for (int stuck = 1; stuck >= 0; stuck--) {
        VECTOR_EACH (rank, &analysis->roster.ranks)
            VECTOR_EACH (id, &tangle.circles[rank->process].parties)
                if (stuck ? party_is_stuck(&tangle, *id)
                          : !selected || selected[defs->stances.items[*id].thread])
                    add_row(&tangle, *id);
        for (uint32_t id = 1; id < defs->stances.count; id++)
            if (stuck ? party_is_stuck(&tangle, id)
                      : !selected || selected[defs->stances.items[id].thread])
                add_row(&tangle, id);
    }
    conclude(&tangle);
}

void standstill_fini(struct standstill *standstill)
{
    VECTOR_EACH (stance, &standstill->stances)
        vector_fini(&stance->awaited);
    VECTOR_EACH (cycle, &standstill->cycles)
        vector_fini(&cycle->members);
    vector_fini(&standstill->stances);
    vector_fini(&standstill->cycles);
}
