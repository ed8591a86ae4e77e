// Fitting names into a terminal's columns.
#pragma once

#include "base/words.h"

#include <stddef.h>

// The terminal columns that printable text takes.
size_t text_width(const char *text);

// Cuts the end off printable text that is wider than `width` columns.
void text_cut(char *text, size_t width);

// Shortens a printable name in place to `width` columns: first a C++ name's template arguments go,
// from the innermost outwards, and then its middle.
void text_shorten(char *text, size_t width);
