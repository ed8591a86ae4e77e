// Calls that transfer or wait for data.
#include "analysis/gaps.h"

struct sums {       // of one subject
    uint64_t ticks; // in calls that were traced or added up
    struct estimate unseen_ticks, unseen_read, unseen_written;
    bool had_gaps;
};

static struct sums *sums_by_subject(const struct analysis *analysis)
{
    WEFT_SCOPED(gaps_fini) struct gaps gaps = {0};
    gaps_init(&gaps, analysis);
    struct sums *all = memory_zeroed(analysis->subjects.count, sizeof *all);
    TABLE_EACH (row, analysis->totals, profile)
        all[analysis->subject_ids[row->region]].ticks += row->total + row->brief;
    for (size_t region = 1; region < analysis->defs->regions.count; region++) {
        struct sums *sums = &all[analysis->subject_ids[region]];
        if (!(gaps.any >> analysis->defs->regions.items[region].group % GROUP_LIMIT & 1))
            continue;
        sums->had_gaps = true;
        gaps_add_unseen(analysis, &gaps, UNSEEN_CALL_TICKS, region, &sums->unseen_ticks);
        gaps_add_unseen(analysis, &gaps, UNSEEN_READ_BYTES, region, &sums->unseen_read);
        gaps_add_unseen(analysis, &gaps, UNSEEN_WRITTEN_BYTES, region, &sums->unseen_written);
    }
    return all;
}

static int compare_calls(const void *left, const void *right)
{
    const struct io_row *a = left, *b = right;
    int sign = compare_descending(a->total_s, b->total_s);
    return sign ? sign : strcmp(a->name, b->name);
}

void pass_io(struct analysis *analysis)
{
    TABLE_EACH (io, analysis->totals, io) {
        struct total_io merged = *io;
        merged.thread = 0;
        merged.region = analysis->subject_ids[io->region];
        tables_add(&analysis->by_subject, TABLE_io, &merged);
    }
    WEFT_SCOPED(memory_drop) struct sums *all = sums_by_subject(analysis);
    for (size_t id = 1; id < analysis->subjects.count; id++) {
        const struct subject *subject = &analysis->subjects.items[id];
        const struct figures *figures = &subject->row.figures;
        const struct total_io *io = TABLE_FIND(&analysis->by_subject, io, 0, id);
        if (!subject->seen || (!io && subject->row.state_id != STATE_IO))
            continue;
        const struct sums *sums = &all[id];
        struct io_row row = {
            .name = subject->row.name,
            .calls = figures->calls,
            .calls_exact = figures->calls_exact,
            .exact = figures->all_timed && !figures->summed_calls,
            .sums_exact = figures->calls_exact && !sums->had_gaps,
            .total_s = sums->ticks
                           ? seconds(analysis, estimated_count(sums->ticks, sums->unseen_ticks))
                           : figures->total_s,
            .total_error_s = estimate_error(sums->unseen_ticks) * analysis->tick_s,
            .read_bytes_error = estimate_error(sums->unseen_read),
            .written_bytes_error = estimate_error(sums->unseen_written),
            .coverage = figures->time_coverage};
        if (io) {
            row.reads = io->reads;
            row.read_bytes = estimated_count(io->read_bytes, sums->unseen_read);
            row.writes = io->writes;
            row.written_bytes = estimated_count(io->written_bytes, sums->unseen_written);
        }
        vector_push(&analysis->report->io, row);
    }
    vector_sort(&analysis->report->io, compare_calls);
}
