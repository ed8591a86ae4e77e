// Puts the call paths of a team's workers under the path that forked the team.
//
// A worker's stack starts at the parallel region. The totals do not say which fork each execution
// belongs to, so paths are joined only for a region whose forks all came from one path.
#include "analysis/pass.h"

#define MAX_NESTING 8 // each round joins the teams of one more level

struct forks {
    uint64_t count;
    size_t paths, path; // those below the root that end in the region, and the last of them
};

static bool is_parallel(const struct analysis *analysis, const struct total_paths *path)
{
    return analysis->subjects.items[path->region].region->role == ROLE_PARALLEL;
}

// By path: the new parent of one that moves, or 0. The caller frees it. NULL when none moves.
static size_t *find_moves(const struct analysis *analysis)
{
    const struct total_paths *paths = TABLE_ROWS(&analysis->by_subject, paths);
    size_t count = TABLE_COUNT(&analysis->by_subject, paths), *moves = NULL;
    struct forks *forks = memory_zeroed(analysis->subjects.count, sizeof *forks);
    bool *on_worker = memory_zeroed(count + 1, sizeof *on_worker);
    TABLE_EACH (team, analysis->totals, teams)
        forks[analysis->subject_ids[team->region]].count += team->forks;
    for (size_t number = 1; number <= count; number++) {
        const struct total_paths *path = &paths[number - 1];
        on_worker[number] = path->parent ? on_worker[path->parent] : is_parallel(analysis, path);
        if (path->parent) {
            forks[path->region].paths++;
            forks[path->region].path = number;
        }
    }
    for (size_t number = 1; number <= count; number++) {
        const struct forks *from = &forks[paths[number - 1].region];
        if (paths[number - 1].parent || !on_worker[number] || from->paths != 1 ||
            on_worker[from->path] || paths[from->path - 1].calls != from->count)
            continue;
        moves = moves ? moves : memory_zeroed(count + 1, sizeof *moves);
        moves[number] = paths[from->path - 1].parent;
    }
    free(on_worker);
    free(forks);
    return moves;
}

// Takes over `on_workers`, and returns the same for the new paths.
static uint64_t *move_paths(struct analysis *analysis, const size_t *moves, uint64_t *on_workers)
{
    WEFT_SCOPED(tables_fini) struct tables old = {0};
    old.of[TABLE_paths] = analysis->by_subject.of[TABLE_paths];
    analysis->by_subject.of[TABLE_paths] = (struct table){0};
    size_t count = TABLE_COUNT(&old, paths), *numbers = memory_zeroed(count + 1, sizeof *numbers);
    uint64_t *joined = memory_zeroed(count + 1, sizeof *joined);
    // The paths that stay come first, since a parent must.
    for (int moving = 0; moving <= 1; moving++) {
        for (size_t number = 1; number <= count; number++) {
            struct total_paths path = TABLE_ROWS(&old, paths)[number - 1];
            size_t parent = moves[number] ? moves[number] : path.parent;
            if (numbers[number] || (moves[number] && !moving) || (parent && !numbers[parent]))
                continue;
            path.parent = numbers[parent];
            numbers[number] = tables_add(&analysis->by_subject, TABLE_paths, &path);
            joined[numbers[number]] += moving ? path.self : on_workers[number];
        }
    }
    free(numbers);
    free(on_workers);
    return joined;
}

uint64_t *workers_join_paths(struct analysis *analysis)
{
    uint64_t *on_workers =
        memory_zeroed(TABLE_COUNT(&analysis->by_subject, paths) + 1, sizeof *on_workers);
    bool sees_every_fork = !analysis->scope->threads && !analysis->scope->has_losses;
    for (int round = 0; sees_every_fork && round < MAX_NESTING; round++) {
        WEFT_SCOPED(memory_drop) size_t *moves = find_moves(analysis);
        if (!moves)
            break;
        on_workers = move_paths(analysis, moves, on_workers);
    }
    return on_workers;
}
