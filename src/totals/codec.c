// The stored form of the tables. See docs/totals.md.
#include "totals/tables.h"

#include <inttypes.h>

enum {
    SECTION_END = 0,
    SECTION_REQUIRED = 1, // the low bit of a tag; the table's number is above it
};

void tables_encode(const struct tables *tables, struct buffer *out)
{
    struct buffer body = {0};
    for (size_t id = 1; id < TABLE_LIMIT; id++) {
        const struct table *table = &tables->of[id];
        if (!table->rows.count)
            continue;
        vector_reserve(&body, (table->cells.count + 2) * VARINT_MAX_BYTES);
        uint8_t *at = varint_put(body.items, table_layouts[id].width);
        at = varint_put(at, table->rows.count);
        VECTOR_EACH (cell, &table->cells)
            at = varint_put(at, *cell);
        buffer_varint(out, id << 1);
        buffer_varint(out, (uint64_t)(at - body.items));
        buffer_append(out, body.items, (size_t)(at - body.items));
    }
    buffer_varint(out, SECTION_END);
    buffer_fini(&body);
}

enum defs_table column_defs_table(enum column_kind kind)
{
    static const enum defs_table tables[] = {
        [KEY_THREAD] = DEFS_THREAD,
        [KEY_REGION] = DEFS_REGION,
        [KEY_SITE] = DEFS_SITE,
        [KEY_OBJECT] = DEFS_OBJECT,
        [KEY_TEXT] = DEFS_TEXT,
        [KEY_PROCESS] = DEFS_PROCESS,
        [KEY_COMMUNICATOR] = DEFS_COMMUNICATOR,
        [KEY_WINDOW] = DEFS_WINDOW,
        [KEY_FRAME] = DEFS_FRAME,
        [KEY_DATUM] = DEFS_DATUM,
        [KEY_SPOT] = DEFS_SPOT,
    };
    return kind < COUNT_OF(tables) ? tables[kind] : 0;
}

static uint64_t key_limit(enum column_kind kind, const struct defs *defs, size_t earlier_rows)
{
    if (column_defs_table(kind))
        return defs_count(defs, column_defs_table(kind));
    return kind == KEY_PATH ? earlier_rows + 1 : UINT64_C(1) << 32;
}

static bool decode_table(struct cursor in, const struct defs *defs,
                         const struct table_layout *layout, struct table *table,
                         struct weft_error *err)
{
    uint64_t width = cursor_varint(&in), count = cursor_varint(&in);
    if (table->rows.count)
        return weft_fail(err, WEFT_ERR_CORRUPT, "it appears twice");
    if (in.failed || width < layout->keys || count > cursor_left(&in) / width)
        return weft_fail(err, WEFT_ERR_CORRUPT,
                         "%" PRIu64 " rows of %" PRIu64 " columns cannot be in %zu bytes", count,
                         width, cursor_left(&in));
    for (size_t number = 1; number <= count; number++) {
        vector_extend(&table->cells, number * layout->width);
        uint64_t *row = table->cells.items + (number - 1) * layout->width;
        for (size_t column = 0; column < width; column++) {
            uint64_t value = cursor_varint(&in);
            if (column < layout->width)
                row[column] = value;
        }
        if (in.failed)
            return weft_fail(err, WEFT_ERR_CORRUPT, "row %zu is cut short", number);
        for (size_t key = 0; key < layout->keys; key++)
            if (layout->columns[key] != KEY_OFFSET &&
                row[key] >= key_limit(layout->columns[key], defs, number - 1))
                return weft_fail(err, WEFT_ERR_CORRUPT, "row %zu uses the undefined id %" PRIu64,
                                 number, row[key]);
        map_put(&table->rows, table_map_key(table, layout, row), number);
        if (table->rows.count != number)
            return weft_fail(err, WEFT_ERR_CORRUPT, "row %zu repeats an earlier key", number);
    }
    return true;
}

static bool check_depths(const struct tables *tables, struct weft_error *err)
{
    WEFT_SCOPED(memory_drop)
    uint32_t *depths = memory_zeroed(TABLE_COUNT(tables, paths) + 1, sizeof *depths);
    size_t number = 0;
    TABLE_EACH (path, tables, paths) {
        depths[++number] = depths[path->parent] + 1;
        if (depths[number] > PATH_MAX_DEPTH)
            return weft_fail(err, WEFT_ERR_CORRUPT, "a call path is more than %d deep",
                             PATH_MAX_DEPTH);
    }
    return true;
}

static bool decode_sections(struct cursor in, const struct defs *defs, struct tables *out,
                            struct weft_error *err)
{
    for (uint64_t tag; (tag = cursor_varint(&in)) != SECTION_END;) {
        uint64_t id = tag >> 1, size = cursor_varint(&in);
        const uint8_t *body = cursor_bytes(&in, size);
        if (in.failed)
            break;
        if (id < TABLE_LIMIT && table_layouts[id].width) {
            if (!decode_table(cursor_over(body, size), defs, &table_layouts[id], &out->of[id], err))
                return weft_add_context(err, "the table of %s", table_layouts[id].name);
        } else if (tag & SECTION_REQUIRED) {
            return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                             "table %" PRIu64 " needs a later version of Weft", id);
        }
    }
    return in.failed ? weft_fail(err, WEFT_ERR_CORRUPT, "they are cut short")
                     : check_depths(out, err);
}

bool tables_decode(struct cursor in, const struct defs *defs, struct tables *out,
                   struct weft_error *err)
{
    *out = (struct tables){0};
    if (decode_sections(in, defs, out, err))
        return true;
    tables_fini(out);
    return false;
}
