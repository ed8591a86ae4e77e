// The anchor file, NAME.otf2. Beside it lie NAME.def and the folder NAME.
#include "import/importer.h"
#include "import/otf2/catalog.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define MAX_ANCHOR_BYTES (4u << 20)
#define MIN_CHUNK_BYTES 1024
#define MAX_CHUNK_BYTES (16u << 20)
#define SUFFIX ".otf2"
#define MAGIC "OTF2"

enum {
    MAGIC_AT = 2,
    ORDER_BIG_ENDIAN = 0x23,
    LATEST_FORMAT = 2,
    PLAIN_FILES = 1,
    NO_COMPRESSION = 1,
};

static bool has_magic(const uint8_t *bytes, size_t size)
{
    return size >= MAGIC_AT + sizeof MAGIC && !memcmp(bytes + MAGIC_AT, MAGIC, sizeof MAGIC);
}

static size_t stem_length(const char *path)
{
    const char *dot = strrchr(basename(path), '.');
    return dot ? (size_t)(dot - path) : strlen(path);
}

static int is_named_as_anchor(const struct dirent *entry)
{
    return !strcmp(entry->d_name + stem_length(entry->d_name), SUFFIX);
}

// Gives the first, by name.
static char *search_folder(const char *folder, int *count)
{
    struct dirent **entries;
    *count = scandir(folder, &entries, is_named_as_anchor, alphasort);
    if (*count < 0)
        return NULL;
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    char *path = *count ? memory_printf("%s%s%s", folder, slash, entries[0]->d_name) : NULL;
    for (int i = 0; i < *count; i++)
        free(entries[i]);
    free(entries);
    return path;
}

// A tracer writes the anchor last, so one that was killed leaves only its folder of events.
bool anchor_is_lacking(const char *folder)
{
    DIR *entries = opendir(folder);
    bool has_events = false;
    for (struct dirent *entry; entries && !has_events && (entry = readdir(entries));) {
        WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s/0.evt", folder, entry->d_name);
        has_events = *entry->d_name != '.' && !access(path, F_OK);
    }
    if (entries)
        closedir(entries);
    return has_events;
}

char *anchor_find(const char *path)
{
    uint8_t head[MAGIC_AT + sizeof MAGIC];
    int count;
    return has_magic(head, import_peek(path, head, sizeof head)) ? memory_text(path)
                                                                 : search_folder(path, &count);
}

static bool check_kind(struct cursor *in, struct anchor *out, struct weft_error *err)
{
    uint64_t format = cursor_fixed(in, 1), major = cursor_fixed(in, 1), minor = cursor_fixed(in, 1);
    cursor_fixed(in, 1);
    out->event_chunk_bytes = cursor_fixed(in, sizeof(uint64_t));
    out->definition_chunk_bytes = cursor_fixed(in, sizeof(uint64_t));
    uint64_t substrate = cursor_fixed(in, 1), compression = cursor_fixed(in, 1);
    if (in->failed)
        return true;
    if (format > LATEST_FORMAT)
        return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                         "OTF2 %" PRIu64 ".%" PRIu64 " wrote it in a later format than Weft knows",
                         major, minor);
    if (substrate != PLAIN_FILES || compression > NO_COMPRESSION)
        return weft_fail(
            err, WEFT_ERR_UNSUPPORTED,
            "its files are compressed or lie in a SION container; Weft reads plain ones");
    return true;
}

static bool is_chunk_size(uint64_t bytes)
{
    return bytes >= MIN_CHUNK_BYTES && bytes <= MAX_CHUNK_BYTES;
}

static bool parse(const char *path, struct anchor *out, struct weft_error *err)
{
    struct otf2_file file = {path, .err = err};
    struct cursor in = cursor_over(out->bytes.items, out->bytes.count);
    if (!has_magic(in.at, cursor_left(&in)))
        return otf2_file_fail(&file, 0, "it is not an OTF2 anchor file");
    if (in.at[1] == ORDER_BIG_ENDIAN)
        return weft_fail(err, WEFT_ERR_UNSUPPORTED, "a big-endian machine wrote it");
    cursor_bytes(&in, MAGIC_AT + sizeof MAGIC);
    uint64_t version = cursor_fixed(&in, 1), sizes_at = out->bytes.count - cursor_left(&in) + 4;
    if (!check_kind(&in, out, err))
        return false;
    cursor_bytes(&in, 2 * sizeof(uint64_t)); // how many locations and definitions
    otf2_string(&in);                        // the machine
    out->creator = otf2_string(&in);
    otf2_string(&in); // a description
    for (uint64_t left = version > 1 ? 2 * cursor_fixed(&in, 4) : 0; left && !in.failed; left--)
        vector_push(&out->properties, otf2_string(&in));
    if (in.failed)
        return otf2_file_fail(&file, out->bytes.count, "the file is cut short");
    return (is_chunk_size(out->event_chunk_bytes) && is_chunk_size(out->definition_chunk_bytes)) ||
           otf2_file_fail(&file, sizes_at, "no chunk can have this size");
}

bool anchor_read(const char *path, struct anchor *out, struct weft_error *err)
{
    int count;
    WEFT_SCOPED(memory_drop) char *inside = search_folder(path, &count);
    if (count > 1)
        return weft_fail(err, WEFT_ERR_USAGE, "it holds %d OTF2 archives; name one, such as %s",
                         count, inside);
    if (!count)
        return weft_fail(err, WEFT_ERR_CORRUPT,
                         "this OTF2 archive has no anchor file (NAME.otf2), which its tracer "
                         "writes when the program ends");
    path = inside ? inside : path;
    out->stem = memory_printf("%.*s", (int)stem_length(path), path);
    vector_reserve(&out->bytes, MAX_ANCHOR_BYTES);
    errno = 0;
    out->bytes.count = import_peek(path, out->bytes.items, MAX_ANCHOR_BYTES);
    return !out->bytes.count && errno ? weft_fail_errno(err, "%s", path) : parse(path, out, err);
}

const char *anchor_property(const struct anchor *anchor, const char *name)
{
    for (size_t i = 0; i + 1 < anchor->properties.count; i += 2)
        if (!strcmp(anchor->properties.items[i], name))
            return anchor->properties.items[i + 1];
    return NULL;
}

void anchor_fini(struct anchor *anchor)
{
    free(anchor->stem);
    vector_fini(&anchor->properties);
    buffer_fini(&anchor->bytes);
}
