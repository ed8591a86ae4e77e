// Call paths, depth first.
#include "analysis/pass.h"

#define NOTABLE_STRAY_SHARE 0.05 // of a function's total

struct branch {
    const struct total_paths *path;
    const char *label;
    struct path_times times;
    double total, total_removed;
    double measured, on_workers;  // the total as it was measured, and the workers' part of that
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

// The traced calls that an untraced function makes appear directly under its caller.
static void find_strays(struct analysis *analysis)
{
    const struct total_paths *paths = TABLE_ROWS(analysis->whole, paths);
    TABLE_EACH (path, analysis->whole, paths) {
        uint32_t caller = path->parent ? analysis->subject_ids[paths[path->parent - 1].region] : 0;
        uint32_t *known = &subject_of(analysis, path->region)->limited_caller;
        if (path->calls && analysis->subjects.items[caller].limited)
            *known = !*known || *known == caller ? caller : UINT32_MAX;
    }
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

struct walk {
    struct analysis *analysis;
    struct branch *const *order;
    double period; // of the samples
};

struct above { // what a path takes over from its parent
    uint64_t id, depth;
    bool whole;  // no path beside it or beside an ancestor was folded
    bool traced; // and every call on the way was traced
    bool has_strays, may_call_untraced;
    bool timed; // every call on the way was traced or summed
};

static void judge_path(const struct walk *walk, const struct branch *branch, struct above above,
                       struct path_row *row)
{
    const struct analysis *analysis = walk->analysis;
    const struct subject *subject = &analysis->subjects.items[branch->path->region];
    const struct figures *flat = &subject->row.figures;
    const struct path_times *times = &branch->times;
    bool sampled = subject->correction.weight > 0;
    bool made_up_for = sampled && flat->total_verdict.accuracy == ACCURACY_ESTIMATE;
    bool summed = flat->summed_calls && flat->all_timed && above.timed;
    bool may_lack = !row->folded && row->lacks_calls && !((made_up_for || summed) && above.whole);
    bool mostly_sampled = made_up_for && times->inflow > branch->total / 2;
    bool may_exceed = mostly_sampled ? above.has_strays : row->has_strays;
    // Its traced callees lie under its caller.
    bool lost_callees =
        subject->correction.above * analysis->tick_s > NOTABLE_STRAY_SHARE * flat->total_s;
    double share = ratio(times->self * analysis->tick_s, flat->self_s);
    double lent = times->lent * (1 - fmin(ratio(times->lent, (double)branch->path->self), 1));
    double floor = sampled || times->lent > 0 ? walk->period : 0;
    row->self_verdict =
        verdict_on(analysis, times->self,
                   (struct doubts){.variance = (times->borrowed + lent + floor) * walk->period,
                                   .doubt = share * subject->correction.self_doubt +
                                            (double)branch->path->doubt,
                                   .excess = share * subject->correction.excess,
                                   .removed = times->removed,
                                   .may_lack = may_lack,
                                   .sampled = subject->switched_unseen,
                                   .untraced = subject->untraced_inside,
                                   .may_exceed = may_exceed});
    row->total_verdict = verdict_on(
        analysis, branch->total,
        (struct doubts){.variance = (times->inflow + (sampled ? walk->period : 0)) * walk->period,
                        .doubt = summed ? (double)branch->path->doubt : 0,
                        .removed = branch->total_removed,
                        .sampled = subject->switched_unseen,
                        .may_lack = may_lack || (lost_callees && mostly_sampled),
                        .may_exceed = may_exceed});
    row->exact = !row->lacks_calls && row->self_verdict.accuracy == ACCURACY_EXACT &&
                 row->total_verdict.accuracy == ACCURACY_EXACT;
}

// Recurses no deeper than PATH_MAX_DEPTH for each level of nested teams.
static void add_children(const struct walk *walk, const struct branch *parent, struct above above)
{
    struct analysis *analysis = walk->analysis;
    // A path beside a folded one may have been folded for a while too.
    above.whole &= !parent->has_folded_child;
    for (size_t i = 0; i < parent->children; i++) {
        const struct branch *branch = walk->order[parent->first_child + i];
        const struct total_paths *path = branch->path;
        const struct subject *subject = &analysis->subjects.items[path->region];
        const struct correction *correction = &subject->correction;
        if (analysis->helpers.count && !path->parent && !path->calls && !path->untimed &&
            !branch->children && !(branch->total > 0))
            continue; // only helpers came this way
        // What a call that was not traced went on to call lies under its caller instead.
        bool traced = above.whole && above.traced && subject->row.figures.calls_exact &&
                      !subject->row.figures.untraced_calls && !(correction->weight > 0);
        bool timed = path->calls || branch->total > 0 || !path->untimed;
        struct path_row row = {
            .id = analysis->report->paths.count + 1,
            .parent = above.id,
            .depth = above.id ? above.depth + 1 : 0,
            .name = subject->row.name,
            .module = subject->row.at.module,
            .kind = subject->row.kind,
            .label = subject->row.label,
            .calls = path->calls + path->untimed,
            .self_s = timed ? branch->times.self * analysis->tick_s : NAN,
            .total_s = timed ? branch->total * analysis->tick_s : NAN,
            .workers_s = branch->on_workers > 0 ? ratio(branch->on_workers, branch->measured) *
                                                      branch->total * analysis->tick_s
                                                : NAN,
            .sampled_s = path->borrowed ? branch->times.borrowed * analysis->tick_s : NAN,
            .lacks_calls = !traced || (timed && path->untimed),
            .has_strays = above.has_strays ||
                          (above.may_call_untraced && path->calls && subject->limited_caller &&
                           subject->limited_caller != parent->path->region),
            .self_has_untraced = subject->row.figures.self_has_untraced,
            .recursive = path->reentered,
            .calls_back = path->calls_back,
            .folded = !path->region,
        };
        judge_path(walk, branch, above, &row);
        vector_push(&analysis->report->paths, row);
        // Samples put an untraced call in its true place.
        bool strays_below = correction->weight > 0 ? above.has_strays : row.has_strays;
        add_children(
            walk, branch,
            (struct above){row.id, row.depth, above.whole, traced, strays_below,
                           correction->lent + correction->excess + correction->self_doubt > 0,
                           above.timed && (traced || (subject->row.figures.summed_calls &&
                                                      subject->row.figures.all_timed))});
    }
}

static double mean_period(const struct analysis *analysis)
{
    double elapsed = 0, samples = 0;
    TABLE_EACH (row, analysis->measured, owners) {
        elapsed += (double)row->elapsed;
        samples += (double)row->samples;
    }
    return ratio(elapsed, samples);
}

void pass_paths(struct analysis *analysis)
{
    find_strays(analysis);
    merge_by_subject(analysis);
    WEFT_SCOPED(memory_drop) uint64_t *on_workers = workers_join_paths(analysis);
    WEFT_SCOPED(memory_drop) struct path_times *times = corrections_of_paths(analysis);
    size_t count = TABLE_COUNT(&analysis->by_subject, paths);
    struct branch *branches = memory_zeroed(count + 1, sizeof *branches);
    struct branch **order = memory_zeroed(count, sizeof *order);
    for (size_t number = count; number; number--) {
        struct branch *branch = order[number - 1] = &branches[number];
        branch->path = &TABLE_ROWS(&analysis->by_subject, paths)[number - 1];
        branch->label = analysis->subjects.items[branch->path->region].row.label;
        branch->times = times[number];
        branch->total += times[number].self;
        branch->total_removed += times[number].removed;
        struct branch *parent = &branches[branch->path->parent];
        parent->total += branch->total;
        parent->total_removed += branch->total_removed;
        branch->measured += (double)branch->path->self;
        branch->on_workers += (double)on_workers[number];
        parent->measured += branch->measured;
        parent->on_workers += branch->on_workers;
        parent->children++;
        parent->has_folded_child |= !branch->path->region;
    }
    qsort(order, count, sizeof *order, compare_branches);
    for (size_t i = count; i--;)
        branches[order[i]->path->parent].first_child = i;
    add_children(&(struct walk){analysis, order, mean_period(analysis)}, &branches[0],
                 (struct above){.whole = true, .traced = true, .timed = true});
    free(order);
    free(branches);
}
