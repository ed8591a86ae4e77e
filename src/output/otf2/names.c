// Strings, places in the source, paradigms and attributes.
#include "analysis/results.h"
#include "base/text.h"
#include "output/otf2/archive.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

OTF2_StringRef string_ref(struct archive *archive, const char *text)
{
    text = text ? text : "";
    size_t length = strnlen(text, MAX_NAME_BYTES);
    uint64_t key = XXH3_64bits(text, length);
    uint32_t ref = ref_get(&archive->strings, key);
    if (ref != NO_REF)
        return ref;
    WEFT_SCOPED(memory_drop) char *cut = memory_printf("%.*s", (int)length, text);
    WEFT_SCOPED(memory_drop) char *printable = text_printable(cut);
    ref = ref_put(&archive->strings, key, archive->strings.count);
    OTF2_GlobalDefWriter_WriteString(archive->definitions, ref, printable);
    return ref;
}

OTF2_StringRef string_printf(struct archive *archive, const char *format, ...)
{
    char text[MAX_NAME_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return string_ref(archive, text);
}

OTF2_SourceCodeLocationRef source_ref(struct archive *archive, uint64_t site)
{
    const struct def_site *row = &archive->defs->sites.items[site];
    if (!site || !*row->file)
        return NO_REF;
    OTF2_StringRef file = string_ref(archive, row->file);
    uint64_t key = (uint64_t)file << 32 | (uint32_t)row->line;
    uint32_t ref = ref_get(&archive->sources, key);
    if (ref == NO_REF) {
        ref = ref_put(&archive->sources, key, archive->sources.count);
        OTF2_GlobalDefWriter_WriteSourceCodeLocation(archive->definitions, ref, file,
                                                     (uint32_t)row->line);
    }
    return ref;
}

OTF2_CallingContextRef context_ref(struct archive *archive, OTF2_CallingContextRef parent,
                                   OTF2_RegionRef region, OTF2_SourceCodeLocationRef source)
{
    uint64_t key = KEY_OF(parent, region, source);
    uint32_t ref = ref_get(&archive->contexts, key);
    if (ref == NO_REF) {
        ref = ref_put(&archive->contexts, key, archive->contexts.count);
        OTF2_GlobalDefWriter_WriteCallingContext(archive->definitions, ref, region, source, parent);
    }
    return ref;
}

char *model_label(uint64_t model)
{
    char *label = memory_text(model_word(model));
    for (char *at = label; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return label;
}

OTF2_Paradigm model_paradigm(uint64_t model)
{
    static const OTF2_Paradigm paradigms[MODEL_LIMIT] = {
        [MODEL_PROGRAM] = OTF2_PARADIGM_COMPILER, [MODEL_TOOL] = OTF2_PARADIGM_MEASUREMENT_SYSTEM,
        [MODEL_PTHREAD] = OTF2_PARADIGM_PTHREAD,  [MODEL_OPENMP] = OTF2_PARADIGM_OPENMP,
        [MODEL_MPI] = OTF2_PARADIGM_MPI,          [MODEL_SHMEM] = OTF2_PARADIGM_SHMEM,
        [MODEL_GASPI] = OTF2_PARADIGM_GASPI};
    return paradigms[model] ? paradigms[model] : OTF2_PARADIGM_NONE;
}

static void define_clock(struct archive *archive)
{
    double per_second = fmin(fmax(round(1 / defs_seconds_per_tick(archive->defs)), 1), 1e18);
    uint64_t started_ns = defs_run(archive->defs)->started_unix_ns;
    uint64_t begin = archive->tracks.choice.begin;
    if (started_ns)
        started_ns += (uint64_t)fmin(1e9 * (double)begin / per_second, 1e18);
    OTF2_GlobalDefWriter_WriteClockProperties(archive->definitions, (uint64_t)per_second, begin,
                                              archive->end_time + 1 - begin,
                                              started_ns ? started_ns : OTF2_UNDEFINED_TIMESTAMP);
}

static void define_paradigms(struct archive *archive)
{
    static const struct {
        const char *name;
        enum region_model model;
        OTF2_ParadigmClass class;
    } known[] = {
        {"OpenMP", MODEL_OPENMP, OTF2_PARADIGM_CLASS_THREAD_FORK_JOIN},
        {"MPI", MODEL_MPI, OTF2_PARADIGM_CLASS_PROCESS},
        {"Pthread", MODEL_PTHREAD, OTF2_PARADIGM_CLASS_THREAD_CREATE_WAIT},
        {"GASPI", MODEL_GASPI, OTF2_PARADIGM_CLASS_PROCESS},
        {"SHMEM", MODEL_SHMEM, OTF2_PARADIGM_CLASS_PROCESS},
    };
    bool used[MODEL_LIMIT] = {false};
    VECTOR_EACH (region, &archive->defs->regions)
        used[region->model] = true;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        OTF2_Paradigm paradigm = model_paradigm(known[i].model);
        if (!used[known[i].model])
            continue;
        OTF2_GlobalDefWriter_WriteParadigm(archive->definitions, paradigm,
                                           string_ref(archive, known[i].name), known[i].class);
        if (known[i].model > MODEL_MPI)
            OTF2_GlobalDefWriter_WriteParadigmProperty(
                archive->definitions, paradigm, OTF2_PARADIGM_PROPERTY_RMA_ONLY, OTF2_TYPE_UINT8,
                (OTF2_AttributeValue){.uint8 = OTF2_TRUE});
    }
}

static void define_attributes(struct archive *archive)
{
    static const struct {
        const char *name, *description;
        OTF2_Type type;
    } attributes[ATTRIBUTE_LIMIT] = {
        [ATTRIBUTE_SOURCE] = {"SOURCE_CODE_LOCATION", "Where the call was made",
                              OTF2_TYPE_SOURCE_CODE_LOCATION},
        [ATTRIBUTE_CALLER] = {"Caller", "Where the call was made, in code with no source lines",
                              OTF2_TYPE_STRING},
        [ATTRIBUTE_OFFSET] = {"WindowOffset", "Bytes into the target's part of the window",
                              OTF2_TYPE_UINT64},
        [ATTRIBUTE_INNER] = {"Inner", "Made by another model's call, which has the same traffic",
                             OTF2_TYPE_UINT8},
        [ATTRIBUTE_RESUMED] = {"Resumed", "No new call: it was entered earlier, or elsewhere",
                               OTF2_TYPE_UINT8},
        [ATTRIBUTE_STACK] = {"SampledStack", "The functions that a timer sample found",
                             OTF2_TYPE_CALLING_CONTEXT},
        [ATTRIBUTE_TASK] = {"Task", "The task's number in its process", OTF2_TYPE_UINT64},
        [ATTRIBUTE_TASK_NAME] = {"TaskName", "The name that the program gave it", OTF2_TYPE_STRING},
        [ATTRIBUTE_PARENT] = {"ParentTask", "The task that made it", OTF2_TYPE_UINT64},
        [ATTRIBUTE_WAKER] = {"WokenBy", "The task that ended the wait; 0 for a thread or scheduler",
                             OTF2_TYPE_UINT64},
    };
    archive->attribute_count = archive->tracks.has_tasks ? ATTRIBUTE_LIMIT : ATTRIBUTE_TASK;
    for (uint32_t ref = 0; ref < archive->attribute_count; ref++) {
        OTF2_StringRef name = string_ref(archive, attributes[ref].name);
        OTF2_GlobalDefWriter_WriteAttribute(archive->definitions, ref, name,
                                            string_ref(archive, attributes[ref].description),
                                            attributes[ref].type);
    }
}

void names_define_basics(struct archive *archive)
{
    define_clock(archive);
    string_ref(archive, "");
    define_paradigms(archive);
    define_attributes(archive);
}
