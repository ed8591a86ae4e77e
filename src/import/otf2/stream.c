#include "import/otf2/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

enum {
    DEFINES_MAPPING = 5,
    DEFINES_CLOCK_OFFSET = 6,
    MAPPING_IS_SPARSE = 1,
};

static const struct {
    const char *name, *fields;
} layouts[UINT8_MAX + 1] = {
#define EVENT(number, name, fields, handler) [number] = {#name, fields},
#include "import/otf2/events.def"
#undef EVENT
};

const char *otf2_event_name(uint8_t type)
{
    return layouts[type].name;
}

static void add_mapping(struct stream *stream, struct cursor *in)
{
    uint64_t kind = cursor_fixed(in, 1), count = otf2_packed(in);
    bool is_sparse = cursor_fixed(in, 1) == MAPPING_IS_SPARSE;
    if (kind >= MAPPING_LIMIT)
        return;
    if (!stream->mappings)
        stream->mappings = memory_zeroed(MAPPING_LIMIT, sizeof *stream->mappings);
    struct id_mapping *mapping = &stream->mappings[kind];
    for (uint64_t i = 0; i < count && !in->failed; i++) {
        uint64_t local = is_sparse ? otf2_packed(in) : i, global = otf2_packed(in);
        if (local == mapping->dense.count && global < UINT32_MAX)
            vector_push(&mapping->dense, (uint32_t)global);
        else if (global != OTF2_NONE)
            map_put(&mapping->sparse, local, global + 1);
    }
}

static bool add_offset(struct stream *stream, struct cursor *in)
{
    struct clock_offset offset = {.time = cursor_fixed(in, sizeof(uint64_t))};
    offset.offset = (int64_t)otf2_packed(in);
    bool is_later = !stream->offsets.count || offset.time > vector_last(&stream->offsets)->time;
    vector_push(&stream->offsets, offset);
    return is_later;
}

static bool is_missing(const char *path)
{
    return access(path, F_OK) && errno == ENOENT;
}

bool stream_open(struct stream *stream, const struct anchor *anchor,
                 const struct otf2_place *location, size_t block_bytes, struct weft_error *err)
{
    stream->path = memory_printf("%s/%" PRIu64 ".evt", anchor->stem, location->id);
    stream->file = (struct otf2_file){
        stream->path, anchor->event_chunk_bytes,
        block_bytes,  true,
        err,          .has_ended = !location->events && is_missing(stream->path)};
    WEFT_SCOPED(memory_drop)
    char *path = memory_printf("%s/%" PRIu64 ".def", anchor->stem, location->id);
    WEFT_SCOPED(otf2_file_fini)
    struct otf2_file file = {path, anchor->definition_chunk_bytes, block_bytes, .err = err,
                             .has_ended = is_missing(path)};
    for (struct otf2_record record; otf2_file_next(&file, &record);) {
        if (record.type == DEFINES_MAPPING)
            add_mapping(stream, &record.body);
        else if (record.type == DEFINES_CLOCK_OFFSET && !add_offset(stream, &record.body))
            return otf2_file_fail(&file, record.offset, "the clock's offsets are out of order");
        if (record.body.failed)
            return otf2_file_fail(&file, record.offset, "a definition is too short for its fields");
    }
    return !err->code;
}

uint64_t stream_map(const struct stream *stream, enum otf2_mapping kind, uint64_t id)
{
    if (!stream->mappings)
        return id;
    const struct id_mapping *mapping = &stream->mappings[kind];
    if (id < mapping->dense.count)
        return mapping->dense.items[id];
    uint64_t global = map_get(&mapping->sparse, id);
    return global ? global - 1 : id;
}

// As in libotf2, the first and the last interval reach out for ever, and one offset alone is none.
uint64_t stream_correct(struct stream *stream, uint64_t time)
{
    if (stream->offsets.count < 2)
        return time + stream->shift;
    while (stream->interval + 2 < stream->offsets.count &&
           time > stream->offsets.items[stream->interval + 1].time)
        stream->interval++;
    const struct clock_offset *from = &stream->offsets.items[stream->interval], *to = from + 1;
    double slope = ((double)to->offset - (double)from->offset) / (double)(to->time - from->time);
    double drift = fmax(fmin(slope * (double)(int64_t)(time - from->time), 0x1p62), -0x1p62);
    __int128 corrected = (__int128)time + from->offset + llrint(drift);
    return corrected < 0 ? 0 : (uint64_t)corrected;
}

static inline uint64_t take_field(const struct stream *stream, struct cursor *in, char letter)
{
    static const uint8_t mappings['Z' + 1] = {
        ['S'] = MAPPING_STRING, ['R'] = MAPPING_REGION,  ['G'] = MAPPING_GROUP,
        ['M'] = MAPPING_METRIC, ['C'] = MAPPING_COMM,    ['P'] = MAPPING_PARAMETER,
        ['W'] = MAPPING_WINDOW, ['X'] = MAPPING_CONTEXT, ['I'] = MAPPING_GENERATOR,
        ['H'] = MAPPING_HANDLE};
    if (letter == 'b')
        return cursor_fixed(in, 1);
    if (letter == 'w')
        return cursor_fixed(in, sizeof(uint64_t));
    uint64_t value = otf2_packed(in);
    return letter == 'n' ? value : stream_map(stream, mappings[(size_t)letter], value);
}

bool stream_next(const struct stream *stream, struct otf2_file *file, struct otf2_event *out)
{
    struct otf2_record *record = &out->record;
    if (!otf2_file_next(file, record))
        return false;
    memset(out->fields, 0, sizeof out->fields);
    const char *letters = layouts[record->type].fields;
    for (size_t i = 0; letters && letters[i]; i++)
        out->fields[i] = take_field(stream, &record->body, letters[i]);
    file->has_ended = record->body.failed;
    return !record->body.failed ||
           otf2_file_fail(file, record->offset, "the event %s has malformed fields",
                          layouts[record->type].name);
}

void stream_close(struct stream *stream)
{
    for (size_t kind = 0; stream->mappings && kind < MAPPING_LIMIT; kind++) {
        vector_fini(&stream->mappings[kind].dense);
        map_fini(&stream->mappings[kind].sparse);
    }
    free(stream->mappings);
    free(stream->path);
    vector_fini(&stream->offsets);
    otf2_file_fini(&stream->file);
}
