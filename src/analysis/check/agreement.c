// Collectives whose members disagree: on the operation, the root, the size or the number of calls.
//
// After one disagreement on the operation, the members' later calls may be out of step for that
// reason alone. So each communicator's are kept until the end, and only those up to it are told.
#include "analysis/check/inspection.h"

#include "base/words.h"
#include "format/members.h"

#define MOST_DISPUTES 100000

enum dispute_kind {
    DISPUTE_OPERATION,
    DISPUTE_ROOT,
    DISPUTE_BYTES,
    DISPUTE_SUM,
    DISPUTE_ABSENCE,
};

struct dispute {
    enum dispute_kind kind;
    uint32_t communicator, window;
    uint64_t sequence, count;
    struct match_member sides[2];
    uint64_t bytes[2];
    uint32_t absent; // a world rank
};

struct tally { // one rank's calls of one operation, for when the budget has added them up
    uint32_t communicator, window, operation, rank;
    uint64_t count;
    struct scene at;
};

struct agreement {
    VECTOR(struct dispute) disputes;
    struct map dispute_ids;
    VECTOR(struct tally) tallies;
    struct map tally_ids;
    struct map made;       // communicator, window and rank -> how many calls it has finished
    struct map unfinished; // communicator, window and sequence -> a member that has finished it
    uint64_t count;
    bool is_unnumbered, is_full;
};

struct agreement *agreement_new(void)
{
    return NEW(struct agreement);
}

static void count_calls(struct agreement *agreement, struct tally calls)
{
    uint64_t key = KEY_OF(calls.communicator, calls.window, calls.operation, calls.rank);
    uint64_t number = map_get(&agreement->tally_ids, key);
    uint64_t member = KEY_OF(calls.communicator, calls.window, calls.rank);
    if (calls.count && map_get(&agreement->made, member) + calls.count)
        map_put(&agreement->made, member, map_get(&agreement->made, member) + calls.count);
    if (number) {
        agreement->tallies.items[number - 1].count += calls.count;
        return;
    }
    vector_push(&agreement->tallies, calls);
    map_put(&agreement->tally_ids, key, agreement->tallies.count);
}

void agreement_take_sum(struct inspection *inspection, uint32_t thread,
                        const struct record_TRAFFIC *sum)
{
    const struct rank *rank = inspection_rank(inspection, thread);
    if (sum->kind == TRAFFIC_COLLECTIVE && !sum->inner && rank)
        count_calls(inspection->collectives,
                    (struct tally){(uint32_t)sum->communicator,
                                   (uint32_t)sum->window,
                                   (uint32_t)sum->operation,
                                   rank->rank,
                                   sum->count,
                                   {.thread = thread, .region = (uint32_t)sum->region}});
}

static void add_dispute(struct agreement *agreement, struct dispute dispute)
{
    uint64_t key = KEY_OF(dispute.kind, dispute.communicator, dispute.window,
                          dispute.sides[0].call.region, dispute.sides[1].call.region);
    uint64_t number = map_get(&agreement->dispute_ids, key);
    dispute.count = 1;
    if (number) {
        struct dispute *known = &agreement->disputes.items[number - 1];
        dispute.count = ++known->count;
        *known = dispute.sequence < known->sequence ? dispute : *known;
    } else if (agreement->disputes.count == MOST_DISPUTES) {
        agreement->is_full = true;
    } else {
        vector_push(&agreement->disputes, dispute);
        map_put(&agreement->dispute_ids, key, agreement->disputes.count);
    }
}

