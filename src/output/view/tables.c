// The tables of the JSON report that the page shows, each cut to a size that opens quickly.
#include "output/json.h"
#include "output/view/contents.h"

#define MOST_PATHS 12000
#define MOST_THREAD_FUNCTIONS 16000 // over all threads
#define MOST_CHILDREN 16

static const struct {
    const char *name;
    size_t most_rows;
} shown[] = {
    {"run", 1},
    {"cost", 1},
    {"selection", 1},
    {"thread_time", 1},
    {"sampling", 1},
    {"communication", 1},
    {"messages", 1},
    {"task_summary", 1},
    {"diagnosis", 1},
    {"efficiency", 1},
    {"findings", 50},
    {"waits", 300},
    {"wait_causes", 100},
    {"critical_path", 300},
    {"search", 4000},
    {"notes", 100},
    {"standstill", 1},
    {"cycles", 16},
    {"stances", 1000},
    {"functions", 4000},
    {"regions", 500},
    {"constructs", 500},
    {"sampled_lines", 300},
    {"parallel_regions", 200},
    {"tasks", 300},
    {"task_waits", 300},
    {"locks", 100},
    {"sync_objects", 100},
    {"io", 100},
    {"heap_lines", 200},
    {"heap_tasks", 100},
    {"memory_matrix", 500},
    {"call_sites", 500},
    {"collectives", 200},
    {"sizes", 500},
    {"values", 200},
    {"counters", 16},
    {"ranks", 4096},
    {"threads", 4096},
    {"probes", 200},
    {"cost_over_time", 128},
    {"call_paths", MOST_PATHS},
};

static size_t most_rows_of(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        if (!strcmp(name, shown[i].name))
            return shown[i].most_rows;
    return 0;
}

static int compare_times(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a < b) - (a > b);
}

// The paths are in the order of a tree, so those that stay are chosen by their time.
static double least_path_s(const struct report *report)
{
    if (report->paths.count <= MOST_PATHS)
        return -1;
    WEFT_SCOPED(memory_drop) double *times = memory_zeroed(report->paths.count, sizeof *times);
    for (size_t i = 0; i < report->paths.count; i++)
        times[i] = report->paths.items[i].total_s > 0 ? report->paths.items[i].total_s : 0;
    qsort(times, report->paths.count, sizeof *times, compare_times);
    return times[MOST_PATHS];
}

void tables_clean_texts(json_t *value)
{
    const char *key;
    json_t *member;
    if (json_is_string(value)) {
        json_t *text = packet_text(json_string_value(value));
        json_string_set(value, json_string_value(text));
        json_decref(text);
    }
    json_object_foreach (value, key, member)
        tables_clean_texts(member);
    for (size_t i = 0; i < json_array_size(value); i++)
        tables_clean_texts(json_array_get(value, i));
}

static json_t *pack_rows(const struct report *report, const struct sheet *sheet, struct rows rows)
{
    size_t most = most_rows_of(sheet->name), children = MOST_CHILDREN;
    if (!strcmp(sheet->name, "threads") && rows.count) {
        children = MOST_THREAD_FUNCTIONS / (rows.count < most ? rows.count : most);
    }
    double least_s = strcmp(sheet->name, "call_paths") ? -1 : least_path_s(report);
    json_t *list = json_array();
    for (size_t i = 0; i < rows.count && json_array_size(list) < most; i++)
        if (least_s < 0 || report->paths.items[i].total_s > least_s)
            json_array_append_new(list,
                                  json_of_row(sheet, rows.items + i * sheet->row_size, children));
    tables_clean_texts(list);
    return list;
}

void tables_pack(const struct report *report, struct packet *packet)
{
    json_t *tables = json_object(), *cut = json_object();
    for (const struct sheet *sheet = report_sheets; sheet->name; sheet++) {
        struct rows rows = sheet_rows(sheet, report);
        if (!most_rows_of(sheet->name) || !rows.count)
            continue;
        json_t *list = pack_rows(report, sheet, rows);
        if (json_array_size(list) < rows.count)
            json_object_set_new(cut, sheet->name, packet_number(rows.count));
        json_object_set(tables, sheet->name, sheet->single ? json_array_get(list, 0) : list);
        json_decref(list);
    }
    json_t *findings = json_object_get(tables, "findings");
    for (size_t i = 0; i < json_array_size(findings); i++)
        json_object_set_new(json_array_get(findings, i), "track",
                            packet_number(report->diagnosis.findings.items[i].thread));
    json_object_set_new(packet->head, "report", tables);
    json_object_set_new(packet->head, "cut", cut);
}
