#include "monitor/memory/watch_spec.h"

#include "format/data.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define WINDOW_PREFIX "window:"
#define ALL_OPERATIONS ((1u << TOUCH_OPERATION_LIMIT) - 1)

#define refuse(err, ...) weft_fail(err, WEFT_ERR_USAGE, __VA_ARGS__)

bool number_set_has(const struct number_set *set, uint64_t number)
{
    for (unsigned i = 0; i < set->count; i++)
        if (number >= set->spans[i].first && number <= set->spans[i].last)
            return true;
    return !set->count;
}

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (size_t length = strlen(text); length && isspace((unsigned char)text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

// Decimal, or hex after 0x. Sizes may end in K, M or G.
static bool parse_number(char *text, bool is_size, uint64_t *out, struct weft_error *err)
{
    text = trim(text);
    char *end = text;
    errno = 0;
    if (isdigit((unsigned char)*text))
        *out = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
    static const char units[] = "kmg";
    const char *unit = is_size && *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
    if (end == text || end[unit != NULL])
        return *text ? refuse(err, "'%s' is not a number", text)
                     : refuse(err, "a number is missing");
    unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;
    if (errno || *out > DATA_OFFSET_LIMIT >> shift)
        return refuse(err, "'%s' is more than 2^48", text);
    *out <<= shift;
    return true;
}

static bool parse_range(char *text, struct watch_spec *out, struct weft_error *err)
{
    char *middle = strpbrk(text, "-+");
    if (!middle)
        return refuse(err, "'%s' is not a range such as 0-4096 or 0x4040+64", text);
    bool has_length = *middle == '+';
    *middle = '\0';
    if (!parse_number(text, true, &out->begin, err) ||
        !parse_number(middle + 1, true, &out->end, err))
        return false;
    out->end += has_length ? out->begin : 0;
    return out->end > out->begin || refuse(err, "the range is empty; its end is not a part of it");
}

static bool copy_name(char *text, char out[WATCH_NAME_BYTES], struct weft_error *err)
{
    text = trim(text);
    size_t length = strlen(text);
    if (length >= WATCH_NAME_BYTES)
        return refuse(err, "a name has at most %d bytes", WATCH_NAME_BYTES - 1);
    memcpy(out, text, length + 1);
    return length || refuse(err, "a name is missing");
}

static bool parse_target(char *text, struct watch_spec *out, struct weft_error *err)
{
    if (strchr(text, '='))
        return refuse(err, "a variable, a range or a window must come before '%s'", text);
    if (isdigit((unsigned char)*text)) {
        out->kind = WATCH_ADDRESSES;
        return parse_range(text, out, err);
    }
    size_t prefix = strlen(WINDOW_PREFIX);
    if (!strncasecmp(text, WINDOW_PREFIX, prefix) && text[prefix] != ':') { // or it is C++
        out->kind = WATCH_WINDOW;
        text += prefix;
    }
    char *range = strrchr(text, '@');
    if (range)
        *range++ = '\0';
    return copy_name(text, out->name, err) && (!range || parse_range(range, out, err));
}

static bool parse_operations(char *text, struct watch_spec *out, struct weft_error *err)
{
    static const struct {
        const char *word;
        enum touch_operation operation;
    } words[] = {{"read", TOUCH_READ},    {"load", TOUCH_READ},   {"get", TOUCH_READ},
                 {"write", TOUCH_WRITE},  {"store", TOUCH_WRITE}, {"put", TOUCH_WRITE},
                 {"atomic", TOUCH_ATOMIC}};
    out->operations = 0;
    for (char *word; (word = strsep(&text, "+"));) {
        size_t i = 0;
        word = trim(word);
        while (i < COUNT_OF(words) && strcasecmp(word, words[i].word) != 0)
            i++;
        if (i == COUNT_OF(words))
            return refuse(err, "'%s' is not one of read, write, atomic, get, put, load and store",
                          word);
        out->operations |= 1u << words[i].operation;
    }
    if (out->operations == ALL_OPERATIONS - (1u << TOUCH_EITHER))
        out->operations = ALL_OPERATIONS;
    return true;
}

static bool parse_set(char *text, struct number_set *out, struct weft_error *err)
{
    for (char *word; (word = strsep(&text, "+")); out->count++) {
        if (out->count == WATCH_MOST_SPANS)
            return refuse(err, "a list has at most %d parts", WATCH_MOST_SPANS);
        char *first = strsep(&word, "-");
        __auto_type span = &out->spans[out->count];
        if (!parse_number(first, false, &span->first, err))
            return false;
        span->last = word ? UINT64_MAX : span->first;
        if (word && *trim(word) && !parse_number(word, false, &span->last, err))
            return false;
        if (span->last < span->first)
            return refuse(err, "'%s-%s' runs backwards", first, word);
    }
    return true;
}

enum clause {
    CLAUSE_OP,
    CLAUSE_RANK,
    CLAUSE_THREAD,
    CLAUSE_TARGET,
    CLAUSE_IN,
    CLAUSE_START,
    CLAUSE_STOP,
    CLAUSE_AFTER,
    CLAUSE_LIMIT,
};
static const char *const clause_words[] = {"op",    "rank", "thread", "target", "in",
                                           "start", "stop", "after",  "limit"};

static bool parse_value(enum clause clause, char *text, struct watch_spec *out,
                        struct weft_error *err)
{
    switch (clause) {
    case CLAUSE_OP:
        return parse_operations(text, out, err);
    case CLAUSE_RANK:
        return parse_set(text, &out->ranks, err);
    case CLAUSE_THREAD:
        return parse_set(text, &out->threads, err);
    case CLAUSE_TARGET:
        return out->kind == WATCH_ADDRESSES ? refuse(err, "only a window has targets")
                                            : parse_set(text, &out->targets, err);
    case CLAUSE_IN:
        return copy_name(text, out->inside, err);
    case CLAUSE_START:
        return copy_name(text, out->start, err);
    case CLAUSE_STOP:
        return copy_name(text, out->stop, err);
    case CLAUSE_AFTER:
        return parse_number(text, false, &out->after, err);
    default:
        return parse_number(text, false, &out->limit, err) &&
               (out->limit || refuse(err, "a limit of 0 would count nothing"));
    }
}

static bool parse_clause(char *text, unsigned *seen, struct watch_spec *out, struct weft_error *err)
{
    const char *key = trim(strsep(&text, "="));
    unsigned clause = 0;
    while (clause < COUNT_OF(clause_words) && strcasecmp(key, clause_words[clause]) != 0)
        clause++;
    if (clause == COUNT_OF(clause_words))
        return refuse(err,
                      "'%s' is not one of op=, rank=, thread=, target=, in=, start=, stop=, after= "
                      "and limit=%s",
                      key, text ? "" : "; join the parts of a list with '+'");
    if (*seen >> clause & 1)
        return refuse(err, "%s= is given twice", key);
    *seen |= 1u << clause;
    if (!text)
        return refuse(err, "%s needs '=' and a value", key);
    return parse_value(clause, text, out, err) || weft_add_context(err, "%s=", key);
}

// Takes the text up to the next comma that is in no template's brackets.
static char *take_part(char **rest)
{
    char *part = *rest, *at = part;
    for (unsigned depth = 0; *at && (*at != ',' || depth); at++)
        depth += *at == '<' && strchr(at, '>') ? 1 : *at == '>' && depth ? -1u : 0;
    *rest = *at ? at + 1 : NULL;
    *at = '\0';
    return trim(part);
}

bool watch_parse(const char *text, struct watch_spec *out, struct weft_error *err)
{
    char copy[WATCH_MOST_TEXT + 1], *rest = copy;
    size_t length = strlen(text);
    if (length > WATCH_MOST_TEXT)
        return refuse(err, "a watch has at most %d bytes", WATCH_MOST_TEXT);
    memcpy(copy, text, length + 1);
    *out = (struct watch_spec){
        .end = DATA_OFFSET_LIMIT, .operations = ALL_OPERATIONS, .limit = UINT64_MAX};
    if (!parse_target(take_part(&rest), out, err))
        return false;
    for (unsigned seen = 0; rest;) {
        char *part = take_part(&rest);
        if (*part && !parse_clause(part, &seen, out, err))
            return false;
    }
    return true;
}
