// The recording's definitions, as comments in the .pcf. import/paraver/own.h has their form.
#include "format/schema.h"
#include "import/paraver/own.h"
#include "output/paraver/sheet.h"

#include <inttypes.h>

static void write_string(FILE *out, const char *text)
{
    fputs(" '", out);
    for (const unsigned char *at = (const unsigned char *)text; at && *at; at++)
        fprintf(out, *at <= ' ' || *at > '~' || *at == '%' ? "%%%02x" : "%c", *at);
}

static void write_row(FILE *out, enum defs_table table, void *row)
{
    const struct schema *schema = schema_of(table);
    fprintf(out, PRV_OWN_COMMENT OWN_DEFINITION "%d", table);
    for (const struct column *column = schema->columns;
         column < schema->columns + schema->column_count; column++)
        if (column->type == COLUMN_STRING)
            write_string(out, *column_string(column, row));
        else
            fprintf(out, " %" PRIu64, *column_number(column, row));
    fputc('\n', out);
}

static uint64_t move(const struct sheet *sheet, uint64_t ticks)
{
    ticks = ticks < sheet->end ? ticks : sheet->end;
    return ticks > sheet->begin ? ticks - sheet->begin : 0;
}

static bool is_part(const struct sheet *sheet)
{
    return sheet->is_cut_in_time || sheet->tracks.choice.threads;
}

// A part has its own times, and none of the figures that only the whole run has.
static void cut_row(const struct sheet *sheet, enum defs_table table, union def_row *row)
{
    if (table == DEFS_RUN) {
        row->runs.end = move(sheet, sheet->end);
        row->runs.started_unix_ns += sheet_duration(sheet, sheet->begin);
        row->runs.cost_ticks = row->runs.cost_ppm = row->runs.predicted_ppm = 0;
        row->runs.tool = *row->runs.tool ? row->runs.tool : "Weft";
    } else if (table == DEFS_PROCESS) {
        row->processes.begin = move(sheet, row->processes.begin);
        row->processes.end = move(sheet, row->processes.end);
        row->processes.joined = move(sheet, row->processes.joined);
    } else if (table == DEFS_SWITCH) {
        row->switches.time = move(sheet, row->switches.time);
    } else if (table == DEFS_PROBE) {
        struct def_probe *probe = &row->probes;
        uint64_t limited = move(sheet, probe->limited);
        *probe = (struct def_probe){probe->process, probe->region, PROBE_OUT, limited,
                                    .out_ticks = move(sheet, sheet->end) - limited};
    }
}

static void write_note(FILE *out, enum note_level level, const char *text)
{
    write_row(out, DEFS_NOTE, &(struct def_note){level, text});
}

void sheet_write_definitions(const struct sheet *sheet, FILE *out)
{
    const struct defs *defs = sheet->defs;
    fputs("\n# The rest lets Weft read this trace back.\n", out);
    fprintf(out, PRV_OWN_COMMENT OWN_HEAD "%" PRIu64 " %" PRIu64 "\n", sheet->lines, sheet->end_ns);
    VECTOR_EACH (id, &sheet->order)
        fprintf(out, PRV_OWN_COMMENT OWN_ROW "%u\n", *id < defs->threads.count ? *id : 0);
    for (enum defs_table table = DEFS_RUN; table < DEFS_TABLE_LIMIT; table++) {
        bool is_wanted = table != DEFS_MAPPING &&
                         ((table != DEFS_STANCE && table != DEFS_TIE) || !is_part(sheet)) &&
                         (table != DEFS_COST || !is_part(sheet));
        is_wanted &= table != DEFS_EXPERIMENT || !is_part(sheet);
        for (size_t id = 1; is_wanted && id < defs_count(defs, table); id++) {
            union def_row row;
            memcpy(&row, defs_row(defs, table, id), schema_of(table)->row_size);
            if (is_part(sheet))
                cut_row(sheet, table, &row);
            write_row(out, table, &row);
        }
    }
    if (is_part(sheet))
        write_note(out, NOTE_INFO, "this trace is a selection from a longer or wider recording");
    if (sheet->is_cut_in_time && (sheet->cut_sums || sheet->summed_calls))
        write_note(out, NOTE_LOST,
                   "calls that were only added up are missing at the ends of the selection");
}
