// A row of the definitions as one line of text, so that another format can carry it and give it
// back. The columns come in their stored order, each with a ';' after it. In a string, ';' and '\'
// are \x3b and \x5c, and any other byte may be written that way too. An id is 0, or 1 and then the
// columns of its row. The id of a process is left out, and so is a row's own table as a parent,
// but for a frame's callers.
#pragma once

#include "base/map.h"
#include "format/defs.h"

// The caller frees it.
char *row_text_of(const struct defs *defs, enum defs_table table, uint64_t id);

// Adds the row, with `process` wherever it has one, and returns its id; 0 if the text is malformed.
// `known` remembers what was added, so that the same row is added only once.
uint32_t row_text_add(struct defs *defs, struct map *known, enum defs_table table, const char *text,
                      uint32_t process);
