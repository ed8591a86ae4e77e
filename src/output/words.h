// Numbers and names as a person reads them.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct word {
    char text[48];
};

// Each is empty for a value that is not finite.
struct word word_seconds(double seconds); // three digits and a unit
struct word word_percent(double fraction);
struct word word_real(double value);
struct word word_count(uint64_t count); // in groups of three digits
struct word word_bytes(uint64_t bytes);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

// The terminal columns that printable text takes.
size_t text_width(const char *text);

// Cuts the end off printable text that is wider than `width` columns.
void text_cut(char *text, size_t width);

// Shortens a printable name in place to `width` columns: first a C++ name's template arguments go,
// from the innermost outwards, and then its middle.
void text_shorten(char *text, size_t width);