// The size that all members must agree on, as this one sees it; UINT64_MAX if it has none.
static uint64_t part_of(const struct match_member *member)
{
    bool is_root = member->rank == member->root;
    switch (member->operation) {
    case COLLECTIVE_BROADCAST:
        return is_root ? member->sent : member->received;
    case COLLECTIVE_ALLREDUCE:
    case COLLECTIVE_REDUCE:
    case COLLECTIVE_SCAN:
    case COLLECTIVE_EXSCAN:
    case COLLECTIVE_ALLGATHER:
    case COLLECTIVE_REDUCE_SCATTER:
    case COLLECTIVE_REDUCE_SCATTER_BLOCK:
        return member->sent;
    case COLLECTIVE_GATHER: // the root's own part may stay in place
        return is_root ? UINT64_MAX : member->sent;
    case COLLECTIVE_SCATTER:
        return is_root ? UINT64_MAX : member->received;
    default:
        return UINT64_MAX;
    }
}

static bool conserves_bytes(uint64_t operation)
{
    return (operation >= COLLECTIVE_GATHER && operation <= COLLECTIVE_SCATTERV) ||
           (operation >= COLLECTIVE_ALLTOALL && operation <= COLLECTIVE_ALLTOALLW);
}

static bool find_size_dispute(const struct match_collective *collective, struct dispute *out)
{
    const struct match_member *first = NULL, *root = collective->members;
    uint64_t sent = 0, received = 0;
    for (size_t i = 0; i < collective->count; i++) {
        const struct match_member *member = &collective->members[i];
        sent += member->sent;
        received += member->received;
        root = member->rank == member->root ? member : root;
        if (part_of(member) == UINT64_MAX)
            continue;
        first = first ? first : member;
        if (part_of(member) != part_of(first)) {
            *out = (struct dispute){DISPUTE_BYTES, .sides = {*first, *member},
                                    .bytes = {part_of(first), part_of(member)}};
            return true;
        }
    }
    if (!collective->whole || !conserves_bytes(collective->operation) || sent == received)
        return false;
    *out = (struct dispute){DISPUTE_SUM,
                            .sides = {*root, collective->members[root == collective->members]},
                            .bytes = {sent, received}};
    return true;
}

static bool find_absence(struct inspection *inspection, const struct match_collective *collective,
                         struct dispute *out)
{
    const struct def_communicator *row =
        &inspection->defs->communicators.items[collective->communicator];
    const struct rank *own = inspection_rank(inspection, collective->members->call.thread);
    struct id_list members = {0};
    struct map present = {0};
    bool found = false;
    members_parse(row->members, row->size, &members);
    for (size_t i = 0; i < collective->count; i++)
        map_put(&present, collective->members[i].rank, 1);
    VECTOR_EACH (member, &members) {
        const struct rank *rank = roster_peer(&inspection->analysis.roster, own, peer_key(*member));
        if (found || !rank || map_get(&present, *member) ||
            omissions_of_end(inspection, rank->process))
            continue;
        *out =
            (struct dispute){DISPUTE_ABSENCE, .sides = {*collective->members}, .absent = *member};
        found = true;
    }
    vector_fini(&members);
    map_fini(&present);
    return found;
}

static bool find_dispute(struct inspection *inspection, const struct match_collective *collective,
                         struct dispute *out)
{
    const struct match_member *first = collective->members;
    // The two groups of an inter-communicator have roots and sizes of their own.
    bool is_one_group =
        inspection->defs->communicators.items[collective->communicator].kind != COMMUNICATOR_INTER;
    for (enum dispute_kind kind = DISPUTE_OPERATION; kind <= DISPUTE_ROOT; kind++)
        for (const struct match_member *other = first; other < first + collective->count; other++)
            if (kind == DISPUTE_OPERATION ? other->operation != first->operation
                                          : is_one_group && other->root != first->root) {
                *out = (struct dispute){kind, .sides = {*first, *other}};
                return true;
            }
    if (is_one_group && collective->count > 1 && !*defs_run(inspection->defs)->tool &&
        find_size_dispute(collective, out))
        return true;
    return !collective->whole && !defs_run(inspection->defs)->budget_ppm &&
           find_absence(inspection, collective, out);
}

