// Collectives of ranks, barriers of threads, and the start and end of a runtime.
#include "format/members.h"
#include "trace/edges/weave.h"

enum manner {
    ALL_WAIT,
    ALL_MAY_WAIT, // for some of the others, or not at all
    ROOT_SENDS,
    ROOT_RECEIVES,
    IN_ORDER,
};

struct arrival {
    uint64_t time;
    uint32_t thread;
};

struct meeting {
    struct book_entry head;
    struct point latest, root;
    struct mark first; // its first member's
    uint64_t round;    // the key by which later arrivals find it, if it has no sequence
    VECTOR(struct arrival) arrivals;
    size_t size, left; // the size is 0 if it is not known
    uint64_t first_left_at;
    uint64_t epoch;   // of a fence, as the first to leave counts them
    uint32_t suspect; // a member whose arrival has no record
};

struct membership {
    struct id_list ranks;
    struct map positions; // rank -> 1 + its index; filled on first use
};

static void end_round(struct weave *weave, struct meeting *meeting)
{
    if (meeting->round)
        map_remove(&weave->rounds, meeting->round);
    meeting->round = 0;
}

static void release_meeting(void *weave, void *entry)
{
    struct meeting *meeting = entry;
    end_round(weave, meeting);
    weave_drop(weave, &meeting->latest);
    weave_drop(weave, &meeting->root);
    vector_fini(&meeting->arrivals);
}

void meetings_init(struct weave *weave)
{
    weave->meetings = weave_book(weave, sizeof(struct meeting), release_meeting);
    weave->meetings.limit /= 8; // each may hold all ranks
}

void meetings_fini(struct weave *weave)
{
    MAP_EACH (entry, &weave->members) {
        struct membership *membership = (struct membership *)entry->value;
        vector_fini(&membership->ranks);
        map_fini(&membership->positions);
        free(membership);
    }
    map_fini(&weave->members);
    map_fini(&weave->rounds);
}

static struct membership *membership_of(struct weave *weave, uint64_t communicator)
{
    struct membership *membership = (struct membership *)map_get(&weave->members, communicator);
    if (membership)
        return membership;
    membership = NEW(struct membership);
    map_put(&weave->members, communicator, (uintptr_t)membership);
    const struct def_communicator *row = &weave->defs->communicators.items[communicator];
    // A size that far more ranks than were recorded would have is not worth the memory.
    if (row->size <= 64 * weave->defs->processes.count)
        members_parse(row->members, row->size, &membership->ranks);
    return membership;
}

const struct id_list *meetings_members(struct weave *weave, uint64_t communicator)
{
    return &membership_of(weave, communicator)->ranks;
}

static enum manner manner_of(const struct weave *weave, const struct mark *mark)
{
    if (mark->kind == MARK_BARRIER || mark->kind == MARK_SETUP)
        return ALL_WAIT;
    if (weave->defs->communicators.items[mark->scope].kind == COMMUNICATOR_INTER)
        return ALL_MAY_WAIT;
    switch (mark->op) {
    case COLLECTIVE_BROADCAST:
    case COLLECTIVE_SCATTER:
    case COLLECTIVE_SCATTERV:
        return ROOT_SENDS;
    case COLLECTIVE_GATHER:
    case COLLECTIVE_GATHERV:
    case COLLECTIVE_REDUCE:
        return mark->peer < RANK_LIMIT ? ROOT_RECEIVES : ALL_WAIT;
    case COLLECTIVE_SCAN:
    case COLLECTIVE_EXSCAN:
        return IN_ORDER;
    case COLLECTIVE_DESTROY:
        return mark->value ? ALL_WAIT : ALL_MAY_WAIT;
    case COLLECTIVE_NEIGHBOUR_ALLGATHER:
    case COLLECTIVE_NEIGHBOUR_ALLTOALL:
        return ALL_MAY_WAIT;
    default:
        return ALL_WAIT;
    }
}

static enum wait_kind kind_of(const struct mark *mark)
{
    if (mark->kind == MARK_BARRIER)
        return WAIT_BARRIER;
    if (mark->kind == MARK_SETUP)
        return mark->flag ? WAIT_FINALIZE : WAIT_INIT;
    switch (mark->op) {
    case COLLECTIVE_BARRIER:
        return mark->value ? WAIT_FENCE : WAIT_BARRIER;
    case COLLECTIVE_CREATE:
    case COLLECTIVE_ALLOCATE:
    case COLLECTIVE_CREATE_AND_ALLOCATE:
        return WAIT_CREATE;
    case COLLECTIVE_DESTROY:
    case COLLECTIVE_DEALLOCATE:
    case COLLECTIVE_DESTROY_AND_DEALLOCATE:
        return WAIT_FREE;
    default:
        return WAIT_ALL_TO_ALL;
    }
}

