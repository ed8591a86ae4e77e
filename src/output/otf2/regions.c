// Regions, named as Score-P names them. Scalasca goes by those names: it knows a call of MPI by
// the file "MPI", and a construct of OpenMP by "!$omp" and the words up to the "@".
#include "output/otf2/archive.h"

#include <xxhash.h>

#define OPENMP_PREFIX "omp "

struct region_text {
    const char *name, *canonical_name, *description, *file;
    uint32_t line;
    OTF2_RegionRole role;
    OTF2_Paradigm paradigm;
};

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

// Weft has a region for each call site of a runtime's function, and OTF2 one for them all.
void regions_merge(struct archive *archive)
{
    WEFT_SCOPED(map_fini) struct map firsts = {0};
    for (uint32_t id = 0; id < archive->defs->regions.count; id++) {
        const struct def_region *row = &archive->defs->regions.items[id];
        uint64_t name = id ? XXH3_64bits(row->name, strlen(row->name)) : 0;
        uint64_t key = row->role == ROLE_FUNCTION ? KEY_OF(id, 0, 0)
                                                  : KEY_OF(name, row->role << 8 | row->model,
                                                           row->role == ROLE_CALL ? 0 : row->site);
        uint32_t same = ref_get(&firsts, key);
        archive->regions[id] = (struct region){
            same == NO_REF ? ref_put(&firsts, key, id) : same, {NO_REF, NO_REF}, .site = NO_REF};
    }
}

// One-sided calls also have collectives in them, and calls on files both.
static int role_weight(OTF2_RegionRole role)
{
    switch (role) {
    case OTF2_REGION_ROLE_UNKNOWN:
        return 0;
    case OTF2_REGION_ROLE_FILE_IO:
    case OTF2_REGION_ROLE_FILE_IO_METADATA:
        return 2;
    default:
        return 1;
    }
}

void region_learn_role(struct archive *archive, uint32_t row, OTF2_RegionRole role)
{
    struct region *region = &archive->regions[archive->regions[row].same];
    if (role_weight(role) > role_weight(region->role))
        region->role = role;
}

static OTF2_RegionRole role_of(const struct def_region *row, OTF2_RegionRole learnt)
{
    static const OTF2_RegionRole roles[ROLE_LIMIT] = {
        [ROLE_FUNCTION] = OTF2_REGION_ROLE_FUNCTION,
        [ROLE_CALL] = OTF2_REGION_ROLE_WRAPPER,
        [ROLE_ANNOTATION] = OTF2_REGION_ROLE_CODE,
        [ROLE_PSEUDO] = OTF2_REGION_ROLE_ARTIFICIAL,
        [ROLE_PARALLEL] = OTF2_REGION_ROLE_PARALLEL,
        [ROLE_LOOP] = OTF2_REGION_ROLE_LOOP,
        [ROLE_SECTIONS] = OTF2_REGION_ROLE_SECTIONS,
        [ROLE_SINGLE] = OTF2_REGION_ROLE_SINGLE,
        [ROLE_MASTER] = OTF2_REGION_ROLE_MASTER,
        [ROLE_BARRIER] = OTF2_REGION_ROLE_BARRIER,
        [ROLE_CRITICAL] = OTF2_REGION_ROLE_CRITICAL,
        [ROLE_ORDERED] = OTF2_REGION_ROLE_ORDERED,
        [ROLE_TASK] = OTF2_REGION_ROLE_TASK,
        [ROLE_TASK_WAIT] = OTF2_REGION_ROLE_TASK_WAIT,
        [ROLE_TASK_LOOP] = OTF2_REGION_ROLE_TASK_CREATE,
    };
    if (learnt)
        return learnt;
    if (row->role == ROLE_CALL && model_communicates(row->model))
        return OTF2_REGION_ROLE_FUNCTION;
    if (row->role == ROLE_BARRIER && strstr(row->name, "implicit"))
        return OTF2_REGION_ROLE_IMPLICIT_BARRIER;
    if (row->role == ROLE_CRITICAL && strstr(row->name, "atomic"))
        return OTF2_REGION_ROLE_ATOMIC;
    return roles[row->role];
}

static OTF2_RegionRef define(struct archive *archive, const struct region_text *text)
{
    OTF2_StringRef name = string_ref(archive, text->name);
    OTF2_StringRef canonical_name = string_ref(archive, text->canonical_name);
    OTF2_StringRef description = string_ref(archive, text->description);
    OTF2_StringRef file = string_ref(archive, text->file);
    OTF2_GlobalDefWriter_WriteRegion(archive->definitions, archive->region_count, name,
                                     canonical_name, description, text->role, text->paradigm,
                                     OTF2_REGION_FLAG_NONE, file, text->line, 0);
    return archive->region_count++;
}

// Scalasca cuts the prefix off the names in these files without looking.
static const char *file_of_call(const struct def_region *row, const char *label)
{
    if ((row->model == MODEL_PTHREAD && !starts_with(row->name, "pthread_")) ||
        (row->model == MODEL_MPI && !starts_with(row->name, "MPI_")))
        return "";
    return row->model == MODEL_OPENMP ? "OMP" : label;
}

