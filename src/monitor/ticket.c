#include "monitor/ticket.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define OPTIONS_MAGIC "weft " WEFT_VERSION

char *ticket_format(const struct ticket *ticket)
{
    return memory_printf("%" PRIx32 ",%" PRIx64 ",%" PRIx64 ",%s", ticket->origin.launcher,
                         ticket->origin.id, ticket->origin.room_bytes, ticket->roll);
}

bool ticket_parse(const char *text, struct ticket *ticket, struct weft_error *err)
{
    uint64_t numbers[3];
    const char *at = text;
    for (size_t i = 0; at && i < COUNT_OF(numbers); i++) {
        char *end;
        numbers[i] = strtoull(at, &end, 16);
        at = isxdigit((unsigned char)*at) && *end == ',' ? end + 1 : NULL;
    }
    if (!at || *at != '/' || !launcher_at(numbers[0]))
        return weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a ticket from 'weft run'", text);
    *ticket = (struct ticket){{(uint32_t)numbers[0], numbers[1], numbers[2]}, at};
    return true;
}

static void put_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

static const char *get_text(struct cursor *in)
{
    size_t length = cursor_left(in) ? strnlen((const char *)in->at, cursor_left(in)) : 0;
    const char *text = (const char *)cursor_bytes(in, length + 1);
    return text ? text : "";
}

// A list ends with an empty text.
static void put_patterns(struct buffer *out, const struct patterns *patterns)
{
    VECTOR_EACH (pattern, patterns)
        put_text(out, pattern->text);
    put_text(out, "");
}

static void get_patterns(struct cursor *in, struct patterns *patterns)
{
    for (const char *text; *(text = get_text(in));)
        patterns_add_glob(patterns, text);
}

void options_encode(const struct monitor_options *options, struct buffer *out)
{
    put_text(out, OPTIONS_MAGIC);
    buffer_varint(out, options->max_bytes);
    buffer_varint(out, options->budget_ppm);
    buffer_varint(out, options->paused);
    buffer_varint(out, options->heap);
    buffer_varint(out, options->search);
    buffer_varint(out, options->quiet);
    buffer_varint(out, options->memory.on);
    buffer_varint(out, options->memory.shift);
    buffer_varint(out, options->memory.counters);
    VECTOR_EACH (watch, &options->memory.watches)
        put_text(out, *watch);
    put_text(out, "");
    buffer_varint(out, options->order.mode);
    put_text(out, options->order.folder);
    buffer_varint(out, options->order.stop);
    buffer_varint(out, options->order.stop_thread);
    buffer_varint(out, options->order.stop_event);
    buffer_varint(out, options->order.patience_ms);
    buffer_varint(out, options->order.plan.seed);
    buffer_varint(out, options->order.plan.steps);
    buffer_varint(out, options->order.plan.depth);
    buffer_varint(out, options->order.plan.patience_us);
    buffer_varint(out, options->profile_only);
    buffer_varint(out, options->measure_launchers);
    put_patterns(out, &options->choice.include);
    put_patterns(out, &options->choice.exclude);
    for (size_t i = 0; i < options->counters.count; i++) {
        const char *name = options->counters.items[i].name;
        buffer_append(out, ",", i > 0);
        buffer_append(out, name, strlen(name));
    }
    put_text(out, "");
}

bool options_decode(struct cursor in, struct monitor_options *options, char **counters,
                    struct weft_error *err)
{
    if (strcmp(get_text(&in), OPTIONS_MAGIC) != 0)
        return weft_fail(err, WEFT_ERR_UNSUPPORTED, "another version of Weft began the recording");
    options->max_bytes = cursor_varint(&in);
    options->budget_ppm = (uint32_t)cursor_varint(&in);
    options->paused = cursor_varint(&in);
    options->heap = cursor_varint(&in);
    options->search = cursor_varint(&in);
    options->quiet = cursor_varint(&in);
    options->memory.on = cursor_varint(&in);
    options->memory.shift = (uint32_t)cursor_varint(&in);
    options->memory.counters = (uint32_t)cursor_varint(&in);
    for (const char *text; *(text = get_text(&in));)
        vector_push(&options->memory.watches, memory_text(text));
    options->order.mode = (enum order_mode)(cursor_varint(&in) % (ORDER_REPLAY + 1));
    snprintf(options->order.folder, sizeof options->order.folder, "%s", get_text(&in));
    options->order.stop = (enum order_stop)cursor_varint(&in);
    options->order.stop_thread = (uint32_t)cursor_varint(&in);
    options->order.stop_event = cursor_varint(&in);
    options->order.patience_ms = cursor_varint(&in);
    options->order.plan.seed = cursor_varint(&in);
    options->order.plan.steps = cursor_varint(&in);
    options->order.plan.depth = (uint32_t)(cursor_varint(&in) % (EXPLORE_MAX_DEPTH + 1));
    options->order.plan.patience_us = (uint32_t)cursor_varint(&in);
    options->profile_only = cursor_varint(&in);
    options->measure_launchers = cursor_varint(&in);
    get_patterns(&in, &options->choice.include);
    get_patterns(&in, &options->choice.exclude);
    const char *names = get_text(&in);
    if (in.failed || cursor_left(&in))
        return weft_fail(err, WEFT_ERR_CORRUPT, "the recording's options are damaged");
    *counters = memory_text(names);
    return true;
}
