#include "import/otf2/catalog.h"

#include "import/builder.h"

#include <stdio.h>

#define BLOCK_BYTES (256u << 10)

enum definition {
    DEFINES_CLOCK = 5,
    DEFINES_STRING = 10,
    DEFINES_ATTRIBUTE = 11,
    DEFINES_NODE = 12,
    DEFINES_PROCESS = 13,
    DEFINES_LOCATION = 14,
    DEFINES_REGION = 15,
    DEFINES_GROUP = 18,
    DEFINES_MEMBER = 19,
    DEFINES_METRIC = 20,
    DEFINES_INSTANCE = 21,
    DEFINES_COMM = 22,
    DEFINES_PARAMETER = 23,
    DEFINES_WINDOW = 24,
    DEFINES_PROCESS_PROPERTY = 28,
    DEFINES_LOCATION_PROPERTY = 29,
    DEFINES_SOURCE = 33,
    DEFINES_CONTEXT = 34,
    DEFINES_CONTEXT_PROPERTY = 35,
    DEFINES_GENERATOR = 36,
    DEFINES_FILE = 38,
    DEFINES_HANDLE = 40,
    DEFINES_INTER_COMM = 43,
    DEFINES_LIMIT // of those that OTF2 3.0 has
};

// As in events.def. Those after a '|' came with later versions of OTF2.
static const char *const layouts[DEFINES_LIMIT] = {
    [DEFINES_CLOCK] = "nnn|n",
    [DEFINES_STRING] = "n",
    [DEFINES_ATTRIBUTE] = "nn",
    [DEFINES_NODE] = "nn",
    [DEFINES_PROCESS] = "nnbn|n",
    [DEFINES_LOCATION] = "nnbnn",
    [DEFINES_REGION] = "nnnbnnn|nbb",
    [DEFINES_GROUP] = "nnbn",
    [DEFINES_MEMBER] = "nnnbbbbnn",
    [DEFINES_METRIC] = "nb",
    [DEFINES_INSTANCE] = "nn",
    [DEFINES_COMM] = "nnnn",
    [DEFINES_PARAMETER] = "nn",
    [DEFINES_WINDOW] = "nnn|n",
    [DEFINES_PROCESS_PROPERTY] = "nnn",
    [DEFINES_LOCATION_PROPERTY] = "nnn",
    [DEFINES_SOURCE] = "nnn",
    [DEFINES_CONTEXT] = "nnnn",
    [DEFINES_CONTEXT_PROPERTY] = "nn",
    [DEFINES_GENERATOR] = "nnbbnn",
    [DEFINES_FILE] = "nn",
    [DEFINES_HANDLE] = "nnnbnn",
    [DEFINES_INTER_COMM] = "nnnn",
};

// Returns how many there were.
static size_t take_fields(struct cursor *in, const char *layout, uint64_t *fields)
{
    size_t count = 0;
    for (bool is_optional = false; *layout; layout++) {
        if (*layout == '|')
            is_optional = true;
        else if (is_optional && !cursor_left(in))
            fields[count++] = OTF2_NONE;
        else
            fields[count++] = *layout == 'b' ? cursor_fixed(in, 1) : otf2_packed(in);
    }
    return count;
}

// Adds a row that begins with the fields, of which the first is its id. A later row hides an
// earlier.
#define ADD(table, fields, field_count)                                       \
    ({                                                                        \
        vector_extend(table, (table)->count + 1);                             \
        memcpy(vector_last(table), fields, (field_count) * sizeof(uint64_t)); \
        map_put(&(table)->places, (fields)[0], (table)->count);               \
        vector_last(table);                                                   \
    })

static void add_group(struct catalog *catalog, const uint64_t *fields, struct cursor *in)
{
    struct otf2_group *group = ADD(&catalog->groups, fields, 2);
    for (uint64_t i = 0; i < fields[3] && !in->failed; i++)
        vector_push(&group->members, otf2_packed(in));
    take_fields(in, "|b", &group->type);
    take_fields(in, "|b", &group->paradigm);
    group->flags = cursor_left(in) ? otf2_packed(in) : 0;
    if (group->type == GROUP_OF_LOCATIONS && !map_get(&catalog->casts, group->paradigm))
        map_put(&catalog->casts, group->paradigm, catalog->groups.count);
}

// EZTrace gives its teams the ids of MPI's communicators, and MPI_COMM_SELF that of the world.
static void add_comm(struct catalog *catalog, const uint64_t *fields, bool is_inter)
{
    size_t group = map_get(&catalog->groups.places, fields[2]);
    uint64_t paradigm = group ? catalog->groups.items[group - 1].paradigm : 0;
    __auto_type table = paradigm == PARADIGM_OPENMP || paradigm == PARADIGM_PTHREAD
                            ? &catalog->teams
                            : &catalog->comms;
    if (!group || map_get(&table->places, fields[0]))
        return;
    struct otf2_comm *comm = ADD(table, fields, 2);
    comm->parent = is_inter ? OTF2_NONE : fields[3];
    comm->groups[0] = group;
    comm->groups[1] = is_inter ? map_get(&catalog->groups.places, fields[3]) : 0;
}

static void add_metric(struct catalog *catalog, const uint64_t *fields, struct cursor *in)
{
    struct otf2_metric *metric = ADD(&catalog->metrics, fields, 1);
    metric->class_id = metric->id;
    for (uint64_t i = 0; i < fields[1]; i++)
        vector_push(&metric->members, otf2_packed(in));
    metric->occurrence = cursor_fixed(in, 1);
}

