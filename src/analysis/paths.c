// Call paths, depth first.
#include "analysis/pass.h"

struct branch {
    const struct total_paths *path;
    const char *label;
    uint64_t total, on_workers;
    size_t first_child, children; // a range of the sorted order
    bool has_folded_child;
};

static void merge_by_subject(struct analysis *analysis)
{
    size_t *numbers = memory_zeroed(TABLE_COUNT(analysis->totals, paths) + 1, sizeof *numbers);
    size_t count = 0;
    TABLE_EACH (path, analysis->totals, paths) {
        struct total_paths merged = *path;
        merged.parent = numbers[path->parent];
        merged.region = analysis->subject_ids[path->region];
        numbers[++count] = tables_add(&analysis->by_subject, TABLE_paths, &merged);
    }
    free(numbers);
}

// Once a probe is dropped, what that function calls appears directly under its caller.
static void find_strays(struct analysis *analysis)
{
    const struct total_paths *paths = TABLE_ROWS(analysis->whole, paths);
    TABLE_EACH (path, analysis->whole, paths)
        if (path->parent && subject_of(analysis, paths[path->parent - 1].region)->dropped)
            subject_of(analysis, path->region)->below_dropped = true;
}

static int compare_branches(const void *left, const void *right)
{
    const struct branch *a = *(const struct branch *const *)left;
    const struct branch *b = *(const struct branch *const *)right;
    if (a->path->parent != b->path->parent)
        return a->path->parent < b->path->parent ? -1 : 1;
    if (a->total != b->total)
        return a->total > b->total ? -1 : 1;
    return strcmp(a->label, b->label);
}

// Recurses no deeper than PATH_MAX_DEPTH for each level of nested teams.
static void add_children(struct analysis *analysis, struct branch *const *order,
                         const struct branch *parent, struct path_row above, bool whole)
{
    // A path beside a folded one may have been folded for a while too.
    whole &= !parent->has_folded_child;
    for (size_t i = 0; i < parent->children; i++) {
        const struct branch *branch = order[parent->first_child + i];
        const struct total_paths *path = branch->path;
        const struct subject *subject = &analysis->subjects.items[path->region];
        // What a call that was not traced went on to call lies under its caller instead.
        bool traced =
            whole && subject->row.figures.calls_exact && !subject->row.figures.untraced_calls;
        bool timed = path->calls || branch->total || !path->untimed;
        struct path_row row = {
            .id = analysis->report->paths.count + 1,
            .parent = above.id,
            .depth = above.id ? above.depth + 1 : 0,
            .name = subject->row.name,
            .module = subject->row.at.module,
            .kind = subject->row.kind,
            .label = subject->row.label,
            .calls = path->calls + path->untimed,
            .self_s = timed ? seconds(analysis, path->self) : NAN,
            .total_s = timed ? seconds(analysis, branch->total) : NAN,
            .workers_s = branch->on_workers ? seconds(analysis, branch->on_workers) : NAN,
            .lacks_calls = !traced || (timed && path->untimed),
            .has_strays =
                above.has_strays || (above.self_may_have_dropped && subject->below_dropped),
            .self_may_have_dropped = subject->row.figures.self_may_have_dropped,
            .self_has_dropped = subject->row.figures.self_has_dropped,
            .self_has_untraced = subject->row.figures.self_has_untraced,
            .recursive = path->reentered,
            .calls_back = path->calls_back,
            .folded = !path->region,
        };
        row.exact = !row.lacks_calls && !row.has_strays && !self_may_exceed(&subject->row.figures);
        vector_push(&analysis->report->paths, row);
        add_children(analysis, order, branch, row, traced);
    }
}

void pass_paths(struct analysis *analysis)
{
    find_strays(analysis);
    merge_by_subject(analysis);
    WEFT_SCOPED(memory_drop) uint64_t *on_workers = workers_join_paths(analysis);
    size_t count = TABLE_COUNT(&analysis->by_subject, paths);
    struct branch *branches = memory_zeroed(count + 1, sizeof *branches);
    struct branch **order = memory_zeroed(count, sizeof *order);
    for (size_t number = count; number; number--) {
        struct branch *branch = order[number - 1] = &branches[number];
        branch->path = &TABLE_ROWS(&analysis->by_subject, paths)[number - 1];
        branch->label = analysis->subjects.items[branch->path->region].row.label;
        branch->total += branch->path->self;
        struct branch *parent = &branches[branch->path->parent];
        parent->total += branch->total;
        branch->on_workers += on_workers[number];
        parent->on_workers += branch->on_workers;
        parent->children++;
        parent->has_folded_child |= !branch->path->region;
    }
    qsort(order, count, sizeof *order, compare_branches);
    for (size_t i = count; i--;)
        branches[order[i]->path->parent].first_child = i;
    add_children(analysis, order, &branches[0], (struct path_row){0}, true);
    free(order);
    free(branches);
}