static size_t size_of(const struct weave *weave, const struct runner *runner,
                      const struct mark *mark)
{
    const struct defs *defs = weave->defs;
    if (mark->kind == MARK_SETUP)
        return defs->processes.items[defs->threads.items[runner->thread].process].ranks;
    return mark->kind == MARK_BARRIER ? 0 : defs->communicators.items[mark->scope].size;
}

// Nobody leaves a barrier before all have arrived. So one that has no sequence takes arrivals
// until its first member leaves, and the next arrival opens the next.
static struct meeting *find_round(struct weave *weave, struct mark *mark)
{
    uint64_t round = mark->key;
    mark->key = map_get(&weave->rounds, round);
    if (mark->key)
        return book_open(&weave->meetings, mark->key);
    mark->key = key_with(round, weave->meetings.uses) | 1;
    struct meeting *meeting = book_open(&weave->meetings, mark->key);
    meeting->round = round;
    map_put(&weave->rounds, round, mark->key);
    return meeting;
}

void meetings_give(struct weave *weave, struct runner *runner, struct mark *mark)
{
    bool is_unnumbered = mark->kind == MARK_BARRIER || (mark->kind == MARK_MEETING && mark->flag);
    if (mark->kind == MARK_MEETING_DONE)
        return;
    if (mark->kind == MARK_SETUP && runner->rank) {
        mark->key = key_with(key_with(runner->rank->job, mark->flag), runner->setups[mark->flag]++);
        if (mark->flag)
            weave_act(weave, runner, ACT_PHASE, 1, 0);
    } else if (runner->is_setup || (is_unnumbered && manner_of(weave, mark) != ALL_WAIT)) {
        mark->key = 0;
        return;
    }
    struct meeting *meeting =
        is_unnumbered ? find_round(weave, mark) : book_open(&weave->meetings, mark->key);
    if (!meeting->arrivals.count) {
        meeting->first = *mark;
        meeting->size = size_of(weave, runner, mark);
    }
    // After each task that it runs inside a barrier, a thread arrives again.
    bool returns = mark->kind == MARK_BARRIER && runner->barrier == mark->key;
    bool blocks = mark->kind != MARK_MEETING_START && manner_of(weave, mark) == ALL_WAIT;
    if (!returns)
        vector_push(&meeting->arrivals, (struct arrival){runner->clock, runner->thread});
    if (mark->kind == MARK_BARRIER)
        runner->barrier = mark->key;
    weave_give(weave, runner, &meeting->latest,
               returns  ? GIVE_RETURN
               : blocks ? GIVE_ARRIVAL
                        : GIVE_LATEST);
    if (runner->rank && manner_of(weave, mark) == ROOT_SENDS && mark->peer == runner->rank->number)
        weave_give(weave, runner, &meeting->root, GIVE_ANEW);
}

// A call that did not wait long is the likeliest to lack a record, so any of those came late.
static uint32_t find_suspect(struct weave *weave, const struct runner *runner,
                             const struct meeting *meeting, const struct id_list *members)
{
    bool of_threads = meeting->first.kind == MARK_BARRIER;
    WEFT_SCOPED(map_fini) struct map seen = {0};
    VECTOR_EACH (arrival, &meeting->arrivals) {
        const struct peer *rank = weave->runners[arrival->thread].rank;
        map_put(&seen, of_threads || !rank ? arrival->thread : rank->number, 1);
    }
    VECTOR_EACH (member, members) {
        if (map_get(&seen, *member))
            continue;
        const struct peer *rank = of_threads ? NULL : weave_peer(weave, runner, *member);
        if (of_threads || (rank && rank->is_thinned))
            return of_threads ? *member : rank->caller;
    }
    return 0;
}

static void miss_absentees(struct weave *weave, const struct runner *runner,
                           struct meeting *meeting, enum wait_kind kind)
{
    const struct mark *first = &meeting->first;
    const struct id_list *members = NULL;
    if (first->kind == MARK_SETUP)
        return;
    if (first->kind == MARK_BARRIER && !first->value) { // its size is not known
        if (runner->household->is_thinned || meeting->arrivals.count == 1 ||
            weave_is_unended(weave, runner))
            weave_miss(weave, kind, 0);
        return;
    }
    if (first->kind == MARK_BARRIER) {
        members = teams_members(weave, first->value);
        meeting->size = members ? members->count : meeting->size;
    }
    if (meeting->arrivals.count >= meeting->size)
        return;
    if (!meeting->suspect && first->kind != MARK_BARRIER)
        members = meetings_members(weave, first->scope);
    if (!meeting->suspect && members)
        meeting->suspect = find_suspect(weave, runner, meeting, members);
    // Without a budget, a collective with nothing to move has simply not waited for them.
    if (meeting->suspect || runner->household->is_thinned || first->op == COLLECTIVE_BARRIER)
        weave_miss(weave, kind, meeting->suspect);
}

