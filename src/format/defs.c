#include "format/defs.h"

#include "base/map.h"
#include "format/schema.h"

#include <stdarg.h>
#include <stdio.h>
#include <xxhash.h>

#define STRING_BLOCK_BYTES 16384

// A tick is 4 cycles of the time-stamp counter; this is one of 2.5 GHz.
#define USUAL_SECONDS_PER_TICK 1.6e-9

struct defs_store {
    VECTOR(char *) blocks;
    char *room;
    size_t room_bytes;
    struct map strings; // hash -> a stored string, since file names and reasons repeat
    struct {
        size_t taken;       // rows from here on are new
        struct map touched; // ids below `taken`
    } changes[DEFS_TABLE_LIMIT];
};

size_t defs_count(const struct defs *defs, enum defs_table table)
{
    switch (table) {
#define TABLE(number, name, type, member) \
    case DEFS_##name:                     \
        return defs->member.count;
        DEFS_TABLES(TABLE)
#undef TABLE
    default:
        return 0;
    }
}

void *defs_row(const struct defs *defs, enum defs_table table, size_t id)
{
    switch (table) {
#define TABLE(number, name, type, member) \
    case DEFS_##name:                     \
        return &defs->member.items[id];
        DEFS_TABLES(TABLE)
#undef TABLE
    default:
        return NULL;
    }
}

void defs_init(struct defs *defs)
{
    *defs = (struct defs){.store = NEW(struct defs_store)};
    static const union def_row blank;
#define TABLE(number, name, type, member) \
    defs_add(defs, DEFS_##name, &blank);  \
    defs->store->changes[DEFS_##name].taken = 1;
    DEFS_TABLES(TABLE)
#undef TABLE
    defs_add(defs, DEFS_RUN, &blank);
}

void defs_fini(struct defs *defs)
{
    struct defs_store *store = defs->store;
    if (!store)
        return;
#define TABLE(number, name, type, member) \
    vector_fini(&defs->member);           \
    map_fini(&store->changes[DEFS_##name].touched);
    DEFS_TABLES(TABLE)
#undef TABLE
    VECTOR_EACH (block, &store->blocks)
        free(*block);
    vector_fini(&store->blocks);
    map_fini(&store->strings);
    free(store);
    defs->store = NULL;
}

static char *allocate_string(struct defs_store *store, size_t size)
{
    if (size > store->room_bytes) {
        store->room_bytes = size > STRING_BLOCK_BYTES ? size : STRING_BLOCK_BYTES;
        store->room = memory_resize(NULL, store->room_bytes, 1);
        vector_push(&store->blocks, store->room);
    }
    store->room += size;
    store->room_bytes -= size;
    return store->room - size;
}

const char *defs_string(struct defs *defs, const char *text)
{
    if (!text || !*text)
        return "";
    size_t size = strlen(text) + 1;
    uint64_t hash = XXH3_64bits(text, size);
    const char *known = (const char *)map_get(&defs->store->strings, hash);
    if (known && strcmp(known, text) == 0)
        return known;
    const char *copy = memcpy(allocate_string(defs->store, size), text, size);
    map_put(&defs->store->strings, hash, (uintptr_t)copy);
    return copy;
}

uint32_t defs_add(struct defs *defs, enum defs_table table, const void *row)
{
    const struct schema *schema = schema_of(table);
    union def_row copy; // `row` may be in the table, which is about to move
    memcpy(&copy, row, schema->row_size);
    for (size_t i = 0; i < schema->column_count; i++) {
        if (schema->columns[i].type == COLUMN_STRING) {
            const char **text = column_string(&schema->columns[i], &copy);
            *text = defs_string(defs, *text);
        }
    }
    switch (table) {
#define TABLE(number, name, type, member)        \
    case DEFS_##name:                            \
        vector_push(&defs->member, copy.member); \
        return (uint32_t)(defs->member.count - 1);
        DEFS_TABLES(TABLE)
#undef TABLE
    default:
        return 0;
    }
}

void defs_note(struct defs *defs, enum note_level level, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    defs_add(defs, DEFS_NOTE, &(struct def_note){level, text});
}

void defs_touch(struct defs *defs, enum defs_table table, uint32_t id)
{
    if (id && id < defs->store->changes[table].taken)
        map_put(&defs->store->changes[table].touched, id, 1);
}

static int compare_ids(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

void defs_take_changes(struct defs *defs, enum defs_table table, struct id_list *out)
{
    struct map *touched = &defs->store->changes[table].touched;
    size_t *taken = &defs->store->changes[table].taken;
    out->count = 0;
    if (touched->count) {
        MAP_EACH (entry, touched)
            vector_push(out, (uint32_t)entry->key);
        map_fini(touched);
        vector_sort(out, compare_ids);
    }
    for (size_t count = defs_count(defs, table); *taken < count; ++*taken)
        vector_push(out, (uint32_t)*taken);
}

double defs_seconds_per_tick(const struct defs *defs)
{
    if (defs->anchors.count < 3)
        return USUAL_SECONDS_PER_TICK;
    const struct def_anchor *first = &defs->anchors.items[1], *last = vector_last(&defs->anchors);
    if (last->ticks <= first->ticks || last->monotonic_ns <= first->monotonic_ns)
        return USUAL_SECONDS_PER_TICK;
    return 1e-9 * (double)(last->monotonic_ns - first->monotonic_ns) /
           (double)(last->ticks - first->ticks);
}
