#include "output/view/request.h"

#include <strings.h>

#define MOST_DIGITS 18

static bool take(struct cursor *in, const char *text)
{
    size_t size = strlen(text);
    if (size > cursor_left(in) || strncasecmp((const char *)in->at, text, size) != 0)
        return false;
    in->at += size;
    return true;
}

static bool take_number(struct cursor *in, uint64_t *number)
{
    size_t digits = 0;
    for (*number = 0; cursor_left(in) && *in->at >= '0' && *in->at <= '9'; in->at++) {
        if (++digits > MOST_DIGITS)
            return false;
        *number = *number * 10 + (uint64_t)(*in->at - '0');
    }
    return digits;
}

static bool take_range(struct cursor *in, uint64_t *first, uint64_t *last)
{
    return take_number(in, first) && take(in, "-") && take_number(in, last) && *first <= *last;
}

// What comes before the separator, which it skips. Without one, that is all of it.
static struct cursor take_until(struct cursor *in, const char *separator)
{
    const uint8_t *found = memmem(in->at, cursor_left(in), separator, strlen(separator));
    struct cursor taken = {in->at, found ? found : in->end, false};
    in->at = found ? found + strlen(separator) : in->end;
    return taken;
}

// The name is what a page from elsewhere cannot fake. The port may be that of an ssh tunnel.
static bool is_local(struct cursor host)
{
    uint64_t port;
    while (take(&host, " ") || take(&host, "\t"))
        ;
    if (!take(&host, "127.0.0.1") && !take(&host, "localhost") && !take(&host, "[::1]"))
        return false;
    return !cursor_left(&host) ||
           (take(&host, ":") && take_number(&host, &port) && !cursor_left(&host));
}

static bool has_local_host(struct cursor headers)
{
    size_t hosts = 0;
    bool local = false;
    while (cursor_left(&headers)) {
        struct cursor line = take_until(&headers, "\r\n");
        if (take(&line, "host:")) {
            hosts++;
            local = is_local(line);
        }
    }
    return hosts == 1 && local;
}

// It takes as long wherever the two differ.
static bool is_token(struct cursor word, const char *token)
{
    size_t size = strlen(token);
    if (cursor_left(&word) != size)
        return false;
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < size; i++)
        difference |= word.at[i] ^ (uint8_t)token[i];
    return !difference;
}

static bool take_scene(struct cursor *in, struct request *out)
{
    out->run_count = 0;
    if (!take_range(in, &out->begin, &out->end) || out->begin == out->end || !take(in, "/"))
        return false;
    do {
        if (out->run_count == REQUEST_MAX_RUNS ||
            !take_range(in, &out->runs[out->run_count].first, &out->runs[out->run_count].last))
            return false;
        out->run_count++;
    } while (take(in, ","));
    return !cursor_left(in);
}

enum request_verdict request_parse(const void *bytes, size_t size, const char *token,
                                   struct request *out)
{
    size = size < REQUEST_MAX_BYTES ? size : REQUEST_MAX_BYTES;
    const uint8_t *end = size ? memmem(bytes, size, "\r\n\r\n", 4) : NULL;
    if (!end)
        return size < REQUEST_MAX_BYTES ? ASKED_INCOMPLETE : ASKED_MALFORMED;
    struct cursor headers = {bytes, end, false}, line = take_until(&headers, "\r\n");
    struct cursor method = take_until(&line, " "), path = take_until(&line, " ");
    if (!take(&line, "HTTP/1.") || cursor_left(&line) != 1 || !take(&path, "/"))
        return ASKED_MALFORMED;
    if (!has_local_host(headers) || !is_token(take_until(&path, "/"), token))
        return ASKED_FORBIDDEN;
    if (cursor_left(&method) != 3 || memcmp(method.at, "GET", 3) != 0)
        return ASKED_NOT_GET;
    if (!cursor_left(&path))
        return ASKED_PAGE;
    if (!take(&path, "scene/"))
        return ASKED_NOT_FOUND;
    return take_scene(&path, out) ? ASKED_SCENE : ASKED_MALFORMED;
}
