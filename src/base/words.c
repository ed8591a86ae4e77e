#include "base/words.h"

#include "base/error.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static struct word scaled(double value, const char *const *units, size_t unit_count)
{
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < unit_count; unit++)
        value /= 1000;
    int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    struct word word;
    snprintf(word.text, sizeof word.text, "%.*f %s", decimals, value, units[unit]);
    return word;
}

struct word word_seconds(double seconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    if (!isfinite(seconds))
        return (struct word){""};
    return seconds == 0 ? (struct word){"0"} : scaled(seconds * 1e9, units, COUNT_OF(units));
}

struct word word_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB"};
    return scaled((double)bytes, units, COUNT_OF(units));
}

struct word word_percent(double fraction)
{
    struct word word = {""};
    if (isfinite(fraction))
        snprintf(word.text, sizeof word.text, "%.1f%%", fraction * 100);
    return word;
}

struct word word_real(double value)
{
    struct word word = {""};
    if (isfinite(value))
        snprintf(word.text, sizeof word.text, "%.6g", value);
    return word;
}

struct word word_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct word word = {""};
    char *out = word.text;
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    return word;
}
