// Parallel regions, and the work that is shared out in them.
#include "totals/estimate.h"
#include "totals/turns.h"

#define CONSTRUCT_SEARCH_DEPTH 64 // a construct is never far above a record that belongs to it
#define SEAT_LIMIT (1u << SEAT_BITS)

// The depth of the innermost open region whose role is in the range, or 0.
static size_t find_construct(const struct tally *tally, enum region_role first,
                             enum region_role last)
{
    size_t top = tally->strand->frames.count - 1;
    for (size_t depth = top; depth && top - depth < CONSTRUCT_SEARCH_DEPTH; depth--) {
        uint64_t role = tally->defs->regions.items[strand_region(tally->strand, depth)].role;
        if (role >= first && role <= last)
            return depth;
    }
    return 0;
}

static struct span *find_team(const struct strand *strand, uint64_t team)
{
    for (size_t i = strand->spans.count; i--;)
        if (strand->spans.items[i].kind == SPAN_TEAM && strand->spans.items[i].team == team)
            return &strand->spans.items[i];
    return NULL;
}

static struct span *open_team(const struct tally *tally, uint64_t team)
{
    size_t depth = find_construct(tally, ROLE_PARALLEL, ROLE_PARALLEL);
    struct span *span = find_team(tally->strand, team);
    if (!depth || (span && span->depth == depth))
        return depth ? span : NULL;
    span = span_open(tally, SPAN_TEAM, depth);
    if (span) {
        span->team = team;
        span->region = strand_region(tally->strand, depth);
        span->began = tally->strand->frames.items[depth].entered;
    }
    return span;
}

static uint32_t outer_region(const struct strand *strand, const struct span *span)
{
    while (span > strand->spans.items)
        if ((--span)->kind == SPAN_TEAM)
            return span->region;
    return 0;
}

// Whether the thread is in an outer execution of the same region, which has this time already.
static bool is_recursive(const struct strand *strand, const struct span *span)
{
    for (const struct span *outer = strand->spans.items; outer < span; outer++)
        if (outer->kind == SPAN_TEAM && outer->region == span->region)
            return true;
    return false;
}

static void leave_seat(const struct tally *tally, const struct span *span)
{
    if (!span->seat)
        return;
    uint64_t ticks[STATE_LIMIT] = {0};
    if (!is_recursive(tally->strand, span))
        for (size_t state = 0; state < STATE_LIMIT; state++)
            ticks[state] = tally->strand->states[state] - span->states[state];
    struct total_members member = {span->seat, span->region, !span->carried, STATES_FROM(ticks)};
    tables_add(tally->tables, TABLE_members, &member);
}

static void take_seat(const struct tally *tally, const struct record_TEAM_BEGIN *record)
{
    struct span *span = open_team(tally, record->team);
    if (!span || record->size >= SEAT_LIMIT || record->index >= record->size)
        return;
    leave_seat(tally, span);
    span->seat = (uint32_t)(record->size << SEAT_BITS | record->index);
    memcpy(span->states, tally->strand->states, sizeof span->states);
}

void teams_end_span(const struct tally *tally, const struct span *span)
{
    leave_seat(tally, span);
    if (!span->forked)
        return;
    uint64_t ticks = strand_clock(tally->strand) - span->began;
    struct total_teams team = {outer_region(tally->strand, span), span->region, !span->carried,
                               is_recursive(tally->strand, span) ? 0 : ticks, ticks};
    tables_add(tally->tables, TABLE_teams, &team);
}

static uint64_t team_key(uint64_t region)
{
    return UINT64_C(1) << 32 | region;
}

static void see_teams(const struct tally *tally, uint64_t region, uint64_t forks, double ticks)
{
    turns_see(tally, region_group(tally, region), UNSEEN_TEAMS, region, forks, (double)forks);
    turns_see(tally, region_group(tally, region), UNSEEN_TEAM_TICKS, region, forks, ticks);
}

static void join_team(const struct tally *tally, const struct span *span)
{
    struct strand *strand = tally->strand;
    if (!span || !span->forked || span->carried || is_recursive(strand, span))
        return;
    sampled_add(strand, team_key(span->region), span->began, true);
    if (turns_are_in_since(strand, region_group(tally, span->region), span->began))
        see_teams(tally, span->region, 1, (double)(strand_clock(strand) - span->began));
}

void teams_add_untraced(const struct tally *tally, const struct record_UNTRACED *record)
{
    if (!record->region || tally->defs->regions.items[record->region].role != ROLE_PARALLEL)
        return;
    turns_see(tally, region_group(tally, record->region), UNSEEN_FORKS, record->region,
              record->calls, (double)record->calls);
    struct estimate wall;
    if (!sampled_estimate(tally->strand, team_key(record->region), record->calls, &wall))
        return;
    tables_add(
        tally->tables, TABLE_untraced_teams,
        &(struct total_untraced_teams){0, record->region, record->calls, wall.sum, wall.variance});
    see_teams(tally, record->region, record->calls, wall.sum);
}

static struct total_work *work_row(const struct tally *tally)
{
    size_t depth = find_construct(tally, ROLE_PARALLEL, ROLE_LIMIT);
    return TABLE_ROW(tally->tables, work, 0, strand_region(tally->strand, depth));
}

void teams_add_record(const struct tally *tally, const struct event_batch *batch,
                      const struct event *event)
{
    struct strand *strand = tally->strand;
    switch (event->kind) {
    case EVENT_TEAM_FORK: {
        struct span *span = open_team(tally, EVENT_FIELDS(batch, event, TEAM_FORK)->team);
        if (!span)
            break;
        span->forked = true;
        turns_see(tally, region_group(tally, span->region), UNSEEN_FORKS, span->region, 1, 1);
        break;
    }
    case EVENT_TEAM_JOIN:
        join_team(tally, find_team(strand, EVENT_FIELDS(batch, event, TEAM_JOIN)->team));
        break;
    case EVENT_TEAM_BEGIN:
        take_seat(tally, EVENT_FIELDS(batch, event, TEAM_BEGIN));
        break;
    case EVENT_TEAM_END: {
        struct span *span = find_team(strand, EVENT_FIELDS(batch, event, TEAM_END)->team);
        if (span) {
            leave_seat(tally, span);
            span->seat = 0;
        }
        break;
    }
    case EVENT_WORK_CHUNK: {
        const struct record_WORK_CHUNK *chunk = EVENT_FIELDS(batch, event, WORK_CHUNK);
        struct total_work *work = work_row(tally);
        uint64_t length = chunk->end - chunk->first; // a loop may count down, or through zero
        work->chunks++;
        work->iterations += length > INT64_MAX ? -length : length;
        break;
    }
    case EVENT_TASK_CREATE:
        strand->task_site = (uint32_t)EVENT_FIELDS(batch, event, TASK_CREATE)->site;
        TABLE_ROW(tally->tables, tasks, 0, strand->task_site)->created++;
        break;
    case EVENT_TASK_DEPEND:
        TABLE_ROW(tally->tables, tasks, 0, strand->task_site)->dependences++;
        break;
    case EVENT_TASK_BEGIN:
        work_row(tally)->tasks++;
        break;
    default:
        break;
    }
}
