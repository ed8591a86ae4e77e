#include "import/paraver/lines.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define READ_BYTES (256u << 10)
#define LINE_MAX_BYTES (64u << 20) // the header lists every process

bool lines_open(struct lines *lines, const char *path, struct weft_error *err)
{
    *lines = (struct lines){.file = gzopen(path, "rbe"), .err = err};
    if (!lines->file)
        return weft_fail_errno(err, "opening it");
    gzbuffer(lines->file, READ_BYTES / 4);
    vector_reserve(&lines->text, READ_BYTES + 1);
    return true;
}

void lines_set_error(const struct lines *lines, const char *format, ...)
{
    char cause[sizeof lines->err->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_set(lines->err, WEFT_ERR_CORRUPT, "line %" PRIu64 ": %s%s", lines->number,
              lines->unfinished ? "the file ends inside this line: " : "", cause);
}

static bool fail_next_line(struct lines *lines, const char *cause)
{
    lines->number++;
    return lines_fail(lines, "%s", cause);
}

static bool read_more(struct lines *lines)
{
    struct buffer *text = &lines->text;
    text->count -= lines->taken;
    memmove(text->items, text->items + lines->taken, text->count);
    lines->taken = 0;
    if (text->count > LINE_MAX_BYTES)
        return fail_next_line(lines, "the line is longer than 64 MB");
    size_t wanted = text->count > READ_BYTES ? text->count : READ_BYTES;
    vector_reserve(text, text->count + wanted + 1);
    int got = gzread(lines->file, text->items + text->count, (unsigned)wanted), status = Z_OK;
    if (got > 0) {
        text->count += (size_t)got;
        return true;
    }
    lines->at_end = true;
    gzerror(lines->file, &status);
    if (status == Z_ERRNO)
        return weft_fail_errno(lines->err, "line %" PRIu64, lines->number + 1);
    return status == Z_OK ||
           fail_next_line(lines, status == Z_BUF_ERROR
                                     ? "the compressed file is truncated here"
                                     : "the compressed file is damaged, here or further on");
}

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t' || letter == '\r';
}

char *lines_next(struct lines *lines)
{
    while (!lines->err->code) {
        char *line = (char *)lines->text.items + lines->taken;
        size_t left = lines->text.count - lines->taken;
        char *end = memchr(line, '\n', left);
        if (!end && !lines->at_end) {
            read_more(lines);
            continue;
        }
        if (!left)
            break;
        lines->unfinished = !end;
        lines->taken += end ? (size_t)(end - line) + 1 : left;
        end = end ? end : line + left;
        if (!lines->number++ && end - line >= 3 && !memcmp(line, BYTE_ORDER_MARK, 3))
            line += 3;
        while (line < end && is_blank(*line))
            line++;
        while (line < end && is_blank(end[-1]))
            end--;
        *end = 0;
        const char *stop = strchrnul(line, '\r');
        if (stop < end && *stop)
            lines_set_error(lines,
                            "a carriage return inside the line; lines must end in LF or CRLF");
        else if (stop < end)
            lines_set_error(lines,
                            "a zero byte: the file is damaged, or is not UTF-8 or ASCII text");
        else if (line < end)
            return line;
    }
    return NULL;
}

void lines_close(struct lines *lines)
{
    if (lines->file)
        gzclose(lines->file);
    buffer_fini(&lines->text);
    lines->file = NULL;
}
