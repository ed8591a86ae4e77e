// Errors as values. Library code fills one in and returns false; only the CLI prints it.
#pragma once

#include <stdbool.h>

#define WEFT_PRINTF(format_at) __attribute__((format(printf, format_at, format_at + 1)))
#define WEFT_SCOPED(release) __attribute__((cleanup(release)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum weft_errc {
    WEFT_OK,
    WEFT_ERR_USAGE,       // the user asked for something that makes no sense
    WEFT_ERR_SYSTEM,      // a system call failed; see os_errno
    WEFT_ERR_CORRUPT,     // bytes that are not what they claim to be
    WEFT_ERR_UNSUPPORTED, // valid, but past a limit or from a later version
};

struct weft_error {
    enum weft_errc code;
    int os_errno;
    char text[512];
};

void error_set(struct weft_error *err, enum weft_errc code, const char *format, ...) WEFT_PRINTF(3);
void error_set_errno(struct weft_error *err, const char *format, ...) WEFT_PRINTF(2);
void error_prefix(struct weft_error *err, const char *format, ...) WEFT_PRINTF(2);

// Each of these is false, so that a function can `return weft_fail(...)`.
#define weft_fail(err, code, ...) (error_set(err, code, __VA_ARGS__), false)
#define weft_fail_errno(err, ...) (error_set_errno(err, __VA_ARGS__), false) // adds strerror
#define weft_add_context(err, ...) (error_prefix(err, __VA_ARGS__), false)
