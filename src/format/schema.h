// The fields of each table of definitions, so that one piece of code copies, stores and checks
// the rows of all of them.
#pragma once

#include "format/defs.h"

enum column_type {
    COLUMN_NUMBER,
    COLUMN_STRING,
    COLUMN_ID,   // a row of the table `range`
    COLUMN_ENUM, // a value below `range`
};

struct column {
    size_t offset;
    enum column_type type;
    unsigned range;
};

struct schema {
    const char *name;
    size_t row_size, column_count;
    const struct column *columns; // in stored order
};

// Room for a row of any table.
union def_row {
#define TABLE(number, name, type, member) struct type member;
    DEFS_TABLES(TABLE)
#undef TABLE
};

// NULL for a number that is no table of this version.
const struct schema *schema_of(uint64_t table);

// The table that a record's field refers to; 0 for a plain number.
enum defs_table schema_field_table(enum field_type type);

static inline uint64_t *column_number(const struct column *column, void *row)
{
    return (uint64_t *)((char *)row + column->offset);
}

static inline const char **column_string(const struct column *column, void *row)
{
    return (const char **)((char *)row + column->offset);
}
