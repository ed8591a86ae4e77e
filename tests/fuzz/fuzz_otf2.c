// Imports an OTF2 archive. A marker parts the input into the anchor, the definitions, and the
// events and the definitions of a few locations.
#include "import/import.h"
#include "trace/rules.h"

#include <sys/stat.h>
#include <unistd.h>

#define MARKER "\n-next-\n"

static const char *const names[] = {
    "a.otf2",  "a.def",   "a/0.evt",          "a/0.def",
    "a/1.evt", "a/1.def", "a/4294967296.evt", "a/8589934592.evt",
};
static char folder[256];

// It lasts until the next call.
static const char *path_of(const char *name)
{
    static char path[sizeof folder + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static void remove_files(void)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        unlink(path_of(names[i]));
}

static void remove_folder(void)
{
    remove_files();
    rmdir(path_of("a"));
    rmdir(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!*folder) {
        const char *parent = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/weft-otf2-XXXXXX", parent ? parent : "/tmp");
        RULE(mkdtemp(folder) && !mkdir(path_of("a"), 0700) && atexit(remove_folder) == 0);
    }
    remove_files();
    for (size_t i = 0, at = 0; i < COUNT_OF(names) && at < size; i++) {
        const uint8_t *next = memmem(data + at, size - at, MARKER, strlen(MARKER));
        size_t length = next ? (size_t)(next - data) - at : size - at;
        FILE *file = length ? fopen(path_of(names[i]), "wx") : NULL;
        RULE(!length || (file && fwrite(data + at, length, 1, file) == 1 && fclose(file) == 0));
        at += length + strlen(MARKER);
    }
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    struct weft_error err;
    if (import_open(path_of(names[0]), &trace, &err))
        RULE(rules_replay(trace, &(struct trace_window){0, UINT64_MAX, NULL}, NULL, NULL, &err));
    else
        RULE(*err.text);
    return 0;
}
