#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(struct weft_error *err, const char *cause)
{
    size_t used = strlen(err->text);
    if (snprintf(err->text + used, sizeof err->text - used, ": %s", cause) < 0)
        err->text[used] = '\0';
}

void error_set(struct weft_error *err, enum weft_errc code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    err->code = code;
    err->os_errno = 0;
}

void error_set_errno(struct weft_error *err, const char *format, ...)
{
    err->code = WEFT_ERR_SYSTEM;
    err->os_errno = errno;
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    append_cause(err, strerror(err->os_errno));
}

void error_prefix(struct weft_error *err, const char *format, ...)
{
    struct weft_error cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    append_cause(err, cause.text);
}
