#include "output/words.h"

#include "base/error.h"
#include "base/text.h"

#include <locale.h>
#include <stdbool.h>
#include <string.h>
#include <wchar.h>

#define ELLIPSIS "..."
#define ELLIPSIS_WIDTH (sizeof ELLIPSIS - 1)

// Returns the width of the character at `*text`, and steps over it.
static size_t step(const char **text)
{
    static locale_t utf8; // names are UTF-8 whatever the user's locale is
    uint32_t character = 0;
    size_t length = text_decode(*text, &character);
    *text += length ? length : 1;
    if (length < 2)
        return 1;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    int width = wcwidth((wchar_t)character);
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

size_t text_width(const char *text)
{
    size_t width = 0;
    while (*text)
        width += step(&text);
    return width;
}

void text_cut(char *text, size_t width)
{
    if (text_width(text) <= width || width <= ELLIPSIS_WIDTH)
        return;
    const char *end = text, *next = text;
    for (size_t used = ELLIPSIS_WIDTH; (used += step(&next)) <= width;)
        end = next;
    memcpy(text + (end - text), ELLIPSIS, sizeof ELLIPSIS);
}

// 0 unless the angle brackets pair up, as they do not in "operator<<".
static size_t template_depth(const char *text)
{
    size_t depth = 0, deepest = 0;
    for (; *text; text++) {
        if (*text == '<' && ++depth > deepest)
            deepest = depth;
        else if (*text == '>' && !depth--)
            return 0;
    }
    return depth ? 0 : deepest;
}

static void empty_brackets(char *text, size_t from_depth)
{
    size_t depth = 0;
    char *out = text;
    for (; *text; text++) {
        depth -= *text == '>';
        if (depth < from_depth)
            *out++ = *text;
        depth += *text == '<';
    }
    *out = '\0';
}

// Leaves out the outer scopes of a qualified name, if it then fits and still has one.
static bool drop_scopes(char *text, size_t width)
{
    const char *end = text + strcspn(text, " ");
    for (char *scope = strstr(text, "::"); scope && scope < end;) {
        char *rest = scope + strlen("::");
        scope = strstr(rest, "::");
        if (scope && scope < end && ELLIPSIS_WIDTH + text_width(rest) <= width) {
            memmove(text + ELLIPSIS_WIDTH, rest, strlen(rest) + 1);
            memcpy(text, ELLIPSIS, ELLIPSIS_WIDTH);
            return true;
        }
    }
    return false;
}

void text_shorten(char *text, size_t width)
{
    enum {
        DEEPEST_KEPT = 8
    };
    size_t depth = template_depth(text);
    for (depth = depth < DEEPEST_KEPT ? depth : DEEPEST_KEPT; depth && text_width(text) > width;)
        empty_brackets(text, depth--);
    size_t left = text_width(text);
    if (left <= width || width <= ELLIPSIS_WIDTH || drop_scopes(text, width))
        return;

    // The end of a name says more than its namespaces do.
    size_t room = width - ELLIPSIS_WIDTH, head_width = 0;
    const char *head = text;
    for (const char *next = head; head_width + step(&next) <= room / 3; next = head)
        head_width += step(&head);
    const char *tail = head;
    for (left -= head_width; *tail && head_width + left > room;)
        left -= step(&tail);
    // What goes is wider than the ellipsis, and so has at least as many bytes.
    char *gap = text + (head - text);
    memmove(gap + ELLIPSIS_WIDTH, tail, strlen(tail) + 1);
    memcpy(gap, ELLIPSIS, ELLIPSIS_WIDTH);
}
