// Collectives that wait for more of their members.
#include "trace/match/state.h"

struct scope {        // a window or a communicator
    struct map seats; // rank -> the highest sequence seen from it
    uint64_t size;
    uint64_t passed; // in a sweep: every member has reached this sequence
    bool in_use;
};

struct group {
    struct match_collective collective;
    VECTOR(struct match_member) members;
    struct scope *scope;
    uint64_t came, overtaken_since;
};

static int compare_members(const void *left, const void *right)
{
    const struct match_member *a = left, *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static void report(const struct matcher *matcher, struct match_collective collective,
                   struct match_member *members, size_t count)
{
    qsort(members, count, sizeof *members, compare_members);
    collective.members = members;
    collective.count = count;
    collective.whole = count == collective.size && members[count - 1].rank < RANK_LIMIT;
    for (size_t i = 1; i < count; i++)
        collective.whole &= members[i].rank != members[i - 1].rank;
    if (matcher->listener.collective)
        matcher->listener.collective(matcher->listener.state, &collective);
}

static void close_group(struct matcher *matcher, struct group *group)
{
    report(matcher, group->collective, group->members.items, group->members.count);
    matcher->members -= group->members.count;
    vector_fini(&group->members);
    free(group);
}

static struct scope *take_seat(struct matcher *matcher, const struct match_collective *collective,
                               uint32_t rank)
{
    uint64_t key = (uint64_t)collective->window << 32 | collective->communicator;
    struct scope *scope = map_pointer(&matcher->scopes, key);
    if (!scope) {
        scope = NEW(struct scope);
        scope->size = collective->size;
        map_put(&matcher->scopes, key, (uintptr_t)scope);
    }
    uint64_t highest = map_get(&scope->seats, rank);
    matcher->seats += !highest;
    if (collective->sequence > highest)
        map_put(&scope->seats, rank, collective->sequence);
    return scope;
}

void collectives_add(struct matcher *matcher, const struct origin *origin,
                     const struct record_COLLECTIVE *record)
{
    const struct defs *defs = matcher->defs;
    uint64_t communicator = record->communicator ? record->communicator
                                                 : defs->windows.items[record->window].communicator;
    struct match_collective collective = {.communicator = (uint32_t)communicator,
                                          .window = (uint32_t)record->window,
                                          .sequence = record->sequence,
                                          .operation = record->operation,
                                          .level = record->level,
                                          .inner = record->inner != 0,
                                          .size = defs->communicators.items[communicator].size};
    struct match_member member = {origin->call,
                                  origin->rank ? origin->rank->number : PEER_NONE,
                                  record->root <= UINT32_MAX ? (uint32_t)record->root : PEER_NONE,
                                  record->sent,
                                  record->received,
                                  record->request,
                                  record->operation};
    if (!origin->rank || !record->sequence || collective.size < 2) {
        report(matcher, collective, &member, 1);
        return;
    }
    struct scope *scope = take_seat(matcher, &collective, member.rank);
    uint64_t key = KEY_OF(record->window, communicator, record->sequence);
    struct group *group = map_pointer(&matcher->groups, key);
    if (!group) {
        group = NEW(struct group);
        *group = (struct group){collective, .scope = scope, .came = matcher->now};
        map_put(&matcher->groups, key, (uintptr_t)group);
    }
    vector_push(&group->members, member);
    matcher->members++;
    if (group->members.count == collective.size) {
        map_remove(&matcher->groups, key);
        close_group(matcher, group);
    }
}

static void survey_scope(struct scope *scope)
{
    scope->in_use = false;
    scope->passed = scope->seats.count >= scope->size ? UINT64_MAX : 0;
    MAP_EACH (seat, &scope->seats)
        scope->passed = seat->value < scope->passed ? seat->value : scope->passed;
}

static void drop_idle_scopes(struct matcher *matcher)
{
    struct map kept = {0};
    MAP_EACH (entry, &matcher->scopes) {
        struct scope *scope = (struct scope *)entry->value;
        if (scope->in_use) {
            map_put(&kept, entry->key, entry->value);
        } else {
            matcher->seats -= scope->seats.count;
            map_fini(&scope->seats);
            free(scope);
        }
    }
    map_fini(&matcher->scopes);
    matcher->scopes = kept;
}

uint64_t collectives_sweep(struct matcher *matcher, struct sweep sweep)
{
    MAP_EACH (entry, &matcher->scopes)
        survey_scope((struct scope *)entry->value);
    struct map kept = {0};
    uint64_t oldest = UINT64_MAX;
    MAP_EACH (entry, &matcher->groups) {
        struct group *group = (struct group *)entry->value;
        bool overtaken = group->scope->passed >= group->collective.sequence;
        if (sweep.final || group->came < sweep.forced_before ||
            grace_is_over(matcher, overtaken, &group->overtaken_since)) {
            close_group(matcher, group);
            continue;
        }
        map_put(&kept, entry->key, entry->value);
        group->scope->in_use = true;
        oldest = group->came < oldest ? group->came : oldest;
    }
    map_fini(&matcher->groups);
    matcher->groups = kept;
    drop_idle_scopes(matcher);
    return oldest;
}
