// Jansson writes each row on a line of its own, so that no more than one is in memory as JSON.
#include "output/json.h"

#include "base/text.h"

// Escaping all but ASCII keeps control characters and direction overrides off a terminal.
#define DUMP_FLAGS (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(REAL_DIGITS))

static json_t *text_value(const char *text)
{
    json_t *value = json_string(text);
    if (value)
        return value;
    WEFT_SCOPED(memory_drop) char *printable = text_printable(text); // it is not UTF-8
    return json_string(printable);
}

static json_t *cell_value(const struct column *column, const void *row)
{
    struct cell cell;
    column_read(column, row, &cell);
    switch (cell.type) {
    case CELL_TEXT:
        return text_value(cell.text);
    case CELL_INTEGER:
        return json_integer(cell.integer);
    case CELL_REAL:
        return json_real(cell.real);
    case CELL_FLAG:
        return json_boolean(cell.integer);
    default:
        return NULL;
    }
}

json_t *json_of_row(const struct sheet *sheet, const void *row, size_t most_children)
{
    json_t *object = json_object();
    for (const struct column *column = sheet->columns; column->name; column++) {
        json_t *value = column->children ? json_array() : cell_value(column, row);
        if (column->children) {
            struct rows rows = column_children(column, row);
            for (size_t i = 0; i < rows.count && i < most_children; i++)
                json_array_append_new(
                    value, json_of_row(column->children,
                                       rows.items + i * column->children->row_size, most_children));
        }
        if (value)
            json_object_set_new_nocheck(object, column->name, value);
    }
    return object;
}

static void *allocate(size_t size)
{
    return memory_resize(NULL, size, 1);
}

void json_print_sheet(const struct sheet *sheet, struct rows rows, bool is_first, FILE *out)
{
    json_set_alloc_funcs(allocate, free); // or a row could go missing without a word
    fprintf(out, "%s\n  \"%s\": %s", is_first ? "{" : ",", sheet->name, sheet->single ? "" : "[");
    for (size_t i = 0; i < rows.count && !ferror(out); i++) {
        if (!sheet->single)
            fputs(i ? ",\n    " : "\n    ", out);
        json_t *row = json_of_row(sheet, rows.items + i * sheet->row_size, SIZE_MAX);
        json_dumpf(row, out, DUMP_FLAGS);
        json_decref(row);
    }
    if (!sheet->single)
        fputs(rows.count ? "\n  ]" : "]", out);
}

void json_print_report(const struct report *report, FILE *out)
{
    for (const struct sheet *sheet = report_sheets; sheet->name; sheet++) {
        struct rows rows = sheet_rows(sheet, report);
        if (!sheet->single || rows.count)
            json_print_sheet(sheet, rows, sheet == report_sheets, out);
    }
    fputs("\n}\n", out);
}