void agreement_take(void *state, const struct match_collective *collective)
{
    struct inspection *inspection = state;
    struct agreement *agreement = inspection->collectives;
    if (collective->inner)
        return;
    for (size_t i = 0; i < collective->count; i++) {
        const struct match_member *member = &collective->members[i];
        count_calls(agreement, (struct tally){collective->communicator, collective->window,
                                              (uint32_t)member->operation, member->rank, 1,
                                              inspection_scene(&member->call)});
    }
    if (collective->size < 2)
        return;
    agreement->count += collective->sequence != 0;
    agreement->is_unnumbered |= !collective->sequence;
    uint64_t key = KEY_OF(collective->communicator, collective->window, collective->sequence);
    if (!collective->whole && inspection->report->standstill.stuck &&
        agreement->unfinished.count < MOST_DISPUTES && !map_get(&agreement->unfinished, key))
        map_put(&agreement->unfinished, key,
                (uintptr_t)memcpy(NEW(struct match_member), collective->members,
                                  sizeof *collective->members));
    struct dispute dispute;
    if (collective->sequence && find_dispute(inspection, collective, &dispute)) {
        dispute.communicator = collective->communicator;
        dispute.window = collective->window;
        dispute.sequence = collective->sequence;
        add_dispute(agreement, dispute);
    }
}

static const char *scope_in_words(struct inspection *inspection, uint32_t communicator,
                                  uint32_t window)
{
    return window ? inspection_window(inspection, window)
                  : communicator_label(&inspection->analysis, communicator);
}

static struct fault_row *add_fault(struct inspection *inspection, uint64_t key, const char *doubt)
{
    struct fault_row *fault =
        inspection_fault(inspection, CHECK_COLLECTIVES, "mismatched_collective", key, doubt);
    if (fault)
        fault->remedy = "Every member must make the same collective calls in the same order, with "
                        "the same root and sizes that fit.";
    return fault;
}

static const char *dispute_in_words(struct inspection *inspection, const struct dispute *dispute)
{
    static const char *const words[] = {"is a different call on two ranks", "has two roots",
                                        "has two sizes"};
    if (dispute->kind == DISPUTE_SUM)
        return inspection_printf(inspection, "sends %s in all, but has room for %s",
                                 word_bytes(dispute->bytes[0]).text,
                                 word_bytes(dispute->bytes[1]).text);
    return dispute->kind == DISPUTE_ABSENCE
               ? inspection_printf(inspection, "is never made by rank %" PRIu32, dispute->absent)
               : words[dispute->kind];
}

static const char *with_root(struct inspection *inspection, const char *call, uint64_t root)
{
    return root < RANK_LIMIT ? inspection_printf(inspection, "%s with root %" PRIu64, call, root)
                             : call;
}

static void tell_dispute(struct inspection *inspection, const struct dispute *dispute)
{
    struct scene at[] = {inspection_scene(&dispute->sides[0].call),
                         inspection_scene(&dispute->sides[1].call)};
    struct fault_row *fault =
        add_fault(inspection,
                  dispute->kind + KEY_OF(inspection_place(inspection, at)) +
                      KEY_OF(inspection_place(inspection, at + 1)),
                  dispute->kind == DISPUTE_ABSENCE ? omissions_of(inspection, 0, NULL) : NULL);
    if (!fault)
        return;
    fault->count = dispute->count;
    fault->text =
        inspection_printf(inspection, "Collective number %" PRIu64 " of %s %s.", dispute->sequence,
                          scope_in_words(inspection, dispute->communicator, dispute->window),
                          dispute_in_words(inspection, dispute));
    for (size_t i = 0; i < COUNT_OF(at) && at[i].thread; i++) {
        const struct match_member *side = &dispute->sides[i];
        const char *text = inspection_call(inspection, &at[i]);
        if (dispute->kind == DISPUTE_ROOT)
            text = with_root(inspection, text, side->root);
        else if (dispute->kind == DISPUTE_BYTES)
            text =
                inspection_printf(inspection, "%s of %s", text, word_bytes(dispute->bytes[i]).text);
        else if (dispute->kind == DISPUTE_SUM)
            text = inspection_printf(inspection, "%s sends %s and receives %s", text,
                                     word_bytes(side->sent).text, word_bytes(side->received).text);
        inspection_step(inspection, fault, &at[i], text);
    }
}

