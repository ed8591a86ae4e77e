// Totals at rest: keyed tables of numbers, listed in tables.def. All of them are merged, stored
// and checked by the same code. All zeroes is an empty set of tables.
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/map.h"
#include "format/defs.h"

#define PATH_MAX_DEPTH 256
#define SEAT_BITS 16

#define KEY(name, type) uint64_t name;
#define COUNT(name, merge) uint64_t name;
#define REAL(name, merge) double name;
#define TABLE(number, name, limit, columns)          \
    struct __attribute__((may_alias)) total_##name { \
        columns                                      \
    };
#include "totals/tables.def"
#undef TABLE
#undef REAL
#undef COUNT
#undef KEY

enum table_id {
#define TABLE(number, name, limit, columns) TABLE_##name = (number),
#include "totals/tables.def"
#undef TABLE
    TABLE_LIMIT
};

enum column_kind {
    KEY_NUMBER, // of 32 bits at most, like every key but an offset
    KEY_THREAD,
    KEY_REGION,
    KEY_SITE,
    KEY_OBJECT,
    KEY_TEXT,
    KEY_PATH,
    KEY_PROCESS,
    KEY_COMMUNICATOR,
    KEY_WINDOW,
    KEY_FRAME,
    KEY_DATUM,
    KEY_SPOT,
    KEY_OFFSET, // any number; only in a table with more than two keys
    MERGE_SUM,
    MERGE_MIN,
    MERGE_MAX,
    MERGE_REAL_SUM,
    MERGE_REAL_MIN,
    MERGE_REAL_MAX,
    MERGE_LATEST, // from the row whose next column is greater
    // Times:
    MERGE_TICKS,        // a sum of durations
    MERGE_LONGEST,      // the greatest of them
    MERGE_FIRST,        // the earliest moment
    MERGE_LAST,         // the latest, or 0 for none
    MERGE_REAL_TICKS,   // a real sum of durations
    MERGE_REAL_SQUARES, // and one of their squares
};

// The table of definitions that a column holds ids of, or 0.
enum defs_table column_defs_table(enum column_kind kind);

#define TABLE_MAX_COLUMNS 24
#define TABLE_MAX_KEYS 6

struct table_layout {
    const char *name;
    size_t limit, width, keys;
    uint8_t columns[TABLE_MAX_COLUMNS]; // enum column_kind
};

extern const struct table_layout table_layouts[TABLE_LIMIT];

struct table {
    VECTOR(uint64_t) cells; // row after row
    struct map rows;        // table_map_key() -> the row's number, from 1
};

struct tables {
    struct table of[TABLE_LIMIT];
};

void tables_fini(struct tables *tables);
void tables_copy(struct tables *to, const struct tables *from);
// Adds up totals of different threads that share their defs.
void tables_merge(struct tables *into, const struct tables *from);

// Finds a row or makes one of zeroes. The table's earlier row pointers go stale.
void *tables_row(struct tables *tables, enum table_id id, uint64_t first, uint64_t second);
// NULL when there is none.
const void *tables_find(const struct tables *tables, enum table_id id, uint64_t first,
                        uint64_t second);
// The same two for any table, with as many keys as it has.
void *tables_row_at(struct tables *tables, enum table_id id, const uint64_t *keys);
const void *tables_find_at(const struct tables *tables, enum table_id id, const uint64_t *keys);
// What `rows` has the row with these keys under, or would have.
uint64_t table_map_key(const struct table *table, const struct table_layout *layout,
                       const uint64_t *keys);
// Merges a row into the one with its keys, and returns that one's number.
size_t tables_add(struct tables *tables, enum table_id id, const void *row);

void tables_encode(const struct tables *tables, struct buffer *out);
// The bytes are untrusted. On success every id is inside its table of the defs, and every path's
// parent comes before it. On failure `out` is empty.
bool tables_decode(struct cursor in, const struct defs *defs, struct tables *out,
                   struct weft_error *err);

#define TABLE_ROWS(tables, name) ((struct total_##name *)(tables)->of[TABLE_##name].cells.items)
#define TABLE_COUNT(tables, name) ((tables)->of[TABLE_##name].rows.count)
#define TABLE_ROW(tables, name, first, second) \
    ((struct total_##name *)tables_row(tables, TABLE_##name, first, second))
#define TABLE_FIND(tables, name, first, second) \
    ((const struct total_##name *)tables_find(tables, TABLE_##name, first, second))
#define TABLE_ROW_AT(tables, name, ...) \
    ((struct total_##name *)tables_row_at(tables, TABLE_##name, (const uint64_t[]){__VA_ARGS__}))
#define TABLE_FIND_AT(tables, name, ...)                               \
    ((const struct total_##name *)tables_find_at(tables, TABLE_##name, \
                                                 (const uint64_t[]){__VA_ARGS__}))
// clang-format off
#define TABLE_EACH(row, tables, name)                               \
    for (const struct total_##name *row = TABLE_ROWS(tables, name); \
         row && row < TABLE_ROWS(tables, name) + TABLE_COUNT(tables, name); row++)

// A row's state columns, as the initialiser of an array by enum thread_state.
#define STATES_OF(row) \
    {(row)->running, (row)->sync, (row)->io, (row)->sleep, (row)->idle, (row)->overhead, (row)->tool}
#define STATES_FROM(ticks)                                                                 \
    .running = (ticks)[STATE_RUNNING], .sync = (ticks)[STATE_SYNC], .io = (ticks)[STATE_IO], \
    .sleep = (ticks)[STATE_SLEEP], .idle = (ticks)[STATE_IDLE],                              \
    .overhead = (ticks)[STATE_OVERHEAD], .tool = (ticks)[STATE_TOOL]
// clang-format on
_Static_assert(STATE_LIMIT == 7, "a new state needs a column at the end of each row of states");
