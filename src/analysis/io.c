// Calls that transfer or wait for data.
#include "analysis/pass.h"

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
    for (size_t id = 1; id < analysis->subjects.count; id++) {
        const struct subject *subject = &analysis->subjects.items[id];
        const struct figures *figures = &subject->row.figures;
        const struct total_io *io = TABLE_FIND(&analysis->by_subject, io, 0, id);
        if (!subject->seen || (!io && subject->row.state_id != STATE_IO))
            continue;
        struct io_row row = {.name = subject->row.name,
                             .calls = figures->calls,
                             .calls_exact = figures->calls_exact,
                             .exact = figures->all_timed,
                             .total_s = figures->total_s,
                             .coverage = figures->time_coverage};
        if (figures->untraced_s > 0)
            row.total_s = fmax(row.total_s, 0) + figures->untraced_s;
        if (io) {
            row.reads = io->reads;
            row.read_bytes = io->read_bytes;
            row.writes = io->writes;
            row.written_bytes = io->written_bytes;
        }
        vector_push(&analysis->report->io, row);
    }
    vector_sort(&analysis->report->io, compare_calls);
}