static int compare_disputes(const void *left, const void *right)
{
    return compare_numbers(((const struct dispute *)left)->sequence,
                           ((const struct dispute *)right)->sequence);
}

// Fills `derailed` with the communicators and windows whose members fell out of step.
static void tell_disputes(struct inspection *inspection, struct map *derailed)
{
    struct agreement *agreement = inspection->collectives;
    vector_sort(&agreement->disputes, compare_disputes);
    VECTOR_EACH (dispute, &agreement->disputes) {
        uint64_t scope = KEY_OF(dispute->communicator, dispute->window);
        if (map_get(derailed, scope))
            continue;
        if (dispute->kind == DISPUTE_OPERATION || dispute->kind == DISPUTE_ABSENCE) {
            map_put(derailed, scope, 1);
            dispute->count = 1;
        }
        tell_dispute(inspection, dispute);
    }
}

static int compare_tallies(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    int sign = compare_numbers(a->communicator, b->communicator);
    sign = sign ? sign : compare_numbers(a->window, b->window);
    sign = sign ? sign : compare_numbers(a->operation, b->operation);
    sign = sign ? sign : compare_numbers(b->count, a->count);
    return sign ? sign : compare_numbers(a->rank, b->rank);
}

static void add_tally(struct inspection *inspection, struct fault_row *fault,
                      const struct tally *tally)
{
    inspection_step(inspection, fault, &tally->at,
                    inspection_printf(inspection, "%s call%s, as by %s",
                                      word_count(tally->count).text, plural(tally->count),
                                      inspection_call(inspection, &tally->at)))
        ->time_s = NAN;
}

// Calls that were only added up are still counted exactly.
static void tell_counts(struct inspection *inspection, const struct map *derailed)
{
    struct agreement *agreement = inspection->collectives;
    vector_sort(&agreement->tallies, compare_tallies);
    const struct tally *most = agreement->tallies.items, *end = most + agreement->tallies.count;
    for (const struct tally *least; most < end; most = least + 1) {
        for (least = most; least + 1 < end && least[1].communicator == most->communicator &&
                           least[1].window == most->window &&
                           least[1].operation == most->operation;)
            least++;
        const struct def_communicator *row =
            &inspection->defs->communicators.items[most->communicator];
        bool lacks_one = (uint64_t)(least - most) + 1 < row->size && !strchr(row->members, '?');
        if (!most->communicator || map_get(derailed, KEY_OF(most->communicator, most->window)) ||
            (least->count == most->count && !lacks_one))
            continue;
        struct fault_row *fault =
            add_fault(inspection, KEY_OF(inspection_place(inspection, &most->at), 0), NULL);
        if (!fault)
            continue;
        fault->text = inspection_printf(
            inspection, "The members of %s do not call %s equally often%s.",
            scope_in_words(inspection, most->communicator, most->window),
            inspection_call(inspection, &most->at), lacks_one ? ": one never does" : "");
        add_tally(inspection, fault, most);
        if (least->count != most->count)
            add_tally(inspection, fault, least);
    }
}

static const struct awaited_row *collective_of(const struct stance_row *stance)
{
    VECTOR_EACH (awaited, &stance->awaited)
        if (stance->stuck && awaited->kind_id == TIE_COLLECTIVE && awaited->communicator)
            return awaited;
    return NULL;
}

static void add_stance(struct inspection *inspection, struct fault_row *fault,
                       const struct stance_row *stance)
{
    const struct awaited_row *awaited = collective_of(stance);
    const char *call = with_root(inspection, stance->call ? stance->call : "a collective",
                                 (uint64_t)awaited->peer);
    inspection_stance(fault, stance, inspection_printf(inspection, "hangs in %s", call));
}

