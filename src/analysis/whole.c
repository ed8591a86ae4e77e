#include "analysis/whole.h"

#include "totals/unseen.h"
#include "trace/trace.h"

union cell {
    uint64_t count;
    double real;
};

struct moving { // one part's totals
    const struct trace *trace;
    size_t index;
    struct trace_part part;
    struct tables *into;
};

static uint64_t whole_ticks(double ticks)
{
    return (uint64_t)fmin(ticks + 0.5, 0x1p63);
}

static uint64_t move_cell(const struct moving *moving, enum column_kind kind, union cell cell)
{
    double scale = moving->part.tick_scale;
    switch (kind) {
    case MERGE_TICKS:
    case MERGE_LONGEST:
        return scale == 1 ? cell.count : whole_ticks((double)cell.count * scale);
    case MERGE_FIRST:
        return trace_part_time(moving->trace, moving->index, cell.count);
    case MERGE_LAST:
        return cell.count ? trace_part_time(moving->trace, moving->index, cell.count) : 0;
    case MERGE_REAL_TICKS:
        return (union cell){.real = cell.real * scale}.count;
    case MERGE_REAL_SQUARES:
        return (union cell){.real = cell.real * scale * scale}.count;
    default:
        return column_defs_table(kind) ? moving->part.ids[column_defs_table(kind)][cell.count]
                                       : cell.count;
    }
}

// In these three tables the key says whether a row is of times.
static void scale_unseen(const struct moving *moving, struct total_unseen_regions *row)
{
    double scale = unseen_is_ticks(row->what & 0xff) ? moving->part.tick_scale : 1;
    row->sum *= scale;
    row->variance *= scale * scale;
}

// A bucket is shared among those of its width that it now overlaps.
static void add_bucket(const struct moving *moving, const struct total_timeline *row)
{
    if (row->shift >= 62 || row->bucket >= (UINT64_C(1) << (62 - row->shift)) - 1)
        return;
    uint64_t own_end = (row->bucket + 1) << row->shift, run_end = defs_run(moving->part.defs)->end;
    uint64_t begin = trace_part_time(moving->trace, moving->index, row->bucket << row->shift);
    uint64_t end =
        trace_part_time(moving->trace, moving->index, own_end < run_end ? own_end : run_end);
    end = end > begin ? end : begin + 1;
    uint64_t shift = row->shift;
    while ((end - begin) >> shift > 4 || end >> shift > UINT32_MAX)
        shift++;
    for (uint64_t bucket = begin >> shift; bucket <= (end - 1) >> shift; bucket++) {
        double low = fmax((double)(bucket << shift), (double)begin);
        double high = fmin((double)((bucket + 1) << shift), (double)end);
        double share = fmax(high - low, 0) / (double)(end - begin);
        tables_add(moving->into, TABLE_timeline,
                   &(struct total_timeline){shift, bucket,
                                            whole_ticks(share * (double)row->observed),
                                            whole_ticks(share * (double)row->predicted),
                                            whole_ticks(share * (double)row->busy)});
    }
}

static void add_table(const struct moving *moving, enum table_id id, const struct table *table)
{
    const struct table_layout *layout = &table_layouts[id];
    WEFT_SCOPED(memory_drop) // by row from 1, for a path's parent
    size_t *numbers = memory_zeroed(table->rows.count + 1, sizeof *numbers);
    for (size_t number = 1; number <= table->rows.count; number++) {
        const uint64_t *own = table->cells.items + (number - 1) * layout->width;
        uint64_t row[TABLE_MAX_COLUMNS] = {0};
        for (size_t i = 0; i < layout->width; i++)
            row[i] = layout->columns[i] == KEY_PATH
                         ? numbers[own[i]]
                         : move_cell(moving, layout->columns[i], (union cell){own[i]});
        if (id == TABLE_unseen_objects || id == TABLE_unseen_regions || id == TABLE_unseen_tasks)
            scale_unseen(moving, (struct total_unseen_regions *)row);
        if (id == TABLE_timeline)
            add_bucket(moving, (const struct total_timeline *)row);
        else
            numbers[number] = tables_add(moving->into, id, row);
    }
}

static void add_tables(const struct moving *moving, const struct tables *own)
{
    for (enum table_id id = 1; id < TABLE_LIMIT; id++) {
        bool of_counters = id >= TABLE_counted_threads && id <= TABLE_counted_overlap;
        if (own->of[id].rows.count && !(of_counters && moving->part.other_counters))
            add_table(moving, id, &own->of[id]);
    }
}

// `whose` begins each note. False if the figures have to come from the events.
static bool decode(struct report *report, const char *whose, const struct defs *defs,
                   const struct cursor *bytes, struct tables *out)
{
    struct weft_error problem;
    if (bytes && tables_decode(*bytes, defs, out, &problem))
        return true;
    if (bytes)
        report_note(report, NOTE_INFO,
                    report_printf(report,
                                  "%sthe stored totals cannot be used (%s), so the figures come "
                                  "from the events",
                                  whose, problem.text));
    if (defs_run(defs)->events_until)
        report_note(report, NOTE_LOST,
                    report_printf(
                        report, "%sthe figures stop at %.3f s, where the stored events end", whose,
                        (double)defs_run(defs)->events_until * defs_seconds_per_tick(defs)));
    return false;
}

// Adds the parts that have totals and are not `refused`, and refuses those whose totals are bad.
// Returns whether any part is left over.
static bool add_parts(struct report *report, bool *refused, struct tables *out)
{
    bool any = false;
    for (size_t index = 0; index < trace_part_count(report->trace); index++) {
        struct moving moving = {report->trace, index, trace_part(report->trace, index), out};
        WEFT_SCOPED(tables_fini) struct tables own = {0};
        WEFT_SCOPED(memory_drop) char *whose = memory_printf("part %u: ", moving.part.number);
        refused[index] =
            refused[index] || !decode(report, whose, moving.part.defs,
                                      moving.part.has_totals ? &moving.part.totals : NULL, &own);
        add_tables(&moving, &own);
        any |= refused[index];
    }
    return any;
}

static bool load_parts(struct report *report, struct tables *out, bool *stored,
                       struct weft_error *err)
{
    struct trace *trace = report->trace;
    WEFT_SCOPED(memory_drop) bool *refused = memory_zeroed(trace_part_count(trace), sizeof(bool));
    *stored = !add_parts(report, refused, out);
    if (*stored)
        return true;
    WEFT_SCOPED(memory_drop)
    bool *threads = memory_zeroed(trace_defs(trace)->threads.count, sizeof(bool));
    for (size_t index = 0; index < trace_part_count(trace); index++) {
        struct trace_part part = trace_part(trace, index);
        for (size_t own = 1; own < part.defs->threads.count; own++)
            threads[part.ids[DEFS_THREAD][own]] = refused[index];
    }
    // The replay moves the clocks, so the stored totals are added anew after it.
    tables_fini(out);
    if (!replay_totals(trace, &(struct scope){.end = UINT64_MAX, .threads = threads}, 0, out, err))
        return false;
    add_parts(report, refused, out);
    return true;
}

bool whole_load(struct report *report, struct tables *out, bool *stored, struct weft_error *err)
{
    if (trace_part_count(report->trace))
        return load_parts(report, out, stored, err);
    struct cursor bytes;
    bool has_totals = trace_totals(report->trace, &bytes);
    *stored = decode(report, "", trace_defs(report->trace), has_totals ? &bytes : NULL, out);
    return *stored || replay_totals(report->trace, &(struct scope){.end = UINT64_MAX}, 0, out, err);
}
