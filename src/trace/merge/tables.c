// Rows about the program become one where they are the same thing. Rows about a process are kept
// apart.
#include "trace/merge/merge.h"

#include <xxhash.h>

struct merging {
    struct defs *defs;
    struct map known[DEFS_TABLE_LIMIT]; // the hash of an identity -> the merged id
    struct map places;                  // likewise for sites, whatever their lines
};

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text) + 1, hash);
}

static uint64_t mix_number(uint64_t hash, uint64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof number, hash);
}

static uint64_t hash_of_row(enum defs_table table, union def_row *row)
{
    const struct schema *schema = schema_of(table);
    uint64_t hash = 0;
    for (const struct column *column = schema->columns;
         column < schema->columns + schema->column_count; column++)
        hash = column->type == COLUMN_STRING ? mix_text(hash, *column_string(column, row))
                                             : mix_number(hash, *column_number(column, row));
    return hash;
}

// The ids that it refers to must have been given out.
static union def_row moved_row(const struct part *part, enum defs_table table, size_t id)
{
    const struct schema *schema = schema_of(table);
    union def_row row;
    memcpy(&row, defs_row(&part->defs, table, id), schema->row_size);
    for (const struct column *column = schema->columns;
         column < schema->columns + schema->column_count; column++)
        if (column->type == COLUMN_ID)
            *column_number(column, &row) = part->ids[column->range][*column_number(column, &row)];
    return row;
}

static uint32_t find_or_add(struct merging *merging, enum defs_table table, uint64_t identity,
                            const union def_row *row)
{
    uint32_t id = (uint32_t)map_get(&merging->known[table], identity);
    if (!id) {
        id = defs_add(merging->defs, table, row);
        map_put(&merging->known[table], identity, id);
    }
    return id;
}