static void add_property(struct catalog *catalog, uint8_t owner, const uint64_t *fields,
                         struct cursor *in)
{
    if (!cursor_left(in)) // before OTF2 2, none had a type
        return;
    const char *name = catalog_string(catalog, fields[1]);
    uint64_t type = cursor_fixed(in, 1), value = otf2_typed(in, type);
    const char *text = type == TYPE_STRING ? catalog_string(catalog, value) : NULL;
    const char **row = NULL;
    if (owner == DEFINES_PROCESS_PROPERTY) {
        struct otf2_process *process = CATALOG_FIND(&catalog->processes, fields[0]);
        if (!process)
            return;
        row = &process->row;
        process->pid = strcmp(name, "ProcessId") ? process->pid : value;
        process->command = strcmp(name, "Command") ? process->command : text;
    } else if (owner == DEFINES_LOCATION_PROPERTY) {
        struct otf2_place *location = CATALOG_FIND(&catalog->locations, fields[0]);
        if (!location)
            return;
        row = &location->row;
        location->tid = strcmp(name, "ThreadId") ? location->tid : value;
        location->has_tasks |= !strcmp(name, "Tasks");
    } else {
        const struct otf2_context *context = CATALOG_FIND(&catalog->contexts, fields[0]);
        struct otf2_region *region =
            context ? CATALOG_FIND(&catalog->regions, context->region) : NULL;
        row = region ? &region->row : NULL;
    }
    if (row && !strcmp(name, "weft: row"))
        *row = text;
}

static void add_definition(struct catalog *catalog, struct defs *defs, struct otf2_record *record)
{
    struct cursor *in = &record->body;
    uint64_t fields[CATALOG_MAX_FIELDS] = {0};
    size_t count = take_fields(in, layouts[record->type], fields);
    switch (record->type) {
    case DEFINES_CLOCK:
        catalog->ticks_per_second = fields[0];
        catalog->first_time = fields[1];
        catalog->length = fields[2];
        catalog->started_unix_ns = fields[3] == OTF2_NONE ? 0 : fields[3];
        break;
    case DEFINES_STRING:
        map_put(&catalog->strings, fields[0], (uintptr_t)defs_string(defs, otf2_string(in)));
        break;
    case DEFINES_GROUP:
        add_group(catalog, fields, in);
        break;
    case DEFINES_METRIC:
        add_metric(catalog, fields, in);
        break;
    case DEFINES_INSTANCE:
        *ADD(&catalog->metrics, fields, 1) =
            (struct otf2_metric){fields[0], METRIC_ASYNCHRONOUS, .class_id = fields[1]};
        break;
    case DEFINES_COMM:
    case DEFINES_INTER_COMM:
        add_comm(catalog, fields, record->type == DEFINES_INTER_COMM);
        break;
#define PLAIN(name, table)                   \
    case DEFINES_##name:                     \
        ADD(&catalog->table, fields, count); \
        break;
        PLAIN(ATTRIBUTE, attributes)
        PLAIN(NODE, nodes)
        PLAIN(PROCESS, processes)
        PLAIN(LOCATION, locations)
        PLAIN(REGION, regions)
        PLAIN(MEMBER, members)
        PLAIN(PARAMETER, parameters)
        PLAIN(WINDOW, windows)
        PLAIN(SOURCE, sources)
        PLAIN(CONTEXT, contexts)
        PLAIN(GENERATOR, generators)
        PLAIN(FILE, files)
        PLAIN(HANDLE, handles)
#undef PLAIN
    default:
        add_property(catalog, record->type, fields, in);
    }
}

bool catalog_read(const struct anchor *anchor, struct builder *builder, struct catalog *out,
                  struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s.def", anchor->stem);
    WEFT_SCOPED(otf2_file_fini)
    struct otf2_file file = {path, anchor->definition_chunk_bytes, BLOCK_BYTES, .err = err};
    struct otf2_record record = {0};
    while (otf2_file_next(&file, &record)) {
        if (record.type >= DEFINES_LIMIT) {
            char name[40];
            snprintf(name, sizeof name, "definitions of type %u", record.type);
            builder_skip(builder, name, 1);
        } else if (layouts[record.type]) {
            add_definition(out, builder_defs(builder), &record);
        }
        if (record.body.failed)
            return otf2_file_fail(&file, record.offset,
                                  "a definition of type %u is too short for its fields",
                                  record.type);
    }
    if (!out->ticks_per_second || out->ticks_per_second == OTF2_NONE)
        return otf2_file_fail(&file, record.offset,
                              "the definitions end with no rate for the clock");
    return !err->code;
}

void catalog_fini(struct catalog *catalog)
{
    VECTOR_EACH (group, &catalog->groups)
        vector_fini(&group->members);
    VECTOR_EACH (comm, &catalog->comms) {
        vector_fini(&comm->ranks[0]);
        vector_fini(&comm->ranks[1]);
    }
    VECTOR_EACH (metric, &catalog->metrics)
        vector_fini(&metric->members);
#define TABLE(name)                                \
    {                                              \
        catalog->name.items, &catalog->name.places \
    }
    const struct {
        void *items;
        struct map *places;
    } tables[] = {TABLE(attributes), TABLE(parameters), TABLE(nodes),    TABLE(files),
                  TABLE(processes),  TABLE(locations),  TABLE(regions),  TABLE(groups),
                  TABLE(comms),      TABLE(teams),      TABLE(windows),  TABLE(members),
                  TABLE(metrics),    TABLE(sources),    TABLE(contexts), TABLE(generators),
                  TABLE(handles)};
#undef TABLE
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        free(tables[i].items);
        map_fini(tables[i].places);
    }
    map_fini(&catalog->strings);
    map_fini(&catalog->casts);
}
