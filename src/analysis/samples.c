// The sampled profile, by function and by source line.
#include "analysis/pass.h"

// Half the width of a 95% interval, for a share of the samples. Two made-up samples on each side
// (Agresti and Coull) keep it honest for shares near 0 and 1.
static double share_error(uint64_t count, uint64_t all)
{
    double n = (double)all + 4, share = fmin(((double)count + 2) / n, 1);
    return Z_95 * sqrt(share * (1 - share) / n);
}

static struct sampled_time estimate(const struct sampling_row *all, uint64_t count, double time_s)
{
    return (struct sampled_time){count, time_s, time_s / all->sampled_s,
                                 share_error(count, all->samples)};
}

static int by_self_time(const void *left, const void *right)
{
    const struct sample_row *a = left, *b = right;
    int sign = compare_descending(a->self.time_s, b->self.time_s);
    sign = sign ? sign : compare_descending(a->total.time_s, b->total.time_s);
    sign = sign ? sign : compare_texts(a->name, b->name);
    return sign ? sign : compare_descending((double)b->at.line, (double)a->at.line);
}

static void sum_up(struct analysis *analysis)
{
    struct report *report = analysis->report;
    struct sampling_row *all = &report->sampling;
    TABLE_EACH (row, analysis->totals, samples) {
        all->samples += row->self_count;
        all->cut_stacks += row->cut_count;
        all->sampled_s += seconds(analysis, row->self);
    }
    // A thread that spins in a wait is sampled too, but that covers none of its running time.
    double running = 0, covered = 0;
    TABLE_EACH (thread, analysis->measured, threads)
        running += (double)thread->running;
    TABLE_EACH (row, analysis->measured, owners)
        if (analysis->defs->regions.items[row->region].state == STATE_RUNNING)
            covered += (double)row->shared;
    all->coverage = running > covered ? covered / running : 1;
}

static struct sample_row describe(const struct analysis *analysis, uint64_t region)
{
    const struct subject *subject = subject_of(analysis, region);
    if (!region)
        return (struct sample_row){.name = "(unknown code)"};
    if (subject->region->model == MODEL_TOOL)
        return (struct sample_row){.name = "(Weft)"};
    return (struct sample_row){
        .name = subject->row.name, .at = subject->row.at, .limited = subject->limited};
}

static void add_functions(struct analysis *analysis)
{
    struct report *report = analysis->report;
    WEFT_SCOPED(tables_fini) struct tables merged = {0};
    TABLE_EACH (row, analysis->totals, samples) {
        struct total_samples moved = *row;
        moved.region =
            (uint64_t)(subject_of(analysis, row->region)->region - analysis->defs->regions.items);
        tables_add(&merged, TABLE_samples, &moved);
    }
    const struct sampling_row *all = &report->sampling;
    TABLE_EACH (sums, &merged, samples) {
        struct sample_row row = describe(analysis, sums->region);
        row.self = estimate(all, sums->self_count, seconds(analysis, sums->self));
        // Overloads share a row, and one may call another.
        row.total =
            estimate(all, sums->total_count < all->samples ? sums->total_count : all->samples,
                     fmin(seconds(analysis, sums->total), all->sampled_s));
        vector_push(&report->sampled_functions, row);
    }
    vector_sort(&report->sampled_functions, by_self_time);
}

static int by_line(const void *left, const void *right)
{
    const struct sample_row *a = left, *b = right;
    int sign = compare_descending((double)a->at.line, (double)b->at.line);
    sign = sign ? sign : compare_texts(a->at.file, b->at.file);
    return sign ? sign : compare_texts(a->name, b->name);
}

static void add_lines(struct analysis *analysis)
{
    struct report *report = analysis->report;
    TABLE_EACH (site, analysis->totals, sample_sites) {
        struct sample_row row = describe(analysis, site->region);
        row.at = location_of(analysis->defs, site->site);
        row.self = (struct sampled_time){site->count, seconds(analysis, site->self), 0, 0};
        if (row.at.file && row.at.line)
            vector_push(&report->sampled_lines, row);
    }
    vector_sort(&report->sampled_lines, by_line);
    size_t kept = 0;
    VECTOR_EACH (row, &report->sampled_lines) {
        struct sample_row *lines = report->sampled_lines.items;
        struct sampled_time sum = row->self;
        if (kept && !by_line(&lines[kept - 1], row)) {
            sum.samples += lines[kept - 1].self.samples;
            sum.time_s += lines[kept - 1].self.time_s;
        } else {
            lines[kept++] = *row;
        }
        lines[kept - 1].self = estimate(&report->sampling, sum.samples, sum.time_s);
    }
    report->sampled_lines.count = kept;
    vector_sort(&report->sampled_lines, by_self_time);
}

void pass_samples(struct analysis *analysis)
{
    sum_up(analysis);
    if (!analysis->report->sampling.samples || !(analysis->report->sampling.sampled_s > 0))
        return;
    add_functions(analysis);
    add_lines(analysis);
}
