// Exports a trace for Perfetto and checks the file, for the unit tests and the fuzz target.
#pragma once

#include "base/key.h"
#include "output/export.h"
#include "rules.h"

#include <unistd.h>

struct wire_field {
    uint64_t number, value;
    struct cursor content;
};

static inline bool wire_next(struct cursor *in, struct wire_field *out)
{
    if (!cursor_left(in))
        return false;
    uint64_t tag = cursor_varint(in), type = tag & 7;
    *out =
        (struct wire_field){tag >> 3, .value = type == 1 ? cursor_fixed(in, 8) : cursor_varint(in)};
    const uint8_t *content = type == 2 ? cursor_bytes(in, out->value) : NULL;
    RULE(type <= 2 && !in->failed);
    out->content = cursor_over(content, content ? out->value : 0);
    return true;
}

static inline struct wire_field wire_find(struct cursor in, uint64_t number)
{
    struct wire_field field, found = {0};
    while (wire_next(&in, &field))
        found = field.number == number ? field : found;
    return found;
}

struct perfetto_tally {
    uint64_t events, slices, open;
    uint64_t flows_in; // of those that end at an instant with arguments, as a message's does
    struct map known;  // tracks and interned names
    struct map depths; // by track, plus 1
    struct map times;  // by track: of its latest begin or end, plus 1
};

static inline void perfetto_check_event(struct perfetto_tally *tally, uint64_t time,
                                        struct cursor event)
{
    uint64_t track = wire_find(event, 11).value, type = wire_find(event, 9).value;
    uint64_t name = wire_find(event, 10).value, depth = map_get(&tally->depths, track);
    RULE(depth && type >= 1 && type <= 4);
    RULE(type == 2 || type == 4 ? !name : map_get(&tally->known, KEY_OF(2, name)) != 0);
    tally->events++;
    tally->flows_in += wire_find(event, 48).number && wire_find(event, 4).number;
    if (type > 2)
        return;
    RULE(time + 1 >= map_get(&tally->times, track) && (type == 1 ? depth <= 512 : depth > 1));
    map_put(&tally->times, track, time + 1);
    map_put(&tally->depths, track, type == 1 ? depth + 1 : depth - 1);
    tally->slices += type == 1;
    tally->open += type == 1 ? 1 : UINT64_MAX;
}

static inline void perfetto_check_packet(struct perfetto_tally *tally, struct cursor packet)
{
    struct wire_field event = wire_find(packet, 11), track = wire_find(packet, 60), entry;
    for (struct cursor in = wire_find(packet, 12).content; wire_next(&in, &entry);) {
        uint64_t key = KEY_OF(entry.number, wire_find(entry.content, 1).value);
        RULE(!map_get(&tally->known, key));
        map_put(&tally->known, key, 1);
    }
    if (track.number) {
        uint64_t uuid = wire_find(track.content, 1).value,
                 parent = wire_find(track.content, 5).value;
        RULE(!map_get(&tally->depths, uuid) && (!parent || map_get(&tally->depths, parent)));
        map_put(&tally->depths, uuid, 1);
    }
    if (event.number)
        perfetto_check_event(tally, wire_find(packet, 8).value, event.content);
}

// Gives all zeroes if the export is refused. No file is left at `path`.
static inline struct perfetto_tally perfetto_export(struct trace *trace, const char *path,
                                                    const struct track_choice *choice)
{
    struct perfetto_tally tally = {0};
    struct weft_error err;
    WEFT_SCOPED(export_job_fini) struct export_job job = {trace, path, .choice = choice};
    if (!export_perfetto(&job, &err)) {
        RULE(err.code != WEFT_ERR_SYSTEM && access(path, F_OK) != 0);
        return tally;
    }
    WEFT_SCOPED(buffer_fini) struct buffer bytes = {0};
    FILE *file = fopen(path, "r");
    uint8_t block[4096];
    for (size_t size; file && (size = fread(block, 1, sizeof block, file));)
        buffer_append(&bytes, block, size);
    RULE(file && fclose(file) == 0 && unlink(path) == 0);
    struct wire_field packet;
    for (struct cursor in = cursor_over(bytes.items, bytes.count); wire_next(&in, &packet);)
        perfetto_check_packet(&tally, packet.content);
    RULE(tally.events == job.events && !tally.open);
    map_fini(&tally.known);
    map_fini(&tally.depths);
    map_fini(&tally.times);
    return tally;
}
