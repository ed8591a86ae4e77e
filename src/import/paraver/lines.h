// The lines of a text file, which may be compressed with gzip, and the numbers on them.
#pragma once

#include "base/bytes.h"

#include <zlib.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct lines {
    gzFile file;
    struct buffer text;
    size_t taken;
    uint64_t number; // of the latest line, from 1
    bool at_end;
    bool unfinished; // the latest line has no line end
    struct weft_error *err;
};

// The error outlives the lines.
bool lines_open(struct lines *lines, const char *path, struct weft_error *err);
// The next line that is not blank, without the blanks around it. It lasts until the next call.
// NULL at the end of the file, and after an error.
char *lines_next(struct lines *lines);
void lines_close(struct lines *lines);

// Sets the error, with the latest line's number before it. The macro also gives false.
void lines_set_error(const struct lines *lines, const char *format, ...) WEFT_PRINTF(2);
#define lines_fail(...) (lines_set_error(__VA_ARGS__), false)

// Moves past a decimal number. False, and `*at` stays, if there is none or it needs over 64 bits.
static inline bool number_take(const char **at, uint64_t *out)
{
    const char *next = *at;
    uint64_t value = 0;
    for (unsigned digit; (digit = (unsigned char)*next - '0') < 10; next++) {
        if (value >= UINT64_MAX / 10 && (value > UINT64_MAX / 10 || digit > UINT64_MAX % 10))
            return false;
        value = value * 10 + digit;
    }
    if (next == *at)
        return false;
    *at = next;
    *out = value;
    return true;
}

// Likewise with a minus sign, which gives the two's complement.
static inline bool signed_take(const char **at, uint64_t *out)
{
    bool negative = **at == '-';
    const char *next = *at + negative;
    if (!number_take(&next, out))
        return false;
    *out = negative ? -*out : *out;
    *at = next;
    return true;
}

static inline bool sign_take(const char **at, char sign)
{
    if (**at != sign)
        return false;
    ++*at;
    return true;
}

static inline const char *blanks_skip(const char *at)
{
    return at + strspn(at, " \t");
}
