#include "import/paraver/labels.h"

#include "import/paraver/lines.h"
#include "import/paraver/numbers.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

enum section {
    SECTION_OTHER,
    SECTION_STATES,
    SECTION_TYPES,
    SECTION_VALUES,
};

static uint64_t value_key(uint64_t block, uint64_t value)
{
    return XXH3_64bits_withSeed(&value, sizeof value, block);
}

static void put_label(struct labels *labels, struct map *map, uint64_t key, const char *text)
{
    if (!*text)
        return;
    vector_push(&labels->texts, memory_text(text));
    map_put(map, key, labels->texts.count);
}

static bool take_word(const char **at, uint64_t *number)
{
    if (!signed_take(at, number) || (**at && !isblank((unsigned char)**at)))
        return false;
    *at = blanks_skip(*at);
    return true;
}

static bool take_entry(struct labels *labels, const struct lines *lines, enum section section,
                       uint64_t block, const char *at)
{
    uint64_t number, colour;
    if (section == SECTION_TYPES) {
        if (!take_word(&at, &colour) || !take_word(&at, &number))
            return lines_fail(lines, "an event type needs a colour, a number and a label");
        map_put(&labels->blocks, number, block);
        put_label(labels, &labels->types, number, at);
    } else if (section == SECTION_STATES) {
        if (!take_word(&at, &number))
            return lines_fail(lines, "a state needs a number and a label");
        put_label(labels, &labels->states, number, at);
    } else if (section == SECTION_VALUES && take_word(&at, &number)) { // not so a range, as 1-5
        put_label(labels, &labels->values, value_key(block, number), at);
    }
    return true;
}

static bool read_pcf(struct labels *labels, struct lines *lines)
{
    enum section section = SECTION_OTHER;
    uint64_t block = 0;
    for (const char *line; (line = lines_next(lines));) {
        labels->has_pcf = true;
        if (!strncmp(line, PRV_OWN_COMMENT, strlen(PRV_OWN_COMMENT))) {
            vector_push(&labels->own, memory_text(line + strlen(PRV_OWN_COMMENT)));
        } else if (!strcmp(line, "EVENT_TYPE")) {
            section = SECTION_TYPES;
            block++;
        } else if (!strcmp(line, "VALUES")) {
            section = SECTION_VALUES;
        } else if (!strcmp(line, "STATES")) {
            section = SECTION_STATES;
        } else if (isupper((unsigned char)*line)) {
            section = strncmp(line, "PRECISION", strlen("PRECISION")) ? SECTION_OTHER : section;
        } else if (*line != '#' && !take_entry(labels, lines, section, block, line)) {
            return false;
        }
    }
    return !lines->err->code;
}

static bool read_row(struct labels *labels, struct lines *lines)
{
    char level[16] = "";
    for (const char *line; (line = lines_next(lines));) {
        char word[sizeof level];
        int length = 0;
        if (sscanf(line, "LEVEL %15s SIZE %*[0-9]%n", word, &length) == 1 && length &&
            !line[length])
            memcpy(level, word, sizeof level);
        else if (*line == '#')
            continue;
        else if (!*level)
            return lines_fail(lines, "names must follow a line such as \"LEVEL THREAD SIZE 4\"");
        else if (!strcmp(level, "THREAD"))
            vector_push(&labels->threads, memory_text(line));
        else if (!strcmp(level, "NODE"))
            vector_push(&labels->nodes, memory_text(line));
    }
    return !lines->err->code;
}

static bool read_if_there(struct labels *labels, const char *stem, const char *suffix,
                          bool (*parse)(struct labels *, struct lines *), struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s%s", stem, suffix);
    WEFT_SCOPED(lines_close) struct lines lines = {0};
    if (access(path, F_OK) && errno == ENOENT)
        return true;
    return (lines_open(&lines, path, err) && parse(labels, &lines)) ||
           weft_add_context(err, "%s", path);
}

bool prv_labels_read(struct labels *labels, const char *stem, struct weft_error *err)
{
    return read_if_there(labels, stem, ".pcf", read_pcf, err) &&
           read_if_there(labels, stem, ".row", read_row, err);
}

static void texts_free(char **texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(texts[i]);
    free((void *)texts);
}

void prv_labels_fini(struct labels *labels)
{
    texts_free(labels->texts.items, labels->texts.count);
    texts_free(labels->threads.items, labels->threads.count);
    texts_free(labels->nodes.items, labels->nodes.count);
    texts_free(labels->own.items, labels->own.count);
    map_fini(&labels->states);
    map_fini(&labels->types);
    map_fini(&labels->blocks);
    map_fini(&labels->values);
}

static const char *text_at(const struct labels *labels, const struct map *map, uint64_t key)
{
    uint64_t place = map_get(map, key);
    return place ? labels->texts.items[place - 1] : NULL;
}

const char *labels_state(const struct labels *labels, uint64_t state)
{
    return text_at(labels, &labels->states, state);
}

const char *labels_type(const struct labels *labels, uint64_t type)
{
    return text_at(labels, &labels->types, type);
}

const char *labels_value(const struct labels *labels, uint64_t type, uint64_t value)
{
    uint64_t block = map_get(&labels->blocks, type);
    return block ? text_at(labels, &labels->values, value_key(block, value)) : NULL;
}

char *label_in_full(const char *label)
{
    const char *dots = strstr(label, ".."), *bracket = dots ? strstr(dots, " [") : NULL;
    size_t length = strlen(label);
    if (!bracket || label[length - 1] != ']')
        return memory_text(label);
    return memory_printf("%.*s", (int)(label + length - bracket - 3), bracket + 2);
}

char *label_to_place(const char *label, uint64_t *line)
{
    WEFT_SCOPED(memory_drop) char *full = label_in_full(label);
    const char *at = full;
    if (!number_take(&at, line) || !*line || !sign_take(&at, ' ') || !sign_take(&at, '(') || !*at)
        return NULL;
    const char *comma = strstr(at, ", ");
    return memory_printf("%.*s", (int)(comma ? (size_t)(comma - at) : strlen(at) - 1), at);
}
