#include "analysis/check/rules_text.h"

#include "base/bytes.h"
#include "base/text.h"

#include <ctype.h>
#include <iconv.h>
#include <stdarg.h>
#include <strings.h>

#define SHOWN_BYTES 40

static const char *past_blanks(const char *at)
{
    for (at += strspn(at, " \n"); *at == '#'; at += strspn(at, " \n"))
        at += strcspn(at, "\n");
    return at;
}

// As Windows saves "Unicode". Whatever does not convert is left out, with all that follows it.
static bool convert_utf16(const void *bytes, size_t size, struct buffer *out)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return false;
    size_t room = 2 * size;
    vector_reserve(out, room);
    char *from = (char *)bytes, *to = (char *)out->items;
    iconv(converter, &from, &size, &to, &room);
    iconv_close(converter);
    out->count = (size_t)(to - (char *)out->items);
    return !size;
}

// Word processors and web pages bring spaces and quotes of their own.
static char plain_form(uint32_t character)
{
    if (character == '\t' || character == '\f' || character == 0xa0 || character == 0x202f)
        return ' ';
    if (character == 0x201c || character == 0x201d)
        return '"';
    if (character == 0x2018 || character == 0x2019)
        return '\'';
    return character == '\r' ? '\n' : 0;
}

bool script_open(struct script *script, const void *bytes, size_t size)
{
    WEFT_SCOPED(buffer_fini) struct buffer given = {0};
    bool is_whole = true;
    if (size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2)))
        is_whole = convert_utf16(bytes, size, &given);
    else
        buffer_append(&given, bytes, size);
    vector_push(&given, 0);
    const char *from = (const char *)given.items, *end = from + given.count - 1;
    char *to = script->text = memory_zeroed(given.count, 1);
    while (from < end && *from) {
        uint32_t character = 0;
        size_t length = text_decode(from, &character);
        character = length ? character : 0; // a name's bytes are compared as they are
        length += !length;
        if (plain_form(character) && strncmp(from, "\r\n", 2) != 0)
            *to++ = plain_form(character);
        else if (character != '\r' && character != 0xfeff && (character != 0x1a || from + 1 < end))
            to = mempcpy(to, from, length);
        from += length;
    }
    script->end = script->text;
    script->at = past_blanks(script->text);
    return (from == end && is_whole) || script_fail(script, to, "this is not a text file");
}

void script_fini(struct script *script)
{
    free(script->text);
}

size_t script_line(const struct script *script, const char *at)
{
    size_t line = 1;
    for (const char *each = script->text; (each = memchr(each, '\n', (size_t)(at - each))); each++)
        line++;
    return line;
}

void script_error(const struct script *script, const char *at, const char *format, ...)
{
    size_t column = 1;
    for (const char *each = at; each > script->text && each[-1] != '\n'; each--)
        column += (each[-1] & 0xc0) != 0x80;
    char text[sizeof script->err->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    error_set(script->err, WEFT_ERR_USAGE, "%s:%zu:%zu: %s", script->path, script_line(script, at),
              column, text);
}

bool script_is_on_new_line(const struct script *script)
{
    return !*script->at || memchr(script->end, '\n', (size_t)(script->at - script->end));
}

void script_error_expected(const struct script *script, const char *what)
{
    size_t length = strcspn(script->at, " \n");
    if (script_is_on_new_line(script) && script->end > script->text)
        script_error(script, script->end, "expected %s before the end of the line", what);
    else
        script_error(script, script->at, "expected %s, not '%.*s'", what,
                     (int)(length < SHOWN_BYTES ? length : SHOWN_BYTES), script->at);
}

void script_skip(struct script *script, size_t length)
{
    script->end = script->at + length;
    script->at = past_blanks(script->end);
}

// 0 if they are not there.
static size_t length_of(const char *start, const char *words)
{
    const char *at = start;
    for (;; at = past_blanks(at), words++) {
        size_t length = strcspn(words, " ");
        if (strncasecmp(at, words, length) != 0 ||
            (isalpha((unsigned char)*words) && !strchr(" \n#,;<>=!\"'", at[length])))
            return 0;
        at += length;
        words += length;
        if (!*words)
            return (size_t)(at - start);
    }
}

bool script_sees(const struct script *script, const char *words)
{
    return length_of(script->at, words);
}

bool script_takes(struct script *script, const char *words)
{
    size_t length = length_of(script->at, words);
    if (length)
        script_skip(script, length);
    return length;
}

char *script_take_name(struct script *script, const char *stops, const char *what)
{
    const char *at = script->at;
    size_t quoted = *at == '"' || *at == '\'', length = 0;
    if (quoted)
        length = strcspn(at + 1, (char[]){*at, '\n', 0});
    while (!quoted && !strchr(" \n", at[length]) && !strchr(stops, at[length]))
        length++;
    if (quoted && at[1 + length] != *at) {
        script_error(script, at, "this quote is not closed on its line");
        return NULL;
    }
    if (!length) {
        script_error_expected(script, what);
        return NULL;
    }
    script_skip(script, length + 2 * quoted);
    return memory_printf("%.*s", (int)length, at + quoted);
}

char *script_since(const struct script *script, const char *from)
{
    struct buffer out = {0};
    for (char quote = 0; from < script->end;) {
        const char *next = quote || !strchr(" \n", *from) ? from : past_blanks(from);
        if (*from == quote || (!quote && strchr("\"'", *from)))
            quote = (char)(quote ? 0 : *from);
        vector_push(&out, (uint8_t)(next > from || *from == '\n' ? ' ' : *from));
        from = next > from ? next : from + 1;
    }
    vector_push(&out, 0);
    return (char *)out.items;
}
