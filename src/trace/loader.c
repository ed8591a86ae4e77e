#include "trace/loader.h"

#include <stdio.h>

#define PLACEHOLDERS_MIN 65536
#define PLACEHOLDERS_MAX (1u << 22)

void loader_init(struct loader *loader, struct defs *defs, uint64_t file_bytes)
{
    uint64_t allowed = PLACEHOLDERS_MIN + file_bytes;
    *loader = (struct loader){
        .defs = defs,
        .placeholders_left = allowed < PLACEHOLDERS_MAX ? allowed : PLACEHOLDERS_MAX,
    };
}

void loader_fini(struct loader *loader)
{
    packer_fini(&loader->packer);
    for (size_t table = 0; table < DEFS_TABLE_LIMIT; table++)
        vector_fini(&loader->loaded[table]);
}

bool loader_require(struct loader *loader, enum defs_table table, uint64_t id)
{
    static const union def_row blank;
    size_t count = defs_count(loader->defs, table);
    if (id < count || !id) // a number that is no table has not even a blank row
        return true;
    if (table == DEFS_RUN || id - count >= loader->placeholders_left)
        return false;
    loader->placeholders_left -= id - count + 1;
    for (; count <= id; count++)
        defs_add(loader->defs, table, &blank);
    return true;
}

static bool is_loaded(const struct loader *loader, enum defs_table table, size_t id)
{
    return id < loader->loaded[table].count && loader->loaded[table].items[id];
}

static bool receive_row(void *state, enum defs_table table, uint32_t id, const void *row)
{
    struct loader *loader = state;
    if (!is_loaded(loader, table, id))
        loader->placeholders_left++; // this row is none, or is one no longer
    if (!loader_require(loader, table, id)) {
        loader->placeholders_left--;
        return false;
    }
    const struct schema *schema = schema_of(table);
    void *stored = memcpy(defs_row(loader->defs, table, id), row, schema->row_size);
    for (size_t i = 0; i < schema->column_count; i++) {
        if (schema->columns[i].type == COLUMN_STRING) {
            const char **text = column_string(&schema->columns[i], stored);
            *text = defs_string(loader->defs, *text);
        }
    }
    vector_extend(&loader->loaded[table], (size_t)id + 1);
    loader->loaded[table].items[id] = true;
    return true;
}

enum decode_result loader_add_chunk(struct loader *loader, struct cursor payload)
{
    return defs_decode(payload, &loader->packer, receive_row, loader);
}

static void bring_into_range(struct loader *loader, enum defs_table table, size_t id)
{
    const struct schema *schema = schema_of(table);
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        if (column->type != COLUMN_ID && column->type != COLUMN_ENUM)
            continue;
        uint64_t value = *column_number(column, defs_row(loader->defs, table, id));
        if (column->type == COLUMN_ID ? !loader_require(loader, column->range, value)
                                      : value >= column->range)
            *column_number(column, defs_row(loader->defs, table, id)) = 0;
    }
}

static const char *lost_name(struct defs *defs, const char *what, size_t id)
{
    char name[64];
    snprintf(name, sizeof name, "(lost %s %zu)", what, id);
    return defs_string(defs, name);
}

static void name_placeholder(struct defs *defs, enum defs_table table, size_t id)
{
    union def_row *row = defs_row(defs, table, id);
    if (table == DEFS_PROCESS) {
        row->processes.name = lost_name(defs, "process", id);
    } else if (table == DEFS_THREAD) {
        row->threads.name = lost_name(defs, "thread", id);
        row->threads.number = id - 1;
    } else if (table == DEFS_MODULE) {
        row->modules.name = lost_name(defs, "module", id);
    } else if (table == DEFS_REGION) {
        row->regions.name = lost_name(defs, "region", id);
    } else if (table == DEFS_OBJECT) {
        row->objects.name = lost_name(defs, "object", id);
    } else if (table == DEFS_TEXT) {
        row->texts.text = lost_name(defs, "text", id);
    }
}

// Nothing refers to the rows of a plain list, so a lost one is left out instead of standing blank.
#define CLOSE_GAPS(loader, table, member)                                   \
    do {                                                                    \
        __typeof__((loader)->defs->member) *rows = &(loader)->defs->member; \
        size_t kept = 1;                                                    \
        for (size_t id = 1; id < rows->count; id++)                         \
            if (is_loaded(loader, table, id))                               \
                rows->items[kept++] = rows->items[id];                      \
        rows->count = kept;                                                 \
    } while (0)

// A walk up the parents has to end. `visit` holds the process whose walk first came by.
static void break_parent_cycles(struct defs *defs)
{
    struct def_process *processes = defs->processes.items;
    WEFT_SCOPED(memory_drop) size_t *visit = memory_zeroed(defs->processes.count, sizeof *visit);
    for (size_t start = 1; start < defs->processes.count; start++) {
        for (size_t id = start; id && !visit[id]; id = processes[id].parent) {
            visit[id] = start;
            if (visit[processes[id].parent] == start)
                processes[id].parent = 0;
        }
    }
}

size_t loader_finish(struct loader *loader)
{
    struct defs *defs = loader->defs;
    size_t lost = 0;
    for (enum defs_table table = DEFS_RUN; table < DEFS_TABLE_LIMIT; table++)
        for (size_t id = 1; id < defs_count(defs, table); id++)
            bring_into_range(loader, table, id);
    for (enum defs_table table = DEFS_RUN; table < DEFS_TABLE_LIMIT; table++) {
        for (size_t id = 1; id < defs_count(defs, table); id++) {
            if (!is_loaded(loader, table, id)) {
                name_placeholder(defs, table, id);
                lost++;
            }
        }
    }
    CLOSE_GAPS(loader, DEFS_ANCHOR, anchors);
    CLOSE_GAPS(loader, DEFS_MAPPING, mappings);
    CLOSE_GAPS(loader, DEFS_SKIPPED, skipped);
    CLOSE_GAPS(loader, DEFS_SWITCH, switches);
    CLOSE_GAPS(loader, DEFS_COST, costs);
    CLOSE_GAPS(loader, DEFS_NOTE, notes);
    break_parent_cycles(defs);
    return lost;
}
