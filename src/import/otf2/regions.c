// What each of OTF2's regions is to Weft: its name, role, model and state.
#include "format/row_text.h"
#include "import/otf2/reader.h"

#include <fnmatch.h>
#include <inttypes.h>

struct construct {
    const char *name; // NULL if it is not shown
    enum region_role role;
    enum thread_state state;
    enum shape shape;
    bool is_known;
};

#define CONSTRUCT(name, role, state, shape)                   \
    {                                                         \
        name, ROLE_##role, STATE_##state, SHAPE_##shape, true \
    }
static const struct construct constructs[] = {
    [AS_PARALLEL] = CONSTRUCT("omp parallel", PARALLEL, RUNNING, PARALLEL),
    [AS_LOOP] = CONSTRUCT("omp for", LOOP, RUNNING, PLAIN),
    [AS_WORKSHARE] = CONSTRUCT("omp workshare", LOOP, RUNNING, PLAIN),
    [AS_SECTIONS] = CONSTRUCT("omp sections", SECTIONS, RUNNING, PLAIN),
    [AS_SECTION] = CONSTRUCT("omp section", SECTIONS, RUNNING, PLAIN),
    [AS_SINGLE] = CONSTRUCT("omp single", SINGLE, RUNNING, PLAIN),
    [AS_SINGLE_BODY] = CONSTRUCT(NULL, SINGLE, RUNNING, PLAIN),
    [AS_MASTER] = CONSTRUCT("omp masked", MASTER, RUNNING, PLAIN),
    [AS_CRITICAL] = CONSTRUCT("omp critical", CRITICAL, SYNC, PLAIN),
    [AS_CRITICAL_BODY] = CONSTRUCT(NULL, CRITICAL, RUNNING, BODY),
    [AS_ATOMIC] = CONSTRUCT("omp atomic", CRITICAL, SYNC, PLAIN),
    [AS_ORDERED] = CONSTRUCT("omp ordered", ORDERED, SYNC, PLAIN),
    [AS_ORDERED_BODY] = CONSTRUCT(NULL, ORDERED, RUNNING, BODY),
    [AS_BARRIER] = CONSTRUCT("omp barrier", BARRIER, SYNC, BARRIER),
    [AS_IMPLICIT_BARRIER] = CONSTRUCT("omp implicit barrier", BARRIER, SYNC, IMPLICIT_BARRIER),
    [AS_FLUSH] = CONSTRUCT("omp flush", CALL, OVERHEAD, PLAIN),
    [AS_TASK] = CONSTRUCT("omp task", TASK, RUNNING, TASK),
    [AS_UNTIED_TASK] = CONSTRUCT("omp task", TASK, RUNNING, TASK),
    [AS_TASK_CREATE] = CONSTRUCT("omp task create", CALL, OVERHEAD, PLAIN),
    [AS_TASK_WAIT] = CONSTRUCT("omp taskwait", TASK_WAIT, SYNC, PLAIN),
};
#undef CONSTRUCT

static bool matches(const char *glob, const char *name)
{
    return !fnmatch(glob, name, FNM_EXTMATCH | FNM_CASEFOLD);
}

// EZTrace gives all its regions one role and paradigm.
static void guess_by_name(struct otf2_region *source, const char *name)
{
    static const struct {
        const char *glob;
        enum otf2_paradigm paradigm;
        enum otf2_role role;
    } guesses[] = {
        {"OpenMP Parallel", PARADIGM_OPENMP, AS_PARALLEL},
        {"OpenMP @(For|Loop)", PARADIGM_OPENMP, AS_LOOP},
        {"OpenMP Section*", PARADIGM_OPENMP, AS_SECTIONS},
        {"OpenMP Workshare", PARADIGM_OPENMP, AS_WORKSHARE},
        {"OpenMP barrier", PARADIGM_OPENMP, AS_BARRIER},
        {"OpenMP implicit barrier", PARADIGM_OPENMP, AS_IMPLICIT_BARRIER},
        {"OpenMP *Task create", PARADIGM_OPENMP, AS_TASK_CREATE},
        {"OpenMP *Task run", PARADIGM_OPENMP, AS_TASK},
        {"OpenMP Task wait", PARADIGM_OPENMP, AS_TASK_WAIT},
        {"OpenMP Set *Lock", PARADIGM_OPENMP, AS_CRITICAL},
        {"OpenMP *", PARADIGM_OPENMP, AS_CODE}, // its critical section is the body alone
        {"@(?(f|p)@(read|write)?(v|64)|?(f)open?(at)?(64)|creat|?(f)close|[lf]seek|dup?([23])|"
         "select|pselect|?(p)poll|?(f)sync)",
         PARADIGM_NONE, AS_FILE_IO},
    };
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        if (matches(guesses[i].glob, name)) {
            source->paradigm = guesses[i].paradigm;
            source->role = guesses[i].role;
            return;
        }
    }
}