static bool differs(const struct awaited_row *awaited, uint64_t operation, int64_t root)
{
    return (uint64_t)awaited->tag != operation ||
           (awaited->peer >= 0 && root >= 0 && root < RANK_LIMIT && awaited->peer != root);
}

// A call that never returned has no record. It is the next of its rank's, and is compared with the
// members that hang at the same number or have got past it.
static void tell_hung(struct inspection *inspection, struct map *derailed)
{
    const struct agreement *agreement = inspection->collectives;
    WEFT_SCOPED(map_fini) struct map firsts = {0};
    VECTOR_EACH (stance, &inspection->report->standstill.stances) {
        const struct awaited_row *own = collective_of(stance);
        if (!own || own->tag < 0 || map_get(derailed, KEY_OF(own->communicator, own->window)))
            continue;
        uint64_t sequence = 1 + map_get(&agreement->made, KEY_OF(own->communicator, own->window,
                                                                 (uint64_t)stance->id.of.rank));
        uint64_t key = KEY_OF(own->communicator, own->window, sequence);
        const struct stance_row *first = (const void *)map_get(&firsts, key);
        const struct match_member *past = (const void *)map_get(&agreement->unfinished, key);
        if (!first)
            map_put(&firsts, key, (uintptr_t)stance);
        if (past ? !differs(own, past->operation, past->root)
                 : !first || !differs(own, (uint64_t)collective_of(first)->tag,
                                      collective_of(first)->peer))
            continue;
        map_put(derailed, KEY_OF(own->communicator, own->window), 1);
        struct fault_row *fault = add_fault(inspection, key, NULL);
        if (!fault)
            continue;
        fault->text = inspection_printf(
            inspection, "Collective number %" PRIu64 " of %s is a different call on two ranks.",
            sequence, scope_in_words(inspection, own->communicator, own->window));
        struct scene at = past ? inspection_scene(&past->call) : (struct scene){0};
        if (past)
            inspection_step(inspection, fault, &at,
                            with_root(inspection, inspection_call(inspection, &at), past->root));
        else
            add_stance(inspection, fault, first);
        add_stance(inspection, fault, stance);
    }
}

void agreement_conclude(struct inspection *inspection)
{
    struct agreement *agreement = inspection->collectives;
    const struct omissions *lacks = &inspection->lacks;
    bool has_ended = inspection->analysis.roster.is_sound;
    WEFT_SCOPED(map_fini) struct map derailed = {0};
    tell_disputes(inspection, &derailed);
    bool has_counts = !lacks->holes && !(lacks->groups_out & GROUPS_OF_EXCHANGES) &&
                      !defs_run(inspection->defs)->events_until;
    if (has_counts)
        tell_hung(inspection, &derailed);
    if (has_counts && has_ended && !lacks->ending && lacks->groups & GROUPS_OF_EXCHANGES)
        tell_counts(inspection, &derailed);
    inspection_doubt(inspection, CHECK_COLLECTIVES,
                     omissions_of(inspection, GROUP_BIT(COLLECTIVE), "collectives"));
    if (!has_ended && inspection->analysis.roster.ranks.count)
        inspection_doubt(inspection, CHECK_COLLECTIVES, "the job did not run to its end");
    if (agreement->is_unnumbered || agreement->is_full)
        inspection_doubt(inspection, CHECK_COLLECTIVES,
                         "some calls cannot be matched with the other members', as persistent "
                         "ones cannot");
    inspection_count(inspection, CHECK_COLLECTIVES, agreement->count, "collective", "collectives");
    vector_fini(&agreement->disputes);
    vector_fini(&agreement->tallies);
    map_fini(&agreement->dispute_ids);
    MAP_EACH (entry, &agreement->unfinished)
        free((void *)entry->value);
    map_fini(&agreement->unfinished);
    map_fini(&agreement->made);
    map_fini(&agreement->tally_ids);
    free(agreement);
}
