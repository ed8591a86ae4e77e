// The attributes of events, and the records and rows that Weft's own export keeps in them.
#include "format/row_text.h"
#include "format/schema.h"
#include "import/otf2/reader.h"

#define DETAIL_PREFIX "weft: "

struct attribute {
    const struct otf2_named *row; // NULL if it is not defined
    uint64_t type, value;
};

void extras_learn(struct reader *reader)
{
    static const struct {
        const char *name;
        enum extra extra;
    } names[] = {
        {"SOURCE_CODE_LOCATION", EXTRA_SOURCE},
        {"ProcessId", EXTRA_PID},
        {"ThreadId", EXTRA_TID},
        {"mutex", EXTRA_MUTEX},
        {"cond", EXTRA_OBJECT},
        {"barrier", EXTRA_OBJECT},
        {"sem", EXTRA_OBJECT},
        {"lock", EXTRA_MUTEX},
        {"rwlock", EXTRA_MUTEX},
        {"WindowOffset", EXTRA_OFFSET},
        {"Inner", EXTRA_INNER},
        {"Resumed", EXTRA_RESUMED},
        {"WokenBy", EXTRA_WAKER},
        {DETAIL_PREFIX "record", EXTRA_RECORD},
        {DETAIL_PREFIX "region", EXTRA_REGION},
        {DETAIL_PREFIX "team", EXTRA_TEAM},
        {DETAIL_PREFIX "base", EXTRA_BASE},
        {DETAIL_PREFIX "extent", EXTRA_EXTENT},
    };
    VECTOR_EACH (attribute, &reader->catalog.attributes)
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (!strcmp(catalog_string(&reader->catalog, attribute->name), names[i].name))
                attribute->meaning = names[i].extra;
}

static struct attribute take_attribute(const struct lane *lane, struct cursor *in)
{
    uint64_t id = stream_map(&lane->stream, MAPPING_ATTRIBUTE, otf2_packed(in));
    uint64_t type = cursor_fixed(in, 1), value = otf2_typed(in, type);
    if (type >= TYPE_STRING && type - TYPE_STRING < MAPPING_LIMIT)
        value = stream_map(&lane->stream, type - TYPE_STRING, value);
    return (struct attribute){CATALOG_FIND(&lane->reader->catalog.attributes, id), type, value};
}

void extras_parse(struct lane *lane)
{
    struct cursor in = lane->event.record.attributes;
    for (uint64_t left = otf2_packed(&in); left && !in.failed; left--) {
        struct attribute attribute = take_attribute(lane, &in);
        enum extra extra = attribute.row ? attribute.row->meaning : EXTRA_NONE;
        lane->extras[extra] = attribute.value;
        lane->extras_present |= 1u << extra;
    }
    if (in.failed)
        otf2_file_fail(&lane->stream.file, lane->event.record.offset,
                       "the event's attributes are malformed");
}

uint32_t detail_row(struct lane *lane, enum defs_table table, uint64_t string)
{
    struct reader *reader = lane->reader;
    uint32_t process = table == DEFS_OBJECT ? lane->process : 0;
    uint64_t key = reader_key(KEY_ROW, table, string, process), id = map_get(&reader->known, key);
    if (!id) {
        id = 1 + (uint64_t)row_text_add(reader->defs, &reader->known_rows, table,
                                        lane_string(lane, string), process);
        map_put(&reader->known, key, id);
    }
    return (uint32_t)(id - 1);
}

static uint64_t field_of(struct lane *lane, enum field_type type, uint64_t value)
{
    enum defs_table table = schema_field_table(type);
    if (table == DEFS_THREAD) {
        size_t place = map_get(&lane->reader->lanes_by_location, value);
        const struct lane *other = place ? &lane->reader->lanes.items[place - 1] : NULL;
        return other && other->is_thread ? other->thread : 0;
    }
    if (table == DEFS_COMMUNICATOR)
        return communicator_find(lane, value);
    if (table == DEFS_WINDOW)
        return window_find(lane, value);
    return table ? detail_row(lane, table, value) : value;
}

void detail_fields(struct lane *lane, enum event_kind kind, void *fields)
{
    const struct record_layout *layout = record_layout(kind);
    struct cursor in = lane->event.record.attributes;
    for (uint64_t left = otf2_packed(&in); left && !in.failed; left--) {
        struct attribute attribute = take_attribute(lane, &in);
        const char *name = attribute.row ? lane_string(lane, attribute.row->name) : "";
        if (strncmp(name, DETAIL_PREFIX, strlen(DETAIL_PREFIX)) != 0)
            continue;
        for (unsigned i = 0; i < layout->field_count; i++) {
            if (!strcmp(name + strlen(DETAIL_PREFIX), layout->fields[i].name)) {
                uint64_t value = field_of(lane, layout->fields[i].type, attribute.value);
                memcpy((uint64_t *)fields + i, &value, sizeof value);
            }
        }
    }
}

void detail_take(struct lane *lane)
{
    uint64_t kind = lane->extras[EXTRA_RECORD], fields[RECORD_MAX_FIELDS] = {0};
    const struct frame *top = vector_last(&lane->frames);
    if (kind == EVENT_ENTER || kind == EVENT_RESUME) {
        uint32_t region = detail_row(lane, DEFS_REGION, lane_extra(lane, EXTRA_REGION));
        lane_push(lane, lane->time, kind, (struct frame){.region = region});
    } else if (kind == EVENT_LEAVE || kind == EVENT_SUSPEND) {
        if (lane->frames.count > 1 && !top->source && !top->shape)
            lane_pop(lane, kind);
    } else if (kind == EVENT_THREAD_END) {
        lane_end(lane, lane->time);
    } else if (kind >= EVENT_KIND_LIMIT || !record_layout((uint32_t)kind)) {
        lane_skip(lane);
    } else {
        detail_fields(lane, kind, fields);
        if (kind >= EVENT_SEND && kind <= EVENT_FILE_CLOSE)
            lane_defer(lane, kind, fields);
        else
            lane_put(lane, lane->time, kind, fields);
    }
}
