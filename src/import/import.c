#include "import/import.h"

#include "format/writer.h"
#include "import/importer.h"
#include "import/otf2/otf2.h"
#include "import/paraver/paraver.h"
#include "import/shelter.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct importer *const importers[] = {
    &otf2_importer,
    &paraver_importer,
    NULL,
};

size_t import_peek(const char *path, void *out, size_t size)
{
    WEFT_SCOPED(descriptor_drop) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : pread(fd, out, size, 0);
    return got > 0 ? (size_t)got : 0;
}

static bool has_suffix(const char *path, const char *const *suffixes)
{
    size_t length = strlen(path);
    for (; *suffixes; suffixes++)
        if (length >= strlen(*suffixes) && !strcmp(path + length - strlen(*suffixes), *suffixes))
            return true;
    return false;
}

static const struct importer *find_importer(const char *path, bool is_folder)
{
    for (const struct importer *const *each = importers; *each; each++)
        if ((*each)->recognises(path))
            return *each;
    for (const struct importer *const *each = importers; *each && !is_folder; each++)
        if (has_suffix(path, (*each)->suffixes))
            return *each;
    return NULL;
}

static bool convert(const struct importer *importer, const char *path, struct trace **out,
                    struct weft_error *err)
{
    WEFT_SCOPED(shelter_drop) const char *folder = shelter_make(err);
    WEFT_SCOPED(builder_drop) struct builder *builder = NULL;
    return folder && builder_open(folder, &builder, err) && importer->read(path, builder, err) &&
           builder_close(builder, err) && trace_open(folder, out, err);
}

bool import_open(const char *path, struct trace **out, struct weft_error *err)
{
    struct stat status;
    if (stat(path, &status) || recording_exists(path))
        return trace_open(path, out, err);
    bool is_folder = S_ISDIR(status.st_mode);
    const struct importer *importer =
        is_folder || S_ISREG(status.st_mode) ? find_importer(path, is_folder) : NULL;
    if (importer)
        return convert(importer, path, out, err) || weft_add_context(err, "cannot read %s", path);
    if (is_folder)
        return trace_open(path, out, err);
    return weft_fail(err, WEFT_ERR_USAGE,
                     "cannot read %s: not a recording, which is a folder, nor an OTF2 or Paraver "
                     "trace file",
                     path);
}
