#include "output/csv.h"

#include "base/bytes.h"
#include "base/text.h"
#include "output/schema.h"

#include <inttypes.h>

struct source {
    const struct sheet *sheet;
    const struct column *child; // for a table of the rows' children; otherwise NULL
};

static struct source find_table(const char *name)
{
    for (const struct sheet *sheet = report_sheets; sheet->name; sheet++) {
        if (!strcmp(sheet->name, name))
            return (struct source){sheet, NULL};
        for (const struct column *column = sheet->columns; column->name; column++)
            if (column->children && !strcmp(column->children->name, name))
                return (struct source){sheet, column};
    }
    return (struct source){NULL, NULL};
}

bool csv_has_table(const char *name)
{
    return find_table(name).sheet;
}

bool csv_table_is_diagnosed(const char *name)
{
    const struct sheet *sheet = find_table(name).sheet;
    size_t first = offsetof(struct report, diagnosis);
    return sheet && !sheet->of_memory && sheet->offset >= first &&
           sheet->offset < first + sizeof(struct diagnosis_tables);
}

static void append_name(struct buffer *list, const char *name)
{
    buffer_append(list, ", ", list->count ? 2 : 0);
    buffer_append(list, name, strlen(name));
}

char *csv_table_names(void)
{
    struct buffer list = {0};
    for (const struct sheet *sheet = report_sheets; sheet->name; sheet++) {
        append_name(&list, sheet->name);
        for (const struct column *column = sheet->columns; column->name; column++)
            if (column->children)
                append_name(&list, column->children->name);
    }
    buffer_append(&list, "", 1);
    return (char *)list.items;
}

// A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe comes
// first. Some split cells at semicolons, so those are quoted too.
static void print_text(const char *text, FILE *out)
{
    WEFT_SCOPED(memory_drop) char *printable = text_printable(text);
    char first = printable[strspn(printable, " ")];
    bool is_formula = first && strchr("=+-@", first), quoted = strpbrk(printable, "\",;");
    fputs(quoted ? "\"" : "", out);
    fputs(is_formula ? "'" : "", out);
    for (const char *at = printable; *at; at++) {
        if (*at == '"')
            fputc('"', out);
        fputc(*at, out);
    }
    fputs(quoted ? "\"" : "", out);
}

static void print_cell(const struct column *column, const void *row, FILE *out)
{
    struct cell cell;
    column_read(column, row, &cell);
    if (cell.type == CELL_TEXT)
        print_text(cell.text, out);
    else if (cell.type == CELL_INTEGER)
        fprintf(out, "%" PRId64, cell.integer);
    else if (cell.type == CELL_REAL)
        fprintf(out, "%.*g", REAL_DIGITS, cell.real);
    else if (cell.type == CELL_FLAG || column->type == COLUMN_MARK)
        fputs(cell.integer ? "true" : "false", out);
}

// Prints the columns' names, after a prefix, when `row` is NULL.
static void print_cells(const struct column *columns, size_t limit, const char *prefix,
                        const void *row, FILE *out)
{
    for (size_t i = 0; i < limit && columns[i].name && !columns[i].children; i++) {
        fputs(i ? "," : "", out);
        if (row)
            print_cell(&columns[i], row, out);
        else
            fprintf(out, "%s%s", prefix, columns[i].name);
    }
}

static void print_line(struct source source, const void *row, const void *child, FILE *out)
{
    if (source.child) {
        print_cells(source.sheet->columns, source.sheet->key_columns, source.sheet->key_prefix, row,
                    out);
        fputs(source.sheet->key_columns ? "," : "", out);
        print_cells(source.child->children->columns, SIZE_MAX, "", child, out);
    } else {
        print_cells(source.sheet->columns, SIZE_MAX, "", row, out);
    }
    fputs("\r\n", out);
}

void csv_print_table(const struct report *report, const char *name, FILE *out)
{
    struct source source = find_table(name);
    if (!source.sheet)
        return;
    print_line(source, NULL, NULL, out);
    struct rows rows = sheet_rows(source.sheet, report);
    for (size_t i = 0; i < rows.count; i++) {
        const char *row = rows.items + i * source.sheet->row_size;
        if (!source.child) {
            print_line(source, row, NULL, out);
            continue;
        }
        struct rows children = column_children(source.child, row);
        for (size_t j = 0; j < children.count; j++)
            print_line(source, row, children.items + j * source.child->children->row_size, out);
    }
}