static void need_all(struct weave *weave, struct runner *runner, const struct mark *mark,
                     struct meeting *meeting)
{
    struct verdict *verdict = &weave->verdict;
    enum wait_kind kind = kind_of(&meeting->first);
    bool waited = weave_need(weave, runner, &meeting->latest, kind, NEED_ALWAYS);
    miss_absentees(weave, runner, meeting, kind);
    if (mark->kind == MARK_BARRIER) {
        verdict->detail = mark->op;
        verdict->object = mark->scope;
    } else if (kind == WAIT_FENCE) {
        remote_fence(weave, runner, &meeting->first, waited, &meeting->epoch);
    }
    if (mark->kind == MARK_MEETING_DONE)
        return;
    verdict->met = 1 + (verdict->missing ? runner->end : meeting->latest.time);
    verdict->group = mark->kind == MARK_BARRIER ? weave_own_group(weave, runner) : mark->scope;
    if (mark->kind == MARK_MEETING && meeting->left && !verdict->missing &&
        meeting->arrivals.count == meeting->size &&
        meeting->latest.time <= meeting->first_left_at &&
        (kind == WAIT_BARRIER || kind == WAIT_ALL_TO_ALL)) {
        verdict->lag = kind == WAIT_BARRIER ? WAIT_BARRIER_COMPLETION : WAIT_ALL_TO_ALL_COMPLETION;
        verdict->lag_ticks = runner->end - meeting->first_left_at;
    }
}

static void need_lower_ranks(struct weave *weave, const struct runner *runner,
                             const struct meeting *meeting)
{
    struct membership *membership = membership_of(weave, meeting->first.scope);
    for (size_t i = membership->positions.count ? SIZE_MAX : 0; i < membership->ranks.count; i++)
        map_put(&membership->positions, membership->ranks.items[i], i + 1);
    uint64_t own = runner->rank ? map_get(&membership->positions, runner->rank->number) : 0;
    weave->verdict.has_needs = true;
    for (size_t i = meeting->arrivals.count;
         i-- && meeting->arrivals.items[i].time > runner->clock;) {
        struct arrival arrival = meeting->arrivals.items[i];
        const struct peer *rank = weave->runners[arrival.thread].rank;
        if (rank && map_get(&membership->positions, rank->number) < own) {
            weave_need(weave, runner, &(struct point){arrival.time, arrival.thread, 0},
                       WAIT_EARLY_SCAN, NEED_IF_WAITED);
            return;
        }
    }
}

static void need_by_role(struct weave *weave, const struct runner *runner, struct meeting *meeting,
                         enum manner manner)
{
    bool is_root = runner->rank && meeting->first.peer == runner->rank->number;
    if (manner == ROOT_RECEIVES && is_root) {
        weave_need(weave, runner, &meeting->latest, WAIT_EARLY_REDUCE, NEED_ALWAYS);
        miss_absentees(weave, runner, meeting, WAIT_EARLY_REDUCE);
        return;
    }
    if (manner == ROOT_SENDS && !is_root) {
        const struct peer *root = weave_peer(weave, runner, meeting->first.peer);
        weave_need(weave, runner, &meeting->root, WAIT_LATE_BROADCAST, NEED_ALWAYS);
        if (!meeting->root.thread)
            weave_miss(weave, WAIT_LATE_BROADCAST, root && root->is_thinned ? root->caller : 0);
    } else if (manner == IN_ORDER) {
        need_lower_ranks(weave, runner, meeting);
    }
    // A library may also hold up a member whose role does not demand it, as a tree does.
    struct point latest = {meeting->latest.time, meeting->latest.thread, 0};
    weave_need(weave, runner, &latest,
               manner == ALL_MAY_WAIT ? kind_of(&meeting->first) : WAIT_LATE_RECEIVER,
               NEED_IF_LIKELY);
}

void meetings_need(struct weave *weave, struct runner *runner, struct mark *mark)
{
    if (mark->kind == MARK_MEETING_START || (mark->kind == MARK_BARRIER && mark->flag))
        return;
    weave->verdict.starts_phase |=
        mark->kind == MARK_SETUP && !mark->flag && runner->setups[0] == 1;
    struct meeting *meeting = mark->key ? book_find(&weave->meetings, mark->key) : NULL;
    if (!meeting) {
        if (!runner->is_setup)
            weave_miss(weave,
                       runner->rank && runner->rank->is_late ? WAIT_NOT_PAIRED : WAIT_UNKNOWN, 0);
        return;
    }
    enum manner manner = manner_of(weave, &meeting->first);
    if (manner == ALL_WAIT)
        need_all(weave, runner, mark, meeting);
    else
        need_by_role(weave, runner, meeting, manner);
    bool is_closed = mark->kind == MARK_BARRIER || meeting->suspect ||
                     (mark->kind == MARK_MEETING && mark->flag);
    end_round(weave, meeting);
    if (!meeting->left++)
        meeting->first_left_at = runner->end;
    if (meeting->left >= meeting->arrivals.count && (is_closed || meeting->left >= meeting->size))
        book_close(&weave->meetings, meeting);
}
