// The input is tried as stored totals, then as well-formed rows of any values or as a stream of
// events in any order. Whatever comes of it goes through the analysis and every output.
#include "format/data.h"
#include "output/csv.h"
#include "output/json.h"
#include "output/sections.h"
#include "totals/totals.h"

#define IDS 16 // of every table, with the blank row

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void define_everything(struct defs *defs)
{
    static const char *const names[] = {"f", "f", "a<b<c>>::d", "\xff\033,\"", ""};
    defs_init(defs);
    defs_run(defs)->end = 1000;
    for (uint64_t id = 1; id < IDS; id++) {
        const char *name = names[id % COUNT_OF(names)];
        defs_add(defs, DEFS_PROCESS,
                 &(struct def_process){.pid = id / 2,
                                       .name = name,
                                       .ending = id % 7 ? ENDING_EXITED : ENDING_SIGNALED,
                                       .job = id / 8,
                                       .rank = id % 4,
                                       .ranks = id < 8 ? 4 : 40,
                                       .host = name,
                                       .aborted = id == 9});
        defs_add(defs, DEFS_MODULE, &(struct def_module){.name = name, .selected = id});
        defs_add(defs, DEFS_SITE, &(struct def_site){id % 3, id, name, name, id % 2});
        defs_add(defs, DEFS_THREAD, &(struct def_thread){id % 4, id, id, name, .entry = id});
        defs_add(defs, DEFS_REGION,
                 &(struct def_region){name, id, id % (ROLE_LIMIT - 6), id % 2 ? id : 0,
                                      id % (STATE_LIMIT + 1), id % 2,
                                      .group = id % 5 ? id : GROUP_MESSAGE + id / 6});
        defs_add(defs, DEFS_OBJECT, &(struct def_object){id % 4, id, id % 5, name});
        defs_add(defs, DEFS_COUNTER,
                 &(struct def_counter){name, id % 2 ? "cycles" : "instructions", id % 3, id % 2,
                                       id == 3, id, id});
        defs_add(
            defs, DEFS_COMMUNICATOR,
            &(struct def_communicator){id, id / 8, id, id % 7, id - 1, id, name, id % 5, 0, name});
        defs_add(defs, DEFS_WINDOW, &(struct def_window){id, id, id % 7, id - 1, id, name});
        defs_add(defs, DEFS_TEXT, &(struct def_text){name});
        defs_add(defs, DEFS_FRAME, &(struct def_frame){id % 5, id - 1, name});
        defs_add(defs, DEFS_DATUM,
                 &(struct def_datum){id % DATUM_KIND_LIMIT, id % 3, 1000 * id, id % 4 * 100, name,
                                     id % 2, id % 4 / 3 * id, id % 3, id, id % 9});
        defs_add(defs, DEFS_SPOT,
                 &(struct def_spot){id / 2, 4 * id, id % 9, id % TOUCH_OPERATION_LIMIT, id,
                                    .field = name});
    }
    for (uint64_t id = 1; id < IDS; id += 2) {
        defs_add(defs, DEFS_PROBE,
                 &(struct def_probe){id % 4, id, id % PROBE_STATE_LIMIT, 10 * id, id, id % 3 * 100,
                                     id % 5 * 100, id % 7 / 6, id, id % 4, 50 * id, id, id});
        defs_add(defs, DEFS_COST, &(struct def_cost){id % COST_SOURCE_LIMIT, id, id % 3});
    }
    defs_add(defs, DEFS_PRICE, &(struct def_price){1, 500, 700, 100, 600, 9000, 1});
    defs_run(defs)->budget_ppm = defs_run(defs)->probe_share_ppm = defs_run(defs)->cost_ppm = 50000;
    defs_run(defs)->base_ticks = 900;
}

static void print_everything(const struct defs *defs, const struct tables *tables)
{
    FILE *out = fopen("/dev/null", "w");
    if (!out)
        abort();
    struct report report;
    report_from_totals(defs, tables, &report);
    text_print_report(&report, &(struct text_options){TEXT_ALL_SECTIONS, 3}, out);
    json_print_report(&report, out);
    csv_print_table(&report, "lock_sites", out);
    csv_print_table(&report, "window_bins", out);
    report_fini(&report);
    fclose(out);
}

static void add_as_events(struct totals *totals, struct cursor in)
{
    for (uint64_t time = 0; cursor_left(&in);) {
        uint64_t head = cursor_fixed(&in, 1), fields[RECORD_MAX_FIELDS] = {0};
        struct event event = {time += head % 2, (uint32_t)(head >> 2) % EVENT_KIND_LIMIT, 0};
        const struct record_layout *layout = record_layout(event.kind);
        if (!layout)
            event.id = 1 + (uint32_t)cursor_fixed(&in, 1) % (IDS - 1);
        for (unsigned i = 0; layout && i < layout->field_count; i++)
            fields[i] = layout->fields[i].type == FIELD_NUMBER ? cursor_varint(&in)
                        : layout->fields[i].type == FIELD_DURATION && event.kind == EVENT_CALLS
                            ? cursor_varint(&in)
                            : cursor_fixed(&in, 1) % IDS;
        totals_add_events(totals, &(struct event_batch){1 + (head >> 1) % 2, 1, &event, fields});
    }
}

static void encode_as_events(const struct defs *defs, struct cursor in, struct buffer *out)
{
    struct totals *totals = totals_new(defs);
    if (cursor_left(&in) % 2)
        totals_expect_cuts(totals);
    add_as_events(totals, in);
    totals_encode(totals, 1000, out);
    totals_free(totals);
}

static void encode_as_rows(struct cursor in, struct buffer *out)
{
    struct tables tables = {0};
    while (cursor_left(&in) && TABLE_COUNT(&tables, paths) < PATH_MAX_DEPTH) {
        enum table_id id = 1 + cursor_fixed(&in, 1) % (TABLE_LIMIT - 1);
        uint64_t row[TABLE_MAX_COLUMNS] = {0};
        row[0] = cursor_fixed(&in, 1) % (id == TABLE_paths ? TABLE_COUNT(&tables, paths) + 1 : IDS);
        row[1] = cursor_fixed(&in, 1) % IDS;
        for (size_t column = 2; column < table_layouts[id].width; column++) {
            uint64_t byte = cursor_fixed(&in, 1);
            row[column] = byte < 0x80 ? byte : UINT64_MAX >> (byte % 64);
            if (table_layouts[id].columns[column] == KEY_NUMBER)
                row[column] = byte | cursor_fixed(&in, 2) << 8;
            else if (column_defs_table(table_layouts[id].columns[column]))
                row[column] %= IDS;
        }
        if (table_layouts[id].width) // some numbers are unused
            tables_add(&tables, id, row);
    }
    tables_encode(&tables, out);
    tables_fini(&tables);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct defs defs;
    if (!defs.store)
        define_everything(&defs);
    struct tables tables;
    struct weft_error err;
    if (!tables_decode(cursor_over(data, size), &defs, &tables, &err)) {
        struct buffer bytes = {0};
        struct cursor in = cursor_over(data, size);
        if (cursor_fixed(&in, 1) % 2)
            encode_as_rows(in, &bytes);
        else
            encode_as_events(&defs, in, &bytes);
        if (!tables_decode(cursor_over(bytes.items, bytes.count), &defs, &tables, &err))
            abort(); // what Weft stores, it must be able to read
        buffer_fini(&bytes);
    }
    print_everything(&defs, &tables);
    tables_fini(&tables);
    return 0;
}