static enum deed deed_of(const char *name)
{
    static const struct {
        const char *glob;
        enum deed deed;
    } deeds[] = {
        {"@(MPI|shmem)_Init?(_thread)", DEED_INIT},
        {"MPI_Finalize", DEED_FINALIZE},
        {"pthread_@(mutex_|spin_|rwlock_wr)lock", DEED_LOCK},
        {"pthread_rwlock_rdlock", DEED_READ_LOCK},
        {"pthread_*_unlock", DEED_UNLOCK},
        {"@(pthread_cond|pthread_barrier|sem)_?(timed|clock)wait", DEED_WAIT},
        {"@(pthread_cond_signal|sem_post)", DEED_NOTIFY},
        {"pthread_cond_broadcast", DEED_NOTIFY_ALL},
    };
    for (size_t i = 0; i < COUNT_OF(deeds); i++)
        if (matches(deeds[i].glob, name))
            return deeds[i].deed;
    return DEED_NONE;
}

enum region_model paradigm_model(uint64_t paradigm)
{
    switch (paradigm) {
    case PARADIGM_OPENMP:
        return MODEL_OPENMP;
    case PARADIGM_MPI:
        return MODEL_MPI;
    case PARADIGM_PTHREAD:
        return MODEL_PTHREAD;
    case PARADIGM_GASPI:
        return MODEL_GASPI;
    case PARADIGM_SHMEM:
        return MODEL_SHMEM;
    default:
        return MODEL_PROGRAM;
    }
}

// Weft's export gives the models that OTF2 has no paradigm for as their calls' file.
static enum region_model model_of_file(const char *file)
{
    static const char *const labels[MODEL_LIMIT] = {
        [MODEL_POSIX] = "POSIX", [MODEL_ARMCI] = "ARMCI",   [MODEL_GA] = "GA",
        [MODEL_CAF] = "CAF",     [MODEL_GASNET] = "GASNET", [MODEL_TASKS] = "TASKS"};
    for (enum region_model model = 0; model < MODEL_LIMIT; model++)
        if (labels[model] && !strcmp(file, labels[model]))
            return model;
    return MODEL_PROGRAM;
}

// "int ns::f<a, b>(char) const" becomes "ns::f<a, b>". The caller frees it.
static char *plain_name(const char *name)
{
    const char *with = strstr(name, " [with ");
    const char *end = memrchr(name, ')', with ? (size_t)(with - name) : strlen(name));
    if (!end || (end[1] && end[1] != ' '))
        return memory_text(name);
    for (int depth = 1; depth && end > name;) {
        end--;
        depth += (*end == ')') - (*end == '(');
    }
    const char *keyword = strstr(name, "operator");
    const char *start = keyword && keyword < end ? keyword : end;
    for (int depth = 0; start > name && (depth || !strchr(" *&", start[-1])); start--)
        depth += !!strchr(">)", start[-1]) - !!strchr("<(", start[-1]);
    return start == end || end[-1] == ' ' ? memory_text(name)
                                          : memory_printf("%.*s", (int)(end - start), start);
}

static struct def_region describe_construct(const struct otf2_region *source, const char *name)
{
    if (source->role < COUNT_OF(constructs) && constructs[source->role].is_known) {
        const struct construct *construct = &constructs[source->role];
        return (struct def_region){construct->name, .role = construct->role, .model = MODEL_OPENMP,
                                   .state = construct->state};
    }
    struct def_region row = import_region_of_call(name);
    if (row.role == ROLE_CALL)
        return row;
    bool is_call = source->role == AS_WRAPPER;
    return (struct def_region){name, .role = is_call ? ROLE_CALL : ROLE_PSEUDO,
                               .model = MODEL_OPENMP,
                               .state = is_call ? STATE_OVERHEAD : STATE_RUNNING};
}

static struct def_region describe(const struct otf2_region *source, const char *name,
                                  const char *file)
{
    if (source->paradigm == PARADIGM_OPENMP)
        return describe_construct(source, name);
    if (source->paradigm == PARADIGM_MEASUREMENT)
        return (struct def_region){name, .role = ROLE_PSEUDO, .model = MODEL_TOOL,
                                   .state = STATE_TOOL};
    struct def_region row = import_region_of_call(name);
    enum region_model model =
        source->paradigm == PARADIGM_NONE ? model_of_file(file) : paradigm_model(source->paradigm);
    bool is_io = source->role == AS_FILE_IO || source->role == AS_FILE_METADATA;
    if (row.role == ROLE_CALL)
        return row;
    if (is_io || model) {
        row.role = ROLE_CALL;
        row.model = model ? model : MODEL_POSIX;
        row.state = matches("*sleep", name)         ? STATE_SLEEP
                    : is_io || model == MODEL_POSIX ? STATE_IO
                    : model_communicates(model)     ? STATE_SYNC
                                                    : STATE_RUNNING;
    } else if (source->role == AS_ARTIFICIAL) {
        row.role = ROLE_PSEUDO;
    } else if (source->paradigm == PARADIGM_USER && source->role > AS_WRAPPER) {
        row.role = ROLE_ANNOTATION;
    }
    return row;
}

