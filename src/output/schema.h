// The names and types of a report's fields, which JSON and CSV share.
#pragma once

#include "analysis/report.h"

#define REAL_DIGITS 15 // all that a decimal number keeps through a double

enum column_type {
    COLUMN_TEXT,     // absent when NULL
    COLUMN_COUNT,    // uint64_t
    COLUMN_NONZERO,  // uint64_t, absent when 0
    COLUMN_ADDRESS,  // uint64_t, absent when 0, and written as text in hex
    COLUMN_NUMBER,   // int64_t, absent when negative
    COLUMN_CODE,     // int64_t, absent when NO_CODE
    COLUMN_REAL,     // absent unless finite
    COLUMN_FLAG,     // bool
    COLUMN_MARK,     // bool, absent when false
    COLUMN_ACCURACY, // enum accuracy, written as a word
    COLUMN_CHILDREN, // a vector of rows
};

struct column {
    const char *name;
    enum column_type type;
    size_t offset;
    const struct sheet *children;
};

struct sheet { // NOLINT(clang-analyzer-optin.performance.Padding): tables give these by position
    const char *name;
    const struct column *columns; // ends with an empty one
    size_t row_size;
    size_t offset; // in struct report, of a vector of rows or of the only row
    bool single;   // one row
    // In a flat table of children, each row starts with its parent's first few columns.
    const char *key_prefix;
    size_t key_columns;
    bool of_memory; // the offset is in the report's struct memory_tables
};

extern const struct sheet report_sheets[]; // ends with an empty one

struct rows {
    const char *items;
    size_t count;
};

// No rows for a single sheet that does not apply.
struct rows sheet_rows(const struct sheet *sheet, const struct report *report);
struct rows column_children(const struct column *column, const void *row);

struct cell {
    enum {
        CELL_ABSENT,
        CELL_TEXT,
        CELL_INTEGER,
        CELL_REAL,
        CELL_FLAG,
    } type;
    const char *text;
    int64_t integer; // also the flag
    double real;
    char room[24];
};

// `out->text` may point into `out` itself.
void column_read(const struct column *column, const void *row, struct cell *out);
