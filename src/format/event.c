#include "format/event.h"

#define FIELD(name, type) {#name, FIELD_##type},
#define RECORD(name, number, list) \
    [number] = {#name, sizeof(struct record_##name) / sizeof(uint64_t), {list}},
static const struct record_layout layouts[EVENT_KIND_LIMIT] = {
#include "format/records.def"
};

#undef RECORD
#define RECORD(name, number, list) [number] = sizeof(struct record_##name) / sizeof(uint64_t),
const uint8_t record_field_counts[EVENT_KIND_LIMIT] = {
#include "format/records.def"
};

const struct record_layout *record_layout(uint32_t kind)
{
    return kind < EVENT_KIND_LIMIT && layouts[kind].name ? &layouts[kind] : NULL;
}