static uint64_t greater(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

// Hosts may keep one file at different paths.
static uint32_t unify_module(struct merging *merging, union def_row *row)
{
    const struct def_module *module = &row->modules;
    uint64_t identity =
        mix_text(mix_text(0, module->name), *module->build_id ? module->build_id : module->path);
    uint32_t id = find_or_add(merging, DEFS_MODULE, identity, row);
    struct def_module *merged = &merging->defs->modules.items[id];
    merged->functions = greater(merged->functions, module->functions);
    merged->selected = greater(merged->selected, module->selected);
    merged->probed = greater(merged->probed, module->probed);
    return id;
}

// A part may lack a site's line: it was cut short, or its host has no debug file.
static uint32_t unify_site(struct merging *merging, union def_row *row)
{
    const struct def_site *site = &row->sites;
    uint64_t place = mix_text(mix_number(site->module, site->address), site->function);
    uint64_t identity = hash_of_row(DEFS_SITE, row);
    uint32_t id = (uint32_t)map_get(&merging->places, place);
    struct def_site *first = &merging->defs->sites.items[id];
    if (id && !site->line)
        return id;
    if (id && !first->line) {
        first->file = defs_string(merging->defs, site->file);
        first->line = site->line;
        map_put(&merging->known[DEFS_SITE], identity, id);
    }
    uint32_t merged = find_or_add(merging, DEFS_SITE, identity, row);
    if (!id)
        map_put(&merging->places, place, merged);
    return merged;
}

static void unify(struct merging *merging, struct part *part, enum defs_table table)
{
    for (size_t id = 1; id < defs_count(&part->defs, table); id++) {
        union def_row row = moved_row(part, table, id);
        part->ids[table][id] = table == DEFS_MODULE ? unify_module(merging, &row)
                               : table == DEFS_SITE
                                   ? unify_site(merging, &row)
                                   : find_or_add(merging, table, hash_of_row(table, &row), &row);
    }
}

static void append(struct merging *merging, struct part *part, enum defs_table table)
{
    size_t count = defs_count(&part->defs, table), before = defs_count(merging->defs, table) - 1;
    for (size_t id = 1; id < count; id++)
        part->ids[table][id] = (uint32_t)(before + id);
    for (size_t id = 1; id < count; id++) {
        union def_row row = moved_row(part, table, id);
        if (table == DEFS_PROCESS && !*row.processes.host)
            row.processes.host = defs_run(&part->defs)->host;
        defs_add(merging->defs, table, &row);
    }
}

// A row with no key is a stand-in for a lost one, and stays alone.
static uint32_t id_of_key(struct merging *merging, enum defs_table table, uint64_t key)
{
    union def_row row;
    memset(&row, 0, sizeof row);
    *(table == DEFS_WINDOW ? &row.windows.key : &row.communicators.key) = key;
    return key ? find_or_add(merging, table, key, &row) : defs_add(merging->defs, table, &row);
}

static unsigned fullness(const struct def_communicator *row)
{
    return row->size ? 2 + (*row->members != '\0') : row->job != 0;
}

static void unify_communicators(struct merging *merging, struct part *part)
{
    struct defs *defs = merging->defs;
    uint32_t *ids = part->ids[DEFS_COMMUNICATOR];
    for (size_t id = 1; id < part->defs.communicators.count; id++)
        ids[id] = id_of_key(merging, DEFS_COMMUNICATOR, part->defs.communicators.items[id].key);
    for (size_t id = 1; id < part->defs.communicators.count; id++) {
        struct def_communicator row = moved_row(part, DEFS_COMMUNICATOR, id).communicators;
        struct def_communicator *merged = &defs->communicators.items[ids[id]];
        const char *name = *merged->name ? merged->name : defs_string(defs, row.name);
        if (fullness(&row) > fullness(merged)) {
            *merged = row;
            merged->members = defs_string(defs, row.members);
        }
        merged->name = name;
    }
}

static void unify_windows(struct merging *merging, struct part *part)
{
    struct defs *defs = merging->defs;
    for (size_t id = 1; id < part->defs.windows.count; id++) {
        struct def_window row = moved_row(part, DEFS_WINDOW, id).windows;
        part->ids[DEFS_WINDOW][id] = id_of_key(merging, DEFS_WINDOW, row.key);
        struct def_window *merged = &defs->windows.items[part->ids[DEFS_WINDOW][id]];
        const char *name = *merged->name ? merged->name : defs_string(defs, row.name);
        if (!merged->communicator)
            *merged = row;
        merged->name = name;
    }
}

// A record has its counts by position, so all parts must have counted the same things.
static void unify_counters(struct merging *merging, struct part *part)
{
    const struct defs *own = &part->defs, *defs = merging->defs;
    if (defs->counters.count == 1)
        append(merging, part, DEFS_COUNTER);
    bool same = own->counters.count == defs->counters.count;
    for (size_t id = 1; same && id < own->counters.count; id++)
        same = strcmp(own->counters.items[id].name, defs->counters.items[id].name) == 0 &&
               own->counters.items[id].modes == defs->counters.items[id].modes;
    part->other_counters = !same && own->counters.count > 1;
}

void merge_defs(struct trace *trace)
{
    // Each table comes after those that it refers to.
    static const enum defs_table shared[] = {DEFS_MODULE,  DEFS_SITE,  DEFS_REGION, DEFS_TEXT,
                                             DEFS_SKIPPED, DEFS_FRAME, DEFS_WATCHED};
    static const enum defs_table apart[] = {DEFS_PROCESS, DEFS_THREAD, DEFS_MAPPING,
                                            DEFS_OBJECT,  DEFS_PROBE,  DEFS_SWITCH};
    static const enum defs_table of_memory[] = {DEFS_DATUM, DEFS_SPOT, DEFS_WATCH};
    struct merging merging = {.defs = trace->defs};
    VECTOR_EACH (each, &trace->parts) {
        struct part *part = *each;
        for (enum defs_table table = DEFS_RUN; table < DEFS_TABLE_LIMIT; table++)
            part->ids[table] = memory_zeroed(defs_count(&part->defs, table), sizeof(uint32_t));
        for (size_t i = 0; i < COUNT_OF(shared); i++)
            unify(&merging, part, shared[i]);
        for (size_t i = 0; i < COUNT_OF(apart); i++)
            append(&merging, part, apart[i]);
        unify_communicators(&merging, part);
        unify_windows(&merging, part);
        for (size_t i = 0; i < COUNT_OF(of_memory); i++)
            append(&merging, part, of_memory[i]);
        append(&merging, part, DEFS_STANCE);
        append(&merging, part, DEFS_TIE);
        append(&merging, part, DEFS_CONTROL);
        unify_counters(&merging, part);
        append(&merging, part, DEFS_EXPERIMENT);
    }
    for (size_t table = 0; table < DEFS_TABLE_LIMIT; table++)
        map_fini(&merging.known[table]);
    map_fini(&merging.places);
}
