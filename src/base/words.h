// Numbers as a person reads them.
#pragma once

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
