#include "format/row_text.h"

#include "base/bytes.h"
#include "format/schema.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#define MOST_DEPTH 128 // of rows within rows; more than a call path has

// A frame is nothing without its callers.
static bool is_left_out(const struct column *column, enum defs_table table, unsigned depth)
{
    return column->type == COLUMN_ID &&
           (column->range == DEFS_PROCESS ||
            (column->range == table && (table != DEFS_FRAME || depth >= MOST_DEPTH)));
}

static void put_string(struct buffer *out, const char *text)
{
    for (; text && *text; text++) {
        if (*text == ';' || *text == '\\')
            buffer_append(out, *text == ';' ? "\\x3b" : "\\x5c", 4);
        else
            vector_push(out, (uint8_t)*text);
    }
    vector_push(out, ';');
}

static void put_row(struct buffer *out, const struct defs *defs, enum defs_table table, uint64_t id,
                    unsigned depth)
{
    const struct schema *schema = schema_of(table);
    void *row = defs_row(defs, table, id);
    for (const struct column *column = schema->columns;
         column < schema->columns + schema->column_count; column++) {
        if (column->type == COLUMN_STRING) {
            put_string(out, *column_string(column, row));
        } else if (!is_left_out(column, table, depth)) {
            uint64_t value = *column_number(column, row);
            char word[24];
            snprintf(word, sizeof word, "%" PRIu64, column->type == COLUMN_ID ? !!value : value);
            put_string(out, word);
            if (column->type == COLUMN_ID && value)
                put_row(out, defs, column->range, value, depth + 1);
        }
    }
}

char *row_text_of(const struct defs *defs, enum defs_table table, uint64_t id)
{
    struct buffer out = {0};
    put_row(&out, defs, table, id, 0);
    vector_push(&out, 0);
    return (char *)out.items;
}

struct parser {
    struct defs *defs;
    struct map *known;
    uint32_t process;
    char *at; // words are unescaped in place
};

// NULL at the end.
static const char *take_word(struct parser *parser)
{
    char *word = parser->at, *end = strchr(word, ';'), *out = word;
    if (!end)
        return NULL;
    for (const char *in = word; in < end; in++) {
        if (in[0] == '\\' && in[1] == 'x' && isxdigit((unsigned char)in[2]) &&
            isxdigit((unsigned char)in[3])) {
            *out++ = (char)strtoul((const char[]){in[2], in[3], '\0'}, NULL, 16);
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    parser->at = end + 1;
    return word;
}

static uint32_t take_row(struct parser *parser, enum defs_table table, unsigned depth)
{
    const struct schema *schema = schema_of(table);
    union def_row row;
    memset(&row, 0, sizeof row);
    uint64_t hash = table;
    for (const struct column *column = schema->columns;
         column < schema->columns + schema->column_count; column++) {
        const char *word = is_left_out(column, table, depth) ? "0" : take_word(parser);
        if (!word)
            return 0;
        if (column->type == COLUMN_STRING) {
            *column_string(column, &row) = word;
            hash = XXH3_64bits_withSeed(word, strlen(word), hash);
            continue;
        }
        uint64_t value = strtoull(word, NULL, 10);
        if (column->type == COLUMN_ENUM && value >= column->range)
            return 0;
        if (column->type == COLUMN_ID && column->range == DEFS_PROCESS)
            value = parser->process;
        else if (column->type == COLUMN_ID && value &&
                 !(value = take_row(parser, column->range, depth + 1)))
            return 0;
        *column_number(column, &row) = value;
        hash = XXH3_64bits_withSeed(&value, sizeof value, hash);
    }
    if (!map_get(parser->known, hash))
        map_put(parser->known, hash, defs_add(parser->defs, table, &row));
    return (uint32_t)map_get(parser->known, hash);
}

uint32_t row_text_add(struct defs *defs, struct map *known, enum defs_table table, const char *text,
                      uint32_t process)
{
    WEFT_SCOPED(memory_drop) char *copy = memory_text(text);
    return take_row(&(struct parser){defs, known, process, copy}, table, 0);
}