static char *name_of(const struct archive *archive, const struct def_region *row, bool alone)
{
    if (row->model == MODEL_TOOL)
        return memory_text("Weft");
    if (row->model != MODEL_OPENMP || !starts_with(row->name, OPENMP_PREFIX))
        return memory_text(row->name);
    WEFT_SCOPED(memory_drop)
    char *place = site_describe(archive->defs, row->role == ROLE_CALL ? 0 : row->site);
    return memory_printf("%s%s%s%s", alone ? "" : "!$", row->name, *place ? " @" : "", place);
}

// A region has no properties, but a calling context has.
static OTF2_RegionRef describe_row(struct archive *archive, OTF2_RegionRef region, uint32_t id)
{
    OTF2_StringRef name;
    OTF2_AttributeValue value;
    if (detail_describe_row(archive, DEFS_REGION, id, &name, &value))
        OTF2_GlobalDefWriter_WriteCallingContextProperty(
            archive->definitions, context_ref(archive, NO_REF, region, NO_REF), name,
            OTF2_TYPE_STRING, value);
    return region;
}

static OTF2_RegionRef define_row(struct archive *archive, uint32_t id, bool alone)
{
    const struct defs *defs = archive->defs;
    const struct def_region *row = &defs->regions.items[id];
    const struct def_site *site = &defs->sites.items[row->site];
    if (!id)
        return define(archive, &(struct region_text){"UNKNOWN", "UNKNOWN",
                                                     .paradigm = OTF2_PARADIGM_SAMPLING});
    WEFT_SCOPED(memory_drop) char *name = name_of(archive, row, alone);
    WEFT_SCOPED(memory_drop) char *label = model_label(row->model);
    struct region_text text = {name, name, .role = role_of(row, archive->regions[id].role),
                               .paradigm = model_paradigm(row->model)};
    if (row->role == ROLE_CALL) {
        text.file = file_of_call(row, label);
    } else if (row->site) {
        text.file = site->file;
        text.line = (uint32_t)site->line;
        text.description = site->module ? defs->modules.items[site->module].name : NULL;
    }
    if (alone)
        text.role = OTF2_REGION_ROLE_CODE;
    if (row->role == ROLE_ANNOTATION)
        text.paradigm = OTF2_PARADIGM_USER;
    if (row->role == ROLE_FUNCTION && !archive->regions[id].entered)
        text.paradigm = OTF2_PARADIGM_SAMPLING;
    vector_push(&archive->regions_of_model[row->model], archive->region_count);
    return describe_row(archive, define(archive, &text), id);
}

OTF2_RegionRef region_ref(struct archive *archive, uint32_t row, bool alone)
{
    uint32_t id = archive->regions[row].same;
    uint32_t *ref = &archive->regions[id].refs[alone];
    if (*ref == NO_REF)
        *ref = define_row(archive, id, alone);
    return *ref;
}

// Scalasca makes this the root of the call tree, and finds it by the name in ProgramBegin.
OTF2_StringRef region_define_program(struct archive *archive, const char *name)
{
    name = name ? name : "";
    OTF2_StringRef string = string_ref(archive, name);
    if (!map_get(&archive->programs, string))
        ref_put(&archive->programs, string,
                define(archive, &(struct region_text){
                                    basename(name), name, .role = OTF2_REGION_ROLE_ARTIFICIAL,
                                    .paradigm = OTF2_PARADIGM_MEASUREMENT_SYSTEM}));
    return string;
}

OTF2_RegionRef region_define_of_tasks(struct archive *archive, const char *name)
{
    vector_push(&archive->regions_of_model[MODEL_TASKS], archive->region_count);
    return define(archive, &(struct region_text){name, name, .role = OTF2_REGION_ROLE_ARTIFICIAL,
                                                 .paradigm = model_paradigm(MODEL_TASKS)});
}

// `value` remembers the attribute's, once it is not NO_REF.
static void add_site(struct archive *archive, uint64_t site, uint32_t *value)
{
    if (*archive->defs->sites.items[site].file) {
        *value = *value == NO_REF ? source_ref(archive, site) : *value;
        OTF2_AttributeList_AddSourceCodeLocationRef(archive->attributes, ATTRIBUTE_SOURCE, *value);
        return;
    }
    if (*value == NO_REF) {
        WEFT_SCOPED(memory_drop) char *place = site_describe(archive->defs, site);
        *value = string_ref(archive, place);
    }
    OTF2_AttributeList_AddStringRef(archive->attributes, ATTRIBUTE_CALLER, *value);
}

void site_add_attribute(struct archive *archive, uint64_t site)
{
    if (site)
        add_site(archive, site, &(uint32_t){NO_REF});
}

void region_add_call_site(struct archive *archive, uint32_t row)
{
    const struct def_region *region = &archive->defs->regions.items[row];
    if (region->role == ROLE_CALL && region->site)
        add_site(archive, region->site, &archive->regions[row].site);
}
