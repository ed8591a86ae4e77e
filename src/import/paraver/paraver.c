#include "import/paraver/paraver.h"

#include "import/paraver/own.h"
#include "import/paraver/source.h"

#include <strings.h>

#define BRAID_MEMORY_BYTES ((size_t)32 << 20)

static const char *const suffixes[] = {".prv", ".prv.gz", NULL};

static bool recognises(const char *path)
{
    char start[sizeof BYTE_ORDER_MARK PRV_SIGNATURE] = "";
    gzFile file = gzopen(path, "rbe");
    if (file) {
        gzread(file, start, sizeof start - 1);
        gzclose(file);
    }
    return strcasestr(start, PRV_SIGNATURE);
}

// The caller frees it.
static char *stem_of(const char *path)
{
    static const char *const endings[] = {".gz", ".prv"};
    char *stem = memory_text(path);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t length = strlen(stem), ending = strlen(endings[i]);
        if (length >= ending && !strcasecmp(stem + length - ending, endings[i]))
            stem[length - ending] = 0;
    }
    return stem;
}

static void source_fini(struct source *source)
{
    VECTOR_EACH (communicator, &source->communicators)
        vector_fini(&communicator->members);
    vector_fini(&source->communicators);
    map_fini(&source->communicator_places);
    vector_fini(&source->calls);
    map_fini(&source->call_places);
    vector_fini(&source->types);
    map_fini(&source->type_places);
    free(source->rows);
    free(source->processes);
    braid_fini(&source->braid);
    prv_labels_fini(&source->labels);
    prv_header_fini(&source->header);
}

static bool read_trace(const char *path, struct builder *builder, struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *stem = stem_of(path);
    WEFT_SCOPED(source_fini) struct source source = {.builder = builder};
    WEFT_SCOPED(lines_close) struct lines lines = {0};
    *err = (struct weft_error){0};
    if (!lines_open(&lines, path, err) || !prv_header_read(&source.header, &lines) ||
        !prv_labels_read(&source.labels, stem, err))
        return false;
    const char *folder = getenv("TMPDIR"), *slash = strrchr(stem, '/');
    braid_init(&source.braid, (size_t)source.header.rows * LANES_IN_ROW, BRAID_MEMORY_BYTES,
               folder && *folder ? folder : "/tmp", err);
    source.rows = memory_zeroed(source.header.rows, sizeof *source.rows);
    source.processes = memory_zeroed(source.header.processes.count, sizeof *source.processes);
    bool is_own;
    if (!source_scan(&source, &lines) || !own_recognise(&source, &lines, &is_own))
        return false;
    if (is_own)
        return own_restore(&source, err);
    source_translate(&source, slash ? slash + 1 : stem);
    return !err->code;
}

const struct importer paraver_importer = {suffixes, recognises, read_trace};
