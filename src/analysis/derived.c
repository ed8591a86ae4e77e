// Carries the corrections of the flat profile into the tables that hold the same time again: what
// functions gained from the regions in their code, and teams.
#include "analysis/pass.h"

struct hosts { // for each inline region, the rows of the callers table that have it as the callee
    size_t *first, *next;
};

static struct total_profile *host_row(struct analysis *analysis, uint64_t thread, size_t edge)
{
    uint64_t caller = TABLE_ROWS(analysis->measured, callers)[edge - 1].caller;
    const struct total_profile *row = TABLE_FIND(&analysis->corrected, profile, thread, caller);
    return row && row->gained ? TABLE_ROW(&analysis->corrected, profile, thread, caller) : NULL;
}

// The totals do not say how much each function gained from the region, only how much it did in all.
static void correct_hosts(struct analysis *analysis, const struct hosts *hosts, size_t index)
{
    struct total_profile *rows = TABLE_ROWS(&analysis->corrected, profile), *row = &rows[index];
    const struct total_profile *measured = &TABLE_ROWS(analysis->measured, profile)[index];
    double given_share = fmin((double)measured->given / (double)measured->self, 1), gained = 0;
    uint64_t given = ticks_from((double)row->self * given_share);
    uint64_t owed = row->given > given ? row->given - given : 0;
    for (size_t edge = hosts->first[row->region]; edge; edge = hosts->next[edge]) {
        const struct total_profile *host = host_row(analysis, row->thread, edge);
        gained += host ? (double)host->gained : 0;
    }
    struct correction passed = analysis->corrections[index];
    passed.total_removed = 0;
    passed.unseen = (struct call_estimate){0};
    uint64_t left = owed;
    for (size_t edge = hosts->first[row->region]; edge; edge = hosts->next[edge]) {
        struct total_profile *host = host_row(analysis, row->thread, edge);
        if (!host)
            continue;
        double share = (double)host->gained / gained;
        uint64_t part = ticks_from(ceil((double)owed * share));
        part = part < left ? part : left;
        part = part < host->gained ? part : host->gained;
        host->gained -= part;
        left -= part;
        correction_add(&analysis->corrections[host - rows], &passed, share * given_share);
    }
    row->given -= owed - left;
}

static void correct_gains(struct analysis *analysis)
{
    const struct tables *measured = analysis->measured;
    struct hosts hosts = {memory_zeroed(analysis->defs->regions.count, sizeof *hosts.first),
                          memory_zeroed(TABLE_COUNT(measured, callers) + 1, sizeof *hosts.next)};
    for (size_t edge = 1; edge <= TABLE_COUNT(measured, callers); edge++) {
        uint64_t callee = TABLE_ROWS(measured, callers)[edge - 1].callee;
        hosts.next[edge] = hosts.first[callee];
        hosts.first[callee] = edge;
    }
    for (size_t i = 0; i < TABLE_COUNT(measured, profile); i++)
        if (TABLE_ROWS(measured, profile)[i].given && TABLE_ROWS(measured, profile)[i].self)
            correct_hosts(analysis, &hosts, i);
    free(hosts.first);
    free(hosts.next);
}

// Each execution and each member loses the share that the region's total did.
static void correct_teams(struct analysis *analysis)
{
    struct tables *tables = &analysis->corrected;
    struct {
        double removed, measured;
    } *sums = memory_zeroed(analysis->defs->regions.count, sizeof *sums);
    for (size_t i = 0; i < TABLE_COUNT(analysis->measured, profile); i++) {
        const struct total_profile *row = &TABLE_ROWS(analysis->measured, profile)[i];
        sums[row->region].removed += analysis->corrections[i].total_removed;
        sums[row->region].measured += (double)row->total;
    }
    for (size_t i = 0; i < TABLE_COUNT(tables, teams); i++) {
        struct total_teams *team = &TABLE_ROWS(tables, teams)[i];
        double share = fmin(ratio(sums[team->region].removed, sums[team->region].measured), 1);
        team->wall -= ticks_from((double)team->wall * share);
        team->wall_max -= ticks_from((double)team->wall_max * share);
    }
    for (size_t i = 0; i < TABLE_COUNT(tables, members); i++) {
        struct total_members *member = &TABLE_ROWS(tables, members)[i];
        double share = fmin(ratio(sums[member->region].removed, sums[member->region].measured), 1);
        uint64_t states[] = STATES_OF(member);
        for (size_t state = 0; state < STATE_TOOL; state++) {
            uint64_t removed = ticks_from((double)states[state] * share);
            states[state] -= removed;
            states[STATE_TOOL] += removed;
        }
        *member = (struct total_members){member->seat, member->region, member->count,
                                         STATES_FROM(states)};
    }
    free(sums);
}

void corrections_pass_on(struct analysis *analysis)
{
    // Call paths keep regions apart from the functions around them.
    for (size_t i = 0; i < TABLE_COUNT(&analysis->corrected, profile); i++) {
        const struct correction *correction = &analysis->corrections[i];
        const struct total_profile *row = &TABLE_ROWS(&analysis->corrected, profile)[i];
        struct path_amounts *amounts = &subject_of(analysis, row->region)->for_paths;
        amounts->measured +=
            (double)row->self + correction->self_removed + correction->lent - correction->borrowed;
        amounts->moved += (double)row->self + correction->self_removed;
        amounts->lent += correction->lent;
        amounts->traced += correction->traced_removed;
        amounts->diffuse += correction->self_removed - correction->traced_removed;
    }
    correct_gains(analysis);
    correct_teams(analysis);
}
