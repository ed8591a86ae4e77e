// What OTF2 has no place for, in forms that its readers pass over and Weft's own takes back.
//
// A row of the definitions is a string (format/row_text.h). A record is an attribute "weft: record"
// with its kind, and one for each field that is not 0. Those go on the OTF2 event that stands for
// the record, or if there is none on a ParameterString.
#include "format/row_text.h"
#include "format/schema.h"
#include "output/otf2/lane.h"

#include <xxhash.h>

static OTF2_AttributeRef define_attribute(struct archive *archive, const char *name, OTF2_Type type)
{
    uint64_t key = XXH3_64bits_withSeed(name, strlen(name), type);
    uint32_t ref = ref_get(&archive->details, key);
    if (ref != NO_REF)
        return ref;
    OTF2_StringRef full_name = string_printf(archive, "weft: %s", name);
    OTF2_GlobalDefWriter_WriteAttribute(archive->definitions, archive->attribute_count, full_name,
                                        string_ref(archive, "For reading back into Weft"), type);
    return ref_put(&archive->details, key, archive->attribute_count++);
}

// Names are constants, so an address stands for one.
static inline OTF2_AttributeRef attribute_ref(struct archive *archive, const char *name,
                                              OTF2_Type type)
{
    uint64_t key = (uint64_t)type << 56 ^ (uintptr_t)name;
    uint32_t ref = ref_get(&archive->details, key);
    return ref != NO_REF ? ref
                         : ref_put(&archive->details, key, define_attribute(archive, name, type));
}

// NO_REF if the row is too long for a string.
static OTF2_StringRef row_ref(struct archive *archive, enum defs_table table, uint64_t id)
{
    uint64_t key = (uint64_t)table << 32 | id;
    if (!map_get(&archive->details, key)) {
        WEFT_SCOPED(memory_drop) char *text = row_text_of(archive->defs, table, id);
        ref_put(&archive->details, key,
                strlen(text) < MAX_NAME_BYTES ? string_ref(archive, text) : NO_REF);
    }
    return ref_get(&archive->details, key);
}

static void add_reference(struct archive *archive, const char *name, OTF2_Type type, uint32_t ref)
{
    if (ref != NO_REF)
        OTF2_AttributeList_AddAttribute(archive->attributes, attribute_ref(archive, name, type),
                                        type, (OTF2_AttributeValue){.uint32 = ref});
}

void detail_add_field(struct archive *archive, const char *name, enum field_type type,
                      uint64_t value)
{
    if (!value || !archive_has_details(archive))
        return;
    enum defs_table table = schema_field_table(type);
    if (!table)
        OTF2_AttributeList_AddUint64(archive->attributes,
                                     attribute_ref(archive, name, OTF2_TYPE_UINT64), value);
    else if (table == DEFS_COMMUNICATOR)
        add_reference(archive, name, OTF2_TYPE_COMM, communicator_of_row(archive, value));
    else if (table == DEFS_WINDOW)
        add_reference(archive, name, OTF2_TYPE_RMA_WIN, window_of_row(archive, value, 0));
    else if (table != DEFS_THREAD)
        add_reference(archive, name, OTF2_TYPE_STRING, row_ref(archive, table, value));
    else if (archive->threads[value].location != NO_REF)
        OTF2_AttributeList_AddLocationRef(
            archive->attributes, attribute_ref(archive, name, OTF2_TYPE_LOCATION),
            archive->locations.items[archive->threads[value].location].id);
}

void detail_add_record(struct archive *archive, uint32_t kind, const uint64_t *fields)
{
    if (!archive_has_details(archive))
        return;
    OTF2_AttributeList_AddUint8(archive->attributes,
                                attribute_ref(archive, "record", OTF2_TYPE_UINT8), (uint8_t)kind);
    const struct record_layout *layout = record_layout(kind);
    for (unsigned i = 0; fields && i < layout->field_count; i++)
        if (fields[i])
            detail_add_field(archive, layout->fields[i].name, layout->fields[i].type, fields[i]);
}

void detail_write_rest(struct lane *lane, const char *name)
{
    struct archive *archive = lane->archive;
    if (!OTF2_AttributeList_GetNumberOfElements(archive->attributes))
        return;
    if (!archive->has_parameter)
        OTF2_GlobalDefWriter_WriteParameter(archive->definitions, 0,
                                            string_ref(archive, "weft: record"),
                                            OTF2_PARAMETER_TYPE_STRING);
    archive->has_parameter = true;
    OTF2_EvtWriter_ParameterString(AT(lane), 0, string_ref(archive, name));
}

bool detail_is_needed(uint32_t kind)
{
    switch (kind) {
    case EVENT_MEASURE_OFF:
    case EVENT_MEASURE_ON:
    case EVENT_STACK_SWITCH:
    case EVENT_IO:
    case EVENT_VALUE:
    case EVENT_COST:
    case EVENT_COST_PREDICTED:
    case EVENT_COUNTERS: // see metric_write_reading()
        return false;
    case EVENT_WINDOW_CREATE:
    case EVENT_RMA_SYNC:
    case EVENT_RMA_WAIT_CHANGE:
        return true;
    default:
        return kind < EVENT_KIND_LIMIT &&
               !(kind >= EVENT_TEAM_FORK && kind <= EVENT_TEAM_BARRIER) &&
               !(kind >= EVENT_SEND && kind <= EVENT_FILE_CLOSE);
    }
}

bool detail_describe_row(struct archive *archive, enum defs_table table, uint64_t id,
                         OTF2_StringRef *name, OTF2_AttributeValue *value)
{
    if (!archive_has_details(archive))
        return false;
    *name = string_ref(archive, "weft: row");
    *value = (OTF2_AttributeValue){.stringRef = row_ref(archive, table, id)};
    return value->stringRef != NO_REF;
}
