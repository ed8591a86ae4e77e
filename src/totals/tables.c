#include "totals/tables.h"

#include <math.h>

enum {
#define KEY(name, type) 1 +
#define COUNT(name, merge)
#define REAL(name, merge)
#define TABLE(number, name, limit, columns) KEYS_OF_##name = columns 0,
#include "totals/tables.def"
#undef TABLE
#undef REAL
#undef COUNT
#undef KEY
};

#define KEY(name, type) KEY_##type,
#define COUNT(name, merge) MERGE_##merge,
#define REAL(name, merge) MERGE_##merge,
#define TABLE(number, name, limit, columns) \
    [number] = {                            \
        #name, limit, sizeof(struct total_##name) / sizeof(uint64_t), KEYS_OF_##name, {columns}},
const struct table_layout table_layouts[TABLE_LIMIT] = {
#include "totals/tables.def"
};

void tables_fini(struct tables *tables)
{
    for (size_t id = 0; id < TABLE_LIMIT; id++) {
        vector_fini(&tables->of[id].cells);
        map_fini(&tables->of[id].rows);
    }
}

static void *duplicate(const void *items, size_t count, size_t size)
{
    return count ? memcpy(memory_resize(NULL, count, size), items, count * size) : NULL;
}

void tables_copy(struct tables *to, const struct tables *from)
{
    *to = *from;
    for (struct table *table = to->of; table < to->of + TABLE_LIMIT; table++) {
        table->cells.items = duplicate(table->cells.items, table->cells.count, sizeof(uint64_t));
        table->cells.capacity = table->cells.count;
        table->rows.entries =
            duplicate(table->rows.entries, table->rows.capacity, sizeof(struct map_entry));
    }
}

// More than two keys do not fit into the map's, so there it is the first free one from their hash.
// Returns the row's number, or 0.
static inline size_t look_up(const struct table *table, const struct table_layout *layout,
                             const uint64_t *keys, uint64_t *map_key)
{
    if (layout->keys <= 2)
        return map_get(&table->rows, *map_key = keys[0] << 32 | keys[1]);
    uint64_t hash = 0;
    for (size_t i = 0; i < layout->keys; i++)
        hash = (hash ^ hash >> 29 ^ keys[i]) * 0xff51afd7ed558ccdu;
    for (;; hash++) {
        size_t number = map_get(&table->rows, *map_key = hash);
        uint64_t differs = 0;
        for (size_t i = 0; number && i < layout->keys; i++)
            differs |= table->cells.items[(number - 1) * layout->width + i] ^ keys[i];
        if (!differs)
            return number;
    }
}

uint64_t table_map_key(const struct table *table, const struct table_layout *layout,
                       const uint64_t *keys)
{
    uint64_t map_key;
    look_up(table, layout, keys, &map_key);
    return map_key;
}

static size_t append(struct table *table, const struct table_layout *layout, const uint64_t *wanted)
{
    uint64_t keys[TABLE_MAX_KEYS] = {0};
    memcpy(keys, wanted, layout->keys * sizeof *keys);
    for (size_t i = 0; layout->limit && i + 1 < layout->keys &&
                       table->rows.count >= layout->limit + i * (layout->limit / 4);
         i++) {
        keys[i] = 0;
        size_t number = map_get(&table->rows, table_map_key(table, layout, keys));
        if (number)
            return number;
    }
    size_t start = table->cells.count;
    vector_extend(&table->cells, start + layout->width);
    memcpy(table->cells.items + start, keys, layout->keys * sizeof *keys);
    map_put(&table->rows, table_map_key(table, layout, keys), table->rows.count + 1);
    return table->rows.count;
}

static inline size_t find_or_append(struct table *table, const struct table_layout *layout,
                                    const uint64_t *keys)
{
    uint64_t map_key;
    size_t number = look_up(table, layout, keys, &map_key);
    return number ? number : append(table, layout, keys);
}

void *tables_row_at(struct tables *tables, enum table_id id, const uint64_t *keys)
{
    size_t number = find_or_append(&tables->of[id], &table_layouts[id], keys);
    return tables->of[id].cells.items + (number - 1) * table_layouts[id].width;
}

const void *tables_find_at(const struct tables *tables, enum table_id id, const uint64_t *keys)
{
    const struct table *table = &tables->of[id];
    size_t number = map_get(&table->rows, table_map_key(table, &table_layouts[id], keys));
    return number ? table->cells.items + (number - 1) * table_layouts[id].width : NULL;
}

void *tables_row(struct tables *tables, enum table_id id, uint64_t first, uint64_t second)
{
    return tables_row_at(tables, id, (const uint64_t[TABLE_MAX_KEYS]){first, second});
}

const void *tables_find(const struct tables *tables, enum table_id id, uint64_t first,
                        uint64_t second)
{
    return tables_find_at(tables, id, (const uint64_t[TABLE_MAX_KEYS]){first, second});
}

static uint64_t merge_cell(enum column_kind kind, const uint64_t *ours, const uint64_t *theirs)
{
    union {
        uint64_t bits;
        double real;
    } a = {*ours}, b = {*theirs};
    switch (kind) {
    case MERGE_MIN:
    case MERGE_FIRST:
        return a.bits < b.bits ? a.bits : b.bits;
    case MERGE_MAX:
    case MERGE_LONGEST:
    case MERGE_LAST:
        return a.bits > b.bits ? a.bits : b.bits;
    case MERGE_LATEST:
        return theirs[1] >= ours[1] ? b.bits : a.bits;
    case MERGE_REAL_SUM:
    case MERGE_REAL_TICKS:
    case MERGE_REAL_SQUARES:
        a.real += b.real;
        return a.bits;
    case MERGE_REAL_MIN:
        a.real = fmin(a.real, b.real);
        return a.bits;
    case MERGE_REAL_MAX:
        a.real = fmax(a.real, b.real);
        return a.bits;
    default:
        return a.bits + b.bits;
    }
}

size_t tables_add(struct tables *tables, enum table_id id, const void *row)
{
    const struct table_layout *layout = &table_layouts[id];
    struct table *table = &tables->of[id];
    uint64_t theirs[TABLE_MAX_COLUMNS] = {0};
    memcpy(theirs, row, layout->width * sizeof *theirs);

    size_t before = table->rows.count;
    size_t number = find_or_append(table, layout, theirs);
    uint64_t *ours = table->cells.items + (number - 1) * layout->width;
    for (size_t i = layout->keys; i < layout->width; i++)
        ours[i] =
            number > before ? theirs[i] : merge_cell(layout->columns[i], ours + i, theirs + i);
    return number;
}

static void merge_paths(struct tables *into, const struct tables *from)
{
    size_t *numbers = memory_zeroed(TABLE_COUNT(from, paths) + 1, sizeof *numbers), count = 0;
    TABLE_EACH (path, from, paths) {
        struct total_paths moved = *path;
        moved.parent = numbers[path->parent];
        numbers[++count] = tables_add(into, TABLE_paths, &moved);
    }
    free(numbers);
}

void tables_merge(struct tables *into, const struct tables *from)
{
    merge_paths(into, from);
    for (size_t id = 1; id < TABLE_LIMIT; id++) {
        const struct table *table = &from->of[id];
        for (size_t row = 0; id != TABLE_paths && row < table->rows.count; row++)
            tables_add(into, id, table->cells.items + row * table_layouts[id].width);
    }
}