static uint32_t define(struct reader *reader, const struct otf2_region *source, const char *name)
{
    const char *file = reader->is_eztrace ? "" : catalog_string(&reader->catalog, source->file);
    uint64_t line = source->line == OTF2_NONE ? 0 : source->line;
    struct def_region row = describe(source, name, file);
    // EZTrace has a region for a thread's whole life, and one for its own end.
    if (!row.name || (reader->is_eztrace && matches("@(Working|EZTrace finalize)", name)))
        return 0;
    WEFT_SCOPED(memory_drop) char *plain = NULL;
    if (row.role == ROLE_FUNCTION) {
        row.name = plain = reader->is_weft ? memory_text(name) : plain_name(name);
        row.site = builder_site(reader->builder, plain, file, line);
    } else if (row.role >= ROLE_PARALLEL) { // the first call tells its function
        uint64_t key = reader_key(KEY_SITE, builder_text(reader->builder, file), line, OTF2_NONE);
        if (!map_get(&reader->known, key))
            map_put(
                &reader->known, key,
                defs_add(reader->defs, DEFS_SITE, &(struct def_site){.file = file, .line = line}));
        row.site = map_get(&reader->known, key);
    }
    return builder_region(reader->builder, row);
}

struct otf2_region *region_find(struct lane *lane, uint64_t id)
{
    struct reader *reader = lane->reader;
    struct otf2_region *source = CATALOG_FIND(&reader->catalog.regions, id);
    if (!source)
        otf2_file_fail(&lane->stream.file, lane->event.record.offset,
                       "region %" PRIu64 " is not defined", id);
    if (!source || source->is_resolved)
        return source;
    source->is_resolved = true;
    const char *name = lane_string(lane, source->name);
    if (reader->is_eztrace)
        guess_by_name(source, name);
    if (source->paradigm == PARADIGM_OPENMP && source->role < COUNT_OF(constructs))
        source->shape = constructs[source->role].shape;
    source->deed = reader->is_detailed ? DEED_NONE : deed_of(name);
    if (source->row)
        source->region =
            row_text_add(reader->defs, &reader->known_rows, DEFS_REGION, source->row, 0);
    if (!source->region &&
        !(reader->is_detailed && lane_extra(lane, EXTRA_RECORD) >= EVENT_FIRST_RECORD))
        source->region = define(reader, source, name);
    return source;
}

uint32_t region_source_site(struct reader *reader, uint32_t function, uint64_t source)
{
    uint64_t key = reader_key(KEY_SITE, function, source, 0);
    if (!map_get(&reader->known, key)) {
        const struct otf2_source *place = CATALOG_FIND(&reader->catalog.sources, source);
        uint32_t site = builder_site(reader->builder, reader->defs->regions.items[function].name,
                                     place ? catalog_string(&reader->catalog, place->file) : "",
                                     place && place->line != OTF2_NONE ? place->line : 0);
        map_put(&reader->known, key, (uint64_t)site + 1);
    }
    return (uint32_t)(map_get(&reader->known, key) - 1);
}

uint32_t region_caller_site(struct lane *lane)
{
    uint32_t function = vector_last(&lane->frames)->function;
    uint64_t source = lane_has(lane, EXTRA_SOURCE) ? lane->extras[EXTRA_SOURCE] : OTF2_NONE;
    const struct catalog *catalog = &lane->reader->catalog;
    if (lane->event.record.type == OTF2_CallingContextEnter) {
        const struct otf2_context *own = CATALOG_FIND(&catalog->contexts, lane->event.fields[0]);
        const struct otf2_context *caller =
            own ? CATALOG_FIND(&catalog->contexts, own->parent) : NULL;
        const struct otf2_region *region = caller ? region_find(lane, caller->region) : NULL;
        function = region ? region->region : function;
        source = region ? caller->source : source;
    }
    return region_source_site(lane->reader, function, source);
}

static uint32_t sited_call(struct lane *lane, uint32_t region)
{
    struct reader *reader = lane->reader;
    uint32_t site = region_caller_site(lane);
    uint64_t key = reader_key(KEY_SITED_REGION, region, site, 0);
    if (!map_get(&reader->known, key)) {
        struct def_region row = reader->defs->regions.items[region];
        row.site = site;
        map_put(&reader->known, key, builder_region(reader->builder, row));
    }
    return (uint32_t)map_get(&reader->known, key);
}

uint32_t region_of_entry(struct lane *lane, const struct otf2_region *source)
{
    struct defs *defs = lane->reader->defs;
    if (lane_has(lane, EXTRA_REGION))
        return detail_row(lane, DEFS_REGION, lane->extras[EXTRA_REGION]);
    const struct def_region *row = &defs->regions.items[source->region];
    if (row->role == ROLE_FUNCTION || source->row)
        return source->region;
    if (row->role == ROLE_CALL && model_communicates(row->model))
        return sited_call(lane, source->region);
    uint32_t function = vector_last(&lane->frames)->function;
    if (row->role >= ROLE_PARALLEL && function && !*defs->sites.items[row->site].function) {
        defs->sites.items[row->site].function = defs->regions.items[function].name;
        defs_touch(defs, DEFS_SITE, (uint32_t)row->site);
    }
    return source->region;
}
