#include "monitor/memory/options.h"

#include "format/data.h"
#include "monitor/memory/watch_spec.h"

#include <ctype.h>

bool memory_set_granularity(struct memory_options *options, const char *text,
                            struct weft_error *err)
{
    static const struct {
        const char *word, *bytes;
        uint32_t shift;
    } units[] = {
        {"word", "8", WORD_SHIFT}, {"line", "64", LINE_SHIFT}, {"page", "4096", DATA_PAGE_SHIFT}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (!strcasecmp(text, units[i].word) || !strcmp(text, units[i].bytes)) {
            options->shift = units[i].shift;
            return options->on = true;
        }
    }
    return weft_fail(err, WEFT_ERR_USAGE, "'%s' is not one of word, line and page", text);
}

bool memory_set_counters(struct memory_options *options, const char *text, struct weft_error *err)
{
    char *end;
    unsigned long counters = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || !counters || counters > MEMORY_MOST_COUNTERS)
        return weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a number from 1 to %d", text,
                         MEMORY_MOST_COUNTERS);
    options->counters = (uint32_t)counters;
    return options->on = true;
}

bool memory_add_watch(struct memory_options *options, const char *text, struct weft_error *err)
{
    struct watch_spec spec;
    if (!watch_parse(text, &spec, err))
        return false;
    VECTOR_EACH (earlier, &options->watches)
        if (!strcmp(*earlier, text))
            return true;
    if (options->watches.count == MEMORY_MOST_WATCHES)
        return weft_fail(err, WEFT_ERR_USAGE, "there can be at most %d watches",
                         MEMORY_MOST_WATCHES);
    vector_push(&options->watches, memory_text(text));
    return options->on = true;
}
