// The text of a --watch. docs/memory.md has the syntax.
#pragma once

#include "base/error.h"

#include <stdint.h>

#define WATCH_MOST_TEXT 1024
#define WATCH_NAME_BYTES 256
#define WATCH_MOST_SPANS 8

enum watch_kind {
    WATCH_VARIABLE,  // or a window of that name
    WATCH_ADDRESSES, // in each process
    WATCH_WINDOW,
};

struct number_set { // an empty one holds every number
    unsigned count;
    struct {
        uint64_t first, last;
    } spans[WATCH_MOST_SPANS];
};

struct watch_spec {
    enum watch_kind kind;
    char name[WATCH_NAME_BYTES]; // a variable's, as in "grid.cells[3]", or a glob for a window's
    uint64_t begin, end;         // addresses, or offsets in what is named: by default, all of them
    unsigned operations;         // a bit for each enum touch_operation that passes
    struct number_set ranks, threads, targets;
    char inside[WATCH_NAME_BYTES], start[WATCH_NAME_BYTES], stop[WATCH_NAME_BYTES]; // globs, or ""
    uint64_t after, limit; // so many accesses go by first; then so many count
};

bool watch_parse(const char *text, struct watch_spec *out, struct weft_error *err);
bool number_set_has(const struct number_set *set, uint64_t number);
